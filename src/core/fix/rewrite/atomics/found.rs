//! What the search of a file finds. Each `spelling` is an index into [`Atomics::spellings`].

use super::spelling::{Spelling, Template};
use super::visibility::Visibility;
use crate::fix::rewrite::code::Code;
use crate::fix::rewrite::operation::{Operation, Via};
use crate::model::{Order, SiteKind};
use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

#[derive(Default)]
pub struct Atomics {
    pub spellings: Vec<Spelling>,
    /// For each spelling, a number that those of its family share.
    pub families: Vec<usize>,
    pub uses: Vec<Use>,
    pub names: Vec<Name>,
    /// Spellings, each with a token at which its type or one of its objects was lost from sight.
    pub doubts: Vec<(usize, usize)>,
    /// Spellings of which an object is made outside static storage.
    pub constructed: Vec<usize>,
    /// Spellings, each with the name of a function template that makes its objects.
    pub allocators: Vec<(usize, usize)>,
    /// Names of members or globals that the file also gives to something else.
    pub ambiguous: HashSet<String>,
}

impl Atomics {
    pub fn uses_on(&self, line: u32) -> impl Iterator<Item = &Use> {
        self.uses.iter().filter(move |it| it.lines.contains(&line))
    }

    pub fn are_related(&self, one: usize, other: usize) -> bool {
        self.families[one] == self.families[other]
    }

    pub fn family(&self, spelling: usize) -> impl Iterator<Item = &Spelling> {
        let all = 0..self.spellings.len();
        all.filter(move |&it| self.are_related(it, spelling))
            .map(|it| &self.spellings[it])
    }

    /// What the objects of this spelling compile through.
    pub fn via(&self, spelling: usize) -> Via {
        match self.spellings[spelling].template {
            Template::Semaphore => Via::Semaphore,
            Template::Barrier => Via::Barrier,
            _ => Via::Libcu,
        }
    }

    /// Whether the operation could be the access that this use makes.
    pub fn may_emit(&self, code: &Code, used: &Use, operation: &Operation) -> bool {
        let (order, scope) = (operation.from.order, self.spellings[used.spelling].scope);
        operation.via == self.via(used.spelling)
            && scope.is_none_or(|it| it == operation.from.scope)
            && match (&used.expression.form, &operation.via) {
                (&Form::Member(name), Via::Semaphore) => match code.word(name) {
                    "release" => order == Order::Release,
                    _ => order == Order::Acquire,
                },
                (Form::Member(_), Via::Barrier) => true,
                (form, _) => operation.kind == form.kind(code),
            }
    }
}

/// An alias, an object or a function through which the type can be reached.
pub struct Name {
    pub spelling: usize,
    pub token: usize,
    pub visibility: Visibility,
}

/// An operation on an object whose type was found.
#[derive(Clone)]
pub struct Use {
    pub spelling: usize,
    /// The token that names the object, or its type.
    pub mention: usize,
    pub lines: RangeInclusive<u32>,
    pub expression: Expression,
}

#[derive(Clone)]
pub struct Expression {
    pub object: Range<usize>,
    pub tokens: Range<usize>,
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    /// A call of the member at this token.
    Member(usize),
    /// `++x` or `--x`
    Prefix,
    Postfix,
    /// `x += operand` and the like
    Compound(Range<usize>),
    Assignment(Range<usize>),
    /// The object stands where its value may be meant.
    Conversion,
}

impl Form {
    pub fn kind(&self, code: &Code) -> SiteKind {
        match *self {
            Form::Member(name) => match code.word(name) {
                "load" | "wait" => SiteKind::Load,
                "store" => SiteKind::Store,
                _ => SiteKind::Atomic,
            },
            Form::Prefix | Form::Postfix | Form::Compound(_) => SiteKind::Atomic,
            Form::Assignment(_) => SiteKind::Store,
            Form::Conversion => SiteKind::Load,
        }
    }
}
