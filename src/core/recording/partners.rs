//! What each kernel has in common with the work that could run beside it, over all its launches.

use crate::code::source;
use crate::model::{ClassId, Kernel, Link, Partner, Scope};
use crate::shadow::{StrongCode, StrongWords, fenced_triggers};
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KernelId(pub usize);

/// Who does a piece of work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    Kernel(KernelId),
    /// A kernel that runs untouched, but has strong accesses. The name is mangled.
    Untouched(Arc<str>),
    Copy,
    Fill,
    StreamMemoryOperation,
    /// The nodes of a graph that were not told apart.
    Hidden,
}

/// One of two pieces of work.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub party: &'a Party,
    pub words: &'a StrongWords,
    /// It went unrecorded because a kernel that spins was still running.
    pub is_awaited: bool,
}

#[derive(Clone, Default)]
pub struct Partners {
    links: BTreeMap<(KernelId, Party, Link), BTreeSet<ClassId>>,
    /// What could run beside each kernel, and whether that is certain.
    beside: BTreeMap<(KernelId, Party), bool>,
    /// Those that may have a flag in common with other work, each with its surest link.
    linked: BTreeMap<Party, Link>,
    /// The spins that only other work can end.
    waits: BTreeMap<KernelId, BTreeSet<ClassId>>,
    /// The kernels that any work could run beside, with the scope that it would take to talk to that.
    overlapped: BTreeMap<KernelId, Scope>,
    /// Counts what it has learned.
    pub(super) revision: u64,
}

impl Party {
    pub fn is_kernel(&self) -> bool {
        matches!(self, Party::Kernel(_) | Party::Untouched(_))
    }

    /// What it takes to talk to it. Gpu scope does not reach a copy engine.
    fn scope(&self) -> Scope {
        match self.is_kernel() {
            true => Scope::Gpu,
            false => Scope::Sys,
        }
    }

    fn name(&self, kernels: &[&Kernel]) -> String {
        match self {
            Party::Kernel(id) => kernel_name(&kernels[id.0].name),
            Party::Untouched(name) => kernel_name(name),
            Party::Copy => "a copy".into(),
            Party::Fill => "a fill".into(),
            Party::StreamMemoryOperation => "a stream memory operation".into(),
            Party::Hidden => "other nodes of a graph".into(),
        }
    }
}

/// "kernel `scan`", without its template arguments.
pub fn kernel_name(mangled: &str) -> String {
    let name = source::demangle_short(mangled);
    format!("kernel `{}`", name.split('<').next().unwrap_or_default())
}

impl Partners {
    /// Some work could run beside one of the kernel's launches, whatever it touches.
    pub fn note_overlap(&mut self, kernel: KernelId, scope: Scope) {
        if self.overlapped.get(&kernel) < Some(&scope) {
            self.overlapped.insert(kernel, scope);
            self.revision += 1;
        }
    }

    pub fn overlap(&self, kernel: KernelId) -> Option<Scope> {
        self.overlapped.get(&kernel).copied()
    }

    pub fn note_work(&mut self, Side { party, words, .. }: Side) {
        if words.reaches_outside || *party == Party::StreamMemoryOperation {
            self.mark_linked(party, Link::Flags);
        }
        if let (Party::Kernel(id), false) = (party, words.waits_for_others.is_empty()) {
            self.waits
                .entry(*id)
                .or_default()
                .extend(&words.waits_for_others);
        }
    }

    /// The two could run at once. Unless that `is_certain`, the program seems to keep them apart.
    pub fn note_pair(&mut self, [first, second]: [Side; 2], is_certain: bool) {
        for (own, other) in [(first, second), (second, first)] {
            let mut links = own.words.links_to(other.words);
            if other.words.is_partial && is_certain {
                let spins = own.words.spins.iter().filter(|_| other.is_awaited);
                let likely = own.words.one_sided.iter().chain(spins);
                links.extend(likely.map(|&class| (Link::Flags, Some(class))));
            }
            let is_in_doubt =
                other.words.is_partial || (own.words.is_partial && !other.words.is_empty());
            links.extend(is_in_doubt.then_some((Link::Unrecorded, None)));
            if let Party::Kernel(id) = own.party {
                *self.beside.entry((*id, other.party.clone())).or_default() |= is_certain;
            }
            for (link, class) in links {
                let is_awaited = class.is_some_and(|it| own.words.waits_for_others.contains(&it));
                let link = match link {
                    Link::Flags if !is_certain && !is_awaited => Link::Timing,
                    _ => link,
                };
                if matches!(link, Link::Flags | Link::OtherData | Link::Timing) {
                    self.mark_linked(own.party, link);
                }
                if let Party::Kernel(id) = own.party {
                    let key = (*id, other.party.clone(), link);
                    let is_new = !self.links.contains_key(&key);
                    let classes = self.links.entry(key).or_default();
                    self.revision +=
                        u64::from(class.is_some_and(|it| classes.insert(it)) || is_new);
                }
            }
        }
    }

    fn mark_linked(&mut self, party: &Party, link: Link) {
        if self.linked.get(party).is_none_or(|&known| link < known) {
            self.linked.insert(party.clone(), link);
            self.revision += 1;
        }
    }

    /// How it may be linked to some other work. That may be the kernel before or after one that it runs beside.
    fn link_of(&self, party: &Party, kernels: &[&Kernel]) -> Option<Link> {
        let is_unseen =
            |it: &Kernel| it.facts.is_empty() && StrongCode::of(&it.graph).may_use_flags();
        let (waits, is_unseen) = match party {
            Party::Kernel(id) => (self.waits.contains_key(id), is_unseen(kernels[id.0])),
            _ => (false, matches!(party, Party::Untouched(_) | Party::Hidden)),
        };
        let links = [
            waits.then_some(Link::Flags),
            is_unseen.then_some(Link::Unrecorded),
            self.linked.get(party).copied(),
        ];
        links.into_iter().flatten().min()
    }

    /// Those of each kernel. The kernels are in the order of their numbers.
    pub fn by_kernel(&self, kernels: &[&Kernel]) -> Vec<Vec<Partner>> {
        let parties = BTreeSet::from_iter(self.beside.keys().map(|(_, party)| party));
        let describe = |party: &Party| (party.name(kernels), self.link_of(party, kernels));
        let parties = BTreeMap::from_iter(parties.into_iter().map(|it| (it, describe(it))));
        let flag_classes = vec![OnceCell::new(); kernels.len()];
        let flag_classes = |id: KernelId| {
            flag_classes[id.0].get_or_init(|| StrongCode::of(&kernels[id.0].graph).flag_classes())
        };
        let mut all = vec![Vec::<Partner>::new(); kernels.len()];
        let mut add = |id: KernelId, name: &str, link, scope, classes: &BTreeSet<ClassId>| {
            let classes = match link {
                Link::Unrecorded => flag_classes(id).clone(),
                _ => classes.clone(),
            };
            let partner = Partner {
                name: name.into(),
                link,
                scope,
                classes,
            };
            if !all[id.0].contains(&partner) {
                all[id.0].push(partner);
            }
        };
        for ((id, party, link), classes) in &self.links {
            add(*id, &parties[party].0, *link, party.scope(), classes);
        }
        let nothing = BTreeSet::new();
        for ((id, party), &is_certain) in &self.beside {
            let (name, link) = &parties[party];
            let link = match *link {
                Some(Link::Flags) if is_certain => Link::Relay,
                Some(Link::Flags) => Link::Timing,
                // With no flag of its own, a kernel can only be fencing for another's.
                Some(Link::Unrecorded) if is_certain && flag_classes(*id).is_empty() => Link::Relay,
                Some(Link::Unrecorded) | None => continue,
                Some(link) => link,
            };
            let is_direct = |link| self.links.contains_key(&(*id, party.clone(), link));
            if !is_direct(Link::Flags) && !is_direct(link) {
                add(*id, name, link, party.scope(), &nothing);
            }
        }
        for (&id, &scope) in &self.overlapped {
            add(id, "other work", Link::Unrelated, scope, &nothing);
            let triggers = fenced_triggers(&kernels[id.0].graph);
            if !triggers.is_empty() {
                add(id, "a dependent launch", Link::Flags, Scope::Gpu, &triggers);
            }
            let own = self
                .links
                .range((id, Party::Kernel(KernelId(0)), Link::Flags)..);
            let flags = own
                .take_while(|(key, _)| key.0 == id)
                .filter(|(key, _)| key.2 == Link::Flags);
            let explained = BTreeSet::from_iter(flags.flat_map(|(_, classes)| classes).copied());
            let waits = self.waits.get(&id).map(|waits| waits - &explained);
            if let Some(waits) = waits.filter(|it| !it.is_empty()) {
                add(id, "other work", Link::Flags, scope, &waits);
            }
        }
        all
    }
}
