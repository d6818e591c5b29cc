//! Buffers: memory that devices can address, and how its free is ordered.

mod alloc;
mod backing;
mod location;
mod release;
mod transfer;

use std::any::Any;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use alloc::home_in;
pub use alloc::{AllocatedBy, RegisterFlags};
pub(crate) use backing::Backing;
pub use location::Location;

use crate::core::stream::{Capture, StreamHandle};
use crate::core::uses::{Reach, StreamOnThread, Uses};
use crate::memory::cache::SizeClass;
use crate::memory::pool::PoolHandle;
use crate::os::process;
use crate::runtime::bytes::Tally;
use crate::runtime::diagnostics::log;
use crate::runtime::gate::CAPTURES;
use crate::runtime::ownership::Ownership;
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Lifecycle, Vacancy, fits_in_slot};
use crate::runtime::{Lock, thread};
use crate::{AnyHandle, Error, Result};

handle! {
    /// A buffer: an address and a size, in device, pinned or managed memory.
    ///
    /// After the last handle is dropped, the memory is reused only after the work that its deallocation stream
    /// has queued by then, and after every use that was recorded on other streams.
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
    /// Whether another process may know the block, which then goes to no cache.
    exported: AtomicBool,
}

// A cache hit must not allocate.
const _: () = assert!(fits_in_slot::<Buffer>());

pub(crate) enum Origin {
    /// Size 0.
    Empty,
    /// Freed in stream order. It has a class if it may go to a cache, and no pool if it was adopted.
    Pooled { pool: Option<PoolHandle>, class: Option<SizeClass> },
    /// A part of another buffer, which is no view. Only its release takes the parent out.
    View(Option<DevicePtrHandle>),
    /// Freed once all its uses are done.
    Backed(Box<dyn Backing>),
}

/// What the free must come after.
struct Order {
    /// The deallocation stream, whose uses need no record.
    home: Option<StreamOnThread>,
    uses: Uses,
}

impl AsMut<Uses> for Order {
    fn as_mut(&mut self) -> &mut Uses {
        &mut self.uses
    }
}

/// What becomes of the work on a buffer's old deallocation stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Handover {
    /// The free also waits for what the old stream has queued so far.
    #[default]
    AfterOldStream,
    /// The caller has made the new stream wait for that work, which saves an event.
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
        Ok(DevicePtrHandle(Vacancy::new()?.fill(Buffer::new(address, size, origin, None, None))))
    }

    /// `size` bytes from `offset` on. A view holds its parent, and shares its deallocation stream and its uses.
    pub fn view(&self, offset: usize, size: usize) -> Result<DevicePtrHandle> {
        let address = self.0.range(offset, size)?;
        let parent = if let Origin::View(Some(parent)) = &self.0.origin { parent } else { self };
        let view = Buffer::new(address, size, Origin::View(Some(parent.clone())), self.0.location, None);
        Ok(DevicePtrHandle(Vacancy::new()?.fill(view)))
    }

    /// The first byte's address, or 0 for an allocation of size 0. After queuing work that uses it on another
    /// stream than the deallocation stream, call [`record_use`](Self::record_use).
    #[inline]
    pub fn address(&self) -> u64 {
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
        Ok(stream.inspect(|stream| stream.as_ref().count_as_live()))
    }

    /// Makes `stream` order the free, and keeps it alive. An unbound default stream is bound to the current
    /// context now, and refused if there is none. A failure changes nothing.
    pub fn set_deallocation_stream(&self, stream: &StreamHandle, handover: Handover) -> Result<()> {
        let new = StreamOnThread::here(stream.bound_for_later()?);
        let (whole, stream) = (self.0.whole(), new.stream.clone());
        // Replaced first: a use that still saw the old stream as home was queued before the fence below.
        let old = whole.order.lock().home.replace(new);
        if let Some(old) = old.filter(|old| handover == Handover::AfterOldStream && !old.is(&stream)) {
            self.hold_in_capture_of(&old);
            Uses::record_or_remember(&whole.order, old);
        }
        Ok(())
    }

    /// Makes the free wait for what `on` has queued so far. Unlike recording a use, it covers that work in any
    /// state, even in a callback or from another thread.
    pub(crate) fn free_after(&self, on: StreamOnThread) {
        let order = &self.0.whole().order;
        let is_home = order.lock().home.as_ref() == Some(&on);
        if !is_home {
            self.hold_in_capture_of(&on);
            Uses::record_or_remember(order, on);
        }
    }

    /// Makes `stream`, which is bound, order the free too: for a caller who cannot tell that the buffer is not new.
    pub(crate) fn add_home(&self, stream: &StreamHandle) {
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
    pub(crate) fn home_from_here(&self) -> Result<Option<StreamHandle>> {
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
    fn hold_in_capture_of(&self, old: &StreamOnThread) {
        let hold_by_note =
            || old.stream.0.hold_of_open_capture(old.thread).map(|hold| hold.keep(self.as_ref())).is_some();
        let hold = || match old.reach(true)? {
            Reach::Through(stream) if stream.0.capture()? == Capture::Active => {
                // Other code's capture has no note, and a wait is better than a graph that outlives its memory.
                let pass = CAPTURES.try_pass().or_else(|| (!hold_by_note()).then(|| CAPTURES.pass()));
                pass.map_or(Ok(()), |_pass| self.give_to_capture(&stream))
            }
            _ => Ok(()),
        };
        if let Err(error) = hold() {
            hold_by_note();
            if !error.is(crate::driver::CUDA_ERROR_NOT_PERMITTED) && !old.context().0.note_fault(&error) {
                log::failure("cannot ask for the capture of a buffer's old stream", &error);
            }
        }
    }

    /// Makes the free wait for what `stream` has queued so far; in a capture, for as long as the graph lives.
    /// Call it after queuing work with the raw address. Our own calls do it themselves.
    pub fn record_use(&self, stream: &StreamHandle) -> Result<()> {
        stream.submit([self.as_ref()], |_| Ok(()))
    }
}

fn check_range(address: u64, size: usize) -> Result<()> {
    if address == 0 && size != 0 || address.checked_add(size as u64).is_none() {
        return Err(Error::invalid(format!("{size} bytes at {address:#x} are no valid range")));
    }
    Ok(())
}

impl Buffer {
    /// A buffer whose bytes are not counted as ours. `home` is a bound stream.
    pub fn new(
        address: u64,
        size: usize,
        origin: Origin,
        location: Option<Location>,
        home: Option<StreamHandle>,
    ) -> Buffer {
        Buffer::with(address, size, origin, location, home.map(StreamOnThread::here), None)
    }

    /// A buffer whose bytes count as live. It must go straight into a vacancy.
    pub fn owning(
        address: u64,
        size: usize,
        origin: Origin,
        location: Location,
        home: Option<StreamHandle>,
    ) -> Buffer {
        thread::local().counters.bytes.add(location.device(), Tally::Live, size);
        Buffer::with(address, size, origin, Some(location), home.map(StreamOnThread::here), Some(Tally::Live))
    }

    #[inline(always)]
    fn with(
        address: u64,
        size: usize,
        origin: Origin,
        location: Option<Location>,
        home: Option<StreamOnThread>,
        tally: Option<Tally>,
    ) -> Buffer {
        let order = Lock::new(Order { home, uses: Uses::default() });
        let (progress, exported) = (release::Progress::Unchecked, AtomicBool::new(false));
        Buffer { address, size, origin, order, location, tally, progress, exported }
    }

    /// The buffer that a view is part of, or else this one.
    pub fn whole(&self) -> &Buffer {
        if let Origin::View(Some(parent)) = &self.origin { &parent.0 } else { self }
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
        if let Origin::Pooled { pool, .. } = &self.origin { pool.as_ref() } else { None }
    }

    pub fn mark_exported(&self) {
        self.exported.store(true, Relaxed);
    }

    /// The address of `size` bytes at `offset`, if they lie within the buffer.
    pub fn range(&self, offset: usize, size: usize) -> Result<u64> {
        if offset.checked_add(size).is_none_or(|end| end > self.size) {
            return Err(Error::invalid(format!(
                "{size} bytes at offset {offset} exceed a buffer of {}",
                self.size
            )));
        }
        Ok(self.address + offset as u64)
    }

    /// Notes work just queued on `stream`, which is bound and not capturing.
    #[inline]
    pub fn record_use(&self, stream: &StreamHandle) -> Result<()> {
        let whole = self.whole();
        let is_home = whole.order.lock().home.as_ref().is_some_and(|home| home.is(stream));
        if is_home || matches!(whole.origin, Origin::Empty) {
            Ok(())
        } else {
            Uses::record(&whole.order, &stream.0)
        }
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

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{} bytes at {:#x}", self.size, self.address));
        match &self.origin {
            Origin::Empty => {}
            Origin::Pooled { pool, .. } => _ = description.holds(pool),
            Origin::View(parent) => _ = description.holds(parent),
            Origin::Backed(backing) => backing.describe(description),
        }
        let order = self.order.lock();
        order.uses.describe(description.holds(order.home.as_ref().map(|home| &home.stream)));
    }

    fn ownership(&self) -> Option<&Ownership> {
        if let Origin::Backed(backing) = &self.origin { backing.ownership() } else { None }
    }

    #[inline]
    fn check(&self) -> Result<()> {
        if let Origin::Backed(backing) = &self.whole().origin { backing.check() } else { Ok(()) }
    }
}
