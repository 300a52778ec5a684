//! The two sides of an operation: what may come before it, and what after.

use crate::analysis::graph::causality::Causality;
use crate::analysis::graph::footprint::Footprints;
use crate::analysis::graph::scenario::Scenario;
use crate::analysis::graph::search::{Passed, Trail};
use crate::analysis::rules::need::{Query, RequiredOrdering};
use crate::model::{Duty, Edit, Scope, SiteId};
use std::collections::BTreeMap;

/// What the rules need of a scenario.
pub struct Hopper {
    pub causality: Causality,
    pub footprints: Footprints,
}

/// The sites on one side of an operation, each with how its path went. One stands for all that are alike.
#[derive(Default)]
pub struct Side(BTreeMap<(usize, u8), SiteId>);

impl Side {
    pub fn add(&mut self, hopper: &Hopper, site: SiteId, how: u8) {
        if !hopper.footprints.of(site).is_empty() {
            let key = (hopper.footprints.number(site), how);
            self.0.entry(key).or_insert(site);
        }
    }

    /// Each of these with each of the later ones. Nothing if the kernel is too large.
    pub fn pairs<'s>(
        &'s self,
        later: &'s Side,
        scenario: &Scenario,
    ) -> impl Iterator<Item = [(SiteId, u8); 2]> + use<'s> {
        let is_affordable = scenario.spend(self.0.len() * later.0.len());
        let all = |side: &'s Side| side.0.iter().map(|(&(_, how), &site)| (site, how));
        let earlier = all(self).filter(move |_| is_affordable);
        earlier.flat_map(move |first| all(later).map(move |second| [first, second]))
    }
}

impl Hopper {
    pub fn new(scenario: &Scenario) -> Hopper {
        Hopper {
            causality: Causality::new(scenario),
            footprints: Footprints::new(scenario),
        }
    }
}

/// What earlier advice left of the operation at a site, unless editing this line could change it too.
pub fn other_edit(query: &Query, site: SiteId) -> Option<Edit> {
    let (candidate, other) = (query.candidate?, query.operation_at(site)?);
    let is_same_line = candidate
        .operations
        .share_a_line(candidate.operation, other);
    (!is_same_line).then(|| candidate.edited[other])
}

/// `partner` is the barrier's other half.
pub fn required(
    duty: Duty,
    level: Scope,
    site: SiteId,
    partner: Option<SiteId>,
    ends: [SiteId; 2],
) -> RequiredOrdering {
    let mut trails = ends.map(Trail::at);
    let passed = partner.map(|site| Passed {
        site,
        changes_thread: true,
    });
    let to_partner = &mut trails[usize::from(duty == Duty::Release)];
    to_partner.between.extend(passed);
    RequiredOrdering::new(duty, level, site, trails)
}
