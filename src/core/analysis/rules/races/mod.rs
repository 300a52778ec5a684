//! Possible races between blocks. In doubt nothing is reported, so races are missed, and all within a
//! block are but those of `asynchronous`.
//!
//! `paths` finds the accesses that no path orders. `handoffs` and `locks` ask more of the rest.

pub mod asynchronous;
mod cover;
mod ends;
mod handoffs;
mod harmless;
mod links;
mod locks;
mod paths;
mod suspect;
mod users;

use crate::analysis::graph::operations::{inner_place_of, place_of};
use crate::analysis::graph::scenario::Scenario;
use crate::analysis::graph::search::{Along, SIDES};
use crate::analysis::graph::sharing::{Home, is_outside};
use crate::analysis::graph::threads::Threads;
use crate::model::{
    Address, Allocation, Facts, Group, MemoryKind, Place, Race, RacingAccess, Recording, RunId,
    Scope, Site, SiteGraph, SiteId, SiteRef, Word,
};
use asynchronous::{Fault, Words};
use fixedbitset::FixedBitSet;
use std::collections::{BTreeMap, BTreeSet};
use suspect::Suspect;
use users::Users;

pub fn find(scenario: &Scenario, facts: &Facts) -> Vec<Suspect> {
    let outside = scenario.memory.words.iter().filter(|words| {
        words.is_flag && matches!(words.home, Home::Recorded(it) if is_outside(it.memory, false))
    });
    let outside = &scenario.sites_of(outside);
    let (mut suspects, mut cleared) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    let groups = facts.groups.iter().zip(&scenario.memory.words).enumerate();
    for (index, (group, words)) in groups.filter(|(_, (it, _))| it.level > Scope::Block) {
        let level = group.level;
        let finder = paths::Finder {
            scenario,
            outside,
            words,
            level,
        };
        if scenario.code.is_format_1 {
            suspects.extend(finder.suspect(index));
            continue;
        }
        let users = Users::new(scenario, index, group);
        if users.classes.iter().all(|class| !class.writes) || harmless::is_harmless(&users) {
            continue;
        }
        match finder.suspect(index) {
            Some(_) if harmless::is_for_one_winner(scenario, &users) => {}
            Some(suspect) => suspects.push(suspect),
            None => cleared.entry(level).or_default().push(users),
        }
    }
    // Coarse facts mix unrelated words, so that they would only seem to break these rules.
    if !cleared.is_empty() && !facts.coarse && scenario.widest_flag > Some(Scope::Block) {
        let threads = Threads::new(scenario.flow(), facts);
        for (level, all) in cleared {
            let walker = cover::Walker::new(scenario, &threads, level);
            suspects.extend(look_closer(&walker, outside, facts, &all));
        }
    }
    suspects
}

fn look_closer(
    walker: &cover::Walker,
    outside: &FixedBitSet,
    facts: &Facts,
    all: &[Users],
) -> Vec<Suspect> {
    let Some(handoffs) = handoffs::Handoffs::new(walker, outside, facts.blocks) else {
        return Vec::new();
    };
    let locks = locks::Locks::new(&handoffs);
    let suspect = |users| locks.suspect(users).or_else(|| handoffs.suspect(users));
    let suspects = all.iter().filter_map(suspect).collect();
    match walker.is_spent() {
        true => Vec::new(),
        false => suspects,
    }
}

/// The races of one kernel.
pub struct Races<'a> {
    recording: &'a Recording,
    kernel: usize,
    pub reported: Vec<Race>,
    /// Sites on a path to or from a racing access, which may be what makes the program work.
    near: FixedBitSet,
}

impl<'a> Races<'a> {
    pub fn new(recording: &'a Recording, kernel: usize) -> Self {
        Races {
            recording,
            kernel,
            reported: Vec::new(),
            near: FixedBitSet::with_capacity(recording.kernels[kernel].graph.sites.len()),
        }
    }

    pub fn is_near(&self, site: SiteId) -> bool {
        self.near[site.index()]
    }

    fn add_near(&mut self, scenario: &Scenario, sites: &[SiteId], level: Scope) {
        let mut sides = SIDES.map(|to| scenario.paths(to, Along::SyncEdges(level)));
        for &site in sites {
            let near = sides.iter_mut().flat_map(|side| side.sites([site]));
            self.near.extend(near.chain([site]).map(SiteId::index));
        }
    }

    /// `sees_all` says that the facts show all that could have ordered global words.
    pub fn add_faults(
        &mut self,
        scenario: &Scenario,
        faults: &[Fault],
        sees_all: bool,
        run: RunId,
    ) {
        let (code, recording, kernel) = (scenario.code, self.recording, self.kernel);
        let place = |site| inner_place_of(recording, SiteRef { kernel, site });
        for fault in faults {
            self.add_near(scenario, &fault.sites, fault.level);
            let word = match fault.words {
                Words::Shared => shared_word(code, fault.sites[0]),
                Words::Global(index) if sees_all => scenario.memory.words[index].group().map(word),
                Words::Global(_) => None,
            };
            let access = |site| RacingAccess {
                place: place(site),
                site: SiteRef { kernel, site },
                writes: code.op(site).writes(),
            };
            self.reported.extend(word.map(|word| Race {
                kind: fault.kind,
                level: fault.level,
                accesses: fault.sites.map(access).into(),
                why: fault.why.into(),
                related: Vec::from_iter(fault.related.map(place)),
                word,
                run,
            }));
        }
    }

    /// `report_in` is the run, unless the facts are too poor for a report.
    pub fn add(&mut self, scenario: &Scenario, suspects: &[Suspect], report_in: Option<RunId>) {
        for suspect in suspects {
            let Home::Recorded(group) = scenario.memory.words[suspect.words].home else {
                continue;
            };
            self.add_near(scenario, &suspect.sites, group.level);
            // Threads that use different bytes of a word do not race.
            let width = |&site: &SiteId| scenario.code.access(site)?.width;
            let is_whole = suspect.sites.iter().filter_map(width).all(|it| it >= 4);
            let is_read = |&site: &SiteId| !is_surplus(scenario.code.site(site), group);
            let sites = Vec::from_iter(suspect.sites.iter().copied().filter(is_read));
            let is_reader = |&site: &SiteId| !scenario.code.op(site).writes();
            // With no reader left, the word may only look shared.
            let is_real = sites.len() == suspect.sites.len() || sites.iter().any(is_reader);
            if let Some(run) = report_in.filter(|_| is_whole && is_real) {
                self.reported.push(self.describe(suspect, group, run));
            }
        }
    }

    fn describe(&self, suspect: &Suspect, group: &Group, run: RunId) -> Race {
        let (recording, kernel) = (self.recording, self.kernel);
        let place = |site| place_of(recording, SiteRef { kernel, site });
        let mut accesses = BTreeMap::new();
        for &site in &suspect.sites {
            let writes = recording.kernels[kernel].graph.op(site).writes();
            let access = RacingAccess {
                place: place(site),
                site: SiteRef { kernel, site },
                writes,
            };
            accesses.entry((place(site), writes)).or_insert(access);
        }
        let related: BTreeSet<Place> = suspect.related.iter().copied().map(place).collect();
        Race {
            kind: suspect.kind,
            level: group.level,
            accesses: accesses.into_values().collect(),
            why: suspect.why(group.level),
            related: related.into_iter().collect(),
            word: word(group),
            run,
        }
    }
}

/// Whether a load may touch the group's first word only because the compiler reads more than the source.
fn is_surplus(site: &Site, group: &Group) -> bool {
    site.op.access().is_some_and(|load| {
        let word = group.address.0 % u64::from(load.width.unwrap_or(4).clamp(4, 32)) / 4;
        load.surplus_words >> word & 1 == 1
    })
}

pub fn word(group: &Group) -> Word {
    Word {
        address: group.address,
        memory: group.memory,
        allocation: group.allocation.clone(),
    }
}

fn shared_word(code: &SiteGraph, site: SiteId) -> Option<Word> {
    let anchor = code.op(site).shared_address()?.anchor?;
    let names = code.shared_variables.as_ref()?;
    let name = names.get(anchor.variable as usize)?.clone();
    Some(Word {
        address: Address(anchor.offset.into()),
        memory: MemoryKind::Shared,
        allocation: Some(Allocation {
            base: Address(0),
            bytes: 0,
            name,
        }),
    })
}

/// One race for each set of lines.
pub fn merge(races: impl IntoIterator<Item = Race>) -> Vec<Race> {
    let mut by_lines = BTreeMap::new();
    for race in races {
        let lines: Vec<_> = race.accesses.iter().map(|it| it.place.clone()).collect();
        by_lines.entry(lines).or_insert(race);
    }
    by_lines.into_values().collect()
}
