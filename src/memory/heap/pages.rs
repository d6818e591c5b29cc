//! Pages: what backs a heap with virtual memory. It reserves far more addresses than the device has memory, so when
//! memory is short, the idle pages in its holes can be given up for new ones where they are needed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::extents::{Extents, length};
use super::paging::{Page, Paging};
use crate::core::context::Context;
use crate::core::device::device_total_memory;
use crate::memory::access::Access;
use crate::memory::ledger;
use crate::runtime::diagnostics::log;
use crate::runtime::lock;
use crate::{Error, Result, Status, driver};

/// A page takes as long to make whatever its size, and only a whole one can be given up. So pages are large on a
/// roomy device and small on a tight one: about this many fill it.
const PAGES_TO_FILL_A_DEVICE: u64 = 2048;
const LARGEST_PAGE: u64 = 32 << 20;

pub(super) struct Pages {
    paging: Paging,
    reservations: Vec<Range<u64>>,
    /// Reserved addresses that have no page.
    holes: Extents,
    mapped: BTreeMap<u64, Page>,
    bytes: u64,
}

/// Free bytes of the requester's own, which need only be continued.
#[derive(Clone, Copy, Default)]
pub(super) struct Tail {
    pub end: u64,
    pub bytes: u64,
}

/// A new range: all or part of a hole, and the idle memory on either side of it.
struct Plot {
    range: Range<u64>,
    hole: Range<u64>,
}

impl Plot {
    fn missing(&self) -> Range<u64> {
        self.hole.start..self.range.end.clamp(self.hole.start, self.hole.end)
    }

    fn idle_parts(&self) -> [Range<u64>; 2] {
        [self.range.start..self.range.end.min(self.hole.start), self.hole.end..self.range.end]
    }
}

impl Pages {
    pub fn new(paging: Paging) -> Pages {
        Pages {
            paging,
            reservations: Vec::new(),
            holes: Extents::default(),
            mapped: BTreeMap::new(),
            bytes: 0,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn mapped(&self) -> impl Iterator<Item = Range<u64>> {
        self.mapped.iter().map(|(start, page)| *start..start + page.size)
    }

    pub fn set_access(&self, peer: i32, access: Access) -> Result<()> {
        self.paging.set_access(peer, access, self.mapped())
    }

    /// A range that has `size` bytes, or makes that many together with `tail`. The rest of its last page goes to
    /// `idle`. After a failure, no more memory is mapped than before.
    pub fn grow(
        &mut self,
        idle: &Mutex<Extents>,
        size: u64,
        tail: Tail,
        context: &Context,
    ) -> Result<Range<u64>> {
        let room = ledger::room(context)?;
        if size > room.saturating_add(self.bytes) {
            return Err(no_room());
        }
        let plot = match self.claim_plot(idle, size, tail) {
            Some(plot) => plot,
            None => {
                self.reserve(size)?;
                self.claim_plot(idle, size, tail).expect("the new addresses suffice")
            }
        };
        let (missing, mut end) = (plot.missing(), plot.hole.start);
        let outcome = self.fill(&missing, &mut end, plot.hole.end, idle, room);
        match outcome {
            Ok(()) => lock(idle).insert(missing.end..end),
            Err(_) => {
                lock(idle).extend(plot.idle_parts().into_iter().chain(std::iter::once(missing.start..end)));
                self.release(idle, end - missing.start)
                    .unwrap_or_else(|error| log::failure("pages stay mapped", &error));
            }
        }
        outcome.map(|()| plot.range)
    }

    /// Gives up idle pages until they make `bytes`, or there are no more.
    pub fn release(&mut self, idle: &Mutex<Extents>, bytes: u64) -> Result<()> {
        let (goal, candidates) = (self.bytes.saturating_sub(bytes), self.idle_pages(&lock(idle)));
        for range in candidates {
            if self.bytes <= goal {
                break;
            }
            // Another thread may have borrowed it since.
            if Some(lock(idle))
                .filter(|idle| idle.covers(&range))
                .map(|mut idle| idle.remove(range.clone()))
                .is_none()
            {
                continue;
            }
            // SAFETY: it is a whole mapping, and idle memory has no work pending.
            unsafe { self.paging.unmap(range.start, length(&range)) }
                .inspect_err(|_| lock(idle).insert(range.clone()))?;
            let page = self.mapped.remove(&range.start).expect("it was mapped");
            // SAFETY: it was mapped only there.
            unsafe { self.paging.release(page) };
            self.bytes -= page.size;
            self.holes.insert(range);
        }
        Ok(())
    }

    /// Gives the addresses back too, if no page is left.
    pub fn release_addresses(&mut self) -> Result<()> {
        while let Some(range) = self.reservations.last().filter(|_| self.mapped.is_empty()) {
            // SAFETY: it is a whole reservation of ours, with nothing mapped.
            unsafe { driver::cuMemAddressFree(range.start, length(range) as usize) }?;
            self.holes.remove(range.start..range.end - self.paging.granule);
            self.reservations.pop();
        }
        Ok(())
    }

    /// The pages that lie wholly in `idle`. Those of short ranges come first, since long ones may yet be of use.
    pub fn idle_pages(&self, idle: &Extents) -> Vec<Range<u64>> {
        let mut ranges: Vec<_> = idle.iter().filter(|range| length(range) >= self.paging.granule).collect();
        ranges.sort_by_key(length);
        let within = |range: Range<u64>| {
            let pages = self.mapped.range(range.clone()).rev().map(|(start, page)| *start..start + page.size);
            pages.filter(move |page| page.end <= range.end)
        };
        ranges.into_iter().flat_map(within).collect()
    }

    /// Chooses the plot that needs the least new memory, and takes its idle parts.
    fn claim_plot(&self, idle: &Mutex<Extents>, size: u64, tail: Tail) -> Option<Plot> {
        let mut idle = lock(idle);
        let plots = self.holes.iter().filter_map(|hole| {
            let start = idle.around(hole.start - 1).map_or(hole.start, |before| before.start);
            let limit = idle.around(hole.end).map_or(hole.end, |after| after.end);
            let end = start + size - if start == tail.end && tail.bytes < size { tail.bytes } else { 0 };
            (end <= limit).then_some(Plot { range: start..end, hole })
        });
        let plot = plots.min_by_key(|plot| (length(&plot.missing()), length(&plot.hole)))?;
        plot.idle_parts().into_iter().for_each(|part| idle.remove(part));
        Some(plot)
    }

    fn reserve(&mut self, size: u64) -> Result<()> {
        let granule = self.paging.granule;
        let needed = size.next_multiple_of(granule) + granule;
        let ample =
            (2 * device_total_memory(self.paging.device)? as u64).next_multiple_of(granule).max(needed);
        let range = self.paging.reserve(ample).or_else(|error| match error.status() {
            Status::OUT_OF_MEMORY => self.paging.reserve(needed.max(LARGEST_PAGE + granule)),
            _ => Err(error),
        })?;
        // The gap keeps a page from spanning two reservations.
        self.holes.insert(range.start..range.end - granule);
        self.reservations.push(range);
        Ok(())
    }

    /// Maps pages from `end` on until they cover `missing`, and not beyond `limit`.
    fn fill(
        &mut self,
        missing: &Range<u64>,
        end: &mut u64,
        limit: u64,
        idle: &Mutex<Extents>,
        room: u64,
    ) -> Result<()> {
        let granule = self.paging.granule;
        let (capacity, needed) = (self.bytes + room, length(missing).next_multiple_of(granule));
        if needed > room {
            if needed - room > self.idle_pages(&lock(idle)).iter().map(length).sum() {
                return Err(no_room());
            }
            self.release(idle, needed - room)?;
        }
        let mut usual =
            (1 << (capacity / PAGES_TO_FILL_A_DEVICE).max(1).ilog2()).min(LARGEST_PAGE).max(granule);
        while *end < missing.end {
            let size = usual.min(limit - *end).min(capacity.saturating_sub(self.bytes)) / granule * granule;
            match self.add_page(*end, size) {
                Ok(()) => *end += size,
                // The driver needs some memory for itself, and other code may have taken some since we asked.
                Err(error) if error.status() == Status::OUT_OF_MEMORY && usual > granule => usual = granule,
                Err(error) if error.status() == Status::OUT_OF_MEMORY => {
                    let before = self.bytes;
                    self.release(idle, granule)?;
                    (self.bytes < before).then_some(()).ok_or(error)?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn add_page(&mut self, address: u64, size: u64) -> Result<()> {
        let page = if size == 0 { Err(no_room()) } else { self.paging.add(address, size) }?;
        self.holes.remove(address..address + size);
        self.mapped.insert(address, page);
        self.bytes += size;
        Ok(())
    }
}

fn no_room() -> Error {
    Error::out_of_memory("the heap cannot grow")
}
