//! The parameter that a twin has besides its kernel's own.

use crate::shadow::layout::SaStrip;
use std::ops::Range;

pub(super) const LAUNCH: &str = "$sa_launch";

// Offsets. The arena's is 0.
pub(super) const GEOMETRY: usize = 8;
pub(super) const CLUSTER_SHAPE: usize = 16;
pub(super) const STRIP_CELLS: usize = 24;
pub(super) const STRIP_TAGS: usize = 32;
const RANGES: usize = 40;
const RANGE_BYTES: usize = 16;
// Within a strip, which starts with its range.
pub(super) const LINE_BIAS: usize = 16;
pub(super) const WORD_BIAS: usize = 20;
const STRIP_BYTES: usize = 24;

pub(super) fn read_only_range(root: usize) -> usize {
    RANGES + RANGE_BYTES * root
}

/// With `index` as the number of strips, the size of the whole.
pub(super) fn strip(roots: usize, index: usize) -> usize {
    read_only_range(roots) + STRIP_BYTES * index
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
    /// The addresses of the strips' first cell, and of their first chunk's tag.
    pub strip_cells: u64,
    pub strip_tags: u64,
    /// For each root, a range that the launch does not write.
    pub read_only: Vec<Range<u64>>,
    /// For each of [`crate::ptx::Twin::strips`]. One with no bytes stands for none.
    pub strips: Vec<SaStrip>,
}

impl Argument {
    pub fn bytes(&self) -> Vec<u8> {
        let head = [
            self.arena,
            self.geometry,
            self.cluster_shape.into(),
            self.strip_cells,
            self.strip_tags,
        ];
        let range = |range: &Range<u64>| [range.start, range.end - range.start];
        let strip = |strip: &SaStrip| {
            let biases = u64::from(strip.word_bias) << 32 | u64::from(strip.line_bias);
            [strip.base, strip.bytes, biases]
        };
        (head.into_iter())
            .chain(self.read_only.iter().flat_map(range))
            .chain(self.strips.iter().flat_map(strip))
            .flat_map(u64::to_le_bytes)
            .collect()
    }
}
