//! The safe Rust API: a module for each family, and in `common` what they share.

#[macro_use]
pub(crate) mod common;

pub mod cache;
mod context;
mod device;
mod device_ptr;
mod event;
mod graph;
mod host;
mod library;
mod memory_resource;
mod owner;
mod pool;
mod stream;

pub use context::*;
pub use device::*;
pub use device_ptr::*;
pub use event::*;
pub use graph::*;
pub use host::*;
pub use library::*;
pub use memory_resource::*;
pub use owner::*;
pub use pool::*;
pub use stream::*;
