//! Possible races: weak accesses to a recorded shared word that no path orders.
//!
//! The facts do not say which thread made which access, so one path that could order a class against
//! any other class of the word clears it. Races are missed that way, and all within a block are.

use super::links::{Lack, Link, Progress};
use super::operations::place_of;
use super::scene::{Half, Scene, can_serve, written};
use super::search::{Trail, Visit};
use super::words::{Home, Words, access, is_outside, is_strong_at};
use crate::model::{
    Facts, Group, Place, Race, RacingAccess, Recording, RunId, Scope, SiteGraph, SiteId, SiteRef,
    Word,
};
use fixedbitset::FixedBitSet;
use petgraph::Direction;
use std::collections::{BTreeMap, BTreeSet};

/// Words on which a weak access is not ordered.
pub struct Suspect {
    /// An index into the scene's words.
    pub words: usize,
    /// Indices into the scene's classes: the weak access, and those that it conflicts with.
    classes: Vec<usize>,
    lack: Lack,
    /// The operations that come closest to ordering them.
    related: Vec<SiteId>,
}

/// The races of one kernel.
pub struct Races {
    pub reported: Vec<Race>,
    /// Sites on a path to or from a racing access, which may be what makes the program work.
    near: FixedBitSet,
}

impl Races {
    pub fn new(code: &SiteGraph) -> Self {
        Races {
            reported: Vec::new(),
            near: FixedBitSet::with_capacity(code.sites.len()),
        }
    }

    pub fn is_near(&self, site: SiteId) -> bool {
        self.near[site.index()]
    }

    /// `report_in` is the recording, kernel and run, unless the facts are too poor for a report.
    pub fn add(
        &mut self,
        scene: &Scene,
        suspects: &[Suspect],
        report_in: Option<(&Recording, usize, RunId)>,
    ) {
        let sites = |it: &Suspect| {
            it.classes
                .iter()
                .flat_map(|&class| &scene.memory.classes[class])
                .copied()
                .collect::<Vec<_>>()
        };
        let mut sides = [Direction::Incoming, Direction::Outgoing].map(|to| scene.search(to));
        for suspect in suspects {
            let Home::Recorded(group) = scene.memory.words[suspect.words].home else {
                continue;
            };
            let sites = sites(suspect);
            for &site in &sites {
                self.near.insert(site.index());
                for side in &mut sides {
                    side.from(site, (), scene.with_hops(group.level), |other, ()| {
                        self.near.insert(other.index());
                        Visit::Pass(())
                    });
                }
            }
            // Threads that use different bytes of a word do not race.
            let width = |&site: &SiteId| access(scene.code.site(site))?.width;
            let is_whole = sites.iter().filter_map(width).all(|bytes| bytes >= 4);
            if let Some(report_in) = report_in.filter(|_| is_whole) {
                self.reported
                    .push(describe(suspect, &sites, group, report_in));
            }
        }
    }
}

pub fn word(group: &Group) -> Word {
    Word {
        address: group.address,
        memory: group.memory,
        allocation: group.allocation.clone(),
    }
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

fn describe(
    suspect: &Suspect,
    sites: &[SiteId],
    group: &Group,
    (recording, kernel, run): (&Recording, usize, RunId),
) -> Race {
    let place = |site| place_of(recording, SiteRef { kernel, site });
    let mut accesses = BTreeMap::new();
    for &site in sites {
        let writes = can_serve(Half::Release, recording.kernels[kernel].graph.site(site));
        accesses.entry((place(site), writes)).or_insert(site);
    }
    let accesses = accesses
        .into_iter()
        .map(|((place, writes), site)| RacingAccess {
            place,
            site: SiteRef { kernel, site },
            writes,
        });
    let related: BTreeSet<Place> = suspect.related.iter().copied().map(place).collect();
    let level = group.level;
    Race {
        level,
        accesses: accesses.collect(),
        why: match suspect.lack {
            Lack::Scope => format!("The operations that would order them need {level} scope."),
            Lack::Acquire => format!(
                "An acquire is missing: no fence or acquire of {level} scope follows the read of the flag."
            ),
            Lack::Release => format!(
                "A release is missing: no fence or release of {level} scope precedes the write to the flag."
            ),
            Lack::Both => format!(
                "A flag lies between them, but it has neither a release nor an acquire of {level} scope."
            ),
            Lack::Flag | Lack::Nothing => format!(
                "No flag orders them, and they are not both atomic or volatile at {level} scope."
            ),
        },
        related: related.into_iter().collect(),
        word: word(group),
        run,
    }
}

pub fn find(scene: &Scene, facts: &Facts) -> Vec<Suspect> {
    let outside = scene.memory.words.iter().filter(|words| {
        words.is_flag && matches!(words.home, Home::Recorded(it) if is_outside(it.memory, false))
    });
    let mut finder = Finder {
        scene,
        outside: scene.sites_of(outside),
        later: BTreeMap::new(),
    };
    let groups = facts.groups.iter().zip(&scene.memory.words).enumerate();
    let shared = groups.filter(|(_, (group, _))| group.level > Scope::Block);
    shared
        .filter_map(|(index, (group, words))| finder.suspect(index, words, group.level))
        .collect()
}

struct Finder<'f> {
    scene: &'f Scene<'f>,
    /// Accesses to flags outside the device, where a party that is not recorded may answer.
    outside: FixedBitSet,
    /// By class and level: the sites that can be ordered after it.
    later: BTreeMap<(usize, Scope), FixedBitSet>,
}

impl Finder<'_> {
    fn suspect(&mut self, index: usize, words: &Words, level: Scope) -> Option<Suspect> {
        let scene = self.scene;
        let sites = |class: usize| {
            scene.memory.classes[class]
                .iter()
                .map(|&it| scene.code.site(it))
        };
        let writes = |class| sites(class).any(|site| can_serve(Half::Release, site));
        let is_weak = |class| sites(class).all(|site| !is_strong_at(site, level));
        let classes = || words.classes.iter().copied();
        // If one block wrote, any other that touched the word conflicts with it. A weak reader may be
        // in that same block, unless nothing else explains why the word is shared.
        let reader_conflicts =
            classes().any(writes) && classes().all(|it| writes(it) != is_weak(it));
        let weak = classes().filter(|&class| is_weak(class) && (writes(class) || reader_conflicts));
        let weak: Vec<_> = weak.collect();
        let rivals = |class| classes().filter(move |&other| writes(class) || writes(other));
        let is_clear = |finder: &mut Self, class| {
            finder.follows_a_wait(class, words, level)
                || rivals(class).any(|it| {
                    finder.precedes(class, it, level) || finder.precedes(it, class, level)
                })
        };
        let racing = if reader_conflicts {
            let is_any_clear = weak.iter().any(|&class| is_clear(self, class));
            weak.first().copied().filter(|_| !is_any_clear)
        } else {
            let mut writers = weak.iter().copied();
            writers.find(|&class| !is_clear(self, class))
        }?;
        let mut classes: Vec<_> = rivals(racing).chain([racing]).collect();
        classes.dedup();
        let (lack, related) = self.explain(racing, &classes, level);
        Some(Suspect {
            words: index,
            classes,
            lack,
            related,
        })
    }

    /// A plain access to a flag after a wait on it, as when its last user resets a counter.
    fn follows_a_wait(&self, class: usize, words: &Words, level: Scope) -> bool {
        let (scene, users) = (self.scene, self.scene.sites_of([words]));
        let is_wait = |site: SiteId| {
            let own = scene.code.site(site);
            users[site.index()] && is_strong_at(own, level) && can_serve(Half::Acquire, own)
        };
        let mut search = scene.search(Direction::Incoming);
        let visit = |site, ()| Visit::found_if(is_wait(site));
        let mut own = scene.memory.classes[class].iter();
        words.is_flag && own.any(|&it| search.from(it, (), scene.with_hops(level), visit).is_some())
    }

    fn precedes(&mut self, first: usize, second: usize, level: Scope) -> bool {
        if !self.later.contains_key(&(first, level)) {
            let mut later = self.scene.no_sites();
            self.follow(first, level, Lack::Nothing, |site| {
                later.insert(site.index());
                false
            });
            self.later.insert((first, level), later);
        }
        let later = &self.later[&(first, level)];
        (self.scene.memory.classes[second].iter()).any(|site| later[site.index()])
    }

    fn explain(&self, racing: usize, classes: &[usize], level: Scope) -> (Lack, Vec<SiteId>) {
        let scene = self.scene;
        let members = |class: usize| &scene.memory.classes[class];
        let is_narrow =
            |site: &SiteId| written(scene.code.site(*site)).is_some_and(|it| it.scope < level);
        if members(racing).iter().all(is_narrow) {
            return (Lack::Scope, Vec::new());
        }
        for lack in [Lack::Scope, Lack::Acquire, Lack::Release, Lack::Both] {
            let pairs = classes.iter().flat_map(|&it| [(racing, it), (it, racing)]);
            let mut trails = pairs.filter_map(|(first, second)| {
                self.follow(first, level, lack, |site| members(second).contains(&site))
            });
            if let Some(trail) = trails.next() {
                let passed = trail.between.iter().map(|passed| passed.site);
                let related = passed.filter(|site| match lack {
                    Lack::Scope => is_narrow(site),
                    _ => scene.touches_flag(*site, level),
                });
                return (lack, related.collect());
            }
        }
        (Lack::Flag, Vec::new())
    }

    /// Offers `is_wanted` each site that another party could run after an access of this class.
    fn follow(
        &self,
        class: usize,
        level: Scope,
        lack: Lack,
        mut is_wanted: impl FnMut(SiteId) -> bool,
    ) -> Option<Trail> {
        let scene = self.scene;
        let link = Link { scene, level, lack };
        let cross = |edge, at| link.cross(edge, at);
        let mut search = scene.search(Direction::Outgoing);
        let mut starts: Vec<_> = (scene.memory.classes[class].iter())
            .map(|&site| (site, link.pass(site, Progress::START)))
            .collect();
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
                let waits = self.outside.ones().map(|site| SiteId(site as u32));
                starts.extend(waits.map(|wait| (wait, link.pass(wait, Progress::OBSERVED))));
            }
        }
        None
    }
}
