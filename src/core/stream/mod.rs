//! Streams: making, borrowing and destroying them.

mod borrowed;
mod bound;
mod channel;
mod named;
mod work;

use std::ptr::without_provenance_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

pub(crate) use bound::BoundStream;
use bound::current_context;
pub(crate) use channel::{Channel, Tenant};

use crate::core::capture::{Capture, StreamCaptures};
use crate::core::context::ContextHandle;
use crate::core::declare::Raw;
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUstream, CUstream_st};
use crate::error::check_flags;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::runtime::{Lock, lock_unless_stuck};
use crate::{AnyHandle, Error, Result, Status};

pub(crate) const LEGACY: usize = 1;
pub(crate) const PER_THREAD: usize = 2;

handle! {
    /// A CUDA stream. It holds its context, except for an unbound default stream, which follows the current one.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// let other = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// stream.launch_host_function_once(|| println!("first"))?;
    /// other.wait_stream(&stream)?;
    /// other.synchronize()?;
    /// # Ok::<(), Error>(())
    /// ```
    StreamHandle(Stream) = STREAM, open to pub(self)
}

bitflags::bitflags! {
    /// The driver's `CU_STREAM_` flags.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct StreamFlags: u32 {
        /// The stream neither waits for the legacy stream nor is waited for by it.
        const NON_BLOCKING = driver::CU_STREAM_NON_BLOCKING;
    }
}

pub(crate) struct Stream {
    pub raw: Raw<CUstream_st>,
    /// `None` in an unbound default stream.
    context: Option<ContextHandle>,
    ownership: Ownership,
    channel: Channel,
    /// A reference to itself. See `linger`.
    lingering: Lock<Option<AnyHandle>>,
    /// The pool that it has last freed into, for that pool to know its streams.
    pub last_pool: AtomicU64,
    /// Never given to another.
    pub number: u64,
    /// The driver's id of a borrowed stream, or 0 while it could not be asked for.
    id: AtomicU64,
    /// Unknown for a borrowed stream.
    flags: Option<StreamFlags>,
    /// Whether a caller has the raw value.
    exposed: AtomicBool,
    /// See `needs_no_event`.
    queries_to_skip: AtomicU8,
    pub captures: StreamCaptures,
}

impl StreamHandle {
    /// Creates a stream in `context`. A lower `priority` runs sooner, and 0 is the default.
    pub fn create(context: &ContextHandle, flags: StreamFlags, priority: i32) -> Result<StreamHandle> {
        check_flags(flags.bits(), StreamFlags::all().bits())?;
        // The driver would make it non-blocking without a word.
        if context.0.green.is_some() && !flags.contains(StreamFlags::NON_BLOCKING) {
            return Err(Error::invalid("a stream of a green context must be non-blocking"));
        }
        context.0.check()?;
        let vacancy = Vacancy::new()?;
        context.0.create_stream(flags.bits(), priority, |raw| {
            let stream = Stream::new(raw, Some(context.clone()));
            let stream = vacancy.fill(Stream { ownership: Ownership::owned(), flags: Some(flags), ..stream });
            let key = Key::within(context.0.id, raw);
            // A borrowed stream that had this address has been destroyed, and could never be found again.
            registry::find::<Stream>(key).inspect(|gone| gone.stop_lingering());
            registry::insert(key, &stream);
            StreamHandle(stream)
        })
    }

    /// The legacy default stream of `context`, or with `None` of whichever context is current at each use.
    pub fn legacy(context: Option<&ContextHandle>) -> Result<StreamHandle> {
        StreamHandle::default_for_caller(LEGACY, context)
    }

    /// The per-thread default stream of `context`, or with `None` of whichever context is current at each use.
    pub fn per_thread(context: Option<&ContextHandle>) -> Result<StreamHandle> {
        StreamHandle::default_for_caller(PER_THREAD, context)
    }

    fn default_for_caller(which: usize, context: Option<&ContextHandle>) -> Result<StreamHandle> {
        context.map_or(Ok(()), |context| context.0.check_unless_in_callback())?;
        StreamHandle::default_of(which, context).inspect(|stream| stream.as_ref().count_as_live())
    }

    fn default_of(which: usize, context: Option<&ContextHandle>) -> Result<StreamHandle> {
        if which == PER_THREAD && context.is_some_and(|context| context.0.green.is_some()) {
            return Err(Error::new(Status::UNSUPPORTED, "a green context has no per-thread stream"));
        }
        static UNBOUND: [OnceLock<StreamHandle>; 2] = [const { OnceLock::new() }; 2];
        let kept = &context.map_or(&UNBOUND, |context| &context.0.default_streams)[which - LEGACY];
        if let Some(stream) = kept.get() {
            return Ok(stream.clone());
        }
        let raw = without_provenance_mut(which);
        let key = Key::within(context.map_or(u64::MAX, |context| context.0.id), raw);
        let make = || Ok(Vacancy::new()?.fill_uncounted(Stream::new(raw, context.cloned())));
        let stream = StreamHandle(registry::find_or_insert(key, |_| true, make)?);
        // These hold nothing that could go. Threads then share them without counting, and they keep their heaps.
        if context.is_none_or(|context| context.as_ref().is_permanent()) {
            stream.as_ref().make_permanent();
            kept.get_or_init(|| stream.clone());
        }
        Ok(stream)
    }

    /// The driver's handle, valid while this one is held. For a default stream it is 1 or 2.
    pub fn raw(&self) -> Result<CUstream> {
        self.0.context.as_ref().map_or(Ok(()), |context| context.0.check_unless_in_callback())?;
        self.0.expose();
        Ok(self.0.raw.0)
    }

    /// The stream's context. For an unbound default stream that is the current one, and it fails if there is none.
    pub fn context(&self) -> Result<ContextHandle> {
        let context = self.0.context.clone().map_or_else(current_context, Ok)?;
        context.as_ref().count_as_live();
        Ok(context)
    }

    /// The number of the device of the stream's [`context`](Self::context).
    pub fn device(&self) -> Result<i32> {
        Ok(self.0.context.clone().map_or_else(current_context, Ok)?.device())
    }

    /// The stream's priority.
    pub fn priority(&self) -> Result<i32> {
        let (stream, mut priority) = (self.bound()?, 0);
        let steady = stream.0.steady();
        if steady.capture()? == Capture::Elsewhere {
            return Err(Capture::legacy_refusal());
        }
        // SAFETY: the stream is alive.
        stream.0.enter(|| unsafe { driver::cuStreamGetPriority(stream.0.raw.0, &mut priority) })?;
        Ok(priority)
    }

    /// The flags that the stream was created with.
    ///
    /// # Errors
    /// [`Status::CAPTURING`] for a borrowed stream that is capturing, since asking would void the capture.
    pub fn flags(&self) -> Result<StreamFlags> {
        if let Some(flags) = self.0.flags {
            return Ok(flags);
        }
        let mut flags = 0;
        // SAFETY: the stream is alive.
        self.outside_capture(|raw| unsafe { driver::cuStreamGetFlags(raw, &mut flags) })?;
        Ok(StreamFlags::from_bits_retain(flags))
    }
}

impl Stream {
    fn new(raw: CUstream, context: Option<ContextHandle>) -> Stream {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        Stream {
            raw: Raw(raw),
            context,
            ownership: Ownership::default(),
            channel: Channel::default(),
            lingering: Lock::new(None),
            last_pool: AtomicU64::new(u64::MAX),
            number: NUMBERS.fetch_add(1, Relaxed),
            id: AtomicU64::new(0),
            flags: None,
            exposed: AtomicBool::new(false),
            queries_to_skip: AtomicU8::new(0),
            captures: StreamCaptures::default(),
        }
    }

    /// Finds it in the registry.
    pub fn key(&self) -> Key {
        Key::within(self.context().0.id, self.raw.0)
    }

    pub fn is_exposed(&self) -> bool {
        self.exposed.load(Relaxed)
    }

    pub fn is_known_not_to_block(&self) -> bool {
        self.flags.is_some_and(|flags| flags.contains(StreamFlags::NON_BLOCKING))
    }

    pub fn expose(&self) {
        self.exposed.store(true, Relaxed);
        self.expect_captures();
    }

    #[inline]
    pub fn is_default(&self) -> bool {
        self.raw.0.addr() <= PER_THREAD
    }

    pub fn is_legacy(&self) -> bool {
        self.raw.0.addr() == LEGACY
    }

    #[inline]
    pub fn is_per_thread(&self) -> bool {
        self.raw.0.addr() == PER_THREAD
    }

    /// Whether it exists for as long as we hold it and its context lives.
    #[inline]
    pub fn is_assured(&self) -> bool {
        self.ownership.is_assured() || self.is_default()
    }

    /// Whether other threads, or later calls, may find it out of reach.
    pub fn is_fleeting(&self) -> bool {
        !self.is_assured() || self.is_per_thread()
    }

    #[inline]
    pub fn context(&self) -> &ContextHandle {
        self.context.as_ref().expect("other modules see a stream only through a BoundStream")
    }

    /// Runs driver calls on it. Only a default stream needs its context to be current.
    #[inline]
    pub fn enter<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.is_default() { self.context().0.enter_itself(operation) } else { operation() }
    }

    /// `enter`, for a copy. The driver's documentation wants a context current for those of pool memory.
    #[inline]
    pub fn enter_to_copy<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.is_default() { self.enter(operation) } else { self.context().0.enter(operation) }
    }
}

impl Lifecycle for Stream {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        let Some(context) = &self.context else { return Ok(()) };
        let tenant = self.channel.tenant.get();
        if !self.ownership.is_owned() && (tenant.is_none() || !self.is_assured()) {
            self.forget_captures(true);
            return Ok(());
        }
        site.permit()?;
        let is_dead = context.0.is_dead()?;
        if !is_dead && self.capture()? != Capture::None {
            self.abandon_capture(site)?;
        }
        tenant.map_or(Ok(()), |tenant| tenant.leave(self, site))?;
        let _pass = context.0.not_held_up(site)?;
        self.forget_captures(false);
        if self.ownership.is_owned() && !context.0.was_lost() {
            Teardown::new(Cost::HeldUp)
                .of(&context.0)
                // SAFETY: it is ours, and this is the last use.
                .call(|| unsafe { driver::cuStreamDestroy(self.raw.0) })?;
        }
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        match self.raw.0.addr() {
            LEGACY => description.detail(format_args!("legacy")),
            PER_THREAD => description.detail(format_args!("per-thread")),
            _ => description.detail(format_args!("{:p}", self.raw.0)),
        }
        .holds(&self.context);
        lock_unless_stuck(|| self.lingering.try_lock()).inspect(|held| _ = description.holds(&**held));
        lock_unless_stuck(|| self.channel.graph_memory.try_lock())
            .inspect(|held| _ = description.holds(&**held));
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
