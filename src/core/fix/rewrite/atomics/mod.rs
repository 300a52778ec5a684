//! A file's libcu++ atomics and semaphores: where their types are spelled, and where they are used.
//!
//! Objects are followed by name, through aliases, members, arrays, pointers, references and
//! parameters. Spellings that must stay one type for the file to compile make a family. A mention
//! that is not understood is a doubt about its family, so this errs towards types that cannot change.

mod elimination;
mod found;
mod matching;
mod object;
mod search;
mod spelling;
mod types;
mod visibility;

pub use elimination::only_operator;
pub use found::{Atomics, Expression, Form, Name, Use};
pub use spelling::{Spelling, Template};
pub use visibility::Visibility;

use super::code::Code;
use search::Search;

impl Atomics {
    pub fn of(code: &Code) -> Atomics {
        let spellings = Vec::from_iter(code.tokens().filter_map(|at| Spelling::at(code, at)));
        if spellings.is_empty() {
            return Atomics::default();
        }
        let mut search = Search::new(code, spellings);
        for spelling in 0..search.found.spellings.len() {
            search.visit_type(spelling, search.found.spellings[spelling].tokens.clone());
        }
        search.visit_objects();
        search.finish()
    }
}
