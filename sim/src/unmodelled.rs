//! The rest of CUDA 13.0's entry points. `cuGetProcAddress` finds them, since some bindings do not start unless
//! it finds all that they know, and each answers 801.

use crate::machine::entry::{self, Entry, Name};
use crate::machine::prelude::*;

pub const FAMILY: Family = Family::of(ENTRIES);

pub type Own = ();

fn refuse(name: &str) -> i32 {
    entry::call(Name::of(name), ANY_TIME, &[], &mut |_| {
        violation::print(&format!("{name} is not simulated"));
        Err(NOT_SUPPORTED)
    })
}

/// Each call has the versions of its signature that no family lists. The C caller removes the arguments, so one
/// function that reads none serves for all of them.
macro_rules! unmodelled {
    ($($name:ident($($since:literal),+))*) => {
        $(
            #[allow(non_snake_case, reason = "it is the driver's name")]
            extern "C" fn $name() -> i32 {
                refuse(stringify!($name))
            }
        )*

        const ENTRIES: &[Entry] = &[$($(
            Entry { symbol: stringify!($name), since: $since, address: || $name as *const () as usize },
        )+)*];
    };
}

unmodelled! {
    cuArray3DCreate(2000) cuArray3DGetDescriptor(2000) cuArrayCreate(2000, 3020)
    cuArrayGetDescriptor(2000, 3020) cuArrayGetMemoryRequirements(11060) cuArrayGetPlane(11020)
    cuArrayGetSparseProperties(11010) cuCheckpointProcessCheckpoint(12080)
    cuCheckpointProcessGetRestoreThreadId(12080) cuCheckpointProcessGetState(12080)
    cuCheckpointProcessLock(12080) cuCheckpointProcessRestore(12080) cuCheckpointProcessUnlock(12080)
    cuCoredumpGetAttribute(12010) cuCoredumpGetAttributeGlobal(12010) cuCoredumpSetAttribute(12010)
    cuCoredumpSetAttributeGlobal(12010) cuCtxAttach(2000) cuCtxCreate(2000) cuCtxDestroy(2000)
    cuCtxDetach(2000) cuCtxGetApiVersion(3020) cuCtxGetCacheConfig(3020) cuCtxGetExecAffinity(11040)
    cuCtxGetLimit(3010) cuCtxGetSharedMemConfig(4020) cuCtxPopCurrent(2000) cuCtxPushCurrent(2000)
    cuCtxRecordEvent(12050) cuCtxResetPersistingL2Cache(11000) cuCtxSetCacheConfig(3020) cuCtxSetFlags(12010)
    cuCtxSetLimit(3010) cuCtxSetSharedMemConfig(4020) cuCtxWaitEvent(12050) cuDestroyExternalMemory(10000)
    cuDestroyExternalSemaphore(10000) cuDeviceComputeCapability(2000) cuDeviceGetByPCIBusId(4010)
    cuDeviceGetExecAffinitySupport(11040) cuDeviceGetHostAtomicCapabilities(13000) cuDeviceGetLuid(10000)
    cuDeviceGetNvSciSyncAttributes(10020) cuDeviceGetP2PAtomicCapabilities(13000)
    cuDeviceGetP2PAttribute(8000) cuDeviceGetPCIBusId(4010) cuDeviceGetProperties(2000)
    cuDeviceGetTexture1DLinearMaxWidth(11010) cuDeviceGetUuid(9020) cuDeviceRegisterAsyncNotification(12040)
    cuDeviceTotalMem(2000) cuDeviceUnregisterAsyncNotification(12040) cuEGLStreamConsumerAcquireFrame(7000)
    cuEGLStreamConsumerConnect(7000) cuEGLStreamConsumerConnectWithFlags(8000)
    cuEGLStreamConsumerDisconnect(7000) cuEGLStreamConsumerReleaseFrame(7000) cuEGLStreamProducerConnect(7000)
    cuEGLStreamProducerDisconnect(7000) cuEGLStreamProducerPresentFrame(7000)
    cuEGLStreamProducerReturnFrame(7000) cuEventCreateFromEGLSync(9000) cuEventDestroy(2000)
    cuExternalMemoryGetMappedBuffer(10000) cuExternalMemoryGetMappedMipmappedArray(10000)
    cuFlushGPUDirectRDMAWrites(11030) cuFuncGetModule(11000) cuFuncGetName(12030)
    cuFuncIsLoaded(12040) cuFuncLoad(12040)
    cuFuncSetBlockShape(2000) cuFuncSetCacheConfig(3000) cuFuncSetSharedMemConfig(4020)
    cuFuncSetSharedSize(2000) cuGLCtxCreate(2000, 3020) cuGLGetDevices(4010, 6050) cuGLInit(2000)
    cuGLMapBufferObject(2000, 3020) cuGLMapBufferObjectAsync(2030, 3020) cuGLRegisterBufferObject(2000)
    cuGLSetBufferObjectMapFlags(2030) cuGLUnmapBufferObject(2000) cuGLUnmapBufferObjectAsync(2030)
    cuGLUnregisterBufferObject(2000) cuGraphAddBatchMemOpNode(11070)
    cuGraphAddExternalSemaphoresSignalNode(11020) cuGraphAddExternalSemaphoresWaitNode(11020)
    cuGraphAddKernelNode(10000) cuGraphBatchMemOpNodeGetParams(11070) cuGraphBatchMemOpNodeSetParams(11070)
    cuGraphDebugDotPrint(11030) cuGraphEventRecordNodeGetEvent(11010) cuGraphEventWaitNodeGetEvent(11010)
    cuGraphExecBatchMemOpNodeSetParams(11070) cuGraphExecExternalSemaphoresSignalNodeSetParams(11020)
    cuGraphExecExternalSemaphoresWaitNodeSetParams(11020) cuGraphExecGetFlags(12000)
    cuGraphExecKernelNodeSetParams(10010) cuGraphExecNodeSetParams(12020) cuGraphExecUpdate(10020)
    cuGraphExternalSemaphoresSignalNodeGetParams(11020) cuGraphExternalSemaphoresSignalNodeSetParams(11020)
    cuGraphExternalSemaphoresWaitNodeGetParams(11020) cuGraphExternalSemaphoresWaitNodeSetParams(11020)
    cuGraphHostNodeGetParams(10000) cuGraphInstantiate(10000, 11000) cuGraphKernelNodeCopyAttributes(11000)
    cuGraphKernelNodeGetAttribute(11000) cuGraphKernelNodeGetParams(10000, 12000)
    cuGraphKernelNodeSetAttribute(11000) cuGraphKernelNodeSetParams(10000) cuGraphMemAllocNodeGetParams(11040)
    cuGraphMemFreeNodeGetParams(11040) cuGraphMemcpyNodeGetParams(10000) cuGraphMemsetNodeGetParams(10000)
    cuGraphNodeGetEnabled(11060) cuGraphicsEGLRegisterImage(7000) cuGraphicsGLRegisterBuffer(3000)
    cuGraphicsGLRegisterImage(3000) cuGraphicsResourceGetMappedEglFrame(7000)
    cuGraphicsResourceGetMappedMipmappedArray(5000) cuGraphicsResourceGetMappedPointer(3000)
    cuGraphicsResourceSetMapFlags(3000, 6050) cuGraphicsSubResourceGetMappedArray(3000)
    cuGraphicsVDPAURegisterOutputSurface(3010) cuGraphicsVDPAURegisterVideoSurface(3010)
    cuGreenCtxGetId(12090) cuGreenCtxRecordEvent(12040) cuGreenCtxWaitEvent(12040)
    cuImportExternalMemory(10000) cuImportExternalSemaphore(10000) cuIpcCloseMemHandle(4010)
    cuIpcGetMemHandle(4010) cuIpcOpenMemHandle(4010, 11000) cuKernelGetFunction(12000) cuKernelGetName(12030)
    cuKernelSetCacheConfig(12000) cuLaunch(2000) cuLaunchCooperativeKernel(9000)
    cuLaunchCooperativeKernelMultiDevice(9000) cuLaunchGrid(2000) cuLaunchGridAsync(2000)
    cuLibraryEnumerateKernels(12040) cuLibraryGetManaged(12000)
    cuLibraryGetModule(12000) cuLibraryGetUnifiedFunction(12000) cuLinkAddData(5050) cuLinkAddFile(5050, 6050)
    cuLinkCreate(5050) cuLogsCurrent(12090) cuLogsDumpToFile(12090) cuLogsDumpToMemory(12090)
    cuLogsRegisterCallback(12090) cuLogsUnregisterCallback(12090) cuMemAdvise(8000, 12020) cuMemAlloc(2000)
    cuMemAllocHost(2000) cuMemAllocPitch(2000) cuMemBatchDecompressAsync(12060)
    cuMemDiscardAndPrefetchBatchAsync(13000) cuMemDiscardBatchAsync(13000) cuMemFree(2000)
    cuMemGetAddressRange(2000) cuMemGetDefaultMemPool(13000) cuMemGetHandleForAddressRange(11070)
    cuMemGetInfo(2000) cuMemGetMemPool(13000) cuMemHostGetDevicePointer(2020) cuMemHostRegister(4000)
    cuMemMapArrayAsync(11010) cuMemPrefetchAsync(8000, 12020) cuMemPrefetchBatchAsync(13000)
    cuMemRangeGetAttribute(8000) cuMemRangeGetAttributes(8000) cuMemSetMemPool(13000) cuMemcpy2D(2000, 3020)
    cuMemcpy2DAsync(2000, 3020) cuMemcpy2DUnaligned(2000, 3020) cuMemcpy3D(2000, 3020) cuMemcpy3DAsync(2000)
    cuMemcpy3DBatchAsync(12080, 13000) cuMemcpy3DPeer(4000) cuMemcpy3DPeerAsync(4000) cuMemcpyAtoA(2000, 3020)
    cuMemcpyAtoD(2000, 3020) cuMemcpyAtoH(2000, 3020) cuMemcpyAtoHAsync(2000, 3020)
    cuMemcpyBatchAsync(12080, 13000) cuMemcpyDtoA(2000, 3020) cuMemcpyDtoD(2000) cuMemcpyDtoDAsync(3000)
    cuMemcpyDtoH(2000) cuMemcpyDtoHAsync(2000) cuMemcpyHtoA(2000, 3020) cuMemcpyHtoAAsync(2000, 3020)
    cuMemcpyHtoD(2000) cuMemcpyHtoDAsync(2000) cuMemcpyPeer(4000) cuMemcpyPeerAsync(4000)
    cuMemsetD16(2000, 3020) cuMemsetD2D16(2000, 3020) cuMemsetD2D16Async(3020) cuMemsetD2D32(2000, 3020)
    cuMemsetD2D32Async(3020) cuMemsetD2D8(2000, 3020) cuMemsetD2D8Async(3020) cuMemsetD32(2000)
    cuMemsetD8(2000) cuMipmappedArrayGetMemoryRequirements(11060) cuMipmappedArrayGetSparseProperties(11010)
    cuModuleEnumerateFunctions(12040) cuModuleGetFunctionCount(12040) cuModuleGetGlobal(2000)
    cuModuleGetLoadingMode(11070) cuModuleGetSurfRef(3000) cuModuleGetTexRef(2000) cuModuleLoad(2000)
    cuModuleLoadFatBinary(2000) cuMulticastAddDevice(12010) cuMulticastBindAddr(12010)
    cuMulticastBindMem(12010) cuMulticastCreate(12010) cuMulticastGetGranularity(12010)
    cuMulticastUnbind(12010) cuOccupancyAvailableDynamicSMemPerBlock(10020)
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(7000) cuOccupancyMaxActiveClusters(11070)
    cuOccupancyMaxPotentialBlockSize(6050) cuOccupancyMaxPotentialBlockSizeWithFlags(7000)
    cuOccupancyMaxPotentialClusterSize(11070) cuParamSetSize(2000) cuParamSetTexRef(2000) cuParamSetf(2000)
    cuParamSeti(2000) cuParamSetv(2000) cuPointerSetAttribute(6000) cuProfilerInitialize(4000)
    cuProfilerStart(4000) cuProfilerStop(4000) cuSignalExternalSemaphoresAsync(10000)
    cuStreamAddCallback(5000) cuStreamAttachMemAsync(6000) cuStreamBatchMemOp(8000, 11070)
    cuStreamBeginCapture(10000) cuStreamCopyAttributes(11000) cuStreamDestroy(2000)
    cuStreamGetAttribute(11000) cuStreamGetCaptureInfo(10010) cuStreamSetAttribute(11000)
    cuStreamWaitValue32(8000, 11070) cuStreamWaitValue64(9000, 11070) cuStreamWriteValue32(8000, 11070)
    cuStreamWriteValue64(9000, 11070) cuSurfRefGetArray(3000) cuSurfRefSetArray(3000)
    cuTensorMapEncodeIm2col(12000) cuTensorMapEncodeIm2colWide(12080) cuTensorMapEncodeTiled(12000)
    cuTensorMapReplaceAddress(12000) cuTexObjectGetResourceViewDesc(5000) cuTexRefCreate(2000)
    cuTexRefDestroy(2000) cuTexRefGetAddress(2000, 3020) cuTexRefGetAddressMode(2000) cuTexRefGetArray(2000)
    cuTexRefGetBorderColor(8000) cuTexRefGetFilterMode(2000) cuTexRefGetFlags(2000) cuTexRefGetFormat(2000)
    cuTexRefGetMaxAnisotropy(5000) cuTexRefGetMipmapFilterMode(5000) cuTexRefGetMipmapLevelBias(5000)
    cuTexRefGetMipmapLevelClamp(5000) cuTexRefGetMipmappedArray(5000) cuTexRefSetAddress(2000, 3020)
    cuTexRefSetAddress2D(2020, 3020, 4010) cuTexRefSetAddressMode(2000) cuTexRefSetArray(2000)
    cuTexRefSetBorderColor(8000) cuTexRefSetFilterMode(2000) cuTexRefSetFlags(2000) cuTexRefSetFormat(2000)
    cuTexRefSetMaxAnisotropy(5000) cuTexRefSetMipmapFilterMode(5000) cuTexRefSetMipmapLevelBias(5000)
    cuTexRefSetMipmapLevelClamp(5000) cuTexRefSetMipmappedArray(5000) cuVDPAUCtxCreate(3010, 3020)
    cuVDPAUGetDevice(3010) cuWaitExternalSemaphoresAsync(10000)
}
