//! From solutions to verdicts, with their witnesses and sentences.

mod hopper;
mod moves;
mod premises;
pub mod verdicts;
mod witness;
mod wording;
