//! What the recorder knows of a kernel that synchronizes, whichever way its code is instrumented.

use crate::journal::{Piece, Touched};
use scope_advice_core::code::{sass, traits::Traits};
use scope_advice_core::model::{Scope, Shape, SiteGraph};
use scope_advice_core::recording::{KernelId, Party};
use scope_advice_core::shadow::{FixedDimensions, Readers, StrongCode, StrongWords};
use scope_advice_core::trace::{Roles, TracedKernel};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Queued work that may be waiting for the very thread that would wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    /// A kernel that polls device memory. Mostly it waits for its own blocks, but it may wait for a later
    /// launch or copy in another stream.
    OnDevice = 1,
    /// A host function, a stream's wait, or a kernel that polls memory which the CPU may write.
    OnHost = 2,
}

/// What a kernel's earlier launches have taught.
#[derive(Default)]
pub(super) struct Learned {
    pub line_overflows: AtomicU32,
    pub word_overflows: AtomicU32,
    /// Memory that looked read-only was written.
    pub wrote_read_only: AtomicBool,
    pub has_facts: AtomicBool,
    pub readers: Readers,
    /// What the last launch touched.
    pub last_bytes: AtomicU64,
    pub names: OnceLock<TracedKernel>,
    roles: OnceLock<Roles>,
}

pub struct KernelInfo {
    pub id: KernelId,
    pub name: String,
    /// Empty if its code could not be read.
    pub graph: SiteGraph,
    /// By which its instructions are recorded, if it calls through pointers. The graph is then empty too.
    pub numbering: Option<Arc<sass::Numbering>>,
    pub dimensions: FixedDimensions,
    pub has_tensor_copies: bool,
    /// It has a loop that reads a flag, so it may wait for others.
    pub may_spin: bool,
    pub traits: Traits,
    pub(super) strong: StrongCode,
    /// A kernel that spins has outlasted our wait before one of its launches. Later ones do not wait.
    pub was_awaited: AtomicBool,
    pub(super) learned: Learned,
}

impl KernelInfo {
    pub fn new(
        id: KernelId,
        name: String,
        graph: SiteGraph,
        numbering: Option<Arc<sass::Numbering>>,
        dimensions: FixedDimensions,
        traits: Traits,
    ) -> Self {
        let graph = match numbering {
            Some(_) => SiteGraph::default(),
            None => graph,
        };
        let strong = StrongCode::of(&graph);
        KernelInfo {
            has_tensor_copies: graph.accesses().any(|it| it.shape == Shape::Tensor)
                || !sass::unseen_classes(&graph).is_empty(),
            may_spin: match numbering {
                Some(_) => traits.may_poll,
                None => strong.may_spin(),
            },
            strong,
            traits,
            was_awaited: AtomicBool::new(false),
            learned: Learned::default(),
            numbering,
            id,
            name,
            graph,
            dimensions,
        }
    }

    pub fn class_count(&self) -> u32 {
        match self.numbering {
            Some(_) => sass::Numbering::CLASSES,
            None => self.graph.class_count,
        }
    }

    pub fn has_facts(&self) -> bool {
        self.learned.has_facts.load(Relaxed)
    }

    /// For SASS: the classes that earlier launches showed to only read, which may mark whole lines.
    pub fn line_classes(&self) -> u32 {
        self.learned.readers.classes()
    }

    pub fn roles(&self) -> &Roles {
        self.learned.roles.get_or_init(|| Roles::new(&self.graph))
    }

    /// For a launch that is not recorded.
    pub fn unrecorded_piece(&self) -> Piece {
        let touched = match self.strong.may_use_flags() {
            true => Touched::unknown(),
            false => Touched::known(StrongWords::default()),
        };
        Piece::new(Party::Kernel(self.id), touched)
    }

    pub fn is_understood(&self) -> bool {
        self.strong.is_understood
    }

    pub fn may_poll(&self) -> bool {
        self.may_spin
            || self.graph.sites.is_empty()
            || (self.traits.may_poll && !self.strong.is_understood)
    }

    /// For a launch that can signal to parties as far away as `reach`.
    pub fn blocker(&self, reach: Scope) -> Option<Blocker> {
        self.may_poll().then_some(match reach {
            Scope::Sys => Blocker::OnHost,
            _ => Blocker::OnDevice,
        })
    }
}
