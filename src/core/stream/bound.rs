//! Streams that have a context. Other modules reach a `Stream` only through these.

use std::borrow::Cow;
use std::ops::Deref;
use std::ptr::from_ref;

use super::{LEGACY, Stream, StreamHandle};
use crate::core::context::ContextHandle;
use crate::runtime::registry;
use crate::runtime::table::Shared;
use crate::{Error, Result, Status, driver};

/// Any stream but an unbound default one.
#[derive(Clone)]
#[repr(transparent)]
pub(crate) struct BoundStream(pub Shared<Stream>);

impl Deref for BoundStream {
    type Target = StreamHandle;

    #[inline(always)]
    fn deref(&self) -> &StreamHandle {
        // SAFETY: both are transparent over the same type.
        unsafe { &*from_ref(self).cast() }
    }
}

impl PartialEq for BoundStream {
    #[inline(always)]
    fn eq(&self, other: &BoundStream) -> bool {
        **self == **other
    }
}

impl AsRef<crate::AnyHandle> for BoundStream {
    #[inline(always)]
    fn as_ref(&self) -> &crate::AnyHandle {
        self.0.as_any()
    }
}

impl From<BoundStream> for StreamHandle {
    fn from(stream: BoundStream) -> StreamHandle {
        StreamHandle(stream.0)
    }
}

impl BoundStream {
    pub fn legacy(context: &ContextHandle) -> Result<BoundStream> {
        BoundStream::default_of(LEGACY, context)
    }

    pub fn default_of(which: usize, context: &ContextHandle) -> Result<BoundStream> {
        StreamHandle::default_of(which, Some(context)).map(|stream| BoundStream(stream.0))
    }

    /// Those of every context.
    pub fn all() -> impl Iterator<Item = BoundStream> {
        registry::all::<Stream>(None).into_iter().filter(|stream| stream.context.is_some()).map(BoundStream)
    }
}

impl StreamHandle {
    /// This stream with a context, which is checked to be alive. Every use of a stream starts here.
    #[inline]
    pub(crate) fn bound(&self) -> Result<Cow<'_, BoundStream>> {
        match &self.0.context {
            // SAFETY: both are transparent over the same type.
            Some(context) => context.0.check().map(|()| Cow::Borrowed(unsafe { &*from_ref(self).cast() })),
            None => self.bind_to_current().map(Cow::Owned),
        }
    }

    /// `bound`, reusing this reference.
    #[inline(always)]
    pub(crate) fn into_bound(self) -> Result<BoundStream> {
        match &self.0.context {
            Some(context) => context.0.check().map(|()| BoundStream(self.0)),
            None => self.bind_to_current(),
        }
    }

    /// `bound`, for a stream that is only stored for now, which is fine in a host function too.
    pub(crate) fn bound_for_later(&self) -> Result<BoundStream> {
        match &self.0.context {
            Some(context) => context.0.check_unless_in_callback().map(|()| BoundStream(self.0.clone())),
            None => self.bind_to_current(),
        }
    }

    /// `bound`, for work on something of `context` that other contexts cannot use.
    pub(crate) fn bound_to_share_with(&self, context: &ContextHandle) -> Result<Cow<'_, BoundStream>> {
        context.0.check()?;
        let stream = self.bound()?;
        context.0.check_shares_with(&stream.0.context().0, "the stream")?;
        Ok(stream)
    }

    pub(crate) fn is_default(&self) -> bool {
        self.0.is_default()
    }

    #[inline(never)]
    fn bind_to_current(&self) -> Result<BoundStream> {
        BoundStream::default_of(self.0.raw.0.addr(), &current_context()?)
    }
}

pub(super) fn current_context() -> Result<ContextHandle> {
    ContextHandle::current_uncounted()?.ok_or_else(|| {
        let status = Status::from_code(driver::CUDA_ERROR_INVALID_CONTEXT);
        Error::new(status, "an unbound default stream needs a current context, and there is none")
    })
}
