//! Finds a kernel's image by its name. The static CUDA 11 runtime loads its images by no public call.

use super::image::{Image, ImageError};
use crate::sys::objects;
use parking_lot::Mutex;
use scope_advice_core::code::image::{self, Cubin};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

type Kernels = HashMap<String, Vec<Arc<Image>>>;

/// For each file and GPU architecture.
#[derive(Default)]
pub struct Index(Mutex<HashMap<(PathBuf, u32), Kernels>>);

fn kernels_in(path: &Path, arch: u32) -> Option<Kernels> {
    let file = objects::map(path).ok()?;
    let mut kernels = Kernels::new();
    for fatbin in image::fatbins_in(&file).ok()? {
        let image = Arc::new(Image::of_bytes(fatbin, path));
        let Ok(unpacked) = image.unpack(arch) else {
            continue;
        };
        let mut add = |name: &str| kernels.entry(name.into()).or_default().push(image.clone());
        for cubin in unpacked.code.cubins().flat_map(Cubin::parse) {
            cubin.kernels().for_each(|kernel| add(kernel.name));
        }
        if unpacked.code.cubin().is_none() {
            let modules = unpacked.modules().iter();
            modules.flat_map(|it| it.kernel_names()).for_each(add);
        }
    }
    Some(kernels)
}

impl Index {
    /// Looks in the files whose code led to this launch, innermost first.
    pub fn find(&self, kernel: &str, arch: u32) -> Result<Arc<Image>, ImageError> {
        let mut files = self.0.lock();
        for (path, _) in objects::call_stack() {
            let kernels = files
                .entry((path, arch))
                .or_insert_with_key(|(path, _)| kernels_in(path, arch).unwrap_or_default());
            match kernels.get(kernel).map(Vec::as_slice) {
                Some([only]) => return Ok(only.clone()),
                Some(_) => return Err(ImageError::Ambiguous),
                None => {}
            }
        }
        Err(ImageError::NotSeen)
    }
}
