//! Buffers, and the heaps, pools and memory resources that they come from.

pub(crate) mod buffer;
pub(crate) mod by_address;
pub mod cache;
pub(crate) mod pool;
pub(crate) mod resource;
pub(crate) mod sharing;
