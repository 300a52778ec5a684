//! Brings a warp's lanes together again after `__syncwarp()`, and in a kernel that spins, after shuffles
//! and votes too.
//!
//! A loop that yields lets the lanes that wait for it go on without it. Where a kernel has several warp
//! instructions of one kind, `ptxas` orders split lanes there, and converges them only if they took no
//! branch on the way. Hooks add branches. So split lanes go on to call one function, which has the only
//! instruction of its kind. That one always converges them, and they return together.
//!
//! It cannot hang: all the lanes have just met under the same mask, and each goes straight to the call.
//! For this, all instructions of a kind are followed by the call, or none is.

use super::table::Table;
use crate::code::ptx::syntax::Instruction;
use crate::shadow::layout::{SA_LANES_SPLIT, SA_TROUBLE_OFFSET};

/// Before it, `ptxas` keeps a warp in lockstep.
const FIRST_ARCH: u32 = 70;

/// Sets `%sa_peers` to the lanes if all have the same `%sa_place`, or else to none. It adds a zero that
/// `ptxas` cannot see through, which would take a constant to be the same in all lanes.
const CONVERGE: &str = "\
.reg .b32 %sa_own, %sa_zero;
.reg .b64 %sa_key;
mov.u32 %sa_own, %lanemask_eq;
mov.u32 %sa_zero, %lanemask_lt;
and.b32 %sa_zero, %sa_zero, %sa_own;
mov.b64 %sa_key, {%sa_place, %sa_zero};
match.all.sync.b64 %sa_peers, %sa_key, %sa_members;
";

/// Sets `%sa_test` if the instruction ran, and some of these lanes are elsewhere.
fn test_apart(lanes: &str) -> String {
    format!(
        "activemask.b32 %sa_apart;\nnot.b32 %sa_apart, %sa_apart;\nand.b32 %sa_apart, %sa_apart, {lanes};\n\
         setp.ne.and.u32 %sa_test, %sa_apart, 0, %sa_runs;\n"
    )
}

pub struct Convergence {
    after_syncwarp: bool,
    after_others: bool,
    /// Without calls each `__syncwarp()` gets a copy of the function's body, which may fail to converge.
    may_call: bool,
    /// Numbers the instructions, once for each call path.
    places: u32,
}

impl Convergence {
    pub fn new(arch: u32, spins: bool, may_call: bool) -> Convergence {
        Convergence {
            after_syncwarp: arch >= FIRST_ARCH,
            after_others: arch >= FIRST_ARCH && spins && may_call,
            may_call,
            places: 0,
        }
    }

    pub fn declaration(&self) -> String {
        if self.places == 0 || !self.may_call {
            return String::new();
        }
        format!(
            ".func (.reg .b32 %sa_peers) $sa_converge(.reg .b32 %sa_members, .reg .b32 %sa_place)\n\
             {{\n{CONVERGE}ret;\n}}\n"
        )
    }

    /// Writes any instruction of a function with this many call paths. Lanes that are still split after
    /// one and the same `__syncwarp()` raise `SA_LANES_SPLIT`.
    pub fn write(
        &mut self,
        instruction: &Instruction,
        paths: usize,
        table: &mut Table,
        out: &mut String,
    ) {
        let is_syncwarp = instruction.name() == "bar" && instruction.has("warp");
        let converges = match instruction.name() {
            "shfl" | "vote" | "match" | "redux" | "elect" => {
                self.after_others && instruction.has("sync")
            }
            _ => self.after_syncwarp && is_syncwarp,
        };
        let Some(mask) = instruction.operands.last().filter(|_| converges) else {
            return *out += &format!("{instruction}\n");
        };
        let runs = match &instruction.guard {
            Some(guard) => guard.copy_to("%sa_runs"),
            None => "mov.pred %sa_runs, 1;\n".into(),
        };
        *out += &format!(
            "{{\n.reg .pred %sa_runs;\n.reg .b32 %sa_members, %sa_apart, %sa_place, %sa_peers;\n\
             mov.b32 %sa_members, {};\n{runs}{instruction}\n{}@!%sa_test bra $sa_together;\n",
            mask.text,
            test_apart("%sa_members")
        );
        let places = Vec::from_iter((self.places..).take(paths));
        self.places += paths as u32;
        let place = table.select(&places, "%sa_slot", out);
        *out += &format!("mov.b32 %sa_place, {place};\n");
        *out += match self.may_call {
            true => "call (%sa_peers), $sa_converge, (%sa_members, %sa_place);\n",
            false => CONVERGE,
        };
        if is_syncwarp {
            *out += &test_apart("%sa_peers");
            *out += &format!(
                "@%sa_test red.global.or.b32 [%sa_arena+{SA_TROUBLE_OFFSET}], {SA_LANES_SPLIT};\n"
            );
        }
        *out += "$sa_together:\n}\n";
    }
}
