//! The safe Rust API: a module for each family, and in `common` what they share.

#[macro_use]
pub(crate) mod common;

pub(crate) mod allocator_hooks;
mod array;
pub mod cache;
mod context;
mod device;
mod device_ptr;
pub mod dlpack;
mod event;
mod graph;
mod graphics;
mod green;
mod host;
mod ipc;
mod library;
mod linker;
mod memory_resource;
mod module;
mod owner;
mod pool;
mod stream;
mod texture;
mod virtual_memory;

pub use array::*;
pub use context::*;
pub use device::*;
pub use device_ptr::*;
pub use event::*;
pub use graph::*;
pub use graphics::*;
pub use green::*;
pub use host::*;
pub use ipc::*;
pub use library::*;
pub use linker::*;
pub use memory_resource::*;
pub use module::*;
pub use owner::*;
pub use pool::*;
pub use stream::*;
pub use texture::*;
pub use virtual_memory::*;
