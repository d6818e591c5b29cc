//! Streams that other code has made, and how each is told from a later one at its address.

use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{BoundStream, LEGACY, PER_THREAD, Stream, StreamHandle};
use crate::core::capture::Clear;
use crate::core::context::ContextHandle;
use crate::driver::{self, CUstream};
use crate::os::threads::Uncancellable;
use crate::runtime::registry::{self, Key};
use crate::runtime::table::Vacancy;
use crate::{AnyHandle, Error, Result};

impl StreamHandle {
    /// A handle that never destroys `raw`, and that holds `keep_alive`. If `raw` is known, it is the known
    /// handle. The values 0, 1 and 2 give an unbound default stream.
    ///
    /// # Safety
    /// `raw` is a stream, and stays one for as long as `keep_alive` lives. With no keep-alive it must outlast
    /// every call on this handle, and the drop of every buffer that has it as its deallocation stream.
    pub unsafe fn borrow(raw: CUstream, keep_alive: Option<&AnyHandle>) -> Result<StreamHandle> {
        let stream = match raw.addr() {
            0 | LEGACY => StreamHandle::default_of(LEGACY, None),
            PER_THREAD => StreamHandle::default_of(PER_THREAD, None),
            // SAFETY: the caller's promise.
            _ => unsafe { BoundStream::find(raw) }.map(StreamHandle::from),
        }?;
        stream.0.expose();
        stream.as_ref().count_as_live();
        stream.as_ref().keep_alive(keep_alive);
        stream.0.stop_lingering_if_assured();
        Ok(stream)
    }

    /// Takes over `raw`, which is destroyed with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `raw` is a stream that no one else will destroy.
    pub unsafe fn adopt(raw: CUstream) -> Result<StreamHandle> {
        if raw.addr() <= PER_THREAD {
            return Err(Error::invalid("a default stream cannot be adopted"));
        }
        // SAFETY: the caller's promise.
        unsafe { StreamHandle::borrow(raw, None) }.inspect(|stream| {
            stream.0.ownership.adopt();
            stream.0.stop_lingering_if_assured();
        })
    }
}

impl BoundStream {
    /// # Safety
    /// `raw` is a created stream.
    pub(super) unsafe fn find(raw: CUstream) -> Result<BoundStream> {
        let _whole = Uncancellable::new();
        // SAFETY: the caller's promise, and the driver's for the context.
        let context = unsafe { context_of(raw).and_then(|context| ContextHandle::find(context)) };
        // The driver will not say while the stream's capture is void (`on_a_voided_stream` in the probe).
        let context = context.or_else(|error| {
            let is_voided = error.is(driver::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
            is_voided.then(|| Stream::context_of_capturing(raw)).flatten().ok_or(error)
        })?;
        let key = Key::within(context.0.id, raw);
        let new = |id| {
            let stream = Stream { id: AtomicU64::new(id), ..Stream::new(raw, Some(context.clone())) };
            stream.expose();
            Ok(Vacancy::new()?.fill_uncounted(stream))
        };
        // Entered before it is asked about, since only its gate keeps a capture from beginning meanwhile.
        let known = registry::find_or_insert(key, |_| true, || new(0))?;
        known.expose();
        let id = known.steady().look()?.map_or(Ok(0), ask_id)?;
        // A borrowed stream may have been destroyed behind our back, and its address given to this one.
        let is_same = |known: &Stream| {
            let known_id = known.id.compare_exchange(0, id, Relaxed, Relaxed).err();
            id == 0 || known_id.is_none_or(|known_id| known_id == id)
        };
        // With no id to go by, one that nothing else holds is not trusted to be this one.
        if !is_same(&known) || id == 0 && known.channel.graph_memory.lock().is_none() {
            known.stop_lingering();
        }
        let known = Some(known).filter(|known| id != 0 && is_same(known));
        let stream =
            BoundStream(known.map_or_else(|| registry::find_or_insert(key, is_same, || new(id)), Ok)?);
        stream.0.channel.tenant.get().inspect(|_| stream.linger());
        Ok(stream)
    }

    /// Keeps a stream that has no keep-alive known after its last handle has gone, so that its next borrower finds
    /// its heap. That lasts until it gets an owner or a keep-alive, or its address turns out to be another's.
    pub(crate) fn linger(&self) {
        let mut lingering = self.0.lingering.lock();
        if lingering.is_none() && !self.0.is_assured() {
            *lingering = Some(self.as_ref().clone());
            self.as_ref().slot().set_lingers(true);
        }
    }
}

impl Stream {
    /// Whether nothing holds it but the reference `this` and itself.
    pub(crate) fn only_lingers(this: &crate::runtime::table::Shared<Stream>) -> bool {
        this.lingering.lock().is_some() && this.as_any().reference_counts() == (0, 1)
    }

    pub(crate) fn stop_lingering_if_assured(&self) {
        if self.is_assured() {
            self.stop_lingering();
        }
    }

    pub(super) fn stop_lingering(&self) {
        let own = self.lingering.lock().take();
        own.inspect(|own| own.slot().set_lingers(false));
    }
}

impl Clear<'_> {
    /// Asks for a borrowed stream's id if that is still to do.
    #[inline]
    pub fn learn_id(self) -> Result<()> {
        if !self.is_assured() && self.id.load(Relaxed) == 0 {
            self.id.store(ask_id(self)?, Relaxed);
        }
        Ok(())
    }

    /// Whether the raw value still names the stream that it did.
    pub fn is_the_same(self) -> Result<bool> {
        Ok(self.is_assured() || self.has_its_id()?)
    }

    #[inline(always)]
    pub(super) fn has_its_id(self) -> Result<bool> {
        Ok(ask_id(self)? == self.id.load(Relaxed))
    }
}

/// # Safety
/// `raw` is a stream.
unsafe fn context_of(raw: CUstream) -> Result<driver::CUcontext> {
    let (mut context, mut green) = (null_mut(), null_mut());
    // SAFETY: the caller's promise, and the driver's for the green context.
    unsafe {
        match driver::cuStreamGetCtx(raw, &mut context) {
            // CUDA 12.5 to 12.9 answer so for a green context's stream.
            Err(error) if error.is(driver::CUDA_ERROR_NOT_SUPPORTED) => {
                driver::cuStreamGetGreenCtx(raw, &mut green)?;
                if green.is_null() { Err(error) } else { driver::cuCtxFromGreenCtx(&mut context, green) }
            }
            outcome => outcome,
        }
    }?;
    Ok(context)
}

/// Asking a capturing stream would void the capture.
#[inline(always)]
fn ask_id(stream: Clear<'_>) -> Result<u64> {
    let mut id = 0;
    // SAFETY: its borrower keeps it alive during a call.
    unsafe { driver::cuStreamGetId(stream.raw.0, &mut id) }.map(|()| id)
}
