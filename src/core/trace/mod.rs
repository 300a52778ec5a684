//! Traces: the events that the GPU streams to the host, folded into facts or written as timelines.

mod fold;
mod threads;
mod timeline;

pub use fold::{Fold, Touch};
pub use threads::{FencedWords, Roles, Threads};
pub use timeline::{Timeline, TracedKernel};
