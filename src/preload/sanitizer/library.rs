//! `libsanitizer-public.so`: the subscription, and the calls that patch a module.

use super::bindings::*;
use crate::driver::{Context, Module};
use scope_advice_core::config;
use scope_advice_core::shadow::Grid;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_void};

const PATCHES_PTX: &str = concat!(
    include_str!("../../../device/generated/sanitizer_patches.ptx"),
    "\0"
);

/// Our callback for each kind of instruction. A library older than the bindings lacks the bulk copies,
/// and is refused rather than left to miss them.
const CALLBACKS: [(Sanitizer_InstructionId, &CStr); 8] = [
    (SANITIZER_INSTRUCTION_BLOCK_ENTER, c"sa_enter"),
    (SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, c"sa_global"),
    (SANITIZER_INSTRUCTION_SHARED_MEMORY_ACCESS, c"sa_shared"),
    (
        SANITIZER_INSTRUCTION_REMOTE_SHARED_MEMORY_ACCESS,
        c"sa_shared",
    ),
    (SANITIZER_INSTRUCTION_BARRIER, c"sa_barrier"),
    (SANITIZER_INSTRUCTION_MEMCPY_ASYNC, c"sa_async_copy"),
    (
        SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED,
        c"sa_bulk_load",
    ),
    (
        SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL,
        c"sa_bulk_store",
    ),
];

thread_local! {
    /// The arena for the launch that this thread is making, and that launch's grid.
    static FEEDS: Cell<Option<(u64, Grid)>> = const { Cell::new(None) };
}

/// Runs a launch of a patched kernel, whose callbacks feed `arena`.
pub fn feeding<T>(arena: u64, grid: Grid, launch: impl FnOnce() -> T) -> T {
    FEEDS.set(Some((arena, grid)));
    let result = launch();
    FEEDS.set(None);
    result
}

unsafe extern "C" fn on_launch(
    api: *mut c_void,
    _: Sanitizer_CallbackDomain,
    _: Sanitizer_CallbackId,
    launch: *const c_void,
) {
    let Some((arena, grid)) = FEEDS.get() else {
        return;
    };
    // SAFETY: we subscribed with the `Api`, and to the start of launches alone.
    unsafe {
        let (api, it) = (&*api.cast::<Api>(), &*launch.cast::<Sanitizer_LaunchData>());
        // If this version lays the structure out differently, the patches get no arena, and the result says so.
        if (
            [it.gridDim_x, it.gridDim_y, it.gridDim_z],
            [it.blockDim_x, it.blockDim_y, it.blockDim_z],
        ) == (grid.blocks, grid.threads)
        {
            api.sanitizerSetLaunchCallbackData(
                it.hLaunch,
                it.function,
                it.hStream,
                arena as *const c_void,
            );
        }
    }
}

pub struct Library(&'static Api);

impl Library {
    pub fn subscribe() -> Result<Library, String> {
        let path = config::sanitizer_library().ok_or(
            "libsanitizer-public.so was not found: install the CUDA toolkit, run `pip install nvidia-cuda-sanitizer-api`, or set SCOPE_ADVICE_SANITIZER",
        )?;
        // SAFETY: it is NVIDIA's library, and loading checks that it has every function of the bindings.
        let api = unsafe { Api::new(&path) }.map_err(|error| {
            format!(
                "{} is not a Sanitizer library of CUDA 12.9 or later: {error}",
                path.display()
            )
        })?;
        let library = Library(Box::leak(Box::new(api)));
        let (api, mut subscriber) = (library.0, std::ptr::null_mut());
        // SAFETY: the callback and its data live for ever.
        unsafe {
            let subscribed = api.sanitizerSubscribe(
                &mut subscriber,
                Some(on_launch),
                std::ptr::from_ref(api).cast_mut().cast(),
            );
            library
                .check("subscribing", subscribed)
                .map_err(|problem| {
                    format!("{problem}; a profiler or debugger may hold its one slot")
                })?;
            library.check(
                "subscribing",
                api.sanitizerEnableCallback(
                    1,
                    subscriber,
                    SANITIZER_CB_DOMAIN_LAUNCH,
                    SANITIZER_CBID_LAUNCH_BEGIN,
                ),
            )?;
        }
        Ok(library)
    }

    fn check(&self, doing: &str, result: SanitizerResult) -> Result<(), String> {
        if result == SANITIZER_SUCCESS {
            return Ok(());
        }
        let mut text = c"an unknown error".as_ptr();
        // SAFETY: the library sets a static string, or leaves ours.
        let text = unsafe {
            self.0.sanitizerGetResultString(result, &mut text);
            if text.is_null() {
                c"an unknown error"
            } else {
                CStr::from_ptr(text)
            }
        };
        Err(format!(
            "the Compute Sanitizer gave {} when {doing}",
            text.to_string_lossy()
        ))
    }

    pub fn add_patches(&self, context: Context) -> Result<(), String> {
        // SAFETY: the text ends in NUL.
        self.check("loading the patches", unsafe {
            self.0
                .sanitizerAddPatches(PATCHES_PTX.as_ptr().cast(), context.0 as _)
        })
    }

    pub fn patch(&self, module: Module) -> Result<(), String> {
        for (instruction, callback) in CALLBACKS {
            // SAFETY: the name ends in NUL, and the library checks the handle.
            let result = unsafe {
                self.0
                    .sanitizerPatchInstructions(instruction, module.0 as _, callback.as_ptr())
            };
            self.check(
                &format!(
                    "placing {}, which needs the library of CUDA 13.0 or later",
                    callback.to_string_lossy()
                ),
                result,
            )?;
        }
        // SAFETY: the library checks the handle.
        self.check("patching the module", unsafe {
            self.0.sanitizerPatchModule(module.0 as _)
        })
    }

    pub fn unpatch(&self, module: Module) -> Result<(), String> {
        // SAFETY: the library checks the handle.
        self.check("unpatching the module", unsafe {
            self.0.sanitizerUnpatchModule(module.0 as _)
        })
    }

    /// The address and length of a kernel's code.
    pub fn locate(&self, module: Module, kernel: &str) -> Result<(u64, u64), String> {
        let (name, mut address, mut bytes) = (CString::new(kernel).unwrap_or_default(), 0, 0);
        // SAFETY: the name ends in NUL, and the results are ours.
        let result = unsafe {
            self.0.sanitizerGetFunctionPcAndSize(
                module.0 as _,
                name.as_ptr(),
                &mut address,
                &mut bytes,
            )
        };
        self.check("finding the kernel's code", result)
            .map(|()| (address, bytes))
    }
}
