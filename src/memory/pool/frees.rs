//! A pool gives up only memory whose free has been synchronized (`trim_after_free` in the probe). So it keeps track
//! of the streams that it was freed into on, and has each synchronized once that need not wait.

use std::sync::atomic::Ordering::Relaxed;

use super::Pool;
use crate::Result;
use crate::core::capture::Clear;
use crate::core::fence::Fence;
use crate::core::stream::{BoundStream, Stream};
use crate::memory::pooled;
use crate::runtime::registry;
use crate::runtime::release::Wait;
use crate::runtime::table::Shared;

impl Pool {
    /// `pooled::free`, for memory of this pool.
    #[inline(always)]
    pub fn free_on(&self, stream: Clear<'_>, address: u64) -> Result<(), Wait> {
        if stream.last_pool.load(Relaxed) != self.number {
            self.streams.lock().insert(stream.key());
            stream.last_pool.store(self.number, Relaxed);
        }
        pooled::free(stream, address)
    }
}

/// Fences on the streams that may not have reached a pool's frees yet.
#[derive(Default)]
pub(crate) struct PendingFrees(Vec<Fence>);

impl PendingFrees {
    /// It leaves out the streams that cannot be fenced now. A fence on the legacy stream makes blocking streams wait
    /// for each other, so that gets one only if the need is `urgent`.
    pub fn of(pool: &Pool, urgent: bool) -> PendingFrees {
        let mut keys = pool.streams.lock().clone();
        keys.extend(pool.heap.iter().flat_map(|heap| heap.streams_freed_on()));
        let streams: Vec<Shared<Stream>> = match pool.is_exposed.load(Relaxed) {
            true => BoundStream::all().map(|stream| stream.0).collect(),
            false => keys.into_iter().filter_map(registry::find).collect(),
        };
        let is_wanted = |stream: &&Shared<Stream>| match stream.is_default() {
            true => urgent && stream.is_legacy(),
            false => stream.is_assured(),
        };
        let fence = |stream: &Shared<Stream>| {
            let steady = if urgent {
                stream.try_steady()
            } else {
                stream.try_steady_to_fence().map(|(steady, _)| steady)
            };
            Fence::if_possible(&steady?)
        };
        PendingFrees(streams.iter().filter(is_wanted).filter_map(fence).collect())
    }

    /// Lets the pool see the frees that are done, and returns whether that is all of them.
    pub fn see_done(&mut self) -> Result<bool> {
        for fence in self.0.extract_if(.., |fence| fence.is_done_or_failed()) {
            fence.synchronize()?;
        }
        Ok(pooled::synchronize_side_streams()? && self.0.is_empty())
    }
}
