//! Contexts other than the primary one: created and green.

use std::ffi::c_void;

use super::raw::*;

entry_points! {
    safe fn cuCtxCreate(context: &mut CUcontext, flags: u32, device: i32) = 3020;
    unsafe fn cuCtxDestroy(context: CUcontext) = 4000;
    safe fn cuCtxPopCurrent(context: &mut CUcontext) = 4000;
    safe fn cuDevicePrimaryCtxGetState(device: i32, flags: &mut u32, active: &mut i32) = 7000;
    unsafe fn cuDevicePrimaryCtxRelease(device: i32) = 11000;

    safe fn cuDeviceGetDevResource(device: i32, resource: &mut CUdevResource, kind: i32) = 12040;
    unsafe fn cuCtxGetDevResource(context: CUcontext, resource: &mut CUdevResource, kind: i32) = 12040;
    unsafe fn cuDevSmResourceSplitByCount(
        groups: *mut CUdevResource, count: &mut u32, input: &CUdevResource, rest: *mut CUdevResource,
        flags: u32, least: u32,
    ) = 12040;
    unsafe fn cuDevResourceGenerateDesc(description: &mut *mut c_void, resources: *mut CUdevResource, count: u32) = 12040;
    unsafe fn cuGreenCtxCreate(green: &mut CUgreenCtx, description: *mut c_void, device: i32, flags: u32) = 12040;
    unsafe fn cuGreenCtxDestroy(green: CUgreenCtx) = 12040;
    unsafe fn cuCtxFromGreenCtx(context: &mut CUcontext, green: CUgreenCtx) = 12040;
    unsafe fn cuGreenCtxStreamCreate(stream: &mut CUstream, green: CUgreenCtx, flags: u32, priority: i32) = 12050;
    unsafe fn cuStreamGetGreenCtx(stream: CUstream, green: &mut CUgreenCtx) = 12040;
}

constants! {
    CU_CTX_SCHED_SPIN: u32 = 0x01;
    CU_CTX_SCHED_YIELD: u32 = 0x02;
    CU_CTX_SCHED_BLOCKING_SYNC: u32 = 0x04;
    CU_CTX_LMEM_RESIZE_TO_MAX: u32 = 0x10;
    CU_CTX_SYNC_MEMOPS: u32 = 0x80;

    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: i32 = 16;
    CU_DEV_RESOURCE_TYPE_SM: i32 = 1;
    CU_GREEN_CTX_DEFAULT_STREAM: u32 = 1;
}

structs! {
    CUdevResource {
        kind @ "type": i32,
        _internal_padding: [u8; 92],
        smCount @ "sm.smCount": u32,
        rest @ "_oversize[4]": [u8; 44],
    }
}
