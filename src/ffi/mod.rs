//! The C API, as `cuhandle.h` declares it. Each function checks and converts its arguments, and nothing else.
//!
//! Rust code needs this module only to exchange handles with C: see [`into_c`] and [`from_c`].

// The header's names, and its comments, which speak to C programmers of what is safe.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod address;
mod allocator_hooks;
mod array;
mod boundary;
mod cache;
mod context;
mod cuda_values;
mod device;
mod device_ptr;
mod diagnostics;
mod dlpack;
mod event;
mod graph;
mod graphics;
mod green;
mod handle;
mod host;
mod ipc;
mod kernel;
mod library;
mod linker;
mod memory;
mod memory_resource;
mod module;
mod pool;
mod staging;
mod stream;
mod texture;
mod version;
mod virtual_memory;

pub use address::*;
pub use allocator_hooks::*;
pub use array::*;
pub use boundary::{from_c, into_c};
pub use cache::*;
pub use context::*;
pub use cuda_values::*;
pub use device::*;
pub use device_ptr::*;
pub use diagnostics::*;
pub use dlpack::*;
pub use event::*;
pub use graph::*;
pub use graphics::*;
pub use green::*;
pub use handle::*;
pub use host::*;
pub use ipc::*;
pub use kernel::*;
pub use library::*;
pub use linker::*;
pub use memory::*;
pub use memory_resource::*;
pub use module::*;
pub use pool::*;
pub use staging::*;
pub use stream::*;
pub use texture::*;
pub use version::*;
pub use virtual_memory::*;

pub use crate::kind::*;
pub use crate::status::*;
