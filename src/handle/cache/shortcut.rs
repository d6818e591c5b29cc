//! What a hit in the everyday allocator needs to know, in one place, so that it follows no pointers.
//!
//! It only ever says yes or no. After a no, the general path asks again and finds out why.

use crate::driver::{self, CUctx_st, CUstream_st};
use crate::handle::common::Raw;
use crate::handle::{PoolHandle, Stream};

/// For a created stream that caches blocks of the library's pool.
pub(crate) struct Shortcut {
    stream: Raw<CUstream_st>,
    context: Raw<CUctx_st>,
    context_id: u64,
    pub pool: &'static PoolHandle,
}

impl Shortcut {
    /// Whether the context is the same one, this is no driver callback, and the stream is not capturing.
    /// No gate is needed: a capture that begins after this look comes after the allocation or the release.
    #[inline(always)]
    pub fn is_clear(&self) -> bool {
        let (mut id, mut status) = (0, 0);
        // SAFETY: the driver answers for a destroyed context too. While that lives, so does a stream with a cache.
        unsafe {
            driver::cuCtxGetId(self.context.0, &mut id).is_ok()
                && id == self.context_id
                && driver::cuStreamIsCapturing(self.stream.0, &mut status).is_ok()
                && status == driver::CU_STREAM_CAPTURE_STATUS_NONE
        }
    }
}

impl Stream {
    /// Lets later allocations on this bound stream from `pool`, the library's own, take the shortcut.
    pub(crate) fn open_shortcut(&self, pool: &'static PoolHandle) {
        if self.cache.shortcut.get().is_none()
            && !self.is_default()
            && self.caches(&pool.0)
            && let Ok(context) = self.context().raw()
        {
            let context_id = self.context().0.id;
            self.cache.shortcut.get_or_init(|| Shortcut {
                stream: self.raw,
                context: Raw(context),
                context_id,
                pool,
            });
        }
    }
}
