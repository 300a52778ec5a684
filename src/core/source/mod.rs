//! Source locations and source text.
