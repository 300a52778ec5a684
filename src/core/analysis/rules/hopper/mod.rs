//! The rules for mbarriers, the cluster barrier and proxy fences. Such an operation is needed where two
//! conflicting accesses lie on a path through it. No ordinary fence subsumes it, so this advice holds
//! whatever becomes of those.

mod barriers;
mod proxies;

use super::need::{Need, Query, RequiredOrdering};
use crate::analysis::graph::causality::Causality;
use crate::analysis::graph::footprint::Footprints;
use crate::analysis::graph::scenario::Scenario;
use crate::analysis::graph::search::{Passed, Trail};
use crate::model::{Duty, Edit, Scope, SiteId, SiteKind};
use std::collections::BTreeMap;

/// What the rules need of a scenario.
pub struct Hopper {
    pub causality: Causality,
    pub footprints: Footprints,
}

/// The sites on one side of an operation, each with how its path went. One stands for all that are alike.
#[derive(Default)]
struct Side(BTreeMap<(usize, u8), SiteId>);

impl Side {
    fn add(&mut self, hopper: &Hopper, site: SiteId, how: u8) {
        if !hopper.footprints.of(site).is_empty() {
            self.0
                .entry((hopper.footprints.number(site), how))
                .or_insert(site);
        }
    }

    /// Each of these with each of the later ones. Nothing if the kernel is too large.
    fn pairs<'s>(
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

    /// `for_review` makes the assumptions of advice to review.
    pub fn need(&self, query: Query, kind: SiteKind, for_review: bool) -> Need {
        match kind {
            SiteKind::ProxyFence => proxies::need(self, query, for_review),
            _ => barriers::need(self, query, for_review),
        }
    }
}

/// What earlier advice left of the operation at a site, unless editing this line could change it too.
fn other_edit(query: &Query, site: SiteId) -> Option<Edit> {
    let (candidate, other) = (query.candidate?, query.operation_at(site)?);
    (!candidate
        .operations
        .share_a_line(candidate.operation, other))
    .then(|| candidate.edited[other])
}

/// `partner` is the barrier's other half.
fn required(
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
    trails[usize::from(duty == Duty::Release)]
        .between
        .extend(passed);
    RequiredOrdering::new(duty, level, site, trails)
}
