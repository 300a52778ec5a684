//! The bytes that a module was loaded from, kept until a kernel of it is launched.

use crate::sys::arguments::{ImageAddress, Name};
use crate::sys::objects;
use scope_advice_core::code::image::{self, Code};
use scope_advice_core::code::reader::Reader;
use std::ffi::{CStr, OsStr, c_char};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub enum Source {
    File(Name),
    Memory(ImageAddress),
}

/// Why a kernel's code is not at hand.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ImageError {
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, Arc<std::io::Error>),
    #[error(transparent)]
    Format(#[from] image::Error),
    #[error("the library that held it was closed")]
    Closed,
    #[error("the driver does not name it")]
    Unnamed,
    #[error("several modules have a kernel of its name")]
    Ambiguous,
    #[error("its module was not seen being loaded")]
    NotSeen,
}

/// What a module, library, kernel or function handle stands for.
#[derive(Clone)]
pub struct Origin {
    pub image: Result<Arc<Image>, ImageError>,
    /// The module or library whose unloading ends it.
    pub owner: usize,
    pub name: Option<String>,
    /// It is a `CUkernel`, which has a function in each context.
    pub is_kernel: bool,
}

enum Bytes {
    Owned(Vec<u8>),
    /// In a read-only segment of the loaded object that has this bias.
    Loaded {
        range: Range<usize>,
        bias: usize,
    },
}

pub struct Image {
    bytes: Bytes,
    /// `None` for code that was made or read at run time.
    pub file: Option<PathBuf>,
    /// It is all of `file`, which need not exist any more.
    pub is_whole_file: bool,
    detached: OnceLock<Arc<Image>>,
    /// The options given at load, as arguments of `ptxas`.
    pub jit_options: String,
}

/// What nvcc puts between the runtime and a fatbin.
#[repr(C)]
#[derive(Clone, Copy)]
struct Wrapper {
    magic: u32,
    version: u32,
    fatbin: usize,
}

const WRAPPER_MAGIC: u32 = 0x4662_43b1;

impl Image {
    fn new(bytes: Bytes, file: Option<PathBuf>) -> Image {
        Image {
            bytes,
            file,
            is_whole_file: false,
            detached: OnceLock::new(),
            jit_options: String::new(),
        }
    }

    pub fn of_bytes(bytes: &[u8], file: &Path) -> Image {
        Image::new(Bytes::Owned(bytes.to_vec()), Some(file.into()))
    }

    /// The driver has just loaded from `source`, with these options.
    pub fn keep(source: Source, jit_options: String) -> Result<Image, ImageError> {
        let mut image = match source {
            Source::File(name) => Image::of_file(name.get().unwrap_or_default())?,
            Source::Memory(address) => Image::in_memory(address)?,
        };
        image.jit_options = jit_options;
        Ok(image)
    }

    fn of_file(name: &CStr) -> Result<Image, ImageError> {
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        let bytes =
            std::fs::read(path).map_err(|cause| ImageError::File(path.into(), cause.into()))?;
        Ok(Image {
            is_whole_file: true,
            ..Image::new(Bytes::Owned(bytes), std::path::absolute(path).ok())
        })
    }

    fn in_memory(address: ImageAddress) -> Result<Image, ImageError> {
        let mut start = address.get();
        // SAFETY: the shortest image has four bytes.
        if unsafe { (start as *const u32).read_unaligned() } == WRAPPER_MAGIC {
            // SAFETY: it is a wrapper.
            start = unsafe { (start as *const Wrapper).read_unaligned() }.fatbin;
        }
        // SAFETY: only what the image's own headers describe is asked for.
        let part = |offset, length| unsafe {
            std::slice::from_raw_parts((start + offset) as *const u8, length)
        };
        let length = match image::measure(|offset, length| Some(part(offset, length).to_vec())) {
            Err(image::Error::UnknownFormat) => {
                // SAFETY: what is neither a fatbin nor a cubin is text that ends in NUL.
                unsafe { CStr::from_ptr(start as *const c_char) }.count_bytes()
            }
            length => length?,
        };
        let (range, object) = (start..start + length, objects::holding(start));
        let bytes = match &object {
            Some(object) if object.holds_constant(&range) => Bytes::Loaded {
                range,
                bias: object.bias,
            },
            _ => Bytes::Owned(part(0, length).to_vec()),
        };
        Ok(Image::new(bytes, object.map(|object| object.path)))
    }

    /// Its file, as a recording names it.
    pub fn binary(&self) -> Option<String> {
        self.file.as_ref().map(|it| it.display().to_string())
    }

    /// `None` if they are a library's, which the program may close while another thread reads them.
    pub fn own_bytes(&self) -> Option<&[u8]> {
        match &self.bytes {
            Bytes::Owned(bytes) => Some(bytes),
            Bytes::Loaded { .. } => None,
        }
    }

    /// The image with bytes of its own. Call it while the program uses the image.
    pub fn detached(self: &Arc<Self>) -> Option<Arc<Image>> {
        if self.own_bytes().is_some() {
            return Some(self.clone());
        }
        let bytes = self.bytes().ok()?;
        let copy = || Arc::new(Image::new(Bytes::Owned(bytes.to_vec()), self.file.clone()));
        Some(self.detached.get_or_init(copy).clone())
    }

    fn bytes(&self) -> Result<&[u8], ImageError> {
        Ok(match &self.bytes {
            Bytes::Owned(bytes) => bytes,
            Bytes::Loaded { range, bias } => {
                let same =
                    |object: objects::Object| object.bias == *bias && object.holds_constant(range);
                if !objects::holding(range.start).is_some_and(same) {
                    return Err(ImageError::Closed);
                }
                // SAFETY: the range is in a loaded, read-only segment.
                unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) }
            }
        })
    }

    pub fn unpack(&self, arch: u32) -> Result<Reader, ImageError> {
        let bytes = self.bytes()?;
        let forces_jit = std::env::var_os("CUDA_FORCE_PTX_JIT").is_some_and(|value| value == "1");
        Ok(Reader::new(match forces_jit {
            true => Code::select_for_jit(bytes, arch)?,
            false => Code::select(bytes, arch)?,
        }))
    }
}
