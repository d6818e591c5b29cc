//! Events.

mod spares;

use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

pub(crate) use spares::SpareEvents;

use crate::core::capture::Capture;
use crate::core::context::{Context, ContextHandle};
use crate::core::declare::{Raw, non_null};
use crate::core::imports;
use crate::core::stream::{Stream, StreamHandle};
use crate::core::teardown::{Cost, Teardown};
use crate::core::timeline::Past;
use crate::driver::{self, CUevent, CUevent_st};
use crate::error::check_flags;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Lifecycle, Vacancy, fits_in_slot};
use crate::runtime::{Lock, wait_until};
use crate::{AnyHandle, Error, Result, Status};

handle! {
    /// A CUDA event. It holds its context.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// let event = EventHandle::create(&context, EventFlags::DISABLE_TIMING)?;
    /// event.record(&stream)?;
    /// event.synchronize()?;
    /// # Ok::<(), Error>(())
    /// ```
    EventHandle(Event) = EVENT
}

bitflags::bitflags! {
    /// The driver's `CU_EVENT_` flags.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventFlags: u32 {
        /// A thread that waits for the event sleeps rather than spins.
        const BLOCKING_SYNC = driver::CU_EVENT_BLOCKING_SYNC;
        /// The event keeps no time, which makes it cheaper to record.
        const DISABLE_TIMING = driver::CU_EVENT_DISABLE_TIMING;
        /// The event can be exported to another process. It needs `DISABLE_TIMING`.
        const INTERPROCESS = driver::CU_EVENT_INTERPROCESS;
    }
}

pub(crate) struct Event {
    latest: Lock<Latest>,
    /// Whether a record is under way.
    is_recording: AtomicBool,
    pub context: ContextHandle,
    flags: EventFlags,
    source: Source,
    pub ownership: Ownership,
}

#[derive(Clone, Copy)]
enum Source {
    Created,
    /// Borrowed or adopted, so its flags are unknown.
    Foreign,
    Imported,
}

const _: () = assert!(fits_in_slot::<Event>());

struct Latest {
    raw: Raw<CUevent_st>,
    recorded: Recorded,
    /// What the record comes after, if it was made through us outside a capture.
    past: Option<Past>,
    /// Whether two records have ever overlapped, so that we cannot tell which came last.
    has_raced: bool,
    /// How many threads are looking at it, which a record in a capture must wait for.
    observers: u32,
}

impl Latest {
    #[inline(always)]
    fn new(state: State) -> Lock<Latest> {
        Lock::new(Latest {
            raw: state.raw,
            recorded: state.recorded,
            past: None,
            has_raced: false,
            observers: 0,
        })
    }

    #[inline(always)]
    fn state(&self) -> State {
        State { raw: self.raw, recorded: self.recorded }
    }
}

#[derive(Clone, Copy)]
struct State {
    raw: Raw<CUevent_st>,
    recorded: Recorded,
}

/// An event's latest record through us.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Recorded {
    Never,
    /// The raw event is reused and still has its previous user's record, which no one must see.
    ByPreviousUser,
    Outside,
    InCapture,
}

impl EventHandle {
    /// Creates an event in `context`. Released events are reused, but cannot be told from new ones.
    #[inline]
    pub fn create(context: &ContextHandle, flags: EventFlags) -> Result<EventHandle> {
        check_flags(flags.bits(), EventFlags::all().bits())?;
        context.0.check()?;
        EventHandle::reuse_or_create(context, flags, Vacancy::fill)
    }

    /// An event of the library's own, in a context that the caller has checked.
    pub(crate) fn for_ordering(context: &ContextHandle) -> Result<EventHandle> {
        EventHandle::reuse_or_create(context, EventFlags::DISABLE_TIMING, Vacancy::fill_uncounted)
    }

    #[inline]
    fn reuse_or_create(
        context: &ContextHandle,
        flags: EventFlags,
        fill: impl FnOnce(Vacancy, Event) -> crate::runtime::table::Shared<Event>,
    ) -> Result<EventHandle> {
        let vacancy = Vacancy::new()?;
        let spare = context.0.spare_events.take(flags);
        let own = |state| EventHandle(fill(vacancy, Event::created(state, context, flags)));
        match spare {
            Some(state) => Ok(own(state)),
            None => context.0.enter(|| State::create(flags).map(own)),
        }
    }

    /// A handle that never destroys `raw`, and that holds `keep_alive`. If `raw` is known, it is the known handle.
    ///
    /// # Safety
    /// `raw` is an event of `context`, and stays one for as long as this handle is used.
    pub unsafe fn borrow(
        context: &ContextHandle,
        raw: CUevent,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<EventHandle> {
        let latest = Latest::new(State { raw: non_null(raw)?, recorded: Recorded::Never });
        context.0.check()?;
        let event = Event {
            latest,
            is_recording: AtomicBool::new(false),
            context: context.clone(),
            flags: EventFlags::empty(),
            source: Source::Foreign,
            ownership: Ownership::default(),
        };
        let make = || Ok(Vacancy::new()?.fill(event));
        let event = registry::find_or_insert(Key::within(context.0.id, raw), |_| true, make)?;
        event.as_any().keep_alive(keep_alive);
        Ok(EventHandle(event))
    }

    /// Takes over `raw`, which is destroyed with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `raw` is an event of `context` that no one else will destroy.
    pub unsafe fn adopt(context: &ContextHandle, raw: CUevent) -> Result<EventHandle> {
        // SAFETY: the caller's promise.
        unsafe { EventHandle::borrow(context, raw, None) }.inspect(|event| event.0.ownership.adopt())
    }

    /// The driver's handle, valid while this one is held. An event whose raw value was taken is not reused.
    pub fn raw(&self) -> Result<CUevent> {
        self.0.context.0.check_unless_in_callback()?;
        let (raw, _) = self.0.up_to_date()?;
        registry::insert(Key::within(self.0.context.0.id, raw), &self.0);
        Ok(raw)
    }

    /// The context that the event was made in.
    pub fn context(&self) -> &ContextHandle {
        &self.0.context
    }

    /// The flags that it was created with. The driver cannot say those of an event that other code created.
    pub fn flags(&self) -> Option<EventFlags> {
        (!matches!(self.0.source, Source::Foreign)).then_some(self.0.flags)
    }

    /// Marks the work that `stream`, which must be of the event's context, has queued so far.
    pub fn record(&self, stream: &StreamHandle) -> Result<()> {
        stream.enqueue([], |submission| {
            let past =
                submission.stream.channel().timeline.past().filter(|_| submission.capture() == Capture::None);
            if *submission.stream.context() == self.0.context {
                return self.0.record(submission.stream, submission.capture(), past);
            }
            // A green context shares events with its primary context, so the driver has the last word.
            self.0.context.0.check()?;
            self.0.record(submission.stream, submission.capture(), past).map_err(|error| match error {
                error if error.is(driver::CUDA_ERROR_INVALID_HANDLE) => {
                    Error::new(Status::WRONG_CONTEXT, "the event and the stream belong to different contexts")
                }
                error => error,
            })
        })
    }

    /// Whether the marked work is done, which it is if the event was never recorded.
    pub fn query(&self) -> Result<bool> {
        self.0.context.0.check()?;
        relaxed(|| self.0.query())
    }

    /// Waits for the marked work.
    pub fn synchronize(&self) -> Result<()> {
        self.0.context.0.check()?;
        // SAFETY: the event is alive.
        relaxed(|| self.0.observe(|raw| unsafe { driver::cuEventSynchronize(raw) }))
    }

    /// The milliseconds from `start` to this event. Both must keep time, and be recorded and done.
    pub fn elapsed_since(&self, start: &EventHandle) -> Result<f32> {
        start.0.context.0.check()?;
        let mut milliseconds = 0.0;
        let ask = || {
            start.0.observe(|start| {
                // SAFETY: both are alive.
                self.0.observe(|end| unsafe { driver::cuEventElapsedTime(&mut milliseconds, start, end) })
            })
        };
        self.0.context.within(|| relaxed(ask))?;
        Ok(milliseconds)
    }
}

/// The answer to a query.
pub(crate) fn is_ready(answer: Result<()>) -> Result<bool> {
    match answer {
        Err(error) if error.is(driver::CUDA_ERROR_NOT_READY) => Ok(false),
        answer => answer.map(|()| true),
    }
}

impl State {
    /// A new raw event, in the current context.
    fn create(flags: EventFlags) -> Result<State> {
        let mut raw = null_mut();
        driver::cuEventCreate(&mut raw, flags.bits())?;
        Ok(State { raw: Raw(raw), recorded: Recorded::Never })
    }
}

impl Event {
    #[inline(always)]
    fn created(state: State, context: &ContextHandle, flags: EventFlags) -> Event {
        let (latest, is_recording, context) = (Latest::new(state), AtomicBool::new(false), context.clone());
        Event { latest, is_recording, context, flags, source: Source::Created, ownership: Ownership::owned() }
    }

    /// It owns a share of the import of `raw`.
    pub fn imported(raw: CUevent, context: &ContextHandle) -> Event {
        let state = State { raw: Raw(raw), recorded: Recorded::Never };
        let flags = EventFlags::INTERPROCESS | EventFlags::DISABLE_TIMING;
        Event { source: Source::Imported, ..Event::created(state, context, flags) }
    }

    pub fn check_exportable(&self) -> Result<()> {
        match self.source {
            Source::Imported => Err(imports::not_exportable()),
            Source::Created if !self.flags.contains(EventFlags::INTERPROCESS) => {
                Err(Error::invalid("the event was not created with the interprocess flag"))
            }
            Source::Created | Source::Foreign => Ok(()),
        }
    }
}

// These take the event's context to be checked.
impl Event {
    pub fn is_exposed(&self) -> bool {
        self.ownership.is_registered()
    }

    /// The caller has entered `stream`, and found it to be in `capture`.
    pub fn record(&self, stream: &Stream, capture: Capture, past: Option<Past>) -> Result<()> {
        let recorded = if capture == Capture::None { Recorded::Outside } else { Recorded::InCapture };
        // Marked first, so that no other thread swaps the raw event away meanwhile.
        let before = {
            let mut latest = self.latest.lock();
            latest.has_raced |= self.is_recording.load(Acquire);
            self.is_recording.store(true, Relaxed);
            let before = latest.state();
            (latest.recorded, latest.past) = (recorded, past);
            before
        };
        if recorded == Recorded::InCapture {
            wait_until(|| self.latest.lock().observers == 0);
        }
        // SAFETY: both are alive.
        let outcome = unsafe { driver::cuEventRecord(before.raw.0, stream.raw.0) }.inspect_err(|_| {
            let exposed_since = before.recorded == Recorded::ByPreviousUser && self.is_exposed();
            let mut latest = self.latest.lock();
            latest.recorded = if exposed_since { Recorded::Never } else { before.recorded };
            latest.past = None;
        });
        self.is_recording.store(false, std::sync::atomic::Ordering::Release);
        outcome
    }

    /// What a wait for the event is sure to come after, if this gives the same before and after that wait.
    pub fn past(&self) -> Option<Past> {
        let latest = self.latest.lock();
        // Other code can record an event whose raw value it has, and so can another process.
        let is_ours = !self.is_exposed() && !self.flags.contains(EventFlags::INTERPROCESS);
        latest.past.clone().filter(|_| is_ours && !latest.has_raced && !self.is_recording.load(Acquire))
    }

    /// The raw event, first swapped for a new one if it still has its previous user's record.
    pub fn up_to_date(&self) -> Result<(CUevent, Recorded)> {
        let mut state = self.latest.lock().state();
        if state.recorded == Recorded::ByPreviousUser {
            self.replace_stale()?;
            state = self.latest.lock().state();
        }
        Ok((state.raw.0, state.recorded))
    }

    #[cold]
    fn replace_stale(&self) -> Result<()> {
        let vacancy = Vacancy::new()?;
        let own = |state| vacancy.fill_uncounted(Event::created(state, &self.context, self.flags));
        // Whichever raw event is left over goes with this handle.
        let other = self.context.0.enter(|| State::create(self.flags).map(own))?;
        let mut latest = self.latest.lock();
        if latest.recorded == Recorded::ByPreviousUser {
            std::mem::swap(&mut *latest, &mut *other.latest.lock());
        }
        drop(latest);
        Ok(())
    }

    /// Runs `look` on the raw event, unless that would void a capture.
    fn observe<T>(&self, look: impl FnOnce(CUevent) -> Result<T>) -> Result<T> {
        let raw = loop {
            let mut latest = self.latest.lock();
            match latest.recorded {
                Recorded::InCapture => {
                    return Err(Error::capturing("the event was last recorded in a capture"));
                }
                Recorded::ByPreviousUser => drop(latest),
                Recorded::Never | Recorded::Outside => {
                    latest.observers += 1;
                    break latest.raw.0;
                }
            }
            self.replace_stale()?;
        };
        let outcome = look(raw);
        self.latest.lock().observers -= 1;
        outcome
    }

    /// The caller is in relaxed mode.
    pub fn query(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        self.observe(|raw| is_ready(unsafe { driver::cuEventQuery(raw) }))
    }
}

fn destroy(raw: Raw<CUevent_st>, context: &Context, site: &Site) -> Result<(), Wait> {
    // SAFETY: both callers own the event, and forget it once this succeeds.
    Teardown::new(Cost::HeldUp).of(context).run(site, || unsafe { driver::cuEventDestroy(raw.0) })
}

impl Lifecycle for Event {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        let (raw, context) = (self.latest.get_mut().raw, &self.context.0);
        let destroy = || destroy(raw, context, site);
        match self.source {
            Source::Imported => imports::give_up::<Event>(Key::within(context.id, raw.0), destroy),
            _ if self.ownership.is_owned() => destroy(),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn recycle(&mut self, site: &Site) -> bool {
        let state = self.latest.get_mut().state();
        let reusable =
            self.ownership.is_owned() && !self.is_exposed() && state.recorded != Recorded::InCapture;
        reusable && self.context.0.spare_events.put(self.flags, state, site.local)
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("flags {:#x}", self.flags.bits())).holds([&self.context]);
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }

    fn check(&self) -> Result<()> {
        self.context.0.check()
    }
}
