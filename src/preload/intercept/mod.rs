//! What we do for each of the program's driver calls.

pub mod graphs;
pub mod launch;
pub mod memory;
pub mod modules;
mod repeat;
pub mod streams;
pub mod transfers;
mod tuning;
pub mod waits;
