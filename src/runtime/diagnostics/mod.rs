//! What is alive, what holds it, and what went wrong when no caller was there to be told.

pub(crate) mod leaks;
pub(crate) mod log;
pub(crate) mod notes;
pub(crate) mod report;
