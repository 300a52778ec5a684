//! Records a launch: `sa_begin`, the instrumented kernel, `sa_sweep` and `sa_publish`, all in the launch's
//! own stream.
//!
//! Recorded launches take turns, so a context has one arena; only a graph's branches divide it. Results come back through a ring in
//! host memory, and no launch waits for its own.

mod arena;
mod capacity;
mod facts;
mod footprint;
mod kernel;
pub mod machine_code;
mod pending;
mod plan;
mod recorder;
pub mod regions;
mod results;
mod ring;
mod tracer;

pub use arena::{Arena, Arenas};
pub use footprint::{Footprint, Inputs, written_allocations};
pub use kernel::{Blocker, KernelInfo};
pub use pending::ADDED_ENTRIES;
pub use plan::Plan;
pub use recorder::Recorder;
pub use results::ResultQueue;
