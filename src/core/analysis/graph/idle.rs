//! The global accesses of one kernel that did not run: in any launch, and in each.

use super::sharing::{class_of, classes_seen};
use crate::model::{Facts, Kernel, SiteId};
use std::collections::{BTreeMap, BTreeSet};

pub struct Idle {
    pub always: Vec<SiteId>,
    /// Without those that never ran.
    pub by_facts: Vec<Vec<SiteId>>,
}

impl Idle {
    /// Sites with one call path and kind count as one, as an unrolled loop's copies do.
    pub fn new(kernel: &Kernel) -> Idle {
        let code = &kernel.graph;
        let mut paths: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, site) in code.iter() {
            if let Some(access) = site.op.access().filter(|access| access.class.is_some())
                && site.origin.possible_callers.is_empty()
            {
                let origin = &site.origin;
                let path = crate::code::source::call_path(&origin.frames);
                let place = path.is_empty().then_some((&origin.function, origin.offset));
                let key = (path, place, access.kind, site.op.is_strong());
                paths.entry(key).or_default().push(id);
            }
        }
        // A path that the line information cut short is a copy of a whole one, which is analysed itself.
        let whole = paths
            .keys()
            .flat_map(|(path, ..)| (1..path.len()).map(|end| path[..end].to_vec()));
        let cut_short = BTreeSet::from_iter(whole);
        paths.retain(|(path, ..), _| !cut_short.contains(path));
        let idle_in = |facts: &Facts| {
            let seen = classes_seen(code, facts);
            let has_run = |site: &SiteId| match code.op(*site).semantics() {
                Some(_) => facts.executions.contains_key(site),
                None => class_of(code, *site).is_some_and(|class| seen.contains(&class)),
            };
            let idle = paths.values().filter(|sites| !sites.iter().any(has_run));
            BTreeSet::from_iter(idle.flatten().copied())
        };
        let each = Vec::from_iter(kernel.facts.iter().map(idle_in));
        let always = each.iter().cloned().reduce(|a, b| &a & &b);
        let always = always.unwrap_or_default();
        Idle {
            by_facts: (each.iter().map(|it| Vec::from_iter(it - &always))).collect(),
            always: Vec::from_iter(always),
        }
    }
}
