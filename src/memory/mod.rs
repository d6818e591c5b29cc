//! Buffers, and the heaps, pools and memory resources that they come from.

pub(crate) mod access;
pub(crate) mod buffer;
pub(crate) mod by_address;
pub mod cache;
pub(crate) mod collectors;
pub(crate) mod graph_memory;
pub(crate) mod heap;
pub(crate) mod ledger;
pub(crate) mod pinned;
pub(crate) mod pool;
pub(crate) mod pooled;
pub(crate) mod primary;
pub(crate) mod report;
pub(crate) mod resource;
pub(crate) mod sharing;
pub(crate) mod shortage;
pub(crate) mod trace;
pub(crate) mod usage;

use std::time::{Duration, Instant};

use crate::Result;
use crate::runtime::release;

/// Waits for the releases that went to the background so far, and for those that follow from them, and frees the
/// pinned memory that is kept for reuse. It does not wait for resources that an open capture or a live graph still
/// holds.
///
/// # Errors
/// [`Status::TIMEOUT`](crate::Status::TIMEOUT). [`Status::WOULD_DEADLOCK`](crate::Status::WOULD_DEADLOCK) in a host
/// function or a callback on one of our threads, or with no timeout while releases are deferred.
pub fn flush(timeout: Option<Duration>) -> Result<()> {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    release::flush(deadline)?;
    if !release::is_deferred() && pinned::release_unused()? { release::flush(deadline) } else { Ok(()) }
}
