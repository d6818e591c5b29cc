//! Devices, contexts, streams, events, memory, code and captures.

use std::ffi::{c_char, c_void};

use super::raw::*;

pub(crate) type CUuserObject = *mut c_void;
pub(crate) type CUhostFn = unsafe extern "C" fn(*mut c_void);

entry_points! {
    safe fn cuDeviceGetCount(count: &mut i32) = 2000;
    unsafe fn cuDeviceGetName(name: *mut c_char, size: i32, device: i32) = 2000;
    safe fn cuDeviceGetUuid(uuid: &mut [u8; 16], device: i32) = 11040;
    safe fn cuDeviceGetAttribute(value: &mut i32, attribute: i32, device: i32) = 2000;
    safe fn cuDeviceTotalMem(bytes: &mut usize, device: i32) = 3020;
    safe fn cuDevicePrimaryCtxRetain(context: &mut CUcontext, device: i32) = 7000;

    safe fn cuCtxGetCurrent(context: &mut CUcontext) = 4000;
    unsafe fn cuCtxSetCurrent(context: CUcontext) = 4000;
    unsafe fn cuCtxPushCurrent(context: CUcontext) = 4000;
    unsafe fn cuCtxGetId(context: CUcontext, id: &mut u64) = 12000;
    safe fn cuCtxGetDevice(device: &mut i32) = 2000;
    safe fn cuCtxSynchronize() = 2000;
    safe fn cuCtxGetStreamPriorityRange(least: &mut i32, greatest: &mut i32) = 5050;

    safe fn cuStreamCreateWithPriority(stream: &mut CUstream, flags: u32, priority: i32) = 5050;
    unsafe fn cuStreamDestroy(stream: CUstream) = 4000;
    unsafe fn cuStreamGetCtx(stream: CUstream, context: &mut CUcontext) = 9020;
    unsafe fn cuStreamGetId(stream: CUstream, id: &mut u64) = 12000;
    unsafe fn cuStreamGetFlags(stream: CUstream, flags: &mut u32) = 5050;
    unsafe fn cuStreamGetPriority(stream: CUstream, priority: &mut i32) = 5050;
    unsafe fn cuStreamQuery(stream: CUstream) = 2000;
    unsafe fn cuStreamSynchronize(stream: CUstream) = 2000;
    unsafe fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32) = 3020;
    unsafe fn cuLaunchHostFunc(stream: CUstream, function: CUhostFn, user: *mut c_void) = 10000;

    safe fn cuThreadExchangeStreamCaptureMode(mode: &mut i32) = 10010;
    unsafe fn cuStreamIsCapturing(stream: CUstream, status: &mut i32) = 10000;
    unsafe fn cuStreamGetCaptureInfo(
        stream: CUstream, status: &mut i32, id: &mut u64, graph: &mut CUgraph,
        dependencies: *mut *const CUgraphNode, dependency_count: *mut usize,
    ) = 11030;
    unsafe fn cuStreamBeginCapture(stream: CUstream, mode: i32) = 10010;
    unsafe fn cuStreamEndCapture(stream: CUstream, graph: &mut CUgraph) = 10000;
    unsafe fn cuUserObjectCreate(
        object: &mut CUuserObject, user: *mut c_void, destroy: CUhostFn, references: u32, flags: u32,
    ) = 11030;
    unsafe fn cuUserObjectRelease(object: CUuserObject, count: u32) = 11030;
    unsafe fn cuGraphRetainUserObject(graph: CUgraph, object: CUuserObject, count: u32, flags: u32) = 11030;
    unsafe fn cuGraphDestroy(graph: CUgraph) = 10000;
    unsafe fn cuGraphInstantiateWithFlags(exec: &mut CUgraphExec, graph: CUgraph, flags: u64) = 11040;
    unsafe fn cuGraphExecDestroy(exec: CUgraphExec) = 10000;
    unsafe fn cuGraphLaunch(exec: CUgraphExec, stream: CUstream) = 10000;

    safe fn cuEventCreate(event: &mut CUevent, flags: u32) = 2000;
    unsafe fn cuEventDestroy(event: CUevent) = 4000;
    unsafe fn cuEventRecord(event: CUevent, stream: CUstream) = 2000;
    unsafe fn cuEventQuery(event: CUevent) = 2000;
    unsafe fn cuEventSynchronize(event: CUevent) = 2000;
    unsafe fn cuEventElapsedTime(milliseconds: &mut f32, start: CUevent, end: CUevent) = 2000;

    safe fn cuMemPoolCreate(pool: &mut CUmemoryPool, properties: &CUmemPoolProps) = 11020;
    unsafe fn cuMemPoolDestroy(pool: CUmemoryPool) = 11020;
    unsafe fn cuMemPoolGetAttribute(pool: CUmemoryPool, attribute: i32, value: *mut c_void) = 11020;
    unsafe fn cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: i32, value: *mut c_void) = 11020;
    unsafe fn cuMemPoolTrimTo(pool: CUmemoryPool, bytes_to_keep: usize) = 11020;
    unsafe fn cuMemPoolSetAccess(pool: CUmemoryPool, access: *const CUmemAccessDesc, count: usize) = 11020;
    unsafe fn cuMemPoolGetAccess(flags: &mut u32, pool: CUmemoryPool, location: &CUmemLocation) = 11020;
    safe fn cuDeviceGetDefaultMemPool(pool: &mut CUmemoryPool, device: i32) = 11020;
    safe fn cuDeviceGetMemPool(pool: &mut CUmemoryPool, device: i32) = 11020;
    unsafe fn cuMemAllocFromPoolAsync(address: &mut u64, size: usize, pool: CUmemoryPool, stream: CUstream) = 11020;
    unsafe fn cuMemFreeAsync(address: u64, stream: CUstream) = 11020;

    safe fn cuMemGetInfo(free: &mut usize, total: &mut usize) = 3020;
    safe fn cuMemAlloc(address: &mut u64, size: usize) = 3020;
    safe fn cuMemAllocManaged(address: &mut u64, size: usize, flags: u32) = 6000;
    unsafe fn cuMemFree(address: u64) = 3020;
    safe fn cuMemAllocHost(pointer: &mut *mut c_void, size: usize) = 3020;
    unsafe fn cuMemFreeHost(pointer: *mut c_void) = 2000;
    unsafe fn cuMemHostRegister(pointer: *mut c_void, size: usize, flags: u32) = 6050;
    unsafe fn cuMemHostUnregister(pointer: *mut c_void) = 4000;
    safe fn cuMemHostGetDevicePointer(address: &mut u64, pointer: *mut c_void, flags: u32) = 3020;
    unsafe fn cuPointerGetAttributes(count: u32, attributes: *const i32, values: *const *mut c_void, address: u64) = 7000;
    unsafe fn cuMemsetD8Async(address: u64, value: u8, size: usize, stream: CUstream) = 3020;
    unsafe fn cuMemcpyAsync(to: u64, from: u64, size: usize, stream: CUstream) = 4000;

    unsafe fn cuLibraryLoadData(
        library: &mut CUlibrary, code: *const c_void,
        jit_options: *mut i32, jit_values: *mut *mut c_void, jit_count: u32,
        options: *mut i32, values: *mut *mut c_void, count: u32,
    ) = 12000;
    unsafe fn cuLibraryUnload(library: CUlibrary) = 12000;
    unsafe fn cuLibraryGetKernel(kernel: &mut CUkernel, library: CUlibrary, name: *const c_char) = 12000;
    unsafe fn cuLibraryGetKernelCount(count: &mut u32, library: CUlibrary) = 12040;
    unsafe fn cuKernelGetAttribute(value: &mut i32, attribute: i32, kernel: CUkernel, device: i32) = 12000;
    unsafe fn cuKernelSetAttribute(attribute: i32, value: i32, kernel: CUkernel, device: i32) = 12000;
    unsafe fn cuKernelGetParamInfo(kernel: CUkernel, index: usize, offset: &mut usize, size: &mut usize) = 12040;
    unsafe fn cuLibraryGetGlobal(address: &mut u64, size: &mut usize, library: CUlibrary, name: *const c_char) = 12000;
    unsafe fn cuLaunchKernelEx(
        config: &CUlaunchConfig, function: CUfunction, parameters: *mut *mut c_void, extra: *mut *mut c_void,
    ) = 11060;
}

constants! {
    CUDA_ERROR_INVALID_VALUE: i32 = 1;
    CUDA_ERROR_OUT_OF_MEMORY: i32 = 2;
    CUDA_ERROR_DEINITIALIZED: i32 = 4;
    CUDA_ERROR_STUB_LIBRARY: i32 = 34;
    CUDA_ERROR_INVALID_DEVICE: i32 = 101;
    CUDA_ERROR_INVALID_IMAGE: i32 = 200;
    CUDA_ERROR_INVALID_CONTEXT: i32 = 201;
    CUDA_ERROR_FILE_NOT_FOUND: i32 = 301;
    CUDA_ERROR_INVALID_HANDLE: i32 = 400;
    CUDA_ERROR_NOT_FOUND: i32 = 500;
    CUDA_ERROR_NOT_READY: i32 = 600;
    CUDA_ERROR_CONTEXT_IS_DESTROYED: i32 = 709;
    CUDA_ERROR_NOT_PERMITTED: i32 = 800;
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED: i32 = 901;
    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT: i32 = 906;

    CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: i32 = 89;
    CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: i32 = 115;
    CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID: i32 = 134;

    CU_STREAM_NON_BLOCKING: u32 = 1;
    CU_STREAM_CAPTURE_MODE_GLOBAL: i32 = 0;
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL: i32 = 1;
    CU_STREAM_CAPTURE_MODE_RELAXED: i32 = 2;
    CU_STREAM_CAPTURE_STATUS_NONE: i32 = 0;
    CU_STREAM_CAPTURE_STATUS_ACTIVE: i32 = 1;
    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC: u32 = 1;
    CU_GRAPH_USER_OBJECT_MOVE: u32 = 1;

    CU_EVENT_BLOCKING_SYNC: u32 = 1;
    CU_EVENT_DISABLE_TIMING: u32 = 2;
    CU_EVENT_INTERPROCESS: u32 = 4;

    CU_MEM_ALLOCATION_TYPE_PINNED: i32 = 1;
    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR: i32 = 1;
    CU_MEM_LOCATION_TYPE_DEVICE: i32 = 1;
    CU_MEM_LOCATION_TYPE_HOST_NUMA: i32 = 3;
    CU_MEM_ACCESS_FLAGS_PROT_NONE: u32 = 0;
    CU_MEM_ACCESS_FLAGS_PROT_READ: u32 = 1;
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE: u32 = 3;
    CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES: i32 = 1;
    CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC: i32 = 2;
    CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES: i32 = 3;
    CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: i32 = 4;
    CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: i32 = 5;
    CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: i32 = 6;
    CU_MEMPOOL_ATTR_USED_MEM_CURRENT: i32 = 7;
    CU_MEMPOOL_ATTR_USED_MEM_HIGH: i32 = 8;

    CU_MEM_ATTACH_GLOBAL: u32 = 1;
    CU_MEMHOSTREGISTER_PORTABLE: u32 = 1;
    CU_MEMHOSTREGISTER_DEVICEMAP: u32 = 2;
    CU_MEMHOSTREGISTER_IOMEMORY: u32 = 4;
    CU_MEMHOSTREGISTER_READ_ONLY: u32 = 8;
    CU_MEMORYTYPE_HOST: u32 = 1;
    CU_MEMORYTYPE_DEVICE: u32 = 2;
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE: i32 = 2;
    CU_POINTER_ATTRIBUTE_IS_MANAGED: i32 = 8;
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: i32 = 9;

    CU_JIT_MAX_REGISTERS: i32 = 0;
    CU_JIT_ERROR_LOG_BUFFER: i32 = 5;
    CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: i32 = 6;
    CU_JIT_OPTIMIZATION_LEVEL: i32 = 7;
    CU_JIT_GENERATE_DEBUG_INFO: i32 = 11;
    CU_JIT_GENERATE_LINE_INFO: i32 = 13;

    CU_LAUNCH_ATTRIBUTE_COOPERATIVE: i32 = 2;
    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION: i32 = 4;
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION: i32 = 6;
}

structs! {
    CUlaunchAttribute {
        id: i32,
        pad: [u8; 4],
        value: [u32; 16],
    }
    CUlaunchConfig {
        grid @ "gridDimX": [u32; 3],
        block @ "blockDimX": [u32; 3],
        sharedMemBytes: u32,
        hStream: CUstream,
        attrs: *const CUlaunchAttribute,
        numAttrs: u32,
    }
    CUmemLocation {
        kind @ "type": i32,
        id: i32,
    }
    CUmemAccessDesc {
        location: CUmemLocation,
        flags: u32,
    }
    CUmemPoolProps {
        allocType: i32,
        handleTypes: i32,
        location: CUmemLocation,
        win32SecurityAttributes: usize,
        maxSize: usize,
        usage: u16,
        reserved: [u8; 54],
    }
}
