//! Which operations count their executions. One that always follows another, with no branch or join
//! between them, runs as often and needs no counter.

use crate::code::ptx::graph;
use crate::model::{SiteGraph, SiteId};
use std::collections::{BTreeMap, HashMap, HashSet};

/// For each scoped site, the next one that runs exactly when it does.
fn followers(graph: &SiteGraph) -> HashMap<SiteId, SiteId> {
    let next = graph::straight_on(&graph.sites);
    let straight_on = |site: &SiteId| next[site.index()];
    let follower = |(leader, _)| {
        let mut path = std::iter::successors(straight_on(&leader), straight_on);
        Some((leader, path.find(|&site| graph.is_scoped(site))?))
    };
    graph.scoped_sites().filter_map(follower).collect()
}

/// The sites that get a counter, ascending. With `each_site`, the followers too.
pub fn choose(graph: &SiteGraph, each_site: bool) -> Vec<SiteId> {
    let followers: HashSet<SiteId> = followers(graph).into_values().collect();
    let is_counted = |site: &SiteId| each_site || !followers.contains(site);
    let sites = graph.scoped_sites().map(|(id, _)| id);
    sites.filter(is_counted).collect()
}

/// The executions of all sites that ran, from those of [`crate::code::ptx::Replacement::counters`].
pub fn executions(graph: &SiteGraph, counted: &BTreeMap<SiteId, u64>) -> BTreeMap<SiteId, u64> {
    let followers = followers(graph);
    let uncounted = |site: &SiteId| {
        followers
            .get(site)
            .copied()
            .filter(|next| !counted.contains_key(next))
    };
    let ran = counted.iter().filter(|(_, count)| **count > 0);
    ran.flat_map(|(&leader, &count)| {
        std::iter::successors(Some(leader), uncounted).map(move |site| (site, count))
    })
    .collect()
}
