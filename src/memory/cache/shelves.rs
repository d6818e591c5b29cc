//! One stream's free blocks, sorted by pool and size class. Nothing here calls the driver.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::shortcut::Shortcut;
use crate::runtime::bytes::MAX_DEVICES;
use crate::runtime::{Lock, prefetch_for_writing};

const SMALLEST: usize = 512;
const LARGEST: usize = 64 << 20;
/// Four to each doubling, so that rounding up wastes at most a fifth of a block.
const CLASSES: usize = 4 * (LARGEST / SMALLEST).ilog2() as usize + 1;
/// A cache takes its share of the device's limit in steps, so that a hit touches nothing shared.
const ALLOWANCE_STEP: usize = 4 << 20;

static CLASS_BYTES: [usize; CLASSES] = {
    let (mut bytes, mut class) = ([0; CLASSES], 0);
    while class < CLASSES {
        bytes[class] = (SMALLEST / 4 * (4 + class % 4)) << (class / 4);
        class += 1;
    }
    bytes
};

pub(super) static STREAM_LIMIT: AtomicUsize = AtomicUsize::new(256 << 20);
pub(super) static DEVICE_LIMIT: AtomicUsize = AtomicUsize::new(2 << 30);

#[derive(Default)]
pub(super) struct DeviceTotals {
    allowances: AtomicUsize,
    /// Of the caches that are gone.
    pub hits: AtomicU64,
    pub misses: AtomicU64,
}

pub(super) static DEVICES: [DeviceTotals; MAX_DEVICES] = [const {
    DeviceTotals { allowances: AtomicUsize::new(0), hits: AtomicU64::new(0), misses: AtomicU64::new(0) }
}; MAX_DEVICES];

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) struct SizeClass(usize);

impl SizeClass {
    /// The smallest class that holds `size` bytes, if there is one.
    #[inline(always)]
    pub fn of(size: usize) -> Option<SizeClass> {
        if !(1..=LARGEST).contains(&size) {
            return None;
        }
        // Counts in quarters of a doubling: the top three bits are 4 to 7.
        let rank = |last: usize| 4 * last.ilog2() as usize + (last >> (last.ilog2() - 2));
        Some(SizeClass(rank(size.max(SMALLEST) - 1) - rank(SMALLEST - 1)))
    }

    /// Whether a cache could hold such a block.
    pub fn is_within_limit(self) -> bool {
        self.bytes() <= STREAM_LIMIT.load(Relaxed)
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        CLASS_BYTES[self.0]
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub pool: u64,
    pub class: SizeClass,
    pub address: u64,
}

/// Blocks whose every use is ordered before whatever the stream queues next.
#[derive(Default)]
#[repr(C)]
pub(crate) struct StreamCache {
    pub shortcut: OnceLock<Shortcut>,
    // What changes is padded off its neighbours' cache lines. Aligning it would make creating a stream slow.
    _before: [u64; 8],
    shelves: Lock<Shelves>,
    _after: [u64; 8],
}

/// What every hit touches comes first.
#[derive(Default)]
#[repr(C)]
struct Shelves {
    /// The last block to come in is often the next to go out, and here that touches no other cache line.
    latest: Option<Block>,
    bytes: usize,
    /// The part of the device's limit that is set aside for this cache.
    allowance: usize,
    hits: u64,
    by_pool: Vec<Shelf>,
    misses: u64,
    /// The class that was last evicted from. Eviction goes round, so that no idle class keeps its blocks.
    hand: usize,
}

struct Shelf {
    pool: u64,
    bins: [Vec<u64>; CLASSES],
}

impl Shelf {
    fn is_empty(&self) -> bool {
        self.bins.iter().all(Vec::is_empty)
    }
}

impl StreamCache {
    #[inline(always)]
    pub fn take(&self, pool: u64, class: SizeClass) -> Option<u64> {
        let shelves = &mut *self.shelves.lock();
        let address = match shelves.latest.take_if(|latest| latest.class == class && latest.pool == pool) {
            Some(latest) => latest.address,
            None => shelves.by_pool.iter_mut().find(|shelf| shelf.pool == pool)?.bins[class.0].pop()?,
        };
        shelves.hits += 1;
        shelves.bytes -= class.bytes();
        Some(address)
    }

    /// Says that a `put` is coming.
    #[inline]
    pub fn prefetch(&self) {
        // The lock and what a hit touches may straddle two lines.
        let start = std::ptr::from_ref(&self.shelves);
        prefetch_for_writing(start);
        prefetch_for_writing(start.wrapping_byte_add(63));
    }

    pub fn count_miss(&self) {
        self.shelves.lock().misses += 1;
    }

    /// Whether the block fitted within the limits.
    #[inline(always)]
    pub fn put(&self, block: Block, device: i32) -> bool {
        let mut shelves = self.shelves.lock();
        let needed = shelves.bytes + block.class.bytes();
        let fits = needed <= shelves.allowance || shelves.raise_allowance(needed, device);
        if fits {
            shelves.add(block);
        }
        fits
    }

    /// Takes out the blocks of `pool`, or of all.
    pub fn take_all(&self, pool: Option<u64>) -> Vec<Block> {
        let (shelves, mut blocks) = (&mut *self.shelves.lock(), Vec::new());
        shelves.shelve_latest();
        for shelf in shelves.by_pool.extract_if(.., |shelf| pool.is_none_or(|pool| pool == shelf.pool)) {
            for (class, bin) in (0..).map(SizeClass).zip(shelf.bins) {
                shelves.bytes -= bin.len() * class.bytes();
                blocks.extend(bin.into_iter().map(|address| Block { pool: shelf.pool, class, address }));
            }
        }
        blocks
    }

    /// Takes out one block.
    pub fn evict(&self) -> Option<Block> {
        let shelves = &mut *self.shelves.lock();
        shelves.shelve_latest();
        for shelf in &mut shelves.by_pool {
            for index in (1..=CLASSES).map(|step| (shelves.hand + step) % CLASSES) {
                if let Some(address) = shelf.bins[index].pop() {
                    let class = SizeClass(index);
                    (shelves.hand, shelves.bytes) = (index, shelves.bytes - class.bytes());
                    return Some(Block { pool: shelf.pool, class, address });
                }
            }
        }
        None
    }

    /// Takes back a block that could not be freed, whatever the limits.
    pub fn restore(&self, block: Block) {
        self.shelves.lock().add(block);
    }

    pub fn is_empty(&self) -> bool {
        self.shelves.lock().bytes == 0
    }

    pub fn has_blocks_of(&self, pool: u64) -> bool {
        let shelves = &mut *self.shelves.lock();
        shelves.shelve_latest();
        shelves.by_pool.iter().any(|shelf| shelf.pool == pool && !shelf.is_empty())
    }

    /// Hits, misses and bytes.
    pub fn counts(&self) -> (u64, u64, usize) {
        let shelves = self.shelves.lock();
        (shelves.hits, shelves.misses, shelves.bytes)
    }

    /// Gives the device back the allowance that is not in use, and forgets pools that have no block here.
    pub fn shrink(&self, device: i32) {
        let shelves = &mut *self.shelves.lock();
        let unused = shelves.allowance.saturating_sub(shelves.bytes);
        shelves.allowance -= unused;
        DEVICES[device as usize].allowances.fetch_sub(unused, Relaxed);
        shelves.by_pool.retain(|shelf| !shelf.is_empty());
    }

    /// Takes the whole allowance away, so that the next block to come in is held against the limits anew.
    pub fn revoke(&self, device: i32) {
        let allowance = std::mem::take(&mut self.shelves.lock().allowance);
        DEVICES[device as usize].allowances.fetch_sub(allowance, Relaxed);
    }

    /// Hands an empty cache's allowance and counts to the device.
    pub fn close(&self, device: i32) {
        let (shelves, totals) = (std::mem::take(&mut *self.shelves.lock()), &DEVICES[device as usize]);
        if shelves.allowance != 0 || shelves.misses != 0 {
            totals.allowances.fetch_sub(shelves.allowance, Relaxed);
            totals.hits.fetch_add(shelves.hits, Relaxed);
            totals.misses.fetch_add(shelves.misses, Relaxed);
        }
    }

    /// Whether it is the device's limit, not the stream's, that keeps a block of `class` out.
    pub fn is_crowded_out(&self, class: SizeClass) -> bool {
        self.shelves.lock().bytes + class.bytes() <= STREAM_LIMIT.load(Relaxed)
    }
}

impl Shelves {
    #[inline(always)]
    fn add(&mut self, block: Block) {
        self.shelve_latest();
        self.latest = Some(block);
        self.bytes += block.class.bytes();
    }

    #[inline(always)]
    fn shelve_latest(&mut self) {
        let Some(block) = self.latest.take() else { return };
        match self.by_pool.iter_mut().find(|shelf| shelf.pool == block.pool) {
            Some(shelf) => shelf,
            None => self.add_shelf(block.pool),
        }
        .bins[block.class.0]
            .push(block.address);
    }

    #[cold]
    fn add_shelf(&mut self, pool: u64) -> &mut Shelf {
        self.by_pool.push(Shelf { pool, bins: [const { Vec::new() }; CLASSES] });
        self.by_pool.last_mut().expect("it was just added")
    }

    #[cold]
    fn raise_allowance(&mut self, needed: usize, device: i32) -> bool {
        let (stream_limit, device_limit) = (STREAM_LIMIT.load(Relaxed), DEVICE_LIMIT.load(Relaxed));
        let mut raised = 0;
        let raise = |total: usize| {
            let available = self.allowance.saturating_add(device_limit.saturating_sub(total));
            raised = needed.next_multiple_of(ALLOWANCE_STEP).min(stream_limit).min(available);
            (raised >= needed).then(|| total + raised - self.allowance)
        };
        let granted = DEVICES[device as usize].allowances.fetch_update(Relaxed, Relaxed, raise).is_ok();
        if granted {
            self.allowance = raised;
        }
        granted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_gets_the_smallest_class_that_holds_it() {
        let mut smaller = 0;
        for class in (0..CLASSES).map(SizeClass) {
            assert_eq!(SizeClass::of(smaller + 1), Some(class));
            assert_eq!(SizeClass::of(class.bytes()), Some(class));
            smaller = class.bytes();
        }
        assert_eq!(smaller, LARGEST);
        assert_eq!([0, LARGEST + 1, usize::MAX].map(SizeClass::of), [None; 3]);
    }
}
