//! `libsanitizer-public.so`: the subscription, and the calls that patch a module.

use super::bindings::*;
use crate::sys::driver::{Context, Function, Idle, Module};
use crate::sys::helper_process;
use parking_lot::Mutex;
use scope_advice_core::config;
use scope_advice_core::shadow::Grid;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_void};
use std::path::PathBuf;
use std::process::{Command, Stdio};

const PATCHES_PTX: &str = include_str!("../../../device/generated/sanitizer_patches.ptx");

/// Our callback for each kind of instruction.
///
/// Shared memory has none. A generic instruction would then have two callbacks, and such kernels fault.
const CALLBACKS: [(Sanitizer_InstructionId, &CStr); 6] = [
    (SANITIZER_INSTRUCTION_BLOCK_ENTER, c"sa_block_enter"),
    (SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, c"sa_global"),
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

/// Newer than our headers. An older library ignores it or refuses it, and the loads then count as unseen.
const TENSOR_LOAD: (Sanitizer_InstructionId, &CStr) = (43, c"sa_tensor_load");

const CALL: (Sanitizer_InstructionId, &CStr) = (SANITIZER_INSTRUCTION_CALL, c"sa_call");

/// Those that a module gets only if need be.
#[derive(Clone, Copy)]
pub struct Callbacks {
    pub tensor_loads: bool,
    pub calls: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "libsanitizer-public.so was not found: install the CUDA toolkit, run `pip install nvidia-cuda-sanitizer-api`, or set SCOPE_ADVICE_SANITIZER"
    )]
    NoLibrary,
    #[error("{} is not the Sanitizer API's library: {}", .0.display(), .1)]
    WrongLibrary(PathBuf, libloading::Error),
    #[error(transparent)]
    Old(#[from] config::OldSanitizer),
    #[error(
        "ptxas was not found: put the CUDA toolkit's bin folder on PATH, or run `pip install nvidia-cuda-nvcc`"
    )]
    NoPtxas,
    #[error("{} could not compile the Sanitizer's patches: {}", .0.display(), .1)]
    Ptxas(PathBuf, std::io::Error),
    #[error("the Compute Sanitizer gave {result} when {doing}")]
    Call { result: String, doing: String },
    #[error("{0}; a profiler or debugger may hold its one slot")]
    MayBeTaken(Box<Error>),
}

thread_local! {
    /// The arena for the launch that this thread is making, and that launch's grid.
    static FEEDS: Cell<Option<(u64, Grid)>> = const { Cell::new(None) };
}

unsafe extern "C" fn on_launch(
    api: *mut c_void,
    domain: Sanitizer_CallbackDomain,
    _: Sanitizer_CallbackId,
    launch: *const c_void,
) {
    let Some((arena, grid)) = FEEDS.get().filter(|_| domain == SANITIZER_CB_DOMAIN_LAUNCH) else {
        return;
    };
    // SAFETY: we subscribed with the `Api`, and to the start of launches alone.
    let (api, it) = unsafe { (&*api.cast::<Api>(), &*launch.cast::<Sanitizer_LaunchData>()) };
    let blocks = [it.gridDim_x, it.gridDim_y, it.gridDim_z];
    // If this version lays the structure out differently, the patches get no arena, and the result says so.
    if grid.may_be_given_as(blocks, [it.blockDim_x, it.blockDim_y, it.blockDim_z]) {
        // SAFETY: the handles are those of the launch that is starting.
        unsafe {
            api.sanitizerSetLaunchCallbackData(it.hLaunch, it.function, it.hStream, arena as _)
        };
    }
}

/// Patches have a calling convention of their own, which the driver's compiler does not offer.
fn compile_patches(arch: u32) -> Result<Vec<u8>, Error> {
    let ptxas = config::toolkit_program("ptxas").ok_or(Error::NoPtxas)?;
    let compile = || {
        let folder = tempfile::tempdir()?;
        let source = folder.path().join("patches.ptx");
        let cubin = source.with_extension("cubin");
        std::fs::write(&source, PATCHES_PTX)?;
        let mut command = Command::new(&ptxas);
        command.args(["--compile-as-tools-patch", &format!("-arch=sm_{arch}")]);
        command.arg("-o").args([&cubin, &source]);
        command.env_remove("LD_PRELOAD").stdin(Stdio::null());
        let mut said = Err(std::io::Error::other("it was killed"));
        helper_process::unseen(&mut || said = command.output().map(|output| output.stderr))?;
        let complaint =
            |said: Vec<u8>| std::io::Error::other(String::from_utf8_lossy(&said).trim());
        std::fs::read(cubin).or_else(|_| Err(complaint(said?)))
    };
    compile().map_err(|cause| Error::Ptxas(ptxas, cause))
}

pub struct Library {
    api: &'static Api,
    subscriber: usize,
    /// How many threads are launching a patched kernel.
    feeders: Mutex<u32>,
}

impl Library {
    pub fn subscribe() -> Result<Library, Error> {
        let path = config::sanitizer_library().ok_or(Error::NoLibrary)?;
        super::exit_handlers::leave_out_those_of(&path);
        // SAFETY: it is NVIDIA's library, and loading checks that it has every function of the bindings.
        let api =
            unsafe { Api::new(&path) }.map_err(|error| Error::WrongLibrary(path.clone(), error))?;
        let (api, mut subscriber) = (&*Box::leak(Box::new(api)), std::ptr::null_mut());
        let data = std::ptr::from_ref(api).cast_mut().cast();
        // SAFETY: the callback and its data live for ever.
        let subscribed = unsafe { api.sanitizerSubscribe(&mut subscriber, Some(on_launch), data) };
        let library = Library {
            api,
            subscriber: subscriber as usize,
            feeders: Mutex::new(0),
        };
        library
            .check("subscribing", subscribed)
            .map_err(|it| Error::MayBeTaken(it.into()))?;
        // SAFETY: the handle is our subscription's, and the state goes to a live integer.
        config::check_sanitizer(&path, |call| unsafe {
            api.sanitizerGetCallbackState(&mut 0, subscriber, SANITIZER_CB_DOMAIN_DRIVER_API, call)
                == SANITIZER_SUCCESS
        })?;
        Ok(library)
    }

    /// The callback costs every launch of the process time, so it is on only while one needs it.
    fn add_feeder(&self, change: i32) {
        let mut feeders = self.feeders.lock();
        *feeders = feeders.saturating_add_signed(change);
        let (enabled, subscriber) = ((*feeders > 0).into(), self.subscriber as _);
        // SAFETY: the handle is our subscription's. A failure shows as patches that reported nothing.
        unsafe {
            self.api.sanitizerEnableCallback(
                enabled,
                subscriber,
                SANITIZER_CB_DOMAIN_LAUNCH,
                SANITIZER_CBID_LAUNCH_BEGIN,
            )
        };
    }

    /// Runs a launch of a patched kernel, whose callbacks feed `arena`.
    pub fn feeding<T>(&self, arena: u64, grid: Grid, launch: impl FnOnce() -> T) -> T {
        self.add_feeder(1);
        FEEDS.set(Some((arena, grid)));
        let result = launch();
        FEEDS.set(None);
        self.add_feeder(-1);
        result
    }

    /// The nodes of this function feed `arena`, in a graph that is made and first launched from now on.
    pub fn feed_in_graphs(&self, function: Function, arena: u64) {
        // SAFETY: the library checks the handle. A failure shows as patches that reported nothing.
        unsafe {
            self.api
                .sanitizerSetCallbackData(function.0 as _, arena as _)
        };
    }

    fn check(&self, doing: &str, result: SanitizerResult) -> Result<(), Error> {
        if result == SANITIZER_SUCCESS {
            return Ok(());
        }
        let mut text = std::ptr::null();
        // SAFETY: the result is ours.
        unsafe { self.api.sanitizerGetResultString(result, &mut text) };
        // SAFETY: the library has set a static string.
        let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
        Err(Error::Call {
            result: text.unwrap_or(c"an unknown error").to_string_lossy().into(),
            doing: doing.into(),
        })
    }

    pub fn add_patches(&self, context: Context, arch: u32, _: &Idle) -> Result<(), Error> {
        let cubin = compile_patches(arch)?.leak().as_ptr().cast();
        // SAFETY: it is a whole cubin, which lives for ever.
        let added = unsafe { self.api.sanitizerAddPatches(cubin, context.0 as _) };
        // After CUPTI, subscribing seems to succeed, and this is the first call to fail.
        self.check("loading the patches", added)
            .map_err(|error| Error::MayBeTaken(error.into()))
    }

    pub fn patch(&self, module: Module, more: Callbacks, _: &Idle) -> Result<(), Error> {
        let (api, module) = (self.api, module.0 as _);
        let place = |(instruction, callback): (_, &CStr)| {
            let name = callback.as_ptr();
            // SAFETY: the name ends in NUL, and the library checks the handle.
            let result = unsafe { api.sanitizerPatchInstructions(instruction, module, name) };
            self.check(&format!("placing {}", callback.to_string_lossy()), result)
        };
        let mut needed = CALLBACKS.into_iter().chain(more.calls.then_some(CALL));
        needed.try_for_each(place)?;
        let _ = more.tensor_loads.then_some(TENSOR_LOAD).map(place);
        // SAFETY: the library checks the handle.
        let patched = unsafe { api.sanitizerPatchModule(module) };
        self.check("patching the module", patched)
    }

    pub fn unpatch(&self, module: Module, _: &Idle) -> Result<(), Error> {
        // SAFETY: the library checks the handle.
        let unpatched = unsafe { self.api.sanitizerUnpatchModule(module.0 as _) };
        self.check("unpatching the module", unpatched)
    }

    /// The address and length of a kernel's code.
    pub fn locate(&self, module: Module, kernel: &str) -> Result<(u64, u64), Error> {
        let (name, mut address, mut bytes) = (CString::new(kernel).unwrap_or_default(), 0, 0);
        // SAFETY: the name ends in NUL, and the results are ours.
        let result = unsafe {
            self.api.sanitizerGetFunctionPcAndSize(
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
