//! Everything in scope-advice that needs no GPU: reading code, the recording, the rules and the reports.
#![forbid(unsafe_code)]

pub mod analysis;
pub mod code;
pub mod config;
mod control_dependence;
pub mod fix;
pub mod model;
mod reachability;
pub mod recording;
pub mod report;
pub mod shadow;
pub mod trace;
pub mod verify;
