//! One of the program's kernels, as one context has it.

use super::image::Origin;
use crate::sys::driver::{self, Context, Function, Idle, Module};
use parking_lot::Mutex;
use std::sync::OnceLock;

pub struct Original {
    context: Context,
    pub handle: Function,
    /// The handle is a `CUkernel`, which has a function in each context.
    is_kernel: bool,
    /// The module or library that it was loaded with.
    pub owner: usize,
    loaded: OnceLock<driver::Result<(Function, Module)>>,
    /// With the epoch of attributes in which it was asked for.
    required_cluster: Mutex<Option<(u64, [u32; 3])>>,
}

impl Original {
    pub fn new(context: Context, handle: Function, origin: &Origin) -> Original {
        Original {
            context,
            handle,
            is_kernel: origin.is_kernel,
            owner: origin.owner,
            loaded: OnceLock::new(),
            required_cluster: Mutex::default(),
        }
    }

    /// The first call may load it, as its launch would.
    pub fn loaded(&self) -> driver::Result<(Function, Module)> {
        *self.loaded.get_or_init(|| {
            let _current = self.context.enter();
            let function = match self.is_kernel {
                true => self.handle.of_kernel()?,
                false => self.handle,
            };
            Ok((function, function.module()?))
        })
    }

    /// The address and size of one of its module's variables. Asking may load the module.
    pub fn variable(&self, name: &str, _: &Idle) -> Option<(u64, u64)> {
        let managed = |_| driver::managed_variable(self.owner, name);
        self.loaded().ok()?.1.variable(name).or_else(managed).ok()
    }

    pub fn known_module(&self) -> Option<Module> {
        Some(self.loaded.get()?.ok()?.1)
    }

    /// All 1 if the kernel asks for none.
    pub fn required_cluster(&self, attribute_epoch: u64) -> [u32; 3] {
        let mut known = self.required_cluster.lock();
        known.take_if(|(then, _)| *then != attribute_epoch);
        let ask = || {
            self.loaded()
                .map_or([1; 3], |(function, _)| function.required_cluster())
        };
        known.get_or_insert_with(|| (attribute_epoch, ask())).1
    }
}
