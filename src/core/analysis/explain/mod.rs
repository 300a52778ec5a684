//! From solutions to verdicts, with their witnesses and sentences.

mod premises;
pub mod verdicts;
mod witness;
mod wording;
