//! Flags that follow a protocol, under which release and acquire give all that `sc` would.
//! `docs/rules.md` says why, under "Protocols".
//!
//! All is asked of the program as it was written. Advice keeps the releases and acquires that it finds.

mod conflicts;
mod counters;
mod fenced;
mod locks;
mod recognizer;
mod stale;
mod statuses;

pub use conflicts::Conflicts;
