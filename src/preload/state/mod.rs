//! The program's contexts, streams and modules, and how to wait for them without hanging it.

pub mod clocks;
mod contexts;
mod idle;
pub mod modules;
mod pollers;
mod program;
mod queue;
pub mod reclaim;
mod shadow;
mod snapshot;
mod stopwatch;
mod streams;
mod turn;

pub use contexts::ContextState;
pub use idle::{Waiter, collect_results};
pub use pollers::Poller;
pub use program::Program;
pub use shadow::make_ready;
pub use snapshot::Snapshot;
pub use stopwatch::Marks;
pub use streams::{Content, TrackedStream};
