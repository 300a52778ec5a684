//! From PTX text to a kernel's site graph, its instrumented kernel and its rewrite.
//!
//! The reader parses what bears on memory and control flow, and passes the rest through. It errs
//! towards more paths and wider address spaces, and what it does not understand becomes an opaque site.
//!
//! Each pass imports only from those before it:
//!
//! | pass | gives |
//! |---|---|
//! | `syntax` | modules, functions and statements |
//! | `isa` | what each instruction does to memory and to control flow |
//! | `dataflow` | a kernel with its calls expanded, and the values of its registers |
//! | `idioms` | its spins, the locks that it holds, and what it stores before a flag |
//! | `graph`, `roots`, `kernel` | its site graph, and the allocations that it may touch |
//! | `extract` | a module that holds this kernel alone |
//! | `dependents` | what a dependent launch reads before it waits |
//! | `instrument`, `rewrite` | that module with the recorder's hooks, or with advice applied |

mod dataflow;
pub mod dependents;
mod error;
mod extract;
mod graph;
mod idioms;
pub mod instrument;
mod isa;
mod kernel;
mod limits;
mod replacement;
pub mod rewrite;
mod roots;
mod scan;
mod syntax;
mod variables;

pub use error::Error;
pub(crate) use isa::{order_named, scope_named, semantics_or};
pub use kernel::{KernelCode, Parameter};
pub use replacement::Replacement;
pub use roots::{Root, RootSource};
pub use syntax::Module;
pub use variables::{VARIABLE_TABLE, Variable};
