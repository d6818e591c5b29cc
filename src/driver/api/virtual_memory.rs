//! Physical allocations, address reservations and mappings.

use super::base::{CUmemAccessDesc, CUmemLocation};

entry_points! {
    safe fn cuMemGetAllocationGranularity(bytes: &mut usize, properties: &CUmemAllocationProp, option: i32) = 10020;
    safe fn cuMemCreate(memory: &mut u64, size: usize, properties: &CUmemAllocationProp, flags: u64) = 10020;
    unsafe fn cuMemRelease(memory: u64) = 10020;
    unsafe fn cuMemGetAllocationPropertiesFromHandle(properties: &mut CUmemAllocationProp, memory: u64) = 10020;

    safe fn cuMemAddressReserve(address: &mut u64, size: usize, alignment: usize, hint: u64, flags: u64) = 10020;
    unsafe fn cuMemAddressFree(address: u64, size: usize) = 10020;

    unsafe fn cuMemMap(address: u64, size: usize, offset: usize, memory: u64, flags: u64) = 10020;
    unsafe fn cuMemUnmap(address: u64, size: usize) = 10020;
    unsafe fn cuMemSetAccess(address: u64, size: usize, access: *const CUmemAccessDesc, count: usize) = 10020;
    safe fn cuMemGetAccess(flags: &mut u64, location: &CUmemLocation, address: u64) = 10020;
}

constants! {
    CUDA_ERROR_NOT_SUPPORTED: i32 = 801;
    CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: i32 = 102;
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED: i32 = 110;
    CU_MEM_ALLOC_GRANULARITY_MINIMUM: i32 = 0;
}

structs! {
    CUmemAllocationProp {
        kind @ "type": i32,
        requestedHandleTypes: i32,
        location: CUmemLocation,
        win32HandleMetaData: usize,
        compressionType @ "allocFlags.compressionType": u8,
        gpuDirectRDMACapable @ "allocFlags.gpuDirectRDMACapable": u8,
        usage @ "allocFlags.usage": u16,
        reserved @ "allocFlags.reserved": [u8; 4],
    }
}
