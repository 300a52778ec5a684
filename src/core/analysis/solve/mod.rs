//! Applies the rules to each operation, in every scenario that it must suit.

mod cost;
pub mod evidence;
pub mod moves;
pub mod solver;
