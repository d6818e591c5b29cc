//! Ranges that are known to lie within a buffer, and how the driver must be given them.

use super::{Backing, Buffer, Origin};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    buffer: &'a Buffer,
    address: u64,
    size: usize,
}

impl Buffer {
    /// `size` bytes at `offset`, if they lie within the buffer.
    pub fn span(&self, offset: usize, size: usize) -> Result<Span<'_>> {
        if offset.checked_add(size).is_none_or(|end| end > self.size) {
            let whole = self.size;
            return Err(Error::invalid(format!(
                "{size} bytes at offset {offset} exceed a buffer of {whole}"
            )));
        }
        Ok(Span { buffer: self, address: self.address + offset as u64, size })
    }
}

impl<'a> Span<'a> {
    /// Its address, for a use that no submission will record.
    pub fn exposed(self) -> u64 {
        self.buffer.exposure.note_caller();
        self.address
    }

    /// `exposed`, for a copy that cannot be split. The driver crashes if that goes from a device's mapping into the
    /// host's.
    pub fn for_one_copy(self) -> Result<u64> {
        let range = self.address..self.address + self.size as u64;
        if self.backing().is_some_and(|backing| !backing.is_of_one_kind(range)) {
            return Err(Error::invalid("the range is partly on a device and partly on the host"));
        }
        Ok(self.exposed())
    }

    pub fn overlaps(self, other: Span<'_>) -> bool {
        self.address < other.address + other.size as u64 && other.address < self.address + self.size as u64
    }

    /// Calls `transfer` with the address, the offset and the size of each piece that the driver takes in one call.
    /// Only virtual memory has more than one.
    #[inline]
    pub fn in_pieces(self, mut transfer: impl FnMut(u64, usize, usize) -> Result<()>) -> Result<()> {
        let mut done = 0;
        while done < self.size {
            let address = self.address + done as u64;
            let reach = self.backing().map_or(usize::MAX, |backing| backing.reach_from(address));
            let piece = reach.min(self.size - done);
            transfer(address, done, piece)?;
            done += piece;
        }
        Ok(())
    }

    /// `in_pieces`, for a copy from a span that is as long. `copy` gets both addresses, and the size.
    pub fn in_pieces_from(
        self,
        source: Span<'_>,
        mut copy: impl FnMut(u64, u64, usize) -> Result<()>,
    ) -> Result<()> {
        self.in_pieces(|to, offset, size| {
            let part = Span { address: source.address + offset as u64, size, ..source };
            part.in_pieces(|from, offset, size| copy(to + offset as u64, from, size))
        })
    }

    fn backing(self) -> Option<&'a dyn Backing> {
        if let Origin::Backed(backing) = &self.buffer.whole().origin { Some(&**backing) } else { None }
    }
}
