//! The two ways to instrument a kernel, through PTX and through SASS, and what both do for a launch.

mod ahead;
mod copies;
mod dependents;
mod disassembler;
mod jobs;
mod kernel;
mod kernels;
mod launch;
mod occupancy;
mod pointer_calls;
mod ptx;
mod reader;
mod sass;
mod version;

pub use dependents::{Chain, LONGEST_CHAIN};
pub use kernel::{LoadedKernel, Method, SyncKernel};
pub use kernels::Kernels;
pub use launch::{Code, PreparedLaunch, Steps};
pub use occupancy::Headroom;
pub use sass::{lift_patches, pin_module};
pub use version::load_version;
