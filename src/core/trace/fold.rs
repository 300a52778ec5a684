//! Folds one launch's accesses into groups, a word at a time. It is the slow, obvious reference for the
//! shadow: it compares owners where the shadow ORs them, and has no line cells and no limit.

use crate::model::{Address, ClassId, Scope};
use crate::shadow::RawGroup;
use crate::shadow::layout::*;
use std::collections::HashMap;

const PAGE_WORDS: u64 = 64;
const RANK_CODE_BITS: u32 = SA_RANK_BITS + SA_RANK_ZEROS_BITS;

#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub address: u64,
    pub bytes: u32,
    pub class: u32,
    pub owner: u32,
}

impl Touch {
    pub fn of(event: &SaEvent) -> Option<Touch> {
        matches!(event.kind.into(), SA_EVENT_ACCESS | SA_EVENT_ROW).then_some(Touch {
            address: event.address,
            bytes: event.bytes,
            class: event.slot,
            owner: event.owner,
        })
    }

    /// Splits a touch so that each piece lies in one page, and gives each its page.
    pub fn by_page(self) -> impl Iterator<Item = (u64, Touch)> {
        const PAGE_BYTES: u64 = PAGE_WORDS * 4;
        let end = self.address.saturating_add(self.bytes.into());
        (self.address / PAGE_BYTES..end.div_ceil(PAGE_BYTES)).map(move |page| {
            let mut piece = self;
            piece.address = self.address.max(page * PAGE_BYTES);
            piece.bytes = (end - piece.address).min(PAGE_BYTES - piece.address % PAGE_BYTES) as u32;
            (page, piece)
        })
    }

    /// A bit for each word of its page that a piece touches.
    pub(super) fn words_in_page(self) -> u64 {
        let end = (self.address + u64::from(self.bytes)).div_ceil(4);
        (self.address / 4..end).fold(0, |words, word| words | 1 << (word % PAGE_WORDS))
    }
}

#[derive(Clone, Copy, Default)]
struct Word {
    /// An index into `Fold::sets`. The empty set, 0, is an untouched word.
    classes: u32,
    first_owner: u32,
    /// The bits in which another owner differed.
    differences: u32,
}

pub struct Fold {
    pages: HashMap<u64, Box<[Word; PAGE_WORDS as usize]>>,
    sets: Vec<Vec<ClassId>>,
    set_numbers: HashMap<Vec<ClassId>, u32>,
}

impl Default for Fold {
    fn default() -> Fold {
        Fold {
            pages: HashMap::new(),
            sets: vec![Vec::new()],
            set_numbers: HashMap::new(),
        }
    }
}

impl Fold {
    pub fn add(&mut self, touch: Touch) {
        let class = ClassId(touch.class);
        for (page, piece) in touch.by_page() {
            let words = self
                .pages
                .entry(page)
                .or_insert_with(|| Box::new([Word::default(); PAGE_WORDS as usize]));
            for word in piece.address / 4..(piece.address + u64::from(piece.bytes)).div_ceil(4) {
                let word = &mut words[(word % PAGE_WORDS) as usize];
                if word.classes == 0 {
                    word.first_owner = touch.owner;
                }
                word.differences |= match touch.owner {
                    SA_EVERY_OWNER => u32::MAX,
                    owner => owner ^ word.first_owner,
                };
                if let Err(place) = self.sets[word.classes as usize].binary_search(&class) {
                    let mut set = self.sets[word.classes as usize].clone();
                    set.insert(place, class);
                    word.classes = *self.set_numbers.entry(set).or_insert_with_key(|set| {
                        self.sets.push(set.clone());
                        self.sets.len() as u32 - 1
                    });
                }
            }
        }
    }

    /// Whether several blocks touched one of these words of a page, and one of them wrote it.
    pub(super) fn is_shared(
        &self,
        page: u64,
        words: u64,
        writes: impl Fn(&ClassId) -> bool,
    ) -> bool {
        let all = self.pages.get(&page).into_iter().flat_map(|it| it.iter());
        all.enumerate().any(|(index, word)| {
            words >> index & 1 == 1
                && word.differences != 0
                && self.sets[word.classes as usize].iter().any(&writes)
        })
    }

    /// Words stay apart where `region` tells their addresses apart.
    pub fn into_groups(self, clustered: bool, region: impl Fn(u64) -> u64) -> Vec<RawGroup> {
        let mut groups: HashMap<(Scope, u32, u64), RawGroup> = HashMap::new();
        for (page, words) in &self.pages {
            for (index, word) in (0..)
                .zip(words.iter())
                .filter(|(_, word)| word.classes != 0)
            {
                let level = match word.differences {
                    0 => Scope::Block,
                    differences if clustered && differences >> RANK_CODE_BITS == 0 => {
                        Scope::Cluster
                    }
                    _ => Scope::Gpu,
                };
                let address = (page * PAGE_WORDS + index) * 4;
                let key = (level, word.classes, region(address));
                let group = groups.entry(key).or_insert_with(|| RawGroup {
                    level,
                    classes: self.sets[word.classes as usize].clone(),
                    address: Address(address),
                    end: address,
                    words: 0,
                });
                group.words += 1;
                group.address = group.address.min(Address(address));
                group.end = group.end.max(address + 4);
            }
        }
        groups.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fold(touches: &[(u64, u32, u32, u32)], clustered: bool) -> Vec<(Scope, Vec<u32>, u64, u64)> {
        let mut fold = Fold::default();
        for &(address, bytes, class, owner) in touches {
            fold.add(Touch {
                address,
                bytes,
                class,
                owner,
            });
        }
        let mut groups = fold.into_groups(clustered, |_| 0);
        groups.sort();
        let classes = |group: &RawGroup| group.classes.iter().map(|class| class.0).collect();
        groups
            .iter()
            .map(|group| (group.level, classes(group), group.address.0, group.words))
            .collect()
    }

    #[test]
    fn only_the_overlap_of_two_blocks_is_shared() {
        let groups = fold(&[(0, 1024, 0, 1), (1022, 6, 70, 2)], false);
        let private = [
            (Scope::Block, vec![0], 0, 255),
            (Scope::Block, vec![70], 1024, 1),
        ];
        assert_eq!(
            groups,
            [&private[..], &[(Scope::Gpu, vec![0, 70], 1020, 1)]].concat()
        );
    }

    #[test]
    fn ranks_of_one_cluster_share_at_cluster_level() {
        let touches = [(0, 8, 0, 0x81), (0, 4, 0, 0x82), (4, 4, 0, 0x101)];
        assert_eq!(
            fold(&touches, true),
            [(Scope::Cluster, vec![0], 0, 1), (Scope::Gpu, vec![0], 4, 1)]
        );
    }

    #[test]
    fn a_whole_tensor_is_shared_even_if_touched_once() {
        assert_eq!(
            fold(&[(0, 8, 3, SA_EVERY_OWNER)], true),
            [(Scope::Gpu, vec![3], 0, 2)]
        );
    }
}
