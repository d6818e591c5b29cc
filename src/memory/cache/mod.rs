//! The cache of free blocks that each stream keeps in front of the driver's pools.
//!
//! A released block goes to the cache of its deallocation stream once its uses on other streams are done, and
//! is given out again only on that stream. `CUHANDLE_CACHE=0` turns the cache, and the reuse of events, off.

mod shelves;
mod shortcut;

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) use shelves::{Block, SizeClass, StreamCache};
use shelves::{DEVICE_LIMIT, DEVICES, STREAM_LIMIT};

use crate::core::context::{Context, ContextHandle};
use crate::core::device::check_device;
use crate::core::event::is_ready;
use crate::core::fence::wait_for_streams;
use crate::core::stream::{Capture, Stream, StreamHandle};
use crate::core::teardown::{Cost, Teardown};
use crate::memory::pool::{Pool, PoolHandle};
use crate::os::process;
use crate::runtime::gate::CAPTURES;
use crate::runtime::release::{self, Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::{registry, settings};
use crate::{Result, driver};

/// How long an allocation that ran out of memory waits for memory that is on its way back.
const RECLAIM_PATIENCE: Duration = Duration::from_secs(1);

/// Whether the environment leaves the cache on.
#[inline(always)]
pub fn is_enabled() -> bool {
    settings::reuses()
}

/// The most bytes that one stream's cache, and that all the caches of one device, may hold.
pub fn limits() -> (usize, usize) {
    (STREAM_LIMIT.load(Relaxed), DEVICE_LIMIT.load(Relaxed))
}

/// Sets the [`limits`]. Lowering either empties the caches, apart from those of capturing streams.
pub fn set_limits(stream_bytes: usize, device_bytes: usize) -> Result<()> {
    process::check()?;
    let before = (STREAM_LIMIT.swap(stream_bytes, Relaxed), DEVICE_LIMIT.swap(device_bytes, Relaxed));
    if stream_bytes < before.0 || device_bytes < before.1 {
        // A capturing stream keeps its blocks for now, and sheds them as it next caches one.
        streams_of(|_| true).iter().for_each(|stream| stream.0.cache.revoke(stream.0.context().device()));
        drain(|_| true, None)?;
    }
    Ok(())
}

/// How the caches of one device have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Allocations that a cache served.
    pub hits: u64,
    /// Allocations that a cache could have served, had it had a block.
    pub misses: u64,
    /// What the caches hold now.
    pub bytes: u64,
}

/// The counts for `device` since the process began.
pub fn statistics(device: i32) -> Result<Statistics> {
    check_device(device)?;
    let (streams, gone) = (streams_of(|on| on == device), &DEVICES[device as usize]);
    let mut total = Statistics { hits: gone.hits.load(Relaxed), misses: gone.misses.load(Relaxed), bytes: 0 };
    for (hits, misses, bytes) in streams.iter().map(|stream| stream.0.cache.counts()) {
        total = Statistics {
            hits: total.hits + hits,
            misses: total.misses + misses,
            bytes: total.bytes + bytes as u64,
        };
    }
    Ok(total)
}

/// Frees the cached blocks of `device` into their pools, apart from those of capturing streams.
pub fn trim(device: i32) -> Result<()> {
    check_device(device)?;
    drain(|on| on == device, None)
}

fn streams_of(device: impl Fn(i32) -> bool) -> Vec<StreamHandle> {
    let all = registry::all::<Stream>(None).into_iter();
    all.filter(|stream| stream.is_bound() && device(stream.context().device())).map(StreamHandle).collect()
}

/// Empties caches of the blocks of `pool`, or of all.
pub(crate) fn drain(device: impl Fn(i32) -> bool, pool: Option<u64>) -> Result<()> {
    process::check()?;
    for stream in streams_of(device) {
        let _pass = CAPTURES.pass();
        if let Err(Wait::Failed(error)) = stream.0.drain_cache_if(pool, Stream::is_idle) {
            return Err(error);
        }
    }
    Ok(())
}

/// Lets the pools see that the frees on our side streams are done, which they are at once.
pub(crate) fn synchronize_side_streams() -> Result<()> {
    // SAFETY: the side stream lives as long as its context.
    each_side_stream(|stream| unsafe { driver::cuStreamSynchronize(stream) })
}

/// The same for a release, which skips a side stream that an allocation has put behind other work. Returns whether
/// it skipped none.
pub(crate) fn synchronize_idle_side_streams() -> Result<bool> {
    let mut all_idle = true;
    // SAFETY: the side stream lives as long as its context.
    each_side_stream(|stream| unsafe {
        let is_idle = is_ready(driver::cuStreamQuery(stream))?;
        all_idle &= is_idle;
        if is_idle { driver::cuStreamSynchronize(stream) } else { Ok(()) }
    })?;
    Ok(all_idle)
}

fn each_side_stream(mut call: impl FnMut(driver::CUstream) -> Result<()>) -> Result<()> {
    for context in registry::all::<Context>(None) {
        if let Some(stream) = context.side_stream_if_made()
            && !context.is_dead()?
        {
            relaxed(|| call(stream))?;
        }
    }
    Ok(())
}

/// `drain`, for a pool's last release.
pub(crate) fn drain_for_release(pool: u64, site: &Site) -> Result<(), Wait> {
    site.permit_driver()?;
    let mut outcome = Ok(());
    for stream in streams_of(|_| true).iter().filter(|stream| stream.0.cache.has_blocks_of(pool)) {
        stream.0.permit_drain(site)?;
        let _passes = (site.steady_captures()?, site.no_stall()?);
        outcome = outcome.and(stream.0.drain_cache(Some(pool)));
    }
    outcome
}

/// Runs `allocate`, and if memory has run out, gets back all that we can and runs it again.
#[inline]
pub(crate) fn retry_when_out_of_memory<T>(mut allocate: impl FnMut() -> Result<T>) -> Result<T> {
    match allocate() {
        Err(error) if error.is(driver::CUDA_ERROR_OUT_OF_MEMORY) => reclaim().and_then(|()| allocate()),
        outcome => outcome,
    }
}

#[cold]
fn reclaim() -> Result<()> {
    let deadline = Instant::now() + RECLAIM_PATIENCE;
    if !release::is_deferred() {
        // First, because deferred releases end in the caches. What it does not finish, we do without.
        let _ = release::flush(Some(RECLAIM_PATIENCE));
    }
    wait_for_streams(
        streams_of(|_| true).into_iter().filter(|stream| !stream.0.cache.is_empty()),
        Some(deadline),
    );
    drain(|_| true, None)?;
    PoolHandle::all_for_alloc().try_for_each(|pool| pool.trim(0))
}

impl Stream {
    /// Whether blocks of `pool` may be cached on this bound stream. A stream that was borrowed with no keep-alive
    /// may be gone before its cache, and the per-thread stream is many streams.
    #[inline(always)]
    pub(crate) fn caches(&self, pool: &Pool) -> bool {
        pool.cached && self.is_assured() && !self.is_per_thread() && pool.device == self.context().device()
    }

    /// Caches `block` in place of others if need be, or else frees it. The stream is not capturing, and the
    /// caller holds the passes for `free`.
    pub(crate) fn cache_or_free(&self, block: Block) -> Result<(), Wait> {
        static CROWDED_OUT: AtomicU32 = AtomicU32::new(0);
        let device = self.context().device();
        // Idle caches may be sitting on allowance. Looking is slow, so only now and then.
        if self.cache.is_crowded_out(block.class) && CROWDED_OUT.fetch_add(1, Relaxed).is_multiple_of(64) {
            streams_of(|on| on == device).iter().for_each(|stream| stream.0.cache.shrink(device));
        }
        while !self.cache.put(block, device) {
            let Some(victim) = self.cache.evict() else { return self.free(block.address) };
            self.free(victim.address).inspect_err(|_| self.cache.restore(victim))?;
        }
        Ok(())
    }

    /// Blocks outlive a reset, and freeing them then needs a new primary context, which takes long to make.
    pub(crate) fn permit_drain(&self, site: &Site) -> Result<(), Wait> {
        if !self.cache.is_empty() && self.context().0.is_lost()? { site.permit_waiting() } else { Ok(()) }
    }

    /// Frees the cached blocks of `pool`, or of all. The caller holds a pass through `CAPTURES`.
    pub(crate) fn drain_cache(&self, pool: Option<u64>) -> Result<(), Wait> {
        self.drain_cache_if(pool, |_| Ok(false))
    }

    /// A pool gives up only memory whose free has been synchronized (`trim_after_free` in the probe), and we may
    /// not wait for a caller's stream. So if that `is_idle`, its blocks are freed on the side stream instead.
    fn drain_cache_if(
        &self,
        pool: Option<u64>,
        is_idle: impl FnOnce(&Stream) -> Result<bool>,
    ) -> Result<(), Wait> {
        let context = self.context();
        let mut blocks = self.cache.take_all(pool);
        let free_all = |blocks: &mut Vec<Block>| {
            let is_dead = context.0.is_dead()?;
            if !is_dead && self.capture()? != Capture::None {
                return Err(Wait::Capture);
            }
            // Asked after the blocks were taken, so that it covers their last uses.
            let is_idle = is_dead || is_idle(self)?;
            while let Some(block) = blocks.last() {
                if is_idle { context.free_idle(block.address) } else { self.free(block.address) }?;
                blocks.pop();
            }
            Ok(())
        };
        let outcome = if blocks.is_empty() { Ok(()) } else { free_all(&mut blocks) };
        blocks.into_iter().for_each(|block| self.cache.restore(block));
        self.cache.shrink(context.device());
        outcome
    }

    fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is alive, and its caller has found no capture.
        self.enter(|| relaxed(|| is_ready(unsafe { driver::cuStreamQuery(self.raw.0) })))
    }

    /// Queues the free of pool memory. The caller holds a pass through `CAPTURES`, and has found no capture.
    #[inline]
    pub(crate) fn free(&self, address: u64) -> Result<(), Wait> {
        let context = &self.context().0;
        let teardown = Teardown::new(Cost::Prompt);
        let mut capture_began = false;
        if self.is_default() { teardown.inside(context) } else { teardown.of(context) }.call(|| {
            // SAFETY: the stream is alive, and the caller gives the block up.
            unsafe { driver::cuMemFreeAsync(address, self.raw.0) }.or_else(|error| {
                // Other code has begun a capture since we looked. The driver's refusal leaves it valid.
                capture_began =
                    error.is(driver::CUDA_ERROR_INVALID_VALUE) && self.capture()? != Capture::None;
                if capture_began { Ok(()) } else { Err(error) }
            })
        })?;
        if capture_began { Err(Wait::Poll) } else { Ok(()) }
    }
}

impl ContextHandle {
    /// Frees pool memory whose uses in this context are all done. Such memory outlives a reset of the context.
    pub(crate) fn free_idle(&self, address: u64) -> Result<(), Wait> {
        let context =
            if self.0.is_lost()? { &ContextHandle::primary_uncounted(self.device())? } else { self };
        if context.0.is_dead()? {
            return Ok(());
        }
        let stream = context.0.side_stream().inspect_err(|error| _ = context.0.note_fault(error))?;
        // SAFETY: the stream is alive, and the caller gives the block up.
        Teardown::new(Cost::Prompt).of(&context.0).call(|| unsafe { driver::cuMemFreeAsync(address, stream) })
    }
}
