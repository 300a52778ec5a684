//! From solutions to verdicts, with their witnesses and sentences.

mod hopper;
mod moves;
mod premises;
mod sums;
pub mod verdicts;
mod witness;
mod wording;
