//! What the journal is told of a launch that has no facts, or that other work may overlap.

use scope_advice_core::model::{GapCause, GapEffect, Scope};
use scope_advice_core::recording::{GapReason, KernelId, kernel_name};
use std::fmt::Display;
use std::sync::Arc;

/// A launch that later work may yet turn out to run beside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueuedLaunch {
    pub kernel: KernelId,
    pub blocks_per_cluster: u32,
    /// The scope that it needs to talk to the work that it is known to overlap.
    pub overlap: Option<Scope>,
    /// The widest memory that it may use, if it leaves no facts to say.
    pub reach: Scope,
}

/// Why a launch was not recorded, before it is known what memory it may use.
#[derive(Clone, Debug)]
pub enum Unrecorded {
    /// Its kernel is analysed on the worst case.
    WorstCase(GapCause, String),
    /// A kernel that may be waiting for it was still running. With that kernel's mangled name.
    Awaited(Arc<str>),
    /// The context did not fall idle in time.
    Busy,
    Gap(GapReason),
}

/// For what the user has left out.
pub fn filtered(reason: impl Into<String>) -> GapReason {
    GapReason::new(GapEffect::Untypical, GapCause::Filtered, reason)
}

impl Unrecorded {
    pub fn code(reason: impl Display) -> Unrecorded {
        Unrecorded::WorstCase(GapCause::Code, reason.to_string())
    }

    pub fn launch(reason: impl Display) -> Unrecorded {
        Unrecorded::WorstCase(GapCause::Launch, reason.to_string())
    }

    pub fn budget(reason: impl Display) -> Unrecorded {
        Unrecorded::WorstCase(GapCause::Budget, reason.to_string())
    }

    pub fn overlap(reason: impl Display) -> Unrecorded {
        Unrecorded::WorstCase(GapCause::Overlap, reason.to_string())
    }

    pub fn filtered(reason: impl Into<String>) -> Unrecorded {
        Unrecorded::Gap(filtered(reason))
    }

    /// For a launch that is taken to be like the recorded ones.
    pub fn skipped(reason: impl Into<String>) -> Unrecorded {
        let gap = GapReason::new(GapEffect::Untypical, GapCause::Launch, reason);
        Unrecorded::Gap(gap)
    }

    pub fn unknown(reason: impl Display) -> Unrecorded {
        Unrecorded::Gap(GapReason::unknown(reason.to_string()))
    }

    pub fn could_block() -> Unrecorded {
        Unrecorded::launch(
            "it may wait for a later kernel, which could queue behind the end of its timing",
        )
    }

    pub fn unknown_cluster() -> Unrecorded {
        Unrecorded::unknown("the size of its clusters is left to the GPU")
    }

    /// Whether another launch of the same kernel may well be recorded.
    pub(super) fn is_temporary(&self) -> bool {
        use Unrecorded::*;
        matches!(self, Awaited(_) | Busy | WorstCase(GapCause::Overlap, _))
    }

    pub(super) fn into_reason(self, reach: Scope) -> GapReason {
        match self {
            Unrecorded::WorstCase(cause, reason) => GapReason::worst_case(reach, cause, reason),
            Unrecorded::Awaited(name) => {
                let name = kernel_name(&name);
                let reason =
                    format!("{name} was still running, and could have been waiting for it");
                GapReason::worst_case(reach, GapCause::Overlap, reason)
            }
            Unrecorded::Busy => GapReason::worst_case(
                reach,
                GapCause::Launch,
                "earlier work was still running, and could have been waiting for the program",
            ),
            Unrecorded::Gap(reason) => reason,
        }
    }
}
