//! Heaps: memory that is cut up here, with no call of the driver's allocator.
//!
//! A `Heap` gets pages or segments from the driver, and lends spans of them to a `StreamHeap` for each stream that
//! allocates. What a stream has freed it may reuse at once. For that to reach another stream it is *offered*, behind
//! a fence, and *collected* once the fence is done. A heap's own *idle* memory has no work pending at all.
//!
//! Locks are taken in this order: a heap's pages, a stream heap, and then one of the heap's others.

mod extents;
pub(crate) mod limits;
mod offer;
mod pages;
mod paging;
mod ranges;
mod segments;
mod stream;
mod tenant;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

pub(crate) use extents::{Extents, length};
use pages::Pages;
pub(crate) use paging::{Page, Paging, granularity_of, has_virtual_memory, no_virtual_memory};
pub(crate) use ranges::UNIT;
pub(crate) use segments::{Segments, untinted};
pub(crate) use stream::{Block, StreamHeap};
pub(crate) use tenant::{find_stream_heap, stream_heap};

use crate::core::context::{Context, context_on};
use crate::core::declare::Raw;
use crate::core::device::device_index;
use crate::core::stream::Stream;
use crate::driver::CUmemPoolHandle_st;
use crate::memory::access::Access;
use crate::memory::buffer::Location;
use crate::memory::ledger::{self, Gauge};
use crate::memory::pooled;
use crate::runtime::bytes::MAX_DEVICES;
use crate::runtime::registry::Key;
use crate::runtime::release::{Site, Wait, errand};
use crate::runtime::{Lock, lock, settings, wait_until};
use crate::{Result, Status};

/// A request that finds no idle memory looks at this many other streams before the heap grows.
const VISITS: usize = 16;
/// How long a trim gives its wait for a whole context.
const TRIM_PATIENCE: Duration = Duration::from_millis(20);

pub(crate) struct Heap {
    pub device: i32,
    pub location: Location,
    source: Source,
    idle: Mutex<Extents>,
    /// By the id of their timeline.
    streams: Mutex<BTreeMap<u64, Arc<StreamHeap>>>,
    /// Those that may have enough to be worth a visit, which they get in turn.
    to_visit: Mutex<BTreeMap<u64, Arc<StreamHeap>>>,
    last_visited: AtomicU64,
    pub reserved: Gauge,
    /// What is in buffers, or with a stream for it to reuse.
    pub lent: Gauge,
    /// The hits and misses of the stream heaps that are gone.
    past_counts: Lock<(u64, u64)>,
    /// Whether new allocations are to go elsewhere.
    is_bypassed: AtomicBool,
}

enum Source {
    Pages(Mutex<Pages>),
    Pool(Raw<CUmemPoolHandle_st>, Lock<Segments>),
}

/// Where a heap's memory is. All are bytes but the last two.
#[derive(Default, Clone, Copy)]
pub(crate) struct Census {
    /// Free for its stream to reuse.
    pub with_streams: u64,
    /// Offered behind a fence, and with none.
    pub fenced: u64,
    pub unfenced: u64,
    pub idle: u64,
    pub hits: u64,
    pub misses: u64,
}

impl Census {
    pub fn unused(&self) -> u64 {
        self.with_streams + self.fenced + self.unfenced + self.idle
    }
}

impl std::iter::Sum for Census {
    fn sum<I: Iterator<Item = Census>>(all: I) -> Census {
        all.fold(Census::default(), |sum, one| Census {
            with_streams: sum.with_streams + one.with_streams,
            fenced: sum.fenced + one.fenced,
            unfenced: sum.unfenced + one.unfenced,
            idle: sum.idle + one.idle,
            hits: sum.hits + one.hits,
            misses: sum.misses + one.misses,
        })
    }
}

/// `None` for a device without virtual memory.
static PAGED: [OnceLock<Option<Arc<Heap>>>; MAX_DEVICES] = [const { OnceLock::new() }; MAX_DEVICES];
static OVER_POOLS: Mutex<Vec<Arc<Heap>>> = Mutex::new(Vec::new());
/// The hits and misses of the heaps that are gone, by device.
static PAST_COUNTS: Mutex<BTreeMap<i32, (u64, u64)>> = Mutex::new(BTreeMap::new());

impl Heap {
    /// The heap of a device that exists, over virtual memory.
    pub fn paged(device: i32) -> Result<Option<&'static Arc<Heap>>> {
        let known = &PAGED[device_index(device)?];
        if known.get().is_none() {
            let paging = if settings::reuses() { Paging::of(device)? } else { None };
            let source = paging.map(|paging| Source::Pages(Mutex::new(Pages::new(paging))));
            known.get_or_init(|| {
                source.map(|source| Heap::new(device, Location::device_memory(device), source))
            });
        }
        Ok(known.get().and_then(Option::as_ref))
    }

    /// # Safety
    /// `pool` lives until the heap has been dissolved.
    pub unsafe fn over_pool(pool: Raw<CUmemPoolHandle_st>, device: i32, location: Location) -> Arc<Heap> {
        let heap = Heap::new(device, location, Source::Pool(pool, Lock::default()));
        lock(&OVER_POOLS).push(heap.clone());
        heap
    }

    fn new(device: i32, location: Location, source: Source) -> Arc<Heap> {
        let (idle, streams, to_visit, last_visited, reserved, lent, past_counts, is_bypassed) =
            Default::default();
        Arc::new(Heap {
            device,
            location,
            source,
            idle,
            streams,
            to_visit,
            last_visited,
            reserved,
            lent,
            past_counts,
            is_bypassed,
        })
    }

    /// Those that were made for `device`, even if their memory is the host's.
    pub fn all(device: i32) -> Vec<Arc<Heap>> {
        let paged = PAGED.get(device as usize).and_then(|heap| heap.get()?.clone());
        paged
            .into_iter()
            .chain(lock(&OVER_POOLS).iter().filter(|heap| heap.device == device).cloned())
            .collect()
    }

    pub fn past_counts(device: i32) -> (u64, u64) {
        lock(&PAST_COUNTS).get(&device).copied().unwrap_or_default()
    }

    pub fn is_paged(&self) -> bool {
        matches!(self.source, Source::Pages(_))
    }

    pub fn bypass(&self) {
        self.is_bypassed.store(true, Relaxed);
    }

    #[inline(always)]
    pub fn is_bypassed(&self) -> bool {
        self.is_bypassed.load(Relaxed)
    }

    pub fn set_access(&self, peer: i32, access: Access) -> Result<()> {
        if let Source::Pages(pages) = &self.source { lock(pages).set_access(peer, access) } else { Ok(()) }
    }

    pub fn streams(&self) -> Vec<Arc<StreamHeap>> {
        lock(&self.streams).values().cloned().collect()
    }

    /// The streams that have freed segments in their own order.
    pub fn streams_freed_on(&self) -> Vec<Key> {
        self.streams().iter().filter(|own| own.has_freed_segments.load(Relaxed)).map(|own| own.key).collect()
    }

    pub fn census(&self) -> Census {
        let (hits, misses) = *self.past_counts.lock();
        let of_streams: Census = self.streams().iter().map(|stream| stream.census()).sum();
        [of_streams, Census { idle: lock(&self.idle).bytes(), hits, misses, ..Census::default() }]
            .into_iter()
            .sum()
    }

    /// The ranges that have memory, and those of them that are in no buffer.
    pub fn layout(&self) -> (Vec<Range<u64>>, Vec<Range<u64>>) {
        let backed = match &self.source {
            Source::Pages(pages) => lock(pages).mapped().collect(),
            Source::Pool(_, segments) => segments.lock().iter().collect(),
        };
        let mut unused: Vec<_> = lock(&self.idle).iter().collect();
        unused.extend(self.streams().iter().flat_map(|stream| stream.unused_ranges()));
        (backed, unused)
    }

    /// `size` bytes that any stream may use at once, to be given to `take_back` when all their work is done.
    pub fn lend_ready(&self, size: u64, context: &Context) -> Result<Range<u64>> {
        let range = self.obtain(size, size, None, context)?;
        self.lent.add(size);
        ledger::at(self.location).inspect(|ledger| ledger.add_claim(size));
        Ok(range)
    }

    pub fn take_back(&self, range: Range<u64>) {
        self.lent.subtract(length(&range));
        ledger::at(self.location).inspect(|ledger| ledger.subtract_claim(length(&range)));
        lock(&self.idle).insert(range);
    }

    /// Memory for `needed` bytes, and if that is cheap for `wanted`, that `taker` may use at once. With a taker
    /// it may be less, if it continues a free range of the taker's, or is empty after a visit has given it some.
    fn obtain(
        &self,
        needed: u64,
        wanted: u64,
        taker: Option<(&StreamHeap, &Stream)>,
        context: &Context,
    ) -> Result<Range<u64>> {
        let take_idle = || lock(&self.idle).take(needed, wanted);
        if let Some(range) = take_idle() {
            return Ok(range);
        }
        let (taker, stream) = taker.unzip();
        if let Some(range) = self.ask_streams(needed, taker, take_idle) {
            return Ok(range);
        }
        match &self.source {
            Source::Pages(pages) => {
                let (mut pages, tail) = (lock(pages), taker.map(StreamHeap::tail).unwrap_or_default());
                let before = pages.bytes();
                let grown = take_idle().map_or_else(|| pages.grow(&self.idle, needed, tail, context), Ok);
                self.note_resize(before, pages.bytes());
                grown
            }
            Source::Pool(..) => {
                self.release_segments(context)?;
                self.add_segment(wanted, stream, context).or_else(|error| match error.status() {
                    Status::OUT_OF_MEMORY if wanted > needed => self.add_segment(needed, stream, context),
                    _ => Err(error),
                })
            }
        }
    }

    /// Visits other streams until `take_idle` succeeds, or `taker` is given memory, which yields an empty range.
    ///
    /// One look cannot tell that a stream is quiet. To grow takes longer than to look again, and lasts.
    fn ask_streams(
        &self,
        needed: u64,
        taker: Option<&StreamHeap>,
        take_idle: impl Fn() -> Option<Range<u64>>,
    ) -> Option<Range<u64>> {
        let turns = lock(&self.to_visit).len().min(VISITS);
        let mut again: Vec<Arc<StreamHeap>> = Vec::new();
        for round in 0..3 {
            let in_turn =
                std::iter::from_fn(|| self.next_to_visit()).take(if round == 0 { turns } else { 0 });
            for other in in_turn.chain(std::mem::take(&mut again)) {
                let visit = other.visit(needed, taker);
                if visit.has_given_to_taker {
                    return Some(0..0);
                }
                if let Some(range) = visit.has_collected.then(&take_idle).flatten() {
                    return Some(range);
                }
                if round == 0 && visit.may_be_quiet || round < 2 && visit.has_new_fence {
                    again.push(other);
                }
            }
            let later = Instant::now() + offer::QUIET_AFTER;
            wait_until(|| again.is_empty() || Instant::now() >= later);
        }
        None
    }

    fn next_to_visit(&self) -> Option<Arc<StreamHeap>> {
        let to_visit = lock(&self.to_visit);
        let (id, next) = to_visit.range(self.last_visited.load(Relaxed) + 1..).chain(&*to_visit).next()?;
        self.last_visited.store(*id, Relaxed);
        Some(next.clone())
    }

    fn note_resize(&self, before: u64, after: u64) {
        self.reserved.subtract(before.saturating_sub(after));
        self.reserved.add(after.saturating_sub(before));
    }

    /// A new segment, which is ready in the order of `stream`, or with none at once.
    fn add_segment(&self, size: u64, stream: Option<&Stream>, context: &Context) -> Result<Range<u64>> {
        let Source::Pool(pool, segments) = &self.source else { unreachable!("only a pool has segments") };
        let (ledger, mut made) = (ledger::at(self.location), None);
        let allocate = || {
            let own = |address| {
                made = Some(segments.lock().add(address, size));
                self.reserved.add(size);
                ledger.inspect(|ledger| ledger.add_heap_memory(size));
            };
            // SAFETY: the pool lives as long as this heap is in use.
            unsafe { pooled::allocate(pool.0, size as usize, stream, context, own) }
        };
        let outcome = ledger::admit(self.location, size, allocate);
        if let (Err(_), Some(range)) = (&outcome, &made) {
            // Nothing has used it, so it can be freed where it was allocated.
            let mut only = Extents::default();
            only.insert(range.clone());
            let steady = stream.map(Stream::steady);
            let clear = steady.as_ref().and_then(|steady| steady.look().ok()?.ok());
            let free = |address| {
                clear.map_or_else(|| pooled::free_idle(context, address), |on| pooled::free(on, address))
            };
            self.free_segments(self.take_whole_segments(&mut only), free, drop)?;
        }
        outcome.map(|_| made.expect("the allocation succeeded"))
    }

    /// Gives idle memory back to the driver, until at most `keep` bytes are reserved. A pool's segments all go.
    pub fn release_idle(&self, keep: u64) -> Result<()> {
        match &self.source {
            Source::Pages(pages) => {
                let mut pages = lock(pages);
                let before = pages.bytes();
                let outcome = pages.release(&self.idle, before.saturating_sub(keep));
                self.note_resize(before, pages.bytes());
                outcome.and_then(|()| pages.release_addresses())
            }
            Source::Pool(..) if lock(&self.idle).bytes() == 0 => Ok(()),
            Source::Pool(..) => self.release_segments(&context_on(self.device)?.0),
        }
    }

    fn release_segments(&self, context: &Context) -> Result<()> {
        let whole = self.take_whole_segments(&mut lock(&self.idle));
        self.free_segments(
            whole,
            |address| pooled::free_idle(context, address),
            |kept| lock(&self.idle).insert(kept),
        )
    }

    fn take_whole_segments(&self, from: &mut Extents) -> Vec<Range<u64>> {
        if let Source::Pool(_, segments) = &self.source {
            segments.lock().take_whole(from)
        } else {
            Vec::new()
        }
    }

    fn is_whole_segment(&self, range: &Range<u64>) -> bool {
        matches!(&self.source, Source::Pool(_, segments) if segments.lock().is_whole(range))
    }

    /// Frees what `take_whole_segments` gave. A segment that cannot be freed now goes to `keep`.
    fn free_segments(
        &self,
        whole: Vec<Range<u64>>,
        free: impl Fn(u64) -> Result<(), Wait>,
        mut keep: impl FnMut(Range<u64>),
    ) -> Result<()> {
        let Source::Pool(_, segments) = &self.source else { return Ok(()) };
        let mut outcome = Ok(());
        for range in whole {
            if let Err(wait) = free(untinted(range.start)) {
                let restored = segments.lock().restore(&range);
                keep(restored);
                outcome = if let Wait::Failed(error) = wait { Err(error) } else { outcome };
            } else {
                self.reserved.subtract(length(&range));
                ledger::at(self.location).inspect(|ledger| ledger.subtract_heap_memory(length(&range)));
            }
        }
        outcome
    }

    /// Has every stream offer all that it has free, and collects what is ready. It does not wait for any work.
    /// If the need is `urgent`, it also fences the legacy stream, which makes blocking streams wait for each other.
    pub fn gather(&self, urgent: bool) {
        self.streams().iter().for_each(|stream| stream.gather(urgent));
    }

    /// Gives back all that it can without waiting for any work, down to `keep` bytes. What needs a wait for a whole
    /// context follows in the background, which takes no time on an idle device.
    pub fn trim(self: &Arc<Self>, keep: u64) -> Result<()> {
        self.gather(false);
        self.release_idle(keep)?;
        if self.reserved.now() > keep
            && let Some(is_over) = self.wait_for_unfenced(Some(keep))?
        {
            let deadline = Instant::now() + TRIM_PATIENCE;
            wait_until(|| is_over.load(Acquire) || Instant::now() >= deadline);
        }
        Ok(())
    }

    /// If there are offers with no fence, starts a wait for their contexts, and after that gives idle memory back
    /// down to `keep`, if given. Returns what tells when that is over.
    pub fn wait_for_unfenced(self: &Arc<Self>, keep: Option<u64>) -> Result<Option<Arc<AtomicBool>>> {
        // A stream that we can reach is only busy, or capturing, and a trim does not wait for that.
        let streams =
            self.streams().into_iter().filter(|stream| keep.is_none() || stream.stream_at_hand().is_none());
        let mut offers: Vec<_> = streams.filter_map(|stream| stream.unfenced_offer()).collect();
        if offers.is_empty() {
            return Ok(None);
        }
        let (heap, is_over) = (self.clone(), Arc::new(AtomicBool::new(false)));
        let watched = is_over.clone();
        errand("to take back idle memory", move |site| {
            while let Some(offer) = offers.last() {
                offer.wait_for(site)?;
                offers.pop();
            }
            keep.map_or(Ok(()), |keep| heap.release_idle(keep))?;
            is_over.store(true, std::sync::atomic::Ordering::Release);
            Ok(())
        })?;
        Ok(Some(watched))
    }

    /// Gives all the segments back to their pool, once that has no buffers left.
    pub fn dissolve(self: &Arc<Self>, site: &Site) -> Result<(), Wait> {
        site.permit_driver()?;
        self.bypass();
        let streams = self.streams();
        // Every fence is recorded before the first is waited for.
        streams.iter().try_for_each(|stream| stream.leave(None, site))?;
        streams.iter().try_for_each(|stream| stream.finish_leaving(site))?;
        let _pass = site.no_stall()?;
        self.release_idle(0)?;
        if lock(&OVER_POOLS).extract_if(.., |heap| Arc::ptr_eq(heap, self)).count() > 0 {
            let (mut all, (hits, misses)) = (lock(&PAST_COUNTS), *self.past_counts.lock());
            let past = all.entry(self.device).or_default();
            *past = (past.0 + hits, past.1 + misses);
        }
        Ok(())
    }
}
