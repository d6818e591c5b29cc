//! Shared handles to CUDA resources. Hold a handle and the resource is valid; drop it on any thread, at any
//! time, and nothing leaks, stalls or breaks a graph capture.
//!
//! ```no_run
//! use cuhandle::{ContextHandle, DevicePtrHandle, StreamFlags, StreamHandle};
//!
//! let context = ContextHandle::primary(0)?;
//! let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
//! let buffer = DevicePtrHandle::alloc(&stream, 16)?;
//! buffer.fill(0, 16, 7, &stream)?;
//!
//! let mut bytes = [0; 16];
//! buffer.read(0, &mut bytes, &stream)?;
//! assert_eq!(bytes, [7; 16]);
//! # Ok::<(), cuhandle::Error>(())
//! ```
//!
//! Handles clone, compare and hash like [`Arc`](std::sync::Arc). Every call runs in the context of its
//! handles and leaves the thread's own context and capture mode as they were. The driver is loaded on first
//! use. [`ffi`] is the same API for C.

#![warn(missing_docs)]

mod diagnostics;
mod driver;
mod error;
pub mod ffi;
mod handle;
mod kind;
mod process;
mod runtime;
mod status;

pub use diagnostics::{ReportFormat, live_count, report};
pub use driver::raw;
pub use error::{Error, Result};
pub use handle::*;
pub use kind::Kind;
pub use runtime::release::{Deferral, flush, release_deferred};
pub use runtime::table::AnyHandle;
pub use status::Status;
