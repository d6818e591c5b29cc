//! Streams, captures and events.

use cuhandle::raw::{CUevent, CUstream};

use super::prelude::*;

pub fn cases() -> Vec<Case> {
    cases! { |t|
        cuh_stream_create(t.context, 0, 0, _);
        cuh_stream_legacy(t.context, _);
        cuh_stream_per_thread(t.context, _);
        cuh_stream_borrow(t.lend(raw_stream(), |raw| cu!(cuStreamDestroy_v2(raw))), t.owner(), _);
        cuh_stream_adopt(raw_stream(), _);
        cuh_stream_raw(t.stream(), _);
        cuh_stream_context(t.stream(), _);
        cuh_stream_context(unbound(t), _);
        cuh_stream_device(t.stream(), _);
        cuh_stream_priority(t.stream(), _);
        cuh_stream_flags(t.stream(), _);
        cuh_stream_query(t.stream(), _);
        cuh_stream_synchronize(t.stream());
        cuh_stream_synchronize(unbound(t));
        cuh_stream_wait_event(t.stream(), t.event());
        cuh_stream_wait_stream(t.other_stream(), t.other_stream());
        cuh_stream_wait_stream(t.stream(), t.other_stream());
        cuh_stream_hold(t.stream(), t.owner());
        cuh_stream_hold(t.stream(), t.buffer().cast());
        cuh_stream_launch_host_function(t.stream(), t.host(), Some(do_nothing as _), null_mut(), t.owner());
        { let uses = [t.buffer().cast(), t.owner()]; }
        cuh_stream_submit(t.other_stream(), Some(no_work as _), null_mut(), uses.as_ptr(), 2);
        cuh_device_ptr_alloc_staging(t.stream(), SIZE, _);
        cuh_device_ptr_write_async(t.buffer(), 0, t.bytes(), SIZE, t.stream());
        cuh_device_ptr_read_async(t.buffer(), 0, SIZE, t.stream(), _);
        cuh_stream_begin_capture(t.stream(), CUH_CAPTURE_GLOBAL);
        cuh_stream_end_capture(capturing(t), _);
        cuh_stream_cancel_capture(capturing(t));
        cuh_stream_is_capturing(t.stream(), _);

        cuh_event_create(t.context, 0, _);
        cuh_event_borrow(t.context, t.lend(raw_event(), |raw| cu!(cuEventDestroy_v2(raw))), t.owner(), _);
        cuh_event_adopt(t.context, raw_event(), _);
        cuh_event_raw(t.event(), _);
        cuh_event_context(t.event(), _);
        cuh_event_flags(t.event(), _);
        cuh_event_record(t.event(), t.stream());
        cuh_event_query(recorded(t), _);
        cuh_event_synchronize(recorded(t));
        cuh_event_elapsed_time(recorded(t), recorded(t), _);
    }
}

extern "C" fn no_work(_: *mut std::ffi::c_void, _: CUstream) -> cuh_status {
    CUH_OK
}

fn raw_stream() -> CUstream {
    cu_get!(cuStreamCreate(_, 1))
}

fn raw_event() -> CUevent {
    cu_get!(cuEventCreate(_, 0))
}

fn unbound(t: &Trial) -> cuh_stream {
    make!(t, cuh_stream_legacy(null(), _))
}

fn recorded(t: &Trial) -> cuh_event {
    let event = t.event();
    c!(cuh_event_record(event, t.other_stream()));
    event
}

/// A stream whose capture holds a buffer and an owner.
fn capturing(t: &Trial) -> cuh_stream {
    let (stream, buffer) = (t.other_stream(), t.buffer());
    c!(cuh_stream_begin_capture(stream, CUH_CAPTURE_GLOBAL));
    c!(cuh_device_ptr_fill(buffer, 0, SIZE, 1, stream));
    c!(cuh_stream_hold(stream, t.owner()));
    stream
}
