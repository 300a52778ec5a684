//! Compiles our PTX in one step, and loads it in another.
//!
//! `cuModuleLoadData` does both at once: it holds up every other thread's launches while it compiles, and
//! then waits for all running work. Compiling as a library, or through the linker, does neither.

use super::{Current, Error, Idle, Module, Result, has};
use cudarc::driver::sys::{CUjit_option, CUjit_option::*, CUjitInputType::CU_JIT_INPUT_PTX};
use scope_advice_core::code::image::{self, PtxasOptions};
use std::ffi::{CStr, c_void};

const LOG_BYTES: usize = 2048;

/// The options that ask for the compiler's complaints. They have an address of their own, as the driver may
/// keep it.
struct ErrorLog {
    text: [u8; LOG_BYTES],
    options: [CUjit_option; 2],
    values: [*mut c_void; 2],
}

impl ErrorLog {
    fn new() -> Box<ErrorLog> {
        let mut log = Box::new(ErrorLog {
            text: [0; LOG_BYTES],
            options: [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES],
            values: [std::ptr::null_mut(), (LOG_BYTES - 1) as *mut c_void],
        });
        log.values[0] = log.text.as_mut_ptr().cast();
        log
    }

    fn explain(&self, error: Error) -> CompileError {
        let text = CStr::from_bytes_until_nul(&self.text).unwrap_or_default();
        let first = text.to_string_lossy().lines().next().map(String::from);
        first.map_or(CompileError::Silent(error), |line| {
            CompileError::Logged(error, line)
        })
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum CompileError {
    #[error(transparent)]
    Silent(Error),
    /// With the compiler's first complaint.
    #[error("{0}: {1}")]
    Logged(Error, String),
}

/// Code that is in no context yet.
pub enum Compiled {
    /// A `CUlibrary`.
    Library(usize),
    /// A cubin, or failing that PTX, which is then compiled as it loads.
    Image(Vec<u8>),
}

/// A module of ours.
#[derive(Clone, Copy)]
pub struct Loaded {
    pub module: Module,
    library: Option<usize>,
}

/// Otherwise a library goes into every context at once, and waits for their work.
fn libraries_load_lazily() -> bool {
    const LAZY: u32 = 2;
    has("cuLibraryLoadData")
        && query!(cuModuleGetLoadingMode() -> u32).is_ok_and(|mode| mode == LAZY)
        && std::env::var_os("CUDA_MODULE_DATA_LOADING").is_none_or(|mode| mode == "LAZY")
}

fn link(ptx: &[u8]) -> Result<Vec<u8>> {
    let (mut state, mut cubin, mut bytes) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
    let (no_options, no_values) = (std::ptr::null_mut(), std::ptr::null_mut());
    cu!(cuLinkCreate_v2(0, no_options, no_values, &mut state))?;
    let (text, name) = (ptx.as_ptr().cast_mut().cast(), c"scope-advice".as_ptr());
    let linked = cu!(cuLinkAddData_v2(
        state,
        CU_JIT_INPUT_PTX,
        text,
        ptx.len(),
        name,
        0,
        no_options,
        no_values
    ))
    .and_then(|()| cu!(cuLinkComplete(state, &mut cubin, &mut bytes)))
    // SAFETY: the linker owns these bytes until it is destroyed.
    .map(|()| unsafe { std::slice::from_raw_parts(cubin.cast::<u8>(), bytes) }.to_vec());
    let _ = cu!(cuLinkDestroy(state));
    linked
}

impl Compiled {
    /// `version` is the PTX's, and matters only with options.
    pub fn new(
        ptx: &str,
        version: u32,
        options: &PtxasOptions,
        _: &Current,
    ) -> std::result::Result<Compiled, CompileError> {
        let image = image::loadable(ptx, version, options);
        if !libraries_load_lazily() {
            let can_link = options.command_line().is_empty() && has("cuLinkCreate_v2");
            let cubin = can_link.then(|| link(&image).ok()).flatten();
            return Ok(Compiled::Image(cubin.unwrap_or(image)));
        }
        // A library may compile again for as long as it lives.
        let log = Box::leak(ErrorLog::new());
        let (names, values) = (log.options.as_mut_ptr(), log.values.as_mut_ptr());
        query!(cuLibraryLoadData(image.as_ptr().cast(), names, values, 2, std::ptr::null_mut(), std::ptr::null_mut(), 0) -> usize)
            .map(Compiled::Library)
            .map_err(|error| log.explain(error))
    }

    pub fn load(&self, _: &Idle) -> std::result::Result<Loaded, CompileError> {
        let mut log = ErrorLog::new();
        let (names, values) = (log.options.as_mut_ptr(), log.values.as_mut_ptr());
        let (module, library) = match self {
            &Compiled::Library(library) => (
                query!(cuLibraryGetModule(library as _) -> usize),
                Some(library),
            ),
            Compiled::Image(image) => (
                query!(cuModuleLoadDataEx(image.as_ptr().cast(), 2, names, values) -> usize),
                None,
            ),
        };
        let module = module.map(Module).map_err(|error| log.explain(error))?;
        Ok(Loaded { module, library })
    }
}

impl Loaded {
    pub fn unload(self, _: &Idle) {
        let _ = match self.library {
            Some(library) => cu!(cuLibraryUnload(library as _)),
            None => cu!(cuModuleUnload(self.module.0 as _)),
        };
    }
}
