//! A kernel launch as the program gives it to the driver.

use super::{Attribute, Function, KernelCall, KernelNode, Result, Stream};
use crate::sys::arguments::PointerList;
use scope_advice_core::code::ptx::Parameter;
use scope_advice_core::verify::LaunchShape;

/// `CUlaunchAttributeID`.
pub mod attribute {
    pub const COOPERATIVE: u32 = 2;
    pub const CLUSTER: u32 = 4;
    pub const PROGRAMMATIC_SERIALIZATION: u32 = 6;
    pub const PROGRAMMATIC_EVENT: u32 = 7;
    pub const DOMAIN_MAP: u32 = 9;
    pub const DOMAIN: u32 = 10;
    pub const PREFERRED_CLUSTER: u32 = 11;
    pub const LAUNCH_COMPLETION_EVENT: u32 = 12;
}

/// A `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    pub stream: usize,
    attributes: *const Attribute,
    attribute_count: u32,
}

pub struct Launch<'a> {
    pub handle: usize,
    pub shape: LaunchShape,
    pub cooperative: bool,
    pub attributes: &'a [Attribute],
    pub cluster: Option<[u32; 3]>,
    arguments: *mut *mut u8,
    extra: *mut *mut u8,
}

impl<'a> Launch<'a> {
    pub fn new(
        handle: usize,
        [blocks, threads]: [[u32; 3]; 2],
        shared_bytes: u32,
        [arguments, extra]: [PointerList; 2],
    ) -> Self {
        Launch {
            handle,
            shape: LaunchShape {
                blocks,
                threads,
                shared_bytes,
                is_node: false,
            },
            cooperative: false,
            attributes: &[],
            cluster: None,
            arguments: arguments.as_ptr(),
            extra: extra.as_ptr(),
        }
    }

    pub fn configured(config: &'a LaunchConfig, handle: usize, lists: [PointerList; 2]) -> Self {
        let count = config.attribute_count as usize;
        let attributes = match config.attributes.is_null() {
            true => &[],
            // SAFETY: only the program makes a configuration, and it has this many attributes.
            false => unsafe { std::slice::from_raw_parts(config.attributes, count) },
        };
        let clusters = attributes.iter().filter(|it| it.id == attribute::CLUSTER);
        Launch {
            attributes,
            cluster: clusters.filter_map(Attribute::shape).next_back(),
            ..Launch::new(
                handle,
                [config.blocks, config.threads],
                config.shared_bytes,
                lists,
            )
        }
    }

    /// A node may name its kernel both as a function and as a `CUkernel`, which counts if it `is_known`.
    ///
    /// # Safety
    /// The node's arguments stay valid while this lives.
    pub unsafe fn of_node(
        node: &KernelNode,
        cluster: Option<[u32; 3]>,
        is_known: impl FnOnce(usize) -> bool,
    ) -> Self {
        let handle = match node.func.is_null() || is_known(node.kern as usize) {
            true => node.kern as usize,
            false => node.func as usize,
        };
        Launch {
            handle,
            shape: LaunchShape {
                blocks: [node.gridDimX, node.gridDimY, node.gridDimZ],
                threads: [node.blockDimX, node.blockDimY, node.blockDimZ],
                shared_bytes: node.sharedMemBytes,
                is_node: true,
            },
            cooperative: false,
            attributes: &[],
            cluster,
            arguments: node.kernelParams.cast(),
            extra: node.extra.cast(),
        }
    }

    pub fn cooperative(self) -> Self {
        Launch {
            cooperative: true,
            ..self
        }
    }

    /// Whether the driver must run all its blocks at once.
    pub fn is_cooperative(&self) -> bool {
        let asks = |it: &Attribute| it.id == attribute::COOPERATIVE && it.value[0] as u32 != 0;
        self.cooperative || self.attributes.iter().any(asks)
    }

    pub fn prefers_other_cluster(&self) -> bool {
        (self.attributes.iter()).any(|it| it.id == attribute::PREFERRED_CLUSTER)
    }

    /// The value of one key of `extra`.
    fn extra(&self, key: usize) -> Option<*mut u8> {
        // SAFETY: the list is pairs of a key and a value, and ends with a null key.
        let at = |index| unsafe { *self.extra.add(index) };
        let mut keys = (0..)
            .step_by(2)
            .take_while(|&index| !self.extra.is_null() && !at(index).is_null());
        keys.find(|&index| at(index) as usize == key)
            .map(|index| at(index + 1))
    }

    /// A copy of each argument, or `None` if they are not all there. `parameters` are the kernel's.
    pub fn arguments(&self, parameters: &[Parameter]) -> Option<Vec<Vec<u8>>> {
        const BUFFER: usize = 1;
        const BUFFER_SIZE: usize = 2;
        let bytes = |start: *const u8, length: usize| {
            // SAFETY: the driver would read the same bytes.
            (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, length) })
        };
        if !self.arguments.is_null() || parameters.is_empty() {
            let copy = |(index, it): (usize, &Parameter)| {
                // SAFETY: there is a pointer for each parameter.
                let start = unsafe { *self.arguments.add(index) };
                Some(bytes(start, it.size as usize)?.to_vec())
            };
            return parameters.iter().enumerate().map(copy).collect();
        }
        let size = bytes(self.extra(BUFFER_SIZE)?, size_of::<usize>())?;
        let size = usize::from_ne_bytes(*size.first_chunk()?);
        let packed = bytes(self.extra(BUFFER)?, size)?;
        let copy = |it: &Parameter| {
            let from_start = packed.get(it.offset as usize..)?;
            Some(from_start.get(..it.size as usize)?.to_vec())
        };
        parameters.iter().map(copy).collect()
    }

    /// Without the one that would let it start before `sa_begin` has ended.
    fn attributes_in_turn(&self) -> Vec<Attribute> {
        let all = self.attributes.iter().copied();
        all.filter(|it| it.id != attribute::PROGRAMMATIC_SERIALIZATION)
            .collect()
    }

    /// Launches another kernel with this launch's attributes.
    pub fn start(&self, kernel: &KernelCall, stream: Stream) -> Result<()> {
        kernel.launch_as(stream, self.cooperative, &self.attributes_in_turn())
    }

    /// Launches the kernel, or another load of it, with this launch's arguments.
    pub fn start_same(&self, function: Function, stream: Stream) -> Result<()> {
        self.start_with(function, stream, &self.attributes_in_turn())
    }

    /// The same, and it may start as early as the program's launch would.
    pub fn start_in_place(&self, function: Function, stream: Stream) -> Result<()> {
        self.start_with(function, stream, self.attributes)
    }

    fn start_with(
        &self,
        function: Function,
        stream: Stream,
        attributes: &[Attribute],
    ) -> Result<()> {
        let lists = [self.arguments.cast(), self.extra.cast()];
        // SAFETY: the lists are the program's own for this kernel.
        unsafe { function.launch(self.shape, lists, stream, self.cooperative, attributes) }
    }
}
