//! PTX text as modules, functions and statements, with their names resolved.

mod body;
mod declaration;
mod instruction;
mod lines;
mod module;
mod statement;
mod symbols;
pub mod text;

pub use body::Body;
pub use declaration::{Declaration, StateSpace, read_parameters, type_bits, vector_length};
pub use instruction::{Guard, Instruction, Operand};
pub use module::{Function, Module};
pub use statement::Statement;
pub use symbols::{Symbol, SymbolId, SymbolKind};
