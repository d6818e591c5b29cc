//! Graphics resources, linker states and modules.

use std::ffi::{c_char, c_void};

use super::raw::*;

entry_points! {
    unsafe fn cuGraphicsUnregisterResource(resource: CUgraphicsResource) = 3000;
    unsafe fn cuGraphicsMapResources(count: u32, resources: &mut CUgraphicsResource, stream: CUstream) = 3000;
    unsafe fn cuGraphicsUnmapResources(count: u32, resources: &mut CUgraphicsResource, stream: CUstream) = 3000;
    unsafe fn cuGraphicsResourceGetMappedPointer(
        address: &mut u64, size: &mut usize, resource: CUgraphicsResource,
    ) = 3020;

    unsafe fn cuLinkCreate(count: u32, options: *mut i32, values: *mut *mut c_void, state: &mut CUlinkState) = 6050;
    unsafe fn cuLinkAddData(
        state: CUlinkState, kind: i32, code: *mut c_void, size: usize, name: *const c_char,
        count: u32, options: *mut i32, values: *mut *mut c_void,
    ) = 6050;
    unsafe fn cuLinkComplete(state: CUlinkState, code: &mut *mut c_void, size: &mut usize) = 5050;
    unsafe fn cuLinkDestroy(state: CUlinkState) = 5050;

    unsafe fn cuModuleLoadDataEx(
        module: &mut CUmodule, code: *const c_void, count: u32, options: *mut i32, values: *mut *mut c_void,
    ) = 2010;
    unsafe fn cuModuleUnload(module: CUmodule) = 2000;
    unsafe fn cuModuleGetFunction(function: &mut CUfunction, module: CUmodule, name: *const c_char) = 2000;
    unsafe fn cuFuncGetAttribute(value: &mut i32, attribute: i32, function: CUfunction) = 2020;
    unsafe fn cuFuncSetAttribute(function: CUfunction, attribute: i32, value: i32) = 9000;
    unsafe fn cuFuncGetParamInfo(function: CUfunction, index: usize, offset: &mut usize, size: &mut usize) = 12040;
    unsafe fn cuModuleGetGlobal(address: &mut u64, size: &mut usize, module: CUmodule, name: *const c_char) = 3020;
}

constants! {
    CUDA_ERROR_ALREADY_MAPPED: i32 = 208;
    CUDA_ERROR_NOT_MAPPED: i32 = 211;

    CU_JIT_INPUT_CUBIN: i32 = 0;
    CU_JIT_INPUT_PTX: i32 = 1;
    CU_JIT_INPUT_FATBINARY: i32 = 2;
    CU_JIT_INPUT_OBJECT: i32 = 3;
    CU_JIT_INPUT_LIBRARY: i32 = 4;
}

structs! {}
