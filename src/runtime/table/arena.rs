//! Where slots come from. They are never freed, so a stale handle always leads to a valid slot.

use std::cell::Cell;
use std::sync::{Mutex, OnceLock};

use super::slot::Slot;
use crate::runtime::lock;
use crate::{Error, Result, Status};

pub(super) const INDEX_BITS: u32 = 24;
pub(crate) const MAX_SLOTS: usize = 1 << INDEX_BITS;
const CHUNK_SLOTS: usize = 4096;
/// Threads take and return this many slots at a time.
const BATCH: usize = 128;

static CHUNKS: [OnceLock<&[Slot; CHUNK_SLOTS]>; MAX_SLOTS / CHUNK_SLOTS] =
    [const { OnceLock::new() }; MAX_SLOTS / CHUNK_SLOTS];
static VACANT: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());

#[inline(always)]
pub(super) fn get(index: usize) -> Option<&'static Slot> {
    Some(&CHUNKS.get(index / CHUNK_SLOTS)?.get()?[index % CHUNK_SLOTS])
}

/// Every slot, occupied or not.
pub(crate) fn slots() -> impl Iterator<Item = &'static Slot> {
    CHUNKS.iter().map_while(OnceLock::get).flat_map(|chunk| chunk.iter())
}

/// A thread's own stack of vacant slots, which is never full.
pub(crate) struct VacantSlots {
    count: Cell<usize>,
    slots: [Cell<Option<&'static Slot>>; 2 * BATCH],
}

impl Default for VacantSlots {
    fn default() -> VacantSlots {
        VacantSlots { count: Cell::new(0), slots: [const { Cell::new(None) }; 2 * BATCH] }
    }
}

impl VacantSlots {
    #[inline(always)]
    pub(super) fn take(&self) -> Result<&'static Slot> {
        self.pop().map_or_else(|| self.take_batch(), Ok)
    }

    #[inline(always)]
    pub(super) fn give_back(&self, slot: &'static Slot) {
        let top = self.count.get() % self.slots.len();
        self.slots[top].set(Some(slot));
        self.count.set(top + 1);
        if top + 1 == self.slots.len() {
            self.give_back_batch();
        }
    }

    #[inline(always)]
    fn pop(&self) -> Option<&'static Slot> {
        let top = self.count.get().wrapping_sub(1);
        let slot = self.slots.get(top)?.get();
        self.count.set(top);
        slot
    }

    /// Keeps the slots that were used last, which are still in this processor's cache.
    #[cold]
    fn give_back_batch(&self) {
        let (older, newer) = self.slots.split_at(BATCH);
        lock(&VACANT).extend(older.iter().zip(newer).filter_map(|(older, newer)| older.replace(newer.get())));
        self.count.set(BATCH);
    }

    #[cold]
    fn take_batch(&self) -> Result<&'static Slot> {
        let mut vacant = lock(&VACANT);
        if vacant.is_empty() {
            vacant.extend(grow()?.iter().rev());
        }
        let first = vacant.len().saturating_sub(BATCH);
        vacant.drain(first..).for_each(|slot| self.give_back(slot));
        Ok(self.pop().expect("a batch is not empty"))
    }
}

fn grow() -> Result<&'static [Slot; CHUNK_SLOTS]> {
    let number = CHUNKS.partition_point(|chunk| chunk.get().is_some());
    let chunk = CHUNKS.get(number).ok_or_else(|| {
        Error::new(Status::TOO_MANY_HANDLES, format!("the limit of {MAX_SLOTS} live handles is reached"))
    })?;
    let mut slots = Vec::new();
    slots.try_reserve_exact(CHUNK_SLOTS).map_err(|_| Error::new(Status::SYSTEM, "out of host memory"))?;
    slots.extend((0..CHUNK_SLOTS).map(|offset| Slot::new((number * CHUNK_SLOTS + offset) as u32)));
    Ok(chunk.get_or_init(|| (&*slots.leak()).try_into().expect("the chunk is full")))
}
