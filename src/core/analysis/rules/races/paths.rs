//! Weak accesses to a recorded shared word that no path orders.
//!
//! The facts do not say which thread made which access, so one path that could order a class against
//! any other class of the word clears it here.

use super::links::{Lack, Link, Progress};
use super::suspect::{Fault, Suspect};
use crate::analysis::graph::scenario::Scenario;
use crate::analysis::graph::search::{Along, Trail, Visit};
use crate::analysis::graph::sharing::Words;
use crate::model::{Op, RaceKind, Scope, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction::{Incoming, Outgoing};

/// Looks for a race on one group's words.
pub struct Finder<'f> {
    pub scenario: &'f Scenario<'f>,
    /// Accesses to flags outside the device, where a party that is not recorded may answer.
    pub outside: &'f FixedBitSet,
    pub words: &'f Words<'f>,
    pub level: Scope,
}

impl Finder<'_> {
    pub fn suspect(&self, index: usize) -> Option<Suspect> {
        let (scenario, classes) = (self.scenario, || self.words.classes.iter().copied());
        let members = |class: usize| &scenario.memory.classes[class][..];
        let ops = |class| members(class).iter().map(|&site| scenario.code.op(site));
        let writes = |class| ops(class).any(Op::writes);
        let is_weak = |class| ops(class).all(|op| !op.is_strong_at(self.level));
        let all_of = |is_chosen: &dyn Fn(usize) -> bool| -> Vec<SiteId> {
            let chosen = classes().filter(|&class| is_chosen(class));
            chosen.flat_map(members).copied().collect()
        };
        // A writer conflicts with whichever other block touched the word. A weak reader may be in the
        // writer's own block, unless no strong read explains why the word is shared.
        let readers_conflict = classes().all(|class| writes(class) != is_weak(class));
        let (weak, rivals): (Vec<_>, _) = if readers_conflict {
            (vec![all_of(&is_weak)], all_of(&writes))
        } else {
            let writers = classes().filter(|&class| is_weak(class) && writes(class));
            let writers = writers.map(|class| members(class).to_vec());
            (writers.collect(), all_of(&|_| true))
        };
        if rivals.is_empty() || weak.iter().all(Vec::is_empty) {
            return None;
        }
        let mut after_a_rival = scenario.no_sites();
        self.follow(&rivals, Lack::Nothing, |site| {
            after_a_rival.insert(site.index());
            false
        });
        let racing = weak.into_iter().find(|sites| {
            !sites.iter().any(|site| after_a_rival[site.index()])
                && !self.follows_a_flag_read(sites)
                && self.path(sites, &rivals, Lack::Nothing).is_none()
        })?;
        let (lack, related) = self.explain(&racing, &rivals);
        Some(Suspect {
            words: index,
            sites: [racing, rivals].concat(),
            kind: RaceKind::DataRace,
            fault: Fault::Lacks(lack),
            related,
        })
    }

    /// A plain access to a flag after a strong read of it, as when its last user resets a counter.
    fn follows_a_flag_read(&self, sites: &[SiteId]) -> bool {
        let scenario = self.scenario;
        let is_flag_read = |site| {
            let op = scenario.code.op(site);
            op.is_strong_at(self.level) && op.reads() && scenario.touches(site, self.words)
        };
        let mut paths = scenario.paths(Incoming, Along::SyncEdges(self.level));
        self.words.is_flag && paths.find(sites, is_flag_read).is_some()
    }

    fn explain(&self, racing: &[SiteId], rivals: &[SiteId]) -> (Lack, Vec<SiteId>) {
        let (scenario, level) = (self.scenario, self.level);
        let written = |site| scenario.code.op(site).ordering();
        let is_narrow = |&site: &SiteId| written(site).is_some_and(|it| it.scope < level);
        if racing.iter().all(is_narrow) {
            return (Lack::Scope, Vec::new());
        }
        for lack in [Lack::Scope, Lack::Acquire, Lack::Release, Lack::Both] {
            let forward = self.path(racing, rivals, lack);
            if let Some(trail) = forward.or_else(|| self.path(rivals, racing, lack)) {
                let passed = trail.between.iter().map(|passed| passed.site);
                let related = passed.filter(|site| match lack {
                    Lack::Scope => is_narrow(site),
                    _ => scenario.touches_flag(*site, level),
                });
                return (lack, related.collect());
            }
        }
        (Lack::Flag, Vec::new())
    }

    fn path(&self, from: &[SiteId], to: &[SiteId], lack: Lack) -> Option<Trail> {
        let wanted = self.scenario.set_of(to);
        self.follow(from, lack, |site| wanted[site.index()])
    }

    /// Offers `is_wanted` each site that another party could run after one of these.
    fn follow(
        &self,
        from: &[SiteId],
        lack: Lack,
        mut is_wanted: impl FnMut(SiteId) -> bool,
    ) -> Option<Trail> {
        let (scenario, level) = (self.scenario, self.level);
        let link = Link {
            scenario,
            level,
            lack,
        };
        let cross = |edge, at| link.cross(edge, at);
        let mut search = scenario.search(Outgoing);
        let begin = |site, at| (site, link.pass(site, at));
        let mut starts = Vec::from_iter(from.iter().map(|&site| begin(site, Progress::START)));
        let mut outside_answered = false;
        while let Some((start, at)) = starts.pop() {
            let mut leaves = false;
            let found = search.from(start, at, cross, |site, before| {
                let at = link.pass(site, before);
                leaves |= self.outside[site.index()] && at.is_released();
                match at.has_crossed && is_wanted(site) {
                    true => Visit::Found,
                    false => Visit::Pass(at),
                }
            });
            if found.is_some() {
                return found;
            }
            if leaves && !std::mem::replace(&mut outside_answered, true) {
                let flag_reads = self.outside.ones().map(|site| SiteId(site as u32));
                starts.extend(flag_reads.map(|site| begin(site, Progress::OBSERVED)));
            }
        }
        None
    }
}
