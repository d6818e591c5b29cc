//! Finds a buffer by its address.

use super::{Buffer, DevicePtrHandle};
use crate::Kind;
use crate::runtime::table;

impl DevicePtrHandle {
    /// Looks through every handle for the buffer of ours that contains `address`.
    pub(crate) fn search(address: u64) -> Option<DevicePtrHandle> {
        let buffers = table::slots().filter(|slot| slot.kind() == Some(Kind::DEVICE_PTR));
        buffers.filter_map(table::Slot::look).find_map(|look| {
            let buffer = look.downcast_ref::<Buffer>()?;
            // A buffer whose address no one has had may still be on its way to its first caller.
            let is_it = buffer.tally.is_some()
                && (buffer.exposure.is_known() || look.slot().was_seen())
                && address.wrapping_sub(buffer.address) < buffer.size as u64;
            is_it.then(|| look.slot().pin()?.downcast().ok())?.map(DevicePtrHandle)
        })
    }
}
