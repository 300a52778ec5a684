// Made by bindgen in tests/bindings.rs.

pub const SANITIZER_SUCCESS: SanitizerResult = 0;
pub const SANITIZER_ERROR_INVALID_PARAMETER: SanitizerResult = 1;
pub const SANITIZER_ERROR_INVALID_DEVICE: SanitizerResult = 2;
pub const SANITIZER_ERROR_INVALID_CONTEXT: SanitizerResult = 3;
pub const SANITIZER_ERROR_INVALID_DOMAIN_ID: SanitizerResult = 4;
pub const SANITIZER_ERROR_INVALID_CALLBACK_ID: SanitizerResult = 5;
pub const SANITIZER_ERROR_INVALID_OPERATION: SanitizerResult = 6;
pub const SANITIZER_ERROR_OUT_OF_MEMORY: SanitizerResult = 7;
pub const SANITIZER_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT: SanitizerResult = 8;
pub const SANITIZER_ERROR_API_NOT_IMPLEMENTED: SanitizerResult = 9;
pub const SANITIZER_ERROR_MAX_LIMIT_REACHED: SanitizerResult = 10;
pub const SANITIZER_ERROR_NOT_READY: SanitizerResult = 11;
pub const SANITIZER_ERROR_NOT_COMPATIBLE: SanitizerResult = 12;
pub const SANITIZER_ERROR_NOT_INITIALIZED: SanitizerResult = 13;
pub const SANITIZER_ERROR_NOT_SUPPORTED: SanitizerResult = 14;
pub const SANITIZER_ERROR_ADDRESS_NOT_IN_DEVICE_MEMORY: SanitizerResult = 15;
pub const SANITIZER_ERROR_UNKNOWN: SanitizerResult = 999;
pub const SANITIZER_ERROR_FORCE_INT: SanitizerResult = 2147483647;
pub type SanitizerResult = ::std::os::raw::c_uint;
pub type CUdevice_v1 = ::std::os::raw::c_int;
pub type CUdevice = CUdevice_v1;
#[repr(C)]
#[derive(Debug)]
pub struct CUctx_st {
    _unused: [u8; 0],
}
pub type CUcontext = *mut CUctx_st;
#[repr(C)]
#[derive(Debug)]
pub struct CUmod_st {
    _unused: [u8; 0],
}
pub type CUmodule = *mut CUmod_st;
#[repr(C)]
#[derive(Debug)]
pub struct CUfunc_st {
    _unused: [u8; 0],
}
pub type CUfunction = *mut CUfunc_st;
#[repr(C)]
#[derive(Debug)]
pub struct CUstream_st {
    _unused: [u8; 0],
}
pub type CUstream = *mut CUstream_st;
#[repr(C)]
#[derive(Debug)]
pub struct Sanitizer_Stream_st {
    _unused: [u8; 0],
}
pub type Sanitizer_StreamHandle = *mut Sanitizer_Stream_st;
#[repr(C)]
#[derive(Debug)]
pub struct Sanitizer_Launch_st {
    _unused: [u8; 0],
}
pub type Sanitizer_LaunchHandle = *mut Sanitizer_Launch_st;
pub const SANITIZER_INSTRUCTION_INVALID: Sanitizer_InstructionId = 0;
pub const SANITIZER_INSTRUCTION_BLOCK_ENTER: Sanitizer_InstructionId = 1;
pub const SANITIZER_INSTRUCTION_BLOCK_EXIT: Sanitizer_InstructionId = 2;
pub const SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS: Sanitizer_InstructionId = 3;
pub const SANITIZER_INSTRUCTION_SHARED_MEMORY_ACCESS: Sanitizer_InstructionId = 4;
pub const SANITIZER_INSTRUCTION_LOCAL_MEMORY_ACCESS: Sanitizer_InstructionId = 5;
pub const SANITIZER_INSTRUCTION_BARRIER: Sanitizer_InstructionId = 6;
pub const SANITIZER_INSTRUCTION_SYNCWARP: Sanitizer_InstructionId = 7;
pub const SANITIZER_INSTRUCTION_SHFL: Sanitizer_InstructionId = 8;
pub const SANITIZER_INSTRUCTION_CALL: Sanitizer_InstructionId = 9;
pub const SANITIZER_INSTRUCTION_RET: Sanitizer_InstructionId = 10;
pub const SANITIZER_INSTRUCTION_DEVICE_SIDE_MALLOC: Sanitizer_InstructionId = 11;
pub const SANITIZER_INSTRUCTION_DEVICE_SIDE_FREE: Sanitizer_InstructionId = 12;
pub const SANITIZER_INSTRUCTION_CUDA_BARRIER: Sanitizer_InstructionId = 13;
pub const SANITIZER_INSTRUCTION_MEMCPY_ASYNC: Sanitizer_InstructionId = 14;
pub const SANITIZER_INSTRUCTION_PIPELINE_COMMIT: Sanitizer_InstructionId = 15;
pub const SANITIZER_INSTRUCTION_PIPELINE_WAIT: Sanitizer_InstructionId = 16;
pub const SANITIZER_INSTRUCTION_REMOTE_SHARED_MEMORY_ACCESS: Sanitizer_InstructionId = 17;
pub const SANITIZER_INSTRUCTION_DEVICE_ALIGNED_MALLOC: Sanitizer_InstructionId = 18;
pub const SANITIZER_INSTRUCTION_MATRIX_MEMORY_ACCESS: Sanitizer_InstructionId = 19;
pub const SANITIZER_INSTRUCTION_CACHE_CONTROL: Sanitizer_InstructionId = 20;
pub const SANITIZER_INSTRUCTION_CLUSTER_BARRIER_ARRIVE: Sanitizer_InstructionId = 21;
pub const SANITIZER_INSTRUCTION_CLUSTER_BARRIER_WAIT: Sanitizer_InstructionId = 22;
pub const SANITIZER_INSTRUCTION_WARPGROUP_MMA_ASYNC: Sanitizer_InstructionId = 23;
pub const SANITIZER_INSTRUCTION_WARPGROUP_WAIT_GROUP: Sanitizer_InstructionId = 24;
pub const SANITIZER_INSTRUCTION_WARPGROUP_FENCE: Sanitizer_InstructionId = 25;
pub const SANITIZER_INSTRUCTION_ASYNC_STORE: Sanitizer_InstructionId = 26;
pub const SANITIZER_INSTRUCTION_ASYNC_REDUCTION: Sanitizer_InstructionId = 27;
pub const SANITIZER_INSTRUCTION_SET_SHARED_MEMORY_SIZE: Sanitizer_InstructionId = 28;
pub const SANITIZER_INSTRUCTION_BARRIER_RELEASE: Sanitizer_InstructionId = 29;
pub const SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED: Sanitizer_InstructionId = 30;
pub const SANITIZER_INSTRUCTION_TENSOR_CORE_BARRIER: Sanitizer_InstructionId = 31;
pub const SANITIZER_INSTRUCTION_MEMSET_SHARED: Sanitizer_InstructionId = 32;
pub const SANITIZER_INSTRUCTION_SYNCWARP_RELEASE: Sanitizer_InstructionId = 33;
pub const SANITIZER_INSTRUCTION_MEMCPY_ASYNC_BARRIER: Sanitizer_InstructionId = 34;
pub const SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL: Sanitizer_InstructionId = 35;
pub const SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_SHARED: Sanitizer_InstructionId = 36;
pub const SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL: Sanitizer_InstructionId = 37;
pub const SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_SHARED: Sanitizer_InstructionId = 38;
pub const SANITIZER_INSTRUCTION_CUDA_BARRIER_ATTEMPT: Sanitizer_InstructionId = 39;
pub const SANITIZER_INSTRUCTION_CLUSTER_BARRIER_WAIT_ENTRY: Sanitizer_InstructionId = 40;
pub const SANITIZER_INSTRUCTION_FORCE_INT: Sanitizer_InstructionId = 2147483647;
pub type Sanitizer_InstructionId = ::std::os::raw::c_uint;
pub const SANITIZER_CB_DOMAIN_INVALID: Sanitizer_CallbackDomain = 0;
pub const SANITIZER_CB_DOMAIN_DRIVER_API: Sanitizer_CallbackDomain = 1;
pub const SANITIZER_CB_DOMAIN_RUNTIME_API: Sanitizer_CallbackDomain = 2;
pub const SANITIZER_CB_DOMAIN_RESOURCE: Sanitizer_CallbackDomain = 3;
pub const SANITIZER_CB_DOMAIN_SYNCHRONIZE: Sanitizer_CallbackDomain = 4;
pub const SANITIZER_CB_DOMAIN_LAUNCH: Sanitizer_CallbackDomain = 5;
pub const SANITIZER_CB_DOMAIN_MEMCPY: Sanitizer_CallbackDomain = 6;
pub const SANITIZER_CB_DOMAIN_MEMSET: Sanitizer_CallbackDomain = 7;
pub const SANITIZER_CB_DOMAIN_BATCH_MEMOP: Sanitizer_CallbackDomain = 8;
pub const SANITIZER_CB_DOMAIN_UVM: Sanitizer_CallbackDomain = 9;
pub const SANITIZER_CB_DOMAIN_GRAPHS: Sanitizer_CallbackDomain = 10;
pub const SANITIZER_CB_DOMAIN_EVENTS: Sanitizer_CallbackDomain = 11;
pub const SANITIZER_CB_DOMAIN_EXTERNAL_MEMORY: Sanitizer_CallbackDomain = 12;
pub const SANITIZER_CB_DOMAIN_SIZE: Sanitizer_CallbackDomain = 13;
pub const SANITIZER_CB_DOMAIN_FORCE_INT: Sanitizer_CallbackDomain = 2147483647;
pub type Sanitizer_CallbackDomain = ::std::os::raw::c_uint;
pub const SANITIZER_CBID_LAUNCH_INVALID: Sanitizer_CallbackIdLaunch = 0;
pub const SANITIZER_CBID_LAUNCH_BEGIN: Sanitizer_CallbackIdLaunch = 1;
pub const SANITIZER_CBID_LAUNCH_AFTER_SYSCALL_SETUP: Sanitizer_CallbackIdLaunch = 2;
pub const SANITIZER_CBID_LAUNCH_END: Sanitizer_CallbackIdLaunch = 3;
pub const SANITIZER_CBID_LAUNCH_SIZE: Sanitizer_CallbackIdLaunch = 4;
pub const SANITIZER_CBID_LAUNCH_FORCE_INT: Sanitizer_CallbackIdLaunch = 2147483647;
pub type Sanitizer_CallbackIdLaunch = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct Sanitizer_LaunchData {
    pub context: CUcontext,
    pub stream: CUstream,
    pub hStream: Sanitizer_StreamHandle,
    pub module: CUmodule,
    pub function: CUfunction,
    pub functionName: *const ::std::os::raw::c_char,
    pub gridDim_x: u32,
    pub gridDim_y: u32,
    pub gridDim_z: u32,
    pub blockDim_x: u32,
    pub blockDim_y: u32,
    pub blockDim_z: u32,
    pub clusterDim_x: u32,
    pub clusterDim_y: u32,
    pub clusterDim_z: u32,
    pub gridId: u64,
    pub hLaunch: Sanitizer_LaunchHandle,
    pub device: CUdevice,
    pub apiContext: CUcontext,
    pub apiStream: CUstream,
    pub hApiStream: Sanitizer_StreamHandle,
}
impl Default for Sanitizer_LaunchData {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type Sanitizer_CallbackId = u32;
pub type Sanitizer_CallbackFunc = ::std::option::Option<
    unsafe extern "C" fn(
        userdata: *mut ::std::os::raw::c_void,
        domain: Sanitizer_CallbackDomain,
        cbid: Sanitizer_CallbackId,
        cbdata: *const ::std::os::raw::c_void,
    ),
>;
#[repr(C)]
#[derive(Debug)]
pub struct Sanitizer_Subscriber_st {
    _unused: [u8; 0],
}
pub type Sanitizer_SubscriberHandle = *mut Sanitizer_Subscriber_st;
pub struct Api {
    __library: ::libloading::Library,
    pub sanitizerGetResultString: unsafe extern "C" fn(
        result: SanitizerResult,
        str_: *mut *const ::std::os::raw::c_char,
    ) -> SanitizerResult,
    pub sanitizerAddPatches: unsafe extern "C" fn(
        image: *const ::std::os::raw::c_void,
        ctx: CUcontext,
    ) -> SanitizerResult,
    pub sanitizerPatchInstructions: unsafe extern "C" fn(
        instructionId: Sanitizer_InstructionId,
        module: CUmodule,
        deviceCallbackName: *const ::std::os::raw::c_char,
    ) -> SanitizerResult,
    pub sanitizerPatchModule: unsafe extern "C" fn(module: CUmodule) -> SanitizerResult,
    pub sanitizerSetCallbackData: unsafe extern "C" fn(
        kernel: CUfunction,
        userdata: *const ::std::os::raw::c_void,
    ) -> SanitizerResult,
    pub sanitizerSetLaunchCallbackData: unsafe extern "C" fn(
        launch: Sanitizer_LaunchHandle,
        kernel: CUfunction,
        stream: Sanitizer_StreamHandle,
        userdata: *const ::std::os::raw::c_void,
    ) -> SanitizerResult,
    pub sanitizerUnpatchModule: unsafe extern "C" fn(module: CUmodule) -> SanitizerResult,
    pub sanitizerGetFunctionPcAndSize: unsafe extern "C" fn(
        module: CUmodule,
        functionName: *const ::std::os::raw::c_char,
        pc: *mut u64,
        size: *mut u64,
    ) -> SanitizerResult,
    pub sanitizerSubscribe: unsafe extern "C" fn(
        subscriber: *mut Sanitizer_SubscriberHandle,
        callback: Sanitizer_CallbackFunc,
        userdata: *mut ::std::os::raw::c_void,
    ) -> SanitizerResult,
    pub sanitizerGetCallbackState: unsafe extern "C" fn(
        enable: *mut u32,
        subscriber: Sanitizer_SubscriberHandle,
        domain: Sanitizer_CallbackDomain,
        cbid: Sanitizer_CallbackId,
    ) -> SanitizerResult,
    pub sanitizerEnableCallback: unsafe extern "C" fn(
        enable: u32,
        subscriber: Sanitizer_SubscriberHandle,
        domain: Sanitizer_CallbackDomain,
        cbid: Sanitizer_CallbackId,
    ) -> SanitizerResult,
}
impl Api {
    pub unsafe fn new<P>(path: P) -> Result<Self, ::libloading::Error>
    where
        P: AsRef<::std::ffi::OsStr>,
    {
        let path = path.as_ref();
        let library = unsafe { ::libloading::Library::new(path) }?;
        unsafe { Self::from_library(library) }
    }
    pub unsafe fn from_library<L>(library: L) -> Result<Self, ::libloading::Error>
    where
        L: Into<::libloading::Library>,
    {
        let __library = library.into();
        let sanitizerGetResultString =
            unsafe { __library.get(b"sanitizerGetResultString\0") }.map(|sym| *sym)?;
        let sanitizerAddPatches =
            unsafe { __library.get(b"sanitizerAddPatches\0") }.map(|sym| *sym)?;
        let sanitizerPatchInstructions =
            unsafe { __library.get(b"sanitizerPatchInstructions\0") }.map(|sym| *sym)?;
        let sanitizerPatchModule =
            unsafe { __library.get(b"sanitizerPatchModule\0") }.map(|sym| *sym)?;
        let sanitizerSetCallbackData =
            unsafe { __library.get(b"sanitizerSetCallbackData\0") }.map(|sym| *sym)?;
        let sanitizerSetLaunchCallbackData =
            unsafe { __library.get(b"sanitizerSetLaunchCallbackData\0") }.map(|sym| *sym)?;
        let sanitizerUnpatchModule =
            unsafe { __library.get(b"sanitizerUnpatchModule\0") }.map(|sym| *sym)?;
        let sanitizerGetFunctionPcAndSize =
            unsafe { __library.get(b"sanitizerGetFunctionPcAndSize\0") }.map(|sym| *sym)?;
        let sanitizerSubscribe =
            unsafe { __library.get(b"sanitizerSubscribe\0") }.map(|sym| *sym)?;
        let sanitizerGetCallbackState =
            unsafe { __library.get(b"sanitizerGetCallbackState\0") }.map(|sym| *sym)?;
        let sanitizerEnableCallback =
            unsafe { __library.get(b"sanitizerEnableCallback\0") }.map(|sym| *sym)?;
        Ok(Api {
            __library,
            sanitizerGetResultString,
            sanitizerAddPatches,
            sanitizerPatchInstructions,
            sanitizerPatchModule,
            sanitizerSetCallbackData,
            sanitizerSetLaunchCallbackData,
            sanitizerUnpatchModule,
            sanitizerGetFunctionPcAndSize,
            sanitizerSubscribe,
            sanitizerGetCallbackState,
            sanitizerEnableCallback,
        })
    }
    pub unsafe fn sanitizerGetResultString(
        &self,
        result: SanitizerResult,
        str_: *mut *const ::std::os::raw::c_char,
    ) -> SanitizerResult {
        unsafe { (self.sanitizerGetResultString)(result, str_) }
    }
    pub unsafe fn sanitizerAddPatches(
        &self,
        image: *const ::std::os::raw::c_void,
        ctx: CUcontext,
    ) -> SanitizerResult {
        unsafe { (self.sanitizerAddPatches)(image, ctx) }
    }
    pub unsafe fn sanitizerPatchInstructions(
        &self,
        instructionId: Sanitizer_InstructionId,
        module: CUmodule,
        deviceCallbackName: *const ::std::os::raw::c_char,
    ) -> SanitizerResult {
        unsafe { (self.sanitizerPatchInstructions)(instructionId, module, deviceCallbackName) }
    }
    pub unsafe fn sanitizerPatchModule(&self, module: CUmodule) -> SanitizerResult {
        unsafe { (self.sanitizerPatchModule)(module) }
    }
    pub unsafe fn sanitizerSetCallbackData(
        &self,
        kernel: CUfunction,
        userdata: *const ::std::os::raw::c_void,
    ) -> SanitizerResult {
        unsafe { (self.sanitizerSetCallbackData)(kernel, userdata) }
    }
    pub unsafe fn sanitizerSetLaunchCallbackData(
        &self,
        launch: Sanitizer_LaunchHandle,
        kernel: CUfunction,
        stream: Sanitizer_StreamHandle,
        userdata: *const ::std::os::raw::c_void,
    ) -> SanitizerResult {
        unsafe { (self.sanitizerSetLaunchCallbackData)(launch, kernel, stream, userdata) }
    }
    pub unsafe fn sanitizerUnpatchModule(&self, module: CUmodule) -> SanitizerResult {
        unsafe { (self.sanitizerUnpatchModule)(module) }
    }
    pub unsafe fn sanitizerGetFunctionPcAndSize(
        &self,
        module: CUmodule,
        functionName: *const ::std::os::raw::c_char,
        pc: *mut u64,
        size: *mut u64,
    ) -> SanitizerResult {
        unsafe { (self.sanitizerGetFunctionPcAndSize)(module, functionName, pc, size) }
    }
    pub unsafe fn sanitizerSubscribe(
        &self,
        subscriber: *mut Sanitizer_SubscriberHandle,
        callback: Sanitizer_CallbackFunc,
        userdata: *mut ::std::os::raw::c_void,
    ) -> SanitizerResult {
        unsafe { (self.sanitizerSubscribe)(subscriber, callback, userdata) }
    }
    pub unsafe fn sanitizerGetCallbackState(
        &self,
        enable: *mut u32,
        subscriber: Sanitizer_SubscriberHandle,
        domain: Sanitizer_CallbackDomain,
        cbid: Sanitizer_CallbackId,
    ) -> SanitizerResult {
        unsafe { (self.sanitizerGetCallbackState)(enable, subscriber, domain, cbid) }
    }
    pub unsafe fn sanitizerEnableCallback(
        &self,
        enable: u32,
        subscriber: Sanitizer_SubscriberHandle,
        domain: Sanitizer_CallbackDomain,
        cbid: Sanitizer_CallbackId,
    ) -> SanitizerResult {
        unsafe { (self.sanitizerEnableCallback)(enable, subscriber, domain, cbid) }
    }
}
