//! What the rules look at: each kernel's happens-before graph, the words that its sites share, and
//! searches of that graph.

pub mod causality;
pub mod flags;
pub mod flow;
pub mod footprint;
pub mod idle;
pub mod landings;
pub mod operations;
pub mod scenario;
pub mod search;
pub mod sharing;
pub mod threads;
mod unseen;
pub mod variation;
