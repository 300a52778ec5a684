//! What the rules are asked, and what they answer.

use super::premise::Premise;
use crate::analysis::graph::operations::{Edited, Operations};
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::{Along, Trail};
use crate::model::{Duty, Invariant, Op, Order, ProxySpace, Scope, Semantics, SiteId};
use petgraph::Direction::{Incoming, Outgoing};
use std::collections::BTreeSet;

/// One operation, in the program as earlier advice left it.
#[derive(Clone, Copy)]
pub struct Candidate<'t> {
    pub operations: &'t Operations,
    pub edited: &'t Edited,
    pub operation: usize,
    pub own: Semantics,
}

/// What does this operation need in this scenario?
#[derive(Clone, Copy)]
pub struct Query<'t> {
    pub scenario: &'t Scenario<'t>,
    pub copies: &'t [SiteId],
    pub own: Semantics,
    pub is_fence: bool,
    pub kernel: usize,
    /// `None` asks about the program as it was written, where any operation can subsume another.
    pub candidate: Option<Candidate<'t>>,
}

impl<'t> Query<'t> {
    pub fn of_fences(scenario: &'t Scenario<'t>, copies: &'t [SiteId], own: Semantics) -> Self {
        Query {
            scenario,
            copies,
            own,
            is_fence: true,
            kernel: 0,
            candidate: None,
        }
    }

    pub fn operation_at(&self, site: SiteId) -> Option<usize> {
        self.candidate?.operations.at(self.kernel, site)
    }

    pub fn is_copy(&self, site: SiteId) -> bool {
        (self.candidate).is_some_and(|it| self.operation_at(site) == Some(it.operation))
    }

    /// Whether each copy has such a neighbour on all paths to it or from it, with no access between.
    pub fn adjoins(
        &self,
        is_neighbour: &dyn Fn(SiteId) -> bool,
        is_in_the_way: &dyn Fn(SiteId) -> bool,
    ) -> bool {
        let is_between = |site| match self.scenario.code.op(site) {
            Op::Flow | Op::Fence(_) => site == SiteId::ENTRY || is_in_the_way(site),
            _ => true,
        };
        let paths = |to| self.scenario.paths(to, Along::ProgramOrder);
        let mut sides = [Outgoing, Incoming].map(|to| paths(to).short_of(is_neighbour));
        let has_neighbour = |copy: &SiteId| {
            let mut sides = sides.iter_mut();
            sides.any(|side| side.find([copy], is_between).is_none())
        };
        self.copies.iter().all(has_neighbour)
    }
}

/// A path that only this operation orders.
#[derive(Clone, Debug)]
pub struct RequiredOrdering {
    pub duty: Duty,
    pub level: Scope,
    pub site: SiteId,
    /// Both lead away from the site.
    pub before: Trail,
    pub after: Trail,
}

impl RequiredOrdering {
    pub fn new(duty: Duty, level: Scope, site: SiteId, [before, after]: [Trail; 2]) -> Self {
        Self {
            duty,
            level,
            site,
            before,
            after,
        }
    }

    pub fn of_half(half: Half, level: Scope, site: SiteId, data: Trail, flag: Trail) -> Self {
        match half {
            Half::Release => Self::new(Duty::Release, level, site, [data, flag]),
            Half::Acquire => Self::new(Duty::Acquire, level, site, [flag, data]),
        }
    }
}

/// The least that an operation must be in one scenario.
pub struct Need {
    pub scope: Scope,
    pub order: Order,
    /// A neighbour does all that is left of it.
    pub is_redundant: bool,
    /// For a proxy fence that is needed.
    pub space: Option<ProxySpace>,
    /// For each kind of ordering, the widest path.
    pub required: Vec<RequiredOrdering>,
    /// What the protocols that allow for so little rest on, each with a read of its words.
    pub relies_on: BTreeSet<(Invariant, SiteId)>,
    /// For advice to review: without any one of these, the operation needs more.
    pub premises: Vec<Premise>,
}

impl Need {
    pub fn nothing(stays_sc: bool) -> Need {
        Need {
            scope: Scope::Block,
            order: if stays_sc { Order::Sc } else { Order::Relaxed },
            is_redundant: false,
            space: None,
            required: Vec::new(),
            relies_on: BTreeSet::new(),
            premises: Vec::new(),
        }
    }

    pub fn is_less_than(&self, other: &Need) -> bool {
        let size = |it: &Need| (!it.is_redundant, it.scope);
        let has_less_order = other.order.includes(self.order);
        size(self) <= size(other)
            && has_less_order
            && (size(self), self.order) != (size(other), other.order)
    }

    pub fn has(&self, duty: Duty) -> bool {
        self.required.iter().any(|required| required.duty == duty)
    }

    pub fn keeps(&self, half: Half) -> bool {
        self.has(match half {
            Half::Release => Duty::Release,
            Half::Acquire => Duty::Acquire,
        })
    }

    pub fn add(&mut self, required: Option<RequiredOrdering>, own: Order) {
        let Some(required) = required else { return };
        let order = match required.duty {
            Duty::Release => Order::Release,
            Duty::Acquire => Order::Acquire,
            Duty::TotalOrder if own == Order::Sc => Order::Sc,
            Duty::TotalOrder => Order::AcqRel,
            Duty::Atomicity => Order::Relaxed,
            Duty::Proxy => Order::AcqRel,
        };
        self.scope = self.scope.max(required.level);
        self.order = self.order.join(order);
        self.required.push(required);
    }
}
