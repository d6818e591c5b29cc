//! Fences: events of the library's own that tell when a stream has passed a point.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::time::Instant;

use crate::core::capture::{Capture, Clear, Steady};
use crate::core::event::{EventFlags, EventHandle};
use crate::core::stream::{BoundStream, Stream};
use crate::core::timeline::Position;
use crate::os::process;
use crate::runtime::diagnostics::log;
use crate::runtime::gate::{Guard, STALLS};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::wait_until;
use crate::{Result, Status};

/// Everything that one submission uses shares one.
#[derive(Clone)]
pub(crate) struct Fence(Arc<State>);

struct State {
    event: EventHandle,
    position: Position,
    is_done: AtomicBool,
}

impl Stream {
    /// `try_steady`, if a fence would not be held up either.
    pub fn try_steady_to_fence(&self) -> Option<(Steady<'_>, Guard)> {
        self.try_steady().zip(STALLS.try_pass()).filter(|_| !Fence::may_be_held_up(self))
    }
}

impl Fence {
    /// A fence at the end of `stream`.
    pub fn record(stream: Clear<'_>) -> Result<Fence> {
        let event = EventHandle::for_ordering(stream.context())?;
        let position = stream.channel().timeline.advance();
        stream.enter(|| event.0.record(&stream, Capture::None, None))?;
        Ok(Fence(Arc::new(State { event, position, is_done: AtomicBool::new(false) })))
    }

    pub fn position(&self) -> Position {
        self.0.position
    }

    pub fn event(&self) -> &EventHandle {
        &self.0.event
    }

    /// A fence on a stream that its own thread may be using, or `None` if it is capturing.
    pub fn unless_capturing(stream: &Steady<'_>) -> Result<Option<Fence>> {
        let Ok(clear) = stream.look()? else { return Ok(None) };
        let fence = Fence::record(clear)?;
        // Other code may have begun a capture just now. The record does it no harm, but a query would.
        Ok(stream.look()?.is_ok().then_some(fence))
    }

    /// How the work before it has ended, if it has.
    pub fn outcome(&self) -> Result<Option<Status>> {
        let event = &self.0.event.0;
        if event.context.0.is_lost()? {
            return Ok(Some(Status::CONTEXT_LOST));
        }
        match relaxed(|| event.query()) {
            Err(error) if event.context.0.note_fault(&error) => Ok(Some(error.status())),
            answer => Ok(answer?.then_some(Status::OK)),
        }
    }

    /// Work that a reset or a fault has ended counts as done.
    pub fn is_done(&self) -> Result<bool> {
        let State { event, is_done, .. } = &*self.0;
        let context = &event.0.context.0;
        let has_passed = is_done.load(Acquire)
            || context.is_dead()?
            || relaxed(|| event.0.query()).or_else(|error| context.if_fault(error, true))?;
        if has_passed {
            is_done.store(true, std::sync::atomic::Ordering::Release);
        }
        Ok(has_passed)
    }

    /// Whether a fence on `stream` might have to wait for room in some queue.
    pub fn may_be_held_up(stream: &Stream) -> bool {
        let context = &stream.context().0;
        stream.is_queuing() || context.is_queuing() && !context.spare_events.has(EventFlags::DISABLE_TIMING)
    }

    /// `unless_capturing`, for a release.
    pub fn for_release(stream: &Steady<'_>, site: &Site) -> Result<Option<Fence>, Wait> {
        if Fence::may_be_held_up(stream) {
            site.permit_held_up()?;
        }
        let _pass = site.no_stall()?;
        Ok(Fence::unless_capturing(stream)?)
    }

    /// `unless_capturing`, for a wait that may skip a stream.
    pub fn if_possible(stream: &Steady<'_>) -> Option<Fence> {
        let context = &stream.context().0;
        if skip_on_error(context.is_dead())? {
            return None;
        }
        let fenced = Fence::unless_capturing(stream);
        skip_on_error(fenced.or_else(|error| context.if_fault(error, None)))?
    }

    /// `is_done`, for such a wait.
    pub fn is_done_or_failed(&self) -> bool {
        skip_on_error(self.is_done()).unwrap_or(true)
    }

    /// Lets the pools see the frees that came before it, if it is done. A query does not.
    pub fn synchronize(&self) -> Result<()> {
        if self.event().0.context.0.is_dead()? || !self.is_done()? {
            Ok(())
        } else {
            self.event().synchronize()
        }
    }
}

fn skip_on_error<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| log::failure("cannot wait for a stream", error)).ok()
}

/// The streams that are sure to be alive, and on which a fence holds back no other stream.
pub(crate) fn streams_that_can_be_fenced(wanted: impl Fn(&Stream) -> bool) -> Vec<BoundStream> {
    BoundStream::all()
        .filter(|stream| !stream.0.is_default() && stream.0.is_assured() && wanted(&stream.0))
        .collect()
}

/// Waits for what `streams` have queued so far, without being inside the driver meanwhile. It skips those
/// that it cannot fence, so it only ever saves time or memory: nothing may rely on it for safety.
pub(crate) fn wait_for_streams(streams: impl IntoIterator<Item = BoundStream>, deadline: Option<Instant>) {
    let fence = |stream: BoundStream| Fence::if_possible(&stream.0.try_steady()?);
    let fences: Vec<Fence> = streams.into_iter().filter_map(fence).collect();
    let give_up = || !process::is_running() || deadline.is_some_and(|deadline| Instant::now() >= deadline);
    for fence in fences {
        wait_until(|| give_up() || fence.is_done_or_failed());
    }
}
