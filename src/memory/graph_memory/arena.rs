//! One capture's addresses, and the pages behind them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeMap;

use super::ancestors::Ancestors;
use crate::memory::heap::{Extents, Page, Paging, length};
use crate::memory::ledger;
use crate::{Result, driver};

/// Addresses cost nothing, and a buffer cannot span two reservations.
const SMALLEST_RESERVATION: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Arena {
    reservations: Vec<Range<u64>>,
    /// Each with the nodes that must come before its reuse.
    free: RangeMap<u64, Arc<[usize]>>,
    live: Extents,
    /// A granule each, by address. `None` stands for a shared page.
    pages: BTreeMap<u64, Option<Page>>,
}

impl Arena {
    pub fn has_buffers(&self) -> bool {
        self.live.bytes() > 0
    }

    pub fn own_bytes(&self) -> u64 {
        self.pages.values().flatten().map(|page| page.size).sum()
    }

    /// It uses that many of the shared pages, from the first on.
    pub fn shared_pages(&self) -> usize {
        self.pages.values().filter(|page| page.is_none()).count()
    }

    pub fn mapped(&self, granule: u64) -> impl Iterator<Item = Range<u64>> {
        self.pages.keys().map(move |start| *start..start + granule)
    }

    /// `size` bytes for work that comes after `ancestors`.
    pub fn allocate(&mut self, size: u64, ancestors: &Ancestors, paging: &Paging) -> Result<Range<u64>> {
        let mut usable = Extents::default();
        usable.extend(
            self.free.iter().filter(|(_, after)| ancestors.include(after)).map(|(range, _)| range.clone()),
        );
        let range = match usable.take(size, size) {
            Some(range) => range,
            None => self.reserve(size, paging).map(|start| start..start + size)?,
        };
        let granule = paging.granule;
        let addresses = (range.start / granule * granule..range.end).step_by(granule as usize);
        let missing: Vec<u64> = addresses.filter(|address| !self.pages.contains_key(address)).collect();
        for (done, address) in missing.iter().enumerate() {
            match paging.add(*address, granule) {
                Ok(page) => self.pages.insert(*address, Some(page)),
                Err(error) => {
                    return missing[..done]
                        .iter()
                        .try_for_each(|added| self.unmap(*added, paging))
                        .and(Err(error));
                }
            };
        }
        self.free.remove(range.clone());
        self.live.insert(range.clone());
        ledger::of(paging.device).add_claim(size);
        Ok(range)
    }

    fn reserve(&mut self, size: u64, paging: &Paging) -> Result<u64> {
        let so_far: u64 = self.reservations.iter().map(length).sum();
        let usable = size.next_multiple_of(paging.granule).max(so_far).max(SMALLEST_RESERVATION);
        // The gap keeps it apart from the next one.
        let range = paging.reserve(usable + paging.granule)?;
        self.free.insert(range.start..range.start + usable, Arc::default());
        self.reservations.push(range.clone());
        Ok(range.start)
    }

    /// Ends a buffer. With the nodes that use it, the capture can reuse it.
    pub fn free(&mut self, range: Range<u64>, after: Option<&[usize]>, device: i32) {
        ledger::of(device).subtract_claim(length(&range));
        self.live.remove(range.clone());
        after.inspect(|&after| self.free.insert(range, after.into()));
    }

    fn pages_with_no_buffer(&self, granule: u64) -> Vec<u64> {
        self.mapped(granule).filter(|page| !self.live.overlaps(page)).map(|page| page.start).collect()
    }

    /// Replaces its pages that have no buffer with the `shared` ones, or adds them to those. Its graph is not running.
    pub fn share(&mut self, shared: &mut Vec<Page>, paging: &Paging) -> Result<()> {
        self.free.clear();
        for (index, address) in self.pages_with_no_buffer(paging.granule).into_iter().enumerate() {
            let Some(own) = self.pages[&address] else { continue };
            match shared.get(index) {
                None => shared.push(own),
                // SAFETY: both pages are alive, the address is this arena's, and no work uses it now.
                Some(other) => unsafe {
                    paging.unmap(address, own.size)?;
                    paging.map(address, *other).or_else(|error| paging.map(address, own).and(Err(error)))?;
                    paging.release(own);
                },
            }
            self.pages.insert(address, None);
        }
        Ok(())
    }

    /// Gives up the pages that have no buffer, and the addresses if there is none at all. Its graph has gone.
    pub fn shrink(&mut self, paging: &Paging) -> Result<()> {
        self.pages_with_no_buffer(paging.granule)
            .into_iter()
            .try_for_each(|address| self.unmap(address, paging))?;
        while let Some(range) = self.reservations.last().filter(|_| self.pages.is_empty()) {
            // SAFETY: it is a whole reservation of ours, with nothing mapped.
            unsafe { driver::cuMemAddressFree(range.start, length(range) as usize) }?;
            self.reservations.pop();
        }
        Ok(())
    }

    fn unmap(&mut self, address: u64, paging: &Paging) -> Result<()> {
        // SAFETY: both callers have found that no work can use the page, and its own is mapped only there.
        unsafe {
            paging.unmap(address, paging.granule)?;
            self.pages.remove(&address).flatten().inspect(|own| paging.release(*own));
        }
        Ok(())
    }
}
