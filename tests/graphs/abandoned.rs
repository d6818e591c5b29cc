//! Captures that are cancelled, or that no one can end any more.

use cuhandle::*;

use crate::common::*;

const MODES: [CaptureMode; 3] = [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed];

/// Leaves the capture of `stream` holding a buffer, which holds the stream.
fn allocate_in_capture(stream: &StreamHandle) {
    DevicePtrHandle::alloc(stream, 256).unwrap().fill(0, 256, 1, stream).unwrap();
}

fn assert_let_go() {
    eventually("the capture let go of its buffer", || live_count(Some(Kind::DEVICE_PTR)) == 0);
    // A global capture would make this fail.
    on_another_thread(|| {
        with_current(&primary(), || {
            let address: u64 = cu_get!(cuMemAlloc_v2(_, 256usize));
            cu!(cuMemFree_v2(address));
        })
    });
}

#[test]
fn a_capture_ends_once_no_caller_can_reach_its_stream() {
    Process::new().run_each(MODES, |mode| {
        let stream = new_stream(&primary());
        stream.begin_capture(mode).unwrap();
        allocate_in_capture(&stream);
        drop(stream);
        assert_let_go();
    });
}

#[test]
fn guards_that_overlap_leave_the_stream_the_graph_memory_that_it_had() {
    isolated(|| {
        let (stream, memory) = (new_stream(&primary()), GraphMemoryHandle::create(0).unwrap());
        let first = stream.capture(CaptureMode::Relaxed, Some(&memory)).unwrap();
        stream.end_capture().unwrap();
        let second = stream.capture(CaptureMode::Relaxed, Some(&memory)).unwrap();
        drop((first, second));
        assert_eq!(stream.graph_memory().unwrap(), None);
    });
}

#[test]
fn confining_stalling_frees_leaves_no_capture_open() {
    isolated(|| {
        confine_stalling_frees(true).unwrap();
        let stream = new_stream(&primary());
        stream.begin_capture(CaptureMode::Global).unwrap();
        allocate_in_capture(&stream);
        drop(stream);
        assert_let_go();
    });
}

#[test]
fn a_capture_goes_on_while_a_buffer_leads_to_its_stream() {
    isolated(|| {
        let stream = new_stream(&primary());
        stream.begin_capture(CaptureMode::Global).unwrap();
        let buffer = DevicePtrHandle::alloc(&stream, 256).unwrap();
        buffer.fill(0, 256, 1, &stream).unwrap();
        drop(stream);
        std::thread::sleep(std::time::Duration::from_millis(150));
        let graph = buffer.deallocation_stream().unwrap().unwrap().end_capture().unwrap();
        assert_eq!(graph.nodes().unwrap().len(), 1);
    });
}

#[test]
fn any_thread_can_cancel_a_capture() {
    Process::new().run_each(MODES, |mode| {
        let stream = new_stream(&primary());
        stream.begin_capture(mode).unwrap();
        allocate_in_capture(&stream);
        on_another_thread(|| stream.cancel_capture().unwrap());
        assert_let_go();
        stream.cancel_capture().unwrap();
        stream.synchronize().unwrap();
    });
}

#[test]
fn a_guard_cancels_when_an_error_comes_first() {
    isolated(|| {
        let (stream, memory) = (new_stream(&primary()), GraphMemoryHandle::create(0).unwrap());
        let failing = || {
            let capture = stream.capture(CaptureMode::Global, Some(&memory))?;
            allocate_in_capture(&stream);
            stream.synchronize()?;
            capture.end()
        };
        assert_eq!(failing().unwrap_err().status(), Status::CAPTURING);
        assert_let_go();
        assert_eq!(stream.graph_memory().unwrap(), None);
        stream.synchronize().unwrap();
    });
}
