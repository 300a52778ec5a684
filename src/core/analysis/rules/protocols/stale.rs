//! Whether a spin that reads a stale value could be found out.

use super::recognizer::{Accesses, Protocol, Recognizer};
use super::statuses::{is_first_write, written};
use crate::analysis::graph::scenario::Half;
use crate::analysis::graph::search::Along;
use crate::model::{Scope, SiteId};
use petgraph::Direction::Outgoing;

impl<'s> Recognizer<'s> {
    fn sites_of(&self, protocol: Protocol, found: &[Option<Protocol>]) -> Accesses<'s> {
        let flags = self.flags.list.iter().zip(found);
        let flags = flags.filter(|(_, own)| **own == Some(protocol));
        let accesses = flags.filter_map(|(flag, _)| self.accesses(flag));
        accesses.flatten().collect()
    }

    /// A spin can miss only a status's later writes. So on a cycle, one of those leads to another spin.
    pub(super) fn status_is_on_a_cycle(&self, found: &[Option<Protocol>]) -> bool {
        let (scenario, code) = (self.scenario, self.scenario.code);
        let mut later = self.sites_of(Protocol::Status, found);
        later.retain(|(_, it)| it.kind.writes() && !is_first_write(it));
        let mut starts = Vec::from_iter(later.iter().map(|it| it.0));
        let (mut reached, mut seen) = (starts.clone(), scenario.no_sites());
        let mut paths = scenario.paths(Outgoing, Along::Barriers);
        loop {
            reached.extend(paths.sites(starts.drain(..).rev()));
            let Some(site) = reached.pop() else {
                return false;
            };
            let number = self.flags.number_of(site);
            let Some(number) = number.filter(|_| !seen.put(site.index())) else {
                continue;
            };
            let others = &self.flags.list[number].sites;
            match (found[number], code.access(site)) {
                (Some(Protocol::Data), _) => {}
                (Some(Protocol::Status), Some(own)) if own.wait().is_some() => return true,
                (Some(Protocol::Status), Some(own)) => {
                    let waits = others
                        .iter()
                        .filter_map(|&it| Some((it, code.access(it)?.wait()?)));
                    for (reader, wait) in waits {
                        for value in written(own) {
                            let Some((_, after)) = wait.after.iter().find(|it| it.0 == value)
                            else {
                                starts.push(reader);
                                continue;
                            };
                            starts.extend(after.iter().filter(|&&it| code.op(it).is_barrier()));
                            reached.extend(after);
                        }
                    }
                }
                _ => {
                    starts.extend(others);
                    reached.extend(others);
                }
            }
        }
    }

    /// No thread may learn that a spin has ended, but by a release and an acquire. Else it could make a
    /// write that the spin must have missed, and rely on the Fence-SC order that follows from that.
    pub(super) fn only_fenced_steps_follow(
        &self,
        protocol: Protocol,
        found: &[Option<Protocol>],
    ) -> bool {
        let (scenario, code) = (self.scenario, self.scenario.code);
        let mut waits = self.sites_of(protocol, found);
        waits.retain(|(_, own)| own.wait().is_some());
        if waits.is_empty() {
            return true;
        }
        let mut loose = scenario.no_sites();
        for (flag, own) in self.flags.list.iter().zip(found) {
            let tells = |&site: &SiteId| {
                scenario.is_flag_for(Half::Acquire, site, Scope::Block)
                    && code.access(site).is_none_or(|it| it.value_used)
            };
            let is_tight =
                |&it: &SiteId| protocol == Protocol::Growing && self.acquires_before_any_signal(it);
            let is_loose = match own {
                None => !flag.is_plain_barrier(scenario),
                Some(Protocol::Updates) => !flag.sites.iter().all(is_tight),
                Some(_) => false,
            };
            if is_loose && flag.sites.iter().any(tells) {
                let is_write =
                    |it: &&SiteId| scenario.is_flag_for(Half::Release, **it, Scope::Block);
                loose.extend(flag.sites.iter().filter(is_write).map(|it| it.index()));
            }
        }
        let waits = Vec::from_iter(waits.iter().map(|it| it.0));
        let mut entries = waits.clone();
        let told_widely = scenario
            .paths(Outgoing, Along::AnyEdge)
            .find(waits, |site| {
                if scenario.is_flag_for(Half::Acquire, site, Scope::Cluster) {
                    entries.push(site);
                }
                loose[site.index()] && scenario.touches_flag(site, Scope::Cluster)
            });
        // After a barrier, the whole block is ordered after the spin.
        let paths = scenario.paths(Outgoing, Along::SyncEdges(Scope::Cluster));
        let mut in_block = paths.short_of(|site| scenario.flow().is_whole_block_barrier(site));
        told_widely.is_none()
            && !self.exit_reveals_a_read
            && in_block.find(entries, |site| loose[site.index()]).is_none()
    }
}
