//! When a path orders an access before another party's: each link on it has a release, a flag and an
//! acquire of enough scope. In doubt a path counts, so that no race is reported that is none.

use crate::analysis::graph::flow::Edge;
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::State;
use crate::model::{Scope, SiteId};

/// What a path may lack and still count. A race is explained by the least that it lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    Nothing,
    Scope,
    Acquire,
    Release,
    Both,
    Flag,
}

/// How far a path has carried the first access.
#[derive(Clone, Copy)]
pub struct Progress {
    phase: Phase,
    /// The access happens before this point of another party.
    pub has_crossed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Held,
    Released,
    /// This thread has read the flag, and has yet to acquire.
    Observed,
    /// As the last two, but by an `sc` fence, which reaches across synchronizing edges.
    ScReleased,
    ScObserved,
    /// A third party has acquired what an `sc` fence released, and has not released it again.
    ScRelayed,
    /// This thread has read that party's flag. The Fence-SC order lets an `sc` fence acquire.
    ScPassed,
}

impl Progress {
    pub const START: Progress = Progress {
        phase: Phase::Held,
        has_crossed: false,
    };
    pub const OBSERVED: Progress = Progress {
        phase: Phase::ScObserved,
        has_crossed: false,
    };

    pub fn is_released(self) -> bool {
        matches!(self.phase, Phase::Released | Phase::ScReleased)
    }
}

impl State for Progress {
    const COUNT: usize = 14;
    fn index(self) -> usize {
        self.phase as usize * 2 + usize::from(self.has_crossed)
    }
}

/// The links between parties at one level.
pub struct Link<'l> {
    pub scenario: &'l Scenario<'l>,
    pub level: Scope,
    pub lack: Lack,
}

impl Link<'_> {
    pub fn cross(&self, edge: Edge, at: Progress) -> Option<Progress> {
        if matches!(edge, Edge::Communication(own) if own >= self.level) {
            let phase = match at.phase {
                Phase::Held if !matches!(self.lack, Lack::Release | Lack::Both) => return None,
                Phase::Held | Phase::Released | Phase::Observed => Phase::Observed,
                Phase::ScReleased | Phase::ScObserved => Phase::ScObserved,
                Phase::ScRelayed if matches!(self.lack, Lack::Release | Lack::Both) => {
                    Phase::Observed
                }
                Phase::ScRelayed | Phase::ScPassed => Phase::ScPassed,
            };
            let has_crossed = false;
            return Some(Progress { phase, has_crossed });
        }
        let phase = match at.phase {
            _ if !self.scenario.is_sync_edge(edge, self.level) => at.phase,
            Phase::Released => Phase::Held,
            Phase::Observed => return None,
            _ => at.phase,
        };
        Some(Progress { phase, ..at })
    }

    pub fn pass(&self, id: SiteId, mut at: Progress) -> Progress {
        let can_order = self.scenario.can_order(id, self.level);
        let level = match self.lack {
            Lack::Scope => Scope::Block,
            _ => self.level,
        };
        let orders = |half| can_order && self.scenario.orders(id, half, level);
        let is_sc = can_order && self.scenario.is_sc(id, level);
        let acquires = orders(Half::Acquire) || matches!(self.lack, Lack::Acquire | Lack::Both);
        let acquired = match at.phase {
            Phase::ScObserved if acquires && !self.scenario.code.is_format_1 => {
                Some(Phase::ScRelayed)
            }
            Phase::Observed | Phase::ScObserved if acquires => Some(Phase::Held),
            Phase::ScPassed if is_sc => Some(Phase::Held),
            _ => None,
        };
        if let Some(phase) = acquired {
            at = Progress {
                phase,
                has_crossed: true,
            };
        }
        at.phase = match at.phase {
            Phase::Held | Phase::Released | Phase::ScRelayed if is_sc => Phase::ScReleased,
            Phase::Held | Phase::ScRelayed if orders(Half::Release) => Phase::Released,
            phase => phase,
        };
        at
    }
}
