//! Stream capture: looking at it, beginning and ending it, and keeping waits out of its way.

use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::notes::Begun;
use super::{Stream, StreamFlags, StreamHandle};
use crate::core::context::ContextHandle;
use crate::core::hold::Hold;
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUgraph, CUstream};
use crate::runtime::diagnostics::log;
use crate::runtime::gate::CAPTURES;
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::Shared;
use crate::runtime::{registry, thread, wait_until};
use crate::{Error, Result};

/// Which threads' unsafe calls void a capture. Ours are safe in every mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureMode {
    /// Any thread's. The capture must end on the thread that began it.
    Global,
    /// This thread's. The capture must end on it.
    ThreadLocal,
    /// No thread's. The capture may end on any thread.
    Relaxed,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Capture {
    None,
    Active,
    /// It has failed, but not ended.
    Voided,
    /// This is the legacy stream, and a blocking stream is capturing: nearly any use would void that.
    Elsewhere,
}

impl Capture {
    pub fn legacy_refusal() -> Error {
        Error::capturing("the legacy stream cannot be used while a blocking stream is capturing")
    }

    fn refuse(self) -> Result<()> {
        match self {
            Capture::None => Ok(()),
            Capture::Elsewhere => Err(Capture::legacy_refusal()),
            Capture::Active | Capture::Voided => Err(Error::capturing("the stream is capturing")),
        }
    }
}

/// A context's threads that a capture must not overlap with. A wait can be long, so it counts itself
/// here rather than keep its pass through the gate, and a capture that is about to begin waits for it.
#[derive(Default)]
pub(crate) struct Waiters {
    for_context: AtomicU32,
    for_legacy_stream: AtomicU32,
    captures_about_to_begin: AtomicU32,
}

struct Counted<'a>(&'a AtomicU32);

impl Counted<'_> {
    fn new(count: &AtomicU32) -> Counted<'_> {
        count.fetch_add(1, SeqCst);
        Counted(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Stream {
    /// Other code cannot capture a stream whose raw value it never had, so until this is true the fast paths
    /// need not ask the driver. Once true, it stays so.
    #[inline(always)]
    pub fn may_capture(&self) -> bool {
        self.may_capture.load(Relaxed)
    }

    /// Comes before whatever could put the stream into a capture.
    pub(super) fn expect_captures(&self) {
        self.may_capture.store(true, Relaxed);
    }

    /// The capture status of a bound stream. Asking harms nothing.
    #[inline(always)]
    pub fn capture(&self) -> Result<Capture> {
        if self.is_default() { self.capture_of_default() } else { self.ask_capture() }
    }

    /// Whether a bound stream is itself in a capture, asking no more than need be. Its context is alive.
    #[inline(always)]
    pub fn has_capture(&self) -> Result<bool> {
        Ok(self.may_capture() && !self.is_legacy() && self.capture()? != Capture::None)
    }

    #[inline(never)]
    fn capture_of_default(&self) -> Result<Capture> {
        if self.context().0.is_current()? { self.ask_capture() } else { self.enter(|| self.ask_capture()) }
    }

    #[inline(always)]
    fn ask_capture(&self) -> Result<Capture> {
        let mut status = 0;
        // SAFETY: every caller has found the stream's context alive, and may touch the stream.
        match unsafe { driver::cuStreamIsCapturing(self.raw.0, &mut status) } {
            Ok(()) if status == driver::CU_STREAM_CAPTURE_STATUS_NONE => Ok(Capture::None),
            Ok(()) if status == driver::CU_STREAM_CAPTURE_STATUS_ACTIVE => Ok(Capture::Active),
            Ok(()) => Ok(Capture::Voided),
            Err(error) => self.capture_from_error(error),
        }
    }

    #[cold]
    fn capture_from_error(&self, error: Error) -> Result<Capture> {
        if error.is(driver::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
            return Ok(Capture::Elsewhere);
        }
        self.context().0.note_fault(&error);
        Err(error)
    }

    /// The id and the graph of the stream's capture, if it is active.
    pub fn active_capture(&self) -> Result<Option<(u64, CUgraph)>> {
        let (mut status, mut id, mut graph) = (0, 0, null_mut());
        // SAFETY: as in `capture`; the last two outputs are optional.
        self.enter(|| unsafe {
            driver::cuStreamGetCaptureInfo(
                self.raw.0,
                &mut status,
                &mut id,
                &mut graph,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok((status == driver::CU_STREAM_CAPTURE_STATUS_ACTIVE).then_some((id, graph)))
    }

    /// Runs `start`, which may put the stream into a capture, when no other call of ours can be harmed by that.
    pub fn start_capturing<T>(&self, start: impl FnOnce() -> Result<T>) -> Result<T> {
        let waiters = &self.context().0.waiters;
        let blocking = !self.flags.is_some_and(|flags| flags.contains(StreamFlags::NON_BLOCKING));
        let in_the_way = [&self.waiters, &waiters.for_context, &waiters.for_legacy_stream];
        let is_clear = || in_the_way[..2 + usize::from(blocking)].iter().all(|count| count.load(SeqCst) == 0);
        self.expect_captures();
        let _announced = Counted::new(&waiters.captures_about_to_begin);
        loop {
            wait_until(is_clear);
            let _closed = CAPTURES.close();
            if is_clear() {
                return self.enter(start);
            }
        }
    }

    /// For a capturing stream's last release: ends the capture if no one else could, and otherwise waits for it.
    pub(super) fn abandon_capture(&self, site: &Site) -> Result<(), Wait> {
        if self.exposed.load(Relaxed) || self.open_capture().is_none_or(|begun| begun.joined) {
            return Err(Wait::Capture);
        }
        site.permit_waiting()?;
        let _closed = CAPTURES.close();
        Teardown::new(Cost::Prompt).call(|| self.discard_capture())?;
        if self.capture()? == Capture::None { Ok(()) } else { Err(Wait::Capture) }
    }

    fn discard_capture(&self) -> Result<()> {
        let mut graph = null_mut();
        self.note_end();
        // SAFETY: the stream is alive, and the graph is ours.
        self.enter(|| match unsafe { driver::cuStreamEndCapture(self.raw.0, &mut graph) } {
            // SAFETY: as above.
            Ok(()) => unsafe { driver::cuGraphDestroy(graph) },
            // Most failures end the capture too, with no graph.
            Err(error) => (self.capture()? == Capture::None).then_some(()).ok_or(error),
        })
    }
}

impl StreamHandle {
    /// Begins to record this stream's work into a graph, which holds every handle that the work uses.
    /// It first waits for threads that are synchronizing the stream or its context through us.
    pub fn begin_capture(&self, mode: CaptureMode) -> Result<()> {
        let stream = self.bound()?;
        let (raw_mode, thread) = match mode {
            CaptureMode::Global => (driver::CU_STREAM_CAPTURE_MODE_GLOBAL, Some(thread::local().id())),
            CaptureMode::ThreadLocal => {
                (driver::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, Some(thread::local().id()))
            }
            CaptureMode::Relaxed => (driver::CU_STREAM_CAPTURE_MODE_RELAXED, None),
        };
        stream
            .0
            .start_capturing(|| {
                stream.0.capture()?.refuse()?;
                // SAFETY: the stream is alive.
                unsafe { driver::cuStreamBeginCapture(stream.0.raw.0, raw_mode) }?;
                let begun = EndUnlessKept(&stream.0);
                stream.0.note_begin(thread)?;
                Ok(begun)
            })
            .map(std::mem::forget)
    }

    /// Ends the capture. `own` gets its graph as soon as the driver has made it, and the hold that was lent to that.
    pub(crate) fn end_capture_with<T>(
        &self,
        own: impl FnOnce(CUgraph, &ContextHandle, Option<Shared<Hold>>) -> T,
    ) -> Result<T> {
        let stream = self.bound()?;
        let _closed = CAPTURES.close();
        stream.0.enter(|| {
            if let Some(Begun { id, thread: Some(thread), .. }) = stream.0.open_capture()
                && thread != thread::local().id()
                && stream.0.active_capture()?.is_some_and(|(active, _)| active == id)
            {
                return Err(Error::capturing(
                    "only a relaxed capture can end on another thread than it began on",
                ));
            }
            let (hold, mut graph) = (Hold::find_of_capture(&stream.0), null_mut());
            // SAFETY: the stream is alive.
            let ended = unsafe { driver::cuStreamEndCapture(stream.0.raw.0, &mut graph) };
            if ended.is_ok() || stream.0.capture().is_ok_and(|capture| capture == Capture::None) {
                stream.0.note_end();
            }
            ended.map(|()| own(graph, stream.0.context(), hold))
        })
    }

    /// Whether the stream is in a capture, valid or voided, whoever began it.
    pub fn is_capturing(&self) -> Result<bool> {
        Ok(matches!(self.bound()?.0.capture()?, Capture::Active | Capture::Voided))
    }

    /// Runs `operation`, which may wait and would void a capture, in relaxed mode, or refuses if there is one.
    pub(crate) fn outside_capture<T>(&self, operation: impl FnOnce(CUstream) -> Result<T>) -> Result<T> {
        let stream = self.bound()?;
        let stream = &stream.0;
        stream.enter(|| {
            let pass = CAPTURES.pass();
            stream.capture()?.refuse()?;
            // Each thread has a per-thread stream of its own, on which no other can begin a capture.
            let waiters = if stream.is_legacy() {
                &stream.context().0.waiters.for_legacy_stream
            } else {
                &stream.waiters
            };
            let _waiting = (!stream.is_per_thread()).then(|| Counted::new(waiters));
            drop(pass);
            relaxed(|| operation(stream.raw.0))
        })
    }
}

/// Undoes a `begin_capture` that failed after the driver's part.
struct EndUnlessKept<'a>(&'a Stream);

impl Drop for EndUnlessKept<'_> {
    fn drop(&mut self) {
        self.0.discard_capture().unwrap_or_else(|error| log::failure("a capture is left open", &error));
    }
}

impl ContextHandle {
    /// Waits for all the work in this context.
    ///
    /// # Errors
    /// [`Status::CAPTURING`](crate::Status::CAPTURING) while a stream that we know of is capturing there.
    /// We cannot see other code's captures on its own non-blocking streams, and this call voids those.
    pub fn synchronize(&self) -> Result<()> {
        let waiters = &self.0.waiters;
        let legacy = StreamHandle::legacy_of(self)?;
        let is_capturing = |stream: &Stream| stream.capture().map(|capture| capture != Capture::None);
        self.invoke(|| {
            let pass = CAPTURES.pass();
            let mut capturing = waiters.captures_about_to_begin.load(SeqCst) > 0 || is_capturing(&legacy.0)?;
            for stream in registry::all::<Stream>(Some(self.0.id)) {
                let reachable =
                    stream.is_assured() || stream.open_capture().is_some_and(|begun| !begun.joined);
                capturing = capturing || reachable && is_capturing(&stream)?;
            }
            if capturing {
                return Err(Error::capturing("a stream of the context is capturing"));
            }
            let _waiting = Counted::new(&waiters.for_context);
            drop(pass);
            relaxed(driver::cuCtxSynchronize)
        })
    }
}
