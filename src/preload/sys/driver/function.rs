//! Modules, functions and launches.

use super::{Result, SUCCESS, Status, Stream, check, look_up, owned_name, since};
use cudarc::driver::sys::{self, CUfunction_attribute::*};
use scope_advice_core::verify::LaunchShape;
use std::ffi::{CString, c_void};

/// A `CUmodule`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Module(pub usize);

/// A `CUfunction`, or where said a `CUkernel`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function(pub usize);

/// A `CUlaunchAttribute`, with room for the ones that are newer than our headers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Attribute {
    pub id: u32,
    pub value: [u64; 8],
}

impl Attribute {
    /// Its value as three dimensions, unless one is zero.
    pub fn shape(&self) -> Option<[u32; 3]> {
        let [xy, z, ..] = self.value;
        Some([xy as u32, (xy >> 32) as u32, z as u32]).filter(|shape| !shape.contains(&0))
    }
}

const _: () = assert!(size_of::<Attribute>() == size_of::<sys::CUlaunchAttribute>());

fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

impl Module {
    pub fn function(self, name: &str) -> Result<Function> {
        let name = c_string(name);
        query!(cuModuleGetFunction(self.0 as _, name.as_ptr()) -> usize).map(Function)
    }

    /// A variable's address and size.
    pub fn variable(self, name: &str) -> Result<(u64, u64)> {
        let (name, mut bytes) = (c_string(name), 0);
        let address = query!(cuModuleGetGlobal_v2(&mut bytes, self.0 as _, name.as_ptr()) -> u64)?;
        Ok((address, bytes as u64))
    }
}

/// A `__managed__` variable of a `CUlibrary`.
pub fn managed_variable(library: usize, name: &str) -> Result<(u64, u64)> {
    since(12000, "cuLibraryGetManaged")?;
    let (name, mut bytes) = (c_string(name), 0);
    let address = query!(cuLibraryGetManaged(&mut bytes, library as _, name.as_ptr()) -> u64)?;
    Ok((address, bytes as u64))
}

impl Function {
    /// For a `CUkernel`: its function in the current context.
    pub fn of_kernel(self) -> Result<Function> {
        since(12000, "cuKernelGetFunction")?;
        query!(cuKernelGetFunction(self.0 as _) -> usize).map(Function)
    }

    /// For a `CUkernel`: its name and its library.
    pub fn kernel_origin(self) -> Result<(String, usize)> {
        since(12050, "cuKernelGetLibrary")?;
        let name = owned_name(query!(cuKernelGetName(self.0 as _) -> usize)?);
        Ok((name, query!(cuKernelGetLibrary(self.0 as _) -> usize)?))
    }

    pub fn name(self) -> Result<String> {
        since(12030, "cuFuncGetName")?;
        query!(cuFuncGetName(self.0 as _) -> usize).map(owned_name)
    }

    pub fn module(self) -> Result<Module> {
        query!(cuFuncGetModule(self.0 as _) -> usize).map(Module)
    }

    fn attribute(self, which: sys::CUfunction_attribute) -> Result<i32> {
        query!(cuFuncGetAttribute(which, self.0 as _) -> i32)
    }

    pub fn registers(self) -> Result<u32> {
        Ok(self.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)? as u32)
    }

    pub fn local_bytes(self) -> Result<u32> {
        Ok(self.attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)? as u32)
    }

    pub fn static_shared_bytes(self) -> Result<u32> {
        Ok(self.attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)? as u32)
    }

    /// All 1 if it asks for none.
    pub fn required_cluster(self) -> [u32; 3] {
        [
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
        ]
        .map(|which| self.attribute(which).unwrap_or(1).max(1) as u32)
    }

    /// Takes on all that a program can set on `original`.
    pub fn follow(self, original: Function) -> Result<()> {
        for which in [
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
            CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
            CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
        ] {
            if let (Ok(wanted), Ok(own)) = (original.attribute(which), self.attribute(which))
                && wanted != own
            {
                cu!(cuFuncSetAttribute(self.0 as _, which, wanted))?;
            }
        }
        self.follow_shared_memory_mode(original)
    }

    /// Older drivers refuse to read this attribute, and `cudarc` has no name for it.
    fn follow_shared_memory_mode(self, original: Function) -> Result<()> {
        const MODE: u32 = 17;
        type Get = unsafe extern "C" fn(*mut i32, u32, usize) -> Status;
        type Set = unsafe extern "C" fn(usize, u32, i32) -> Status;
        let (mut wanted, mut own) = (0, 0);
        // SAFETY: these are the two functions' signatures, and the pointers are to live integers.
        unsafe {
            if let Some(get) = look_up::<Get>("cuFuncGetAttribute")
                && let Some(set) = look_up::<Set>("cuFuncSetAttribute")
                && get(&mut wanted, MODE, original.0) == SUCCESS
                && get(&mut own, MODE, self.0) == SUCCESS
                && wanted != own
            {
                return check("cuFuncSetAttribute", set(self.0, MODE, wanted));
            }
        }
        Ok(())
    }

    /// `config` is a `CUfunc_cache`.
    pub fn set_cache_config(self, config: u32) -> Result<()> {
        use sys::CUfunc_cache::*;
        let config = match config {
            1 => CU_FUNC_CACHE_PREFER_SHARED,
            2 => CU_FUNC_CACHE_PREFER_L1,
            3 => CU_FUNC_CACHE_PREFER_EQUAL,
            _ => CU_FUNC_CACHE_PREFER_NONE,
        };
        cu!(cuFuncSetCacheConfig(self.0 as _, config))
    }

    pub fn blocks_per_multiprocessor(self, threads: u32, shared_bytes: u32) -> Result<u32> {
        query!(cuOccupancyMaxActiveBlocksPerMultiprocessor(self.0 as _, threads as i32, shared_bytes as usize) -> u32)
    }
}

/// A launch of ours, with its own copy of the arguments.
#[derive(Clone)]
pub struct KernelCall {
    pub function: Function,
    pub shape: LaunchShape,
    /// One for each of the function's parameters, and of its size.
    pub arguments: Vec<Vec<u8>>,
}

impl KernelCall {
    /// In one dimension, with no shared memory.
    pub fn linear(function: Function, blocks: u32, threads: u32, arguments: Vec<Vec<u8>>) -> Self {
        let shape = LaunchShape {
            blocks: [blocks, 1, 1],
            threads: [threads, 1, 1],
            ..LaunchShape::default()
        };
        KernelCall {
            function,
            shape,
            arguments,
        }
    }

    pub(super) fn argument_pointers(&self) -> Vec<*mut c_void> {
        Vec::from_iter(self.arguments.iter().map(|it| it.as_ptr() as *mut c_void))
    }

    pub fn launch(&self, stream: Stream) -> Result<()> {
        self.launch_as(stream, false, &[])
    }

    pub fn launch_as(
        &self,
        stream: Stream,
        cooperative: bool,
        attributes: &[Attribute],
    ) -> Result<()> {
        let mut pointers = self.argument_pointers();
        let lists = [pointers.as_mut_ptr(), std::ptr::null_mut()];
        // SAFETY: the call has an argument for each parameter.
        unsafe {
            self.function
                .launch(self.shape, lists, stream, cooperative, attributes)
        }
    }
}

impl Function {
    /// # Safety
    /// The lists are a `kernelParams` and an `extra` that suit the function.
    pub(super) unsafe fn launch(
        self,
        LaunchShape {
            blocks: [gx, gy, gz],
            threads: [bx, by, bz],
            shared_bytes: shared,
            is_node: _,
        }: LaunchShape,
        [arguments, extra]: [*mut *mut c_void; 2],
        stream: Stream,
        cooperative: bool,
        attributes: &[Attribute],
    ) -> Result<()> {
        let (function, stream) = (self.0 as _, stream.0 as _);
        if cooperative {
            return cu!(cuLaunchCooperativeKernel(
                function, gx, gy, gz, bx, by, bz, shared, stream, arguments
            ));
        }
        if attributes.is_empty() {
            return cu!(cuLaunchKernel(
                function, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra
            ));
        }
        let config = sys::CUlaunchConfig {
            gridDimX: gx,
            gridDimY: gy,
            gridDimZ: gz,
            blockDimX: bx,
            blockDimY: by,
            blockDimZ: bz,
            sharedMemBytes: shared,
            hStream: stream,
            attrs: attributes.as_ptr().cast_mut().cast(),
            numAttrs: attributes.len() as u32,
        };
        cu!(cuLaunchKernelEx(&config, function, arguments, extra))
    }
}

/// The types of `device/layout.h` and their like: no padding, so every byte is initialized.
pub trait Plain: Copy {
    fn bytes(&self) -> Vec<u8> {
        // SAFETY: the implementing types have no padding.
        unsafe { std::slice::from_raw_parts((&raw const *self).cast::<u8>(), size_of::<Self>()) }
            .to_vec()
    }
}

impl Plain for u64 {}
impl Plain for scope_advice_core::shadow::layout::SaSetup {}
impl Plain for scope_advice_core::shadow::layout::SaRegions {}
impl Plain for scope_advice_core::shadow::layout::SaRing {}
impl Plain for scope_advice_core::shadow::layout::SaInstruction {}
