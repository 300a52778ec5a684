//! Marks an access in the direct range of its root, where its address gives its cell: see `SaDirectRange`.
//!
//! This is what nearly every access runs, so it is written for the one site, and waits for no table.
//! An access that it cannot place is left to the general hook.

use super::parameter::{self, LAUNCH};
use super::template::OWNER;
use crate::code::ptx::isa::Extent;
use crate::shadow::layout::{SA_CHUNK_CELLS, SA_CHUNK_SHIFT, SA_CLASSES_PER_BANK, SA_NONE};

const LINE_BYTES: i64 = Extent::LINE_BYTES as i64;
/// A look at each takes two registers.
const CELLS_AT_ONCE: i64 = 4;

const REGISTERS: &str = "\
.reg .pred %sa_inside, %sa_here, %sa_line, %sa_marks, %sa_more;
.reg .b32 %sa_line_bias, %sa_word_bias, %sa_cell, %sa_lane, %sa_place, %sa_active, %sa_other;
.reg .b32 %sa_turn, %sa_round;
.reg .b64 %sa_bits, %sa_cells, %sa_row, %sa_word, %sa_at, %sa_seen, %sa_part;
";

/// What a site's warps are guessed to cover. A wrong guess only costs time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cover {
    /// Anything but lines is left to the general hook.
    OnlyLines,
    /// Lines are tried first, and words are marked where that fails.
    Lines,
    /// Lines, if each thread's accesses are taken together.
    LinesTogether,
    Words,
}

/// One thread's accesses at equal distances.
pub struct Marking<'a> {
    /// Registers: the first address, and the predicate to set if some access is left unmarked.
    pub address: &'a str,
    pub missed: &'a str,
    /// Where the direct ranges that it may be in are in the added parameter.
    pub direct_ranges: &'a [usize],
    pub class: u32,
    pub width: u32,
    pub rows: i64,
    pub stride: i64,
    pub cover: Cover,
    pub looks_first: bool,
}

/// Whether a thread's accesses make one piece, of which several would fill a line.
pub fn is_one_piece(width: u32, rows: i64, stride: i64) -> bool {
    width >= 4 && stride == i64::from(width) && LINE_BYTES % (rows * stride) == 0
}

/// Writes `body` to run this often.
fn repeat(counter: &str, times: i64, body: &str, out: &mut String) {
    *out += &match times {
        1 => body.into(),
        _ => format!(
            "{{\nmov.u32 {counter}, {times};\n$sa_again:\n{body}sub.u32 {counter}, {counter}, 1;\n\
             setp.ne.u32 %sa_more, {counter}, 0;\n@%sa_more bra $sa_again;\n}}\n"
        ),
    };
}

impl Marking<'_> {
    pub fn write(&self, out: &mut String) {
        let (address, missed) = (self.address, self.missed);
        *out += &format!("{{ // sa_direct({address}, {})\n{REGISTERS}", self.class);
        self.locate(out);
        *out += &format!(
            "mov.b32 %sa_other, {};\nmov.b64 %sa_bits, {{{OWNER}, %sa_other}};\n\
             ld.param.u64 %sa_cells, [{LAUNCH}+{}];\nmov.u64 %sa_row, {address};\n\
             mov.pred {missed}, 0;\n",
            1u32 << (self.class % SA_CLASSES_PER_BANK),
            parameter::DIRECT_CELLS
        );
        let piece = match self.cover {
            Cover::LinesTogether => self.rows * self.stride,
            _ => self.width.into(),
        };
        if self.width < 4 || self.cover == Cover::Words {
            *out += "mov.pred %sa_line, 0;\n";
            self.words(self.rows, out);
        } else if self.cover == Cover::LinesTogether {
            self.lines(piece, 1, out);
            self.words(self.rows, out);
        } else if self.stride % LINE_BYTES == 0 {
            self.lines(piece, self.rows, out);
            self.words(self.rows, out);
        } else {
            let mut turn = String::new();
            self.lines(piece, 1, &mut turn);
            self.words(1, &mut turn);
            turn += &format!("add.s64 %sa_row, %sa_row, {};\n", self.stride);
            repeat("%sa_turn", self.rows, &turn, out);
        }
        *out += "}\n";
    }

    /// Sets `%sa_inside` if one direct range holds all the accesses, and the biases to that direct range's.
    fn locate(&self, out: &mut String) {
        let span = self.stride * (self.rows - 1);
        *out += "mov.pred %sa_inside, 0;\n";
        for (index, &direct_range) in self.direct_ranges.iter().enumerate() {
            parameter::offset_in_range(direct_range, self.address, span, out);
            let only_here = if index == 0 { "" } else { "@%sa_here " };
            *out += &format!(
                "setp.lt.u64 %sa_here, %sa_wide, %sa_length;\nor.pred %sa_inside, %sa_inside, %sa_here;\n\
                 {only_here}ld.param.u32 %sa_line_bias, [{LAUNCH}+{}];\n\
                 {only_here}ld.param.u32 %sa_word_bias, [{LAUNCH}+{}];\n",
                direct_range + parameter::LINE_BIAS,
                direct_range + parameter::WORD_BIAS
            );
        }
    }

    /// Sets `%sa_line` in each group of lanes whose pieces at `%sa_row` fill a line. The group's lanes
    /// share the marking of that line and of those in the further rows.
    fn lines(&self, piece: i64, rows: i64, out: &mut String) {
        let lanes = LINE_BYTES / piece;
        *out += &format!(
            "shr.u64 %sa_at, %sa_row, 2;\ncvt.u32.u64 %sa_cell, %sa_at;\n\
             add.u32 %sa_cell, %sa_cell, %sa_line_bias;\n\
             mov.u32 %sa_lane, %laneid;\nand.b32 %sa_place, %sa_lane, {last};\n\
             activemask.b32 %sa_active;\n\
             shfl.sync.idx.b32 %sa_other, %sa_cell, 0, {groups}, %sa_active;\n\
             and.b32 %sa_other, %sa_other, 0xffffffe0;\n\
             mad.lo.u32 %sa_other, %sa_place, {words}, %sa_other;\n\
             setp.eq.and.u32 %sa_line, %sa_cell, %sa_other, %sa_inside;\n\
             vote.sync.ballot.b32 %sa_other, %sa_line, %sa_active;\n",
            last = lanes - 1,
            groups = (32 - lanes) << 8 | 31,
            words = piece / 4,
        );
        let group = u32::MAX >> (32 - lanes);
        if lanes < 32 {
            *out += &format!(
                "sub.u32 %sa_lane, %sa_lane, %sa_place;\nshr.u32 %sa_other, %sa_other, %sa_lane;\n\
                 and.b32 %sa_other, %sa_other, {group};\n"
            );
        }
        let lines_apart = if rows > 1 {
            self.stride / LINE_BYTES
        } else {
            0
        };
        *out +=
            &format!("setp.eq.u32 %sa_line, %sa_other, {group};\nshr.u32 %sa_cell, %sa_cell, 5;\n");
        let round = format!(
            "setp.lt.and.u32 %sa_marks, %sa_place, {rows}, %sa_line;\n\
             mad.lo.s32 %sa_other, %sa_place, {lines_apart}, %sa_cell;\n\
             mad.wide.u32 %sa_at, %sa_other, 8, %sa_cells;\n\
             @%sa_marks red.global.or.b64 [%sa_at], %sa_bits;\nadd.u32 %sa_place, %sa_place, {lanes};\n"
        );
        repeat("%sa_round", (rows + lanes - 1) / lanes, &round, out);
    }

    /// Unless `%sa_line` is set, marks each word of the rows from `%sa_row` on.
    fn words(&self, rows: i64, out: &mut String) {
        let missed = self.missed;
        if self.cover == Cover::OnlyLines {
            *out +=
                &format!("not.pred %sa_more, %sa_line;\nor.pred {missed}, {missed}, %sa_more;\n");
            return;
        }
        *out += &format!(
            "{{\n@%sa_line bra $sa_marked;\n\
             setp.ne.and.u32 %sa_here, %sa_word_bias, {SA_NONE}, %sa_inside;\n\
             not.pred %sa_more, %sa_here;\nor.pred {missed}, {missed}, %sa_more;\n\
             @%sa_more bra $sa_marked;\nmov.u64 %sa_word, %sa_row;\n"
        );
        let words = i64::from(self.width.div_ceil(4));
        // Rows that are whole words apart have their cells at known distances.
        let fits = |count: &i64| {
            let is_near = i32::try_from(2 * count * self.stride).is_ok();
            rows % count == 0 && count * words <= CELLS_AT_ONCE && self.stride % 4 == 0 && is_near
        };
        let together = (1..=CELLS_AT_ONCE).rfind(fits).unwrap_or(1);
        let round = self.rows_together(together, words);
        repeat("%sa_round", rows / together, &round, out);
        *out += "$sa_marked:\n}\n";
    }

    /// Marks this many rows from `%sa_word` on, and moves it past them. Their looks are in flight together.
    fn rows_together(&self, rows: i64, words: i64) -> String {
        let apart = self.stride / 4;
        let cells = (0..rows).flat_map(|row| (0..words).map(move |word| row * apart + word));
        let cells = cells.map(|cell| format!("[%sa_at+{}]", 8 * cell));
        let mut out = format!(
            "{{\nshr.u64 %sa_at, %sa_word, 2;\ncvt.u32.u64 %sa_cell, %sa_at;\n\
             add.u32 %sa_cell, %sa_cell, %sa_word_bias;\nmad.wide.u32 %sa_at, %sa_cell, 8, %sa_cells;\n\
             add.s64 %sa_word, %sa_word, {};\n",
            rows * self.stride
        );
        if self.looks_first {
            out += "mov.b64 %sa_seen, %sa_bits;\n";
            out.extend(cells.clone().map(|cell| {
                format!(
                    "ld.global.nc.b64 %sa_part, {cell};\nand.b64 %sa_seen, %sa_seen, %sa_part;\n"
                )
            }));
            out += "setp.eq.b64 %sa_here, %sa_seen, %sa_bits;\n@%sa_here bra $sa_known;\n";
        }
        out.extend(cells.map(|cell| format!("red.global.or.b64 {cell}, %sa_bits;\n")));
        // Rows within a chunk's length of each other lie in the chunks of the first and the last.
        let are_near = (rows - 1) * apart.abs() <= SA_CHUNK_CELLS.into();
        out += &format!(
            "ld.param.u64 %sa_part, [{LAUNCH}+{}];\n",
            parameter::DIRECT_TAGS
        );
        for row in (0..rows).filter(|&row| !are_near || row == 0 || row == rows - 1) {
            out += &format!(
                "add.s32 %sa_other, %sa_cell, {};\nshr.u32 %sa_other, %sa_other, {SA_CHUNK_SHIFT};\n\
                 mad.wide.s32 %sa_at, %sa_other, -8, %sa_part;\nst.global.u32 [%sa_at], 1;\n",
                row * apart
            );
        }
        out + "$sa_known:\n}\n"
    }
}
