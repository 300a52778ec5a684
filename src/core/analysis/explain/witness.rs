//! From a required ordering to an example: who writes the data, which flag, who reads.
//!
//! The operation's own side is a path in the graph. The other party's side is the nearest one that
//! fits, which need not be the one that ran.

use super::hopper;
use crate::analysis::graph::operations::{inner_place_of, place_of};
use crate::analysis::graph::scenario::{Half, Scenario, can_serve};
use crate::analysis::graph::search::{Trail, Visit};
use crate::analysis::graph::sharing::{Home, Words};
use crate::analysis::rules::need::RequiredOrdering;
use crate::analysis::rules::races::word;
use crate::model::{Barrier, Duty, Op, Recording, Role, Scope, SiteId, SiteRef, Step, Witness};
use petgraph::Direction;

/// A path can pass any number of barriers. The first few make the point.
const MOST_SYNC_EDGES: usize = 2;
/// How many of the flag's sites are tried as the other party's.
const MOST_ENDS: usize = 16;

struct Builder<'t> {
    recording: &'t Recording,
    kernel: usize,
    scenario: &'t Scenario<'t>,
    required: &'t RequiredOrdering,
}

/// One party's part.
type Part = Vec<(Role, SiteId)>;

/// A witness of no particular run.
pub fn of(
    recording: &Recording,
    kernel: usize,
    scenario: &Scenario,
    required: &RequiredOrdering,
) -> Witness {
    if scenario
        .code
        .site(required.site)
        .op
        .as_written()
        .is_some_and(|it| it.0.is_hoppers())
    {
        let step = |(party, role, site)| {
            let site = SiteRef { kernel, site };
            Step {
                role,
                party,
                site,
                place: inner_place_of(recording, site),
            }
        };
        return Witness {
            duty: required.duty,
            level: required.level,
            run: None,
            only_in_some_runs: false,
            steps: hopper::steps(scenario.code, required)
                .into_iter()
                .map(step)
                .collect(),
            payload: None,
            flag: None,
            partner: None,
        };
    }
    let required = &with_shared_data(scenario, required.clone());
    let builder = Builder {
        recording,
        kernel,
        scenario,
        required,
    };
    builder.witness()
}

/// A better example is not worth a search of a large kernel, whose steps the verdicts need.
fn among_nearest(
    sites: usize,
    is_wanted: impl Fn(SiteId) -> bool,
) -> impl FnMut(SiteId, ()) -> Visit<()> {
    let mut visited = 0..sites;
    move |site, ()| {
        visited
            .next()
            .map_or(Visit::Stop, |_| Visit::found_if(is_wanted(site)))
    }
}

/// With general flags any access requires the ordering, but shared data makes the clearer example.
fn with_shared_data(scenario: &Scenario, mut required: RequiredOrdering) -> RequiredOrdering {
    let (side, data) = match required.duty {
        Duty::Release => (Direction::Incoming, &mut required.before),
        Duty::Acquire => (Direction::Outgoing, &mut required.after),
        Duty::TotalOrder | Duty::Atomicity | Duty::Proxy => return required,
    };
    let visit = among_nearest(500, |site| scenario.touches_data(site, required.level));
    if let Some(trail) = scenario.search(side).from(
        required.site,
        (),
        scenario.with_sync_edges(required.level),
        visit,
    ) {
        *data = trail;
    }
    required
}

fn flag_role(half: Half) -> Role {
    match half {
        Half::Release => Role::Signal,
        Half::Acquire => Role::Wait,
    }
}

impl Builder<'_> {
    fn witness(&self) -> Witness {
        let RequiredOrdering { duty, level, .. } = *self.required;
        let (first, last) = (self.required.before.end, self.required.after.end);
        let (data, flag) = match duty {
            Duty::Acquire => (last, first),
            _ => (first, last),
        };
        let flag_words = self.widest(flag, duty != Duty::Atomicity);
        let relayed = self.relayed(data);
        let data = relayed.as_ref().map_or(data, |&(_, data)| data);
        let data_words = self.widest(data, duty == Duty::TotalOrder);
        let step = |party| {
            move |(role, site)| {
                let kernel = self.kernel;
                let site = SiteRef { kernel, site };
                let place = place_of(self.recording, site);
                Step {
                    role,
                    party,
                    site,
                    place,
                }
            }
        };
        let own = self.own_part(relayed.is_some()).into_iter().map(step(0));
        let third = relayed.into_iter().flat_map(|(part, _)| part).map(step(2));
        let partner = (self.scenario.memory.partner_at(self.scenario.code, flag))
            .filter(|_| level >= Scope::Gpu);
        // A partner's side is in other code.
        let other = (flag_words.filter(|_| partner.is_none_or(|it| it.link.is_in_doubt())))
            .map(|flag| self.other_part(flag, data_words));
        let other = other.into_iter().flatten().map(step(1));
        let recorded = |words: Option<&Words>| match words?.home {
            Home::Recorded(group) => Some(word(group)),
            _ => None,
        };
        Witness {
            duty,
            level,
            run: None,
            only_in_some_runs: false,
            steps: match duty {
                Duty::Acquire => other.chain(own).chain(third).collect(),
                _ => third.chain(own).chain(other).collect(),
            },
            payload: recorded(data_words).filter(|_| duty != Duty::Atomicity),
            flag: recorded(flag_words),
            partner: partner.map(|it| it.name.clone()),
        }
    }

    /// The site's most widely shared words, of the wanted kind if it has such.
    fn widest(&self, site: SiteId, wants_flag: bool) -> Option<&Words<'_>> {
        let is_wide = |words: &Words| words.level >= self.required.level;
        let was_seen = |it: &Words| matches!(it.home, Home::Recorded(group) if group.level >= self.required.level);
        let rank = |it: &&Words| {
            (
                is_wide(it),
                was_seen(it),
                it.is_flag == wants_flag,
                it.level,
            )
        };
        self.scenario.words_of(site).max_by_key(rank)
    }

    /// Where the operation's own party only passes data on from one flag to another: the part of the
    /// party beyond the other flag, and its access to the data.
    fn relayed(&self, near: SiteId) -> Option<(Part, SiteId)> {
        let (scenario, level) = (self.scenario, self.required.level);
        let (half, other_half) = match self.required.duty {
            Duty::Release => (Half::Release, Half::Acquire),
            Duty::Acquire => (Half::Acquire, Half::Release),
            Duty::TotalOrder | Duty::Atomicity | Duty::Proxy => return None,
        };
        let is_data = |site| scenario.touches_data(site, level);
        if is_data(near)
            || near == self.required.site
            || !scenario.is_flag_for(other_half, near, level)
        {
            return None;
        }
        let ends = self.ends(self.widest(near, true)?, half);
        let (end, trail) = self.to_data(&ends, half, &is_data)?;
        Some((self.part_between(end, &trail, half), trail.end))
    }

    fn own_part(&self, is_relay: bool) -> Part {
        let RequiredOrdering {
            duty,
            site,
            before,
            after,
            ..
        } = self.required;
        let (first, last) = match duty {
            Duty::Release | Duty::Acquire if is_relay => (Role::Wait, Role::Signal),
            Duty::Release => (self.as_data(before.end, Half::Release), Role::Signal),
            Duty::Acquire => (Role::Wait, self.as_data(after.end, Half::Acquire)),
            Duty::TotalOrder => (self.as_flag(before.end), self.as_flag(after.end)),
            Duty::Atomicity | Duty::Proxy => return vec![(self.as_flag(*site), *site)],
        };
        let mut part = vec![(first, before.end)];
        part.extend(self.sync_edges(before).into_iter().rev());
        part.extend(self.is_fence(*site).then_some((Role::Fence, *site)));
        part.extend(self.sync_edges(after));
        part.push((last, after.end));
        // The protected data or the flag of another kernel has no line to show.
        part.retain(|&(_, site)| !matches!(self.scenario.code.site(site).op, Op::Flow | Op::Exit));
        part
    }

    fn other_part(&self, flag: &Words, data: Option<&Words>) -> Part {
        let users = self.scenario.memory.sites(flag);
        let half = match self.required.duty {
            Duty::Release => Half::Acquire,
            Duty::Acquire => Half::Release,
            Duty::TotalOrder | Duty::Atomicity | Duty::Proxy => {
                let own = self.required.after.end;
                let is_read = self.as_flag(own) == Role::Wait;
                let conflicts = |&site: &SiteId| !is_read || self.as_flag(site) == Role::Signal;
                let rivals = users.filter(conflicts).take(MOST_ENDS);
                let rival = rivals.min_by_key(|&site| site == own);
                return Vec::from_iter(rival.map(|site| (self.as_flag(site), site)));
            }
        };
        let ends = self.ends(flag, half);
        let is_data = |site| data.is_some_and(|data| self.scenario.touches(site, data));
        match self.to_data(&ends, half, &is_data) {
            Some((end, trail)) => self.part_between(end, &trail, half),
            None => Vec::from_iter(ends.first().map(|&end| (flag_role(half), end))),
        }
    }

    /// The flag's writes, for a release, or its reads.
    fn ends(&self, flag: &Words, half: Half) -> Vec<SiteId> {
        let users = self.scenario.memory.sites(flag);
        let ends = users.filter(|&site| can_serve(half, self.scenario.code.site(site)));
        ends.take(MOST_ENDS).collect()
    }

    /// A party's flag access, its fence and its access to the data, in program order.
    fn part_between(&self, end: SiteId, trail: &Trail, half: Half) -> Part {
        let passed = trail.between.iter().map(|passed| passed.site);
        let mut fences = passed
            .filter(|&it| self.is_fence(it) && self.scenario.orders(it, half, self.required.level));
        let mut part = vec![(flag_role(half), end)];
        part.extend(fences.next().map(|fence| (Role::Fence, fence)));
        part.push((self.as_data(trail.end, half), trail.end));
        if half == Half::Release {
            part.reverse();
        }
        part
    }

    /// The shortest way from one of the other party's flag accesses to its use of the data: to a read
    /// after a flag read and to a write before a flag write, if there is one.
    fn to_data(
        &self,
        ends: &[SiteId],
        half: Half,
        is_data: &dyn Fn(SiteId) -> bool,
    ) -> Option<(SiteId, Trail)> {
        let scenario = self.scenario;
        [true, false].into_iter().find_map(|is_picky| {
            let fits =
                |site| (!is_picky || can_serve(half, scenario.code.site(site))) && is_data(site);
            let mut search = scenario.search(half.to_flag().opposite());
            let trails = ends.iter().filter_map(|&end| {
                Some((
                    end,
                    search.from(
                        end,
                        (),
                        scenario.with_sync_edges(self.required.level),
                        among_nearest(2000, fits),
                    )?,
                ))
            });
            trails.min_by_key(|(_, trail)| trail.between.len())
        })
    }

    fn sync_edges(&self, trail: &Trail) -> Part {
        let is_barrier = |site| matches!(self.scenario.code.site(site).op, Op::Barrier(it) if !matches!(it, Barrier::Warp(_)));
        let sync_edges =
            (trail.between.iter()).filter(|it| it.changes_thread || is_barrier(it.site));
        sync_edges
            .take(MOST_SYNC_EDGES)
            .map(|it| (Role::Hop, it.site))
            .collect()
    }

    fn is_fence(&self, site: SiteId) -> bool {
        matches!(self.scenario.code.site(site).op, Op::Fence(_))
    }

    /// An atomic is both. Before a release it counts as a write, and after an acquire as a read.
    fn as_data(&self, site: SiteId, half: Half) -> Role {
        match can_serve(half, self.scenario.code.site(site)) == (half == Half::Release) {
            true => Role::PayloadWrite,
            false => Role::PayloadRead,
        }
    }

    fn as_flag(&self, site: SiteId) -> Role {
        match can_serve(Half::Release, self.scenario.code.site(site)) {
            true => Role::Signal,
            false => Role::Wait,
        }
    }
}
