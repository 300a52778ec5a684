//! Takes out what ptxas adds around a block barrier in case a warp reaches it diverged.

use super::control::{Control, Flow};
use super::listing::Instruction;
use super::opcodes::{Step, WARP};
use crate::model::{Barrier, Op};

/// A whole warp that meets just before a whole-block barrier orders no more than the barrier does.
pub fn drop_reconvergence(instructions: &[Instruction], flow: &Flow, steps: &mut [Vec<Step>]) {
    for (at, meeting) in instructions.iter().enumerate() {
        let has_all_lanes = meeting.has("ALL") || meeting.operands == "0xffffffff";
        if meeting.name() != "WARPSYNC" || !has_all_lanes {
            continue;
        }
        let mut rest = (at + 1..steps.len()).take_while(|next| flow.same_block(at, *next));
        let next = rest.find(|next| !steps[*next].is_empty());
        if let Some(next) = next.filter(|next| instructions[*next].guard.is_none())
            && let [
                Step::Site(Op::Barrier(Barrier::Block {
                    whole_block: true,
                    waits: true,
                    ..
                })),
            ] = steps[next][..]
        {
            steps[at].clear();
        }
    }
}

/// `BRA.DIV` leads to a slow copy of the barrier, which takes its number and thread count from a
/// register. The fast copy spells them out.
pub fn match_slow_copies(instructions: &[Instruction], flow: &Flow, steps: &mut [Vec<Step>]) {
    for (at, branch) in instructions.iter().enumerate() {
        let Control::Jump(targets) = &flow.controls[at] else {
            continue;
        };
        let (&[fast, slow], "BRA.DIV") = (targets.as_slice(), branch.opcode) else {
            continue;
        };
        let first_barrier = |start: usize| {
            let is_passed = |at: &usize| {
                flow.controls[*at] == Control::Next && steps[*at].iter().all(|step| *step == WARP)
            };
            let mut rest = (start..steps.len()).take_while(|at| *at == start || !flow.targets[*at]);
            rest.find(|at| !is_passed(at))
                .filter(|at| instructions[*at].name() == "BAR")
        };
        if let (Some(fast), Some(slow)) = (first_barrier(fast), first_barrier(slow))
            && instructions[fast].opcode == instructions[slow].opcode
        {
            steps[slow] = steps[fast].clone();
        }
    }
}
