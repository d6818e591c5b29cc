//! One thread's per-thread stream is not another's, though the two have one raw value.

use std::ptr::without_provenance_mut;
use std::time::Duration;

use cuhandle::dlpack::{self, DLManagedTensorVersioned, Layout};
use cuhandle::raw::CUstream;
use cuhandle::{DevicePtrHandle, StreamHandle};

use crate::common::*;
use crate::export::INT32;

const SIZE: usize = 4096;
const PER_THREAD: CUstream = without_provenance_mut(2);

/// This thread's stream still has to read an allocation when another thread frees it, allocates on `home` and writes.
fn assert_a_free_elsewhere_follows_this_thread(home: CUstream, recorded: CUstream) {
    let (context, reader) = (primary(), new_stream(&primary()));
    let result = DevicePtrHandle::alloc_sync(&context, None, SIZE).unwrap();
    with_current(&context, || {
        let pointer = try_c!(cuh_torch_alloc(SIZE, 0, home));
        cu!(cuMemsetD8Async(pointer, 1, SIZE, home));
        cu!(cuStreamSynchronize(home));
        try_c!(cuh_torch_record_stream(pointer, recorded));
        let gate = Gate::close_raw(PER_THREAD);
        cu!(cuMemcpyAsync(result.address(), pointer, SIZE, PER_THREAD));

        let sent = Sent((pointer, home));
        on_another_thread(|| {
            let (pointer, home) = sent.get();
            with_current(&context, || {
                try_c!(cuh_torch_free(pointer, SIZE, 0, home));
                _ = cuhandle::flush(Some(Duration::from_millis(50)));
                let next = try_c!(cuh_torch_alloc(SIZE, 0, home));
                cu!(cuMemsetD8Async(next, 2, SIZE, home));
                // Time for the write to overtake the read, if nothing orders it.
                std::thread::sleep(Duration::from_millis(50));
                gate.open();
                cu!(cuStreamSynchronize(home));
                try_c!(cuh_torch_free(next, SIZE, 0, home));
            });
        });
        cu!(cuStreamSynchronize(PER_THREAD));
    });
    assert!(read_raw(&reader, result.address(), SIZE) == [1; SIZE], "the memory was reused under its reader");
    flush();
}

#[test]
fn a_free_on_another_thread_follows_the_allocating_threads_stream() {
    isolated(|| {
        let side = new_stream(&primary());
        assert_a_free_elsewhere_follows_this_thread(PER_THREAD, side.raw().unwrap());
    });
}

#[test]
fn a_free_on_another_thread_follows_the_recording_threads_stream() {
    isolated(|| {
        let home = new_stream(&primary());
        assert_a_free_elsewhere_follows_this_thread(home.raw().unwrap(), PER_THREAD);
    });
}

#[test]
fn an_export_on_another_thread_makes_the_consumer_wait_for_the_producing_thread() {
    isolated(|| {
        let context = primary();
        let (producer, consumer) = (StreamHandle::per_thread(Some(&context)).unwrap(), new_stream(&context));
        let buffer = DevicePtrHandle::alloc(&producer, SIZE).unwrap();
        let gate = with_current(&context, || Gate::close(&producer));
        buffer.fill(0, SIZE, 7, &producer).unwrap();
        let tensor: *mut DLManagedTensorVersioned = on_another_thread(|| {
            let layout = Layout::row_major(INT32, &[SIZE as i64 / 4]).unwrap();
            Sent(dlpack::export(&buffer, &layout, None, Some(&consumer)).unwrap().as_ptr())
        })
        .get();
        assert_eq!(try_cu!(cuStreamQuery(consumer.raw().unwrap())), 600);
        gate.open();
        assert_eq!(read_raw(&consumer, buffer.address(), SIZE), [7; SIZE]);
        // SAFETY: this is its only call.
        unsafe { (*tensor).deleter.unwrap()(tensor) };
    });
}
