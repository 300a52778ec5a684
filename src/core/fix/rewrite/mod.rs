//! Turns advice into edits of the user's source, in the language that the source is written in.
//!
//! An edit never gives less than was advised. It gives more only where the language has no exact
//! form, and then says so. A call is edited only if it is certain to have compiled to the
//! advised operation; otherwise the line is refused, with the reason.
//!
//! The source is read as tokens and brackets, not as a syntax tree. Without a preprocessor, a C++
//! grammar fails on just the lines that need care: an execution space in a macro or under an `#if`,
//! a brace that each `#if` arm opens, a macro in an `asm` string.

mod atomics;
mod call;
mod cluster_sync;
mod code;
mod cuda_ptx;
mod declaration;
mod directive;
mod expression;
mod fence;
mod find;
mod fix;
mod guard;
mod host;
mod inline_ptx;
mod intrinsic;
mod libcu;
mod line;
mod moves;
mod names;
mod nv_atomic;
mod operands;
mod operation;
mod operator;
mod presence;
mod scope_in_type;
mod seq_cst;
mod source;
mod statement;
mod text_edit;
mod triton;

pub use code::Language;
pub use declaration::{Definitions, is_among};
pub use find::locate;
pub use fix::{Fix, Hunk};
pub use line::fix;
pub use names::hint;
pub use operation::{Operation, Operations, Via, operations};
pub use presence::{may_hold, may_return};
pub use source::{Program, Source};
pub use text_edit::{TextEdit, apply, in_order};
pub use triton::may_have_atomic;
