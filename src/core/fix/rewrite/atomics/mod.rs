//! A file's libcu++ atomics and semaphores: where their types are spelled, and where they are used.
//!
//! Objects are followed by name, through aliases, members, arrays, pointers, references and
//! parameters. Spellings that must stay one type for the file to compile make a family. A mention
//! that is not understood is a doubt about its family, so this errs towards types that cannot change.

mod elimination;
mod found;
mod object;
mod search;
mod spelling;
mod visibility;

pub use elimination::only_operator;
pub use found::{Atomics, Expression, Form, Name, Use};
pub use spelling::{Spelling, Template};
pub use visibility::Visibility;

impl Atomics {
    pub fn of(code: &super::code::Code) -> Atomics {
        search::run(code)
    }
}
