//! Lays out the direct ranges of a launch: memory whose cells lie in a row. Memory that gets none is marked in
//! the tables, so a wrong choice only costs time.

use super::layout::*;
use super::sizing::{LINE_CHUNK_COVERS, WORD_CHUNK_COVERS};
use std::cmp::Reverse;
use std::ops::Range;

/// The device numbers the direct ranges' words, and their cells, in 32 bits.
const MOST_BYTES: u64 = 1 << (32 + SA_WORD_SHIFT);
const MOST_CHUNKS: u64 = 1 << (32 - SA_CHUNK_SHIFT);

/// Memory that is expected to be marked in one bank.
#[derive(Clone, Debug)]
pub struct Wish {
    pub span: Range<u64>,
    pub bank: u32,
    /// It needs a cell for each word, as well as for each line.
    pub words: bool,
}

impl Wish {
    fn bytes(&self) -> u64 {
        self.span.end - self.span.start
    }

    fn chunks(&self) -> u64 {
        self.bytes() / LINE_CHUNK_COVERS
            + u64::from(self.words) * (self.bytes() / WORD_CHUNK_COVERS)
    }
}

#[derive(Clone, Debug, Default)]
pub struct DirectRanges {
    /// The largest first.
    pub all: Vec<SaDirectRange>,
    pub chunks: u64,
}

/// Widens them to what whole line chunks cover, and joins those that then overlap.
fn joined(mut wishes: Vec<Wish>, gap: u64) -> Vec<Wish> {
    wishes.sort_by_key(|wish| (wish.bank, wish.span.start));
    let mut joined: Vec<Wish> = Vec::new();
    for wish in wishes {
        let start = wish.span.start / LINE_CHUNK_COVERS * LINE_CHUNK_COVERS;
        let Some(end) = wish.span.end.checked_next_multiple_of(LINE_CHUNK_COVERS) else {
            continue;
        };
        let is_near = |last: &&mut Wish| {
            let is_alike = last.words == wish.words && start.saturating_sub(last.span.end) <= gap;
            last.bank == wish.bank && (start < last.span.end || is_alike)
        };
        match joined.last_mut().filter(is_near) {
            Some(last) => {
                last.span.end = last.span.end.max(end);
                last.words |= wish.words;
            }
            None => joined.push(Wish {
                span: start..end,
                ..wish
            }),
        }
    }
    joined
}

impl DirectRanges {
    /// Wishes of one kind that are at most `gap` apart become one direct range.
    pub fn new(mut wishes: Vec<Wish>, gap: u64) -> DirectRanges {
        wishes.retain(|wish| !wish.span.is_empty() && wish.bank < SA_DIRECT_BANKS);
        let mut wishes = joined(wishes, gap);
        wishes.sort_by_key(|wish| Reverse(wish.bytes()));
        let (mut bytes, mut chunks, mut count) = (0, 0, 0);
        wishes.retain(|wish| {
            let fits = count < SA_MAX_DIRECT_RANGES
                && wish.bytes() <= MOST_BYTES - bytes
                && wish.chunks() <= MOST_CHUNKS - chunks;
            if fits {
                (bytes, chunks, count) = (bytes + wish.bytes(), chunks + wish.chunks(), count + 1);
            }
            fits
        });

        // All line cells come before the word cells.
        let (mut word, mut word_cell) = (0, (bytes / LINE_CHUNK_COVERS) << SA_CHUNK_SHIFT);
        let lay = |wish: Wish| {
            let words = wish.bytes() >> SA_WORD_SHIFT;
            let bias = |next: &mut u64| {
                *next += words;
                (*next - words).wrapping_sub(wish.span.start >> SA_WORD_SHIFT) as u32
            };
            SaDirectRange {
                base: wish.span.start,
                bytes: wish.bytes(),
                line_bias: bias(&mut word),
                word_bias: if wish.words {
                    bias(&mut word_cell)
                } else {
                    SA_NONE
                },
                bank: wish.bank,
                line_chunks: (wish.bytes() / LINE_CHUNK_COVERS) as u32,
            }
        };
        DirectRanges {
            all: wishes.into_iter().map(lay).collect(),
            chunks,
        }
    }

    pub fn banks(&self) -> u32 {
        self.all.iter().map(|it| it.bank + 1).max().unwrap_or(0)
    }

    pub fn holding(&self, address: u64, bank: u32) -> Option<&SaDirectRange> {
        let mut ranges = self.all.iter();
        ranges.find(|it| it.bank == bank && address.wrapping_sub(it.base) < it.bytes)
    }

    pub fn has_words(&self, address: u64, bank: u32) -> bool {
        self.holding(address, bank)
            .is_some_and(|direct_range| direct_range.word_bias != SA_NONE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: u64 = LINE_CHUNK_COVERS;

    fn wish(start: u64, bytes: u64, bank: u32, words: bool) -> Wish {
        Wish {
            span: start..start + bytes,
            bank,
            words,
        }
    }

    /// The cells of a direct range's lines and words, as the device works them out.
    fn cells(direct_range: &SaDirectRange) -> Vec<Range<u64>> {
        let cell = |address: u64, bias: u32| u64::from(((address >> 2) as u32).wrapping_add(bias));
        let range = |bias, shift: u32| {
            cell(direct_range.base, bias) >> shift
                ..(cell(direct_range.base + direct_range.bytes - 4, bias) >> shift) + 1
        };
        let words = (direct_range.word_bias != SA_NONE).then(|| range(direct_range.word_bias, 0));
        [range(direct_range.line_bias, 5)]
            .into_iter()
            .chain(words)
            .collect()
    }

    #[test]
    fn the_direct_ranges_cells_fill_their_chunks_with_no_overlap() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let scale = [1 << 20, 1 << 28, 1 << 35][rng.usize(..3)];
            let wishes = Vec::from_iter((0..rng.usize(1..40)).map(|_| {
                let start = 0x7f00_0000_0000 + rng.u64(..8 * scale);
                wish(start, rng.u64(..scale), rng.u32(..6), rng.bool())
            }));
            let direct_ranges = DirectRanges::new(wishes, rng.u64(..2) << 21);
            assert!(
                direct_ranges.all.len() <= SA_MAX_DIRECT_RANGES as usize
                    && direct_ranges.banks() <= SA_DIRECT_BANKS
            );
            let mut ranges = Vec::from_iter(direct_ranges.all.iter().flat_map(cells));
            ranges.sort_by_key(|range| range.start);
            let end = ranges.iter().fold(0, |end, range| {
                assert!(range.start == end && range.end > end, "seed {seed}");
                range.end
            });
            assert_eq!(
                end,
                direct_ranges.chunks * u64::from(SA_CHUNK_CELLS),
                "seed {seed}"
            );
            for direct_range in &direct_ranges.all {
                for address in [
                    direct_range.base,
                    direct_range.base + direct_range.bytes - 1,
                ] {
                    let found = direct_ranges.holding(address, direct_range.bank).unwrap();
                    assert_eq!(found.base, direct_range.base, "seed {seed}");
                }
            }
        }
    }

    #[test]
    fn neighbours_are_joined_unless_that_would_give_one_word_cells() {
        let spans = |second: Wish, gap| {
            let direct_ranges =
                DirectRanges::new(vec![wish(PAGE, 3 * PAGE - 8, 0, false), second], gap);
            Vec::from_iter(
                direct_ranges
                    .all
                    .iter()
                    .map(|direct_range| (direct_range.base / PAGE, direct_range.bytes / PAGE)),
            )
        };
        assert_eq!(spans(wish(5 * PAGE, 8, 0, false), PAGE), [(1, 5)]);
        assert_eq!(spans(wish(5 * PAGE, 8, 0, false), 0), [(1, 3), (5, 1)]);
        assert_eq!(spans(wish(4 * PAGE, 8, 0, true), PAGE), [(1, 3), (4, 1)]);
        assert_eq!(spans(wish(4 * PAGE - 8, 8, 0, true), 0), [(1, 3)]);
        assert_eq!(spans(wish(PAGE, 8, 1, false), 0), [(1, 3), (1, 1)]);
    }
}
