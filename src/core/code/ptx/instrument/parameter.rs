//! The parameter that an instrumented kernel has besides its kernel's own.

use crate::shadow::layout::SaDirectRange;
use std::ops::Range;

pub(super) const LAUNCH: &str = "$sa_launch";

// Offsets. The arena's is 0.
pub(super) const GEOMETRY: usize = 8;
pub(super) const CLUSTER_SHAPE: usize = 16;
pub(super) const DIRECT_CELLS: usize = 24;
pub(super) const DIRECT_TAGS: usize = 32;
const RANGES: usize = 40;
const RANGE_BYTES: usize = 16;
// Within a direct range, which starts with its range.
pub(super) const LINE_BIAS: usize = 16;
pub(super) const WORD_BIAS: usize = 20;
const DIRECT_BYTES: usize = 24;

pub(super) fn read_only_range(set: usize) -> usize {
    RANGES + RANGE_BYTES * set
}

/// With `index` as the number of direct ranges, the size of the whole.
pub(super) fn direct_range(read_only_sets: usize, index: usize) -> usize {
    read_only_range(read_only_sets) + DIRECT_BYTES * index
}

/// Leaves `%sa_wide` below `%sa_length` if the range at `offset` holds `address` and `address + span`.
pub(super) fn offset_in_range(offset: usize, address: &str, span: i64, out: &mut String) {
    *out += &format!(
        "ld.param.u64 %sa_wide, [{LAUNCH}+{offset}];\nld.param.u64 %sa_length, [{LAUNCH}+{}];\n",
        offset + 8
    );
    // The range shrinks to the first addresses that keep the last one inside.
    if span != 0 {
        let (before, both) = (span.min(0).abs(), span.abs());
        *out += &format!(
            "add.s64 %sa_wide, %sa_wide, {before};\nsub.s64 %sa_length, %sa_length, {both};\n\
             max.s64 %sa_length, %sa_length, 0;\n"
        );
    }
    *out += &format!("sub.s64 %sa_wide, {address}, %sa_wide;\n");
}

/// Its value in one launch.
pub struct Argument {
    pub arena: u64,
    pub geometry: u64,
    pub cluster_shape: u32,
    /// The addresses of the direct ranges' first cell, and of their first chunk's tag.
    pub direct_cells: u64,
    pub direct_tags: u64,
    /// For each read-only set of roots, a range that the launch does not write.
    pub read_only: Vec<Range<u64>>,
    /// For each of [`super::Targets::tried`]. One with no bytes stands for none.
    pub direct_ranges: Vec<SaDirectRange>,
}

impl Argument {
    pub fn bytes(&self) -> Vec<u8> {
        let head = [
            self.arena,
            self.geometry,
            self.cluster_shape.into(),
            self.direct_cells,
            self.direct_tags,
        ];
        let range = |range: &Range<u64>| [range.start, range.end - range.start];
        let direct_range = |direct_range: &SaDirectRange| {
            let biases =
                u64::from(direct_range.word_bias) << 32 | u64::from(direct_range.line_bias);
            [direct_range.base, direct_range.bytes, biases]
        };
        (head.into_iter())
            .chain(self.read_only.iter().flat_map(range))
            .chain(self.direct_ranges.iter().flat_map(direct_range))
            .flat_map(u64::to_le_bytes)
            .collect()
    }
}
