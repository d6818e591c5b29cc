//! Windows.

pub(crate) mod cuda;
pub(crate) mod descriptor;
pub(crate) mod files;
pub(super) mod process;
pub(crate) mod threads;
