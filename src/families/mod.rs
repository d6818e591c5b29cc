//! The other kinds of resource. One family may use another, but never in a circle.

pub(crate) mod array;
pub mod dlpack;
pub(crate) mod graph;
pub(crate) mod graphics;
pub(crate) mod ipc;
pub(crate) mod library;
pub(crate) mod linker;
pub(crate) mod module;
pub(crate) mod texture;
pub(crate) mod virtual_memory;
