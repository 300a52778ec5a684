//! From a program's binaries to site graphs with source lines, and to instrumented kernels.

pub mod classes;
pub mod copies;
pub mod image;
pub mod ptx;
pub mod reader;
pub mod sass;
pub mod source;
pub mod traits;
