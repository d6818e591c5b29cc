//! Holds a stream back, on either driver, with a host function that waits.

use std::ffi::c_void;
use std::sync::{Arc, Condvar, Mutex};

use cuhandle::StreamHandle;
use cuhandle::raw::CUstream;

use super::{ByValue, cu};

/// Work queued on the stream after this does not start until it is opened or dropped.
///
/// The real driver runs host functions one at a time, so a closed gate delays those of other streams too.
#[must_use]
pub struct Gate(Arc<State>);

#[derive(Default)]
struct State {
    is_open: Mutex<bool>,
    opened: Condvar,
}

impl Gate {
    /// An unbound or bound default stream needs its context to be current.
    pub fn close(stream: &StreamHandle) -> Gate {
        Gate::close_raw(stream.raw().unwrap())
    }

    pub fn close_raw(stream: CUstream) -> Gate {
        unsafe extern "C" fn wait(state: *mut c_void) {
            // SAFETY: it is the reference given up below, and the function runs once.
            let state = unsafe { Arc::from_raw(state.cast::<State>()) };
            drop(state.opened.wait_while(state.is_open.lock().unwrap(), |is_open| !*is_open));
        }
        let state = Arc::new(State::default());
        let wait: unsafe extern "C" fn(*mut c_void) = wait;
        cu!(cuLaunchHostFunc(stream, ByValue(wait), Arc::into_raw(state.clone())));
        Gate(state)
    }

    pub fn open(self) {}
}

impl Drop for Gate {
    fn drop(&mut self) {
        *self.0.is_open.lock().unwrap() = true;
        self.0.opened.notify_all();
    }
}
