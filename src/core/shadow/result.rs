//! What the GPU sends back after one launch.

use super::layout::*;
use crate::model::{Address, ClassId, Group, Scope};
use std::collections::BTreeMap;

/// A group within one allocation or page, before its kind of memory is known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RawGroup {
    pub level: Scope,
    pub classes: Vec<ClassId>,
    pub address: Address,
    /// Just past its last word.
    pub end: u64,
    pub words: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaunchResult {
    /// `SA_WORDS_FULL` and its like.
    pub trouble: u32,
    pub kernel_ns: u64,
    pub sweep_ns: u64,
    pub dropped_events: u64,
    pub counters: Vec<u64>,
    pub quiet: Vec<ClassId>,
    pub groups: Vec<RawGroup>,
}

fn classes(banks: &[u64]) -> Vec<ClassId> {
    let mut classes = Vec::new();
    for (bank, &bits) in (0..).zip(banks) {
        let set = (0..SA_CLASSES_PER_BANK).filter(|bit| bits >> bit & 1 == 1);
        classes.extend(set.map(|bit| ClassId(bank * SA_CLASSES_PER_BANK + bit)));
    }
    classes
}

impl LaunchResult {
    pub fn ticket(words: &[u64]) -> Option<u64> {
        words.get(SA_RESULT_TICKET as usize).copied()
    }

    /// `None` if the words are not a result for such a launch: a stray write can reach the shadow.
    pub fn decode(words: &[u64], counters: usize, class_count: u32) -> Option<LaunchResult> {
        let banks = super::banks(class_count) as usize;
        let (header, rest) = words.split_at_checked(SA_RESULT_HEADER as usize)?;
        let (counters, rest) = rest.split_at_checked(counters)?;
        let (quiet, groups) = rest.split_at_checked(banks)?;
        let field = |index: u32| header[index as usize];
        let known = |banks| {
            Some(classes(banks)).filter(|classes| classes.iter().all(|class| class.0 < class_count))
        };
        let group_length = SA_GROUP_HEADER as usize + banks;
        if field(SA_RESULT_GROUPS).checked_mul(group_length as u64)? != groups.len() as u64 {
            return None;
        }
        let groups = groups.chunks_exact(group_length).map(|group| {
            let level = match u32::try_from(group[0]).ok()? {
                SA_LEVEL_BLOCK => Scope::Block,
                SA_LEVEL_CLUSTER => Scope::Cluster,
                SA_LEVEL_GPU => Scope::Gpu,
                _ => return None,
            };
            let classes = known(&group[SA_GROUP_HEADER as usize..])?;
            Some(RawGroup {
                level,
                classes,
                words: group[1],
                address: Address(group[2]),
                end: group[3],
            })
        });
        Some(LaunchResult {
            trouble: u32::try_from(field(SA_RESULT_TROUBLE)).ok()?,
            kernel_ns: field(SA_RESULT_KERNEL_NS),
            sweep_ns: field(SA_RESULT_SWEEP_NS),
            dropped_events: field(SA_RESULT_DROPPED),
            counters: counters.to_vec(),
            quiet: known(quiet)?,
            groups: groups.collect::<Option<_>>()?,
        })
    }
}

/// Joins the groups that differ only in where their words are, and sorts them.
pub fn merge_groups(groups: impl IntoIterator<Item = Group>) -> Vec<Group> {
    let mut merged: BTreeMap<_, Group> = BTreeMap::new();
    for mut group in groups {
        let key = (group.level, group.classes.clone(), group.memory);
        if let Some(earlier) = merged.remove(&key) {
            let words = earlier.words.saturating_add(group.words);
            group = std::cmp::min_by_key(earlier, group, |group| group.address);
            group.words = words;
        }
        merged.insert(key, group);
    }
    merged.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_BANKS: [u64; 16] = [
        16, 7, 1, 1, 100, 20, 0, 5, 0b10, 0, 2, 64, 0x1000, 0x1100, 0b101, 0b1,
    ];

    #[test]
    fn decodes_classes_across_banks() {
        let result = LaunchResult::decode(&TWO_BANKS, 1, 33).unwrap();
        assert_eq!((result.counters, result.quiet), (vec![5], vec![ClassId(1)]));
        let classes = vec![ClassId(0), ClassId(2), ClassId(32)];
        let group = RawGroup {
            level: Scope::Gpu,
            classes,
            address: Address(0x1000),
            end: 0x1100,
            words: 64,
        };
        assert_eq!(result.groups, [group]);
    }

    #[test]
    fn refuses_a_result_that_does_not_fit_its_launch() {
        assert_eq!(LaunchResult::decode(&TWO_BANKS[..15], 1, 33), None);
        assert_eq!(LaunchResult::decode(&TWO_BANKS, 2, 33), None);
        let mut stray_class = TWO_BANKS;
        stray_class[15] = 0b10;
        assert_eq!(LaunchResult::decode(&stray_class, 1, 33), None);
    }
}
