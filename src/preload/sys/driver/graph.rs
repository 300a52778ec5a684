//! CUDA graphs.

use super::{Attribute, Copy3d, Event, Function, KernelCall, Result, Stream, rows, since};
use crate::sys::arguments::In;
use cudarc::driver::sys::{self, CUlaunchAttributeID::*};
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null, null_mut};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Graph(pub usize);
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Node(pub usize);

/// A graph of our own.
pub struct OwnedGraph(pub Graph);
/// An executable graph of our own.
pub struct Exec(usize);

pub type KernelNode = sys::CUDA_KERNEL_NODE_PARAMS;

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: Node,
    pub to: Node,
    /// A `CUgraphEdgeData`.
    data: usize,
}

impl Edge {
    fn new(from: usize, to: usize, data: usize) -> Edge {
        let (from, to) = (Node(from), Node(to));
        Edge { from, to, data }
    }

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
    let ([gx, gy, gz], [bx, by, bz]) = (call.shape.blocks, call.shape.threads);
    use_them(&KernelNode {
        func: call.function.0 as _,
        gridDimX: gx,
        gridDimY: gy,
        gridDimZ: gz,
        blockDimX: bx,
        blockDimY: by,
        blockDimZ: bz,
        sharedMemBytes: call.shape.shared_bytes,
        kernelParams: pointers.as_mut_ptr(),
        extra: null_mut(),
        kern: null_mut(),
        ctx: null_mut(),
    })
}

/// `ask` takes the columns of a table and their length. The first call only asks for that length.
fn table<const N: usize>(
    ask: impl Fn([*mut c_void; N], &mut usize) -> Result<()>,
) -> Result<impl Iterator<Item = [usize; N]>> {
    let mut count = 0;
    ask([null_mut(); N], &mut count)?;
    let mut columns = [(); N].map(|()| vec![0; count]);
    if count > 0 {
        ask(
            columns.each_mut().map(|it| it.as_mut_ptr().cast()),
            &mut count,
        )?;
    }
    Ok((0..count).map(move |row| columns.each_ref().map(|it| it[row])))
}

fn node_list(nodes: &[Node]) -> *const sys::CUgraphNode {
    nodes.first().map_or(null(), |_| nodes.as_ptr().cast())
}

impl Graph {
    pub fn nodes(self) -> Result<Vec<Node>> {
        let nodes = table(|[nodes], count| cu!(cuGraphGetNodes(self.0 as _, nodes.cast(), count)))?;
        Ok(nodes.map(|[node]| Node(node)).collect())
    }

    pub fn edges(self) -> Result<Vec<Edge>> {
        since(12030, "cuGraphGetEdges_v2")?;
        let edges = table(|[from, to, data], count| {
            cu!(cuGraphGetEdges_v2(
                self.0 as _,
                from.cast(),
                to.cast(),
                data.cast(),
                count
            ))
        })?;
        Ok(edges
            .map(|[from, to, data]| Edge::new(from, to, data))
            .collect())
    }

    pub fn duplicate(self) -> Result<OwnedGraph> {
        query!(cuGraphClone(self.0 as _) -> usize)
            .map(Graph)
            .map(OwnedGraph)
    }

    /// This graph's copy of a node of the graph that it was cloned from.
    pub fn copy_of(self, original: Node) -> Result<Node> {
        query!(cuGraphNodeFindInClone(original.0 as _, self.0 as _) -> usize).map(Node)
    }

    pub fn add_kernel(self, call: &KernelCall, after: &[Node]) -> Result<Node> {
        let list = node_list(after);
        with_parameters(call, |parameters| {
            query!(cuGraphAddKernelNode_v2(self.0 as _, list, after.len(), parameters) -> usize)
                .map(Node)
        })
    }

    /// A node that records the event.
    pub fn add_event(self, event: Event, after: &[Node]) -> Result<Node> {
        let list = node_list(after);
        query!(cuGraphAddEventRecordNode(self.0 as _, list, after.len(), event.0 as _) -> usize)
            .map(Node)
    }

    pub fn add_edge(self, from: Node, to: Node) -> Result<()> {
        let (from, to) = (from.0 as sys::CUgraphNode, to.0 as sys::CUgraphNode);
        cu!(cuGraphAddDependencies_v2(
            self.0 as _,
            &from,
            &to,
            null(),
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
}

impl Drop for OwnedGraph {
    fn drop(&mut self) {
        let _ = cu!(cuGraphDestroy(self.0.0 as _));
    }
}

impl Node {
    pub fn kind(self) -> Result<u32> {
        query_last!(cuGraphNodeGetType(self.0 as _) -> u32)
    }

    /// Its argument pointers hold until the node is changed or destroyed.
    pub fn kernel(self) -> Result<KernelNode> {
        since(12000, "cuGraphKernelNodeGetParams_v2")?;
        // SAFETY: the structure is integers and pointers, for which zero is valid.
        let mut parameters: KernelNode = unsafe { std::mem::zeroed() };
        cu!(cuGraphKernelNodeGetParams_v2(self.0 as _, &mut parameters)).map(|()| parameters)
    }

    fn attribute(self, which: sys::CUlaunchAttributeID) -> Option<Attribute> {
        let value =
            query_last!(cuGraphKernelNodeGetAttribute(self.0 as _, which) -> [u64; 8]).ok()?;
        Some(Attribute {
            id: which as u32,
            value,
        })
    }

    /// Also true if the driver will not say.
    pub fn is_cooperative(self) -> bool {
        self.attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            .is_none_or(|it| it.value[0] as u32 != 0)
    }

    pub fn cluster(self) -> Option<[u32; 3]> {
        self.attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)?
            .shape()
    }

    /// Whether the GPU may run it in larger clusters than it requires.
    pub fn prefers_other_cluster(self) -> bool {
        let preferred = self.attribute(CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION);
        preferred
            .and_then(|it| it.shape())
            .is_some_and(|shape| shape != self.cluster().unwrap_or([1; 3]))
    }

    pub fn incoming(self) -> Result<Vec<Edge>> {
        let ends = table(|[from, data], count| {
            cu!(cuGraphNodeGetDependencies_v2(
                self.0 as _,
                from.cast(),
                data.cast(),
                count
            ))
        })?;
        Ok(ends
            .map(|[from, data]| Edge::new(from, self.0, data))
            .collect())
    }

    pub fn outgoing(self) -> Result<Vec<Edge>> {
        let ends = table(|[to, data], count| {
            cu!(cuGraphNodeGetDependentNodes_v2(
                self.0 as _,
                to.cast(),
                data.cast(),
                count
            ))
        })?;
        Ok(ends.map(|[to, data]| Edge::new(self.0, to, data)).collect())
    }

    pub fn child(self) -> Result<Graph> {
        query_last!(cuGraphChildGraphNodeGetGraph(self.0 as _) -> usize).map(Graph)
    }

    pub fn recorded_event(self) -> Result<usize> {
        query_last!(cuGraphEventRecordNodeGetEvent(self.0 as _) -> usize)
    }

    pub fn set_call(self, call: &KernelCall) -> Result<()> {
        // SAFETY: the parameters point at the call's own arguments.
        with_parameters(call, |parameters| unsafe { self.set_kernel(parameters) })
    }

    /// The node keeps its arguments, so `function` is another load of its kernel.
    pub fn set_same_kernel(self, function: Function) -> Result<()> {
        let parameters = KernelNode {
            func: function.0 as _,
            kern: null_mut(),
            ctx: null_mut(),
            ..self.kernel()?
        };
        // The driver may free the node's arguments before it has read the new ones.
        let scratch = OwnedGraph(Graph(query!(cuGraphCreate(0) -> usize)?));
        let copy =
            query!(cuGraphAddKernelNode_v2(scratch.0.0 as _, null(), 0, &parameters) -> usize)?;
        // SAFETY: the arguments are those of the scratch node, which outlives the call.
        unsafe { self.set_kernel(&Node(copy).kernel()?) }
    }

    pub fn copy(self) -> Result<Copy3d> {
        query_last!(cuGraphMemcpyNodeGetParams(self.0 as _) -> Copy3d)
    }

    /// The bytes that a fill node writes, and those between its rows.
    pub fn fill(self) -> Result<Range<u64>> {
        // SAFETY: the structure is integers, for which zero is valid.
        let mut it: sys::CUDA_MEMSET_NODE_PARAMS = unsafe { std::mem::zeroed() };
        cu!(cuGraphMemsetNodeGetParams(self.0 as _, &mut it))?;
        let width = it.width * it.elementSize as usize;
        Ok(rows(it.dst, it.pitch, width, it.height))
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
    pub fn launch(&self, stream: Stream) -> Result<()> {
        cu!(cuGraphLaunch(self.0 as _, stream.0 as _))
    }
}

/// A launch in flight still completes.
impl Drop for Exec {
    fn drop(&mut self) {
        let _ = cu!(cuGraphExecDestroy(self.0 as _));
    }
}
