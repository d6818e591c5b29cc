//! Finds an allocation by its address, mostly within one cache line and with no search.

use crate::core::uses::StreamOnThread;
use crate::memory::buffer::DevicePtrHandle;
use crate::runtime::Lock;

/// Each bucket has the buffers that start in 64 KiB of addresses. Streams borrow spans at least that long, so
/// threads on different streams seldom meet.
const BUCKET_BITS: u32 = 16;
const BUCKETS: usize = 1 << 16;
/// As many as fit into the cache line.
const PLACES: usize = 5;
/// The tag of a place that has no buffer.
const VACANT: u8 = 0;

pub(super) struct Allocation {
    pub address: u64,
    pub buffer: DevicePtrHandle,
    /// The streams whose work the free must follow, besides the deallocation stream. Boxed, since few have any.
    #[allow(clippy::box_collection)]
    pub shared_with: Option<Box<Vec<StreamOnThread>>>,
}

impl Allocation {
    pub fn new(address: u64, buffer: DevicePtrHandle) -> Allocation {
        Allocation { address, buffer, shared_with: None }
    }
}

/// An empty one is all zeros, so the table takes no room in the library's file.
struct Bucket {
    /// The tag of each place's address. No two buffers have the same.
    tags: [u8; PLACES],
    places: [Option<DevicePtrHandle>; PLACES],
    /// Those that are shared, found no place, or found their tag taken.
    #[allow(clippy::box_collection)]
    others: Option<Box<Vec<Allocation>>>,
    /// Whether there are any, which saves a look at another cache line.
    has_others: bool,
}

/// Buckets that shared a line would make threads take it from each other, however far apart their memory is.
#[repr(align(64))]
struct CacheLine(Lock<Bucket>);

const _: () = assert!(size_of::<CacheLine>() == align_of::<CacheLine>());

#[inline(always)]
fn bucket_of(address: u64) -> &'static Lock<Bucket> {
    static TABLE: [CacheLine; BUCKETS] = [const { CacheLine(Lock::new(Bucket::new())) }; BUCKETS];
    &TABLE[((address >> BUCKET_BITS) + (address >> 32)) as usize % BUCKETS].0
}

/// Tells apart the heap's blocks within 64 KiB, and is never `VACANT`.
#[inline(always)]
fn tag_of(address: u64) -> u8 {
    (address >> 9) as u8 | 0x80
}

/// Returns the allocation that had the address, for the caller to drop outside the lock.
#[inline(always)]
pub(super) fn insert(allocation: Allocation) -> Option<Allocation> {
    let bucket = &mut *bucket_of(allocation.address).lock();
    let replaced = bucket.take(allocation.address);
    bucket.put(allocation);
    replaced
}

#[inline(always)]
pub(super) fn remove(address: u64) -> Option<Allocation> {
    bucket_of(address).lock().take(address)
}

pub(super) fn with_allocation<T>(address: u64, look: impl FnOnce(&mut Allocation) -> T) -> Option<T> {
    let bucket = &mut *bucket_of(address).lock();
    let mut allocation = bucket.take(address)?;
    let seen = look(&mut allocation);
    bucket.put(allocation);
    Some(seen)
}

impl Bucket {
    const fn new() -> Bucket {
        Bucket { tags: [VACANT; PLACES], places: [const { None }; PLACES], others: None, has_others: false }
    }

    /// The first place with that tag. All are compared at once: no processor could predict where a search would end.
    #[inline(always)]
    fn place_of(&self, tag: u8) -> Option<usize> {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let [a, b, c, d, e] = self.tags;
        let differences = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]) ^ (ONES * u64::from(tag));
        // The lowest byte that is 0 is the first to borrow.
        let borrows = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        Some(borrows.trailing_zeros() as usize / 8).filter(|place| *place < PLACES)
    }

    #[inline(always)]
    fn take(&mut self, address: u64) -> Option<Allocation> {
        if let Some(place) = self.place_of(tag_of(address))
            && let Some(buffer) = self.places[place].take_if(|buffer| buffer.0.starts_at(address))
        {
            self.tags[place] = VACANT;
            return Some(Allocation::new(address, buffer));
        }
        if self.has_others { self.take_other(address) } else { None }
    }

    #[inline(always)]
    fn take_other(&mut self, address: u64) -> Option<Allocation> {
        let others = self.others.get_or_insert_default();
        let taken = others.swap_remove(others.iter().rposition(|known| known.address == address)?);
        self.has_others = !others.is_empty();
        Some(taken)
    }

    #[inline(always)]
    fn put(&mut self, Allocation { address, buffer, shared_with }: Allocation) {
        match (self.place_of(VACANT), self.place_of(tag_of(address)), shared_with) {
            (Some(place), None, None) => {
                self.tags[place] = tag_of(address);
                // It was `None`, and dropping that would cost a call.
                std::mem::forget(self.places[place].replace(buffer));
            }
            (.., shared_with) => {
                self.others.get_or_insert_default().push(Allocation { address, buffer, shared_with });
                self.has_others = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::{Allocation, BUCKET_BITS, bucket_of, insert, remove, with_allocation};
    use crate::DevicePtrHandle;

    fn contents(allocation: &Allocation) -> (u64, DevicePtrHandle, bool) {
        (allocation.address, allocation.buffer.clone(), allocation.shared_with.is_some())
    }

    #[test]
    fn random_steps_in_one_bucket_give_the_same_answers_as_in_a_plain_map() {
        // Neighbours by 256 bytes have the same tag, and so do the addresses that wrap around to this bucket.
        let (first, wrap) = (1 << 40, (2 << 32) - (1 << BUCKET_BITS));
        assert!(std::ptr::eq(bucket_of(first), bucket_of(first + wrap)));
        for seed in 0..40 {
            let (mut rng, mut plain) = (fastrand::Rng::with_seed(seed), HashMap::new());
            let spread = 1 << rng.u32(..=8);
            for _ in 0..2000 {
                let address = first + 256 * rng.u64(..spread) + wrap * rng.u64(..2);
                let (found, expected) = match rng.u8(..8) {
                    0..3 => {
                        // SAFETY: nothing uses the memory.
                        let buffer = unsafe { DevicePtrHandle::borrow(address, 1, None) }.unwrap();
                        let new = Allocation::new(address, buffer);
                        let expected = plain.insert(address, contents(&new));
                        (insert(new).as_ref().map(contents), expected)
                    }
                    3..6 => (remove(address).as_ref().map(contents), plain.remove(&address)),
                    6 => (with_allocation(address, |known| contents(known)), plain.get(&address).cloned()),
                    _ => {
                        with_allocation(address, |known| known.shared_with = Some(Box::default()));
                        plain.entry(address).and_modify(|known| known.2 = true);
                        continue;
                    }
                };
                assert_eq!(found, expected, "seed {seed}");
            }
            for (address, expected) in plain {
                assert_eq!(remove(address).as_ref().map(contents), Some(expected));
            }
        }
    }
}
