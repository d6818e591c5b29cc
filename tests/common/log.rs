//! Collects the library's warnings and errors. A test must take those that it expects.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use cuhandle::ffi::CUH_LOG_WARN;

use super::c;

static MESSAGES: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn collect() {
    unsafe extern "C" fn keep(_: *mut c_void, level: i32, message: *const c_char) {
        // SAFETY: the library passes a string.
        let message = unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned();
        eprintln!("[log {level}] {message}");
        if level <= CUH_LOG_WARN {
            MESSAGES.lock().unwrap().push(message);
        }
    }
    c!(cuh_log_set_callback(null(), Some(keep), null_mut()));
}

/// Removes and returns the messages so far.
pub fn take() -> Vec<String> {
    std::mem::take(&mut MESSAGES.lock().unwrap())
}

/// Removes and returns the messages that contain `text`, of which there must be at least one.
#[track_caller]
pub fn expect(text: &str) -> Vec<String> {
    let mut messages = MESSAGES.lock().unwrap();
    let found: Vec<String> = messages.extract_if(.., |message| message.contains(text)).collect();
    assert!(!found.is_empty(), "no message contains {text:?}: {messages:?}");
    found
}
