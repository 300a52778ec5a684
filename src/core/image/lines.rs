//! A cubin's line tables.

pub struct SourceLines;
