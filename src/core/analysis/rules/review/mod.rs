//! The rules for `review` advice, which take each flag for a lock or a ready flag with fences of its
//! own. They drop orderings that a program can rely on, as Dekker's lock does.
//!
//! Only shared data needs protection. Premises say which strong words are data, or need no order, and
//! each answer names those that it cannot do without.

mod arrays;
mod flags;
mod guarded;
mod locks;
mod messages;
mod orderings;
mod polling;
mod roles;

use self::guarded::Guards;
use self::orderings::Orderings;
use super::need::Need;
use super::premise::{Premise, PremiseKind};
use super::safe::Rules;
use crate::analysis::graph::scenario::Scenario;
use crate::model::Scope;
use std::cell::RefCell;
use std::collections::BTreeMap;

/// Each array takes searches of the whole kernel. With more than this many, all stay flags.
const MOST_ARRAYS: usize = 64;
/// Each premise takes another answer to each query.
const MOST_PREMISES: usize = 16;

/// A bit for each premise.
type Chosen = u32;

pub struct FenceRoles {
    premises: Vec<Premise>,
    orderings: RefCell<BTreeMap<Chosen, Orderings>>,
}

impl FenceRoles {
    pub fn new(scenario: &Scenario) -> FenceRoles {
        FenceRoles {
            premises: premises(scenario),
            orderings: RefCell::default(),
        }
    }

    /// The safe rules, with less that counts as data and more that subsumes a fence.
    pub fn need(&self, rules: Rules) -> Need {
        let mut chosen: Chosen = (1 << self.premises.len()) - 1;
        let mut need = self.need_given(chosen, rules);
        let is_enough = |fewer| {
            let other = self.need_given(fewer, rules);
            // A fence at block scope keeps its order.
            let has_any_order = rules.query.is_fence && need.scope == Scope::Block;
            need.scope >= other.scope
                && (has_any_order || need.order.includes(other.order))
                && (other.is_redundant || !need.is_redundant)
        };
        if chosen == 0 || is_enough(0) {
            return need;
        }
        for index in (0..self.premises.len()).rev() {
            if is_enough(chosen & !(1 << index)) {
                chosen &= !(1 << index);
            }
        }
        need.premises = self.those(chosen).cloned().collect();
        need
    }

    fn need_given(&self, chosen: Chosen, rules: Rules) -> Need {
        let mut known = self.orderings.borrow_mut();
        let new = || Orderings::new(rules.query.scenario, self.those(chosen));
        known.entry(chosen).or_insert_with(new).need(rules)
    }

    fn those(&self, chosen: Chosen) -> impl Iterator<Item = &Premise> {
        let premises = self.premises.iter().enumerate();
        premises.filter_map(move |(index, premise)| (chosen >> index & 1 == 1).then_some(premise))
    }
}

/// The most specific first.
fn premises(scenario: &Scenario) -> Vec<Premise> {
    if scenario.code.is_format_1 {
        return Vec::new();
    }
    let arrays = arrays::all(scenario);
    if arrays.len() > MOST_ARRAYS {
        return Vec::new();
    }
    let (guards, mut premises) = (Guards::new(scenario, &arrays), Vec::new());
    for array in &arrays {
        premises.extend(guards.premise(array).or_else(|| {
            let is_whole = messages::is_whole_message(scenario, array, &arrays);
            is_whole.then(|| array.premise(PremiseKind::WholeMessage))
        }));
        if locks::is_plain_lock(scenario, array) {
            premises.push(array.premise(PremiseKind::Lock));
        }
        let mut polled = array.premise(PremiseKind::PollingFence);
        (polled.sites).retain(|&read| !polling::fences_after(scenario, read).is_empty());
        premises.extend((!polled.sites.is_empty()).then_some(polled));
    }
    premises.sort_by_key(|premise| premise.kind);
    premises.truncate(MOST_PREMISES);
    premises
}
