//! How a launch's cells are shared out between direct ranges and tables.

use scope_advice_core::shadow::{Allocations, Demand, DirectRanges, Geometry, Region, Wish};

/// Where addresses cannot be traced, this much of the program's memory gets word cells at first.
const UNTRACED_SCATTERED_BYTES: u64 = 256 << 20;
/// SASS callbacks go through the direct ranges one by one, so allocations this near share one.
const SASS_DIRECT_GAP: u64 = 2 << 20;

/// An allocation that the launch marks.
pub struct Marked<'a> {
    pub region: &'a Region,
    pub scattered: bool,
    /// The banks in which it should have direct ranges.
    pub banks: Vec<u32>,
}

/// The memory that accesses may touch whose addresses lead back to no allocation.
pub struct Untraced<'a> {
    pub all: &'a Allocations,
    /// What the roots name, unless some access could go anywhere.
    pub except_bytes: u64,
}

pub struct Capacity {
    pub direct_ranges: DirectRanges,
    pub wanted: Geometry,
    /// For an arena that is too small for `wanted`.
    without_direct_ranges: Geometry,
}

impl Marked<'_> {
    fn wishes(&self) -> impl Iterator<Item = Wish> {
        self.banks.iter().map(|&bank| Wish {
            span: self.region.span(),
            bank,
            words: self.scattered,
        })
    }

    pub fn is_all_in(&self, direct_ranges: &DirectRanges) -> bool {
        let has_direct_range =
            |&bank: &u32| direct_ranges.holding(self.region.base, bank).is_some();
        !self.banks.is_empty() && self.banks.iter().all(has_direct_range)
    }
}

impl Capacity {
    /// For a launch that marks no cell.
    pub fn least() -> Capacity {
        Capacity::new(DirectRanges::default(), |_| Geometry::SMALLEST)
    }

    fn new(direct_ranges: DirectRanges, geometry: impl Fn(&DirectRanges) -> Geometry) -> Capacity {
        Capacity {
            wanted: Geometry {
                direct_chunks: direct_ranges.chunks,
                ..geometry(&direct_ranges)
            },
            without_direct_ranges: geometry(&DirectRanges::default()),
            direct_ranges,
        }
    }

    pub fn for_replacement(
        demand: Demand,
        marked: &[Marked],
        untraced: Option<Untraced>,
    ) -> Capacity {
        let wishes = marked.iter().flat_map(Marked::wishes).collect();
        Capacity::new(DirectRanges::new(wishes, 0), |direct_ranges| {
            let mut demand = demand;
            for used in marked {
                demand.allocations += 1;
                demand.bytes += used.region.bytes;
                if used.is_all_in(direct_ranges) {
                    demand.bytes_in_direct_ranges += used.region.bytes;
                } else if used.scattered {
                    demand.scattered_bytes += used.region.bytes;
                }
            }
            Geometry::for_demand(untraced.as_ref().map_or(demand, |it| it.added_to(demand)))
        })
    }

    /// Any of `likely` may be touched in any way. The smallest get word cells.
    pub fn for_sass(demand: Demand, mut likely: Vec<&Region>, all: &Allocations) -> Capacity {
        likely.sort_by_key(|region| region.bytes);
        let wishes = likely.iter().scan(0, |bytes, region| {
            *bytes += region.bytes;
            Some(Wish {
                span: region.span(),
                bank: 0,
                words: *bytes <= UNTRACED_SCATTERED_BYTES,
            })
        });
        let direct_ranges = DirectRanges::new(wishes.collect(), SASS_DIRECT_GAP);
        let untraced = Untraced {
            all,
            except_bytes: 0,
        };
        let demand = untraced.added_to(demand);
        Capacity::new(direct_ranges, |direct_ranges| {
            let has_words =
                |it: &&&Region| demand.banks == 1 && direct_ranges.has_words(it.base, 0);
            let with_words: u64 = likely.iter().filter(has_words).map(|it| it.bytes).sum();
            let without_words = all.bytes().saturating_sub(with_words);
            Geometry::for_demand(Demand {
                scattered_bytes: demand.scattered_bytes.min(without_words),
                ..demand
            })
        })
    }

    /// What the launch gets of an arena with this many chunks.
    pub fn fit(&mut self, chunks: u64) -> Geometry {
        if self.wanted.chunks() > chunks {
            (self.direct_ranges, self.wanted) =
                (DirectRanges::default(), self.without_direct_ranges);
            return self.wanted.within(chunks);
        }
        self.wanted
    }
}

impl Untraced<'_> {
    fn added_to(&self, demand: Demand) -> Demand {
        let scattered = self.all.bytes().saturating_sub(self.except_bytes);
        Demand {
            allocations: demand.allocations.max(self.all.count()),
            bytes: demand.bytes.max(self.all.bytes()),
            scattered_bytes: (demand.scattered_bytes + scattered.min(UNTRACED_SCATTERED_BYTES))
                .min(demand.scattered_bytes.max(self.all.bytes())),
            ..demand
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arena_that_is_too_small_costs_the_direct_ranges_and_leaves_the_tables_all_it_has() {
        let capacity = || {
            let span = 1 << 30..2 << 30;
            let direct_ranges = DirectRanges::new(
                vec![Wish {
                    span,
                    bank: 0,
                    words: false,
                }],
                0,
            );
            Capacity::new(direct_ranges, |direct_ranges| {
                let bytes = 1 << 30;
                Geometry::for_demand(Demand {
                    banks: 1,
                    allocations: 1,
                    bytes,
                    bytes_in_direct_ranges: if direct_ranges.all.is_empty() {
                        0
                    } else {
                        bytes
                    },
                    ..Demand::default()
                })
            })
        };
        let (mut ample, mut short) = (capacity(), capacity());
        let wanted = ample.wanted;
        assert_eq!(
            (ample.fit(wanted.chunks()), ample.direct_ranges.all.len()),
            (wanted, 1)
        );
        let cut = short.fit(wanted.chunks() - 1);
        assert_eq!((cut.direct_chunks, short.direct_ranges.all.len()), (0, 0));
        assert!(cut.chunks() < wanted.chunks() && cut.line_chunks > wanted.line_chunks);
    }
}
