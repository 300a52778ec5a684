//! The registers that may be computed from a value of some kind.

use crate::code::ptx::dataflow::{Point, Traces};
use crate::code::ptx::syntax::{Instruction, Operand};
use crate::reachability::reachable_sparse;
use rustc_hash::FxHashSet;

const WINDOW_BITS: i64 = 24;
/// No offset in shared memory is this large, and above it an address names a block of the cluster.
pub const WINDOW: i64 = 1 << WINDOW_BITS;
/// Values from memory are not computed from their address.
const READS_MEMORY: [&str; 4] = ["ld", "atom", "mbarrier", "ldmatrix"];
const WRITES_MEMORY: [&str; 4] = ["st", "atom", "red", "stmatrix"];

pub fn reads_memory(instruction: &Instruction) -> bool {
    READS_MEMORY.contains(&instruction.name()) && !instruction.moves_parameter("ld")
}

pub fn from_an_argument(traces: &Traces) -> FxHashSet<usize> {
    spread(traces, |point, it| {
        point.frame == 0 && it.moves_parameter("ld")
    })
}

pub fn from_another_block(traces: &Traces) -> FxHashSet<usize> {
    let mapped = spread(traces, |_, it| changes_block(it));
    let stores_one = |(point, own): (Point, &Instruction)| {
        let values = own.operands.iter().filter(|it| !it.text.starts_with('['));
        let mut registers = values.flat_map(|it| &it.symbols);
        WRITES_MEMORY.contains(&own.name())
            && !own.moves_parameter("st")
            && registers.any(|&it| mapped.contains(&traces.def_use.node(point.frame, it)))
    };
    match traces.program.live().any(stores_one) {
        true => spread(traces, |_, it| changes_block(it) || reads_memory(it)),
        false => mapped,
    }
}

/// `mapa` is the documented way, but kernels also work on the bits that hold the block's rank.
fn changes_block(own: &Instruction) -> bool {
    let literals = own.operands.iter().filter_map(Operand::integer);
    let mut literals = literals.map(|it| i64::from(it as i32));
    let is_far = |it: i64| it.abs() >= WINDOW;
    let is_one_bit = |it: i64| (it as i32).count_ones().abs_diff(16) == 15;
    let is_word = own.last_type().is_some_and(|it| it.1 == 32);
    match own.name() {
        "mapa" => true,
        "and" | "or" | "xor" => is_word && literals.any(|it| is_far(it) && is_one_bit(it)),
        "shl" => literals.any(|it| (WINDOW_BITS..WINDOW_BITS + 4).contains(&it)),
        "add" | "sub" | "mul" | "mad" | "selp" => {
            literals.any(|it| is_far(it) && it % WINDOW == 0 && it.abs() <= 16 * WINDOW)
        }
        _ => false,
    }
}

fn spread(traces: &Traces, is_source: impl Fn(Point, &Instruction) -> bool) -> FxHashSet<usize> {
    let definitions = &traces.def_use.definitions;
    let sources = definitions
        .iter()
        .filter(|it| is_source(it.point, it.instruction));
    let starts = Vec::from_iter(sources.flat_map(|it| it.targets.clone()));
    reachable_sparse(&starts, |register| {
        let users = traces.def_use.readers[register]
            .iter()
            .map(|&it| &definitions[it]);
        users
            .filter(|it| !reads_memory(it.instruction))
            .flat_map(|it| &it.targets)
    })
}
