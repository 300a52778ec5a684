//! What the search finds on one group of words, and how a report words it.

use super::links::Lack;
use crate::analysis::graph::scenario::Half;
use crate::model::{RaceKind, Scope, SiteId};

/// Words on which an access is not ordered.
pub struct Suspect {
    /// An index into the scenario's words.
    pub words: usize,
    /// Those accesses, and the ones that they conflict with.
    pub(super) sites: Vec<SiteId>,
    pub(super) kind: RaceKind,
    pub(super) fault: Fault,
    /// The operations that come closest to ordering them.
    pub(super) related: Vec<SiteId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Lacks(Lack),
    /// The release or the acquire leaves out some threads that make the access.
    LeavesOutThreads(Half),
    /// A lock's own word is accessed plainly, or at too narrow a scope.
    WeakLock,
    OutsideLock,
}

impl Fault {
    pub fn lacking(half: Half) -> Fault {
        Fault::Lacks(match half {
            Half::Release => Lack::Release,
            Half::Acquire => Lack::Acquire,
        })
    }
}

impl Suspect {
    pub(super) fn why(&self, level: Scope) -> String {
        let (flag_read, flag_write) = match self.kind {
            RaceKind::LostUpdate => ("the taking of the lock", "the unlock"),
            _ => ("the read of the flag", "the write to the flag"),
        };
        let why = match self.fault {
            Fault::Lacks(Lack::Scope) => {
                format!("The operations that would order them need {level} scope.")
            }
            Fault::Lacks(Lack::Acquire) => format!(
                "An acquire is missing: no fence or acquire of {level} scope follows {flag_read}."
            ),
            Fault::Lacks(Lack::Release) => format!(
                "A release is missing: no fence or release of {level} scope precedes {flag_write}."
            ),
            Fault::Lacks(Lack::Both) => format!(
                "A flag lies between them, but it has neither a release nor an acquire of {level} scope."
            ),
            Fault::Lacks(Lack::Flag | Lack::Nothing) => format!(
                "No flag orders them, and they are not both atomic or volatile at {level} scope."
            ),
            Fault::LeavesOutThreads(Half::Release) => format!(
                "A thread releases before its block has finished: the other threads that make the access need a barrier before the fence and {flag_write}."
            ),
            Fault::LeavesOutThreads(Half::Acquire) => format!(
                "Not every thread that makes the access waits for the acquire: they need a barrier after {flag_read} and its fence."
            ),
            Fault::WeakLock => format!(
                "Several blocks use this lock, so it must be taken and freed by atomic or volatile accesses of {level} scope."
            ),
            Fault::OutsideLock => {
                "One write is made without the lock that the other accesses hold.".into()
            }
        };
        match self.kind {
            RaceKind::DataRace => why,
            _ => format!(
                "{}; volatile or atomic data needs that too, although PTX calls this no race.",
                why.trim_end_matches('.')
            ),
        }
    }
}
