//! What allocating and releasing on a stream usually need to know, in one place, so that they follow no pointers.
//!
//! It only ever says yes or no. After a no, the general path asks again and finds out why.

use crate::core::declare::Raw;
use crate::core::stream::Stream;
use crate::driver::{self, CUctx_st};

/// For a created stream that lives as long as its handle.
pub(crate) struct Shortcut {
    context: Raw<CUctx_st>,
    context_id: u64,
    pub device: i32,
}

impl Shortcut {
    /// Whether the context is the same one, this is no driver callback, and `stream`, whose shortcut this is, is
    /// not capturing. A cache hit needs no gate: a capture that begins after this look comes after the allocation
    /// or the release.
    #[inline(always)]
    pub fn is_clear(&self, stream: &Stream) -> bool {
        let (mut id, mut status) = (0, driver::CU_STREAM_CAPTURE_STATUS_NONE);
        // SAFETY: the driver answers for a destroyed context too. While that lives, so does the stream.
        unsafe {
            driver::cuCtxGetId(self.context.0, &mut id).is_ok()
                && id == self.context_id
                && (!stream.may_capture()
                    || driver::cuStreamIsCapturing(stream.raw.0, &mut status).is_ok()
                        && status == driver::CU_STREAM_CAPTURE_STATUS_NONE)
        }
    }

    /// Whether a released block may go to the cache of `stream`. Only a capture speaks against that: pool memory
    /// survives a reset, after which the cache gives nothing out and is emptied as any other.
    #[inline(always)]
    pub fn can_cache(&self, stream: &Stream) -> bool {
        !stream.may_capture() || self.is_clear(stream)
    }
}

impl Stream {
    /// Lets later allocations and releases on this bound stream take the shortcut, if it can have one.
    pub(crate) fn open_shortcut(&self) {
        if self.cache.shortcut.get().is_none()
            && !self.is_default()
            && self.is_assured()
            && let Ok(context) = self.context().raw()
        {
            let (context_id, device) = (self.context().0.id, self.context().device());
            self.cache.shortcut.get_or_init(|| Shortcut { context: Raw(context), context_id, device });
        }
    }
}
