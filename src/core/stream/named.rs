//! Streams as the CUDA runtime names them, for callers who never see a handle. A default stream is that of a device's
//! primary context. Nothing says when another stream will be destroyed, so it gets no keep-alive.

use std::cell::Cell;

use super::{BoundStream, LEGACY, PER_THREAD, Stream};
use crate::core::context::ContextHandle;
use crate::core::device::device_index;
use crate::driver::CUstream;
use crate::runtime::table::Slot;
use crate::{Kind, Result};

const PLACES: usize = 64;

thread_local! {
    /// The created streams that this thread has named. A slot may have another occupant by now.
    static RECENT: [Cell<Option<&'static Slot>>; PLACES] = const { [const { Cell::new(None) }; PLACES] };
}

/// Addresses are aligned, so their low bits would not do: this is Fibonacci hashing.
#[inline(always)]
fn place_of(raw: CUstream) -> usize {
    raw.addr().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - PLACES.ilog2())
}

impl BoundStream {
    /// # Safety
    /// `raw` is a stream, which outlasts the frees that name it or that follow its work.
    pub(crate) unsafe fn named(device: i32, raw: CUstream) -> Result<BoundStream> {
        if raw.addr() <= PER_THREAD {
            return BoundStream::default_of(
                raw.addr().max(LEGACY),
                &ContextHandle::primary_uncounted(device)?,
            );
        }
        // SAFETY: the caller's promise.
        if let Some(stream) = unsafe { BoundStream::named_again(device, raw) } {
            return Ok(stream);
        }
        // SAFETY: the caller's promise.
        let stream = unsafe { BoundStream::find(raw) }?;
        RECENT.with(|recent| recent[place_of(raw)].set(Some(stream.as_ref().slot())));
        Ok(stream)
    }

    /// `named`, for a stream that has been named lately, is alive, and is not capturing. It asks the driver only what
    /// that always answers at once (`full_stream` and `looking_held_up` in the probe), and leaves errors to `named`.
    ///
    /// # Safety
    /// As for `named`.
    #[inline(always)]
    pub(crate) unsafe fn named_again(device: i32, raw: CUstream) -> Option<BoundStream> {
        if raw.addr() <= PER_THREAD {
            return BoundStream::default_again(device, raw.addr().max(LEGACY));
        }
        let slot = RECENT.with(|recent| recent[place_of(raw)].get())?;
        if slot.kind() != Some(Kind::STREAM) {
            return None;
        }
        let known = slot.pin()?.downcast::<Stream>().ok()?;
        let is_it = known.raw.0 == raw && known.steady_at_once()?.surely_clear()?.has_its_id().ok()?;
        is_it.then_some(BoundStream(known))
    }

    #[inline]
    fn default_again(device: i32, which: usize) -> Option<BoundStream> {
        device_index(device).ok()?;
        let context = ContextHandle::retained_primary(device)?;
        let stream = &context.0.default_streams[which - LEGACY].get()?.0;
        // The driver creates a thread's own stream at its first use, and a full queue holds a creation up.
        let is_clear =
            stream.has_allocated_here() && context.0.is_surely_alive() && stream.is_surely_not_capturing();
        is_clear.then(|| BoundStream(stream.clone()))
    }
}
