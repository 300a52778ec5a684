//! All that is known about the instructions of one section, before calls are expanded.

use super::control::Flow;
use super::hint::Hint;
use super::listing::{Instruction, Section};
use super::opcodes::{self, Step};
use super::{INSTRUCTION_BYTES, divergence, sequences};
use crate::code::image::{Callee, Function, SourceLines};
use crate::code::source::CallChain;
use crate::model::{Op, Origin};
use std::collections::HashMap;
use std::sync::Arc;

/// What the routines of one cubin share.
pub struct Surroundings<'a> {
    pub arch: u32,
    pub lines: SourceLines<'a>,
    pub addresses: HashMap<u64, &'a str>,
    /// Where calls through pointers went, if that was recorded.
    pub callees: Option<&'a [Callee]>,
}

pub struct Routine<'a> {
    pub name: Arc<str>,
    /// What calls in the listing name it by.
    pub label: &'a str,
    pub instructions: &'a [Instruction<'a>],
    pub flow: Flow<'a>,
    pub steps: Vec<Vec<Step>>,
    /// Its instructions that calls through pointers were seen to reach.
    pub pointed_at: Vec<usize>,
    section: usize,
    lines: &'a SourceLines<'a>,
}

impl<'a> Routine<'a> {
    pub fn new(
        function: &Function<'_>,
        label: &'a str,
        section: &'a Section<'a>,
        around: &'a Surroundings<'a>,
    ) -> Routine<'a> {
        let instructions = section.instructions.as_slice();
        let callees = around.callees.unwrap_or_default();
        let here = callees.iter().filter(|it| it.section == function.section);
        let pointed_at = Vec::from_iter(here.map(|it| it.offset as usize / INSTRUCTION_BYTES));
        let flow = Flow::new(section, &around.addresses, &pointed_at);
        let hints: Vec<_> = (0..instructions.len())
            .map(|at| Hint::of_line(around.lines.ptx_text(function.section, offset(at))?))
            .collect();
        let pairs = instructions.iter().zip(&hints);
        let mut steps: Vec<_> = pairs
            .map(|(instruction, hint)| opcodes::steps(instruction, *hint))
            .collect();
        divergence::match_slow_copies(instructions, &flow, &mut steps);
        divergence::drop_reconvergence(instructions, &flow, &mut steps);
        sequences::recombine(instructions, &hints, &flow, around.arch, &mut steps);
        Routine {
            name: function.name.into(),
            label,
            instructions,
            flow,
            steps,
            pointed_at,
            section: function.section,
            lines: &around.lines,
        }
    }

    /// `calls` are the chains of the real calls that lead to this routine, innermost first.
    pub fn origin(&self, at: usize, calls: impl Iterator<Item = CallChain>) -> Origin {
        let chain = CallChain::join(std::iter::once(self.chain(at)).chain(calls));
        Origin {
            frames: chain.frames,
            possible_callers: chain.possible_callers,
            function: Arc::clone(&self.name),
            offset: offset(at),
            instruction: self.instructions[at].opcode.into(),
        }
    }

    pub fn chain(&self, at: usize) -> CallChain {
        // A fence on a line of PTX that has none has merely inherited that line.
        let is_fence = |step: &Step| matches!(step, Step::Doubtful(_) | Step::Site(Op::Fence(_)));
        let is_misplaced = self.steps[at].iter().any(is_fence)
            && (self.lines.ptx_text(self.section, offset(at)))
                .is_some_and(|line| !Hint::any_orders(line));
        match is_misplaced {
            true => CallChain::LOST,
            false => self.lines.chain(self.section, offset(at)),
        }
    }
}

fn offset(at: usize) -> u32 {
    (at * INSTRUCTION_BYTES) as u32
}
