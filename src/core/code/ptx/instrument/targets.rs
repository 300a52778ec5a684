//! Which sites try direct ranges in code of their own, and which direct ranges the launch must name for them.

use super::parameter;
use crate::code::ptx::replacement::{Target, Targets};
use crate::shadow::layout::SA_DIRECT_BANKS;

/// Each is tried in turn at every access.
const MOST_ROOTS: usize = 3;
/// Of more roots than that, most are strides.
const LIKELY_POINTERS: usize = 2;
/// Each takes `ptxas` time, and room in the instruction cache.
const MOST_SITES: usize = 96;
/// For loads that most launches skip.
const MOST_SKIPPABLE_SITES: usize = 16;
const MOST_TARGETS: usize = 32;

impl Targets {
    /// For a site that may touch these roots: the offsets of their direct ranges, or none past the limits.
    pub(super) fn try_for(
        &mut self,
        roots: &[usize],
        bank: u32,
        read_only_sets: usize,
        is_skippable: bool,
    ) -> Vec<usize> {
        let target = |roots: &[usize], nth| Target {
            roots: roots.into(),
            nth,
            bank,
        };
        let own = match roots.len() {
            ..=MOST_ROOTS => Vec::from_iter(roots.chunks(1).map(|root| target(root, 0))),
            _ => Vec::from_iter((0..LIKELY_POINTERS).map(|nth| target(roots, nth))),
        };
        let new = Vec::from_iter(own.iter().filter(|it| !self.tried.contains(it)).cloned());
        let most_sites = if is_skippable {
            MOST_SKIPPABLE_SITES
        } else {
            MOST_SITES
        };
        let fits = bank < SA_DIRECT_BANKS
            && self.sites < most_sites
            && self.tried.len() + new.len() <= MOST_TARGETS;
        if own.is_empty() || !fits {
            return Vec::new();
        }
        self.sites += 1;
        self.tried.extend(new);
        (own.iter())
            .filter_map(|target| self.tried.iter().position(|known| known == target))
            .map(|index| parameter::direct_range(read_only_sets, index))
            .collect()
    }
}
