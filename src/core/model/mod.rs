//! The data that the recorder, the analysis and the reports share.

mod edit;
mod facts;
mod findings;
mod graph;
mod idiom;
mod measured;
mod memory_model;
mod op;
mod partner;
mod qualifiers;
mod run;
mod selection;
mod shared_address;
mod word_use;

pub use edit::*;
pub use facts::*;
pub use findings::*;
pub use graph::*;
pub use idiom::*;
pub use measured::*;
pub use memory_model::*;
pub use op::*;
pub use partner::*;
pub use run::*;
pub use selection::*;
pub use shared_address::*;
pub use word_use::*;
