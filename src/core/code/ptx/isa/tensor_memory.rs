//! Blackwell's `tcgen05`. `None` means an unknown form.
//!
//! Tensor memory belongs to a block, and barriers and mbarriers hand it over. So it counts as shared memory whose
//! address is not known. With `.cta_group::2` an operation also reaches the other block of its pair.

use super::effect::{Completion, Extent, Step, Touch, WARP};
use super::sync::completion_signal;
use crate::code::ptx::syntax::{Instruction, StateSpace};
use crate::model::AccessKind::{Load, Store};

pub fn steps(instruction: &Instruction) -> Option<Vec<Step>> {
    let space = Some(match instruction.has("cta_group::2") {
        true => StateSpace::ClusterShared,
        false => StateSpace::Shared,
    });
    // No register is taken for the address, as a number in tensor memory says nothing of a shared variable.
    let unnamed = instruction.operands.len();
    let touch = |kind| Touch::plain(kind, space, unnamed, Extent::Unaddressed);
    let until = |kind, completion| Step::Touch(touch(kind).until(completion));
    Some(match instruction.qualifiers().next()? {
        // It writes the address of the new columns to shared memory.
        "alloc" => Step::Touch(Touch::plain(Store, space, 0, Extent::Bytes(4))).by_warp(),
        "dealloc" => Step::Touch(touch(Store)).by_warp(),
        "relinquish_alloc_permit" => vec![WARP],
        // This form writes two operands, and the data flow follows only the first.
        "ld" if instruction.has("red") => return None,
        "ld" => until(Load, Completion::TensorLoads).by_warp(),
        "st" => until(Store, Completion::TensorStores).by_warp(),
        "wait::ld" => Step::Await(Completion::TensorLoads).by_warp(),
        "wait::st" => Step::Await(Completion::TensorStores).by_warp(),
        "mma" | "cp" | "shift" => {
            Vec::from([Load, Store].map(|it| until(it, Completion::Mbarrier)))
        }
        // PTX gives this arrival cluster scope, whichever mbarrier it is on.
        "commit" if instruction.has("mbarrier::arrive::one") => {
            vec![completion_signal(Some(StateSpace::ClusterShared))]
        }
        // They order only `tcgen05` operations, so they can do no other operation's job.
        "fence::before_thread_sync" | "fence::after_thread_sync" => Vec::new(),
        _ => return None,
    })
}
