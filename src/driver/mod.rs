//! The CUDA driver: its entry points, each a thin call that returns a `Result`, and their loader.

#[macro_use]
mod declare;
mod api;
#[cfg(test)]
mod header_check;
mod loader;

pub use api::raw;
pub(crate) use api::*;
pub(crate) use loader::{is_loaded, load};
