//! CUDA graphs.

use super::{Attribute, Copy3d, Event, Function, KernelCall, Result, Stream, rows, since};
use crate::sys::arguments::In;
use cudarc::driver::sys::{self, CUlaunchAttributeID::*};
use std::ops::Range;
use std::ptr::null_mut;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Graph(pub usize);
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node(pub usize);
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exec(pub usize);

pub type KernelNode = sys::CUDA_KERNEL_NODE_PARAMS;

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: Node,
    pub to: Node,
    /// A `CUgraphEdgeData`.
    data: u64,
}

impl Edge {
    /// Whether `to` may start before `from` has ended.
    pub fn is_programmatic(&self) -> bool {
        self.data != 0
    }
}

/// `CUgraphNodeType`, for the kinds that matter here.
pub mod node_type {
    pub const KERNEL: u32 = 0;
    pub const COPY: u32 = 1;
    pub const FILL: u32 = 2;
    pub const CHILD: u32 = 4;
    pub const EVENT_RECORD: u32 = 7;
    pub const MEMORY_OPERATIONS: u32 = 12;
    pub const CONDITIONAL: u32 = 13;

    /// A host function, a wait for a semaphore, or a batch of stream memory operations.
    pub fn may_wait_for_host(kind: u32) -> bool {
        matches!(kind, 3 | 9 | 12)
    }

    /// A host function, an empty node, an event, a semaphore, an allocation or a free. Any other kind, also
    /// of a later CUDA, may access memory while a kernel runs.
    pub fn moves_no_data(kind: u32) -> bool {
        matches!(kind, 3 | 5..=11)
    }
}

fn with_parameters<T>(call: &KernelCall, use_them: impl FnOnce(&KernelNode) -> T) -> T {
    let mut pointers = call.argument_pointers();
    use_them(&KernelNode {
        func: call.function.0 as _,
        gridDimX: call.blocks[0],
        gridDimY: call.blocks[1],
        gridDimZ: call.blocks[2],
        blockDimX: call.threads[0],
        blockDimY: call.threads[1],
        blockDimZ: call.threads[2],
        sharedMemBytes: call.shared_bytes,
        kernelParams: pointers.as_mut_ptr(),
        extra: null_mut(),
        kern: null_mut(),
        ctx: null_mut(),
    })
}

impl Graph {
    pub fn nodes(self) -> Result<Vec<Node>> {
        let mut count = 0;
        cu!(cuGraphGetNodes(self.0 as _, null_mut(), &mut count))?;
        let mut nodes = vec![0usize; count];
        if count > 0 {
            cu!(cuGraphGetNodes(
                self.0 as _,
                nodes.as_mut_ptr().cast(),
                &mut count
            ))?;
        }
        Ok(nodes.into_iter().map(Node).collect())
    }

    pub fn edges(self) -> Result<Vec<Edge>> {
        since(12030, "cuGraphGetEdges_v2")?;
        let mut count = 0;
        cu!(cuGraphGetEdges_v2(
            self.0 as _,
            null_mut(),
            null_mut(),
            null_mut(),
            &mut count
        ))?;
        let (mut from, mut to, mut data) =
            (vec![0usize; count], vec![0usize; count], vec![0u64; count]);
        if count > 0 {
            let (from, to) = (from.as_mut_ptr().cast(), to.as_mut_ptr().cast());
            cu!(cuGraphGetEdges_v2(
                self.0 as _,
                from,
                to,
                data.as_mut_ptr().cast(),
                &mut count
            ))?;
        }
        let edge = |index: usize| Edge {
            from: Node(from[index]),
            to: Node(to[index]),
            data: data[index],
        };
        Ok((0..count).map(edge).collect())
    }

    pub fn duplicate(self) -> Result<Graph> {
        query!(cuGraphClone(self.0 as _) -> usize).map(Graph)
    }

    /// This graph's copy of a node of the graph that it was cloned from.
    pub fn copy_of(self, original: Node) -> Result<Node> {
        query!(cuGraphNodeFindInClone(original.0 as _, self.0 as _) -> usize).map(Node)
    }

    pub fn add_kernel(self, call: &KernelCall, after: &[Node]) -> Result<Node> {
        let after: Vec<usize> = after.iter().map(|node| node.0).collect();
        let list = if after.is_empty() {
            std::ptr::null()
        } else {
            after.as_ptr().cast()
        };
        with_parameters(call, |parameters| {
            query!(cuGraphAddKernelNode_v2(self.0 as _, list, after.len(), parameters) -> usize)
                .map(Node)
        })
    }

    /// A node that records the event.
    pub fn add_event(self, event: Event, after: &[Node]) -> Result<Node> {
        let after = Vec::from_iter(after.iter().map(|node| node.0));
        let list = after
            .first()
            .map_or(std::ptr::null(), |_| after.as_ptr().cast());
        query!(cuGraphAddEventRecordNode(self.0 as _, list, after.len(), event.0 as _) -> usize)
            .map(Node)
    }

    pub fn add_edge(self, from: Node, to: Node) -> Result<()> {
        let (from, to) = (from.0 as sys::CUgraphNode, to.0 as sys::CUgraphNode);
        cu!(cuGraphAddDependencies_v2(
            self.0 as _,
            &from,
            &to,
            std::ptr::null(),
            1
        ))
    }

    pub fn remove_edge(self, Edge { from, to, data }: Edge) -> Result<()> {
        let (from, to) = (from.0 as sys::CUgraphNode, to.0 as sys::CUgraphNode);
        cu!(cuGraphRemoveDependencies_v2(
            self.0 as _,
            &from,
            &to,
            (&raw const data).cast(),
            1
        ))
    }

    pub fn instantiate(self, flags: u64) -> Result<Exec> {
        query!(cuGraphInstantiateWithFlags(self.0 as _, flags) -> usize).map(Exec)
    }

    pub fn destroy(self) {
        let _ = cu!(cuGraphDestroy(self.0 as _));
    }
}

impl Node {
    pub fn kind(self) -> Result<u32> {
        let mut kind = 0u32;
        cu!(cuGraphNodeGetType(self.0 as _, (&raw mut kind).cast())).map(|()| kind)
    }

    /// Its argument pointers hold until the node is changed or destroyed.
    pub fn kernel(self) -> Result<KernelNode> {
        since(12000, "cuGraphKernelNodeGetParams_v2")?;
        // SAFETY: the structure is integers and pointers, for which zero is valid.
        let mut parameters: KernelNode = unsafe { std::mem::zeroed() };
        cu!(cuGraphKernelNodeGetParams_v2(self.0 as _, &mut parameters)).map(|()| parameters)
    }

    fn shape(self, which: sys::CUlaunchAttributeID) -> Option<[u32; 3]> {
        let mut value = [0u64; 8];
        cu!(cuGraphKernelNodeGetAttribute(
            self.0 as _,
            which,
            value.as_mut_ptr().cast()
        ))
        .ok()?;
        Attribute {
            id: which as u32,
            value,
        }
        .shape()
    }

    /// Also true if the driver will not say.
    pub fn is_cooperative(self) -> bool {
        let (which, mut value) = (CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [0u64; 8]);
        cu!(cuGraphKernelNodeGetAttribute(
            self.0 as _,
            which,
            value.as_mut_ptr().cast()
        ))
        .is_err()
            || value[0] as u32 != 0
    }

    pub fn cluster(self) -> Option<[u32; 3]> {
        self.shape(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
    }

    /// Whether the GPU may run it in larger clusters than it requires.
    pub fn prefers_other_cluster(self) -> bool {
        let preferred = self.shape(CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION);
        preferred.is_some_and(|shape| shape != self.cluster().unwrap_or([1; 3]))
    }

    /// `ask` takes the lists for the other ends and the edges' data, and their length.
    fn edges(
        ask: impl Fn(*mut usize, *mut u64, &mut usize) -> Result<()>,
    ) -> Result<impl Iterator<Item = (Node, u64)>> {
        let mut count = 0;
        ask(null_mut(), null_mut(), &mut count)?;
        let (mut nodes, mut data) = (vec![0; count], vec![0; count]);
        if count > 0 {
            ask(nodes.as_mut_ptr(), data.as_mut_ptr(), &mut count)?;
        }
        Ok(nodes.into_iter().map(Node).zip(data))
    }

    pub fn incoming(self) -> Result<Vec<Edge>> {
        let ends = Node::edges(|nodes, data, count| {
            cu!(cuGraphNodeGetDependencies_v2(
                self.0 as _,
                nodes.cast(),
                data.cast(),
                count
            ))
        })?;
        Ok(ends
            .map(|(from, data)| Edge {
                from,
                to: self,
                data,
            })
            .collect())
    }

    pub fn outgoing(self) -> Result<Vec<Edge>> {
        let ends = Node::edges(|nodes, data, count| {
            cu!(cuGraphNodeGetDependentNodes_v2(
                self.0 as _,
                nodes.cast(),
                data.cast(),
                count
            ))
        })?;
        Ok(ends
            .map(|(to, data)| Edge {
                from: self,
                to,
                data,
            })
            .collect())
    }

    pub fn child(self) -> Result<Graph> {
        let mut graph = null_mut();
        cu!(cuGraphChildGraphNodeGetGraph(self.0 as _, &mut graph)).map(|()| Graph(graph as usize))
    }

    pub fn recorded_event(self) -> Result<usize> {
        let mut event = null_mut();
        cu!(cuGraphEventRecordNodeGetEvent(self.0 as _, &mut event)).map(|()| event as usize)
    }

    pub fn set_call(self, call: &KernelCall) -> Result<()> {
        // SAFETY: the parameters point at the call's own arguments.
        with_parameters(call, |parameters| unsafe { self.set_kernel(parameters) })
    }

    /// The node keeps its arguments, so `function` is another load of its kernel.
    pub fn set_same_kernel(self, function: Function) -> Result<()> {
        let (func, kern, ctx) = (function.0 as _, null_mut(), null_mut());
        let parameters = KernelNode {
            func,
            kern,
            ctx,
            ..self.kernel()?
        };
        // The driver may free the node's arguments before it has read the new ones.
        let scratch = Graph(query!(cuGraphCreate(0) -> usize)?);
        let set = query!(cuGraphAddKernelNode_v2(scratch.0 as _, std::ptr::null(), 0, &parameters) -> usize)
            // SAFETY: the arguments are those of the scratch node, which outlives the call.
            .and_then(|copy| unsafe { self.set_kernel(&Node(copy).kernel()?) });
        scratch.destroy();
        set
    }

    pub fn copy(self) -> Result<Copy3d> {
        let mut copy = Copy3d::default();
        cu!(cuGraphMemcpyNodeGetParams(
            self.0 as _,
            (&raw mut copy).cast()
        ))
        .map(|()| copy)
    }

    /// The bytes that a fill node writes, and those between its rows.
    pub fn fill(self) -> Result<Range<u64>> {
        // SAFETY: the structure is integers, for which zero is valid.
        let mut it: sys::CUDA_MEMSET_NODE_PARAMS = unsafe { std::mem::zeroed() };
        cu!(cuGraphMemsetNodeGetParams(self.0 as _, &mut it))?;
        Ok(rows(
            it.dst,
            it.pitch,
            it.width * it.elementSize as usize,
            it.height,
        ))
    }

    /// # Safety
    /// The argument pointers are valid for the function.
    pub unsafe fn set_kernel(self, parameters: &KernelNode) -> Result<()> {
        cu!(cuGraphKernelNodeSetParams_v2(self.0 as _, parameters))
    }

    pub fn set_copy(self, parameters: In<sys::CUDA_MEMCPY3D>) -> Result<()> {
        cu!(cuGraphMemcpyNodeSetParams(self.0 as _, parameters.as_ptr()))
    }

    pub fn set_fill(self, parameters: In<sys::CUDA_MEMSET_NODE_PARAMS>) -> Result<()> {
        cu!(cuGraphMemsetNodeSetParams(self.0 as _, parameters.as_ptr()))
    }

    /// `parameters` is a `CUgraphNodeParams`.
    pub fn set_any<T>(self, parameters: In<T>) -> Result<()> {
        cu!(cuGraphNodeSetParams(self.0 as _, parameters.as_ptr() as _))
    }
}

impl Exec {
    pub fn launch(self, stream: Stream) -> Result<()> {
        cu!(cuGraphLaunch(self.0 as _, stream.0 as _))
    }

    /// A launch in flight still completes.
    pub fn destroy(self) {
        let _ = cu!(cuGraphExecDestroy(self.0 as _));
    }
}
