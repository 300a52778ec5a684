//! The program's updates of an executable graph.

use crate::sys::arguments::In;
use crate::sys::call::Call;
use crate::sys::driver::{Graph, KernelNode, Node, node_type};
use cudarc::driver::sys::{CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS};

/// The start of a `CUgraphNodeParams`, which goes on with the parameters of its type.
#[repr(C)]
pub struct AnyNode {
    kind: u32,
    _reserved: [u32; 3],
    /// A child node's graph, or the event of a node that records one.
    handle: usize,
}

/// The same, of a conditional node.
#[repr(C)]
struct ConditionalNode {
    _start: [u64; 3],
    _kind: u32,
    count: u32,
    graphs: *const usize,
}

impl AnyNode {
    /// The graphs that the driver has just made for a conditional node.
    pub(super) fn bodies(parameters: In<AnyNode>, call: &Call) -> Option<Vec<Graph>> {
        if !call.forward() || parameters.get()?.kind != node_type::CONDITIONAL {
            return None;
        }
        // SAFETY: the parameters are of that kind, and the driver has pointed them at this many graphs.
        let graphs = unsafe {
            let it = &*parameters.as_ptr().cast::<ConditionalNode>();
            (!it.graphs.is_null())
                .then(|| std::slice::from_raw_parts(it.graphs, it.count as usize))?
        };
        Some(graphs.iter().copied().map(Graph).collect())
    }
}

#[derive(Clone, Copy)]
pub enum Update {
    Whole(usize),
    Kernel(In<KernelNode>),
    /// With the shorter parameters of CUDA 10 and 11.
    OldKernel(In<u8>),
    Copy(In<CUDA_MEMCPY3D>),
    Fill(In<CUDA_MEMSET_NODE_PARAMS>),
    Any(In<AnyNode>),
    Child(usize),
    RecordedEvent(usize),
    Enabled,
    Other,
}

impl Update {
    /// The graph or the event that it gives to a node of this kind.
    pub(super) fn handle_of(self, kind: u32) -> Option<usize> {
        match self {
            Update::Child(graph) if kind == node_type::CHILD => Some(graph),
            Update::RecordedEvent(event) if kind == node_type::EVENT_RECORD => Some(event),
            Update::Any(any) => any.get().filter(|it| it.kind == kind).map(|it| it.handle),
            _ => None,
        }
    }

    pub(super) fn child(self) -> Option<Graph> {
        self.handle_of(node_type::CHILD).map(Graph)
    }

    pub(super) fn kernel(self) -> Option<KernelNode> {
        let (start, bytes) = match self {
            Update::Kernel(node) => return node.get().copied(),
            Update::OldKernel(start) => (start.as_ptr(), std::mem::offset_of!(KernelNode, kern)),
            Update::Any(any) if any.get()?.kind == node_type::KERNEL => {
                let offset = std::mem::offset_of!(AnyNode, handle);
                let start = any.as_ptr().cast::<u8>().wrapping_add(offset);
                (start, size_of::<KernelNode>())
            }
            _ => return None,
        };
        // SAFETY: the structure is integers and pointers, for which zero is valid.
        let mut node: KernelNode = unsafe { std::mem::zeroed() };
        (!start.is_null()).then(|| {
            // SAFETY: the program's parameters have this many bytes, which are the start of the structure.
            unsafe { std::ptr::copy_nonoverlapping(start, (&raw mut node).cast(), bytes) };
            node
        })
    }

    /// Repeats on our own node what the driver has just accepted.
    pub(super) fn apply(self, node: Node) -> bool {
        let applied = match (self, self.kernel()) {
            // SAFETY: its argument pointers are the program's, and valid during its call.
            (_, Some(kernel)) => unsafe { node.set_kernel(&kernel) },
            (Update::Copy(parameters), _) => node.set_copy(parameters),
            (Update::Fill(parameters), _) => node.set_fill(parameters),
            (Update::Any(parameters), _) if self.child().is_none() => node.set_any(parameters),
            _ => return false,
        };
        applied.is_ok()
    }
}
