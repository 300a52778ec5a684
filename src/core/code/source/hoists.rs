//! Finds atomics that the compiler may have made from two source lines.
//!
//! When both arms of an `if` start with the same atomic intrinsic, nvcc moves it above the branch,
//! and gives it the line of one arm. The other line is named nowhere, though an edit there would
//! change this operation. What shows is an atomic that precedes the branch of an earlier statement.

use super::{Coordinates, Positions};
use std::collections::HashSet;

/// Takes the statements of one function, in order.
#[derive(Debug, Default)]
pub struct Hoists {
    /// The numbers that came with the atomics.
    pub found: Vec<usize>,
    in_block: Vec<(usize, Option<usize>)>,
    branches: HashSet<Coordinates>,
    /// The last branch, if it was its statement's first and only that statement's code has followed.
    fresh_branch: Option<Coordinates>,
}

impl Hoists {
    pub fn instruction(
        &mut self,
        positions: &Positions,
        number: usize,
        opcode: &str,
        position: Option<usize>,
    ) {
        let at = positions.own_coordinates(position);
        if opcode.starts_with("bra")
            || at.is_some_and(|at| at[1] != 0 && Some(at) != self.fresh_branch)
        {
            self.fresh_branch = None;
        }
        // An order comes from inline PTX, as in libcu++, and that is never merged.
        let is_order = |part| matches!(part, "relaxed" | "acquire" | "release" | "acq_rel");
        let mut parts = opcode.split('.');
        match parts.next() {
            Some("atom" | "red") if !parts.any(is_order) => self.in_block.push((number, position)),
            Some("bra" | "membar" | "fence" | "bar" | "barrier") => self.in_block.clear(),
            _ => {}
        }
    }

    pub fn label(&mut self) {
        // The test before a partly unrolled loop borrows the position of the loop's first statement.
        if let Some(at) = self.fresh_branch.take() {
            self.branches.remove(&at);
        }
        self.in_block.clear();
    }

    /// A loop's test also follows its body: it goes back, or has been seen before.
    pub fn conditional_branch(
        &mut self,
        positions: &Positions,
        position: Option<usize>,
        goes_back: bool,
    ) {
        let atomics = std::mem::take(&mut self.in_block);
        let at = positions.own_coordinates(position);
        let is_first = at.is_some_and(|at| self.branches.insert(at));
        self.fresh_branch = at.filter(|_| is_first && !goes_back);
        if goes_back || !is_first {
            return;
        }
        let is_later = |&(_, atomic): &(usize, _)| positions.precedes(position, atomic);
        let later = atomics.into_iter().filter(is_later);
        self.found.extend(later.map(|(number, _)| number));
    }
}
