//! Watches the stores of a status and of its data: how many there are, and whether they found zero.
//!
//! Each watched site has a counter, after those of executions. Every lane adds to it.

use crate::code::ptx::syntax::Instruction;
use crate::model::{Access, ClassId, Group, Overwrote, Relation, SiteGraph, SiteId};
use std::collections::{BTreeMap, BTreeSet};

/// The counter has the stores below this bit, and above it those that did not find zero.
const NOT_ZERO: u32 = 32;

fn is_status(access: &Access) -> bool {
    access.idiom.as_ref().is_some_and(|idiom| {
        let frees = idiom.holds.iter().any(|it| it.relation == Relation::Same);
        !idiom.writes.is_empty() && !frees
    })
}

/// Ascending. Empty unless a status has data, several values or a use beyond its wait.
pub fn watched(graph: &SiteGraph) -> Vec<SiteId> {
    let accesses = || {
        graph
            .iter()
            .filter_map(|(id, site)| Some((id, site.op.access()?)))
    };
    let statuses = || accesses().filter(|(_, it)| it.class.is_some() && is_status(it));
    let idioms = statuses().flat_map(|(_, it)| &it.idiom);
    let writes = idioms.flat_map(|it| &it.writes);
    let stores = writes.flat_map(|it| &it.after_stores);
    let mut sites = BTreeSet::from_iter(stores.flat_map(|it| &it.sites).copied());
    let mut waits = accesses().filter_map(|(_, it)| it.wait());
    if sites.is_empty() && !waits.any(|it| it.is_value_used) {
        return Vec::new();
    }
    sites.extend(statuses().map(|it| it.0));
    let class_of = |site| graph.access(site)?.class;
    let classes = BTreeSet::from_iter(sites.into_iter().filter_map(class_of));
    let members = accesses().filter(|(_, it)| {
        it.class.is_some_and(|class| classes.contains(&class)) && matches!(it.width, Some(4 | 8))
    });
    // A read of a device's register can have an effect.
    let is_memory = |&site: &SiteId| !graph.site(site).origin.instruction.contains(".mmio");
    members.map(|(site, _)| site).filter(is_memory).collect()
}

/// Reads what the store is about to overwrite, and leaves what its lane will add in `%sa_stored`.
pub fn look(store: &Instruction, address: usize, bytes: u32, out: &mut String) {
    let guard = store.prefix();
    let space = if store.has("global") { ".global" } else { "" };
    let address = &store.operands[address].text;
    *out += &format!(
        "mov.u64 %sa_stored, 0;\n{guard}ld.volatile{space}.u{} %sa_stored, {address};\n",
        bytes * 8
    );
}

/// Comes after the store, which so does not wait for the look.
pub fn amount(out: &mut String) {
    *out += &format!(
        "setp.ne.u64 %sa_test, %sa_stored, 0;\nselp.u64 %sa_stored, {}, 1, %sa_test;\n",
        (1u64 << NOT_ZERO) + 1
    );
}

/// From one launch's groups and the counters of the [`watched`] sites, which it takes off the end of `counters`.
pub fn single_stores(
    graph: &SiteGraph,
    counters: &mut Vec<u64>,
    groups: &[Group],
) -> BTreeMap<ClassId, Overwrote> {
    let watched = watched(graph);
    let counts = counters.split_off(counters.len() - watched.len());
    let counts = BTreeMap::from_iter(watched.into_iter().zip(counts));
    let mut classes = BTreeMap::<ClassId, Option<(u64, u64)>>::new();
    for (id, site) in graph.iter() {
        if let Some(access) = site.op.access()
            && let Some(class) = access.class
        {
            let width = u64::from(access.width.unwrap_or(4) / 4);
            let total = classes.entry(class).or_insert(Some((0, 0)));
            let count = counts.get(&id);
            *total = total.zip(count).map(|((words, not_zero), &count)| {
                let stores = count % (1 << NOT_ZERO);
                (words + stores * width, not_zero + (count >> NOT_ZERO))
            });
        }
    }
    let single = classes.into_iter().filter_map(|(class, total)| {
        let (stored, not_zero) = total?;
        let own = groups.iter().filter(|it| it.classes.contains(&class));
        let words: u64 = own.map(|it| it.words).sum();
        let overwrote = match not_zero {
            0 => Overwrote::Zero,
            _ => Overwrote::Anything,
        };
        (stored == words && words > 0).then_some((class, overwrote))
    });
    single.collect()
}
