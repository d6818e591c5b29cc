//! Deferral, flushing, holds, and long chains of releases.

use std::sync::mpsc;

use cuhandle::ffi::*;
use cuhandle::{AnyHandle, CaptureMode, DevicePtrHandle, Kind, OwnerHandle, live_count};

use crate::common::*;
use crate::support::*;

fn usage(device: i32) -> (u64, u64) {
    let usage = cuhandle::memory_usage(device).unwrap();
    (usage.live, usage.awaiting_release)
}

#[test]
fn what_is_safe_at_once_is_done_at_once() {
    isolated(|| {
        let (stream, witness) = (new_stream(&primary()), Witness::default());
        let buffer = filled(&stream, 1);
        Reference::new(stream).release();
        Reference::new(buffer).release();
        Reference::new(witness.owner()).release();
        assert!(witness.has_seen_all());
        assert_eq!(everyday_bytes(), 0);
        assert_eq!(our_threads(), [""; 0]);
    });
}

#[test]
fn deferrals_nest_and_end_on_any_thread() {
    tidy(|| {
        let witness = Witness::default();
        assert_eq!(cuh_defer_end(), CUH_ERROR_INVALID_ARGUMENT);
        c!(cuh_defer_begin());
        c!(cuh_defer_begin());
        on_another_thread(|| drop(witness.owner()));
        c!(cuh_defer_end());
        assert_eq!((cuh_flush(5), cuh_flush(-1)), (CUH_ERROR_TIMEOUT, CUH_ERROR_WOULD_DEADLOCK));
        assert!(witness.has_seen_none());
        on_another_thread(|| c!(cuh_defer_end()));
        eventually("the release goes on by itself", || witness.has_seen_all());
        assert_eq!(cuh_defer_end(), CUH_ERROR_INVALID_ARGUMENT);
    });
}

#[test]
fn a_deferred_release_runs_user_code_on_another_thread() {
    tidy(|| {
        let (ran_on, where_it_ran) = mpsc::channel();
        let owner = OwnerHandle::new(None, move || ran_on.send(std::thread::current().id()).unwrap());
        c!(cuh_release_deferred(Reference::new(owner.unwrap()).value()));
        c!(cuh_flush(-1));
        assert_ne!(where_it_ran.try_recv().unwrap(), std::thread::current().id());
    });
}

#[test]
fn a_flush_waits_for_queued_work_and_for_the_releases_that_follow() {
    tidy(|| {
        let (context, witness) = (primary(), Witness::default());
        let stream = new_stream(&context);
        let pinned = DevicePtrHandle::alloc_pinned(&context, Some(&stream), 64).unwrap();
        let (address, destroyed) = (pinned.address(), witness.promise());
        // From the thread that polls, to the one for callbacks, to the one for frees that wait.
        let owner = OwnerHandle::new(None, move || {
            drop(pinned);
            destroyed();
        });
        let gate = Gate::close(&stream);
        stream.hold(owner.unwrap()).unwrap();
        assert_eq!((cuh_flush(0), cuh_flush(10)), (CUH_ERROR_TIMEOUT, CUH_ERROR_TIMEOUT));
        assert!(witness.has_seen_none());
        gate.open();
        c!(cuh_flush(-1));
        assert!(witness.has_seen_all() && !with_current(&context, || driver_knows(address)));
    });
}

#[test]
fn a_flush_is_not_starved_by_later_releases() {
    tidy(|| {
        let flushed = std::sync::atomic::AtomicBool::new(false);
        let (finish, until_finished) = mpsc::channel::<()>();
        let until_finished = std::sync::Arc::new(std::sync::Mutex::new(until_finished));
        let release_one = || {
            let until_finished = until_finished.clone();
            let owner = OwnerHandle::new(None, move || _ = until_finished.lock().unwrap().recv());
            cuhandle::release_deferred(owner.unwrap());
        };
        release_one();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                flush();
                flushed.store(true, std::sync::atomic::Ordering::SeqCst);
            });
            // Each is let go only once the next is queued, so the queue is never empty.
            eventually("the flush returns", || {
                release_one();
                finish.send(()).unwrap();
                flushed.load(std::sync::atomic::Ordering::SeqCst)
            });
        });
        drop(finish);
    });
}

#[test]
fn a_flush_refuses_to_wait_for_its_own_caller() {
    tidy(|| {
        let (stream, (status, statuses)) = (new_stream(&primary()), mpsc::channel());
        let flush_inside = move || status.send(cuh_flush(-1)).unwrap();
        launch_raw_host_function(stream.raw().unwrap(), flush_inside.clone());
        stream.launch_host_function(flush_inside.clone()).unwrap();
        cuhandle::release_deferred(OwnerHandle::new(None, flush_inside).unwrap());
        assert_eq!(statuses.iter().collect::<Vec<_>>(), [CUH_ERROR_WOULD_DEADLOCK; 3]);
    });
}

#[test]
fn a_flush_does_not_wait_for_a_capture_to_end() {
    tidy(|| {
        let (context, pool) = (primary(), new_pool());
        let legacy = cuhandle::StreamHandle::legacy(Some(&context)).unwrap();
        let buffer = DevicePtrHandle::alloc_from_pool(&pool, &legacy, FILLED_SIZE).unwrap();
        with_current(&context, || {
            let blocking = RawStream::blocking();
            during_raw_capture(blocking.0, CAPTURE_RELAXED, || {
                drop(buffer);
                c!(cuh_flush(-1));
                assert_eq!(usage(0), (0, FILLED_SIZE as u64));
            });
        });
        eventually("the free goes on by itself", || bytes_in_use(&pool) == 0);
    });
}

#[test]
fn a_hold_ends_with_the_work_that_was_queued_before_it() {
    tidy(|| {
        let (stream, witness) = (new_stream(&primary()), Witness::default());
        let earlier = Gate::close(&stream);
        stream.hold(witness.owner()).unwrap();
        let _later = Gate::close(&stream);
        let_the_background_run();
        assert!(witness.has_seen_none());
        earlier.open();
        eventually("the hold ends", || witness.has_seen_all());
        assert_eq!(try_cu!(cuStreamQuery(stream.raw().unwrap())), NOT_READY);
    });
}

#[test]
fn a_hold_in_a_capture_ends_with_the_last_executable() {
    tidy(|| {
        let (stream, witness) = (new_stream(&primary()), Witness::default());
        let buffer = filled(&stream, 0);
        stream.begin_capture(CaptureMode::Global).unwrap();
        buffer.fill(0, 16, 1, &stream).unwrap();
        stream.hold(witness.owner()).unwrap();
        let graph = stream.end_capture().unwrap();
        let executables = [graph.instantiate(0).unwrap(), graph.instantiate(0).unwrap()];
        drop(graph);
        for executable in executables {
            flush();
            assert!(witness.has_seen_none());
            executable.launch(&stream).unwrap();
        }
        flush();
        assert!(witness.has_seen_all());
    });
}

#[test]
fn ordering_a_free_makes_no_stream_wait_for_another() {
    simulated(|| {
        let context = primary();
        let (home, second) = (new_stream(&context), new_stream(&context));
        let buffer = filled(&home, 0);
        let _held = sim::hold(second.raw().unwrap());
        buffer.fill(0, 16, 1, &second).unwrap();
        drop(buffer);
        let_the_background_run();
        sim::settle();
        cu!(cuStreamQuery(home.raw().unwrap()));
    });
}

#[test]
fn a_waiting_free_delays_no_other_release() {
    tidy(|| {
        let (context, witness) = (primary(), Witness::default());
        let (home, other) = (new_stream(&context), new_stream(&context));
        let memory = DevicePtrHandle::alloc_managed(&context, Some(&home), 64).unwrap();
        let (pooled, moved) = (filled(&home, 0), Reference::new(filled(&home, 0)));
        let other = Reference::new(other);
        with_current(&context, || {
            let unrelated = RawStream::non_blocking();
            while_held_back(unrelated.0, || {
                start_a_waiting_free(memory);
                cuhandle::release_deferred(witness.owner());
                cuhandle::release_deferred(pooled);
                eventually("the others are done", || {
                    witness.has_seen_all() && live_count(Some(Kind::DEVICE_PTR)) == 2
                });
                c!(cuh_device_ptr_release_on(moved.value().cast(), other.value().cast(), 0));
            });
        });
        other.release();
    });
}

#[test]
fn a_slow_callback_delays_no_free() {
    tidy(|| {
        let (context, (finish, until_finished)) = (primary(), mpsc::channel::<()>());
        cuhandle::release_deferred(OwnerHandle::new(None, move || _ = until_finished.recv()).unwrap());
        let address = DevicePtrHandle::alloc_managed(&context, None, 64).unwrap().address();
        eventually("the memory is freed", || !with_current(&context, || driver_knows(address)));
        drop(finish);
    });
}

#[test]
fn memory_usage_follows_a_buffer_to_its_end() {
    tidy(|| {
        let context = primary();
        let (home, second) = (new_stream(&context), new_stream(&context));
        let on_device = DevicePtrHandle::alloc(&home, 1000).unwrap();
        let on_host = DevicePtrHandle::alloc_pinned(&context, Some(&home), 300).unwrap();
        let view = on_device.view(0, 10).unwrap();
        home.synchronize().unwrap();
        assert_eq!([0, -1, 1].map(usage), [(1000, 0), (300, 0), (0, 0)]);
        while_held_back(second.raw().unwrap(), || {
            on_host.copy_from(0, &on_device, 0, 300, &second).unwrap();
            on_another_thread(|| drop((on_device, on_host)));
            assert_eq!([0, -1].map(usage), [(1000, 0), (0, 300)]);
            drop(view);
            assert_eq!([0, -1].map(usage), [(0, 1000), (0, 300)]);
        });
        flush();
        assert_eq!([0, -1].map(usage), [(0, 0); 2]);

        home.begin_capture(CaptureMode::Global).unwrap();
        DevicePtrHandle::alloc(&home, 70).unwrap();
        let graph = home.end_capture().unwrap();
        assert_eq!(usage(0), (70, 0));
        drop(graph);
        flush();
        assert_eq!(usage(0), (0, 0));
    });
}

#[test]
fn a_chain_of_any_length_is_released_on_a_small_stack() {
    type Link = fn(AnyHandle) -> AnyHandle;
    // SAFETY: the buffer is never used.
    let keep_alive: Link = |next| unsafe { DevicePtrHandle::borrow(0, 0, Some(&next)) }.unwrap().into();
    let callback: Link = |next| {
        let next = Reference::new(next);
        OwnerHandle::new(None, || next.release_without_looking()).unwrap().into()
    };
    tidy(|| {
        for (link, release) in
            [(keep_alive, drop as fn(_)), (callback, drop), (keep_alive, cuhandle::release_deferred)]
        {
            let witness = Witness::default();
            let chain = (0..100_000).fold(witness.owner(), |next, _| link(next));
            let releaser = std::thread::Builder::new().stack_size(128 << 10).spawn(move || release(chain));
            releaser.unwrap().join().unwrap();
            flush();
            assert!(witness.has_seen_all());
        }
    });
}

#[test]
fn a_panic_in_a_callback_is_logged_and_goes_no_further() {
    Process::new().allow_on_stderr("a host function panicked").run(|| {
        let (stream, witness) = (new_stream(&primary()), Witness::default());
        drop(OwnerHandle::new(None, || panic!("on purpose")).unwrap());
        cuhandle::release_deferred(OwnerHandle::new(None, || panic!("on purpose")).unwrap());
        stream.launch_host_function(|| panic!("on purpose")).unwrap();
        stream.hold(witness.owner()).unwrap();
        flush();
        assert_eq!(log::expect("callback panicked").len(), 2);
        assert!(witness.has_seen_all());
        assert_eq!(capture_mode(), CAPTURE_GLOBAL);
    });
}
