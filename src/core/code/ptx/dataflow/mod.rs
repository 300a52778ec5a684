//! A kernel with its calls expanded, and what is known of the value in each register.

pub mod constants;
pub mod def_use;
mod lanes;
mod program;
mod tracing;
mod value;

pub use constants::{Constant, Constants};
pub use def_use::Definition;
pub use program::{Callee, Point, Program, Reach, Routine, arguments};
pub use tracing::Traces;
pub use value::{Base, Exact, Value};
