//! Stream capture: looking at it, and keeping our other calls out of its way.
//!
//! Looking at a stream and acting on the answer are two steps. Each stream has a gate that makes them one: a call
//! holds a [`Steady`] stream, and a capture begins, spreads or ends only while the gates of its streams are closed.
//! `open` has what we remember of the captures that were begun through us.

mod abandoned;
mod begin;
mod gate;
mod open;
mod passes;

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{self, AtomicBool};

pub use begin::CaptureMode;
pub(crate) use begin::{Ended, Target};
pub(crate) use gate::{Clear, Steady, is_willing_to_wait};
use passes::Gate;
pub(crate) use passes::Threads;
use smallvec::SmallVec;

use crate::core::context::ContextHandle;
use crate::core::stream::{BoundStream, Stream, StreamHandle};
use crate::driver::{self, CUgraph, CUgraphNode, CUstream};
use crate::runtime::scope::relaxed;
use crate::runtime::{lock, registry};
use crate::{Error, Result};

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

    pub fn refuse(self) -> Result<()> {
        match self {
            Capture::None => Ok(()),
            Capture::Elsewhere => Err(Capture::legacy_refusal()),
            Capture::Active | Capture::Voided => Err(Error::capturing("the stream is capturing")),
        }
    }
}

/// An active capture, as one of its streams sees it.
pub(crate) struct Active {
    pub id: u64,
    /// The addresses of the nodes that the stream's next work will follow.
    pub after: SmallVec<[usize; 2]>,
}

/// A stream's capture state.
#[derive(Default)]
pub(crate) struct StreamCaptures {
    gate: Gate,
    /// Whether anything has happened that could put it into a capture. Once true, it stays so.
    is_possible: AtomicBool,
}

/// A context's capture state.
#[derive(Default)]
pub(crate) struct ContextCaptures {
    legacy_gate: Gate,
    /// How many threads are in `cuCtxSynchronize`, which would void any capture, and how many are about to begin one.
    synchronizing: Threads,
    beginning: Threads,
}

impl Stream {
    /// Other code cannot capture a stream whose raw value it never had, so until this is true the fast paths
    /// need not ask the driver. Anyone can name a default stream.
    #[inline(always)]
    pub fn may_capture(&self) -> bool {
        self.captures.is_possible.load(Relaxed) || self.is_default()
    }

    /// Comes before whatever could put the stream into a capture.
    pub fn expect_captures(&self) {
        self.captures.is_possible.store(true, Relaxed);
    }

    /// Its capture status. Asking harms nothing.
    #[inline(always)]
    pub fn capture(&self) -> Result<Capture> {
        if self.is_default() { self.capture_of_default() } else { self.ask_capture() }
    }

    /// Whether it is itself in a capture, asking no more than need be. Its context is alive.
    #[inline(always)]
    pub fn has_capture(&self) -> Result<bool> {
        Ok(self.may_capture() && !self.is_legacy() && self.capture()? != Capture::None)
    }

    /// The opposite of `has_capture`, for the fast paths. It neither switches contexts nor reports a failure, so a no
    /// has to be looked into.
    #[inline(always)]
    pub fn is_surely_not_capturing(&self) -> bool {
        if !self.may_capture() || self.is_legacy() {
            return true;
        }
        let mut status = 0;
        (!self.is_default() || self.context().0.is_current().unwrap_or(false))
            // SAFETY: as in `ask_capture`.
            && unsafe { driver::cuStreamIsCapturing(self.raw.0, &mut status) }.is_ok()
            && status == driver::CU_STREAM_CAPTURE_STATUS_NONE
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

    /// The id of the stream's capture, if that is active.
    pub fn capture_id(&self) -> Result<Option<u64>> {
        Ok(self.ask_about_capture(null_mut(), null_mut())?.map(|(id, _)| id))
    }

    fn ask_about_capture(
        &self,
        after: *mut *const CUgraphNode,
        count: *mut usize,
    ) -> Result<Option<(u64, CUgraph)>> {
        let (mut status, mut id, mut graph) = (0, 0, null_mut());
        // SAFETY: as in `capture`; the last two outputs are null, or the caller's own.
        self.enter(|| unsafe {
            driver::cuStreamGetCaptureInfo(self.raw.0, &mut status, &mut id, &mut graph, after, count)
        })?;
        Ok((status == driver::CU_STREAM_CAPTURE_STATUS_ACTIVE).then_some((id, graph)))
    }
}

impl Steady<'_> {
    /// The id and the graph of the stream's capture, if that is active.
    pub fn capture_graph(&self) -> Result<Option<(u64, CUgraph)>> {
        self.ask_about_capture(null_mut(), null_mut())
    }

    /// The stream's capture, if that is active.
    pub fn active_capture(&self) -> Result<Option<Active>> {
        self.with_active_capture(Ok)
    }

    /// Runs `read` on the stream's capture, if that is active. One that we began does not end through us meanwhile.
    pub fn with_active_capture<T>(&self, read: impl FnOnce(Active) -> Result<T>) -> Result<Option<T>> {
        let Some(id) = self.capture_id()? else { return Ok(None) };
        let (channel, guard) = (self.channel(), open::nodes_of(id));
        // The driver's list lasts only until the next call on the stream.
        let (turn, _no_end) = (channel.take_turn(), guard.as_deref().map(lock));
        let (mut nodes, mut count) = (std::ptr::null(), 0);
        if self.ask_about_capture(&mut nodes, &mut count)?.is_none_or(|(now, _)| now != id) {
            return Ok(None);
        }
        // SAFETY: the driver has just given that many.
        let after = (0..count).map(|index| unsafe { nodes.add(index).read() }.expose_provenance()).collect();
        drop(turn);
        read(Active { id, after }).map(Some)
    }
}

impl StreamHandle {
    /// Whether the stream is in a capture, valid or voided, whoever began it.
    pub fn is_capturing(&self) -> Result<bool> {
        Ok(matches!(self.bound()?.0.capture()?, Capture::Active | Capture::Voided))
    }

    /// Runs `operation`, which may wait and would void a capture, in relaxed mode, or refuses if there is one.
    pub(crate) fn outside_capture<T>(&self, operation: impl FnOnce(CUstream) -> Result<T>) -> Result<T> {
        let stream = self.bound()?;
        let stream = stream.0.steady();
        stream.enter(|| {
            stream.capture()?.refuse()?;
            relaxed(|| operation(stream.raw.0))
        })
    }
}

impl ContextHandle {
    /// Waits for all the work in this context.
    ///
    /// # Errors
    /// [`Status::CAPTURING`](crate::Status::CAPTURING) while a stream that we know of is capturing there.
    /// We cannot see other code's captures on its own non-blocking streams, and this call voids those.
    pub fn synchronize(&self) -> Result<()> {
        let (captures, legacy) = (&self.0.captures, BoundStream::legacy(self)?);
        let is_capturing = |stream: &Stream| stream.capture().map(|capture| capture != Capture::None);
        self.invoke(|| {
            // A capture that is not beginning yet will wait for this.
            let _synchronizing = captures.synchronizing.count_in();
            let mut capturing = !captures.beginning.are_none() || is_capturing(&legacy.0)?;
            for stream in registry::all::<Stream>(Some(self.0.id)) {
                let reachable = stream.is_assured()
                    || open::began_on(&stream).is_some() && !Stream::only_lingers(&stream);
                capturing = capturing || reachable && is_capturing(&stream)?;
            }
            if capturing {
                return Err(Error::capturing("a stream of the context is capturing"));
            }
            relaxed(driver::cuCtxSynchronize)
        })
    }
}
