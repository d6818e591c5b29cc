//! Streams that join a capture, and calls that race its end.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cuhandle::{
    CaptureMode, Conditional, ContextHandle, DevicePtrHandle, EventFlags, EventHandle, GraphHandle,
    GraphMemoryHandle, NodeWork, StreamHandle,
};

use crate::common::*;

const ROUNDS: usize = 10_000;

fn green() -> ContextHandle {
    ContextHandle::create_green(0, 8, 0).unwrap()
}

#[test]
fn a_stream_may_join_as_another_thread_ends_the_capture() {
    simulated(|| {
        for joiners_context in [primary(), green()] {
            let (origin, joiner) = (new_stream(&primary()), new_stream(&joiners_context));
            let event = EventHandle::create(&primary(), EventFlags::DISABLE_TIMING).unwrap();
            race(
                ROUNDS,
                || _ = joiner.wait_event(&event),
                || {
                    let _capture = origin.capture(CaptureMode::Relaxed, None).unwrap();
                    event.record(&origin).unwrap();
                },
            );
        }
    });
}

/// A temporary's place depends on the nodes before it, and no gate keeps a thread's own stream in a capture.
#[test]
fn a_joined_stream_may_allocate_as_another_thread_ends_the_capture() {
    simulated(|| {
        let (origin, memory) = (new_stream(&primary()), GraphMemoryHandle::create(0).unwrap());
        let (own, buffer) = (
            StreamHandle::per_thread(Some(&primary())).unwrap(),
            DevicePtrHandle::alloc(&origin, 64).unwrap(),
        );
        let event = EventHandle::create(&primary(), EventFlags::DISABLE_TIMING).unwrap();
        let has_joined = AtomicBool::new(false);
        race(
            ROUNDS,
            || {
                if own.wait_event(&event).is_ok() && own.is_capturing().unwrap() {
                    has_joined.store(true, Relaxed);
                    let _may_be_refused = DevicePtrHandle::alloc(&own, 64);
                }
            },
            || {
                let _capture = origin.capture(CaptureMode::Relaxed, Some(&memory)).unwrap();
                (0..8).for_each(|_| buffer.fill(0, 64, 1, &origin).unwrap());
                has_joined.store(false, Relaxed);
                event.record(&origin).unwrap();
                (0..100).take_while(|_| !has_joined.load(Relaxed)).for_each(|_| std::thread::yield_now());
            },
        );
    });
}

/// The nodes that it would follow may be gone as soon as the capture has ended.
#[test]
fn a_joined_stream_may_add_a_conditional_as_another_thread_ends_the_capture() {
    Process::new().simulator_only().run_unchecked(|| {
        log::collect();
        let (origin, own) = (new_stream(&primary()), StreamHandle::per_thread(Some(&primary())).unwrap());
        let event = EventHandle::create(&primary(), EventFlags::DISABLE_TIMING).unwrap();
        let (offered, has_joined) = (Mutex::new(None), AtomicBool::new(false));
        race(
            ROUNDS,
            || {
                // Kept, so that the condition is of the graph whose capture the stream joins.
                let mut offered = offered.lock().unwrap();
                if let Some(condition) = offered.take().filter(|_| own.wait_event(&event).is_ok()) {
                    has_joined.store(true, Relaxed);
                    let _may_be_refused = own.capture_conditional(condition, Conditional::If);
                }
            },
            || {
                let graph = GraphHandle::create(&primary()).unwrap();
                let condition = graph.create_condition(1).unwrap();
                let first = graph.add(&[], &NodeWork::empty()).unwrap();
                origin.begin_capture_into(&graph, &[&first], CaptureMode::Relaxed).unwrap();
                event.record(&origin).unwrap();
                has_joined.store(false, Relaxed);
                *offered.lock().unwrap() = Some(condition);
                (0..100).take_while(|_| !has_joined.load(Relaxed)).for_each(|_| std::thread::yield_now());
                // If the conditional came first, its stream is not joined back, and the graph is lost.
                let has_ended_well = origin.end_capture().is_ok();
                assert_eq!(first.remove().is_ok(), has_ended_well);
                *offered.lock().unwrap() = None;
            },
        );
    });
}

#[test]
fn a_graph_may_be_edited_as_another_thread_ends_a_voided_capture_into_it() {
    Process::new().simulator_only().run_unchecked(|| {
        log::collect();
        let new_graph = || GraphHandle::create(&primary()).unwrap();
        let (stream, shared) = (new_stream(&primary()), Mutex::new(new_graph()));
        race(
            ROUNDS,
            || {
                let graph = shared.lock().unwrap().clone();
                let _may_be_lost = graph.add(&[], &NodeWork::empty());
            },
            || {
                let graph = new_graph();
                stream.begin_capture_into(&graph, &[], CaptureMode::Relaxed).unwrap();
                *shared.lock().unwrap() = graph;
                assert_ne!(try_cu!(cuStreamQuery(stream.raw().unwrap())), 0);
                stream.end_capture().unwrap_err();
            },
        );
    });
}

/// The driver then never tells the capture's id.
#[test]
fn a_capture_into_a_graph_may_be_voided_as_it_begins() {
    Process::new().simulator_only().run_unchecked(|| {
        log::collect();
        let stream = new_stream(&primary());
        race(
            ROUNDS,
            || _ = try_cu!(cuStreamQuery(stream.raw().unwrap())),
            || {
                let graph = GraphHandle::create(&primary()).unwrap();
                stream.begin_capture_into(&graph, &[], CaptureMode::Relaxed).unwrap();
                let has_ended_well = stream.end_capture().is_ok();
                assert_eq!(graph.nodes().is_ok(), has_ended_well);
            },
        );
        flush();
        assert_eq!(sim::live("graph"), 0);
    });
}

/// The capture's graph may get the address of one whose handle is still being released.
#[test]
fn a_capture_may_be_cancelled_as_another_thread_destroys_a_graph() {
    simulated(|| {
        let stream = new_stream(&primary());
        race(
            ROUNDS,
            || drop(GraphHandle::create(&primary()).unwrap()),
            || drop(stream.capture(CaptureMode::Relaxed, None).unwrap()),
        );
        flush();
        assert_eq!(sim::live("graph"), 0);
    });
}

#[test]
fn a_capture_into_a_body_may_begin_as_another_thread_ends_a_voided_one_into_its_graph() {
    Process::new().simulator_only().run_unchecked(|| {
        log::collect();
        let (outer, inner, shared) = (new_stream(&primary()), new_stream(&primary()), Mutex::new(None));
        race(
            ROUNDS,
            || {
                let body = shared.lock().unwrap().take();
                let _may_be_lost =
                    body.map(|body| inner.capture_into(&body, &[], CaptureMode::Relaxed, None));
            },
            || {
                let graph = GraphHandle::create(&primary()).unwrap();
                let condition = graph.create_condition(0).unwrap();
                let body = graph.add_conditional(&[], condition, Conditional::If).unwrap().body(0).unwrap();
                outer.begin_capture_into(&graph, &[], CaptureMode::Relaxed).unwrap();
                assert_ne!(try_cu!(cuStreamQuery(outer.raw().unwrap())), 0);
                *shared.lock().unwrap() = Some(body);
                while outer.end_capture().unwrap_err().status() == cuhandle::Status::CAPTURING {}
            },
        );
    });
}

/// Nothing keeps another thread from destroying the graph meanwhile.
#[test]
fn a_join_from_another_context_does_not_touch_the_graph() {
    simulated(|| {
        let (origin, joiner) = (new_stream(&primary()), new_stream(&green()));
        let _capture = origin.capture(CaptureMode::Relaxed, None).unwrap();
        let ((), calls) = sim::calls_during(|| joiner.wait_stream(&origin).unwrap());
        assert!(joiner.is_capturing().unwrap());
        assert!(!calls.iter().any(|call| call.starts_with("cuGraph")), "{calls:?}");
    });
}

#[test]
fn a_graph_holds_what_a_stream_of_another_context_has_used() {
    tidy(|| {
        let (origin, joiner) = (new_stream(&primary()), new_stream(&green()));
        let (source, result) =
            (DevicePtrHandle::alloc(&origin, 64).unwrap(), DevicePtrHandle::alloc(&origin, 64).unwrap());
        source.fill(0, 64, 1, &origin).and_then(|()| origin.synchronize()).unwrap();
        let capture = origin.capture(CaptureMode::Relaxed, None).unwrap();
        joiner.wait_stream(&origin).unwrap();
        result.copy_from(0, &source, 0, 64, &joiner).unwrap();
        origin.wait_stream(&joiner).unwrap();
        let executable = capture.end().unwrap().instantiate(0).unwrap();
        drop((source, joiner));
        flush();
        assert_eq!(cuhandle::memory_usage(0).unwrap().live, 2 * 64);
        executable.launch(&origin).unwrap();
        assert_eq!(read_raw(&origin, result.address(), 64), [1; 64]);
        drop((executable, result));
        eventually("the buffers are freed", || (flush(), everyday_bytes() == 0).1);
    });
}

#[test]
fn a_raw_graph_holds_the_context_that_it_was_captured_in() {
    tidy(|| {
        let (home, captured) = (new_stream(&primary()), new_stream(&green()));
        let (buffer, raw) = (DevicePtrHandle::alloc(&home, 64).unwrap(), captured.raw().unwrap());
        home.synchronize().unwrap();
        cu!(cuStreamBeginCapture_v2(raw, CAPTURE_GLOBAL));
        buffer.fill(0, 64, 1, &captured).unwrap();
        // SAFETY: it is given up here.
        let graph = unsafe { GraphHandle::adopt(&primary(), cu_get!(cuStreamEndCapture(raw, _))) }.unwrap();
        drop(captured);
        flush();
        graph.duplicate().unwrap().instantiate(0).unwrap().launch(&home).unwrap();
        assert_eq!(read_raw(&home, buffer.address(), 64), [1; 64]);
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
