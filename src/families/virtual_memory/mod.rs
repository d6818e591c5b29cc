//! Virtual memory: physical allocations, reserved addresses, mappings of the one into the other, and buffers
//! over mappings. None of these belongs to a context, and all outlive a reset.

mod buffer;
mod mapping;
mod physical;
mod reservation;

pub use mapping::MappingHandle;
pub(crate) use physical::Physical;
pub use physical::{PhysicalMemoryHandle, PhysicalMemoryOptions, virtual_memory_granularity};
pub use reservation::ReservationHandle;

use crate::{Error, Result};

/// Rounds a size, which must not be 0, up to whole granules.
fn round_up(size: usize, granularity: usize) -> Result<usize> {
    match size.checked_next_multiple_of(granularity) {
        Some(0) => Err(Error::invalid("the size is 0")),
        Some(rounded) => Ok(rounded),
        None => Err(Error::invalid(format!("{size} bytes overflow when rounded up to {granularity}"))),
    }
}
