//! Where slots come from. They are never freed, so a stale handle always leads to a valid slot.

use std::sync::{Mutex, OnceLock};

use super::slot::Slot;
use crate::runtime::lock;
use crate::runtime::thread::Local;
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

#[inline(always)]
pub(super) fn take(local: &Local) -> Result<&'static Slot> {
    let slot = local.vacant_slots.borrow_mut().pop();
    slot.map_or_else(|| take_batch(local), Ok)
}

#[inline(always)]
pub(super) fn give_back(local: &Local, slot: &'static Slot) {
    let mut mine = local.vacant_slots.borrow_mut();
    mine.push(slot);
    if mine.len() == 2 * BATCH {
        give_back_batch(&mut mine);
    }
}

#[cold]
fn give_back_batch(mine: &mut Vec<&'static Slot>) {
    lock(&VACANT).extend(mine.drain(..BATCH));
}

#[cold]
fn take_batch(local: &Local) -> Result<&'static Slot> {
    let mut vacant = lock(&VACANT);
    if vacant.is_empty() {
        vacant.extend(grow()?.iter().rev());
    }
    let mut mine = local.vacant_slots.borrow_mut();
    mine.reserve(2 * BATCH);
    let first = vacant.len().saturating_sub(BATCH);
    mine.extend(vacant.drain(first..));
    Ok(mine.pop().expect("a batch is not empty"))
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
