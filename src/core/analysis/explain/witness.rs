//! From a required ordering to an example: who writes the data, which flag, who reads.
//!
//! The operation's own side is a path in the graph. The other party's side is the nearest one that
//! fits, which need not be the one that ran.

use crate::analysis::graph::operations::{inner_place_of, place_of};
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::{Along, Paths, Trail};
use crate::analysis::graph::sharing::Words;
use crate::analysis::rules::need::RequiredOrdering;
use crate::analysis::rules::races::word;
use crate::model::{Barrier, Duty, Op, Recording, Role, Scope, SiteId, SiteRef, Step, Witness};
use petgraph::Direction;
use std::cell::Cell;

/// A path can pass any number of barriers. The first few make the point.
const MOST_SYNC_EDGES: usize = 2;
/// How many of the flag's sites are tried as the other party's.
const MOST_ENDS: usize = 16;

struct Builder<'t> {
    scenario: &'t Scenario<'t>,
    required: &'t RequiredOrdering,
}

/// One party's part.
type Part = Vec<(Role, SiteId)>;

/// Each step with its party, in happens-before order.
type Steps = Vec<(u8, Role, SiteId)>;

/// A witness of no particular run.
pub fn of(
    recording: &Recording,
    kernel: usize,
    scenario: &Scenario,
    required: &RequiredOrdering,
) -> Witness {
    let mut witness = Witness {
        duty: required.duty,
        level: required.level,
        run: None,
        only_in_some_runs: false,
        steps: Vec::new(),
        payload: None,
        flag: None,
        partner: None,
    };
    let written = scenario.code.op(required.site).as_written();
    let is_hoppers = written.is_some_and(|it| it.0.is_hoppers());
    let steps = if is_hoppers {
        Builder { scenario, required }.hopper_steps()
    } else {
        let required = &with_shared_data(scenario, required.clone());
        Builder { scenario, required }.steps(&mut witness)
    };
    let place = if is_hoppers { inner_place_of } else { place_of };
    for (party, role, site) in steps {
        let site = SiteRef { kernel, site };
        let place = place(recording, site);
        witness.steps.push(Step {
            role,
            party,
            site,
            place,
        });
    }
    witness
}

/// The path from each start to a wanted site among its `most` nearest. A better example is not worth a
/// search of a large kernel, whose steps the verdicts need.
fn among_nearest(
    paths: Paths,
    most: usize,
    starts: &[SiteId],
    is_wanted: impl Fn(SiteId) -> bool,
) -> Vec<(SiteId, Trail)> {
    let visited = Cell::new(0);
    let mut paths = paths.short_of(|_| visited.replace(visited.get() + 1) >= most);
    let from = |&start: &SiteId| {
        visited.set(0);
        Some((start, paths.find([start], &is_wanted)?))
    };
    starts.iter().filter_map(from).collect()
}

/// With general flags any access requires the ordering, but shared data makes the clearer example.
fn with_shared_data(scenario: &Scenario, mut required: RequiredOrdering) -> RequiredOrdering {
    let (side, data) = match required.duty {
        Duty::Release => (Direction::Incoming, &mut required.before),
        Duty::Acquire => (Direction::Outgoing, &mut required.after),
        Duty::TotalOrder | Duty::Atomicity | Duty::Proxy => return required,
    };
    let paths = scenario.paths(side, Along::SyncEdges(required.level));
    let is_data = |site| scenario.touches_data(site, required.level);
    if let Some((_, trail)) = among_nearest(paths, 500, &[required.site], is_data).pop() {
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
    /// For an mbarrier, the cluster barrier or a proxy fence.
    fn hopper_steps(&self) -> Steps {
        let RequiredOrdering { before, after, .. } = self.required;
        let flag = |party, site| (party, self.as_flag(site), site);
        let data = |party, site| match self.scenario.code.op(site) {
            Op::Exit => (party, Role::Exit, site),
            Op::Fence(_) => (party, Role::Fence, site),
            Op::Barrier(_) | Op::WaitForGrid => flag(party, site),
            _ => (party, self.as_data(site, Half::Release), site),
        };
        let passed = before.between.iter().chain(&after.between);
        let partner = Vec::from_iter(passed.map(|it| flag(1, it.site)));
        let (first, site, last) = (before.end, self.required.site, after.end);
        let own = flag(0, site);
        match self.required.duty {
            Duty::Release => [vec![data(0, first), own], partner, vec![data(1, last)]].concat(),
            Duty::Acquire => [vec![data(1, first)], partner, vec![own, data(0, last)]].concat(),
            Duty::Proxy => vec![
                data(0, first),
                (0, Role::Fence, site),
                (0, Role::AsyncAccess, last),
            ],
            _ => vec![own, flag(1, last)],
        }
    }

    /// Also gives the witness its words and its partner.
    fn steps(&self, witness: &mut Witness) -> Steps {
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
        let step = |party| move |(role, site)| (party, role, site);
        let own = self.own_part(relayed.is_some()).into_iter().map(step(0));
        let third = relayed.into_iter().flat_map(|(part, _)| part).map(step(2));
        let partner = (self.scenario.memory.partner_at(self.scenario.code, flag))
            .filter(|_| level >= Scope::Gpu);
        // A partner's side is in other code.
        let other = (flag_words.filter(|_| partner.is_none_or(|it| it.link.is_in_doubt())))
            .map(|flag| self.other_part(flag, data_words));
        let other = other.into_iter().flatten().map(step(1));
        let recorded = |words: Option<&Words>| words?.group().map(word);
        witness.payload = recorded(data_words).filter(|_| duty != Duty::Atomicity);
        witness.flag = recorded(flag_words);
        witness.partner = partner.map(|it| it.name.clone());
        match duty {
            Duty::Acquire => other.chain(own).chain(third).collect(),
            _ => third.chain(own).chain(other).collect(),
        }
    }

    /// The site's most widely shared words, of the wanted kind if it has such.
    fn widest(&self, site: SiteId, wants_flag: bool) -> Option<&Words<'_>> {
        let level = self.required.level;
        let rank = |it: &&Words| {
            let (is_wide, is_wanted) = (it.level >= level, it.is_flag == wants_flag);
            let was_seen = it.group().is_some_and(|group| group.level >= level);
            (is_wide, was_seen, is_wanted, it.level)
        };
        self.scenario.words_of(site).max_by_key(rank)
    }

    /// Where the operation's own party only passes data on from one flag to another: the part of the
    /// party beyond the other flag, and its access to the data.
    fn relayed(&self, near: SiteId) -> Option<(Part, SiteId)> {
        let (scenario, level) = (self.scenario, self.required.level);
        let half = match self.required.duty {
            Duty::Release => Half::Release,
            Duty::Acquire => Half::Acquire,
            Duty::TotalOrder | Duty::Atomicity | Duty::Proxy => return None,
        };
        let is_data = |site| scenario.touches_data(site, level);
        if is_data(near)
            || near == self.required.site
            || !scenario.is_flag_for(half.other(), near, level)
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
        part.retain(|&(_, site)| !matches!(self.scenario.code.op(site), Op::Flow | Op::Exit));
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
        let ends = users.filter(|&site| half.can_use(self.scenario.code.op(site)));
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
            let fits = |site| (!is_picky || half.can_use(scenario.code.op(site))) && is_data(site);
            let paths = scenario.paths(half.to_data(), Along::SyncEdges(self.required.level));
            let trails = among_nearest(paths, 2000, ends, fits).into_iter();
            trails.min_by_key(|(_, trail)| trail.between.len())
        })
    }

    fn sync_edges(&self, trail: &Trail) -> Part {
        let is_barrier = |site| matches!(self.scenario.code.op(site), Op::Barrier(it) if !matches!(it, Barrier::Warp(_)));
        let sync_edges =
            (trail.between.iter()).filter(|it| it.changes_thread || is_barrier(it.site));
        sync_edges
            .take(MOST_SYNC_EDGES)
            .map(|it| (Role::Hop, it.site))
            .collect()
    }

    fn is_fence(&self, site: SiteId) -> bool {
        self.scenario.code.op(site).is_fence()
    }

    /// An atomic is both. Before a release it counts as a write, and after an acquire as a read.
    fn as_data(&self, site: SiteId, half: Half) -> Role {
        match half.can_use(self.scenario.code.op(site)) == (half == Half::Release) {
            true => Role::PayloadWrite,
            false => Role::PayloadRead,
        }
    }

    fn as_flag(&self, site: SiteId) -> Role {
        match self.scenario.code.op(site).writes() {
            true => Role::Signal,
            false => Role::Wait,
        }
    }
}
