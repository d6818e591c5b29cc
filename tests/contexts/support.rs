//! Questions to the driver, and a little work to do.

use cuhandle::raw::CUcontext;
use cuhandle::*;

use crate::common::*;

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, status: Status, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.status() == status && error.to_string().contains(cause), "{error}");
}

/// Asks the driver, each time that it is called, whether the context at `raw` is still the one that is there now.
pub fn watch(raw: CUcontext) -> impl Fn() -> bool {
    let first: u64 = cu_get!(cuCtxGetId(raw, _));
    move || {
        let mut id = 0u64;
        try_cu!(cuCtxGetId(raw, &mut id)) == 0 && id == first
    }
}

/// Runs `kernel`, which is `add_one`, on `stream`.
#[track_caller]
pub fn assert_adds_one(kernel: &KernelHandle, stream: &StreamHandle) {
    let buffer = DevicePtrHandle::alloc(stream, 8).unwrap();
    buffer.fill(0, 8, 4, stream).unwrap();
    kernels::add_one(kernel, &buffer, stream).unwrap();
    let mut bytes = [0; 8];
    buffer.read(0, &mut bytes, stream).unwrap();
    assert_eq!(bytes, [5, 4, 4, 4, 5, 4, 4, 4]);
}
