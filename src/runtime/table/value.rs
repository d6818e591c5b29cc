//! Handles as C sees them: a tag, a slot's index and a generation, checked at every use.

use super::counts::Refusal;
use super::{AnyHandle, Slot, arena};
use crate::os::process;
use crate::runtime::release::By;
use crate::{Error, Kind, Result, Status};

/// The top byte. No address in user space has it, so no garbage collector takes a handle for a pointer.
const TAG: u64 = 0xC5;
const TAG_SHIFT: u32 = 32 + arena::INDEX_BITS;

/// Scrambles the generations of this copy of the library, so that another copy finds our handles stale. It is a
/// Fibonacci hash of an address that each copy has to itself.
#[inline(always)]
fn copy_key() -> u32 {
    static OWN: u8 = 0;
    ((&raw const OWN as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

#[inline]
fn encode(slot: &Slot, generation: u32) -> u64 {
    TAG << TAG_SHIFT | u64::from(slot.index) << 32 | u64::from(generation ^ copy_key())
}

#[inline(always)]
fn decode(value: u64) -> Result<(&'static Slot, u32)> {
    let slot = (value >> TAG_SHIFT == TAG).then(|| arena::get((value >> 32) as usize % arena::MAX_SLOTS));
    slot.flatten().map(|slot| (slot, value as u32 ^ copy_key())).ok_or_else(|| not_a_handle(value))
}

#[cold]
fn not_a_handle(value: u64) -> Error {
    let cause = match value {
        0 => "a handle is NULL".into(),
        crate::kind::CUH_CLOSED_HANDLE => "a handle is closed".into(),
        _ => format!("{value:#x} is not a handle"),
    };
    Error::new(Status::INVALID_HANDLE, cause)
}

#[cold]
fn refused(value: u64, refusal: Refusal) -> Error {
    match refusal {
        Refusal::Stale => Error::new(
            Status::INVALID_HANDLE,
            format!("handle {value:#x} was already released, or is from another copy of the library"),
        ),
        Refusal::Overflow => Error::new(Status::TOO_MANY_HANDLES, "the handle has too many references"),
    }
}

/// A reference of our own to the resource, which a racing release cannot take away.
#[inline(always)]
pub(crate) fn lookup(value: u64) -> Result<AnyHandle> {
    let (slot, generation) = decode(value)?;
    // Checked before as well, so that a stale value does not pin a stranger and end up releasing it.
    let pinned = slot.counts.is_held(generation).then(|| slot.pin()).flatten();
    pinned.filter(|_| slot.counts.is_held(generation)).ok_or_else(|| refused(value, Refusal::Stale))
}

/// The resource's `Lifecycle::shown`. For the reason of a `None`, look the handle up.
#[inline(always)]
pub(crate) fn see(value: u64, kind: Kind) -> Option<u64> {
    let (slot, generation) = decode(value).ok()?;
    slot.see(generation, kind)
}

#[inline(always)]
pub(crate) fn retain(value: u64) -> Result<()> {
    let (slot, generation) = decode(value)?;
    slot.counts.retain(generation).map_err(|refusal| refused(value, refusal))
}

#[inline(always)]
pub(crate) fn release(value: u64) -> Result<()> {
    let (slot, generation) = decode(value)?;
    if slot.counts.release(generation).map_err(|refusal| refused(value, refusal))? {
        release_last(AnyHandle(slot));
    }
    Ok(())
}

#[inline(always)]
fn release_last(handle: AnyHandle) {
    #[cold]
    fn let_go_of_keep_alives(permanent: AnyHandle) {
        if let Some(ownership) = permanent.resource().ownership().filter(|_| !process::is_forked()) {
            ownership.clear();
        }
    }
    if handle.is_permanent() {
        let_go_of_keep_alives(handle);
    } else {
        handle.release(By::Caller);
    }
}

impl AnyHandle {
    /// Turns this reference into one of C's.
    pub(crate) fn publish(self) -> Result<u64> {
        self.count_as_live();
        let (generation, taken) = self.0.counts.publish().map_err(|refusal| refused(0, refusal))?;
        let value = encode(self.0, generation);
        if taken {
            std::mem::forget(self);
        }
        Ok(value)
    }

    /// `publish` for the fast paths.
    ///
    /// # Safety
    /// The resource was just made, and no other thread can publish it.
    #[inline]
    pub(crate) unsafe fn publish_new(self) -> u64 {
        let slot = std::mem::ManuallyDrop::new(self).0;
        encode(slot, slot.counts.publish_new())
    }
}
