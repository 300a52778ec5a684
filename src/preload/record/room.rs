//! How a launch's cells are shared out between strips and tables.

use scope_advice_core::shadow::{Allocations, Demand, Geometry, Region, Strips, Wish};

/// Where addresses cannot be traced, this much of the program's memory gets word cells at first.
const UNTRACED_SCATTERED_BYTES: u64 = 256 << 20;
/// SASS callbacks go through the strips one by one, so allocations this near share one.
const SASS_STRIP_GAP: u64 = 2 << 20;

/// An allocation that the launch marks.
pub struct Marked<'a> {
    pub region: &'a Region,
    pub scattered: bool,
    /// The planes in which it should have strips.
    pub planes: Vec<u32>,
    /// Some access to it goes to the tables even so.
    pub in_tables: bool,
}

pub struct Room {
    pub strips: Strips,
    pub wanted: Geometry,
    /// For an arena that is too small for `wanted`.
    without_strips: Geometry,
}

impl Marked<'_> {
    fn wishes(&self) -> impl Iterator<Item = Wish> {
        self.planes.iter().map(|&plane| Wish {
            span: self.region.span(),
            plane,
            words: self.scattered,
        })
    }

    pub fn is_all_in(&self, strips: &Strips) -> bool {
        let has_strip = |&plane: &u32| strips.holding(self.region.base, plane).is_some();
        !self.in_tables && !self.planes.is_empty() && self.planes.iter().all(has_strip)
    }
}

impl Room {
    /// For a launch that marks no cell.
    pub fn least() -> Room {
        Room::new(Strips::default(), |_| Geometry::SMALLEST)
    }

    fn new(strips: Strips, geometry: impl Fn(&Strips) -> Geometry) -> Room {
        Room {
            wanted: Geometry {
                strip_chunks: strips.chunks,
                ..geometry(&strips)
            },
            without_strips: geometry(&Strips::default()),
            strips,
        }
    }

    /// `untraced` is all of the program's memory, if the twin may touch more than `marked`.
    pub fn for_twin(demand: Demand, marked: &[Marked], untraced: Option<&Allocations>) -> Room {
        let wishes = marked.iter().flat_map(Marked::wishes).collect();
        Room::new(Strips::new(wishes, 0), |strips| {
            let mut demand = demand;
            for used in marked {
                demand.allocations += 1;
                demand.bytes += used.region.bytes;
                if used.is_all_in(strips) {
                    demand.bytes_in_strips += used.region.bytes;
                } else if used.scattered {
                    demand.scattered_bytes += used.region.bytes;
                }
            }
            Geometry::for_demand(untraced.map_or(demand, |all| with_all(demand, all)))
        })
    }

    /// Any of `likely` may be touched in any way. The smallest get word cells.
    pub fn for_sass(demand: Demand, mut likely: Vec<&Region>, all: &Allocations) -> Room {
        likely.sort_by_key(|region| region.bytes);
        let wishes = likely.iter().scan(0, |bytes, region| {
            *bytes += region.bytes;
            Some(Wish {
                span: region.span(),
                plane: 0,
                words: *bytes <= UNTRACED_SCATTERED_BYTES,
            })
        });
        Room::new(Strips::new(wishes.collect(), SASS_STRIP_GAP), |strips| {
            let mut demand = with_all(demand, all);
            let has_words =
                |region: &&&Region| demand.planes == 1 && strips.has_words(region.base, 0);
            let with_words: u64 = likely
                .iter()
                .filter(has_words)
                .map(|region| region.bytes)
                .sum();
            demand.scattered_bytes =
                (demand.scattered_bytes).min(all.bytes().saturating_sub(with_words));
            Geometry::for_demand(demand)
        })
    }

    /// What the launch gets of an arena with this many chunks.
    pub fn fit(&mut self, chunks: u64) -> Geometry {
        if self.wanted.chunks() > chunks {
            (self.strips, self.wanted) = (Strips::default(), self.without_strips);
            return self.wanted.within(chunks);
        }
        self.wanted
    }
}

fn with_all(demand: Demand, all: &Allocations) -> Demand {
    Demand {
        allocations: demand.allocations.max(all.count()),
        bytes: demand.bytes.max(all.bytes()),
        scattered_bytes: (demand.scattered_bytes).max(all.bytes().min(UNTRACED_SCATTERED_BYTES)),
        ..demand
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arena_that_is_too_small_costs_the_strips_and_leaves_the_tables_all_it_has() {
        let room = || {
            let span = 1 << 30..2 << 30;
            let strips = Strips::new(
                vec![Wish {
                    span,
                    plane: 0,
                    words: false,
                }],
                0,
            );
            Room::new(strips, |strips| {
                let bytes = 1 << 30;
                Geometry::for_demand(Demand {
                    planes: 1,
                    allocations: 1,
                    bytes,
                    bytes_in_strips: if strips.all.is_empty() { 0 } else { bytes },
                    ..Demand::default()
                })
            })
        };
        let (mut ample, mut short) = (room(), room());
        let wanted = ample.wanted;
        assert_eq!(
            (ample.fit(wanted.chunks()), ample.strips.all.len()),
            (wanted, 1)
        );
        let cut = short.fit(wanted.chunks() - 1);
        assert_eq!((cut.strip_chunks, short.strips.all.len()), (0, 0));
        assert!(cut.chunks() < wanted.chunks() && cut.line_chunks > wanted.line_chunks);
    }
}
