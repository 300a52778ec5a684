//! Which orderings an operation must keep in one scenario. `safe` has the rules of safe advice.

pub mod early_reads;
pub mod hopper;
pub mod need;
pub mod paper;
pub mod premise;
mod protocols;
pub mod query;
pub mod races;
mod review;
mod safe;
