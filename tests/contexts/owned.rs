//! Contexts that are created or adopted.

use cuhandle::raw::CUstream;
use cuhandle::*;

use crate::common::{flush, *};
use crate::support::*;

fn create() -> ContextHandle {
    ContextHandle::create(0, ContextFlags::empty()).unwrap()
}

#[test]
fn creating_one_leaves_the_thread_as_it_was() {
    isolated(|| {
        let context = ContextHandle::create(0, ContextFlags::SCHED_YIELD).unwrap();
        assert!(current_context().is_null());
        let flags: u32 = with_current(&context, || cu_get!(cuCtxGetFlags(_)));
        assert_eq!(flags & 7, 2);
        assert_eq!(with_current(&context, ContextHandle::current).unwrap().as_ref(), Some(&context));
        assert_ne!(with_current(&primary(), create), primary());

        let two_ways = ContextFlags::SCHED_SPIN | ContextFlags::SCHED_YIELD;
        assert_refused(ContextHandle::create(0, two_ways), Status::INVALID_ARGUMENT, "one way");
        assert_refused(
            ContextHandle::create(0, ContextFlags::from_bits_retain(256)),
            Status::INVALID_ARGUMENT,
            "flags",
        );
        assert_refused(ContextHandle::create(63, ContextFlags::empty()), Status::from_code(101), "device 63");
    });
}

#[test]
fn it_goes_after_everything_in_it() {
    isolated(|| {
        let context = create();
        let exists = watch(context.raw().unwrap());
        let stream = new_stream(&context);
        let buffer = DevicePtrHandle::alloc_sync(&context, Some(&stream), 16).unwrap();
        drop((EventHandle::create(&context, EventFlags::empty()).unwrap(), context));
        assert_adds_one(&kernels::kernel(c"add_one"), &stream);
        drop(stream);
        flush();
        assert!(exists());
        drop(buffer);
        flush();
        assert!(!exists());
        assert_eq!(everyday_bytes(), 0);
    });
}

#[test]
fn its_release_does_not_wait_for_its_work() {
    isolated(|| {
        let context = create();
        let exists = watch(context.raw().unwrap());
        let stream = new_stream(&context);
        let gate = Gate::close(&stream);
        drop((stream, context));
        gate.open();
        flush();
        assert!(!exists());
    });
}

#[test]
fn making_and_releasing_one_spoils_no_capture() {
    isolated(|| {
        for flags in [0, 1] {
            let stream: CUstream = with_current(&primary(), || cu_get!(cuStreamCreate(_, flags)));
            during_raw_capture(stream, CAPTURE_GLOBAL, || {
                let contexts = [create(), ContextHandle::create_green(0, 8, 0).unwrap()];
                let exist = contexts.each_ref().map(|context| watch(context.raw().unwrap()));
                drop(contexts);
                flush();
                assert!(exist.iter().all(|exists| !exists()));
            });
            cu!(cuStreamDestroy_v2(stream));
        }
    });
}

#[test]
fn adopting_makes_the_known_handle_owning() {
    isolated(|| {
        let raw = create_raw_context(0);
        let exists = watch(raw);
        // SAFETY: it lives until it is adopted, and only we destroy it.
        unsafe {
            drop(ContextHandle::borrow(raw, None).unwrap());
            flush();
            let borrowed = ContextHandle::borrow(raw, None).unwrap();
            assert_eq!(ContextHandle::adopt(raw).unwrap(), borrowed);
            assert!(exists());
        }
        flush();
        assert!(!exists());
        let is_active: i32 = cu_get!(cuDevicePrimaryCtxGetState(0, &mut 0u32, _));
        assert_eq!(is_active, 0, "the primary context was made");
    });
}

#[test]
fn a_primary_context_cannot_be_adopted() {
    isolated(|| {
        cu!(cuInit(0));
        let raw = cu_get!(cuDevicePrimaryCtxRetain(_, 0));
        let exists = watch(raw);
        // SAFETY: it is refused.
        assert_refused(unsafe { ContextHandle::adopt(raw) }, Status::INVALID_ARGUMENT, "primary");
        flush();
        assert!(exists());
        cu!(cuDevicePrimaryCtxRelease_v2(0));
        assert!(!exists(), "the refusal kept a reference");
    });
}

#[test]
fn one_that_was_destroyed_behind_our_back_is_not_destroyed_again() {
    isolated(|| {
        let context = create();
        let stream = new_stream(&context);
        cu!(cuCtxDestroy_v2(context.raw().unwrap()));
        assert_refused(stream.synchronize(), Status::CONTEXT_LOST, "destroyed");
        let successor = create();
        drop((stream, context));
        flush();
        new_stream(&successor).synchronize().unwrap();
    });
}

#[test]
fn a_creation_that_fails_half_way_is_undone() {
    let calls = ["cuCtxPopCurrent", "cuCtxGetId"];
    Process::new().simulator_only().run_each(calls, |call| {
        cu!(cuCtxSetCurrent(primary().raw().unwrap()));
        sim::fail_next(call, 999);
        assert_refused(ContextHandle::create(0, ContextFlags::empty()), Status::from_code(999), call);
        assert_eq!((sim::live("context"), current_context()), (0, primary().raw().unwrap()));
    });
}
