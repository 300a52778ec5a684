//! How much of a multiprocessor an instrumented kernel may take.

use crate::journal::Unrecorded;
use crate::sys::driver::{self, Function};
use scope_advice_core::code::ptx::instrument::Wait;

/// A multiprocessor has four such register files, and hands registers out eight to a thread.
const FILE_REGISTERS: u32 = 16384;
pub const MOST_REGISTERS: u32 = 255;

/// The most registers at which this many blocks still fit on a multiprocessor.
pub fn register_limit(blocks: u32, threads: u32) -> u32 {
    let warps_in_file = (blocks * threads.div_ceil(32)).div_ceil(4).max(1);
    (FILE_REGISTERS / 32 / warps_in_file / 8 * 8).min(MOST_REGISTERS)
}

/// What a multiprocessor sets aside for a thread that uses this many registers.
pub fn allotted(registers: u32) -> u32 {
    registers.next_multiple_of(8).min(MOST_REGISTERS)
}

/// What an instrumented kernel may take beyond the original. A kernel that it waits for has to fit in the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Headroom {
    /// All that its own grid leaves.
    Any,
    /// Only what `ptxas` insists on, which is 24 registers a thread. Other kernels still find most
    /// multiprocessors empty.
    Least,
    None,
}

impl Headroom {
    /// A second stream may also be created after the launch. That is allowed for where the kernel does
    /// wait for other work, and leaves it few multiprocessors of its own.
    pub fn of(wait: Wait, has_streams: bool, blocks: u64, multiprocessors: u32) -> Headroom {
        let is_on_most = blocks > u64::from(multiprocessors / 2);
        match (wait, has_streams, is_on_most) {
            (Wait::ForOtherWork, _, true) | (Wait::ForAnyone, true, true) => Headroom::None,
            (Wait::ForOtherWork | Wait::ForAnyone, true, false) => Headroom::Least,
            _ => Headroom::Any,
        }
    }
}

pub fn takes_no_more(replacement: Function, original: Function) -> Result<(), Unrecorded> {
    let compare = |what: &str, need: fn(Function) -> driver::Result<u32>| {
        let own = need(replacement).map_err(Unrecorded::code)?;
        let before = need(original).map_err(Unrecorded::code)?;
        match own > before {
            true => Err(Unrecorded::code(format_args!(
                "it may wait for a kernel of another stream, which might not fit beside it: with hooks it takes {own} {what} instead of {before}"
            ))),
            false => Ok(()),
        }
    };
    compare("registers a thread", |it| it.registers().map(allotted))?;
    compare("bytes of shared memory", Function::static_shared_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_register_limit_keeps_the_blocks_on_their_multiprocessor() {
        let limits = [(8, 256), (2, 1024), (1, 1024), (6, 256), (3, 384), (1, 32)]
            .map(|(blocks, threads)| register_limit(blocks, threads));
        assert_eq!(limits, [32, 32, 64, 40, 56, 255]);
    }

    #[test]
    fn only_a_wait_that_later_work_may_end_costs_headroom() {
        for (wait, has_streams, blocks, headroom) in [
            (Wait::ForOtherWork, false, 132, Headroom::None),
            (Wait::ForAnyone, true, 132, Headroom::None),
            (Wait::ForOtherWork, true, 1, Headroom::Least),
            (Wait::ForAnyone, false, 132, Headroom::Any),
            (Wait::ForRunningThreads, true, 132, Headroom::Any),
        ] {
            assert_eq!(
                Headroom::of(wait, has_streams, blocks, 132),
                headroom,
                "{wait:?}"
            );
        }
    }
}
