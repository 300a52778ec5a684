//! The readers of containers and machine code, against what NVIDIA's compilers really produce.

mod advice;
mod compile_options;
#[path = "../compilers/mod.rs"]
mod compilers;
mod containers;
mod copies;
mod damage;
mod dependences;
mod embedded;
mod executions;
mod host_lines;
mod line_tables;
mod lowering;
mod machine_code;
mod newest_toolkit;
mod pointer_calls;
mod toolchain;
mod traits;
#[path = "../compilers/units.rs"]
mod units;
