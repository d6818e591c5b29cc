//! What these tests share.

use std::fmt::Debug;

use cuhandle::{
    DevicePtrHandle, IpcDescriptor, PhysicalMemoryHandle, PhysicalMemoryOptions, Status, StreamHandle,
};

use crate::common::*;

pub const INVALID_DEVICE: Status = Status::from_code(101);

pub fn granule() -> usize {
    cuhandle::virtual_memory_granularity(0, &Default::default()).unwrap()
}

pub fn on_host() -> PhysicalMemoryOptions {
    let mut options = PhysicalMemoryOptions::default();
    options.pinned_host = true;
    options
}

pub fn physical(granules: usize) -> PhysicalMemoryHandle {
    PhysicalMemoryHandle::create(0, granules * granule(), &Default::default()).unwrap()
}

/// A buffer that can grow, full of `value`.
pub fn filled(stream: &StreamHandle, size: usize, capacity: usize, value: u8) -> DevicePtrHandle {
    let buffer = DevicePtrHandle::alloc_virtual(stream, size, capacity, &Default::default()).unwrap();
    buffer.fill(0, size, value, stream).unwrap();
    buffer
}

/// Whether the driver has memory at `address`.
pub fn is_mapped(address: u64) -> bool {
    const MEMORY_TYPE: i32 = 2;
    try_cu!(cuPointerGetAttribute(&mut 0u32, MEMORY_TYPE, address)) == 0
}

#[track_caller]
pub fn assert_full_of(stream: &StreamHandle, address: u64, size: usize, value: u8) {
    assert!(read_raw(stream, address, size) == vec![value; size], "the memory is not full of {value}");
}

#[track_caller]
pub fn assert_refused(outcome: cuhandle::Result<impl Debug>, status: Status, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.status() == status && error.to_string().contains(words), "{error}");
}

#[track_caller]
pub fn assert_invalid(outcome: cuhandle::Result<impl Debug>, words: &str) {
    assert_refused(outcome, Status::INVALID_ARGUMENT, words);
}

/// `bytes` with `field` written at `offset`, and a checksum that fits.
pub fn rewritten(
    mut bytes: [u8; IpcDescriptor::SIZE],
    offset: usize,
    field: &[u8],
) -> [u8; IpcDescriptor::SIZE] {
    bytes[offset..][..field.len()].copy_from_slice(field);
    let checksum = crc32fast::hash(&bytes[..124]);
    bytes[124..].copy_from_slice(&checksum.to_le_bytes());
    bytes
}
