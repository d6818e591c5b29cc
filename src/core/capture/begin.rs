//! Beginning, joining and ending captures.

use std::ptr::null_mut;

use super::gate::Steady;
use super::open::{self, Open, Participant};
use super::{Capture, abandoned};
use crate::core::context::ContextHandle;
use crate::core::hold::Hold;
use crate::core::stream::{BoundStream, Stream, StreamHandle};
use crate::driver::{self, CUgraph, CUstream};
use crate::runtime::diagnostics::log;
use crate::runtime::table::Shared;
use crate::runtime::{lock, registry, thread};
use crate::{AnyHandle, Error, Result};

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

/// An existing graph that a capture goes into.
#[derive(Clone)]
pub(crate) struct Target {
    pub graph: AnyHandle,
    /// The outermost graph that it is in, and the way from there.
    pub root: AnyHandle,
    pub path: Vec<u64>,
    /// Whether the capture is all that will run in the graph's launches so far.
    pub is_whole_graph: bool,
    /// Runs the capture's end while no other call uses the graph. The end says whether it has failed, which the graph
    /// does not survive.
    pub run_end: fn(&AnyHandle, &mut dyn FnMut() -> bool),
}

impl Target {
    pub(super) fn is_inside(&self, outer: &Target) -> bool {
        self.root == outer.root && self.path.len() > outer.path.len() && self.path.starts_with(&outer.path)
    }
}

/// What a capture has ended in.
pub(crate) enum Ended {
    /// A graph that we did not choose, and the hold that was lent to it.
    InGraph(CUgraph, Option<Shared<Hold>>),
    InTarget(AnyHandle),
}

impl Stream {
    /// Runs `start`, which may put the stream into a capture, when no other call of ours can be harmed by that.
    pub fn start_capturing<T>(&self, start: impl FnOnce(&Steady<'_>) -> Result<T>) -> Result<T> {
        let captures = &self.context().0.captures;
        let blocks_legacy = !self.is_legacy() && !self.is_known_not_to_block();
        let legacy = blocks_legacy.then(|| BoundStream::legacy(self.context())).transpose()?;
        let others = Vec::from_iter(legacy.iter().map(|legacy| &*legacy.0));
        self.expect_captures();
        let _beginning = captures.beginning.count_in();
        let (steady, _others) = self.close_gates(&others, || captures.synchronizing.are_none())?;
        self.enter(|| start(&steady))
    }

    /// Runs `end` with the gates closed of all the streams that we know to be in its capture.
    fn ending_capture<T>(&self, end: impl FnOnce(&Steady<'_>) -> Result<T>) -> Result<T> {
        let joined = open::began_on(self).map(|open| open.joined).unwrap_or_default();
        let joined: Vec<Shared<Stream>> =
            joined.iter().filter_map(|other| registry::find(other.key)).collect();
        let (steady, _others) =
            self.close_gates(&Vec::from_iter(joined.iter().map(|other| &**other)), || true)?;
        self.enter(|| end(&steady))
    }

    /// Ends a capture that we began, on any thread, and lets go of what that has recorded.
    pub(super) fn cancel_capture(&self) -> Result<()> {
        self.cancel_capture_sparing(|_| false)
    }

    /// `cancel_capture`, for one that other code may have begun into a graph that `has_handle`.
    pub fn cancel_capture_sparing(&self, has_handle: fn(CUgraph) -> bool) -> Result<()> {
        let _ended = self.ending_capture(|steady| steady.discard_capture(has_handle))?;
        Ok(())
    }
}

impl Steady<'_> {
    /// Notes the capture, if any, that the stream is in after waiting for an event.
    pub fn note_join(&self) -> Result<()> {
        let Some(id) = self.capture_id()? else { return Ok(()) };
        Hold::of_capture(self)?;
        open::note_member(self, id);
        Ok(())
    }

    /// A capture that fails takes its graph's bodies with it, and the driver crashes if one of those is still being
    /// captured, or has gone already (the probe's `parent_` rows).
    pub(super) fn check_safe_to_end(&self) -> Result<()> {
        let Some(Open { target: Some(target), has_lost_a_body, .. }) = open::began_on(self) else {
            return Ok(());
        };
        match self.capture()? {
            Capture::None | Capture::Elsewhere => Ok(()),
            _ if open::has_one_inside(&target) => {
                Err(Error::capturing("the capture into a body must end before that into its graph"))
            }
            Capture::Voided if has_lost_a_body => Err(Error::capturing(
                "this capture and one into a body were both voided, so the driver would crash in ending it",
            )),
            _ => Ok(()),
        }
    }

    /// Has the driver end the capture. If it is over then, our note of it goes to `ended`.
    fn end(&self, ended: &mut Option<Open>) -> Result<CUgraph> {
        let (open, mut graph) = (open::began_on(self), null_mut());
        let (mut outcome, mut after) = (Ok(()), Ok(Capture::None));
        let mut end = || {
            // Here, where no capture into a body of its graph can begin.
            if let Err(refusal) = self.check_safe_to_end() {
                (outcome, after) = (Err(refusal), Ok(Capture::Active));
                return false;
            }
            let _no_reader = open.as_ref().map(|open| lock(&open.nodes));
            // SAFETY: the stream is alive.
            outcome = unsafe { driver::cuStreamEndCapture(self.raw.0, &mut graph) };
            if outcome.is_err() {
                after = self.capture();
            }
            // If we cannot tell whether the capture is over, its graph may be gone.
            outcome.is_err() && !matches!(after, Ok(Capture::Active | Capture::Voided))
        };
        match open.as_ref().and_then(|open| open.target.as_ref()) {
            Some(target) => (target.run_end)(&target.graph, &mut || {
                let may_be_lost = end();
                if may_be_lost {
                    open::note_lost_body(target);
                }
                may_be_lost
            }),
            None => _ = end(),
        }
        if matches!(after, Ok(Capture::None)) {
            *ended = open::forget(self);
        }
        outcome.map(|()| graph)
    }

    /// Returns our note of it, to be dropped outside the gate.
    fn discard_capture(&self, has_handle: fn(CUgraph) -> bool) -> Result<Option<Open>> {
        let mut ended = None;
        match self.end(&mut ended) {
            Ok(_) if ended.as_ref().is_some_and(|open| open.target.is_some()) => {}
            Ok(graph) if has_handle(graph) => {}
            // SAFETY: the graph is ours.
            Ok(graph) => unsafe { driver::cuGraphDestroy(graph) }
                .unwrap_or_else(|error| log::failure("a cancelled capture's graph is leaked", &error)),
            // Most failures end the capture too, with no graph.
            Err(error) => (self.capture()? == Capture::None).then_some(()).ok_or(error)?,
        }
        Ok(ended)
    }
}

impl StreamHandle {
    /// Begins to record this stream's work into a graph, which holds every handle that the work uses.
    /// It first waits for threads that are synchronizing the stream or its context through us.
    ///
    /// [`capture`](Self::capture) also ends the capture if an error or a panic comes first.
    pub fn begin_capture(&self, mode: CaptureMode) -> Result<()> {
        // SAFETY: the stream is alive.
        self.begin_capture_with(mode, None, |raw, mode| unsafe { driver::cuStreamBeginCapture(raw, mode) })
    }

    /// `begin` has the driver begin it. A target comes with a hold that it keeps.
    pub(crate) fn begin_capture_with(
        &self,
        mode: CaptureMode,
        target: Option<(Target, &Shared<Hold>)>,
        begin: impl FnOnce(CUstream, i32) -> Result<()>,
    ) -> Result<()> {
        /// Undoes it after a later failure.
        struct EndUnlessKept<'a>(&'a Stream);
        impl Drop for EndUnlessKept<'_> {
            fn drop(&mut self) {
                self.0
                    .cancel_capture()
                    .unwrap_or_else(|error| log::failure("a capture is left open", &error));
            }
        }

        let (stream, this_thread) = (self.bound()?, Some(thread::local().id()));
        let (raw_mode, thread) = match mode {
            CaptureMode::Global => (driver::CU_STREAM_CAPTURE_MODE_GLOBAL, this_thread),
            CaptureMode::ThreadLocal => (driver::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, this_thread),
            CaptureMode::Relaxed => (driver::CU_STREAM_CAPTURE_MODE_RELAXED, None),
        };
        let (mut begun, mut _stale, mut _not_begun, (target, hold)) = (None, None, None, target.unzip());
        let id = stream.0.start_capturing(|steady| {
            steady.capture()?.refuse()?;
            _stale = open::forget(steady);
            // First, so that the end of a capture into a graph around its own cannot miss it.
            open::note_begin(Open {
                id: None,
                origin: Participant::of(steady),
                joined: Vec::new(),
                thread,
                target,
                has_lost_a_body: false,
                nodes: Default::default(),
            });
            begin(steady.raw.0, raw_mode).inspect_err(|_| _not_begun = open::forget(steady))?;
            begun = Some(EndUnlessKept(&stream.0));
            let Some(id) = steady.capture_id()? else { return Ok(None) };
            open::note_id(steady, id);
            match hold {
                Some(hold) => Hold::assign(hold, steady, id),
                None => drop(Hold::of_capture(steady)?),
            }
            Ok(Some(id))
        })?;
        abandoned::watch(&stream.0, id)?;
        std::mem::forget(begun);
        Ok(())
    }

    /// Ends the capture. `own` is called as soon as the driver has done so, with the capture's id.
    pub(crate) fn end_capture_with<T>(
        &self,
        own: impl FnOnce(Ended, Option<u64>, &ContextHandle) -> Result<T>,
    ) -> Result<T> {
        let (stream, mut ended) = (self.bound()?, None);
        stream.0.ending_capture(|steady| {
            let id = steady.capture_id().ok().flatten();
            let open = open::began_on(steady).filter(|open| id.is_some() && open.id == id);
            if open
                .as_ref()
                .is_some_and(|open| open.thread.is_some_and(|thread| thread != thread::local().id()))
            {
                return Err(Error::capturing(
                    "only a relaxed capture can end on another thread than it began on",
                ));
            }
            let hold = id.and_then(|id| Hold::find_by_capture_id(steady, id));
            let graph = steady.end(&mut ended)?;
            let target = ended
                .as_ref()
                .filter(|open| id.is_none() || open.id == id)
                .and_then(|open| open.target.clone());
            own(
                target.map_or(Ended::InGraph(graph, hold), |target| Ended::InTarget(target.graph)),
                id,
                steady.context(),
            )
        })
    }
}
