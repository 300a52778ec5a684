//! A twin's parameters, with ranges and strips that its accesses run in and out of.

use super::machine::Event;
use scope_advice_core::model::ClassId;
use scope_advice_core::ptx::twin::{Argument, Targets};
use scope_advice_core::ptx::{KernelCode, RootSource};
use scope_advice_core::shadow::layout::{SA_CHUNK_SHIFT, SA_CLASSES_PER_PLANE, SA_NONE};
use scope_advice_core::shadow::{Strips, Wish};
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
    strips: Strips,
}

impl Launch {
    pub fn new(code: &KernelCode, targets: &Targets, seed: u64) -> Launch {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Their words have equal low halves, and many lie near the end of a page or a word chunk.
        let pointers = [1, 2, 3].map(|high| (high << 34) - [0, 512, 2176][rng.usize(..3)]);
        let pointer = |root: usize| match code.roots[root].source {
            RootSource::Parameter { index, .. } => pointers[index as usize],
            _ => panic!("there are no variables"),
        };
        let read_only = Vec::from_iter((0..code.roots.len()).map(|root| {
            let base = pointer(root) - 128 * rng.u64(..4);
            base..base + [0, 256, 512, 1024, 1 << 20][rng.usize(..5)]
        }));
        let wishes = targets.wanted.iter().map(|&(root, plane)| Wish {
            span: pointer(root)..pointer(root) + [0, 1, PAGE, PAGE][rng.usize(..4)],
            plane,
            words: rng.u8(..4) > 0,
        });
        let strips = Strips::new(wishes.collect(), 0);
        let own = |&(root, plane): &(usize, u32)| strips.holding(pointer(root), plane).copied();
        let argument = Argument {
            arena: 1,
            geometry: 1,
            cluster_shape: 0,
            strip_cells: CELLS,
            strip_tags: FIRST_TAG,
            read_only: read_only.clone(),
            strips: Vec::from_iter(
                targets
                    .wanted
                    .iter()
                    .map(own)
                    .map(Option::unwrap_or_default),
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
            strips,
        }
    }

    pub fn is_in_strips(event: &Event) -> bool {
        (event.values.first()).is_some_and(|at| at.abs_diff(CELLS) < 1 << 40)
    }

    /// The memory of a cell, and its plane.
    fn memory_of(&self, cell: u64) -> (Range<u64>, u32) {
        let found = self.strips.all.iter().find_map(|strip| {
            let first = |bias: u32| u64::from(((strip.base / 4) as u32).wrapping_add(bias));
            let words = (strip.word_bias != SA_NONE).then(|| (first(strip.word_bias), 4));
            let mut rows = [(first(strip.line_bias) / 32, 128)]
                .into_iter()
                .chain(words);
            rows.find_map(|(first, bytes)| {
                let offset = cell.checked_sub(first)? * bytes;
                let start = strip.base + offset;
                (offset < strip.bytes).then_some((start..start + bytes, strip.plane))
            })
        });
        found.expect("the cell is in no strip")
    }

    /// The words that a sweep would find in line cells, and in word cells.
    pub fn marked<'a>(
        &self,
        events: impl Iterator<Item = &'a Event>,
    ) -> [BTreeSet<(u64, ClassId)>; 2] {
        let ours = events.filter(|event| Launch::is_in_strips(event));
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
            let (memory, plane) = self.memory_of(cell);
            let class = ClassId(plane * SA_CLASSES_PER_PLANE + classes.ilog2());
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
