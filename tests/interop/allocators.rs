//! The entry points, called as PyTorch and CuPy call them.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use cuhandle::ffi::*;
use cuhandle::raw::CUstream;
use cuhandle::{CaptureMode, Kind};

use crate::assert_release_waits;
use crate::common::*;

const SIZE: usize = 4096;

fn alloc(stream: CUstream) -> *mut c_void {
    let pointer = try_c!(cuh_torch_alloc(SIZE, 0, stream));
    assert!(!pointer.is_null());
    pointer
}

fn free(pointer: *mut c_void, stream: CUstream) {
    try_c!(cuh_torch_free(pointer, SIZE, 0, stream));
}

fn raw_stream() -> CUstream {
    with_current(&primary(), || cu_get!(cuStreamCreate(_, 1)))
}

#[test]
fn the_default_stream_reuses_memory_with_no_context_current() {
    isolated(|| {
        let (first, legacy) = (alloc(null_mut()), null_mut());
        free(first, legacy);
        let second = alloc(legacy);
        assert!(current_context().is_null());
        if cuhandle::cache::is_enabled() {
            assert!(first == second && cuhandle::cache::statistics(0).unwrap().hits == 1);
        }
        assert!(everyday_bytes() > 0);
        on_another_thread({
            let second = Sent(second);
            move || free(second.get(), null_mut())
        });
        assert_eq!(everyday_bytes(), 0);
    });
}

#[test]
fn another_stream_is_freed_on_at_once_and_never_touched_again() {
    tidy(|| {
        let stream = raw_stream();
        let (pointer, gate) = (alloc(stream), Gate::close_raw(stream));
        cu!(cuMemsetD8Async(pointer, 1, SIZE, stream));
        free(pointer, stream);
        // It would time out if the release were waiting for the context.
        flush();
        cu!(cuStreamDestroy_v2(stream));
        gate.open();
        primary().synchronize().unwrap();
        assert_eq!(everyday_bytes(), 0);
    });
}

#[test]
fn the_free_follows_work_that_was_queued_after_record_stream() {
    tidy(|| {
        let (side, other_side) = (raw_stream(), raw_stream());
        for home in [null_mut(), other_side] {
            let pointer = alloc(home);
            primary().synchronize().unwrap();
            try_c!(cuh_torch_record_stream(pointer, side));
            let gate = Gate::close_raw(side);
            cu!(cuMemsetD8Async(pointer, 1, SIZE, side));
            free(pointer, home);
            assert_release_waits();
            let next = alloc(home);
            assert_ne!(next, pointer);
            free(next, home);
            gate.open();
            flush();
        }
        [side, other_side].into_iter().for_each(|stream| cu!(cuStreamDestroy_v2(stream)));
    });
}

#[test]
fn a_graph_keeps_what_was_allocated_or_recorded_in_its_capture() {
    tidy(|| {
        let stream = new_stream(&primary());
        let (raw, earlier) = (stream.raw().unwrap(), alloc(null_mut()));
        primary().synchronize().unwrap();
        stream.begin_capture(CaptureMode::Global).unwrap();
        let scratch = alloc(raw);
        try_c!(cuh_torch_record_stream(earlier, raw));
        cu!(cuMemsetD8Async(scratch, 3, SIZE, raw));
        cu!(cuMemcpyAsync(earlier, scratch, SIZE, raw));
        free(scratch, raw);
        let executable = stream.end_capture().unwrap().instantiate(Default::default()).unwrap();
        free(earlier, null_mut());
        flush();

        assert_eq!(everyday_bytes(), 2 * SIZE as u64);
        executable.launch(&stream).unwrap();
        assert_eq!(read_raw(&stream, earlier as u64, SIZE), [3; SIZE]);
        drop(executable);
        eventually("the graph lets go", || cuhandle::live_count(Some(Kind::DEVICE_PTR)) == 0);
    });
}

#[test]
fn cupy_memory_with_no_stream_is_freed_after_every_stream() {
    tidy(|| {
        let (stream, pointer) = (new_stream(&primary()), cuh_cupy_alloc(null(), SIZE, 0));
        let gate = Gate::close(&stream);
        cu!(cuMemsetD8Async(pointer, 1, SIZE, stream.raw().unwrap()));
        try_c!(cuh_cupy_free(null(), pointer, 0));
        assert_release_waits();
        gate.open();
    });
}

#[test]
fn cupy_memory_with_a_stream_is_pooled_and_outlives_the_handle() {
    tidy(|| {
        let stream = into_c(new_stream(&primary())).unwrap();
        let pointer = cuh_cupy_alloc(stream.cast(), SIZE, 0);
        assert!(cuh_cupy_alloc(stream.cast(), SIZE, 1).is_null());
        log::expect("not on device 1");
        c!(cuh_release(stream));
        assert_eq!(everyday_bytes(), SIZE as u64);
        try_c!(cuh_cupy_free(stream.cast(), pointer, 0));
        assert_eq!(everyday_bytes(), 0);
    });
}

#[test]
fn failures_go_to_the_log() {
    tidy(|| {
        let mut not_ours = 0u8;
        assert!(try_c!(cuh_torch_alloc(0, 0, null_mut())).is_null());
        free(null_mut(), null_mut());
        try_c!(cuh_torch_record_stream((&raw mut not_ours).cast(), null_mut()));
        assert_eq!(log::take(), [""; 0]);

        assert!(try_c!(cuh_torch_alloc(1 << 50, 0, null_mut())).is_null());
        log::expect("OUT_OF_MEMORY");
        assert!(try_c!(cuh_torch_alloc(SIZE, -1, null_mut())).is_null());
        log::expect("no device -1");
        let pointer = alloc(null_mut());
        free(pointer, null_mut());
        free(pointer, null_mut());
        log::expect("no live allocation");
    });
}
