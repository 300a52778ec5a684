//! The host's side of the shadow: how large to make it, and what the GPU sends back.

mod allocations;
#[allow(non_camel_case_types, clippy::all)]
#[rustfmt::skip]
pub mod layout;
mod direct;
mod instructions;
mod readers;
mod result;
mod sizing;
mod strong_words;

pub use allocations::{Allocations, Backing, Region};
pub use direct::{DirectRanges, Wish};
pub use instructions::{Entries, Entry, InstructionTable};
pub use readers::Readers;
pub use result::{LaunchResult, RawGroup, merge_groups};
pub use sizing::{Demand, FixedDimensions, Geometry, Grid, banks, counter_shift};
pub use strong_words::{StrongCode, StrongWords, fenced_triggers};
