//! Captures that are begun through the library.

use std::mem::MaybeUninit;
use std::ptr::without_provenance;

use cuhandle::ffi::*;
use cuhandle::{CaptureMode, DevicePtrHandle, EventFlags, EventHandle, PoolHandle, PoolOptions, Status};
use cuhandle::{Handover, StreamFlags, StreamHandle};

use crate::common::*;
use crate::support::*;

const MODES: [CaptureMode; 3] = [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed];
const VOIDED: i32 = 901;

fn driver_sees_capture(stream: &StreamHandle) -> bool {
    let status: i32 = cu_get!(cuStreamIsCapturing(stream.raw().unwrap(), _));
    status != 0
}

#[test]
fn a_graph_runs_at_each_launch_and_not_before() {
    tidy(|| {
        let (stream, kernel) = (new_stream(&primary()), kernels::kernel(c"add_one"));
        for mode in MODES {
            let counter = DevicePtrHandle::alloc(&stream, 4).unwrap();
            counter.fill(0, 4, 0, &stream).unwrap();
            stream.begin_capture(mode).unwrap();
            assert!(driver_sees_capture(&stream) && stream.is_capturing().unwrap());
            kernels::add_one(&kernel, &counter, &stream).unwrap();
            let executable = stream.end_capture().unwrap().instantiate(0).unwrap();
            assert_eq!(contents(&counter, &stream), 0u32.to_ne_bytes());
            (0..3).for_each(|_| executable.launch(&stream).unwrap());
            assert_eq!(contents(&counter, &stream), 3u32.to_ne_bytes());
            assert_eq!((current_context().is_null(), capture_mode()), (true, CAPTURE_GLOBAL));
        }
    });
}

#[test]
fn each_mode_forbids_what_the_driver_says_it_does() {
    tidy(|| {
        let (stream, idle) = (new_stream(&primary()), new_stream(&primary()));
        let query = || try_cu!(cuStreamQuery(idle.raw().unwrap())) == 0;
        let survives = |mode, unsafe_call: &dyn Fn() -> bool| {
            stream.begin_capture(mode).unwrap();
            let allowed = unsafe_call();
            assert_eq!(stream.end_capture().is_ok(), allowed);
            allowed
        };
        assert_eq!(MODES.map(|mode| survives(mode, &query)), [false, false, true]);
        assert_eq!(MODES.map(|mode| survives(mode, &|| on_another_thread(query))), [false, true, true]);
    });
}

#[test]
fn memory_allocated_in_a_capture_lasts_as_long_as_the_graph() {
    tidy(|| {
        let (context, pool) = (primary(), PoolHandle::library(0).unwrap());
        let (stream, kernel) = (new_stream(&context), kernels::kernel(c"add_one"));
        for mode in MODES {
            let result = DevicePtrHandle::alloc_pinned(&context, Some(&stream), 4).unwrap();
            stream.begin_capture(mode).unwrap();
            let scratch = DevicePtrHandle::alloc(&stream, 4).unwrap();
            scratch.fill(0, 4, 0, &stream).unwrap();
            kernels::add_one(&kernel, &scratch, &stream).unwrap();
            result.copy_from(0, &scratch, 0, 4, &stream).unwrap();
            let first = scratch.address();
            drop(scratch);
            assert_ne!(DevicePtrHandle::alloc(&stream, 4).unwrap().address(), first);
            let executable = stream.end_capture().unwrap().instantiate(0).unwrap();

            for _ in 0..3 {
                flush();
                assert_ne!(bytes_in_use(&pool), 0);
                result.fill(0, 4, 0xFF, &stream).unwrap();
                executable.launch(&stream).unwrap();
                assert_eq!(contents(&result, &stream), 1u32.to_ne_bytes());
            }
            drop(executable);
            flush();
            assert_eq!(bytes_in_use(&pool), 0);
        }
    });
}

#[test]
fn every_allocator_works_in_any_capture() {
    tidy(|| {
        let context = primary();
        let (capturing, other) = (new_stream(&context), new_stream(&context));
        for mode in MODES {
            capturing.begin_capture(mode).unwrap();
            for stream in [&capturing, &other] {
                let pool = PoolHandle::create(0, &PoolOptions::default()).unwrap();
                DevicePtrHandle::alloc_from_pool(&pool, stream, 64).unwrap();
                DevicePtrHandle::alloc_sync(&context, Some(stream), 64).unwrap();
                DevicePtrHandle::alloc_pinned(&context, Some(stream), 64).unwrap();
                DevicePtrHandle::alloc_managed(&context, Some(stream), 64).unwrap();
                pool.trim(0).unwrap();
            }
            other.synchronize().unwrap();
            flush();
            let graph = capturing.end_capture().unwrap();
            let nodes: usize = cu_get!(cuGraphGetNodes(graph.raw().unwrap(), std::ptr::null::<()>(), _));
            assert_eq!(nodes, 0, "an allocation or a free was captured");
        }
    });
}

#[test]
fn a_voided_capture_leaves_no_graph_and_lets_go() {
    tidy(|| {
        let (stream, witness) = (new_stream(&primary()), Witness::default());
        let reference = Reference::new(stream.clone());
        for mode in [CUH_CAPTURE_GLOBAL, CUH_CAPTURE_THREAD_LOCAL, CUH_CAPTURE_RELAXED] {
            c!(cuh_stream_begin_capture(reference.value().cast(), mode));
            let buffer = DevicePtrHandle::alloc(&stream, 64).unwrap();
            buffer.fill(0, 64, 1, &stream).unwrap();
            stream.hold(witness.owner()).unwrap();
            void_capture(stream.raw().unwrap());
            assert_eq!(buffer.fill(0, 64, 2, &stream).unwrap_err().status().code(), VOIDED);
            drop(buffer);

            let mut graph = MaybeUninit::new(without_provenance(1));
            assert_eq!(try_c!(cuh_stream_end_capture(reference.value().cast(), Some(&mut graph))), VOIDED);
            // SAFETY: it began initialized.
            assert!(unsafe { graph.assume_init() }.is_null());
            assert!(!driver_sees_capture(&stream));
            flush();
            assert!(witness.has_seen_all());
            assert_eq!(everyday_bytes(), 0);
        }
        reference.release();
    });
}

#[test]
fn calls_that_would_void_a_capture_are_refused() {
    tidy(|| {
        let context = primary();
        let stream = StreamHandle::create(&context, StreamFlags::empty(), 0).unwrap();
        let legacy = StreamHandle::legacy(Some(&context)).unwrap();
        let buffer = DevicePtrHandle::alloc(&stream, 4).unwrap();
        let event = EventHandle::create(&context, EventFlags::empty()).unwrap();
        stream.begin_capture(CaptureMode::Global).unwrap();
        event.record(&stream).unwrap();
        let refusals = [
            stream.synchronize(),
            stream.query().map(drop),
            stream.begin_capture(CaptureMode::Relaxed),
            on_another_thread(|| stream.end_capture().map(drop)),
            context.synchronize(),
            legacy.synchronize(),
            buffer.fill(0, 4, 0, &legacy),
            buffer.read(0, &mut [0; 4], &stream),
            event.query().map(drop),
            event.synchronize(),
        ];
        assert_eq!(refusals.map(|call| call.map_err(|error| error.status())), [Err(Status::CAPTURING); 10]);
        stream.end_capture().unwrap();
    });
}

#[test]
fn a_relaxed_capture_ends_on_any_thread() {
    tidy(|| {
        let stream = new_stream(&primary());
        stream.begin_capture(CaptureMode::Relaxed).unwrap();
        on_another_thread(|| stream.end_capture().unwrap());
        assert!(!driver_sees_capture(&stream));
    });
}

#[test]
fn a_joined_stream_and_its_buffers_may_go_before_the_capture_ends() {
    tidy(|| {
        let (context, pool) = (primary(), PoolHandle::library(0).unwrap());
        let origin = new_stream(&context);
        for release in [cuh_release, cuh_release_deferred] {
            let joined = new_stream(&context);
            let (source, result) = (filled(&joined, 1), filled(&origin, 0));
            origin.begin_capture(CaptureMode::Global).unwrap();
            joined.wait_stream(&origin).unwrap();
            cu!(cuMemcpyAsync(result.address(), source.address(), source.size(), joined.raw().unwrap()));
            origin.wait_stream(&joined).unwrap();
            assert_eq!(release(Reference::new(source).value()), CUH_OK);
            drop(joined);
            let executable = origin.end_capture().unwrap().instantiate(0).unwrap();
            flush();

            assert_eq!(bytes_in_use(&pool), 2 * result.size() as u64);
            executable.launch(&origin).unwrap();
            assert_eq!(contents(&result, &origin), vec![1; result.size()]);
            drop(executable);
            flush();
        }
    });
}

#[test]
fn a_stream_released_in_its_own_capture_takes_the_capture_with_it() {
    tidy(|| {
        let idle = new_stream(&primary());
        for mode in MODES {
            let (stream, witness) = (new_stream(&primary()), Witness::default());
            stream.begin_capture(mode).unwrap();
            stream.hold(witness.owner()).unwrap();
            Reference::new(stream).release();
            flush();
            assert!(witness.has_seen_all());
            // Any capture that was left open would forbid this.
            cu!(cuStreamQuery(idle.raw().unwrap()));
        }
    });
}

#[test]
fn a_stream_released_in_a_foreign_capture_outlasts_it() {
    tidy(|| {
        let stream = new_stream(&primary());
        during_raw_capture(stream.raw().unwrap(), CAPTURE_GLOBAL, || {
            drop(stream);
            flush();
            assert_eq!(cuhandle::live_count(None), 1);
        });
    });
}

#[test]
fn a_buffer_released_before_a_capture_is_not_given_to_its_graph() {
    tidy(|| {
        let context = primary();
        let (home, second) = (new_stream(&context), new_stream(&context));
        let buffer = filled(&home, 0);
        while_held_back(second.raw().unwrap(), || {
            buffer.fill(0, 16, 1, &second).unwrap();
            drop(buffer);
            home.begin_capture(CaptureMode::Relaxed).unwrap();
        });
        flush();
        let _graph = home.end_capture().unwrap();
        flush();
        assert_eq!(everyday_bytes(), 0);
    });
}

/// Captures a raw fill on a buffer's deallocation stream, and lets `situation` run a release on another stream.
fn assert_graph_keeps_a_moved_buffer(situation: impl FnOnce(Box<dyn FnOnce() + Send>)) {
    let (context, pool) = (primary(), PoolHandle::library(0).unwrap());
    let (old, new) = (new_stream(&context), new_stream(&context));
    let buffer = filled(&old, 0);
    old.begin_capture(CaptureMode::Relaxed).unwrap();
    cu!(cuMemsetD8Async(buffer.address(), 1u8, buffer.size(), old.raw().unwrap()));
    situation(Box::new(move || buffer.set_deallocation_stream(&new, Handover::AfterOldStream).unwrap()));
    let graph = old.end_capture().unwrap();
    flush();
    context.synchronize().unwrap();
    assert_eq!(bytes_in_use(&pool), FILLED_SIZE as u64);
    drop(graph);
    flush();
    assert_eq!(bytes_in_use(&pool), 0);
}

#[test]
fn a_buffer_that_a_host_function_moves_off_a_capturing_stream_stays_with_the_graph() {
    tidy(|| {
        assert_graph_keeps_a_moved_buffer(|release| {
            let stream = new_stream(&primary());
            launch_raw_host_function(stream.raw().unwrap(), release);
            stream.synchronize().unwrap();
        })
    });
}

#[test]
fn moving_a_buffer_off_a_capturing_stream_does_not_wait_for_another_captures_beginning() {
    simulated(|| {
        assert_graph_keeps_a_moved_buffer(|release| {
            let context = primary();
            let [stalled, held_up, next] = [(); 3].map(|()| new_stream(&context));
            let event = EventHandle::create(&context, EventFlags::empty()).unwrap();
            let memory = DevicePtrHandle::alloc_managed(&context, Some(&stalled), 16).unwrap();
            let unknown = with_current(&context, RawStream::non_blocking);
            // The capture's beginning waits for the record, that for the free, and that for the GPU.
            std::thread::scope(|scope| {
                while_held_back(unknown.0, || {
                    start_a_waiting_free(memory);
                    scope.spawn(|| event.record(&held_up).unwrap());
                    eventually("the record is held up", || sim::waiting_threads() > 1);
                    scope.spawn(|| {
                        next.begin_capture(CaptureMode::Relaxed).and_then(|()| next.end_capture()).unwrap()
                    });
                    std::thread::sleep(std::time::Duration::from_millis(50));
                    release();
                })
            });
        })
    });
}

#[test]
fn a_cached_pool_released_in_a_capture_gives_its_memory_back_after() {
    simulated(|| {
        let stream = new_stream(&primary());
        let pool = cached_pool();
        let raw = pool.raw();
        DevicePtrHandle::alloc_from_pool(&pool, &stream, 4096).unwrap();
        stream.begin_capture(CaptureMode::Global).unwrap();
        drop(pool);
        flush();
        stream.end_capture().unwrap();
        flush();
        assert_eq!((sim::live("pool_memory"), sim::live("pool")), (0, 1));
        // With no cache, the free came before the capture, where only the caller's synchronization reaches it.
        if !cuhandle::cache::is_enabled() {
            stream.synchronize().unwrap();
        }
        assert_eq!(new_pool().raw(), raw, "it is not an empty spare");
    });
}
