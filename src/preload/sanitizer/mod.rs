//! NVIDIA's Compute Sanitizer API, which patches the machine code of kernels that have no PTX.

#[allow(non_camel_case_types, non_snake_case, non_upper_case_globals, dead_code, unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
mod bindings;
mod exit_handlers;
mod library;
mod patches;

pub use library::{Callbacks, Error, Library};
pub use patches::{PatchError, Patches};

use std::sync::OnceLock;

/// The process's one subscription.
#[derive(Default)]
pub struct Sanitizer(OnceLock<Result<Library, Error>>);

impl Sanitizer {
    /// The first call subscribes. Made before the driver starts, it learns of every context and module.
    pub fn library(&self) -> Result<&Library, &Error> {
        self.0.get_or_init(Library::subscribe).as_ref()
    }

    pub fn is_subscribed(&self) -> bool {
        self.0.get().is_some_and(Result::is_ok)
    }
}
