//! Source locations: whose file a line is in, its text, the host line of a launch, and readable names.

mod escapes;
mod hoists;
mod host;
mod inlining;
mod library;
mod names;
mod text;

pub(crate) use escapes::{escape, unescape};
pub(crate) use hoists::Hoists;
pub use host::host_line;
pub use inlining::CallChain;
pub(crate) use inlining::{Call, Coordinates, Positions};
pub(crate) use library::{
    call_chains, is_atomic_header, is_barrier_header, is_intrinsic_header, is_semaphore_header,
};
pub use library::{call_path, components, is_library, user_frame, user_lines};
pub use names::{demangle, demangle_short};
pub use text::{MAX_SOURCE_BYTES, collect, decode, read_text, sha256_hex};
