//! What the operating system provides. No other module knows the platform.

pub(crate) mod descriptor;
pub(crate) mod files;
pub(crate) mod process;
pub(crate) mod threads;
