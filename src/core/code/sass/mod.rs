//! From machine code to a site graph, for kernels that come without PTX.
//!
//! Machine code says less than PTX did. Where the cubin carries its PTX, that settles each doubt.
//! Otherwise the reading is the one that gives less advice: `docs/sass.md` lists them. An opcode that
//! is not known is [`crate::model::Op::Opaque`].

mod cache_options;
mod control;
mod dependences;
mod disassembler;
mod divergence;
mod executions;
mod graph;
mod hint;
mod limits;
mod listing;
mod numbering;
mod opcodes;
mod operands;
mod routine;
mod scan;
mod sequences;
mod stretches;
mod sums;
mod values;

pub use cache_options::hides_cache_option;
pub use disassembler::Disassembler;
pub use executions::{counted_sites, infer_executions, unseen_classes};
pub use limits::{Error, INSTRUCTION_BYTES, MAX_KERNEL_BYTES, MAX_SITES, OLDEST_ARCH};
pub use numbering::Numbering;
pub use scan::{may_synchronize, reads_constants, synchronizing_kernels, traits};

use limits::{MAX_DEPENDENCES, MAX_EXPANDED_INSTRUCTIONS, parse};
