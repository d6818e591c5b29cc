//! A caller's own work.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

use cuhandle::ffi::*;
use cuhandle::raw::CUstream;
use cuhandle::{
    CaptureMode, DevicePtrHandle, Error, GraphMemoryHandle, Kind, Status, StreamHandle, live_count,
};

use crate::common::*;

const SIZE: usize = 4096;

fn fill_raw(address: u64, value: u8, stream: CUstream) -> cuhandle::Result<()> {
    cu!(cuMemsetD8Async(address, value, SIZE, stream));
    Ok(())
}

#[test]
fn the_work_gets_the_raw_stream_in_its_context() {
    tidy(|| {
        let context = primary();
        for stream in [new_stream(&context), StreamHandle::legacy(Some(&context)).unwrap()] {
            let seen = stream.submit(&[], |raw| Ok((raw, current_context()))).unwrap();
            assert_eq!(seen, (stream.raw().unwrap(), context.raw().unwrap()));
            assert!(current_context().is_null());
        }
    });
}

#[test]
fn what_it_names_is_not_reused_under_it_however_it_ends() {
    let endings: [fn() -> cuhandle::Result<()>; 3] = [
        || Ok(()),
        || Err(Error::new(Status::SYSTEM, "it fails")),
        || std::panic::resume_unwind(Box::new(())),
    ];
    isolated(|| {
        for ending in endings {
            let (home, other) = (new_stream(&primary()), new_stream(&primary()));
            let buffer = DevicePtrHandle::alloc(&home, SIZE).unwrap();
            other.wait_stream(&home).unwrap();
            let gate = Gate::close(&other);
            let work = |raw| fill_raw(buffer.address(), 1, raw).and_then(|()| ending());
            let _ = catch_unwind(AssertUnwindSafe(|| other.submit(&[buffer.as_ref()], work)));
            drop(buffer);

            let next = DevicePtrHandle::alloc(&home, SIZE).unwrap();
            next.fill(0, SIZE, 2, &home).unwrap();
            home.synchronize().unwrap();
            gate.open();
            other.synchronize().unwrap();
            assert_eq!(read_raw(&home, next.address(), SIZE), [2; SIZE]);
        }
    });
}

#[test]
fn in_a_capture_the_graph_holds_what_it_names_and_it_may_allocate() {
    isolated(|| {
        let (home, stream) = (new_stream(&primary()), new_stream(&primary()));
        let (buffer, memory) =
            (DevicePtrHandle::alloc(&home, SIZE).unwrap(), GraphMemoryHandle::create(0).unwrap());
        let address = buffer.address();
        home.synchronize().unwrap();
        let capture = stream.capture(CaptureMode::Global, Some(&memory)).unwrap();
        let work = |raw| {
            let temporary = DevicePtrHandle::alloc(&stream, SIZE)?;
            fill_raw(temporary.address(), 7, raw)?;
            cu!(cuMemcpyAsync(address, temporary.address(), SIZE, raw));
            Ok(())
        };
        stream.submit(&[buffer.as_ref()], work).unwrap();
        let exec = capture.end().unwrap().instantiate(0).unwrap();
        drop(buffer);
        flush();

        assert_eq!(live_count(Some(Kind::DEVICE_PTR)), 1);
        exec.launch(&stream).unwrap();
        assert_eq!(read_raw(&stream, address, SIZE), [7; SIZE]);
        drop(exec);
        eventually("the graph lets go", || (flush(), live_count(Some(Kind::DEVICE_PTR)) == 0).1);
    });
}

#[test]
fn the_work_is_refused_a_capture_that_would_wait_for_it() {
    tidy(|| {
        let stream = new_stream(&primary());
        let begun = stream.submit(&[], |_| stream.begin_capture(CaptureMode::Global));
        assert_eq!(begun.unwrap_err().status(), Status::WOULD_DEADLOCK);

        let capture = stream.capture(CaptureMode::Global, None).unwrap();
        assert_eq!(
            stream.submit(&[], |_| stream.end_capture()).unwrap_err().status(),
            Status::WOULD_DEADLOCK
        );
        capture.end().unwrap();
    });
}

#[test]
fn a_status_that_the_work_passes_on_keeps_its_message() {
    extern "C" fn ask_a_closed_buffer(_: *mut c_void, _: CUstream) -> cuh_status {
        let closed = std::ptr::without_provenance(CUH_CLOSED_HANDLE as usize);
        cuh_device_ptr_size(closed, Some(&mut std::mem::MaybeUninit::uninit()))
    }
    extern "C" fn fail_alike(_: *mut c_void, _: CUstream) -> cuh_status {
        CUH_ERROR_INVALID_HANDLE
    }
    tidy(|| {
        let stream = into_c(new_stream(&primary())).unwrap();
        let message =
            |work| error_message(try_c!(cuh_stream_submit(stream.cast(), Some(work), null_mut(), null(), 0)));
        let passed_on = message(ask_a_closed_buffer);
        assert!(
            passed_on
                .starts_with("cuh_stream_submit: the work failed: cuh_device_ptr_size: a handle is closed")
        );
        assert!(!message(fail_alike).contains("closed"));
        c!(cuh_release(stream));
    });
}

#[test]
fn a_host_function_that_can_run_once_does_so_in_a_graph_too() {
    isolated(|| {
        let (stream, (sender, receiver)) = (new_stream(&primary()), std::sync::mpsc::channel());
        let capture = stream.capture(CaptureMode::Global, None).unwrap();
        let message = String::from("moved");
        stream.launch_host_function_once(move || sender.send(message).unwrap()).unwrap();
        let graph = capture.end().unwrap();
        assert_eq!(graph.nodes().unwrap()[0].node_kind().unwrap(), cuhandle::NodeKind::HostFunction);
        let exec = graph.instantiate_with(cuhandle::InstantiateFlags::USE_NODE_PRIORITY).unwrap();
        (0..2).for_each(|_| exec.launch(&stream).unwrap());
        stream.synchronize().unwrap();
        assert_eq!(Vec::from_iter(receiver), ["moved"]);
    });
}

#[test]
fn in_a_capture_it_may_wait_for_a_stream_that_has_joined() {
    isolated(|| {
        let (stream, other) = (new_stream(&primary()), new_stream(&primary()));
        let buffer = DevicePtrHandle::alloc(&stream, SIZE).unwrap();
        let capture = stream.capture(CaptureMode::Global, None).unwrap();
        other.wait_stream(&stream).unwrap();
        let work = |_| buffer.fill(0, SIZE, 5, &other).and_then(|()| stream.wait_stream(&other));
        stream.submit(&[], work).unwrap();
        capture.end().unwrap().instantiate(0).unwrap().launch(&stream).unwrap();
        assert_eq!(read_raw(&stream, buffer.address(), SIZE), [5; SIZE]);
    });
}

#[test]
fn its_temporaries_reuse_what_other_streams_have_finished_with() {
    const LARGE: usize = 256 << 20;
    Process::new().without_env("CUHANDLE_CACHE").run(|| {
        let streams = [(); 8].map(|()| new_stream(&primary()));
        for stream in &streams {
            stream.submit(&[], |_| DevicePtrHandle::alloc(stream, LARGE).map(drop)).unwrap();
            stream.synchronize().unwrap();
        }
        assert!(cuhandle::memory_statistics(0).unwrap().reserved <= 2 * LARGE as u64);
    });
}
