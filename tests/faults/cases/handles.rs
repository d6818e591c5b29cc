//! What all handles share, owners, hosts and diagnostics.

use super::prelude::*;

pub fn cases() -> Vec<Case> {
    cases! { |t|
        cuh_version();
        cuh_status_name(2);
        cuh_error_message(2, t.bytes(), SIZE);
        cuh_retain(t.keep(t.owner()));
        cuh_release(t.unkept_buffer().cast());
        cuh_release_deferred(t.unkept_buffer().cast());
        cuh_flush(-1);
        cuh_live_count(CUH_KIND_ANY, _);
        cuh_handle_kind(t.owner(), _);
        { let (destroy, user) = t.clean_up(); } cuh_owner_create(t.context, destroy, user, _);

        cuh_host_create(_);
        cuh_host_fd(t.host(), _);
        cuh_host_poll(t.host(), t.bytes(), 4, _);
        cuh_host_token_owner(t.host(), 1, _);
        { let (destroy, user) = t.clean_up(); }
        cuh_host_callback_owner(t.host(), t.context, destroy, user, _);
        cuh_host_notify(t.host(), t.stream(), 1);
        { let host = t.host(); c!(cuh_release(c_get!(cuh_host_token_owner(host, 1, _)).cast())); }
        cuh_host_wait(host, -1, _, _);
        cuh_driver_proc_address(c"cuMemAlloc".as_ptr(), 3020, _);
        cuh_host_detach(t.host(), -1);

        cuh_log_set_callback(null(), None, null_mut());
        cuh_log_set_level(CUH_LOG_WARN);
        cuh_handle_set_label(t.buffer().cast(), c"label".as_ptr());
        cuh_handle_label(t.buffer().cast(), t.bytes(), SIZE, _);
        { t.buffer(); } cuh_report(CUH_REPORT_TEXT, t.bytes(), SIZE, _);
    }
    .into_iter()
    .chain([
        Case::new("cuh_defer_begin()", |t| t.attempt(|| deferring(null()))),
        Case::new("cuh_defer_end()", |t| {
            let buffer = t.unkept_buffer();
            t.attempt(|| deferring(buffer.cast()))
        }),
    ])
    .collect()
}

/// A flush cannot come between the two calls, so they are swept together.
fn deferring(handle: cuh_handle) -> cuh_status {
    c!(cuh_defer_begin());
    c!(cuh_release(handle));
    try_c!(cuh_defer_end())
}
