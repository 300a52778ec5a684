//! A file to rewrite, and what is known of the program around it.

use super::atomics::Atomics;
use super::code::{Code, Language};
use super::declaration::Definitions;
use std::cell::OnceCell;
use std::ops::Deref;

/// A file's code, with its libcu++ objects once they are asked for.
pub struct Source {
    code: Code,
    atomics: OnceCell<Atomics>,
}

impl Source {
    pub fn new(text: String, language: Language) -> Source {
        Source {
            code: Code::new(text, language),
            atomics: OnceCell::new(),
        }
    }

    pub(super) fn atomics(&self) -> &Atomics {
        self.atomics.get_or_init(|| Atomics::of(&self.code))
    }
}

impl Deref for Source {
    type Target = Code;

    fn deref(&self) -> &Code {
        &self.code
    }
}

/// The user's recorded files, as one of them sees them.
pub struct Program<'p> {
    pub defined: &'p Definitions,
    pub other_files: Vec<&'p Code>,
    /// Files that were not recorded may include this one.
    pub is_header: bool,
}
