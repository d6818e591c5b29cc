//! Logging, labels and reports.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;

use ::log::{Level, LevelFilter};

use super::boundary::{Pinned, UserData, entry, from_c, get_optional, returning_text, string};
use super::{cuh_handle, cuh_host, cuh_status};
use crate::runtime::diagnostics::log;
use crate::{Error, HostHandle, ReportFormat};

/// No messages.
pub const CUH_LOG_OFF: i32 = 0;
/// Failures that had no caller to return to, such as a leak.
pub const CUH_LOG_ERROR: i32 = 1;
/// Also failures that the library works around. This is the default.
pub const CUH_LOG_WARN: i32 = 2;
/// Also rare events, such as the reset of a context.
pub const CUH_LOG_INFO: i32 = 3;
/// Also each release that the background completes.
pub const CUH_LOG_DEBUG: i32 = 4;

/// A report with a line for each resource.
pub const CUH_REPORT_TEXT: i32 = 0;
/// A report as a graph for Graphviz's `dot`.
pub const CUH_REPORT_GRAPHVIZ: i32 = 1;
/// A picture of each heap, in text, which shows where its buffers and its idle memory lie.
pub const CUH_REPORT_HEAP: i32 = 2;

/// Takes a message and its CUH_LOG_ level, on any thread. The text is valid until it returns. Of this
/// library, it may call only cuh_retain, cuh_release_deferred and the functions about statuses, labels and
/// reports.
pub type cuh_log_callback =
    Option<unsafe extern "C" fn(user: *mut c_void, level: i32, message: *const c_char)>;

/// Sends messages to `callback`, or with NULL to stderr. They are dropped once `host` is detached. The few
/// that arise where user code must not run go to stderr.
///
/// Optional: `host`, `callback`, `user`.
/// Owns: holds `host` until the callback is replaced.
/// Waits: yes, for the previous callback to return on other threads.
/// Calls back: `callback`, from any later call and from our threads.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_log_set_callback(
    host: cuh_host,
    callback: cuh_log_callback,
    user: *mut c_void,
) -> cuh_status {
    entry("cuh_log_set_callback", || {
        let (host, user) = (get_optional(host)?.map(Pinned::into_inner), UserData(user));
        log::set_callback(callback.map(|callback| -> log::Callback {
            Box::new(move |level: Level, message: &str| {
                let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
                // SAFETY: the caller gave this function with this pointer.
                HostHandle::run_for(host.as_ref(), || unsafe {
                    callback(user.get(), level as i32, message.as_ptr())
                });
            })
        }));
        Ok(())
    })
}

/// Sets the CUH_LOG_ level. It starts as CUHANDLE_LOG says: off, error, warn, info or debug.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown level.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_log_set_level(level: i32) -> cuh_status {
    entry("cuh_log_set_level", || {
        let known = LevelFilter::iter().find(|known| *known as i32 == level && level <= CUH_LOG_DEBUG);
        known.map(log::set_level).ok_or_else(|| Error::invalid(format!("unknown log level {level}")))
    })
}

/// Names the resource in reports and log messages. An empty label removes it.
///
/// Owns: nothing: the text is copied.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_handle_set_label(handle: cuh_handle, label: *const c_char) -> cuh_status {
    entry("cuh_handle_set_label", || {
        // SAFETY: the caller's promise.
        from_c(handle)?.set_label(&unsafe { string(label, "the label") }?.to_string_lossy())
    })
}

/// The resource's label, which is empty if it has none. The text is copied as by snprintf, and `out_length`
/// gets its whole length.
///
/// Optional: `buffer` if `size` is 0, `out_length`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_handle_label(
    handle: cuh_handle,
    buffer: *mut c_char,
    size: usize,
    out_length: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    // SAFETY: the caller's buffer has that size.
    unsafe { returning_text("cuh_handle_label", (buffer, size, out_length), || from_c(handle)?.label()) }
}

/// Describes what is alive and what holds it, in a CUH_REPORT_ format. It is for people, and its wording
/// may change. It calls neither the driver nor user code. The text is copied as by snprintf, and
/// `out_length` gets its whole length.
///
/// Optional: `buffer` if `size` is 0, `out_length`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown format.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_report(
    format: i32,
    buffer: *mut c_char,
    size: usize,
    out_length: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    let report = || match format {
        CUH_REPORT_TEXT => crate::report(ReportFormat::Text),
        CUH_REPORT_GRAPHVIZ => crate::report(ReportFormat::Graphviz),
        CUH_REPORT_HEAP => crate::report(ReportFormat::Heap),
        _ => Err(Error::invalid(format!("unknown report format {format}"))),
    };
    // SAFETY: the caller's buffer has that size.
    unsafe { returning_text("cuh_report", (buffer, size, out_length), report) }
}
