//! Running out of memory: what happens between an allocation's first failure and its last.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use crate::core::context::{Context, context_on};
use crate::core::device::device_total_memory;
use crate::memory::buffer::Location;
use crate::memory::heap::Heap;
use crate::memory::pool::{PendingFrees, Pool, PoolHandle};
use crate::memory::{collectors, ledger, pinned, pooled, usage};
use crate::runtime::bytes::{self, Tally};
use crate::runtime::release::{self, hurry};
use crate::runtime::table::Shared;
use crate::runtime::unmeasured::UnmeasuredFree;
use crate::runtime::{Lock, registry};
use crate::{Error, Result, Status};

const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

static PATIENCE: Lock<Duration> = Lock::new(Duration::from_secs(10));

/// How long a call that has run out of memory waits for memory that is on its way back. The default is 10 s.
pub fn memory_patience() -> Duration {
    *PATIENCE.lock()
}

/// Sets the [`memory_patience`], for all threads. [`Duration::MAX`] means no limit.
pub fn set_memory_patience(patience: Duration) {
    *PATIENCE.lock() = patience;
}

/// What a call needs memory for.
#[derive(Clone, Copy)]
pub(crate) struct Need<'a> {
    pub device: i32,
    pub location: Location,
    /// 0 if it is not known.
    pub size: usize,
    pub context: Option<&'a Context>,
    /// The pool or the heap that it is to come from.
    pub pool: Option<&'a PoolHandle>,
    pub heap: Option<&'a Arc<Heap>>,
}

/// Memory that is not free yet, and will be without anyone's help.
#[derive(Clone, Copy, PartialEq, Default)]
struct Coming {
    /// After the work that it waits for.
    soon: u64,
    /// After a wait for a whole context.
    unfenced: u64,
    /// How many frees of unknown size are pending.
    unmeasured_frees: u64,
    /// Shows a change when one of those ends as another begins.
    ended_frees: u64,
}

impl<'a> Need<'a> {
    /// `size` bytes of memory at `location`, for `device`, which exists.
    pub fn on(device: i32, location: Location, size: usize) -> Need<'a> {
        Need { device, location, size, context: None, pool: None, heap: None }
    }

    pub fn in_context(context: &'a Context, location: Location, size: usize) -> Need<'a> {
        Need { context: Some(context), ..Need::on(context.device, location, size) }
    }

    /// Some memory of `device`.
    pub fn unsized_on(device: i32) -> Need<'a> {
        Need::on(device, Location::device_memory(device), 0)
    }

    /// Runs `attempt`, and while that runs out of memory, gets back what there is to get and runs it again.
    #[inline(always)]
    pub fn meet<T>(self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.status() == Status::OUT_OF_MEMORY => self.insist(error, &mut attempt),
            outcome => outcome,
        }
    }

    #[cold]
    fn insist<T>(self, mut error: Error, attempt: &mut dyn FnMut() -> Result<T>) -> Result<T> {
        let deadline = Instant::now().checked_add(memory_patience());
        let (mut search, _waiting) = (Search::new(self), release::waiting_caller());
        let (mut pause, mut tried_with, mut has_collected) = (SHORTEST_PAUSE, None, false);
        loop {
            // Counted before the attempt, so that memory which arrives meanwhile is seen by the one or the other.
            let coming = search.gather()?;
            let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            // It may be in vain, so it comes after all that is known to help.
            let last_resort = || (has_collected && search.unmeasured_frees_may_do(coming)).then_some(false);
            let wait = if is_late { None } else { search.worth_waiting_for(coming).or_else(last_resort) };
            // A failure can be slow, so it is not repeated while nothing changes.
            if tried_with.replace(coming) != Some(coming) || wait.is_none() {
                match attempt() {
                    Err(again) if again.status() == Status::OUT_OF_MEMORY => error = again,
                    outcome => return outcome,
                }
            }
            match wait {
                Some(needs_unfenced) => {
                    if needs_unfenced {
                        search.wait_for_contexts()?;
                    }
                    std::thread::sleep(pause);
                    pause = (2 * pause).min(LONGEST_PAUSE);
                }
                None if !std::mem::replace(&mut has_collected, true) => {
                    if collectors::run(self.location.device(), self.size) {
                        search = Search::new(self);
                        tried_with = None;
                    } else if coming.unmeasured_frees == 0 {
                        break;
                    }
                }
                None => break,
            }
        }
        // The driver leaves a pool with all that it could get for a request that it then refused.
        self.pool.map_or(Ok(()), |pool| pool.0.trim_own(0))?;
        Err(error.because(self.explanation()))
    }

    /// The error for a request that no memory could ever meet.
    pub fn failure(&self) -> Error {
        Error::out_of_memory(self.explanation())
    }

    fn free_memory(&self) -> Result<u64> {
        match self.context {
            Some(context) => ledger::free_memory(context),
            None => ledger::free_memory(&context_on(self.device)?.0),
        }
    }

    fn explanation(&self) -> String {
        let request = if self.size == 0 { "enough memory".into() } else { usage::amount(self.size as u64) };
        let free = ledger::at(self.location).and_then(|_| self.free_memory().ok());
        format!("cannot get {request} {}; {}", self.location, usage::summary(self.location.device(), free))
    }
}

/// The places that memory for one need can come from.
struct Search<'a> {
    need: Need<'a>,
    heaps: Vec<Arc<Heap>>,
    /// Each with its frees, once they have been looked at.
    pools: Vec<(Shared<Pool>, Option<PendingFrees>)>,
    context_waits: Vec<Arc<AtomicBool>>,
}

impl<'a> Search<'a> {
    fn new(need: Need<'a>) -> Search<'a> {
        let is_there = |location: Location| location.device() == need.location.device();
        let is_ours = |pool: &Pool| pool.ownership.is_owned() && !pool.sharing.is_imported();
        let is_asked = |pool: &Pool| need.pool.is_some_and(|asked| asked.0.number == pool.number);
        let pools = registry::all::<Pool>(None).into_iter();
        let pools = pools.filter(|pool| is_there(pool.location) && (is_ours(pool) || is_asked(pool)));
        let heaps = Heap::all(need.device).into_iter().filter(|heap| is_there(heap.location)).collect();
        Search { need, heaps, pools: pools.map(|pool| (pool, None)).collect(), context_waits: Vec::new() }
    }

    /// Makes free all that can be without a wait, and counts the rest.
    fn gather(&mut self) -> Result<Coming> {
        let device = self.need.location.device();
        hurry(None);
        if device < 0 {
            pinned::release_unused()?;
        } else {
            pooled::trim_allocation_nodes(device)?;
        }
        // In the order in which memory moves, so that none is missed.
        let mut coming = Coming::default();
        if !release::is_deferred() {
            (coming.soon, coming.unmeasured_frees) = usage::held_by_releases(device);
            coming.soon += bytes::total(device, Tally::AwaitingRelease);
            coming.unmeasured_frees += UnmeasuredFree::count_on(device);
            coming.ended_frees = UnmeasuredFree::ended();
        }
        for heap in &self.heaps {
            heap.gather(true);
            let census = heap.census();
            coming.soon += census.with_streams + census.fenced;
            coming.unfenced += census.unfenced;
            // A heap moves its own pages as it needs them.
            if !self.need.heap.is_some_and(|own| Arc::ptr_eq(own, heap)) {
                heap.release_idle(0)?;
            }
        }
        for (pool, frees) in &mut self.pools {
            let all_seen = frees.get_or_insert_with(|| PendingFrees::of(pool, true)).see_done()?;
            pool.trim_own(0)?;
            if all_seen {
                *frees = None;
            } else {
                coming.soon += pool.unused_bytes()?;
            }
        }
        Ok(coming)
    }

    /// If waiting could help, whether that takes the memory that has no fence too.
    fn worth_waiting_for(&self, coming: Coming) -> Option<bool> {
        let ledger = ledger::at(self.need.location);
        let room =
            ledger.and_then(|ledger| Some(self.need.free_memory().ok()?.min(ledger.room_under_limit())));
        let idle = self.idle();
        let could_do =
            |bytes: u64| bytes > 0 && room.is_none_or(|room| room + idle + bytes >= self.need.size as u64);
        let unfenced = if release::is_deferred() { 0 } else { coming.unfenced };
        if could_do(coming.soon) { Some(false) } else { could_do(coming.soon + unfenced).then_some(true) }
    }

    /// Whether they would be enough if they gave back all of the device's memory that the library has not reserved.
    fn unmeasured_frees_may_do(&self, coming: Coming) -> bool {
        let room = || {
            let ledger = ledger::at(self.need.location)?;
            let total = device_total_memory(self.need.device).ok()? as u64;
            Some(total.saturating_sub(ledger.reserved()).min(ledger.room_under_limit()))
        };
        let is_enough = |room| room + self.idle() + coming.soon + coming.unfenced >= self.need.size as u64;
        coming.unmeasured_frees > 0 && room().is_none_or(is_enough)
    }

    fn idle(&self) -> u64 {
        self.heaps.iter().map(|heap| heap.census().idle).sum()
    }

    fn wait_for_contexts(&mut self) -> Result<()> {
        self.context_waits.retain(|is_over| !is_over.load(Acquire));
        if self.context_waits.is_empty() {
            for heap in &self.heaps {
                self.context_waits.extend(heap.wait_for_unfenced(None)?);
            }
        }
        Ok(())
    }
}
