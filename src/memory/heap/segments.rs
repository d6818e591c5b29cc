//! Segments: whole allocations of the driver's, which a heap cuts up.
//!
//! A buffer must not span two, even if they are neighbours. So a heap knows each by a tinted address: the real one,
//! with two high bits that differ from its neighbours'.

use std::collections::BTreeMap;
use std::ops::Range;

use super::extents::{Extents, length};

const TINT_SHIFT: u32 = 60;

/// The driver's address for one of a heap's.
#[inline(always)]
pub(crate) fn untinted(address: u64) -> u64 {
    address & ((1 << TINT_SHIFT) - 1)
}

/// The tinted range of each segment, by its real address.
#[derive(Default)]
pub(crate) struct Segments(BTreeMap<u64, Range<u64>>);

impl Segments {
    pub fn add(&mut self, address: u64, size: u64) -> Range<u64> {
        let neighbours = [self.0.range(..address).next_back(), self.0.range(address..).next()];
        let is_taken =
            |tint: &u64| neighbours.iter().flatten().any(|(_, range)| range.start >> TINT_SHIFT == *tint);
        let start =
            address | (0..3).find(|tint| !is_taken(tint)).expect("it has two neighbours") << TINT_SHIFT;
        self.0.insert(address, start..start + size);
        start..start + size
    }

    pub fn is_whole(&self, range: &Range<u64>) -> bool {
        self.0.get(&untinted(range.start)) == Some(range)
    }

    /// Takes the whole segments out of `from`, and forgets them. Each is to be freed, or else to `restore`.
    pub fn take_whole(&mut self, from: &mut Extents) -> Vec<Range<u64>> {
        let whole: Vec<_> = from.iter().filter(|range| self.is_whole(range)).collect();
        for range in &whole {
            from.remove(range.clone());
            self.0.remove(&untinted(range.start));
        }
        whole
    }

    pub fn restore(&mut self, range: &Range<u64>) -> Range<u64> {
        self.add(untinted(range.start), length(range))
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.values().cloned()
    }
}
