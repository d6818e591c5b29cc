//! Another thread ends a capture under a stream that has joined it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cuhandle::{CaptureMode, DevicePtrHandle, EventFlags, EventHandle, StreamHandle};

use crate::common::*;

#[test]
fn a_stream_may_join_as_another_thread_ends_the_capture() {
    simulated(|| {
        let context = primary();
        let (origin, joiner) = (new_stream(&context), new_stream(&context));
        let event = EventHandle::create(&context, EventFlags::DISABLE_TIMING).unwrap();
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    let _may_be_refused = joiner.wait_event(&event);
                }
            });
            for _ in 0..20_000 {
                let capture = origin.capture(CaptureMode::Relaxed, None).unwrap();
                event.record(&origin).unwrap();
                drop(capture);
            }
            is_over.store(true, Relaxed);
        });
        assert_eq!(sim::take_violations(), [""; 0]);
    });
}

/// No gate keeps a thread's own stream in a capture.
#[test]
fn work_that_misses_the_end_of_its_capture_keeps_its_memory() {
    tidy(|| {
        let context = primary();
        let (origin, own) = (new_stream(&context), StreamHandle::per_thread(Some(&context)).unwrap());
        let buffer = DevicePtrHandle::alloc(&origin, 64).unwrap();
        origin.synchronize().unwrap();
        origin.begin_capture(CaptureMode::Relaxed).unwrap();
        own.wait_stream(&origin).unwrap();
        let gate = own.submit(&[buffer.as_ref()], |raw| {
            on_another_thread(|| drop(origin.end_capture()));
            let gate = Gate::close_raw(raw);
            cu!(cuMemsetD8Async(buffer.address(), 1, 64, raw));
            Ok(gate)
        });
        drop(buffer);
        let _may_time_out = cuhandle::flush(Some(Duration::from_millis(300)));
        assert_eq!(cuhandle::memory_usage(0).unwrap().live, 64);
        gate.unwrap().open();
        eventually("the buffer is freed", || (flush(), everyday_bytes() == 0).1);
    });
}
