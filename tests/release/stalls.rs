//! Frees that would hold other work up, and calls that wait for a release.

use std::ffi::c_void;
use std::time::Duration;

use cuhandle::*;

use crate::common::{flush, *};
use crate::support::*;

#[repr(align(4096))]
struct Page([u8; 4096]);

/// Memory that is never freed.
fn page() -> *mut c_void {
    keep_reachable(Box::into_raw(Box::new(Page([0; 4096])))).cast()
}

fn pin(memory: *mut c_void) -> Result<DevicePtrHandle> {
    // SAFETY: it is from `page`.
    unsafe { DevicePtrHandle::register_host(&primary(), None, memory, 4096, RegisterFlags::empty(), None) }
}

/// Releases `garbage` while one stream waits for a launch that comes only afterwards, as in a collective.
fn release_between_two_halves<T>(garbage: T) {
    let (first, second) = (RawStream::non_blocking(), new_stream(&primary()));
    let flag = DevicePtrHandle::alloc(&second, 4).unwrap();
    flag.fill(0, 4, 0, &second).unwrap();
    cu!(cuCtxSynchronize());
    let gate = Gate::close_raw(first.0);
    drop(garbage);
    std::thread::sleep(Duration::from_millis(50));
    // A free that had begun would hold these up for ever.
    drop(RawStream::non_blocking());
    flag.fill(0, 4, 1, &second).unwrap();
    second.synchronize().unwrap();
    gate.open();
}

#[test]
fn plain_and_pinned_memory_are_released_without_holding_a_launch_up() {
    Process::new().without_env("CUHANDLE_CACHE").run(|| {
        with_current(&primary(), || {
            let (context, size) = (primary(), 4 << 20);
            let stream = new_stream(&context);
            let plain = DevicePtrHandle::alloc_sync(&context, Some(&stream), size).unwrap();
            release_between_two_halves((
                plain,
                DevicePtrHandle::alloc_pinned(&context, Some(&stream), size).unwrap(),
            ));
        });
    });
}

#[test]
fn confined_frees_wait_for_a_flush() {
    isolated(|| {
        with_current(&primary(), || {
            confine_stalling_frees(true).unwrap();
            let (context, memory) = (primary(), page());
            let array = ArrayHandle::create(&context, &ArrayShape::new([64, 0, 0], ArrayFormat::U8)).unwrap();
            let managed = DevicePtrHandle::alloc_managed(&context, None, 4096).unwrap();
            release_between_two_halves((array, managed, kernels::library(), pin(memory).unwrap()));
            let is_pinned = || try_cu!(cuMemHostGetFlags(&mut 0u32, memory)) == 0;
            assert!(is_pinned());
            flush();
            assert!(!is_pinned());
        });
    });
}

#[test]
fn memory_can_be_pinned_again_right_after_its_release() {
    Process::new().run_each([false, true], |confined| {
        confine_stalling_frees(confined).unwrap();
        let memory = page();
        (0..50).for_each(|_| drop(pin(memory).unwrap()));
        let _held = pin(memory).unwrap();
        assert_eq!(pin(memory).unwrap_err().status(), Status::from_code(712));
    });
}

#[test]
fn a_flush_covers_registered_memory_during_an_unrelated_capture() {
    isolated(|| {
        with_current(&primary(), || {
            let (memory, legacy) = (page(), StreamHandle::legacy(Some(&primary())).unwrap());
            let blocking = StreamHandle::create(&primary(), StreamFlags::empty(), 0).unwrap();
            let (buffer, gate) = (pin(memory).unwrap(), Gate::close(&legacy));
            buffer.fill(0, 4096, 7, &legacy).unwrap();
            blocking.begin_capture(CaptureMode::Relaxed).unwrap();
            drop(buffer);
            assert_eq!(
                cuhandle::flush(Some(Duration::from_millis(100))).unwrap_err().status(),
                Status::TIMEOUT
            );
            gate.open();
            flush();
            // SAFETY: the flush has ended all work on it.
            assert_eq!(unsafe { (*memory.cast::<Page>()).0 }, [7; 4096]);
            blocking.end_capture().unwrap();
        });
    });
}

#[test]
fn a_released_pool_keeps_its_peers_access_until_their_work_is_done() {
    simulated(|| {
        let (pool, peer) = (new_pool(), new_stream(&ContextHandle::primary(1).unwrap()));
        pool.set_access(1, Access::ReadWrite).unwrap();
        let (buffer, gate) =
            (DevicePtrHandle::alloc_from_pool(&pool, &peer, 4096).unwrap(), Gate::close(&peer));
        buffer.fill(0, 4096, 7, &peer).unwrap();
        drop((buffer, pool));
        let _ = cuhandle::flush(Some(Duration::from_millis(250)));
        gate.open();
        peer.synchronize().unwrap();
        flush();
        assert_eq!(new_pool().access(1).unwrap(), Access::None);
    });
}

#[test]
fn a_capture_ends_beside_a_full_queue() {
    Process::new().env("CUHSIM_QUEUE_DEPTH", "32").run(|| {
        let (capturing, flooded) = (new_stream(&primary()), new_stream(&primary()));
        drop(DevicePtrHandle::alloc(&flooded, 4).unwrap());
        capturing.begin_capture(CaptureMode::Relaxed).unwrap();
        let end = || drop(capturing.end_capture().unwrap());
        assert!(!FullQueue::of(&flooded).holds_up(Duration::from_secs(5), end));
    });
}

#[test]
fn a_blocked_instantiation_holds_up_no_other_graph() {
    Process::new().simulator_only().env("CUHSIM_QUEUE_DEPTH", "32").run(|| {
        let (flooded, blocked) = (new_stream(&primary()), GraphHandle::create(&primary()).unwrap());
        let (other, child) =
            (GraphHandle::create(&primary()).unwrap(), GraphHandle::create(&primary()).unwrap());
        let edit = || drop(other.add(&[], &NodeWork::child_graph(&child).unwrap()).unwrap());
        let queue = FullQueue::of(&flooded);
        std::thread::scope(|scope| {
            scope.spawn(|| blocked.instantiate(0).unwrap());
            eventually("the instantiation is blocked", || sim::waiting_threads() > 1);
            assert!(!queue.holds_up(Duration::from_secs(5), edit));
        });
    });
}

#[test]
fn holds_end_after_every_fatal_status() {
    for status in [226, 700, 719, 810, 911] {
        Process::new().simulator_only().run_unchecked(|| {
            log::collect();
            let (stream, witness) = (new_stream(&primary()), Witness::default());
            let _held = sim::hold(stream.raw().unwrap());
            sim::fail_anywhere(Some("cuEventQuery"), 0, u64::MAX, status);
            stream.hold(witness.owner()).unwrap();
            eventually("the owner went", || witness.has_seen_all());
        });
    }
}
