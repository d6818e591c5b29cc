//! The free memory that each stream keeps for its own reuse.
//!
//! `CUHANDLE_CACHE=0` turns all reuse off, that of events and pinned memory too, so that a memory checker sees every
//! free and every buffer's exact size.

use crate::Result;
use crate::core::device::check_device;
use crate::memory::heap::{self, Census, Heap};
use crate::memory::pooled;
use crate::os::process;
use crate::runtime::bytes::MAX_DEVICES;
use crate::runtime::settings;

/// Whether the environment leaves reuse on.
pub fn is_enabled() -> bool {
    settings::reuses()
}

/// The most free bytes that one stream, and that all the streams of one device, may keep. By default there are no
/// limits, since that memory moves to where it is needed.
pub fn limits() -> (usize, usize) {
    let (for_a_stream, for_a_device) = heap::limits::get();
    (for_a_stream as usize, for_a_device as usize)
}

/// Sets the [`limits`]. What streams have beyond them goes to their heap.
pub fn set_limits(stream_bytes: usize, device_bytes: usize) -> Result<()> {
    process::check()?;
    let before = heap::limits::replace(stream_bytes as u64, device_bytes as u64);
    for heap in (0..MAX_DEVICES as i32).flat_map(Heap::all) {
        heap.streams().iter().for_each(|stream| stream.revoke_allowance());
        if (stream_bytes as u64) < before.0 || (device_bytes as u64) < before.1 {
            heap.gather(false);
        }
    }
    Ok(())
}

/// How the streams of one device have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Allocations that a stream served from its own free memory.
    pub hits: u64,
    /// Allocations for which it had to get more.
    pub misses: u64,
    /// The free memory that the streams keep now.
    pub bytes: u64,
}

/// The counts for `device` since the process began.
pub fn statistics(device: i32) -> Result<Statistics> {
    check_device(device)?;
    let (now, (hits, misses)): (Census, _) =
        (Heap::all(device).iter().map(|heap| heap.census()).sum(), Heap::past_counts(device));
    Ok(Statistics { hits: hits + now.hits, misses: misses + now.misses, bytes: now.with_streams })
}

/// Gives the idle memory of the heaps of `device` back: to the system, or to the pool that it came from. Memory that
/// queued work may still use is not idle yet. It also trims the driver's memory for graphs' allocation nodes.
pub fn trim(device: i32) -> Result<()> {
    check_device(device)?;
    Heap::all(device).iter().try_for_each(|heap| heap.trim(0))?;
    pooled::trim_allocation_nodes(device)
}
