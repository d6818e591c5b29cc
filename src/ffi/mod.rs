//! The C API, as `cuhandle.h` declares it. Each function checks and converts its arguments, and nothing else.
//!
//! Rust code needs this module only to exchange handles with C: see [`into_c`] and [`from_c`].

// The header's names, and its comments, which speak to C programmers of what is safe.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod boundary;
mod cache;
mod context;
mod device;
mod device_ptr;
mod diagnostics;
mod event;
mod graph;
mod handle;
mod host;
mod library;
mod memory_resource;
mod pool;
mod stream;

pub use boundary::{from_c, into_c};
pub use cache::*;
pub use context::*;
pub use device::*;
pub use device_ptr::*;
pub use diagnostics::*;
pub use event::*;
pub use graph::*;
pub use handle::*;
pub use host::*;
pub use library::*;
pub use memory_resource::*;
pub use pool::*;
pub use stream::*;

pub use crate::kind::*;
pub use crate::status::*;
