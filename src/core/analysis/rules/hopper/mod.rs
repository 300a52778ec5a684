//! The rules for mbarriers, the cluster barrier and proxy fences. Such an operation is needed where two
//! conflicting accesses lie on a path through it. No ordinary fence subsumes it, so this advice holds
//! whatever becomes of those.

pub mod barriers;
pub mod proxies;
mod sides;

pub use sides::Hopper;
