//! Contexts.

mod green;
mod member;
mod owned;

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use ::log::Level;
use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;
use green::Green;
pub use green::{SmPartitions, sm_partitions};
pub(crate) use member::{Member, MemberKind, member_methods};
pub use owned::ContextFlags;
use owned::is_primary;

use crate::core::capture::{ContextCaptures, Threads, is_willing_to_wait};
use crate::core::declare::{Raw, non_null};
use crate::core::device::{check_device, device_index};
use crate::core::event::SpareEvents;
use crate::core::stream::StreamHandle;
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUcontext, CUctx_st, CUstream, CUstream_st};
use crate::os::process;
use crate::runtime::bytes::MAX_DEVICES;
use crate::runtime::diagnostics::log;
use crate::runtime::gate::Guard;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::{self, relaxed};
use crate::runtime::table::{Description, Lifecycle, Shared, Slot, Vacancy};
use crate::runtime::unmeasured::UnmeasuredFree;
use crate::status::driver_codes;
use crate::{AnyHandle, Error, Result, Status};

handle! {
    /// A CUDA context. Calls on it, and on what was made in it, work whichever context is current.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// let context = ContextHandle::primary(0)?;
    /// let version = context.invoke(|| {
    ///     // The context is current here, for calls of your own.
    ///     driver_version()
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    ContextHandle(Context) = CONTEXT
}

pub(crate) struct Context {
    raw: Raw<CUctx_st>,
    /// The driver's id, which tells this context from a later one at the same address.
    pub id: u64,
    pub device: i32,
    lost: AtomicBool,
    faulted: AtomicBool,
    pub green: Option<Green>,
    ownership: Ownership,
    /// For allocations and frees that must stay off callers' streams. Nothing slow is ever queued on it.
    side_stream: OnceLock<Raw<CUstream_st>>,
    pub spare_events: SpareEvents,
    pub captures: ContextCaptures,
    /// How many threads are queuing work through us, in it or in its green contexts.
    pub queuing: CachePadded<Threads>,
    /// In a primary context, its legacy and its per-thread stream.
    pub default_streams: [OnceLock<StreamHandle>; 2],
    /// The last batch of waiting frees for which its streams were waited for.
    pub caught_up_in_batch: AtomicU64,
    free: UnmeasuredFree,
}

/// Each device's primary context, and how often we have retained it.
static RETAINED: [AtomicCell<Option<&'static Slot>>; MAX_DEVICES] =
    [const { AtomicCell::new(None) }; MAX_DEVICES];
static RETAINS: [AtomicU32; MAX_DEVICES] = [const { AtomicU32::new(0) }; MAX_DEVICES];

/// When [`ContextHandle::invoke_or_undo`] may run its undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undo {
    /// Whichever context is current.
    Anywhere,
    /// Only if the context is still current. Otherwise the value is leaked, and that is reported.
    NeedsContext,
}

impl ContextHandle {
    /// The primary context of `device`, which the CUDA runtime uses too. It stays retained until exit or
    /// [`release_primary_context`](crate::release_primary_context). After a reset, this returns a new handle.
    pub fn primary(device: i32) -> Result<ContextHandle> {
        let context = ContextHandle::primary_uncounted(device)?;
        context.as_ref().count_as_live();
        Ok(context)
    }

    pub(crate) fn primary_uncounted(device: i32) -> Result<ContextHandle> {
        driver::load()?;
        let retained = &RETAINED[device_index(device)?];
        if let Some(context) = ContextHandle::permanent_in(retained.load())
            && !context.0.is_lost()?
        {
            return Ok(context);
        }
        check_device(device)?;
        let mut raw = null_mut();
        let context = relaxed(|| {
            driver::cuDevicePrimaryCtxRetain(&mut raw, device)?;
            RETAINS[device as usize].fetch_add(1, Relaxed);
            // SAFETY: it is retained.
            unsafe { ContextHandle::find(raw) }
        })?;
        context.as_ref().make_permanent();
        retained.store(Some(context.as_ref().slot()));
        Ok(context)
    }

    /// The primary context of a device that exists, if we retain it.
    pub(crate) fn retained_primary(device: i32) -> Option<ContextHandle> {
        ContextHandle::permanent_in(RETAINED[device as usize].load())
    }

    /// Gives back our references to the primary context of a device that exists.
    ///
    /// # Safety
    /// No thread is using it through us.
    pub(crate) unsafe fn forget_primary(device: i32) -> Result<()> {
        let retains = &RETAINS[device as usize];
        while retains.load(Relaxed) > 0 {
            // SAFETY: the reference is ours. If it is the last, what we have in the context is lost, as in a reset.
            let release = || unsafe { driver::cuDevicePrimaryCtxRelease(device) };
            relaxed(|| release().map(|()| retains.fetch_sub(1, Relaxed)))?;
        }
        RETAINED[device as usize].store(None);
        Ok(())
    }

    /// A permanent resource keeps its slot, and needs no counting, so threads find it without writing anything.
    #[inline]
    fn permanent_in(slot: Option<&'static Slot>) -> Option<ContextHandle> {
        slot?.pin()?.downcast().ok().map(ContextHandle)
    }

    /// Retains it until exit if it is a primary context, and says whether it is one.
    pub(crate) fn retain_if_primary(&self) -> Result<bool> {
        Ok(self.as_ref().is_permanent()
            || !self.0.ownership.is_owned()
                && self.0.green.is_none()
                && is_primary(self.0.raw.0, self.device())?
                && ContextHandle::primary_uncounted(self.device())? == *self)
    }

    /// The context that is current on this thread, borrowed.
    pub fn current() -> Result<Option<ContextHandle>> {
        Ok(ContextHandle::current_uncounted()?.inspect(|context| context.as_ref().count_as_live()))
    }

    pub(crate) fn current_uncounted() -> Result<Option<ContextHandle>> {
        thread_local!(static LATEST: Cell<Option<&'static Slot>> = const { Cell::new(None) });
        let raw = scope::current_context()?;
        if let Some(latest) = ContextHandle::permanent_in(LATEST.get()).filter(|latest| latest.0.raw.0 == raw)
            && !latest.0.is_lost()?
        {
            return Ok(Some(latest));
        }
        // SAFETY: the driver just gave it to us.
        let found = (!raw.is_null()).then(|| unsafe { ContextHandle::find(raw) }).transpose()?;
        LATEST.set(found.as_ref().map(AsRef::as_ref).filter(|any| any.is_permanent()).map(AnyHandle::slot));
        Ok(found)
    }

    /// A handle that never destroys `raw`, and that holds `keep_alive`. If `raw` is known, it is the known handle.
    ///
    /// # Safety
    /// `raw` is a context. It may be destroyed later, but not during a call that uses it.
    pub unsafe fn borrow(raw: CUcontext, keep_alive: Option<&AnyHandle>) -> Result<ContextHandle> {
        // SAFETY: the caller's promise.
        let context = unsafe { ContextHandle::find(non_null(raw)?.0) }?;
        context.as_ref().count_as_live();
        context.as_ref().keep_alive(keep_alive);
        Ok(context)
    }

    /// # Safety
    /// `raw` is or was a context.
    pub(crate) unsafe fn find(raw: CUcontext) -> Result<ContextHandle> {
        // SAFETY: the caller's promise.
        let id = unsafe { id_of(raw) }?.ok_or_else(lost)?;
        let describe = || {
            if owned::is_owned(id) {
                return Err(Error::new(
                    Status::CONTEXT_LOST,
                    "the context was released, and is being destroyed",
                ));
            }
            let ask = || {
                let mut device = 0;
                driver::cuCtxGetDevice(&mut device)?;
                device_index(device)?;
                // Asking for a green context makes the per-thread stream, and with one of those the driver
                // crashes in a forked child's `exit` (`forked_exit_green` in the probe).
                let green = if is_primary(raw, device)? { None } else { Green::of_current_context(device)? };
                Ok((device, green))
            };
            // SAFETY: it has an id, so it is alive.
            let (device, green) = unsafe { scope::in_context(raw, ask, drop) }?;
            Ok(Vacancy::new()?.fill_uncounted(Context::with_id(raw, id, device, green)))
        };
        registry::find_or_insert(Key::within(id, raw), |_| true, describe).map(ContextHandle)
    }

    /// The driver's handle, valid while this one is held.
    pub fn raw(&self) -> Result<CUcontext> {
        self.0.check_unless_in_callback()?;
        Ok(self.0.raw.0)
    }

    /// The number of the context's device.
    pub fn device(&self) -> i32 {
        self.0.device
    }

    /// The least and the greatest stream priority. The greatest is the lower number.
    pub fn stream_priority_range(&self) -> Result<(i32, i32)> {
        let (mut least, mut greatest) = (0, 0);
        self.within(|| driver::cuCtxGetStreamPriorityRange(&mut least, &mut greatest))?;
        Ok((least, greatest))
    }

    /// Makes `context` current on this thread as `cuCtxSetCurrent` does, and returns the one that was.
    /// Being current is not a reference: keep a handle meanwhile.
    pub fn set_current(context: Option<&ContextHandle>) -> Result<Option<ContextHandle>> {
        // A context that was reset stays current, and replacing it is the way to recover.
        let previous = match ContextHandle::current() {
            Err(error) if error.status() == Status::CONTEXT_LOST => None,
            previous => previous?,
        };
        let raw = context.map_or(Ok(null_mut()), ContextHandle::raw)?;
        // SAFETY: it is null, or was just found alive.
        unsafe { driver::cuCtxSetCurrent(raw) }?;
        Ok(previous)
    }

    /// Runs `operation` with this context current, then restores the thread's own, even after a panic.
    ///
    /// If the restore fails, the operation's value is dropped and the restore's error returned. If both
    /// fail, the operation's error is returned and the other is logged.
    pub fn invoke<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        self.invoke_or_undo(operation, drop, Undo::Anywhere)
    }

    /// Like [`invoke`](Self::invoke), but the value of an operation whose restore failed goes to `undo`.
    pub fn invoke_or_undo<T>(
        &self,
        operation: impl FnOnce() -> Result<T>,
        undo: impl FnOnce(T),
        when: Undo,
    ) -> Result<T> {
        self.0.check()?;
        let raw = self.0.raw.0;
        let undo_if_possible = |value| {
            if when == Undo::Anywhere || scope::current_context().is_ok_and(|current| current == raw) {
                return undo(value);
            }
            std::mem::forget(value);
            log::emit(
                Level::Error,
                format_args!("an operation is leaked: its undo needs a context that is not current"),
            );
        };
        // SAFETY: it was just found alive.
        unsafe { scope::in_context(raw, operation, undo_if_possible) }
    }

    /// Makes a resource that needs this context to be current. `make` fills the vacancy as soon as the
    /// driver has succeeded, so that any later failure drops the handle, which is the undo.
    pub(crate) fn construct<T>(&self, make: impl FnOnce(Vacancy) -> Result<T>) -> Result<T> {
        self.within(|| relaxed(|| make(Vacancy::new()?)))
    }

    /// Checks it, and then runs `operation` as [`Context::enter`] does.
    pub(crate) fn within<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.check()?;
        self.0.enter(operation)
    }
}

impl Context {
    /// # Safety
    /// `raw` is a context of `device`.
    pub unsafe fn new(raw: CUcontext, device: i32, green: Option<Green>) -> Result<Context> {
        // SAFETY: the caller's promise.
        Ok(Context::with_id(raw, unsafe { id_of(raw) }?.ok_or_else(lost)?, device, green))
    }

    fn with_id(raw: CUcontext, id: u64, device: i32, green: Option<Green>) -> Context {
        Context {
            raw: Raw(raw),
            id,
            device,
            lost: AtomicBool::new(false),
            faulted: AtomicBool::new(false),
            green,
            ownership: Ownership::default(),
            side_stream: OnceLock::new(),
            spare_events: SpareEvents::default(),
            captures: ContextCaptures::default(),
            queuing: CachePadded::default(),
            default_streams: Default::default(),
            caught_up_in_batch: AtomicU64::new(0),
            free: UnmeasuredFree::default(),
        }
    }

    /// The context that owns its memory, arrays and modules: for a green one the primary context, else itself.
    pub fn root(&self) -> &Context {
        self.green.as_ref().map_or(self, |green| &green.primary.0)
    }

    /// Fails unless `what`, which belongs to `other`, can be used in this context.
    pub fn check_shares_with(&self, other: &Context, what: &str) -> Result<()> {
        if self.root().id == other.root().id {
            return Ok(());
        }
        let cause = format!("{what} belongs to another context, on device {}", other.device);
        Err(Error::new(Status::WRONG_CONTEXT, cause))
    }

    /// Whether someone has reset or destroyed it. Inside a driver callback this fails, so it tells that too.
    #[inline(always)]
    pub fn is_lost(&self) -> Result<bool> {
        // SAFETY: it is or was a context, and the driver answers for a destroyed one (`primary_reset`).
        if unsafe { id_of(self.raw.0) }? == Some(self.id) {
            return Ok(false);
        }
        self.note_loss();
        Ok(true)
    }

    /// The opposite of `is_lost`, for the fast paths. It reports nothing, so a no has to be looked into.
    #[inline(always)]
    pub fn is_surely_alive(&self) -> bool {
        // SAFETY: as in `is_lost`.
        matches!(unsafe { id_of(self.raw.0) }, Ok(Some(id)) if id == self.id)
    }

    #[cold]
    fn note_loss(&self) {
        if !self.lost.swap(true, Relaxed) {
            log::emit(
                Level::Info,
                format_args!("a context of device {} was reset or destroyed", self.device),
            );
        }
    }

    /// Whether it is known to be lost, without asking the driver.
    pub fn was_lost(&self) -> bool {
        self.lost.load(Relaxed)
    }

    /// Whether its queued work will never run.
    #[inline(always)]
    pub fn is_dead(&self) -> Result<bool> {
        Ok(self.is_lost()? || self.faulted.load(Relaxed))
    }

    /// Comes before every use of one of its streams or events: after a reset, those crash the driver.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        if self.is_lost()? { Err(lost()) } else { Ok(()) }
    }

    /// `check`, for what needs no driver and so should work in a host function too.
    pub fn check_unless_in_callback(&self) -> Result<()> {
        process::check()?;
        match self.check() {
            Err(error) if error.is(driver::CUDA_ERROR_NOT_PERMITTED) => Ok(()),
            outcome => outcome,
        }
    }

    /// Whether `error` means that a kernel has faulted. That is reported once, not for each release.
    #[cold]
    pub fn note_fault(&self, error: &Error) -> bool {
        let is_fault = driver_codes::is_sticky(error.status().code());
        // A green context faults together with its primary one.
        if is_fault && !self.root().faulted.swap(true, Relaxed) {
            log::failure(
                format_args!("a kernel faulted on device {}, so its resources cannot be freed", self.device),
                error,
            );
        }
        self.faulted.fetch_or(is_fault, Relaxed);
        is_fault
    }

    /// `answer` if `error` is a fault, which ends all the context's work, and otherwise the error.
    pub fn if_fault<T>(&self, error: Error, answer: T) -> Result<T> {
        if self.note_fault(&error) { Ok(answer) } else { Err(error) }
    }

    /// Whether a thread may be waiting for room in one of its queues, which holds up the making and destroying of
    /// events, streams and executables (`full_queue` in the probe), and this thread must not be held up.
    pub fn is_queuing(&self) -> bool {
        !self.root().queuing.are_none() && !is_willing_to_wait()
    }

    /// While this lasts, a release's driver calls in it are held up neither by our frees nor by our launches.
    pub fn not_held_up(&self, site: &Site) -> Result<Guard, Wait> {
        if self.is_queuing() {
            site.permit_held_up()?;
        }
        site.no_stall()
    }

    #[inline]
    pub fn is_current(&self) -> Result<bool> {
        Ok(scope::current_context()? == self.raw.0)
    }

    /// Runs `operation` with it current, or for a green context its primary one, which shares all that is made in it.
    /// Up to CUDA 13.0, a green context may be current on only one thread at a time.
    #[inline]
    pub fn enter<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        self.root().enter_itself(operation)
    }

    /// `enter`, for a caller's code and for a default stream, to which the difference matters.
    #[inline]
    pub fn enter_itself<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the caller has just found it alive.
        unsafe { scope::in_context(self.raw.0, operation, drop) }
    }

    /// Creates a stream, and gives it to `own` at once.
    pub fn create_stream<T>(&self, flags: u32, priority: i32, own: impl FnOnce(CUstream) -> T) -> Result<T> {
        if let Some(raw) =
            self.green.as_ref().map_or(Ok(None), |green| green.create_stream(flags, priority))?
        {
            return Ok(own(raw));
        }
        let mut raw = null_mut();
        self.enter_itself(|| driver::cuStreamCreateWithPriority(&mut raw, flags, priority).map(|()| own(raw)))
    }

    pub fn side_stream_if_made(&self) -> Option<CUstream> {
        self.side_stream.get().map(|stream| stream.0)
    }

    /// The caller has just checked the context.
    pub fn side_stream(&self) -> Result<CUstream> {
        if let Some(stream) = self.side_stream.get() {
            return Ok(stream.0);
        }
        self.enter(|| {
            let mut raw = null_mut();
            driver::cuStreamCreateWithPriority(&mut raw, driver::CU_STREAM_NON_BLOCKING, 0)?;
            let winner = self.side_stream.get_or_init(|| Raw(raw)).0;
            if winner != raw {
                // SAFETY: no one else has seen it.
                unsafe { driver::cuStreamDestroy(raw) }?;
            }
            Ok(winner)
        })
    }
}

/// Some live context of `device`, for a call that needs one but leaves nothing in it. Making the primary context
/// takes long and much memory, so that comes last.
pub(crate) fn context_on(device: i32) -> Result<ContextHandle> {
    let is_safe =
        |context: &Shared<Context>| context.as_any().is_permanent() || context.ownership.is_assured();
    for context in registry::all::<Context>(None).into_iter().filter(|context| context.device == device) {
        if is_safe(&context) && !context.is_lost()? {
            return Ok(ContextHandle(context));
        }
    }
    ContextHandle::primary_uncounted(device)
}

/// `None` for a context that is gone.
///
/// # Safety
/// `raw` is or was a context.
#[inline(always)]
unsafe fn id_of(raw: CUcontext) -> Result<Option<u64>> {
    let mut id = 0;
    // SAFETY: the caller's promise.
    match unsafe { driver::cuCtxGetId(raw, &mut id) } {
        Ok(()) => Ok(Some(id)),
        Err(error) => unless_destroyed(error).map_or(Ok(None), Err),
    }
}

#[cold]
fn unless_destroyed(error: Error) -> Option<Error> {
    Some(error).filter(|error| !error.is(driver::CUDA_ERROR_CONTEXT_IS_DESTROYED))
}

#[cold]
fn lost() -> Error {
    Error::new(Status::CONTEXT_LOST, "the context was reset or destroyed")
}

impl Context {
    fn give_back(&mut self, site: &Site) -> Result<(), Wait> {
        if let Some(stream) = self.side_stream.get() {
            Teardown::new(Cost::HeldUp)
                .of(self)
                // SAFETY: it is ours, and forgotten below.
                .run(site, || unsafe { driver::cuStreamDestroy(stream.0) })?;
            self.side_stream.take();
        }
        self.spare_events.destroy(self, site)?;
        if self.ownership.is_owned() { self.destroy(site) } else { Ok(()) }
    }
}

impl Lifecycle for Context {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        self.free.begin(self.memory());
        self.give_back(site).inspect_err(|wait| self.free.end_if_failed(wait))
    }

    fn describe(&self, description: &mut Description) {
        let colour = if self.green.is_some() { ", green" } else { "" };
        description.detail(format_args!("{:p} on device {}{colour}", self.raw.0, self.device));
        description.unmeasured = self.memory();
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }

    fn check(&self) -> Result<()> {
        Context::check(self)
    }
}
