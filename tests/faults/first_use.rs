//! What the library does only once: loading the driver, and making a device's context, heap, pool and side stream.
//! Each fault needs a new process, so one short program covers them all.

use cuhandle::{CaptureMode, ContextHandle, DevicePtrHandle, PoolHandle, Result, StreamFlags, StreamHandle};

use crate::common::*;

/// More than the program makes.
const CALLS: u64 = 190;

#[test]
fn a_failure_at_first_use_is_not_remembered() {
    Process::new().simulator_only().run_each(0..=CALLS, |skip| {
        const OPERATING_SYSTEM: i32 = 304;
        let stream = |context| StreamHandle::create(context, StreamFlags::NON_BLOCKING, 0);
        // Looking the entry points up takes a call each, and `tests/core` covers their absence.
        again_if_failed(cuhandle::driver_version);
        sim::fail(None, skip, 1, OPERATING_SYSTEM);
        let context = again_if_failed(|| ContextHandle::primary(0));
        let stream = again_if_failed(|| stream(&context));
        let _ordinary = again_if_failed(|| DevicePtrHandle::alloc(&stream, 16));
        again_if_failed(|| stream.begin_capture(CaptureMode::Global));
        let _captured = again_if_failed(|| DevicePtrHandle::alloc(&stream, 16));
        let pool = again_if_failed(|| PoolHandle::library(0));
        pool.raw();
        let _pooled = again_if_failed(|| DevicePtrHandle::alloc(&stream, 16));
        let injected = sim::clear_faults();
        stream.end_capture().unwrap();

        assert!(skip > 0 || injected == 1, "no fault was injected");
        assert!(skip < CALLS || injected == 0, "the program makes more than {CALLS} calls");
        // The side stream is the second.
        flush();
        assert_eq!((sim::live("pool"), sim::live("stream")), (1, 2));
        log::take();
    });
}

fn again_if_failed<T>(call: impl Fn() -> Result<T>) -> T {
    call().or_else(|_| call()).unwrap()
}
