//! Every driver function that we intercept, in one list. `sys/symbols/harmless.rs` has the others.
//!
//! An entry is the CUDA version of the signature, the symbol, its per-thread-stream variant if it has
//! one, the arguments, and what we do. An argument that we only pass on is a `usize`: all of them travel
//! in integer registers or 8-byte stack slots.
#![allow(non_snake_case, clippy::too_many_arguments)]

use super::dispatch::intercept;
use super::session::Session;
use crate::intercept::graphs::{AnyNode, Update};
use crate::intercept::transfers::{self, ELSEWHERE};
use crate::intercept::waits::Wait;
use crate::intercept::{launch, memory, modules, streams};
use crate::state::modules::Source;
use crate::state::reclaim::forward_allocation;
use crate::sys::arguments::{Count, ImageAddress, In, Name, Out, PointerList};
use crate::sys::call::Call;
use crate::sys::driver::{
    Copy2d, Copy3d, Function, KernelNode, Launch, LaunchConfig, MemoryOperation, NOT_INITIALIZED,
    Status,
};
use crate::sys::symbols::{Hook, Hooks};
use cudarc::driver::sys::{CUDA_LAUNCH_PARAMS, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS};
use scope_advice_core::model::MemoryKind;
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

macro_rules! hook {
    ($call:ident $session:ident $version:literal $name:ident $per_thread:literal ($($argument:ident: $type:ty),*) $body:expr) => {
        mod $name {
            use super::*;

            pub static HOOK: Hook = Hook {
                symbol: match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(symbol) => symbol,
                    Err(_) => panic!("a symbol has no NUL inside"),
                },
                version: $version,
                per_thread: $per_thread,
                #[cfg(test)]
                arguments: &[$(stringify!($argument)),*],
                ours: || ours as *const () as usize,
                real: AtomicUsize::new(0),
            };

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> Status {
                // SAFETY: the caller keeps the driver function's contract.
                unsafe { ours($($argument),*) }
            }

            /// The exported name may resolve to the driver's function, so addresses are taken of this.
            #[allow(unused_variables, unreachable_patterns)]
            unsafe extern "C" fn ours($($argument: $type),*) -> Status {
                let real = HOOK.real();
                if real == 0 {
                    return NOT_INITIALIZED;
                }
                // SAFETY: `real` is the driver's function with this signature.
                let real = unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> Status>(real) };
                // SAFETY: the arguments are the program's own.
                let driver = || unsafe { real($($argument),*) };
                intercept(stringify!($name), $per_thread, &driver, |$call| {
                    let $session = Session::running();
                    $body
                })
            }
        }
    };
}

macro_rules! variants {
    ($call:ident $session:ident $version:literal [$name:ident $($per_thread:ident)?] $arguments:tt $body:expr) => {
        hook!($call $session $version $name false $arguments $body);
        $(hook!($call $session $version $per_thread true $arguments $body);)?
    };
}

macro_rules! hooks {
    (
        |$call:ident, $session:ident|
        always { $($version0:literal $name0:ident $arguments0:tt => $body0:expr;)* }
        in_session { $($version:literal $name:ident $(| $per_thread:ident)? ($($arguments:tt)*) => $body:expr;)* }
    ) => {
        $(variants!($call $session $version0 [$name0] $arguments0 $body0);)*
        $(variants!($call $session $version [$name $($per_thread)?] ($($arguments)*) if let Some($session) = $session { $body });)*
        pub static HOOKS: Hooks = Hooks(&[$(&$name0::HOOK,)* $(&$name::HOOK, $(&$per_thread::HOOK,)?)*]);
    };
}

fn get_proc_address(call: &Call, name: Name, found: Out) {
    found.update(call, |real| {
        name.get()
            .map_or(real, |name| HOOKS.in_place_of(name, real))
    });
}

hooks! { |call, s|
always {
    11030 cuGetProcAddress(name: Name, found: Out, a: usize, b: usize) => get_proc_address(call, name, found);
    12000 cuGetProcAddress_v2(name: Name, found: Out, a: usize, b: usize, c: usize) => get_proc_address(call, name, found);
    2000 cuInit(flags: usize) => Session::initialize(call, HOOKS);
}
in_session {
    2000 cuModuleLoad(module: Out, path: Name) => modules::load(s.program, call, module, Source::File(path), None);
    2000 cuModuleLoadData(module: Out, image: ImageAddress) => modules::load(s.program, call, module, Source::Memory(image), None);
    2010 cuModuleLoadDataEx(module: Out, image: ImageAddress, count: Count, names: In<u32>, values: In<usize>) => modules::load(s.program, call, module, Source::Memory(image), Some((names, values, count)));
    2000 cuModuleLoadFatBinary(module: Out, image: ImageAddress) => modules::load(s.program, call, module, Source::Memory(image), None);
    12000 cuLibraryLoadData(library: Out, image: ImageAddress, names: In<u32>, values: In<usize>, count: Count, d: usize, e: usize, f: usize) => modules::load(s.program, call, library, Source::Memory(image), Some((names, values, count)));
    12000 cuLibraryLoadFromFile(library: Out, path: Name, names: In<u32>, values: In<usize>, count: Count, d: usize, e: usize, f: usize) => modules::load(s.program, call, library, Source::File(path), Some((names, values, count)));
    2000 cuModuleUnload(module: usize) => s.kernels.unload(module);
    12000 cuLibraryUnload(library: usize) => s.kernels.unload(library);
    2000 cuModuleGetFunction(function: Out, module: usize, name: Name) => modules::look_up(s.program, call, function, module, name, false);
    12000 cuLibraryGetKernel(kernel: Out, library: usize, name: Name) => modules::look_up(s.program, call, kernel, library, name, true);
    12000 cuLibraryGetModule(module: Out, library: usize) => modules::derive(s.program, call, module, library);
    12000 cuKernelGetFunction(function: Out, kernel: usize) => modules::derive(s.program, call, function, kernel);
    9000 cuFuncSetAttribute(a: usize, b: usize, c: usize) => modules::set_attribute(s.program, call);
    3000 cuFuncSetCacheConfig(function: usize, config: u32) => modules::set_cache_config(s.program, call, Function(function), config);
    12000 cuKernelSetCacheConfig(kernel: usize, config: u32, a: usize) => modules::set_cache_config(s.program, call, Function(kernel), config);
    12000 cuKernelSetAttribute(a: usize, b: usize, c: usize, d: usize) => modules::set_attribute(s.program, call);

    4000 cuLaunchKernel | cuLaunchKernel_ptsz(f: usize, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, stream: usize, arguments: PointerList, extra: PointerList)
        => launch::launch(s.kernels, call, Launch::new(f, [[gx, gy, gz], [bx, by, bz]], shared, [arguments, extra]), call.stream(stream));
    9000 cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(f: usize, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, stream: usize, arguments: PointerList)
        => launch::launch(s.kernels, call, Launch::new(f, [[gx, gy, gz], [bx, by, bz]], shared, [arguments, PointerList::NONE]).cooperative(), call.stream(stream));
    11060 cuLaunchKernelEx | cuLaunchKernelEx_ptsz(config: In<LaunchConfig>, f: usize, arguments: PointerList, extra: PointerList)
        => if let Some(config) = config.get() { launch::launch(s.kernels, call, Launch::configured(config, f, [arguments, extra]), call.stream(config.stream)) };
    9000 cuLaunchCooperativeKernelMultiDevice(launches: In<CUDA_LAUNCH_PARAMS>, count: Count, flags: usize) => launch::on_many_devices(s.kernels, call, launches, count);
    2000 cuLaunch(f: usize) => launch::unrecordable(s.kernels, call, f, call.stream(0));
    2000 cuLaunchGrid(f: usize, a: usize, b: usize) => launch::unrecordable(s.kernels, call, f, call.stream(0));
    2000 cuLaunchGridAsync(f: usize, a: usize, b: usize, stream: usize) => launch::unrecordable(s.kernels, call, f, call.stream(stream));

    12020 cuGraphAddNode(node: Out, a: usize, b: usize, c: usize, p: In<AnyNode>) => s.graphs.add_node(call, node, p);
    12030 cuGraphAddNode_v2(node: Out, a: usize, b: usize, c: usize, d: usize, p: In<AnyNode>) => s.graphs.add_node(call, node, p);
    10000 cuGraphInstantiate(exec: Out, graph: usize, a: usize, b: usize, c: usize) => s.graphs.instantiate(call, exec, graph, 0);
    11000 cuGraphInstantiate_v2(exec: Out, graph: usize, a: usize, b: usize, c: usize) => s.graphs.instantiate(call, exec, graph, 0);
    11040 cuGraphInstantiateWithFlags(exec: Out, graph: usize, flags: u64) => s.graphs.instantiate(call, exec, graph, flags);
    12000 cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz(exec: Out, graph: usize, flags: In<u64>)
        => s.graphs.instantiate(call, exec, graph, flags.get().copied().unwrap_or(0));
    10000 cuGraphLaunch | cuGraphLaunch_ptsz(exec: usize, stream: usize) => s.graphs.launch(call, exec, call.stream(stream));
    10000 cuGraphExecDestroy(exec: usize) => s.graphs.destroy(exec);
    10020 cuGraphExecUpdate(exec: usize, graph: usize, a: usize, b: usize) => s.graphs.update(call, exec, 0, Update::Whole(graph));
    12000 cuGraphExecUpdate_v2(exec: usize, graph: usize, a: usize) => s.graphs.update(call, exec, 0, Update::Whole(graph));
    10010 cuGraphExecKernelNodeSetParams(exec: usize, node: usize, p: In<u8>) => s.graphs.update(call, exec, node, Update::OldKernel(p));
    12000 cuGraphExecKernelNodeSetParams_v2(exec: usize, node: usize, p: In<KernelNode>) => s.graphs.update(call, exec, node, Update::Kernel(p));
    10020 cuGraphExecMemcpyNodeSetParams(exec: usize, node: usize, p: In<CUDA_MEMCPY3D>, a: usize) => s.graphs.update(call, exec, node, Update::Copy(p));
    10020 cuGraphExecMemsetNodeSetParams(exec: usize, node: usize, p: In<CUDA_MEMSET_NODE_PARAMS>, a: usize) => s.graphs.update(call, exec, node, Update::Fill(p));
    12020 cuGraphExecNodeSetParams(exec: usize, node: usize, p: In<AnyNode>) => s.graphs.update(call, exec, node, Update::Any(p));
    11010 cuGraphExecChildGraphNodeSetParams(exec: usize, node: usize, graph: usize) => s.graphs.update(call, exec, node, Update::Child(graph));
    10020 cuGraphExecHostNodeSetParams(exec: usize, node: usize, a: usize) => s.graphs.update(call, exec, node, Update::Other);
    11010 cuGraphExecEventRecordNodeSetEvent(exec: usize, node: usize, event: usize) => s.graphs.update(call, exec, node, Update::RecordedEvent(event));
    11010 cuGraphExecEventWaitNodeSetEvent(exec: usize, node: usize, a: usize) => s.graphs.update(call, exec, node, Update::Other);
    11020 cuGraphExecExternalSemaphoresSignalNodeSetParams(exec: usize, node: usize, a: usize) => s.graphs.update(call, exec, node, Update::Other);
    11020 cuGraphExecExternalSemaphoresWaitNodeSetParams(exec: usize, node: usize, a: usize) => s.graphs.update(call, exec, node, Update::Other);
    11070 cuGraphExecBatchMemOpNodeSetParams(exec: usize, node: usize, a: usize) => s.graphs.update(call, exec, node, Update::Other);
    11000 cuGraphKernelNodeSetAttribute(a: usize, attribute: u32, b: usize) => launch::note_attribute(s.program, attribute);
    11060 cuGraphNodeSetEnabled(exec: usize, node: usize, a: usize) => s.graphs.update(call, exec, node, Update::Enabled);

    12040 cuGreenCtxCreate(a: usize, b: usize, c: usize, d: usize) => s.program.contexts.has_partitions.store(true, Relaxed);
    4000 cuCtxDestroy_v2(context: usize) => s.waits.destroy_context(call, context);
    2000 cuCtxDestroy(context: usize) => s.waits.destroy_context(call, context);
    11000 cuDevicePrimaryCtxRelease_v2(device: u32) => s.waits.release_primary_context(call, device);
    11000 cuDevicePrimaryCtxReset_v2(device: u32) => s.waits.release_primary_context(call, device);
    7000 cuDevicePrimaryCtxRelease(device: u32) => s.waits.release_primary_context(call, device);
    7000 cuDevicePrimaryCtxReset(device: u32) => s.waits.release_primary_context(call, device);

    2000 cuCtxSynchronize() => s.waits.for_context(call, 0);
    13000 cuCtxSynchronize_v2(context: usize) => s.waits.for_context(call, context);
    2000 cuStreamSynchronize | cuStreamSynchronize_ptsz(stream: usize) => s.waits.for_stream(call, call.stream(stream), Wait::Blocks);
    2000 cuStreamQuery | cuStreamQuery_ptsz(stream: usize) => s.waits.for_stream(call, call.stream(stream), Wait::Queries);
    2000 cuStreamCreate(a: usize, b: usize) => s.program.streams.create(call);
    5050 cuStreamCreateWithPriority(a: usize, b: usize, c: usize) => s.program.streams.create(call);
    12050 cuGreenCtxStreamCreate(a: usize, b: usize, c: usize, d: usize) => s.program.streams.create(call);
    4000 cuStreamDestroy_v2(stream: usize) => streams::destroy(s.program, call.stream(stream));
    2000 cuStreamDestroy(stream: usize) => streams::destroy(s.program, call.stream(stream));
    2000 cuEventRecord | cuEventRecord_ptsz(event: usize, stream: usize) => streams::record_event(s.program, call, event, call.stream(stream));
    11010 cuEventRecordWithFlags | cuEventRecordWithFlags_ptsz(event: usize, stream: usize, a: usize) => streams::record_event(s.program, call, event, call.stream(stream));
    12050 cuCtxRecordEvent(context: usize, event: usize) => streams::forget_event(s.program, event);
    12040 cuGreenCtxRecordEvent(context: usize, event: usize) => streams::forget_event(s.program, event);
    4000 cuEventDestroy_v2(event: usize) => streams::forget_event(s.program, event);
    2000 cuEventDestroy(event: usize) => streams::forget_event(s.program, event);
    3020 cuStreamWaitEvent | cuStreamWaitEvent_ptsz(stream: usize, event: usize, a: usize) => streams::wait_event(s.program, call, call.stream(stream), event);
    2000 cuEventSynchronize(event: usize) => s.waits.for_event(call, event, Wait::Blocks);
    2000 cuEventQuery(event: usize) => s.waits.for_event(call, event, Wait::Queries);
    10000 cuStreamBeginCapture | cuStreamBeginCapture_ptsz(stream: usize) => streams::begin_capture(s.program, call);
    10010 cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz(stream: usize, a: usize) => streams::begin_capture(s.program, call);
    12030 cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) => streams::begin_capture(s.program, call);
    13030 cuStreamBeginRecaptureToGraph | cuStreamBeginRecaptureToGraph_ptsz(a: usize, b: usize, c: usize, d: usize, e: usize) => streams::begin_capture(s.program, call);
    10000 cuStreamEndCapture | cuStreamEndCapture_ptsz(stream: usize, a: usize) => s.program.streams.end_capture(call, call.stream(stream));
    13010 cuStreamEndCaptureToCig | cuStreamEndCaptureToCig_ptsz(stream: usize) => s.program.streams.end_capture(call, call.stream(stream));
    13010 cuStreamBeginCaptureToCig | cuStreamBeginCaptureToCig_ptsz(a: usize, b: usize) => streams::begin_capture_for_graphics(s.program, call);
    11000 cuStreamSetAttribute | cuStreamSetAttribute_ptsz(stream: usize, attribute: u32, a: usize) => launch::note_attribute(s.program, attribute);

    10000 cuLaunchHostFunc | cuLaunchHostFunc_ptsz(stream: usize, a: usize, b: usize) => streams::enqueue_blocker(s.program, call, stream);
    13010 cuLaunchHostFunc_v2 | cuLaunchHostFunc_v2_ptsz(stream: usize, a: usize, b: usize, c: usize) => streams::enqueue_blocker(s.program, call, stream);
    5000 cuStreamAddCallback | cuStreamAddCallback_ptsz(stream: usize, a: usize, b: usize, c: usize) => streams::enqueue_blocker(s.program, call, stream);
    10000 cuWaitExternalSemaphoresAsync | cuWaitExternalSemaphoresAsync_ptsz(a: usize, b: usize, c: usize, stream: usize) => streams::enqueue_blocker(s.program, call, stream);
    8000 cuStreamWaitValue32 | cuStreamWaitValue32_ptsz(stream: usize, address: u64, b: usize, c: usize) => streams::enqueue_wait(s.program, call, stream, || transfers::wait_for_value(address, 4));
    9000 cuStreamWaitValue64 | cuStreamWaitValue64_ptsz(stream: usize, address: u64, b: usize, c: usize) => streams::enqueue_wait(s.program, call, stream, || transfers::wait_for_value(address, 8));
    8000 cuStreamWriteValue32 | cuStreamWriteValue32_ptsz(stream: usize, address: u64, b: usize, c: usize) => streams::enqueue(s.program, call, stream, || transfers::write_value(address, 4));
    9000 cuStreamWriteValue64 | cuStreamWriteValue64_ptsz(stream: usize, address: u64, b: usize, c: usize) => streams::enqueue(s.program, call, stream, || transfers::write_value(address, 8));
    8000 cuStreamBatchMemOp | cuStreamBatchMemOp_ptsz(stream: usize, count: Count, all: In<MemoryOperation>, c: usize) => streams::enqueue_wait(s.program, call, stream, || transfers::memory_operations(all.read_by(call, count)));
    11070 cuStreamWaitValue32_v2 | cuStreamWaitValue32_v2_ptsz(stream: usize, address: u64, b: usize, c: usize) => streams::enqueue_wait(s.program, call, stream, || transfers::wait_for_value(address, 4));
    11070 cuStreamWaitValue64_v2 | cuStreamWaitValue64_v2_ptsz(stream: usize, address: u64, b: usize, c: usize) => streams::enqueue_wait(s.program, call, stream, || transfers::wait_for_value(address, 8));
    11070 cuStreamWriteValue32_v2 | cuStreamWriteValue32_v2_ptsz(stream: usize, address: u64, b: usize, c: usize) => streams::enqueue(s.program, call, stream, || transfers::write_value(address, 4));
    11070 cuStreamWriteValue64_v2 | cuStreamWriteValue64_v2_ptsz(stream: usize, address: u64, b: usize, c: usize) => streams::enqueue(s.program, call, stream, || transfers::write_value(address, 8));
    11070 cuStreamBatchMemOp_v2 | cuStreamBatchMemOp_v2_ptsz(stream: usize, count: Count, all: In<MemoryOperation>, c: usize) => streams::enqueue_wait(s.program, call, stream, || transfers::memory_operations(all.read_by(call, count)));

    4000 cuMemcpyAsync | cuMemcpyAsync_ptsz(to: u64, from: u64, bytes: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy(to, from, bytes));
    4000 cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz(to: u64, a: usize, from: u64, b: usize, bytes: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy(to, from, bytes));
    3020 cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz(to: u64, from: u64, bytes: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy(to, ELSEWHERE, bytes));
    3020 cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz(to: u64, from: u64, bytes: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy(ELSEWHERE, from, bytes));
    3020 cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz(to: u64, from: u64, bytes: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy(to, from, bytes));
    3020 cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz(copy: In<Copy2d>, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy_2d(copy.get()));
    3020 cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz(copy: In<Copy3d>, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy_3d(copy.get()));
    4000 cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz(copy: In<Copy3d>, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy_3d(copy.get()));
    12080 cuMemcpyBatchAsync | cuMemcpyBatchAsync_ptsz(to: In<u64>, from: In<u64>, sizes: In<u64>, count: Count, e: usize, f: usize, g: usize, h: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copies(call, [to, from, sizes], count));
    13000 cuMemcpyBatchAsync_v2 | cuMemcpyBatchAsync_v2_ptsz(to: In<u64>, from: In<u64>, sizes: In<u64>, count: Count, e: usize, f: usize, g: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copies(call, [to, from, sizes], count));
    12080 cuMemcpy3DBatchAsync | cuMemcpy3DBatchAsync_ptsz(a: usize, b: usize, c: usize, d: usize, stream: usize) => streams::enqueue(s.program, call, stream, transfers::unknown_copy);
    13000 cuMemcpy3DBatchAsync_v2 | cuMemcpy3DBatchAsync_v2_ptsz(a: usize, b: usize, c: usize, stream: usize) => streams::enqueue(s.program, call, stream, transfers::unknown_copy);
    13020 cuMemcpyWithAttributesAsync | cuMemcpyWithAttributesAsync_ptsz(to: u64, from: u64, bytes: usize, a: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy(to, from, bytes));
    13020 cuMemcpy3DWithAttributesAsync | cuMemcpy3DWithAttributesAsync_ptsz(a: usize, b: usize, stream: usize) => streams::enqueue(s.program, call, stream, transfers::unknown_copy);
    3020 cuMemcpyHtoAAsync_v2 | cuMemcpyHtoAAsync_v2_ptsz(a: usize, b: usize, c: usize, d: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy(ELSEWHERE, ELSEWHERE, 0));
    3020 cuMemcpyAtoHAsync_v2 | cuMemcpyAtoHAsync_v2_ptsz(a: usize, b: usize, c: usize, d: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::copy(ELSEWHERE, ELSEWHERE, 0));
    12060 cuMemBatchDecompressAsync | cuMemBatchDecompressAsync_ptsz(a: usize, b: usize, c: usize, d: usize, stream: usize) => streams::enqueue(s.program, call, stream, transfers::unknown_copy);
    13050 cuFabricCpyBatchAsync | cuFabricCpyBatchAsync_ptsz(a: usize, b: usize, c: usize, stream: usize) => streams::enqueue(s.program, call, stream, transfers::unknown_copy);
    3020 cuMemsetD8Async | cuMemsetD8Async_ptsz(start: u64, a: usize, width: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::fill_row(start, 1, width));
    3020 cuMemsetD16Async | cuMemsetD16Async_ptsz(start: u64, a: usize, width: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::fill_row(start, 2, width));
    3020 cuMemsetD32Async | cuMemsetD32Async_ptsz(start: u64, a: usize, width: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::fill_row(start, 4, width));
    3020 cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz(start: u64, pitch: usize, a: usize, width: usize, height: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::fill_rows(start, pitch, 1, width, height));
    3020 cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz(start: u64, pitch: usize, a: usize, width: usize, height: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::fill_rows(start, pitch, 2, width, height));
    3020 cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz(start: u64, pitch: usize, a: usize, width: usize, height: usize, stream: usize) => streams::enqueue(s.program, call, stream, || transfers::fill_rows(start, pitch, 4, width, height));
    4000 cuMemcpy | cuMemcpy_ptds(to: u64, from: u64, bytes: usize) => s.waits.blocking_copy(call, Some(to), transfers::copy(to, from, bytes));
    4000 cuMemcpyPeer | cuMemcpyPeer_ptds(to: u64, a: usize, from: u64, b: usize, bytes: usize) => s.waits.blocking_copy(call, None, transfers::copy(to, from, bytes));
    3020 cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds(to: u64, from: u64, bytes: usize) => s.waits.blocking_copy(call, None, transfers::copy(to, ELSEWHERE, bytes));
    3020 cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds(to: u64, from: u64, bytes: usize) => s.waits.blocking_copy(call, Some(to), transfers::copy(ELSEWHERE, from, bytes));
    3020 cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds(to: u64, from: u64, bytes: usize) => s.waits.blocking_copy(call, None, transfers::copy(to, from, bytes));
    3020 cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds(to: u64, a: usize, b: usize, bytes: usize) => s.waits.blocking_copy(call, None, transfers::copy(to, ELSEWHERE, bytes));
    3020 cuMemcpyDtoA_v2 | cuMemcpyDtoA_v2_ptds(a: usize, b: usize, from: u64, bytes: usize) => s.waits.blocking_copy(call, None, transfers::copy(ELSEWHERE, from, bytes));
    3020 cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds(a: usize, b: usize, c: usize, d: usize) => s.waits.blocking_copy(call, None, transfers::copy(ELSEWHERE, ELSEWHERE, 0));
    3020 cuMemcpyAtoA_v2 | cuMemcpyAtoA_v2_ptds(a: usize, b: usize, c: usize, d: usize, e: usize) => s.waits.blocking_copy(call, None, transfers::copy(ELSEWHERE, ELSEWHERE, 0));
    3020 cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds(to: u64, b: usize, c: usize, d: usize) => s.waits.blocking_copy(call, Some(to), transfers::copy(ELSEWHERE, ELSEWHERE, 0));
    3020 cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds(copy: In<Copy2d>) => s.waits.blocking_copy(call, None, transfers::copy_2d(copy.get()));
    3020 cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds(copy: In<Copy2d>) => s.waits.blocking_copy(call, None, transfers::copy_2d(copy.get()));
    3020 cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds(copy: In<Copy3d>) => s.waits.blocking_copy(call, None, transfers::copy_3d(copy.get()));
    4000 cuMemcpy3DPeer | cuMemcpy3DPeer_ptds(copy: In<Copy3d>) => s.waits.blocking_copy(call, None, transfers::copy_3d(copy.get()));
    3020 cuMemsetD8_v2 | cuMemsetD8_v2_ptds(start: u64, a: usize, width: usize) => streams::enqueue_fill(s.program, call, transfers::fill_row(start, 1, width));
    3020 cuMemsetD16_v2 | cuMemsetD16_v2_ptds(start: u64, a: usize, width: usize) => streams::enqueue_fill(s.program, call, transfers::fill_row(start, 2, width));
    3020 cuMemsetD32_v2 | cuMemsetD32_v2_ptds(start: u64, a: usize, width: usize) => streams::enqueue_fill(s.program, call, transfers::fill_row(start, 4, width));
    3020 cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds(start: u64, pitch: usize, a: usize, width: usize, height: usize) => streams::enqueue_fill(s.program, call, transfers::fill_rows(start, pitch, 1, width, height));
    3020 cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds(start: u64, pitch: usize, a: usize, width: usize, height: usize) => streams::enqueue_fill(s.program, call, transfers::fill_rows(start, pitch, 2, width, height));
    3020 cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds(start: u64, pitch: usize, a: usize, width: usize, height: usize) => streams::enqueue_fill(s.program, call, transfers::fill_rows(start, pitch, 4, width, height));

    3020 cuMemAlloc_v2(base: Out, bytes: usize) => { forward_allocation(call, bytes); memory::allocate(s.program, call, &memory::DEVICE, base, bytes) };
    3020 cuMemAllocPitch_v2(base: Out, pitch: Out, a: usize, rows: usize, b: usize) => memory::allocate(s.program, call, &memory::DEVICE, base, pitch.after(call).unwrap_or(0) * rows);
    6000 cuMemAllocManaged(base: Out, bytes: usize, a: usize) => memory::allocate(s.program, call, &memory::MANAGED, base, bytes);
    3020 cuMemAllocHost_v2(base: Out, bytes: usize) => memory::allocate(s.program, call, &memory::HOST, base, bytes);
    2020 cuMemHostAlloc(base: Out, bytes: usize, a: usize) => memory::allocate(s.program, call, &memory::HOST, base, bytes);
    6050 cuMemHostRegister_v2(base: usize, bytes: usize, a: usize) => memory::add(s.program, call, &memory::HOST, base, bytes);
    4000 cuMemHostRegister(base: usize, bytes: usize, a: usize) => memory::add(s.program, call, &memory::HOST, base, bytes);
    11020 cuMemAllocAsync | cuMemAllocAsync_ptsz(base: Out, bytes: usize, a: usize) => { forward_allocation(call, bytes); memory::allocate(s.program, call, &memory::POOLED, base, bytes) };
    11020 cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz(base: Out, bytes: usize, a: usize, b: usize) => { forward_allocation(call, bytes); memory::allocate(s.program, call, &memory::POOLED, base, bytes) };
    3020 cuMemGetInfo_v2(free: Out, a: usize) => free.update(call, |free| free + memory::held_by_us(s.program));
    10020 cuMemMap(base: usize, bytes: usize, offset: u64, handle: u64, a: usize) => memory::map(s.program, call, base, bytes, (handle, offset));
    11000 cuIpcOpenMemHandle_v2(base: Out, handle: memory::IpcHandle, a: usize) => memory::import(s.program, call, base);
    4010 cuIpcOpenMemHandle(base: Out, handle: memory::IpcHandle, a: usize) => memory::import(s.program, call, base);
    4010 cuIpcGetMemHandle(a: usize, base: usize) => if call.forward() { memory::export(s.program, base) };
    11070 cuMemGetHandleForAddressRange(a: usize, base: usize, b: usize, c: usize, d: usize) => if call.forward() { memory::export(s.program, base) };
    10000 cuExternalMemoryGetMappedBuffer(base: Out, a: usize, b: usize) => memory::import(s.program, call, base);
    3020 cuGraphicsResourceGetMappedPointer_v2(base: Out, a: usize, b: usize) => memory::import(s.program, call, base);
    3020 cuMemFree_v2(base: usize) => memory::free(s.program, call, base, None);
    2000 cuMemFreeHost(base: usize) => memory::free(s.program, call, base, None);
    4000 cuMemHostUnregister(base: usize) => memory::free(s.program, call, base, None);
    11020 cuMemFreeAsync | cuMemFreeAsync_ptsz(base: usize, a: usize) => memory::free_later(s.program, base);
    10020 cuMemUnmap(base: usize, bytes: usize) => memory::free(s.program, call, base, Some(bytes));
    10020 cuMemSetAccess(base: usize, a: usize, grants: In<memory::Grant>, count: Count) => memory::grant(s.program, call, base, grants, count);
    11020 cuMemPoolSetAccess(a: usize, b: usize, c: usize) => memory::share_handles(s.program, MemoryKind::Peer);
    10020 cuMemExportToShareableHandle(a: usize, b: usize, c: usize, d: usize) => memory::share_handles(s.program, MemoryKind::Exported);
    10020 cuMemImportFromShareableHandle(a: usize, b: usize, c: usize) => memory::share_handles(s.program, MemoryKind::Exported);
    11020 cuMemPoolExportToShareableHandle(a: usize, b: usize, c: usize, d: usize) => memory::share_handles(s.program, MemoryKind::Exported);
    11020 cuMemPoolImportPointer(base: Out, a: usize, b: usize) => memory::import(s.program, call, base);
    12010 cuMulticastAddDevice(a: usize, b: usize) => memory::share_handles(s.program, MemoryKind::Multicast);
    12010 cuMulticastBindMem(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) => memory::share_handles(s.program, MemoryKind::Multicast);
    13010 cuMulticastBindMem_v2(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize) => memory::share_handles(s.program, MemoryKind::Multicast);
    12010 cuMulticastBindAddr(a: usize, b: usize, c: usize, d: usize, e: usize) => memory::share_handles(s.program, MemoryKind::Multicast);
    13010 cuMulticastBindAddr_v2(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) => memory::share_handles(s.program, MemoryKind::Multicast);
    13030 cuLogicalEndpointBindMem(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize) => memory::share_handles(s.program, MemoryKind::Exported);
    13030 cuLogicalEndpointBindAddr(a: usize, b: usize, c: usize, base: usize, d: usize, e: usize)
        => if call.forward() { memory::export(s.program, base); memory::share_handles(s.program, MemoryKind::Exported) };
    // Its one attribute readies the memory for a network card or another device to access.
    6000 cuPointerSetAttribute(a: usize, b: usize, base: usize) => if call.forward() { memory::export(s.program, base) };
    4000 cuCtxEnablePeerAccess(peer: usize, a: usize) => memory::open_to_peers(s.program, peer);

    4000 cuProfilerStart() => streams::set_profiling(s.program, true);
    4000 cuProfilerStop() => streams::set_profiling(s.program, false);

    // Hooked only so that, like all the others, they get our memory if they run out.
    3020 cuCtxCreate_v2(a: usize, b: usize, c: usize) => {};
    11040 cuCtxCreate_v3(a: usize, b: usize, c: usize, d: usize, e: usize) => {};
    12050 cuCtxCreate_v4(a: usize, b: usize, c: usize, d: usize) => {};
    7000 cuDevicePrimaryCtxRetain(a: usize, b: usize) => {};
    12040 cuCtxFromGreenCtx(a: usize, b: usize) => {};
    3010 cuCtxSetLimit(a: usize, b: usize) => {};
    2000 cuEventCreate(a: usize, b: usize) => {};
    10020 cuMemCreate(a: usize, bytes: usize, b: usize, c: usize) => forward_allocation(call, bytes);
    11020 cuMemPoolCreate(a: usize, b: usize) => {};
    3020 cuArrayCreate_v2(a: usize, b: usize) => {};
    3020 cuArray3DCreate_v2(a: usize, b: usize) => {};
    5000 cuMipmappedArrayCreate(a: usize, b: usize, c: usize) => {};
    5000 cuTexObjectCreate(a: usize, b: usize, c: usize, d: usize) => {};
    5000 cuSurfObjectCreate(a: usize, b: usize) => {};
    10000 cuImportExternalMemory(a: usize, b: usize) => {};
    11010 cuGraphUpload | cuGraphUpload_ptsz(a: usize, b: usize) => {};
    11040 cuGraphAddMemAllocNode(a: usize, b: usize, c: usize, d: usize, e: usize) => {};
    // These may load a kernel or its module.
    10000 cuGraphAddKernelNode(a: usize, b: usize, c: usize, d: usize, e: usize) => {};
    12000 cuGraphAddKernelNode_v2(a: usize, b: usize, c: usize, d: usize, e: usize) => {};
    12040 cuFuncLoad(a: usize) => {};
    2020 cuFuncGetAttribute(a: usize, b: usize, c: usize) => {};
    12000 cuKernelGetAttribute(a: usize, b: usize, c: usize, d: usize) => {};
    3020 cuModuleGetGlobal_v2(a: usize, b: usize, c: usize, d: usize) => {};
    12000 cuLibraryGetGlobal(a: usize, b: usize, c: usize, d: usize) => {};
    12000 cuLibraryGetManaged(a: usize, b: usize, c: usize, d: usize) => {};
    6050 cuOccupancyMaxActiveBlocksPerMultiprocessor(a: usize, b: usize, c: usize, d: usize) => {};
    7000 cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(a: usize, b: usize, c: usize, d: usize, e: usize) => {};
}
}
