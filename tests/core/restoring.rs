//! What happens when the driver refuses to switch, or to restore, the thread's context or capture mode.

use std::cell::Cell;
use std::ffi::c_void;

use crate::support::*;

const SET_CURRENT: &str = "cuCtxSetCurrent";
const EXCHANGE_MODE: &str = "cuThreadExchangeStreamCaptureMode";
const OPERATION_FAILED: i32 = 700;

/// Lets the switch pass, and fails the restore.
fn fail_restore(call: &str) {
    sim::fail(Some(call), 1, 1, INJECTED);
}

/// An operation and an undo for the C API, which note that they ran.
#[derive(Default)]
struct Steps {
    operation_status: i32,
    undo_status: i32,
    operation_switches_to: Option<CUcontext>,
    operations: Cell<u32>,
    undone_in: Cell<Option<CUcontext>>,
}

impl Steps {
    fn invoke(&self, context: &ContextHandle, flags: u32) -> i32 {
        unsafe extern "C" fn operation(steps: *mut c_void) -> i32 {
            // SAFETY: `invoke` passes itself.
            let steps = unsafe { &*steps.cast::<Steps>() };
            steps.operations.update(|count| count + 1);
            if let Some(context) = steps.operation_switches_to {
                cu!(cuCtxPopCurrent_v2(&mut null_mut::<()>()));
                cu!(cuCtxPushCurrent_v2(context));
            }
            steps.operation_status
        }
        unsafe extern "C" fn undo(steps: *mut c_void) -> i32 {
            // SAFETY: `invoke` passes itself.
            let steps = unsafe { &*steps.cast::<Steps>() };
            assert_eq!(steps.undone_in.replace(Some(current_context())), None);
            steps.undo_status
        }
        let (context, user) = (CHandle::new(context), std::ptr::from_ref(self).cast_mut().cast());
        try_c!(cuh_context_invoke_or_undo(context.get(), Some(operation), Some(undo), user, flags))
    }
}

#[test]
fn a_failed_switch_runs_nothing() {
    simulated(|| {
        let (context, steps) = (primary(), Steps::default());
        sim::fail_next(SET_CURRENT, INJECTED);
        assert_eq!(steps.invoke(&context, 0), INJECTED);
        assert_eq!((steps.operations.get(), steps.undone_in.get()), (0, None));
        assert!(current_context().is_null());
    });
}

#[test]
fn a_failed_restore_undoes_the_operation() {
    Process::new().simulator_only().run_each([0, CUH_UNDO_NEEDS_CONTEXT], |flags| {
        let (context, steps) = (primary(), Steps::default());
        fail_restore(SET_CURRENT);
        assert_eq!(steps.invoke(&context, flags), INJECTED);
        assert!(error_message(INJECTED).contains("context was not restored"));
        assert_eq!((steps.operations.get(), steps.undone_in.get()), (1, context.raw().ok()));
    });
}

#[test]
fn an_undo_that_needs_the_context_is_skipped_and_reported_if_another_is_current() {
    Process::new().simulator_only().run_each([0, CUH_UNDO_NEEDS_CONTEXT], |flags| {
        let (context, other) = (primary(), second_context().raw().ok());
        let steps = Steps { operation_switches_to: other, ..Steps::default() };
        fail_restore(SET_CURRENT);
        assert_eq!(steps.invoke(&context, flags), INJECTED);
        if flags == 0 {
            assert_eq!(steps.undone_in.get(), other);
        } else {
            assert_eq!(steps.undone_in.get(), None);
            log::expect("leaked");
        }
    });
}

#[test]
fn when_both_fail_the_operations_status_wins_and_the_other_is_reported() {
    simulated(|| {
        let (context, steps) = (primary(), Steps { operation_status: OPERATION_FAILED, ..Steps::default() });
        fail_restore(SET_CURRENT);
        assert_eq!(steps.invoke(&context, 0), OPERATION_FAILED);
        assert_eq!(steps.undone_in.get(), None);
        assert!(log::expect("context was not restored")[0].contains("999"));
    });
}

#[test]
fn a_failed_undo_is_reported() {
    simulated(|| {
        let (context, steps) = (primary(), Steps { undo_status: OPERATION_FAILED, ..Steps::default() });
        fail_restore(SET_CURRENT);
        assert_eq!(steps.invoke(&context, 0), INJECTED);
        assert!(log::expect("leaked")[0].contains("700"));
    });
}

#[derive(Clone, Copy, Debug)]
enum Made {
    Stream,
    Event,
    DeviceMemory,
    PinnedMemory,
    ManagedMemory,
    Registration,
    Pool,
    PoolMemory,
    Library,
}

impl Made {
    /// Makes one while `restore` fails. The driver must have made it, and must have none of its kind left.
    fn assert_undone(self, restore: &str) {
        static mut HOST_BYTES: [u8; 64] = [0; 64];
        let (context, pool) = (primary(), new_pool());
        let stream = new_stream(&context);
        let (c_context, host) = (CHandle::new(&context), (&raw mut HOST_BYTES).cast());
        let (kind, call, make): (_, _, &dyn Fn() -> i32) = match self {
            Made::Stream => ("stream", "cuStreamCreateWithPriority", &|| {
                status_of(StreamHandle::create(&context, StreamFlags::empty(), 0))
            }),
            Made::Event => {
                ("event", "cuEventCreate", &|| status_of(EventHandle::create(&context, EventFlags::empty())))
            }
            Made::DeviceMemory => ("device_memory", "cuMemAlloc", &|| {
                status_of(DevicePtrHandle::alloc_sync(&context, None, 64))
            }),
            Made::PinnedMemory => ("host_memory", "cuMemAllocHost", &|| {
                status_of(DevicePtrHandle::alloc_pinned(&context, None, 64))
            }),
            Made::ManagedMemory => ("managed_memory", "cuMemAllocManaged", &|| {
                status_of(DevicePtrHandle::alloc_managed(&context, None, 64))
            }),
            Made::Registration => ("host_registration", "cuMemHostRegister", &|| {
                refused!(cuh_device_ptr_register_host(c_context.get(), null(), host, 64, 0, null(), _))
            }),
            // Any other pool would be kept for reuse.
            Made::Pool if !platform::HAS_FILE_DESCRIPTORS => return skip("file descriptors"),
            Made::Pool => ("pool", "cuMemPoolCreate", &|| {
                let mut options = PoolOptions::default();
                options.shareable = true;
                status_of(PoolHandle::create(0, &options))
            }),
            Made::PoolMemory => ("pool_memory", "cuMemAllocFromPoolAsync", &|| {
                status_of(DevicePtrHandle::alloc_from_pool(&pool, &stream, 64))
            }),
            Made::Library => ("library", "cuLibraryLoadData", &|| {
                refused!(cuh_library_load(kernels::PTX.as_ptr().cast(), kernels::PTX.len(), null_mut(), 0, _))
            }),
        };

        // The restore is the first such call after the driver's part that is not itself a nested switch.
        let before = sim::live(kind);
        for skip in 1.. {
            sim::fail(Some(restore), skip, 1, INJECTED);
            let (status, calls) = sim::calls_during(make);
            assert_eq!((status, sim::clear_faults()), (INJECTED, 1));
            cu!(cuCtxSetCurrent(null::<()>()));
            exchange_capture_mode(CAPTURE_GLOBAL);
            flush();
            assert_eq!(sim::live(kind), before);
            if calls.contains(&call) {
                break;
            }
        }
    }
}

#[test]
fn a_constructor_that_cannot_restore_the_context_leaves_nothing() {
    use Made::*;
    let cases = [Stream, Event, DeviceMemory, PinnedMemory, ManagedMemory, Registration];
    Process::new()
        .simulator_only()
        .env("CUHANDLE_CACHE", "0")
        .run_each(cases, |made| made.assert_undone(SET_CURRENT));
}

#[test]
fn a_constructor_that_cannot_restore_the_capture_mode_leaves_nothing() {
    use Made::*;
    let cases = [DeviceMemory, PinnedMemory, ManagedMemory, Registration, Pool, PoolMemory, Library];
    Process::new().simulator_only().run_each(cases, |made| made.assert_undone(EXCHANGE_MODE));
}

#[test]
fn a_failed_restore_of_the_capture_mode_follows_the_same_order_of_statuses() {
    simulated(|| {
        let pool = new_pool();
        sim::fail_next(EXCHANGE_MODE, INJECTED);
        let (outcome, calls) = sim::calls_during(|| pool.trim(0));
        assert_eq!(status_of(outcome), INJECTED);
        assert!(!calls.contains(&"cuMemPoolTrimTo"), "it must not run unprotected");

        fail_restore(EXCHANGE_MODE);
        let error = pool.trim(0).unwrap_err();
        assert!(
            error.status().code() == INJECTED && error.to_string().contains("capture mode was not restored")
        );
        assert_eq!(exchange_capture_mode(CAPTURE_GLOBAL), CAPTURE_RELAXED);

        sim::fail_next("cuMemPoolTrimTo", INVALID_VALUE);
        assert_eq!(status_of(pool.trim(0)), INVALID_VALUE);
        assert_eq!(capture_mode(), CAPTURE_GLOBAL);

        fail_restore(EXCHANGE_MODE);
        sim::fail_next("cuMemPoolTrimTo", INVALID_VALUE);
        assert_eq!(status_of(pool.trim(0)), INVALID_VALUE);
        log::expect("capture mode was not restored");
    });
}

#[test]
fn a_release_that_cannot_restore_frees_once_and_reports() {
    Process::new().simulator_only().run_each([SET_CURRENT, EXCHANGE_MODE], |restore| {
        let (pool, legacy) = (new_pool(), StreamHandle::legacy(Some(&primary())).unwrap());
        let buffer: cuh_device_ptr = give(DevicePtrHandle::alloc_from_pool(&pool, &legacy, 64).unwrap());
        fail_restore(restore);
        release(buffer);
        assert_eq!(sim::clear_faults(), 1);
        flush();
        assert_eq!((sim::live("pool_memory"), sim::call_count(Some("cuMemFreeAsync"))), (0, 1));
        log::expect("was not restored");
        pool.trim(0).expect("the failure must not surface from a later call");
    });
}
