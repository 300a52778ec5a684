//! Whether a spin that reads a stale value could be found out.

use super::recognizer::{Accesses, Protocol, Recognizer};
use super::statuses::{is_first_write, written};
use crate::analysis::graph::flow::Edge;
use crate::analysis::graph::scenario::Half;
use crate::analysis::graph::search::Visit;
use crate::analysis::graph::sharing::access;
use crate::model::{Op, Scope, SiteId};
use petgraph::Direction;

impl<'s> Recognizer<'s> {
    fn sites_of(&self, protocol: Protocol, found: &[Option<Protocol>]) -> Accesses<'s> {
        let flags = self
            .flags
            .list
            .iter()
            .zip(found)
            .filter(|it| *it.1 == Some(protocol));
        flags
            .filter_map(|it| self.accesses(it.0))
            .flatten()
            .collect()
    }

    /// A spin can miss only a status's later writes. So on a cycle, one of those leads to another spin.
    pub(super) fn status_is_on_a_cycle(&self, found: &[Option<Protocol>]) -> bool {
        let (scenario, code) = (self.scenario, self.scenario.code);
        let later = self.sites_of(Protocol::Status, found).into_iter();
        let mut starts = Vec::from_iter(
            later
                .filter(|(_, it)| it.kind.writes() && !is_first_write(it))
                .map(|it| it.0),
        );
        let (mut reached, mut seen) = (starts.clone(), scenario.no_sites());
        let mut search = scenario.search(Direction::Outgoing);
        loop {
            let along = |edge, ()| matches!(edge, Edge::ProgramOrder | Edge::Barrier).then_some(());
            while let Some(start) = starts.pop() {
                search.from(start, (), along, |site, ()| {
                    reached.push(site);
                    Visit::Pass(())
                });
            }
            let Some(site) = reached.pop() else {
                return false;
            };
            let Some(number) = self
                .flags
                .number_of(site)
                .filter(|_| !seen.put(site.index()))
            else {
                continue;
            };
            let others = &self.flags.list[number].sites;
            match (found[number], access(code.site(site))) {
                (Some(Protocol::Data), _) => {}
                (Some(Protocol::Status), Some(own)) if own.wait().is_some() => return true,
                (Some(Protocol::Status), Some(own)) => {
                    let waits = others
                        .iter()
                        .filter_map(|&it| Some((it, access(code.site(it))?.wait()?)));
                    for (reader, wait) in waits {
                        for value in written(own) {
                            let Some((_, after)) = wait.after.iter().find(|it| it.0 == value)
                            else {
                                starts.push(reader);
                                continue;
                            };
                            starts.extend(
                                after
                                    .iter()
                                    .filter(|&&it| matches!(code.site(it).op, Op::Barrier(_))),
                            );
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
                    && access(code.site(site)).is_none_or(|it| it.value_used)
            };
            let is_tight = |&site: &SiteId| {
                protocol == Protocol::Growing && self.fenced().before_any_signal(site)
            };
            let is_loose = match own {
                None => !self.fenced().is_plain_barrier(flag),
                Some(Protocol::Updates) => !flag.sites.iter().all(is_tight),
                Some(_) => false,
            };
            if is_loose && flag.sites.iter().any(tells) {
                loose.extend(
                    flag.sites
                        .iter()
                        .filter(|&&it| scenario.is_flag_for(Half::Release, it, Scope::Block))
                        .map(|it| it.index()),
                );
            }
        }
        let is_wide = |site| scenario.touches_flag(site, Scope::Cluster);
        let (mut anywhere, mut entries) = (
            scenario.search(Direction::Outgoing),
            Vec::from_iter(waits.iter().map(|it| it.0)),
        );
        for &(wait, _) in &waits {
            let found = anywhere.from(
                wait,
                (),
                |_, ()| Some(()),
                |site, ()| {
                    entries.extend(
                        scenario
                            .is_flag_for(Half::Acquire, site, Scope::Cluster)
                            .then_some(site),
                    );
                    Visit::found_if(loose[site.index()] && is_wide(site))
                },
            );
            if found.is_some() {
                return false;
            }
        }
        // After a barrier, the whole block is ordered after the spin.
        let mut in_block = scenario.search(Direction::Outgoing);
        let visit = |site: SiteId, ()| match scenario.flow().is_whole_block_barrier(site) {
            true => Visit::Stop,
            false => Visit::found_if(loose[site.index()]),
        };
        !self.exit_reveals_a_read
            && entries.into_iter().all(|it| {
                in_block
                    .from(it, (), scenario.with_sync_edges(Scope::Cluster), visit)
                    .is_none()
            })
    }
}
