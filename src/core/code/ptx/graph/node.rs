//! A site while the graph is being built.

use crate::code::ptx::dataflow::Point;
use crate::code::ptx::isa::{Completion, Touch};
use crate::model::Op;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub next: Vec<usize>,
    pub point: Point,
    pub role: Role,
    /// For an access.
    pub touch: Option<Touch>,
}

impl Node {
    pub fn is_branch(&self) -> bool {
        self.op == Op::Flow && self.next.len() > 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Ordinary,
    /// An asynchronous access, where it is issued.
    Issue(Completion),
    /// The place where such accesses may end.
    Await(Completion),
    /// One of them, at such a place.
    Echo,
}
