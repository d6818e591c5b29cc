//! Waiting for streams, ordering them, and host functions.

use std::sync::atomic::Ordering::Relaxed;

use super::StreamHandle;
use crate::core::capture::{Capture, Clear, Steady};
use crate::core::event::{EventHandle, Recorded, is_ready};
use crate::core::host_function::{call_host_function, host_function};
use crate::runtime::Lock;
use crate::runtime::scope::relaxed;
use crate::{AnyHandle, Error, Result, driver};

const SKIPPED_AFTER_BUSY: u8 = 15;

impl Clear<'_> {
    /// Whether all its work is done.
    pub fn is_idle(self) -> Result<bool> {
        // SAFETY: the stream is alive.
        self.enter(|| relaxed(|| is_ready(unsafe { driver::cuStreamQuery(self.raw.0) })))
    }

    /// Whether it is found idle, which costs a fraction of an event. A stream that was busy tends to be so again, and
    /// is not asked for a while. A kernel's fault is left for the event to find.
    pub fn needs_no_event(self) -> Result<bool> {
        if let Some(fewer) = self.queries_to_skip.load(Relaxed).checked_sub(1) {
            self.queries_to_skip.store(fewer, Relaxed);
            return Ok(false);
        }
        // A full queue would hold the query up.
        let is_idle =
            !self.is_queuing() && self.is_idle().or_else(|error| self.context().0.if_fault(error, false))?;
        if !is_idle {
            self.queries_to_skip.store(SKIPPED_AFTER_BUSY, Relaxed);
        }
        Ok(is_idle)
    }
}

impl StreamHandle {
    /// Waits for the work queued so far. It refuses a capturing stream.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.outside_capture(|raw| unsafe { driver::cuStreamSynchronize(raw) })
    }

    /// Whether all the work queued so far is done. It refuses a capturing stream.
    pub fn query(&self) -> Result<bool> {
        // SAFETY: the stream is alive.
        self.outside_capture(|raw| is_ready(unsafe { driver::cuStreamQuery(raw) }))
    }

    /// Makes later work on this stream wait for `event`, which may be of any context or device. Waiting for
    /// an event that was recorded in a capture joins that capture.
    pub fn wait_event(&self, event: &EventHandle) -> Result<()> {
        event.0.context.0.check()?;
        let past = event.0.past();
        let (raw, recorded) = event.0.up_to_date()?;
        let stream = self.bound()?;
        let wait = |steady: &Steady<'_>| {
            let (capture, channel) = (steady.capture()?, steady.channel());
            match (capture, recorded) {
                (Capture::Elsewhere, _) => return Err(Capture::legacy_refusal()),
                (_, Recorded::InCapture) if stream.0.is_legacy() => {
                    return Err(Error::capturing("the legacy stream cannot join a capture"));
                }
                (Capture::Active, Recorded::Outside) if !event.0.is_exposed() => {
                    return Err(Error::capturing("a capture cannot wait for work outside it"));
                }
                _ => {}
            }
            let _turn = channel.take_turn();
            // SAFETY: both are alive.
            unsafe { driver::cuStreamWaitEvent(stream.0.raw.0, raw, 0) }?;
            if let (Capture::None, Some(before), Some(after)) = (capture, &past, event.0.past())
                && before.is(&after)
            {
                channel.timeline.join(before);
            }
            Ok(())
        };
        if recorded == Recorded::InCapture {
            let join = |steady: &Steady<'_>| wait(steady).and_then(|()| steady.note_join());
            // A stream that is capturing already begins nothing, so its gate stays open.
            let steady = stream.0.steady();
            if steady.capture()? == Capture::Active {
                return steady.enter(|| join(&steady));
            }
            drop(steady);
            return stream.0.start_capturing(join);
        }
        // Other code may have recorded it in a capture of its own.
        if event.0.is_exposed() {
            stream.0.expect_captures();
        }
        let steady = stream.0.steady_to_queue();
        steady.enter(|| wait(&steady))?;
        if stream.0.may_capture() {
            return Ok(());
        }
        // Another thread may have recorded the event in a capture since we looked.
        let capture = stream.0.capture();
        if !matches!(capture, Ok(Capture::None)) {
            stream.0.expect_captures();
        }
        capture.map(drop)
    }

    /// Makes later work on this stream wait for what `other`, of any context or device, has queued so far.
    pub fn wait_stream(&self, other: &StreamHandle) -> Result<()> {
        let (stream, other) = (self.bound()?, other.bound()?);
        if stream == other {
            return Ok(());
        }
        if stream.0.capture()? == Capture::Active
            && other.0.capture()? == Capture::Active
            && stream.0.capture_id()? != other.0.capture_id()?
        {
            return Err(Error::capturing("the two streams are in different captures"));
        }
        let event = EventHandle::for_ordering(other.0.context())?;
        event.record(&other)?;
        stream.wait_event(&event)
    }

    /// Keeps `handle` alive until the work queued so far is done; in a capture, for as long as the graph.
    pub fn hold(&self, handle: impl AsRef<AnyHandle>) -> Result<()> {
        self.enqueue([], |submission| submission.hold(handle.as_ref()))
    }

    /// Queues `function` to run on a thread of the driver's, once for each launch if it is captured. It must not
    /// call CUDA, but may drop handles. It is dropped when it can no longer run, and never inside the driver.
    pub fn launch_host_function(&self, function: impl Fn() + Send + Sync + 'static) -> Result<()> {
        let (owner, argument) = host_function(function)?;
        self.enqueue([owner.as_ref()], |submission| {
            // SAFETY: the stream is alive, and the callback takes any argument.
            unsafe { driver::cuLaunchHostFunc(submission.raw(), call_host_function, argument) }
        })
    }

    /// Like [`launch_host_function`](Self::launch_host_function), for a function that can run only once. If it is
    /// captured, it runs in the first launch that gets to it.
    pub fn launch_host_function_once(&self, function: impl FnOnce() + Send + 'static) -> Result<()> {
        let function = Lock::new(Some(function));
        self.launch_host_function(move || {
            let taken = function.lock().take();
            taken.into_iter().for_each(|function| function());
        })
    }
}
