//! DLPack, and the allocator entry points for PyTorch and CuPy. The frameworks themselves are tested from
//! `bindings/python`.

#[path = "../common/mod.rs"]
mod common;

mod allocators;
mod export;
mod import;
mod per_thread;

use std::time::Duration;

/// Asserts that a release has gone to the background, and is waiting there.
#[track_caller]
fn assert_release_waits() {
    let flushed = cuhandle::flush(Some(Duration::from_millis(50)));
    assert_eq!(flushed.map_err(|error| error.status()), Err(cuhandle::Status::TIMEOUT));
}
