//! Each device's accounts: how much memory the library has, the most that it has had, and how much it may have.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use crate::core::context::Context;
use crate::memory::buffer::Location;
use crate::runtime::bytes::MAX_DEVICES;
use crate::{Error, Result, driver};

/// A number of bytes, and the highest that it has been.
#[derive(Default)]
pub(crate) struct Gauge {
    now: AtomicU64,
    peak: AtomicU64,
}

impl Gauge {
    const fn new() -> Gauge {
        Gauge { now: AtomicU64::new(0), peak: AtomicU64::new(0) }
    }

    pub fn now(&self) -> u64 {
        self.now.load(Relaxed)
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub fn reset_peak(&self) {
        self.peak.store(self.now(), Relaxed);
    }

    #[inline]
    pub fn add(&self, bytes: u64) {
        self.note(self.now.fetch_add(bytes, Relaxed) + bytes);
    }

    #[inline]
    pub fn subtract(&self, bytes: u64) {
        self.now.fetch_sub(bytes, Relaxed);
    }

    #[inline]
    fn note(&self, level: u64) {
        if level > self.peak() {
            self.peak.fetch_max(level, Relaxed);
        }
    }
}

/// The peaks of its gauges include the direct bytes.
pub(crate) struct Ledger {
    /// The heaps' pages and segments.
    heaps: Gauge,
    /// The most that each stream has had in buffers lately. Streams report only new highs, so that an allocation
    /// touches nothing shared.
    claimed: Gauge,
    /// In allocations that come straight from the driver.
    direct: AtomicU64,
    /// In allocations that have been admitted under the limit, and may not be counted yet.
    promised: AtomicU64,
    limit: AtomicU64,
}

static LEDGERS: [CachePadded<Ledger>; MAX_DEVICES] = [const {
    CachePadded::new(Ledger {
        heaps: Gauge::new(),
        claimed: Gauge::new(),
        direct: AtomicU64::new(0),
        promised: AtomicU64::new(0),
        limit: AtomicU64::new(u64::MAX),
    })
}; MAX_DEVICES];

/// `device` is known to exist.
#[inline]
pub(crate) fn of(device: i32) -> &'static Ledger {
    &LEDGERS[device as usize]
}

/// The ledger that memory at `location` counts in. Managed memory can leave the device, so it counts in none.
#[inline]
pub(crate) fn at(location: Location) -> Option<&'static Ledger> {
    (location.device() >= 0 && !location.is_host_accessible()).then(|| of(location.device()))
}

/// How much memory the device of `context` has free, by the driver's account.
pub(crate) fn free_memory(context: &Context) -> Result<u64> {
    let mut free = 0;
    context.enter(|| driver::cuMemGetInfo(&mut free, &mut 0)).map(|()| free as u64)
}

/// How much more memory the library can have on the device of `context`.
pub(crate) fn room(context: &Context) -> Result<u64> {
    Ok(free_memory(context)?.min(of(context.device).room_under_limit()))
}

impl Ledger {
    pub fn reserved(&self) -> u64 {
        self.heaps.now() + self.direct.load(Relaxed)
    }

    pub fn peak_reserved(&self) -> u64 {
        self.heaps.peak()
    }

    pub fn peak_live(&self) -> u64 {
        self.claimed.peak()
    }

    pub fn reset_peaks(&self) {
        self.heaps.reset_peak();
        self.claimed.reset_peak();
        self.add_direct(0);
    }

    pub fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, bytes: u64) {
        self.limit.store(bytes, Relaxed);
    }

    pub fn room_under_limit(&self) -> u64 {
        self.limit().saturating_sub(self.reserved() + self.promised.load(SeqCst))
    }

    pub fn add_heap_memory(&self, bytes: u64) {
        self.heaps.add(bytes);
        self.heaps.note(self.reserved());
    }

    pub fn subtract_heap_memory(&self, bytes: u64) {
        self.heaps.subtract(bytes);
    }

    pub fn add_claim(&self, bytes: u64) {
        self.claimed.add(bytes);
        self.claimed.note(self.claimed.now() + self.direct.load(Relaxed));
    }

    pub fn subtract_claim(&self, bytes: u64) {
        self.claimed.subtract(bytes);
    }

    #[inline]
    pub fn add_direct(&self, bytes: u64) {
        let direct = self.direct.fetch_add(bytes, Relaxed) + bytes;
        self.heaps.note(self.heaps.now() + direct);
        self.claimed.note(self.claimed.now() + direct);
    }

    #[inline]
    pub fn subtract_direct(&self, bytes: u64) {
        self.direct.fetch_sub(bytes, Relaxed);
    }
}

/// Runs `allocate`, which takes `size` bytes at `location` from the driver and counts them, if the limit allows.
#[inline(always)]
pub(crate) fn admit<T>(location: Location, size: u64, allocate: impl FnOnce() -> Result<T>) -> Result<T> {
    let limited = at(location).filter(|ledger| ledger.limit() != u64::MAX);
    if let Some(ledger) = limited {
        let fits = |all: &u64| all.saturating_add(ledger.reserved()) <= ledger.limit();
        let admitted =
            ledger.promised.fetch_update(SeqCst, SeqCst, |promised| promised.checked_add(size).filter(fits));
        admitted.map_err(|_| Error::out_of_memory("the limit is reached"))?;
    }
    let outcome = allocate();
    limited.inspect(|ledger| _ = ledger.promised.fetch_sub(size, SeqCst));
    outcome
}
