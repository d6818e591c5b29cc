//! The calls by address that succeed at once or change nothing.

use std::mem::MaybeUninit;

use crate::support::*;

const BY_ADDRESS: [Way; 3] = [Way::ByAddress, Way::LegacyByAddress, Way::PerThreadByAddress];

/// Whether a call that may decline did its job.
#[track_caller]
fn succeeded(status: cuh_status) -> bool {
    assert!(matches!(status, CUH_OK | CUH_CUDA_ERROR_NOT_READY), "{}", error_message(status));
    status == CUH_OK
}

fn try_alloc_aligned(stream: CUstream, size: usize, alignment: usize) -> Option<u64> {
    let mut out = MaybeUninit::new(1);
    let is_done = succeeded(try_c!(cuh_address_try_alloc(0, stream, size, alignment, Some(&mut out))));
    // SAFETY: it was initialized.
    let address = unsafe { out.assume_init() };
    assert_eq!(is_done, address != 0);
    is_done.then_some(address)
}

fn try_alloc(stream: CUstream, size: usize) -> Option<u64> {
    try_alloc_aligned(stream, size, 0)
}

fn try_free(address: u64, stream: CUstream) -> bool {
    succeeded(try_c!(cuh_address_try_free(address, stream)))
}

/// A user whose stream has a MiB free, and is in a steady loop.
fn warm(way: Way) -> User {
    let user = User::new(way);
    (0..100).for_each(|_| drop(user.alloc(MIB)));
    user
}

fn live() -> u64 {
    memory_statistics(0).unwrap().live
}

#[test]
fn they_use_what_the_stream_has_free_and_never_take_more() {
    with_heap(|| {
        for way in BY_ADDRESS {
            let user = warm(way);
            let (expected, meter) = (user.cycle(MIB, 1), Meter::start());
            assert_eq!(try_alloc(user.raw, 1024 * MIB), None, "{way:?}");
            assert_eq!(try_alloc_aligned(user.raw, 512, 4096), None, "{way:?}");
            meter.assert_about(0, way);

            assert_eq!((try_alloc(user.raw, MIB), live()), (Some(expected), MIB as u64), "{way:?}");
            touch(expected, 2, user.raw);
            assert_eq!(first_byte(expected), 2);
            assert_eq!((try_free(expected, user.raw), live()), (true, 0), "{way:?}");
            assert_eq!(try_c!(cuh_address_try_free(expected, user.raw)), CUH_ERROR_INVALID_ARGUMENT);
            assert!(try_free(0, user.raw));
        }
    });
}

#[test]
fn a_device_that_is_not_the_streams_gets_nothing() {
    with_heap(|| {
        for (user, device) in
            BY_ADDRESS.map(warm).iter().flat_map(|user| [-1, 1, i32::MAX].map(|at| (user, at)))
        {
            let out = &mut MaybeUninit::uninit();
            assert!(!succeeded(try_c!(cuh_address_try_alloc(device, user.raw, 1, 0, Some(out)))));
        }
    });
}

#[test]
fn a_free_with_more_to_do_leaves_the_memory_live() {
    with_heap(|| {
        let (user, other) = (warm(Way::ByAddress), warm(Way::ByAddress));
        let assert_declined = |case: &str, decline: &dyn Fn(u64) -> bool| {
            let allocation = user.alloc(MIB);
            assert!(!decline(allocation.address), "{case}");
            let found = DevicePtrHandle::containing(allocation.address).unwrap();
            assert_eq!((found.map(|buffer| buffer.size()), live()), (Some(MIB), MIB as u64), "{case}");
            drop(allocation);
            settle();
            assert_eq!(live(), 0, "{case}");
        };
        assert_declined("on another stream", &|address| try_free(address, other.raw));
        assert_declined("shared with a stream", &|address| {
            try_c!(cuh_torch_record_stream(address as *mut _, other.raw));
            try_free(address, user.raw)
        });
        assert_declined("held by a handle", &|address| {
            let _held = DevicePtrHandle::containing(address).unwrap();
            try_free(address, user.raw)
        });
        assert_declined("in a deferral", &|address| {
            c!(cuh_defer_begin());
            let is_free = try_free(address, user.raw);
            c!(cuh_defer_end());
            is_free
        });
        assert_declined("used elsewhere", &|address| {
            let [busy] = streams();
            let _gate = Gate::close(&busy);
            DevicePtrHandle::containing(address).unwrap().unwrap().record_use(&busy).unwrap();
            try_free(address, user.raw)
        });
    });
}

#[test]
fn a_capturing_stream_is_left_to_the_other_calls() {
    with_heap(|| {
        for way in [Way::ByAddress, Way::PerThreadByAddress] {
            let user = warm(way);
            let allocation = user.alloc(512);
            // It fails if the capture was voided.
            let done = during_raw_capture(user.raw, 0, || {
                (try_alloc(user.raw, 512), try_free(allocation.address, user.raw))
            });
            assert_eq!(done, (None, false), "{way:?}");
        }
    });
}

#[test]
fn a_full_queue_holds_neither_up() {
    alone(reusing().env("CUHSIM_QUEUE_DEPTH", "32"), || {
        let ([flooded], users) = (streams(), BY_ADDRESS.map(warm));
        let raws: Vec<_> = users.iter().map(|user| user.raw).chain([raw(&flooded)]).collect();
        c!(cuh_address_free(c_get!(cuh_address_alloc(0, raw(&flooded), MIB, 0, _)), raw(&flooded)));
        let cycle = |raw: &CUstream| assert!(try_free(try_alloc(*raw, 512).unwrap(), *raw));
        assert!(!FullQueue::of(&flooded).holds_up(Duration::from_secs(5), || raws.iter().for_each(cycle)));
    });
}

#[test]
fn a_stream_that_goes_with_the_memory_is_destroyed_on_another_thread() {
    on_simulator(|| {
        let [stream] = streams();
        let raw = raw(&stream);
        let address = c_get!(cuh_address_alloc(0, raw, MIB, 0, _));
        drop(stream);
        let (is_free, calls) = sim::calls_during(|| try_free(address, raw));
        assert_eq!((is_free, calls), (true, vec!["cuCtxGetId", "cuStreamIsCapturing"]));
        flush();
        assert_eq!(live_count(Some(Kind::STREAM)), 0);
    });
}

#[test]
fn a_free_that_waits_holds_neither_up() {
    alone(reusing(), || {
        let ([busy], users) = (streams(), BY_ADDRESS.map(warm));
        let plain: u64 = cu_get!(cuMemAlloc_v2(_, 4096usize));
        let gate = Gate::close(&busy);
        std::thread::scope(|scope| {
            let free = scope.spawn(|| with_current(&primary(), || cu!(cuMemFree_v2(plain))));
            std::thread::sleep(Duration::from_millis(50));
            users.iter().for_each(|user| assert!(try_free(try_alloc(user.raw, 512).unwrap(), user.raw)));
            assert!(!free.is_finished());
            gate.open();
        });
    });
}

#[test]
fn a_capture_that_is_held_up_as_it_begins_holds_no_allocation_up() {
    alone(reusing().simulator_only().env("CUHSIM_QUEUE_DEPTH", "32"), || {
        let [flooded, capturing] = streams();
        let raw = raw(&capturing);
        c!(cuh_address_free(c_get!(cuh_address_alloc(0, raw, MIB, 0, _)), raw));
        let queue = FullQueue::of(&flooded);
        std::thread::scope(|scope| {
            scope.spawn(|| capturing.begin_capture(CaptureMode::Relaxed).unwrap());
            eventually("the capture is blocked", || sim::waiting_threads() > 1);
            assert!(!queue.holds_up(Duration::from_secs(5), || assert_eq!(try_alloc(raw, 512), None)));
        });
        capturing.end_capture().unwrap();
    });
}

#[test]
fn a_threads_own_stream_is_not_created_by_a_try() {
    on_simulator(|| {
        let _used_here = warm(Way::PerThreadByAddress);
        let first_try = || sim::calls_during(|| try_alloc(2 as CUstream, 512));
        assert_eq!(on_another_thread(|| with_current(&primary(), first_try)), (None, vec![]));
    });
}

#[test]
fn declining_leaves_the_latest_message_and_the_report_of_a_fault_alone() {
    const LAUNCH_FAILED: i32 = 719;
    reusing().simulator_only().run_unchecked(|| {
        cu!(cuCtxSetCurrent(primary().raw().unwrap()));
        log::collect();
        let user = warm(Way::ByAddress);
        let allocation = user.alloc(512);
        let refusal = try_c!(cuh_address_free(1, user.raw));
        sim::fail(Some("cuStreamIsCapturing"), 0, u64::MAX, LAUNCH_FAILED);
        assert_eq!((try_alloc(user.raw, 512), try_free(allocation.address, user.raw)), (None, false));
        assert!(error_message(refusal).contains("no live allocation"));
        drop(allocation);
        log::expect("a kernel faulted");
    });
}
