//! An instrumented kernel's parameters, with ranges and direct ranges that its accesses run in and out of.

use super::machine::Event;
use scope_advice_core::code::ptx::instrument::{Argument, Target, Targets};
use scope_advice_core::code::ptx::{KernelCode, RootSource};
use scope_advice_core::model::ClassId;
use scope_advice_core::shadow::layout::{SA_CHUNK_SHIFT, SA_CLASSES_PER_BANK, SA_NONE};
use scope_advice_core::shadow::{DirectRanges, Wish};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

const CELLS: u64 = 1 << 48;
const FIRST_TAG: u64 = CELLS - 8;
/// What a line chunk covers.
const PAGE: u64 = 1 << 16;

pub struct Launch {
    /// The value of each `[name+offset]`.
    pub parameters: HashMap<String, u64>,
    pub read_only: Vec<Range<u64>>,
    direct_ranges: DirectRanges,
}

impl Launch {
    pub fn new(code: &KernelCode, targets: &Targets, seed: u64) -> Launch {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Their words have equal low halves, and many lie near the end of a page or a word chunk.
        let pointers = [1, 2, 3].map(|high| (high << 34) - [0, 512, 2176][rng.usize(..3)]);
        let pointer = |root: usize| match code.roots.all[root].source {
            RootSource::Parameter { index, .. } => pointers[index as usize],
            _ => panic!("there are no variables"),
        };
        let read_only = Vec::from_iter(code.roots.read_only_sets.iter().map(|set| {
            let base = pointer(set[0]) - 128 * rng.u64(..4);
            base..base + [0, 256, 512, 1024, 1 << 20][rng.usize(..5)]
        }));
        let wishes = targets.wanted.iter().map(|&(root, bank)| Wish {
            span: pointer(root)..pointer(root) + [0, 1, PAGE, PAGE][rng.usize(..4)],
            bank,
            words: rng.u8(..4) > 0,
        });
        let direct_ranges = DirectRanges::new(wishes.collect(), 0);
        let allocations = Vec::from_iter((0..code.roots.all.len()).map(|root| Some(pointer(root))));
        let own = |it: &Target| {
            direct_ranges
                .holding(it.allocation(&allocations)?, it.bank)
                .copied()
        };
        let argument = Argument {
            arena: 1,
            geometry: 1,
            cluster_shape: 0,
            direct_cells: CELLS,
            direct_tags: FIRST_TAG,
            read_only: read_only.clone(),
            direct_ranges: Vec::from_iter(
                targets.tried.iter().map(own).map(Option::unwrap_or_default),
            ),
        };
        let bytes = [argument.bytes(), vec![0; 4]].concat();
        let added = bytes.windows(8).enumerate().step_by(4).map(|(at, bytes)| {
            let name = format!("[$sa_launch+{at}]").replace("+0]", "]");
            (name, u64::from_le_bytes(bytes.try_into().unwrap()))
        });
        let own = (0..)
            .zip(pointers)
            .map(|(index, at): (u32, _)| (format!("[root{index}]"), at));
        Launch {
            parameters: own.chain(added).collect(),
            read_only,
            direct_ranges,
        }
    }

    pub fn is_in_direct_ranges(event: &Event) -> bool {
        (event.values.first()).is_some_and(|at| at.abs_diff(CELLS) < 1 << 40)
    }

    /// The memory of a cell, and its bank.
    fn memory_of(&self, cell: u64) -> (Range<u64>, u32) {
        let found = self.direct_ranges.all.iter().find_map(|direct_range| {
            let first = |bias: u32| u64::from(((direct_range.base / 4) as u32).wrapping_add(bias));
            let words =
                (direct_range.word_bias != SA_NONE).then(|| (first(direct_range.word_bias), 4));
            let mut rows = [(first(direct_range.line_bias) / 32, 128)]
                .into_iter()
                .chain(words);
            rows.find_map(|(first, bytes)| {
                let offset = cell.checked_sub(first)? * bytes;
                let start = direct_range.base + offset;
                (offset < direct_range.bytes).then_some((start..start + bytes, direct_range.bank))
            })
        });
        found.expect("the cell is in no direct range")
    }

    /// The words that a sweep would find in line cells, and in word cells.
    pub fn marked<'a>(
        &self,
        events: impl Iterator<Item = &'a Event>,
    ) -> [BTreeSet<(u64, ClassId)>; 2] {
        let ours = events.filter(|event| Launch::is_in_direct_ranges(event));
        let (marks, tags): (Vec<_>, Vec<_>) =
            ours.partition(|event| event.opcode.starts_with("red"));
        let tagged = BTreeSet::from_iter(tags.iter().map(|tag| (FIRST_TAG - tag.values[0]) / 8));
        let (mut found, mut word_chunks) = ([BTreeSet::new(), BTreeSet::new()], BTreeSet::new());
        for mark in marks {
            let (cell, classes, owner) = (
                (mark.values[0] - CELLS) / 8,
                mark.values[1] >> 32,
                mark.values[1] as u32,
            );
            assert!(owner == 1 && classes.is_power_of_two());
            let (memory, bank) = self.memory_of(cell);
            let class = ClassId(bank * SA_CLASSES_PER_BANK + classes.ilog2());
            let is_word = memory.end - memory.start == 4;
            word_chunks.extend(is_word.then_some(cell >> SA_CHUNK_SHIFT));
            found[usize::from(is_word)].extend(memory.step_by(4).map(|word| (word, class)));
        }
        assert_eq!(
            tagged, word_chunks,
            "the tags are those of the touched word chunks"
        );
        found
    }
}
