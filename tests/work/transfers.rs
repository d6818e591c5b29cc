//! Transfers that wait for nothing.

use std::ptr::null;

use cuhandle::raw::CUstream;
use cuhandle::{
    CaptureMode, ContextFlags, ContextHandle, DevicePtrHandle, Kind, Status, StreamHandle, live_count,
};

use crate::common::*;

const SIZE: usize = 256;

fn on_the_host(staging: &DevicePtrHandle) -> &[u8] {
    // SAFETY: it is pinned memory of that size, and each test has waited for its copy.
    unsafe { std::slice::from_raw_parts(staging.address() as *const u8, staging.size()) }
}

#[test]
fn requests_behind_a_busy_stream_each_get_their_own_reply() {
    isolated(|| {
        for context in [primary(), ContextHandle::create(0, ContextFlags::empty()).unwrap()] {
            let stream = new_stream(&context);
            let (buffer, gate) = (DevicePtrHandle::alloc(&stream, SIZE).unwrap(), Gate::close(&stream));
            let request = |number: u8| {
                buffer.write_async(0, &[number; SIZE], &stream).unwrap();
                buffer.read_async(0, SIZE, &stream).unwrap()
            };
            let replies: Vec<_> = (0..50).map(request).collect();
            assert!(!stream.query().unwrap());

            gate.open();
            stream.synchronize().unwrap();
            (0..).zip(&replies).for_each(|(number, reply)| assert_eq!(on_the_host(reply), [number; SIZE]));
        }
    });
}

#[test]
fn staging_memory_is_reused_once_its_copy_is_done() {
    Process::new().without_env("CUHANDLE_CACHE").run(|| {
        let stream = new_stream(&primary());
        let addresses = (0..20).map(|_| {
            let address = DevicePtrHandle::alloc_staging(&stream, 1 << 20).unwrap().address();
            stream.synchronize().unwrap();
            address
        });
        assert!(std::collections::BTreeSet::from_iter(addresses).len() <= 4);
    });
}

/// Only the caller's own release can put a fence on such a stream.
#[test]
fn writes_to_a_borrowed_stream_stall_nothing_while_work_is_being_submitted() {
    Process::new().simulator_only().without_env("CUHANDLE_CACHE").run(|| {
        let (owner, raw): (_, CUstream) =
            (primary(), with_current(&primary(), || cu_get!(cuStreamCreate(_, 1u32))));
        // SAFETY: it is destroyed after its last use.
        let stream = unsafe { StreamHandle::borrow(raw, None) }.unwrap();
        let (buffer, other) = (DevicePtrHandle::alloc(&stream, 64).unwrap(), new_stream(&owner));
        let write = || buffer.write_async(0, &[1; 64], &stream);
        stream.submit(&[], |_| write()).unwrap();
        other.submit(&[], |_| on_another_thread(write)).unwrap();
        eventually("the staging buffers went", || live_count(Some(Kind::DEVICE_PTR)) == 1);
        assert_eq!(sim::call_count(Some("cuMemFreeHost")), 0);
        drop((buffer, stream));
        flush();
        cu!(cuStreamDestroy_v2(raw));
    });
}

#[test]
fn a_captured_write_copies_the_bytes_of_its_call_at_each_launch() {
    isolated(|| {
        let stream = new_stream(&primary());
        let buffer = DevicePtrHandle::alloc(&stream, SIZE).unwrap();
        let capture = stream.capture(CaptureMode::Global, None).unwrap();
        buffer.write_async(0, &[3; SIZE], &stream).unwrap();
        let reply = buffer.read_async(1, SIZE - 1, &stream).unwrap();
        let exec = capture.end().unwrap().instantiate(0).unwrap();
        for _ in 0..2 {
            buffer.write_async(0, &[9; SIZE], &stream).unwrap();
            exec.launch(&stream).unwrap();
            stream.synchronize().unwrap();
            assert_eq!(on_the_host(&reply), [3; SIZE - 1]);
        }
        drop((exec, buffer, reply));
        eventually("the graph lets go", || (flush(), live_count(Some(Kind::DEVICE_PTR)) == 0).1);
    });
}

#[test]
fn a_range_beyond_the_buffer_is_refused_and_an_empty_one_is_not() {
    tidy(|| {
        let stream = new_stream(&primary());
        let buffer = DevicePtrHandle::alloc(&stream, SIZE).unwrap();
        assert_eq!(
            buffer.write_async(1, &[0; SIZE], &stream).unwrap_err().status(),
            Status::INVALID_ARGUMENT
        );
        assert_eq!(buffer.read_async(0, usize::MAX, &stream).unwrap_err().status(), Status::INVALID_ARGUMENT);
        buffer.write_async(SIZE, &[], &stream).unwrap();
        assert_eq!(buffer.read_async(SIZE, 0, &stream).unwrap().size(), 0);
    });
}

#[test]
fn registered_memory_with_an_address_of_its_own_is_lent_as_the_devices() {
    const CUDA: i32 = 2;
    Process::new().simulator_only().env("CUHSIM_STRICT", "1").run(|| {
        let (mut bytes, flags) = (vec![0u8; SIZE], cuhandle::RegisterFlags::empty());
        // SAFETY: the bytes outlive the flush.
        let buffer = unsafe {
            DevicePtrHandle::register_host(&primary(), None, bytes.as_mut_ptr().cast(), SIZE, flags, None)
        };
        let buffer = cuhandle::ffi::into_c(buffer.unwrap()).unwrap();
        let layout = cuhandle::ffi::cuh_tensor_layout { type_bits: 8, ..Default::default() };
        let tensor = c_get!(cuh_dlpack_export(buffer.cast(), Some(&layout), null(), null(), _));
        // SAFETY: the tensor is ours until its deleter has run.
        unsafe {
            assert_ne!((*tensor).dl_tensor.data, bytes.as_mut_ptr().cast());
            assert_eq!((*tensor).dl_tensor.device.device_type, CUDA);
            (*tensor).deleter.unwrap()(tensor);
        }
        c!(cuh_release(buffer));
        flush();
    });
}
