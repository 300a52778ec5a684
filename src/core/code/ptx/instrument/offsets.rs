//! Registers that hold another's value plus a constant. The compiler gives inline PTX its addresses in that way.

use crate::code::ptx::syntax::{Instruction, SymbolId};

/// Larger offsets are left alone, so that no sum of them overflows.
pub const FARTHEST: u64 = 1 << 30;
/// Each is used soon after it is made.
const MOST: usize = 16;

/// Within one straight run of code: each register, with its base and the constant.
#[derive(Default)]
pub struct Offsets(Vec<(SymbolId, SymbolId, i64)>);

impl Offsets {
    pub fn base_of(&self, register: SymbolId) -> (SymbolId, i64) {
        let known = self.0.iter().find(|it| it.0 == register);
        known.map_or((register, 0), |it| (it.1, it.2))
    }

    pub fn follow(&mut self, instruction: &Instruction) {
        let written = instruction.targets();
        (self.0).retain(|(own, base, _)| !written.contains(own) && !written.contains(base));
        if &*instruction.opcode == "add.s64"
            && instruction.guard.is_none()
            && let [own, base, by] = &instruction.operands[..]
            && let (Some(own), Some(base), Some(by)) =
                (own.as_symbol(), base.as_symbol(), by.integer())
            && own != base
            && by.unsigned_abs() <= FARTHEST
        {
            self.0.truncate(MOST - 1);
            self.0.insert(0, (own, base, by));
        }
    }
}
