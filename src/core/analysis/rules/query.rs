//! Puts a query to the safe rules, or to those for review.

use super::hopper::{Hopper, barriers, proxies};
use super::need::{Candidate, Need, Query};
use super::protocols::Conflicts;
use super::review::FenceRoles;
use super::safe::{FlagUse, Rules};
use crate::analysis::graph::scenario::Scenario;
use crate::model::{RunId, SiteKind};
use std::cell::OnceCell;

/// A scenario, with the answers about it that no advice changes.
pub struct CachedScenario<'a> {
    pub scenario: Scenario<'a>,
    pub kernel: usize,
    /// The run that showed it. `None` for a worst case.
    pub run: Option<RunId>,
    flags: OnceCell<FlagUse>,
    conflicts: OnceCell<Option<Conflicts>>,
    roles: OnceCell<FenceRoles>,
    hopper: OnceCell<Hopper>,
}

impl<'a> CachedScenario<'a> {
    pub fn new(scenario: Scenario<'a>, kernel: usize, run: Option<RunId>) -> Self {
        CachedScenario {
            scenario,
            kernel,
            run,
            flags: OnceCell::new(),
            conflicts: OnceCell::new(),
            roles: OnceCell::new(),
            hopper: OnceCell::new(),
        }
    }

    pub fn query<'t>(&'t self, candidate: Candidate<'t>) -> Query<'t> {
        let operation = &candidate.operations.list[candidate.operation];
        Query {
            scenario: &self.scenario,
            copies: &operation.copies[&self.kernel],
            own: candidate.own,
            is_fence: operation.kind == SiteKind::Fence,
            kernel: self.kernel,
            candidate: Some(candidate),
        }
    }

    pub fn hopper(&self) -> &Hopper {
        self.hopper.get_or_init(|| Hopper::new(&self.scenario))
    }

    pub fn need(&self, candidate: Candidate, ordinary_flags: bool) -> Need {
        let kind = candidate.operations.list[candidate.operation].kind;
        let query = self.query(candidate);
        if kind == SiteKind::ProxyFence {
            return proxies::need(self.hopper(), query, ordinary_flags);
        }
        if kind.is_hoppers() {
            return barriers::need(self.hopper(), query, ordinary_flags);
        }
        let flags = *self.flags.get_or_init(|| FlagUse::of(&self.scenario));
        let rules = Rules::new(query, flags);
        if ordinary_flags {
            return (self.roles.get_or_init(|| FenceRoles::new(&self.scenario))).need(rules);
        }
        let need = rules.need();
        let conflicts = self
            .conflicts
            .get_or_init(|| flags.conflicts(&self.scenario));
        let Some(conflicts) = conflicts else {
            return need;
        };
        // Each way is sound for the program as it now stands, so the one that needs less counts.
        let mut less = Rules {
            conflicts: Some(conflicts),
            ..rules
        }
        .need();
        less.relies_on = conflicts.relies_on.clone();
        if less.is_less_than(&need) { less } else { need }
    }
}
