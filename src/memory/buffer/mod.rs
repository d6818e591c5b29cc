//! Buffers: memory that devices can address, and how its free is ordered.

mod alloc;
mod backing;
mod exposure;
mod find;
mod from_heap;
mod location;
mod registered;
mod release;
mod span;
mod staging;
mod transfer;

use std::any::Any;
use std::mem::ManuallyDrop;

pub use alloc::AllocatedBy;
pub(crate) use alloc::home_in;
pub(crate) use backing::Backing;
use exposure::Exposure;
pub use exposure::promise_every_use_recorded;
pub(crate) use from_heap::check_alignment;
pub use location::Location;
pub use registered::RegisterFlags;

use crate::core::capture::Capture;
use crate::core::stream::{BoundStream, StreamHandle};
use crate::core::uses::{Order, Reach, StreamOnThread, Uses};
use crate::driver::CUstream;
use crate::memory::heap::Block;
use crate::memory::pool::PoolHandle;
use crate::memory::{ledger, trace};
use crate::os::process;
use crate::runtime::bytes::Tally;
use crate::runtime::diagnostics::log;
use crate::runtime::ownership::Ownership;
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Lifecycle, Vacancy, fits_in_slot};
use crate::runtime::thread::{self, Local};
use crate::runtime::{Lock, lock_unless_stuck};
use crate::{AnyHandle, Error, Result};

handle! {
    /// A buffer: an address and a size, in device, pinned or managed memory.
    ///
    /// After the last handle is dropped, the memory is reused only after the work that its deallocation stream
    /// has queued by then, and after every use that was recorded on other streams.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// let buffer = DevicePtrHandle::alloc(&stream, 4)?;
    /// buffer.write_async(0, b"data", &stream)?;
    /// // The copy may still be queued.
    /// drop(buffer);
    /// # Ok::<(), Error>(())
    /// ```
    DevicePtrHandle(Buffer) = DEVICE_PTR
}

pub(crate) struct Buffer {
    address: u64,
    size: usize,
    origin: Origin,
    order: Lock<Order>,
    /// `None` for borrowed memory, of which only the driver knows.
    location: Option<Location>,
    /// What its bytes count as, if they are ours.
    tally: Option<Tally>,
    progress: release::Progress,
    /// Whether its bytes came straight from the driver, and count so in the ledger.
    is_direct: bool,
    exposure: Exposure,
    is_traced: bool,
}

// A hit must not allocate.
const _: () = assert!(fits_in_slot::<Buffer>());

pub(crate) enum Origin {
    /// Size 0.
    Empty,
    /// A block of a stream's heap, and the pool that that draws on, if any.
    Heap(Block, Option<PoolHandle>),
    /// Freed in stream order. It has no pool if it was adopted.
    Pooled(Option<PoolHandle>),
    /// A part of another buffer, which is no view. Only its release takes the parent out.
    View(Option<DevicePtrHandle>),
    /// Freed once all its uses are done.
    Backed(Box<dyn Backing>),
}

/// What becomes of the work on a buffer's old deallocation stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Handover {
    /// The free also waits for what the old stream has queued so far.
    #[default]
    AfterOldStream,
    /// The caller has made the new stream wait for that work. Safe code cannot be trusted with that, so the effect is
    /// the same; only C's `CUH_ALREADY_ORDERED` saves the event.
    AlreadyOrdered,
}

impl DevicePtrHandle {
    /// A buffer over memory that is not ours. `keep_alive` is held until its recorded uses are done.
    /// Each borrow is a buffer of its own, and starts with no deallocation stream.
    ///
    /// # Safety
    /// The range is memory that the driver knows, and stays so for as long as `keep_alive` lives, or with
    /// none for as long as this buffer is used.
    pub unsafe fn borrow(
        address: u64,
        size: usize,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<DevicePtrHandle> {
        check_range(address, size)?;
        let origin = Origin::Backed(Box::new(backing::Borrowed(keep_alive.cloned())));
        let buffer =
            Buffer { exposure: Exposure::default(), ..Buffer::new(address, size, origin, None, None) };
        buffer.exposure.note_caller();
        Ok(DevicePtrHandle(Vacancy::new()?.fill(buffer)))
    }

    /// `size` bytes from `offset` on. A view holds its parent, and shares its deallocation stream and its uses.
    pub fn view(&self, offset: usize, size: usize) -> Result<DevicePtrHandle> {
        let address = self.0.span(offset, size)?.exposed();
        let parent = if let Origin::View(Some(parent)) = &self.0.origin { parent } else { self };
        let view = Buffer::new(address, size, Origin::View(Some(parent.clone())), self.0.location, None);
        Ok(DevicePtrHandle(Vacancy::new()?.fill(view)))
    }

    /// The first byte's address, or 0 for an allocation of size 0. After queuing work that uses it on another
    /// stream than the deallocation stream, call [`record_use`](Self::record_use).
    #[inline]
    pub fn address(&self) -> u64 {
        self.0.exposure.note_caller();
        self.0.address
    }

    /// The size in bytes, as it was asked for.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Where the memory is, and who can access it.
    pub fn location(&self) -> Result<Location> {
        self.0.location.map_or_else(|| Location::ask_driver(self.0.address), Ok)
    }

    /// The stream that orders the free. A borrowed buffer has none until one is set.
    pub fn deallocation_stream(&self) -> Result<Option<StreamHandle>> {
        process::check()?;
        let stream = self.0.whole().order.lock().home.as_ref().map(|home| home.stream.clone());
        Ok(stream.inspect(|stream| stream.as_ref().count_as_live()).map(Into::into))
    }

    /// Makes `stream` order the free, and keeps it alive. An unbound default stream is bound to the current
    /// context now, and refused if there is none. A failure changes nothing.
    pub fn set_deallocation_stream(&self, stream: &StreamHandle, _: Handover) -> Result<()> {
        // Replaced first: a use that still saw the old stream as home was queued before the fence below.
        // SAFETY: the free follows the old stream's work.
        unsafe { self.replace_home(stream) }.map(|old| old.into_iter().for_each(|old| self.follow(old)))
    }

    /// Makes `stream` alone order the free. Returns the stream that did, if that was another.
    ///
    /// # Safety
    /// The free is ordered after the work on that one in some other way.
    pub(crate) unsafe fn replace_home(&self, stream: &StreamHandle) -> Result<Option<StreamOnThread>> {
        let new = StreamOnThread::here(stream.bound_for_later()?);
        let stream = new.stream.clone();
        let old = self.0.whole().order.lock().home.replace(new);
        Ok(old.filter(|old| !old.is(&stream)))
    }

    /// Whether that is the stream that this thread knows as `raw`.
    pub(crate) fn has_deallocation_stream(&self, raw: CUstream) -> bool {
        self.0.whole().order.lock().home.as_ref().is_some_and(|home| home.is_known_as(raw))
    }

    /// Makes the free wait for what `on` has queued so far. Unlike recording a use, it covers that work in any
    /// state, even in a callback or from another thread.
    pub(crate) fn free_after(&self, on: StreamOnThread) {
        let order = &self.0.whole().order;
        let is_home = order.lock().home.as_ref() == Some(&on);
        if !is_home {
            self.follow(on);
        }
    }

    /// Makes the free wait for all that `context` has queued by then, as `cudaFree` does.
    pub(crate) fn free_after_all_of(&self, context: &crate::ContextHandle) {
        self.0.whole().order.lock().uses.add_context(context);
    }

    fn follow(&self, on: StreamOnThread) {
        if !self.hold_in_capture_of(&on) {
            Uses::record_or_remember(&self.0.whole().order, on);
        }
    }

    /// Makes `stream` order the free too: for a caller who cannot tell that the buffer is not new.
    pub(crate) fn add_home(&self, stream: &BoundStream) {
        let new = StreamOnThread::here(stream.clone());
        let mut order = self.0.order.lock();
        if order.home.as_ref() == Some(&new) {
            return;
        }
        order.uses.add_stream(&new);
        // Whoever vouched for that stream may have released the buffer, and destroyed it.
        let unvouched = order.home.take_if(|home| !home.stream.0.is_assured());
        unvouched.iter().for_each(|home| order.uses.add_context(home.context()));
        // First, since dropping a stream may call the driver.
        drop(order);
    }

    /// The deallocation stream or, if that is another thread's default stream, one that waits for it.
    pub(crate) fn home_from_here(&self) -> Result<Option<BoundStream>> {
        process::check()?;
        let home = self.0.whole().order.lock().home.clone();
        let Some(home) = home else { return Ok(None) };
        Ok(Some(match home.reach(true)? {
            Reach::Through(stream) => stream.into_owned(),
            Reach::Untouchable | Reach::Dead => home.stream.clone(),
        }))
    }

    /// Work with the raw address that `old` has captured so far was covered by its being the deallocation stream.
    /// This is part of a release, so where the driver cannot be asked at once, our own note of the capture serves.
    /// Returns whether that covers all the stream's work, as it does for a temporary of that capture.
    fn hold_in_capture_of(&self, old: &StreamOnThread) -> bool {
        let hold_by_note =
            || old.stream.0.hold_of_open_capture(old.thread).map(|hold| hold.keep(self.as_ref()));
        let hold = || match old.reach(true)? {
            // Its gate is closed only while its capture begins or ends, which waits for no work.
            Reach::Through(stream) if stream.0.capture()? == Capture::Active => {
                self.give_to_capture(&stream.0.steady())
            }
            _ => Ok(false),
        };
        hold().unwrap_or_else(|error| {
            hold_by_note();
            if !error.is(crate::driver::CUDA_ERROR_NOT_PERMITTED) && !old.context().0.note_fault(&error) {
                log::failure("cannot ask for the capture of a buffer's old stream", &error);
            }
            false
        })
    }

    /// Makes the free wait for what `stream` has queued so far; in a capture, for as long as the graph lives.
    /// Call it after queuing work with the raw address. Our own calls do it themselves.
    pub fn record_use(&self, stream: &StreamHandle) -> Result<()> {
        stream.enqueue([self.as_ref()], |_| Ok(()))
    }
}

fn check_range(address: u64, size: usize) -> Result<()> {
    if address == 0 && size != 0 || address.checked_add(size as u64).is_none() {
        return Err(Error::invalid(format!("{size} bytes at {address:#x} are no valid range")));
    }
    Ok(())
}

impl Buffer {
    /// A buffer whose bytes are not counted as ours.
    #[inline(always)]
    pub fn new(
        address: u64,
        size: usize,
        origin: Origin,
        location: Option<Location>,
        home: Option<BoundStream>,
    ) -> Buffer {
        // What a panic could drop is built on the stack, and copying it from there stalls the processor.
        let origin = ManuallyDrop::new(origin);
        Buffer {
            address,
            size,
            order: Lock::new(Order { home: home.map(StreamOnThread::here), uses: Uses::default() }),
            origin: ManuallyDrop::into_inner(origin),
            location,
            tally: None,
            progress: release::Progress::Unchecked,
            is_direct: false,
            exposure: Exposure::to_anyone(),
            is_traced: false,
        }
    }

    /// A buffer over a new allocation of the driver's, whose bytes count as live. It must go straight into a
    /// vacancy.
    #[inline(always)]
    pub fn direct(
        address: u64,
        size: usize,
        origin: Origin,
        location: Location,
        home: BoundStream,
    ) -> Buffer {
        ledger::at(location).inspect(|ledger| ledger.add_direct(size as u64));
        Buffer {
            is_direct: true,
            ..Buffer::allocated(address, size, origin, location, home, thread::local())
        }
    }

    /// The same for any new allocation.
    #[inline(always)]
    fn allocated(
        address: u64,
        size: usize,
        origin: Origin,
        location: Location,
        home: BoundStream,
        local: &Local,
    ) -> Buffer {
        // As in `new`.
        let origin = ManuallyDrop::new(origin);
        local.counters.bytes.add(location.device(), Tally::Live, size);
        let is_traced = trace::is_on() && trace::allocated(address, size, location, &home.0);
        Buffer {
            tally: Some(Tally::Live),
            exposure: Exposure::default(),
            is_traced,
            ..Buffer::new(address, size, ManuallyDrop::into_inner(origin), Some(location), Some(home))
        }
    }

    /// The address, for code that cannot record its uses.
    #[inline(always)]
    pub fn address_for_anyone(&self) -> u64 {
        self.whole().exposure.note_anyone();
        self.address
    }

    #[inline(always)]
    pub fn starts_at(&self, address: u64) -> bool {
        self.address == address
    }

    /// The buffer that a view is part of, or else this one.
    pub fn whole(&self) -> &Buffer {
        if let Origin::View(Some(parent)) = &self.origin { &parent.0 } else { self }
    }

    /// Whether its free follows the work that `stream` has queued so far, whatever becomes its deallocation stream.
    pub fn is_freed_after(&self, stream: &StreamOnThread) -> bool {
        self.whole().order.lock().home.as_ref() == Some(stream)
    }

    /// What backs it, if that is a `B`. A view has no backing.
    pub fn backing<B: Backing>(&self) -> Option<&B> {
        if let Origin::Backed(backing) = &self.origin {
            (&**backing as &dyn Any).downcast_ref()
        } else {
            None
        }
    }

    /// The pool that we allocated it from. A view has none.
    pub fn pool(&self) -> Option<&PoolHandle> {
        if let Origin::Pooled(pool) | Origin::Heap(_, pool) = &self.origin { pool.as_ref() } else { None }
    }
}

impl Lifecycle for Buffer {
    #[inline]
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        self.release(site)
    }

    #[inline(always)]
    fn recycle(&mut self, site: &Site) -> bool {
        self.release_by_shortcut(site)
    }

    #[inline(always)]
    fn shown(&self) -> u64 {
        self.address
    }

    #[inline(always)]
    fn note_seen(&mut self) {
        self.exposure.note_caller();
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{} bytes at {:#x}", self.size, self.address));
        description.memory =
            self.tally.and(self.location).map(|location| (location.device(), self.size as u64));
        match &self.origin {
            Origin::Empty => {}
            Origin::Pooled(pool) | Origin::Heap(_, pool) => _ = description.holds(pool),
            Origin::View(parent) => _ = description.holds(parent),
            Origin::Backed(backing) => backing.describe(description),
        }
        if let Some(order) = lock_unless_stuck(|| self.order.try_lock()) {
            order.uses.describe(description.holds(order.home.as_ref().map(|home| &home.stream)));
        }
    }

    fn ownership(&self) -> Option<&Ownership> {
        if let Origin::Backed(backing) = &self.origin { backing.ownership() } else { None }
    }

    #[inline]
    fn order(&self) -> Option<&dyn Any> {
        Some(&self.whole().order)
    }

    #[inline]
    fn check(&self) -> Result<()> {
        if let Origin::Backed(backing) = &self.whole().origin { backing.check() } else { Ok(()) }
    }
}
