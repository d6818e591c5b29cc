//! Sharing pools, their blocks, events and physical allocations between processes.

use super::raw::*;

entry_points! {
    unsafe fn cuMemPoolExportToShareableHandle(fd: &mut i32, pool: CUmemoryPool, handle_type: i32, flags: u64) = 11020;
    unsafe fn cuMemPoolImportFromShareableHandle(pool: &mut CUmemoryPool, fd: isize, handle_type: i32, flags: u64) = 11020;
    unsafe fn cuMemPoolExportPointer(data: &mut CUmemPoolPtrExportData, address: u64) = 11020;
    unsafe fn cuMemPoolImportPointer(address: &mut u64, pool: CUmemoryPool, data: &mut CUmemPoolPtrExportData) = 11020;

    unsafe fn cuIpcGetEventHandle(data: &mut CUipcEventHandle, event: CUevent) = 4010;
    unsafe fn cuIpcOpenEventHandle(event: &mut CUevent, data: CUipcEventHandle) = 4010;

    unsafe fn cuMemExportToShareableHandle(fd: &mut i32, memory: u64, handle_type: i32, flags: u64) = 10020;
    unsafe fn cuMemImportFromShareableHandle(memory: &mut u64, fd: isize, handle_type: i32) = 10020;
}

constants! {
    CU_POINTER_ATTRIBUTE_RANGE_SIZE: i32 = 12;
}

structs! {
    CUmemPoolPtrExportData {
        reserved: [u8; 64],
    }
    CUipcEventHandle {
        reserved: [u8; 64],
    }
}
