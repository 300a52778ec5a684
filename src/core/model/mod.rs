//! The data that the recorder, the analysis and the reports share.

mod facts;
mod findings;
mod graph;
mod idiom;
mod memory_model;
mod op;
mod qualifiers;
mod run;
mod selection;

pub use facts::*;
pub use findings::*;
pub use graph::*;
pub use idiom::*;
pub use memory_model::*;
pub use op::*;
pub use run::*;
pub use selection::*;
