//! What each way to write a synchronizing operation must offer.

use super::atomics::Atomics;
use super::code::Code;
use super::declaration::Definitions;
use super::fix::Fix;
use super::operation::{Operation, Operations};
use super::source::Program;
use crate::fix::shortfall::Shortfall;
use std::ops::Range;

/// The rest of a call's file, for an edit that reaches other lines.
pub struct Context<'f> {
    pub operations: &'f Operations,
    pub atomics: &'f Atomics,
    pub program: &'f Program<'f>,
    /// How many calls on a line could have compiled to an operation.
    pub matching_calls: &'f dyn Fn(u32, &Operation) -> usize,
}

impl Context<'_> {
    pub fn operations_on(&self, line: u32) -> &[Operation] {
        self.operations.get(&line).map_or(&[], Vec::as_slice)
    }
}

/// A piece of source that compiles to synchronizing operations.
pub trait Call {
    /// The compiler may attribute it to any of their lines.
    fn tokens(&self) -> &Range<usize>;

    /// Its bytes.
    fn span(&self, code: &Code) -> Range<usize> {
        code.span_of(self.tokens())
    }

    /// Whether it could have compiled to this operation.
    fn emits(&self, operation: &Operation) -> bool;

    /// Whether its name is so common that it may be a call of something else.
    fn may_be_lookalike(&self) -> bool {
        false
    }

    /// Whether the same call also synchronizes the CPU's threads.
    fn is_portable(&self) -> bool {
        false
    }

    /// The token that names the libcu++ object which it operates on, if that was found.
    fn object(&self, _: &Atomics) -> Option<usize> {
        None
    }

    /// Why the user's own macros and functions make it unsure what is called.
    fn shadowed(&self, _: &Code, _: &Operation, _: &Definitions) -> Option<Shortfall> {
        None
    }

    /// `own` holds the operations that it emits: not empty, and no two of one kind.
    fn rewrite(&self, code: &Code, own: &[&Operation], file: &Context) -> Result<Fix, Shortfall>;
}
