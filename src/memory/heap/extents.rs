//! Sets of addresses, for the slow paths, which must find a range by its address too.

use std::ops::Range;

use rangemap::RangeSet;

pub(crate) fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

#[derive(Default, Clone)]
pub(crate) struct Extents {
    set: RangeSet<u64>,
    bytes: u64,
}

impl Extents {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.set.iter().cloned()
    }

    /// The whole range that `address` is in.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        self.set.get(&address).cloned()
    }

    pub fn covers(&self, range: &Range<u64>) -> bool {
        self.around(range.start).is_some_and(|around| range.end <= around.end)
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.set.overlaps(range)
    }

    /// `range` is not in the set yet.
    pub fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            debug_assert!(!self.set.overlaps(&range));
            self.bytes += length(&range);
            self.set.insert(range);
        }
    }

    /// All of `range` is in the set.
    pub fn remove(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            debug_assert!(self.covers(&range));
            self.bytes -= length(&range);
            self.set.remove(range);
        }
    }

    /// Takes `needed` bytes, and up to `wanted`, from the start of the smallest range that has them.
    pub fn take(&mut self, needed: u64, wanted: u64) -> Option<Range<u64>> {
        let fit = self.iter().filter(|range| length(range) >= needed).min_by_key(length)?;
        let taken = fit.start..fit.start + wanted.min(length(&fit));
        self.remove(taken.clone());
        Some(taken)
    }
}

impl Extend<Range<u64>> for Extents {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|range| self.insert(range));
    }
}
