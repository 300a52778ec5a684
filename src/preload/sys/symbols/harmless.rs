//! The driver functions that we need not see, by the name that `cuGetProcAddress` takes. A later version of
//! one is taken to have the same purpose. A few are hooked all the same, as they can run out of memory.

use rustc_hash::FxHashSet;
use std::sync::LazyLock;

const GROUPS: &[&str] = &[
    // It hands out the driver's private tables, which NVIDIA's runtime and libraries all use. Calls through
    // those are not seen.
    "cuGetExportTable",
    // Only a kernel's texture and surface instructions reach arrays, and those make the kernel unknown.
    "cuArray3DGetDescriptor cuArrayDestroy cuArrayGetDescriptor cuArrayGetMemoryRequirements cuArrayGetPlane
     cuArrayGetSparseProperties cuExternalMemoryGetMappedMipmappedArray
     cuGraphicsResourceGetMappedMipmappedArray cuGraphicsSubResourceGetMappedArray cuMemMapArrayAsync
     cuMipmappedArrayCreate cuMipmappedArrayDestroy cuMipmappedArrayGetLevel
     cuMipmappedArrayGetMemoryRequirements cuMipmappedArrayGetSparseProperties cuModuleGetSurfRef
     cuModuleGetTexRef cuSurfObjectCreate cuSurfObjectDestroy cuSurfObjectGetResourceDesc cuSurfRefGetArray
     cuSurfRefSetArray cuTexObjectCreate cuTexObjectDestroy cuTexObjectGetResourceDesc
     cuTexObjectGetResourceViewDesc cuTexObjectGetTextureDesc cuTexRefCreate cuTexRefDestroy
     cuTexRefGetAddress cuTexRefGetAddressMode cuTexRefGetArray cuTexRefGetBorderColor cuTexRefGetFilterMode
     cuTexRefGetFlags cuTexRefGetFormat cuTexRefGetMaxAnisotropy cuTexRefGetMipmapFilterMode
     cuTexRefGetMipmapLevelBias cuTexRefGetMipmapLevelClamp cuTexRefGetMipmappedArray cuTexRefSetAddress
     cuTexRefSetAddress2D cuTexRefSetAddressMode cuTexRefSetArray cuTexRefSetBorderColor
     cuTexRefSetFilterMode cuTexRefSetFlags cuTexRefSetFormat cuTexRefSetMaxAnisotropy
     cuTexRefSetMipmapFilterMode cuTexRefSetMipmapLevelBias cuTexRefSetMipmapLevelClamp
     cuTexRefSetMipmappedArray",
    // They build or read a graph, which we read when it is instantiated or given to an update.
    "cuGraphAddBatchMemOpNode cuGraphAddChildGraphNode cuGraphAddDependencies cuGraphAddEmptyNode
     cuGraphAddEventRecordNode cuGraphAddEventWaitNode cuGraphAddExternalSemaphoresSignalNode
     cuGraphAddExternalSemaphoresWaitNode cuGraphAddHostNode cuGraphAddKernelNode cuGraphAddMemAllocNode
     cuGraphAddMemFreeNode cuGraphAddMemcpyNode cuGraphAddMemsetNode cuGraphAddNode
     cuGraphBatchMemOpNodeGetParams cuGraphBatchMemOpNodeSetParams cuGraphChildGraphNodeGetGraph cuGraphClone
     cuGraphConditionalHandleCreate cuGraphCreate cuGraphDebugDotPrint cuGraphDestroy cuGraphDestroyNode
     cuGraphEventRecordNodeGetEvent cuGraphEventRecordNodeSetEvent cuGraphEventWaitNodeGetEvent
     cuGraphEventWaitNodeSetEvent cuGraphExecGetFlags cuGraphExecGetId
     cuGraphExternalSemaphoresSignalNodeGetParams cuGraphExternalSemaphoresSignalNodeSetParams
     cuGraphExternalSemaphoresWaitNodeGetParams cuGraphExternalSemaphoresWaitNodeSetParams cuGraphGetEdges
     cuGraphGetId cuGraphGetNodes cuGraphGetRootNodes cuGraphHostNodeGetParams cuGraphHostNodeSetParams
     cuGraphKernelNodeCopyAttributes cuGraphKernelNodeGetAttribute cuGraphKernelNodeGetParams
     cuGraphKernelNodeSetParams cuGraphMemAllocNodeGetParams cuGraphMemFreeNodeGetParams
     cuGraphMemcpyNodeGetParams cuGraphMemcpyNodeSetParams cuGraphMemsetNodeGetParams
     cuGraphMemsetNodeSetParams cuGraphNodeFindInClone cuGraphNodeGetContainingGraph
     cuGraphNodeGetDependencies cuGraphNodeGetDependentNodes cuGraphNodeGetEnabled cuGraphNodeGetLocalId
     cuGraphNodeGetParams cuGraphNodeGetToolsId cuGraphNodeGetType cuGraphNodeSetParams
     cuGraphReleaseUserObject cuGraphRemoveDependencies cuGraphRetainUserObject cuGraphUpload
     cuStreamUpdateCaptureDependencies cuUserObjectCreate
     cuUserObjectRelease cuUserObjectRetain",
    // They only ask.
    "cuCheckpointProcessGetRestoreThreadId cuCheckpointProcessGetState cuCoredumpGetAttribute
     cuCoredumpGetAttributeGlobal cuCtxGetApiVersion cuCtxGetCacheConfig cuCtxGetCurrent cuCtxGetDevResource
     cuCtxGetDevice cuCtxGetExecAffinity cuCtxGetFlags cuCtxGetId cuCtxGetLimit cuCtxGetSharedMemConfig
     cuCtxGetStreamPriorityRange cuDeviceCanAccessPeer cuDeviceComputeCapability cuDeviceGet
     cuDeviceGetAttribute cuDeviceGetByPCIBusId cuDeviceGetCliqueCount cuDeviceGetCliqueInfo cuDeviceGetCount
     cuDeviceGetDefaultMemPool cuDeviceGetDevResource cuDeviceGetExecAffinitySupport
     cuDeviceGetFabricClusterUuid cuDeviceGetGraphMemAttribute cuDeviceGetHostAtomicCapabilities
     cuDeviceGetLuid cuDeviceGetMemPool cuDeviceGetName cuDeviceGetNvSciSyncAttributes
     cuDeviceGetP2PAtomicCapabilities cuDeviceGetP2PAttribute cuDeviceGetPCIBusId cuDeviceGetProperties
     cuDeviceGetTexture1DLinearMaxWidth cuDeviceGetUuid cuDevicePrimaryCtxGetState cuDeviceTotalMem
     cuDriverGetVersion cuEventElapsedTime cuFuncGetAttribute cuFuncGetModule cuFuncGetName
     cuFuncGetParamCount cuFuncGetParamInfo cuFuncIsLoaded cuGLGetDevices cuGetErrorName cuGetErrorString
     cuGreenCtxGetDevResource cuGreenCtxGetId cuIpcGetEventHandle cuKernelGetAttribute cuKernelGetLibrary
     cuKernelGetName cuKernelGetParamCount cuKernelGetParamInfo cuLibraryEnumerateKernels cuLibraryGetGlobal
     cuLibraryGetKernelCount cuLibraryGetManaged cuLibraryGetUnifiedFunction cuLogicalEndpointGetLimits
     cuLogicalEndpointQuery cuMemGetAccess cuMemGetAddressRange cuMemGetAllocationGranularity
     cuMemGetAllocationPropertiesFromHandle cuMemGetAttribute cuMemGetDefaultMemPool cuMemGetLocationInfo
     cuMemGetMemPool cuMemHostGetDevicePointer cuMemHostGetFlags cuMemPoolGetAccess cuMemPoolGetAttribute
     cuMemRangeGetAttribute cuMemRangeGetAttributes cuModuleEnumerateFunctions cuModuleGetFunctionCount
     cuModuleGetGlobal cuModuleGetLoadingMode cuMulticastGetGranularity
     cuOccupancyAvailableDynamicSMemPerBlock cuOccupancyMaxActiveBlocksPerMultiprocessor
     cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cuOccupancyMaxActiveClusters
     cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags
     cuOccupancyMaxPotentialClusterSize cuPointerGetAttribute cuPointerGetAttributes cuStreamGetAttribute
     cuStreamGetCaptureInfo cuStreamGetCtx cuStreamGetDevResource cuStreamGetDevice cuStreamGetFlags
     cuStreamGetGreenCtx cuStreamGetId cuStreamGetPriority cuStreamIsCapturing cuVDPAUGetDevice",
    // Contexts and their settings. We meet a context at its first use, and results arrive in the host's
    // memory.
    "cuCtxAttach cuCtxCreate cuCtxDetach cuCtxFromGreenCtx cuCtxPopCurrent cuCtxPushCurrent
     cuCtxResetPersistingL2Cache cuCtxSetCacheConfig cuCtxSetCurrent cuCtxSetFlags cuCtxSetLimit
     cuCtxSetSharedMemConfig cuDevResourceGenerateDesc cuDevSmResourceSplit cuDevSmResourceSplitByCount
     cuDevicePrimaryCtxRetain cuDevicePrimaryCtxSetFlags cuEGLApiInit cuGLCtxCreate cuGLInit
     cuGreenCtxDestroy cuThreadExchangeStreamCaptureMode cuVDPAUCtxCreate",
    // They make events or add order. An order that we miss only costs advice.
    "cuCtxWaitEvent cuDestroyExternalSemaphore cuEventCreate cuEventCreateFromEGLSync
     cuFlushGPUDirectRDMAWrites cuGraphicsMapResources cuGraphicsUnmapResources cuGreenCtxWaitEvent
     cuImportExternalSemaphore cuIpcOpenEventHandle cuSignalExternalSemaphoresAsync",
    // They prepare code or a launch's settings, which we read when it is loaded or launched.
    "cuFuncLoad cuFuncSetBlockShape cuFuncSetSharedMemConfig cuFuncSetSharedSize cuLinkAddData cuLinkAddFile
     cuLinkComplete cuLinkCreate cuLinkDestroy cuParamSetSize cuParamSetTexRef cuParamSetf cuParamSeti
     cuParamSetv cuStreamCopyAttributes cuTensorMapEncodeIm2col cuTensorMapEncodeIm2colWide
     cuTensorMapEncodeTiled cuTensorMapReplaceAddress cuTensorMapSetAllocationClass",
    // They move pages or give up their contents. No value passes to or from a running kernel.
    "cuMemAdvise cuMemDiscardAndPrefetchBatchAsync cuMemDiscardBatchAsync cuMemPrefetchAsync
     cuMemPrefetchBatchAsync cuStreamAttachMemAsync",
    // They make or end pools, handles and address space. The calls that map, bind or share those are hooked.
    "cuCtxDisablePeerAccess cuDestroyExternalMemory cuDeviceGraphMemTrim cuDeviceSetGraphMemAttribute
     cuDeviceSetMemPool cuGLRegisterBufferObject cuGLSetBufferObjectMapFlags cuGLUnmapBufferObject
     cuGLUnmapBufferObjectAsync cuGLUnregisterBufferObject cuGraphicsEGLRegisterImage
     cuGraphicsGLRegisterBuffer cuGraphicsGLRegisterImage cuGraphicsResourceSetMapFlags
     cuGraphicsUnregisterResource cuGraphicsVDPAURegisterOutputSurface cuGraphicsVDPAURegisterVideoSurface
     cuImportExternalMemory cuIpcCloseMemHandle cuLogicalEndpointAddDevice cuLogicalEndpointCreate
     cuLogicalEndpointDestroy cuLogicalEndpointExport cuLogicalEndpointIdRelease cuLogicalEndpointIdReserve
     cuLogicalEndpointImport cuLogicalEndpointUnbind cuMemAddressFree cuMemAddressReserve cuMemPoolCreate
     cuMemPoolDestroy cuMemPoolExportPointer cuMemPoolImportFromShareableHandle cuMemPoolSetAttribute
     cuMemPoolTrimTo cuMemRelease cuMemRetainAllocationHandle cuMemSetMemPool cuMulticastCreate
     cuMulticastUnbind",
    // Diagnostics and checkpoints, which leave memory and the order of work as they are.
    "cuCheckpointOperationComplete cuCheckpointProcessCheckpoint cuCheckpointProcessLock
     cuCheckpointProcessRestore cuCheckpointProcessUnlock cuCoredumpDeregisterCompleteCallback
     cuCoredumpDeregisterStartCallback cuCoredumpRegisterCompleteCallback cuCoredumpRegisterStartCallback
     cuCoredumpSetAttribute cuCoredumpSetAttributeGlobal cuDeviceRegisterAsyncNotification
     cuDeviceUnregisterAsyncNotification cuLogsCurrent cuLogsDumpToFile cuLogsDumpToMemory
     cuLogsRegisterCallback cuLogsUnregisterCallback cuProfilerInitialize",
];

pub fn is_harmless(base_name: &[u8]) -> bool {
    static NAMES: LazyLock<FxHashSet<&[u8]>> = LazyLock::new(|| {
        let names = GROUPS.iter().flat_map(|group| group.split_whitespace());
        names.map(str::as_bytes).collect()
    });
    NAMES.contains(base_name)
}
