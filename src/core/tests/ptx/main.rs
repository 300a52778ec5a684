//! The PTX reader, the instrumented kernel and the rewrite. These tests need `nvcc` and `ptxas` on the PATH.

mod blackwell;
#[path = "../compilers/mod.rs"]
mod compilers;
mod convergence;
mod dependences;
mod dependents;
mod execution;
mod graph;
mod idioms;
mod instructions;
mod instrument;
mod limits;
mod operands;
mod programs;
mod races;
mod readers;
mod rewrite;
mod support;
mod syntax;
#[path = "../compilers/units.rs"]
mod units;
mod waits;
