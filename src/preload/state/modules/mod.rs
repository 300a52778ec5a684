//! Follows the program's modules and kernel handles back to the images that they were loaded from.

mod image;
mod original;
mod search;

pub use image::{Image, ImageError, Origin, Source};
pub use original::Original;

use crate::sys::driver::{self, Function};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use scope_advice_core::code::reader::Reader;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A large library's modules unpack to gigabytes in all, so only the latest are kept.
const RECENT_IMAGES: usize = 8;

type ForArch = (Arc<Image>, u32, Arc<Reader>);

#[derive(Default)]
pub struct Modules {
    handles: Mutex<FxHashMap<usize, Origin>>,
    recent: Mutex<VecDeque<ForArch>>,
    by_name: search::Index,
    /// Counts the program's changes to function attributes.
    attribute_epoch: AtomicU64,
    /// `CUfunc_cache` values, which the driver cannot read back. They decide what else fits on a
    /// multiprocessor. By the kernel's name, as it has other handles in each context.
    pub cache_configs: Mutex<FxHashMap<String, u32>>,
}

impl Modules {
    pub fn attribute_epoch(&self) -> u64 {
        self.attribute_epoch.load(Relaxed)
    }

    pub fn note_attribute_change(&self) {
        self.attribute_epoch.fetch_add(1, Relaxed);
    }

    /// Gives our kernel all that the program has set on the original.
    pub fn follow(&self, ours: Function, original: Function, name: &str) -> driver::Result<()> {
        ours.follow(original)?;
        let config = self.cache_configs.lock().get(name).copied();
        config.map_or(Ok(()), |config| ours.set_cache_config(config))
    }

    pub fn knows(&self, handle: usize) -> bool {
        self.handles.lock().contains_key(&handle)
    }

    /// Those of the modules and libraries that are loaded.
    pub fn images(&self) -> Vec<Arc<Image>> {
        let handles = self.handles.lock();
        let owners = handles.iter().filter(|(handle, it)| it.owner == **handle);
        owners.filter_map(|(_, it)| it.image.clone().ok()).collect()
    }

    pub fn get(&self, handle: usize) -> Option<Origin> {
        self.handles.lock().get(&handle).cloned()
    }

    pub fn add(&self, owner: usize, image: Result<Image, ImageError>) {
        let origin = Origin {
            image: image.map(Arc::new),
            owner,
            name: None,
            is_kernel: false,
        };
        self.handles.lock().insert(owner, origin);
    }

    /// The driver has found a kernel by its name in a module or a library.
    pub fn add_named(&self, handle: usize, parent: usize, name: String, is_kernel: bool) {
        let mut handles = self.handles.lock();
        match handles.get(&parent).cloned() {
            Some(mut origin) => {
                origin.name = Some(name);
                origin.is_kernel = is_kernel;
                handles.insert(handle, origin)
            }
            None => handles.remove(&handle),
        };
    }

    /// A library's module, or a kernel's function.
    pub fn add_derived(&self, handle: usize, parent: usize) {
        if let Some(mut origin) = self.get(parent) {
            origin.is_kernel = false;
            self.handles.lock().insert(handle, origin);
        }
    }

    pub fn remove(&self, owner: usize) {
        self.handles.lock().retain(|_, it| it.owner != owner);
    }

    /// Asks the driver about a handle that we did not see made, and failing that goes by its name.
    pub fn origin(&self, handle: usize, arch: u32) -> Origin {
        let known = self.get(handle);
        let (name, owner, is_kernel) = match &known {
            Some(origin @ Origin { name: Some(_), .. }) => return origin.clone(),
            _ => match (Function(handle).module(), Function(handle).kernel_origin()) {
                (Ok(module), _) => (Function(handle).name().ok(), module.0, false),
                (_, Ok((name, library))) => (Some(name), library, true),
                _ => (None, 0, false),
            },
        };
        let (image, owner) = match (known.or_else(|| self.get(owner)), &name) {
            (Some(origin), _) => (origin.image, origin.owner),
            (None, Some(kernel)) => (self.by_name.find(kernel, arch), owner),
            (None, None) => (Err(ImageError::Unnamed), owner),
        };
        Origin {
            image,
            owner,
            name,
            is_kernel,
        }
    }

    /// With what a GPU of this architecture runs of it.
    pub fn unpack(
        &self,
        origin: &Origin,
        arch: u32,
    ) -> Result<(Arc<Image>, Arc<Reader>), ImageError> {
        let image = origin.image.clone()?;
        let mut recent = self.recent.lock();
        let known = recent
            .iter()
            .position(|(other, other_arch, _)| Arc::ptr_eq(other, &image) && *other_arch == arch);
        let reader = match known.and_then(|index| recent.remove(index)) {
            Some((_, _, reader)) => reader,
            None => Arc::new(image.unpack(arch)?),
        };
        recent.push_front((image.clone(), arch, reader.clone()));
        recent.truncate(RECENT_IMAGES);
        Ok((image, reader))
    }
}
