//! Letting go of a device.

use crate::core::context::ContextHandle;
use crate::core::device::check_device;
use crate::memory::{cache, flush};
use crate::runtime::diagnostics::notes;
use crate::runtime::table;
use crate::{Error, Result};

/// For a program that is done with `device`: waits for its work and for releases, gives its idle memory back, and
/// lets go of its primary context. The driver destroys that unless other code retains it, and handles of the context
/// and of its default streams are then lost, as after a reset. A later call that needs the context retains it anew.
///
/// # Errors
/// [`Status::INVALID_ARGUMENT`](crate::Status::INVALID_ARGUMENT) while any other handle holds the context.
///
/// # Safety
/// No other thread uses the device through the library meanwhile.
pub unsafe fn release_primary_context(device: i32) -> Result<()> {
    check_device(device)?;
    let Some(context) = ContextHandle::retained_primary(device) else { return Ok(()) };
    if !context.0.is_dead()? {
        context.synchronize()?;
        flush(None)?;
        let mut live = table::slots().filter(|slot| slot.counts_as_live() && !slot.is_permanent());
        if let Some(holder) = live.find(|slot| slot.is_seen_to_hold(context.as_ref().slot())) {
            return Err(Error::invalid(format!("{} still holds the context", notes::name(holder))));
        }
        // The first trim fences the streams' memory, and the second finds those fences done.
        cache::trim(device).and_then(|()| context.synchronize()).and_then(|()| flush(None))?;
        cache::trim(device).and_then(|()| flush(None))?;
    }
    // SAFETY: the caller's promise, and the background has nothing left to do.
    unsafe { ContextHandle::forget_primary(device) }
}
