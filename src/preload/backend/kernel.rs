//! A kernel in one context, and the way in which it is recorded.

use super::dependents::Signature;
use super::ptx::PtxKernel;
use super::sass::SassKernel;
use crate::journal::{Journal, Piece, QueuedLaunch, Touched, Unrecorded};
use crate::record::KernelInfo;
use crate::state::modules::Original;
use crate::state::{Poller, Program, TrackedStream};
use crate::sys::driver::Launch;
use scope_advice_core::code::{ptx::instrument::Wait, traits::Traits};
use scope_advice_core::model::Scope;
use scope_advice_core::recording::{GapReason, Party};
use scope_advice_core::shadow::Grid;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct LoadedKernel {
    pub original: Original,
    /// `None` if it runs untouched.
    pub sync: Option<Arc<SyncKernel>>,
    /// Mangled.
    pub name: Arc<str>,
    pub traits: Traits,
    /// `None` if no dependent launch can be compared with it.
    pub signature: Option<Arc<Signature>>,
    /// It ran outside the profiler's range, and has yet to be read.
    pub(super) is_postponed: bool,
}

impl LoadedKernel {
    /// For a launch that runs untouched.
    pub fn piece(&self) -> Option<Piece> {
        let piece = || Piece::new(Party::Untouched(self.name.clone()), Touched::unknown());
        self.traits.has_strong_access.then(piece)
    }

    /// `result` is that of a launch that is recorded and swept at once.
    pub fn poller(&self, result: Option<Touched>) -> Option<Poller> {
        let sync = self.sync.as_ref();
        let may_poll = sync.map_or(self.traits.may_poll, |it| it.info.may_poll());
        may_poll.then(|| Poller {
            kernel: self.name.clone(),
            wait: sync.map_or(Wait::ForAnyone, |it| it.wait()),
            triggers_dependents: self.traits.triggers_dependents,
            result,
        })
    }
}

/// A kernel that has something to advise on, or may have.
pub struct SyncKernel {
    pub info: Arc<KernelInfo>,
    pub method: Method,
}

pub enum Method {
    Ptx(Box<PtxKernel>),
    Sass(Box<SassKernel>),
    /// Its launches leave this gap.
    None(GapReason),
}

impl SyncKernel {
    /// As it runs, which for `__block_size__` is not as the launch gives it.
    pub fn grid(&self, program: &Program, original: &Original, launch: &Launch) -> Grid {
        let required_cluster = || original.required_cluster(program.modules.attribute_epoch());
        let given = Grid {
            blocks: launch.shape.blocks,
            threads: launch.shape.threads,
            cluster: launch.cluster.unwrap_or_else(required_cluster),
        };
        given.with_fixed(self.info.dimensions)
    }

    /// If it spins.
    pub fn wait(&self) -> Wait {
        match &self.method {
            Method::Ptx(ptx) => ptx.wait(),
            _ => Wait::ForAnyone,
        }
    }

    /// For a launch that nothing is known to overlap yet.
    pub fn queued(&self, blocks_per_cluster: u32, reach: Scope) -> QueuedLaunch {
        QueuedLaunch {
            kernel: self.info.id,
            blocks_per_cluster,
            overlap: None,
            reach,
        }
    }

    /// Accounts for a launch of the original.
    pub fn run_unrecorded(
        &self,
        journal: &Journal,
        stream: &TrackedStream,
        launch: QueuedLaunch,
        why: Unrecorded,
    ) -> Piece {
        let is_awaited = matches!(why, Unrecorded::Awaited(_));
        self.info.was_awaited.fetch_or(is_awaited, Relaxed);
        stream.note_blocker(self.info.blocker(launch.reach));
        journal.add_unrecorded(launch, self.unrecorded_or(why));
        Piece {
            is_awaited,
            ..self.info.unrecorded_piece()
        }
    }

    /// Why a launch goes unrecorded. A kernel that is never recorded has a reason of its own.
    pub fn unrecorded_or(&self, otherwise: Unrecorded) -> Unrecorded {
        match &self.method {
            Method::None(why) => Unrecorded::Gap(why.clone()),
            // That recorder takes only some launches anyway.
            Method::Sass(_) if matches!(otherwise, Unrecorded::Busy) => Unrecorded::skipped(
                "earlier work was still running, so its module could not be patched",
            ),
            _ => otherwise,
        }
    }
}
