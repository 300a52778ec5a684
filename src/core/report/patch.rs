//! The advice as a unified diff.

use super::Report;
use crate::model::Place;
use std::fmt;
use std::path::Path;

#[derive(Debug, Default)]
pub struct Patch {
    /// Bytes, as a source file need not be UTF-8.
    pub diff: Vec<u8>,
    pub left_alone: Vec<LeftAlone>,
}

/// Advice that the diff does not carry out in full.
#[derive(Debug)]
pub struct LeftAlone {
    pub place: Place,
    pub reason: String,
}

impl fmt::Display for LeftAlone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.place, self.reason)
    }
}

pub fn make(_report: &Report, _include_review: bool, _root: &Path) -> Patch {
    Patch::default()
}
