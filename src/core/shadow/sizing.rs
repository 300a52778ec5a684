//! How many cells a launch gets. A wrong guess costs memory or precision, never soundness.

use super::layout::*;
use std::ops::RangeInclusive;

pub(super) const LINE_CHUNK_COVERS: u64 = 1 << (SA_LINE_SHIFT + SA_CHUNK_SHIFT);
pub(super) const WORD_CHUNK_COVERS: u64 = 1 << (SA_WORD_SHIFT + SA_CHUNK_SHIFT);
/// Word cells for accesses that looked coalesced and are not: all of a small allocation, and the
/// ragged edges of a large one. Within these bounds they take a twelfth of what the program holds.
const SPARE_WORD_CHUNKS: RangeInclusive<u64> = 1024..=4096;
/// Allocations with up to this many chunks in all get room in every bank.
const FEW_CHUNKS: u64 = 1024;
const FEWEST_CHUNKS: u64 = 32;
const LIKELY_BANKS: u64 = 2;
/// The log has room for this many copies from each block, up to 32 MiB.
const COPIES_PER_BLOCK: u64 = 1024;
const MOST_LOG_CHUNKS: u64 = 8192;

/// What a kernel's code fixes, so that its launch need not give it: `__block_size__`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FixedDimensions {
    /// `.reqntid`.
    pub threads: Option<[u32; 3]>,
    /// `.blocksareclusters`.
    pub grid_counts_clusters: bool,
}

pub fn banks(classes: u32) -> u32 {
    classes.div_ceil(SA_CLASSES_PER_BANK).max(1)
}

/// Each multiprocessor's counters start on a line of their own.
pub fn counter_shift(counters: u32) -> u32 {
    counters.next_power_of_two().max(16).trailing_zeros()
}

/// The memory that a launch may mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    pub allocations: u64,
    pub bytes: u64,
    /// The part of `bytes` that may be touched by less than whole lines, and has no word cells in a direct range.
    pub scattered_bytes: u64,
    /// The part of `bytes` that is expected to be marked in direct ranges alone.
    pub bytes_in_direct_ranges: u64,
    /// All of the program's allocations.
    pub held_bytes: u64,
    pub banks: u32,
    /// The grid's blocks, if the kernel has TMA copies.
    pub copying_blocks: u64,
    /// How often each table overflowed in earlier launches of the kernel.
    pub line_overflows: u32,
    pub word_overflows: u32,
}

impl Demand {
    /// Each makes a table four times as large, up to this many.
    pub const MOST_OVERFLOWS: u32 = 8;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub line_chunks: u64,
    pub word_chunks: u64,
    /// Room for the log of TMA copies.
    pub log_chunks: u64,
    pub direct_chunks: u64,
}

impl Geometry {
    pub const SMALLEST: Geometry = Geometry {
        line_chunks: FEWEST_CHUNKS,
        word_chunks: FEWEST_CHUNKS,
        log_chunks: 0,
        direct_chunks: 0,
    };
    /// A chunk's cells and its tag.
    pub const BYTES_PER_CHUNK: u64 = SA_CHUNK_BYTES as u64 + 8;
    pub const MOST_CHUNKS: u64 = (1 << SA_LINE_CHUNK_BITS) - 1;

    /// The tables and the log.
    pub fn for_demand(demand: Demand) -> Geometry {
        let banks = u64::from(demand.banks);
        // A large allocation is seldom touched from many banks.
        let used = |bytes: u64, covers: u64| {
            let chunks = bytes / covers + 2 * demand.allocations;
            let all_banks = chunks.saturating_mul(banks).min(FEW_CHUNKS);
            all_banks.max(chunks * banks.min(LIKELY_BANKS))
        };
        let grown = |chunks: u64, overflows: u32| {
            ((chunks + FEWEST_CHUNKS) << (2 * overflows.min(Demand::MOST_OVERFLOWS)))
                .min(Geometry::MOST_CHUNKS)
        };
        let affordable = (demand.held_bytes / LINE_CHUNK_COVERS)
            .clamp(*SPARE_WORD_CHUNKS.start(), *SPARE_WORD_CHUNKS.end());
        let spare = used(demand.bytes, WORD_CHUNK_COVERS)
            .min(affordable.max(demand.bytes / LINE_CHUNK_COVERS));
        let words = used(demand.scattered_bytes, WORD_CHUNK_COVERS).max(spare) * 4 / 3;
        // At a load of 4/9 the chunks of one allocation are all in the first place that they may be.
        // Memory in direct ranges comes here only when its words overflow, or its root was guessed wrongly.
        let lines = used(demand.bytes, LINE_CHUNK_COVERS);
        let in_direct_ranges = (demand.bytes_in_direct_ranges / LINE_CHUNK_COVERS).min(lines);
        let lines = (lines - in_direct_ranges) * 9 / 4 + in_direct_ranges * 5 / 4;
        let copies = demand.copying_blocks.saturating_mul(COPIES_PER_BLOCK);
        let log_bytes = copies.saturating_mul(size_of::<SaCopy>() as u64);
        Geometry {
            line_chunks: grown(lines, demand.line_overflows),
            word_chunks: grown(words, demand.word_overflows),
            log_chunks: log_bytes
                .div_ceil(SA_CHUNK_BYTES.into())
                .min(MOST_LOG_CHUNKS),
            direct_chunks: 0,
        }
    }

    /// The direct ranges follow the tables and the log.
    pub fn first_direct_chunk(self) -> u64 {
        self.line_chunks + self.word_chunks + self.log_chunks
    }

    pub fn chunks(self) -> u64 {
        self.first_direct_chunk() + self.direct_chunks
    }

    pub fn log_capacity(self) -> u64 {
        self.log_chunks * u64::from(SA_CHUNK_BYTES) / size_of::<SaCopy>() as u64
    }

    /// Gives up the direct ranges and the log first, which only save time, and then word cells: without them
    /// facts are coarse, but without line cells there are none.
    pub fn within(self, chunks: u64) -> Geometry {
        let for_words = (chunks / 16).max(FEWEST_CHUNKS).min(self.word_chunks);
        let line_chunks = self
            .line_chunks
            .min(chunks.saturating_sub(for_words))
            .max(1);
        let word_chunks = self
            .word_chunks
            .min(chunks.saturating_sub(line_chunks))
            .max(1);
        let log_chunks = self
            .log_chunks
            .min(chunks.saturating_sub(line_chunks + word_chunks));
        Geometry {
            line_chunks,
            word_chunks,
            log_chunks,
            direct_chunks: 0,
        }
    }

    /// The form that the hooks take.
    pub fn packed(self, counters: u32) -> u64 {
        let shift = u64::from(counter_shift(counters));
        self.word_chunks << 32 | shift << SA_LINE_CHUNK_BITS | self.line_chunks
    }
}

/// A launch's dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    /// All 1 without clusters.
    pub cluster: [u32; 3],
}

fn volume(dimensions: [u32; 3]) -> u64 {
    (dimensions.into_iter()).fold(1, |product: u64, size| product.saturating_mul(size.into()))
}

impl Grid {
    /// From the dimensions as a launch gives them, to those that run.
    pub fn with_fixed(self, fixed: FixedDimensions) -> Grid {
        let per_unit = if fixed.grid_counts_clusters {
            self.cluster
        } else {
            [1; 3]
        };
        Grid {
            blocks: [0, 1, 2].map(|axis| self.blocks[axis].saturating_mul(per_unit[axis])),
            threads: fixed.threads.unwrap_or(self.threads),
            cluster: self.cluster,
        }
    }

    /// Whether a launch may have given these dimensions for this grid.
    pub fn may_be_given_as(&self, blocks: [u32; 3], threads: [u32; 3]) -> bool {
        let clusters = [0, 1, 2].map(|axis| self.blocks[axis] / self.cluster[axis].max(1));
        [self.blocks, clusters].contains(&blocks) && [self.threads, [1; 3]].contains(&threads)
    }

    pub fn block_count(&self) -> u64 {
        volume(self.blocks)
    }

    pub fn threads_per_block(&self) -> u32 {
        u32::try_from(volume(self.threads)).unwrap_or(u32::MAX)
    }

    pub fn blocks_per_cluster(&self) -> u32 {
        u32::try_from(volume(self.cluster))
            .unwrap_or(u32::MAX)
            .max(1)
    }

    /// The form that the hooks take, or `None` if a cell's owner field cannot number these blocks.
    pub fn cluster_shape(&self) -> Option<u32> {
        let ranks = u64::from(self.blocks_per_cluster());
        if ranks == 1 {
            return (self.block_count() <= 1 << SA_BLOCK_BITS).then_some(0);
        }
        let [x, y, z] = self.cluster;
        (ranks <= 1 << SA_RANK_BITS && self.block_count() / ranks <= 1 << SA_CLUSTER_BITS)
            .then_some(x | y << 8 | z << 16)
    }

    /// How SASS callbacks number the clusters and ranks of a grid that has a [`Grid::cluster_shape`].
    pub fn axes(&self) -> [SaAxis; 3] {
        let (mut ranks, mut clusters) = (1u32, 1u32 << SA_RANK_BITS);
        [0, 1, 2].map(|axis| {
            let size = self.cluster[axis].max(1);
            let factors = SaAxis {
                reciprocal: (1u32 << 31).div_ceil(size),
                per_block: ranks,
                per_cluster: clusters.wrapping_sub(ranks.wrapping_mul(size)),
                unused: 0,
            };
            ranks = ranks.wrapping_mul(size);
            clusters = clusters.wrapping_mul(self.blocks[axis] / size);
            factors
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demand(bytes: u64, scattered_bytes: u64) -> Demand {
        Demand {
            allocations: 2,
            bytes,
            scattered_bytes,
            banks: 1,
            ..Demand::default()
        }
    }

    #[test]
    fn coalesced_memory_costs_under_a_quarter_of_itself() {
        for bytes in [256 << 20, 1 << 30, 60 << 30] {
            let shadow =
                Geometry::for_demand(demand(bytes, 0)).chunks() * Geometry::BYTES_PER_CHUNK;
            assert!(shadow < bytes / 4, "{shadow} for {bytes}");
        }
    }

    #[test]
    fn scattered_memory_gets_a_cell_for_every_word() {
        let geometry = Geometry::for_demand(demand(1 << 30, 1 << 29));
        assert!(geometry.word_chunks * WORD_CHUNK_COVERS > 1 << 29);
    }

    #[test]
    fn a_budget_takes_word_cells_before_line_cells() {
        let wanted = Geometry::for_demand(demand(1 << 30, 1 << 30));
        let cut = wanted.within(2 * wanted.line_chunks);
        assert_eq!(
            (cut.line_chunks, cut.word_chunks),
            (wanted.line_chunks, wanted.line_chunks)
        );
        assert_eq!(wanted.within(wanted.chunks()), wanted);
        assert_eq!(wanted.within(64).chunks(), 64);
    }

    #[test]
    fn the_axes_give_each_block_its_cluster_and_rank() {
        let grids = [
            ([15, 4, 6], [5, 1, 3]),
            ([2, 8, 4], [2, 4, 2]),
            ([7 << 20, 1, 1], [7, 1, 1]),
        ];
        for (blocks, cluster) in grids {
            let grid = Grid {
                blocks,
                threads: [1; 3],
                cluster,
            };
            let mut rng = fastrand::Rng::with_seed(1);
            let some = (0..1000).map(|_| blocks.map(|count| rng.u32(..count)));
            for block in some.chain([blocks.map(|count| count - 1)]) {
                let (mut number, mut own_cluster, mut rank) = (0u32, 0, 0);
                for (at, axis) in grid.axes().iter().enumerate().rev() {
                    let along = (u64::from(block[at]) * u64::from(axis.reciprocal)) >> 31;
                    let part = (along as u32).wrapping_mul(axis.per_cluster);
                    number = number
                        .wrapping_add(block[at] * axis.per_block)
                        .wrapping_add(part);
                    own_cluster =
                        own_cluster * (blocks[at] / cluster[at]) + block[at] / cluster[at];
                    rank = rank * cluster[at] + block[at] % cluster[at];
                }
                assert_eq!(
                    number,
                    own_cluster << SA_RANK_BITS | rank,
                    "{block:?} in {cluster:?}"
                );
            }
        }
    }

    #[test]
    fn a_grid_too_large_for_the_owner_field_is_refused() {
        let grid = |blocks, cluster| {
            Grid {
                blocks,
                threads: [1; 3],
                cluster,
            }
            .cluster_shape()
        };
        assert_eq!(grid([1 << 27, 1, 1], [1; 3]), Some(0));
        assert_eq!(grid([1 << 27, 2, 1], [1; 3]), None);
        assert_eq!(grid([1 << 20, 2, 1], [1, 2, 1]), Some(0x01_02_01));
        assert_eq!(grid([1 << 21, 2, 1], [1, 2, 1]), None);
        assert_eq!(grid([32, 1, 1], [32, 1, 1]), None);
    }
}
