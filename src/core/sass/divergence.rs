//! A barrier that a warp may reach diverged is compiled twice: `BRA.DIV` leads to a slow copy, which
//! takes its number and thread count from a register. The fast copy spells them out.

use super::control::{Control, Flow};
use super::listing::Instruction;
use super::opcodes::{Step, WARP};

pub fn match_barriers(instructions: &[Instruction<'_>], flow: &Flow<'_>, steps: &mut [Vec<Step>]) {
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
