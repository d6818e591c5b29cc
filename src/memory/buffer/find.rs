//! Finds a buffer by its address.

use super::{Buffer, DevicePtrHandle};
use crate::Kind;
use crate::runtime::table::{self, Shared};

impl DevicePtrHandle {
    /// Looks through every handle for the buffer of ours that contains `address`.
    pub(crate) fn search(address: u64) -> Option<DevicePtrHandle> {
        // A buffer whose address no one has had may still be on its way to its first caller.
        let is_it = |buffer: &Shared<Buffer>| {
            buffer.tally.is_some()
                && (buffer.exposure.is_known() || buffer.as_any().slot().was_seen())
                && address.wrapping_sub(buffer.address) < buffer.size as u64
        };
        let buffers = table::slots().filter(|slot| slot.kind() == Some(Kind::DEVICE_PTR));
        // Our look may turn out to be a buffer's last reference.
        crate::runtime::release::only_queue(|| {
            buffers.filter_map(|slot| slot.pin()?.downcast().ok()).find(is_it).map(DevicePtrHandle)
        })
    }
}
