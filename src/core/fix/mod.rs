//! From advice to changes of the user's source: the edits for one line, and diffs of whole files.
//!
//! It errs towards leaving a line alone, and then gives a [`Shortfall`] that says why.

mod diff;
mod file;
mod outdated;
mod owner;
pub mod rewrite;
mod shortfall;
mod sources;
mod stale;

pub use diff::Diff;
pub use outdated::outdated_lines;
pub use shortfall::Shortfall;
pub use sources::Sources;
pub use stale::stale_files;
