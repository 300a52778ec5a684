//! Which sites are marked in strips, and which strips the launch must name for them.

use super::parameter;
use crate::shadow::layout::{SA_CLASSES_PER_PLANE, SA_MAX_STRIPS, SA_STRIP_PLANES};
use std::collections::BTreeSet;

/// Each is tried in turn at every access.
const MOST_ROOTS: usize = 3;
/// Each takes `ptxas` time, and room in the instruction cache.
const MOST_SITES: usize = 256;

/// What a twin wants of the shadow's strips.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    /// Roots, each with a plane in which it is marked. In the order of the added parameter.
    pub wanted: Vec<(usize, u32)>,
    /// The roots that also have accesses which only the tables take.
    pub in_tables: BTreeSet<usize>,
    sites: usize,
}

impl Targets {
    /// For a site that may touch these roots: the offsets of their strips, or none past the limits.
    /// A load that most launches skip leaves half of each limit to the others.
    pub(super) fn add(
        &mut self,
        roots: &[usize],
        class: u32,
        root_count: usize,
        is_skippable: bool,
    ) -> Vec<usize> {
        let share = |limit: usize| if is_skippable { limit / 2 } else { limit };
        let plane = class / SA_CLASSES_PER_PLANE;
        let own = || roots.iter().map(|&root| (root, plane));
        let new = Vec::from_iter(own().filter(|target| !self.wanted.contains(target)));
        let fits = (1..=MOST_ROOTS).contains(&roots.len())
            && plane < SA_STRIP_PLANES
            && self.sites < share(MOST_SITES)
            && (new.is_empty() || self.wanted.len() + new.len() <= share(SA_MAX_STRIPS as usize));
        if !fits {
            return Vec::new();
        }
        self.sites += 1;
        self.wanted.extend(new);
        own()
            .filter_map(|target| self.wanted.iter().position(|known| *known == target))
            .map(|index| parameter::strip(root_count, index))
            .collect()
    }
}
