//! What the operating system provides: the life of the process, and threads.

pub(crate) mod process;
pub(crate) mod threads;
