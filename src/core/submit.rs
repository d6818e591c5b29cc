//! The one way work is queued on a stream, such that what it uses outlives it.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use smallvec::SmallVec;

use crate::core::capture::{Capture, Clear, Steady};
use crate::core::fence::Fence;
use crate::core::hold::Hold;
use crate::core::stream::{BoundStream, StreamHandle};
use crate::core::uses::{Order, Uses};
use crate::driver::{self, CUstream};
use crate::runtime::Lock;
use crate::runtime::table::Shared;
use crate::{AnyHandle, Error, Result};

/// A stream that is ready for work, and that no capture will begin or end on through us.
pub(crate) struct Submission<'a> {
    pub stream: &'a Steady<'a>,
    /// `None` in an active capture.
    pub clear: Option<Clear<'a>>,
    hold: OnceCell<Shared<Hold>>,
}

impl Submission<'_> {
    pub fn raw(&self) -> CUstream {
        self.stream.raw.0
    }

    /// `None` or `Active`.
    pub fn capture(&self) -> Capture {
        if self.clear.is_some() { Capture::None } else { Capture::Active }
    }

    /// Keeps `handle` alive until the work is done, or as long as the graph. Call it before queuing the work.
    pub fn hold(&self, handle: &AnyHandle) -> Result<()> {
        self.get_hold().map(|hold| hold.keep(handle))
    }

    fn get_hold(&self) -> Result<&Shared<Hold>> {
        if let Some(hold) = self.hold.get() {
            return Ok(hold);
        }
        let hold = match self.capture() {
            Capture::None => Hold::new()?,
            _ => Hold::of_capture(self.stream)?.ok_or_else(voided)?,
        };
        Ok(self.hold.get_or_init(|| hold))
    }

    /// `hold`, for what needs it only in a capture.
    pub fn hold_if_capturing(&self, handle: &AnyHandle) -> Result<()> {
        if self.capture() == Capture::None { Ok(()) } else { self.hold(handle) }
    }
}

/// Whose code queues the work.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Library,
    /// It may call us, and the driver in any way.
    Caller,
}

impl StreamHandle {
    /// Runs `work` with the raw stream and with its context current, and makes each of `uses` outlive what that has
    /// queued, even if it fails; in a capture, the graph. It is for launches, copies and library calls of your own.
    ///
    /// `work` may allocate and queue more work. It must not begin, join or end a capture: our calls that would
    /// answer [`Status::WOULD_DEADLOCK`](crate::Status::WOULD_DEADLOCK).
    pub fn submit<T>(&self, uses: &[&AnyHandle], work: impl FnOnce(CUstream) -> Result<T>) -> Result<T> {
        self.submit_all(uses.iter().copied(), work)
    }

    pub(crate) fn submit_all<'h, T>(
        &self,
        uses: impl Iterator<Item = &'h AnyHandle> + Clone,
        work: impl FnOnce(CUstream) -> Result<T>,
    ) -> Result<T> {
        let mut panic = None;
        let outcome = self.enqueue_as(Author::Caller, uses, |submission| {
            let run = || submission.stream.context().0.enter_itself(|| work(submission.raw()));
            // What it has queued before a panic needs its record too.
            catch_unwind(AssertUnwindSafe(|| submission.stream.lend_to_caller(run))).unwrap_or_else(
                |payload| {
                    panic = Some(payload);
                    Err(Error::new(crate::Status::INTERNAL, "the work panicked"))
                },
            )
        });
        panic.map_or(outcome, |payload| resume_unwind(payload))
    }

    /// Runs `work`, which queues something on this stream, and makes each of `uses` outlive that. It
    /// records one event at most.
    pub(crate) fn enqueue<'h, T>(
        &self,
        uses: impl IntoIterator<Item = &'h AnyHandle, IntoIter: Clone>,
        work: impl FnOnce(&Submission<'_>) -> Result<T>,
    ) -> Result<T> {
        self.enqueue_as(Author::Library, uses.into_iter(), work)
    }

    #[inline(always)]
    fn enqueue_as<'h, T>(
        &self,
        author: Author,
        uses: impl Iterator<Item = &'h AnyHandle> + Clone,
        work: impl FnOnce(&Submission<'_>) -> Result<T>,
    ) -> Result<T> {
        let stream = self.bound()?;
        uses.clone().try_for_each(|handle| handle.resource().check())?;
        let steady = stream.0.steady_to_queue();
        steady.enter(|| match steady.look()? {
            Ok(clear) => queue(&stream, &steady, clear, uses, work),
            Err(Capture::Elsewhere) => Err(Capture::legacy_refusal()),
            Err(Capture::Active) => capture(author, &steady, uses, work),
            Err(_) => Err(voided()),
        })
    }
}

/// Where a buffer notes its own uses, which costs nothing on its deallocation stream.
#[inline(always)]
fn order_of(handle: &AnyHandle) -> Option<&Lock<Order>> {
    handle.resource().order()?.downcast_ref()
}

#[inline(always)]
fn queue<'h, T>(
    handle: &BoundStream,
    stream: &Steady<'_>,
    clear: Clear<'_>,
    uses: impl Iterator<Item = &'h AnyHandle>,
    work: impl FnOnce(&Submission<'_>) -> Result<T>,
) -> Result<T> {
    let submission = Submission { stream, clear: Some(clear), hold: OnceCell::new() };
    let mut orders = SmallVec::<[_; 8]>::new();
    for used in uses {
        match order_of(used) {
            Some(order) => orders.push(order),
            None => submission.hold(used)?,
        }
    }
    let outcome = work(&submission);

    // After a failure too, since part of the work may have been queued.
    let (fence, context) = (OnceCell::new(), stream.context());
    let shared = || fence.get_or_init(|| Fence::record(clear)).as_ref().ok();
    submission.hold.get().inspect(|hold| Uses::add(&hold.uses, shared(), context));
    for order in orders {
        let is_home = order.lock().home.as_ref().is_some_and(|home| home.is(handle));
        if !is_home {
            Uses::add(order, shared(), context);
        }
    }
    let recorded = fence.into_inner().map_or(Ok(()), |fence| fence.map(drop));
    outcome.and_then(|value| recorded.and(clear.learn_id()).map(|()| value))
}

fn capture<'h, T>(
    author: Author,
    stream: &Steady<'_>,
    uses: impl Iterator<Item = &'h AnyHandle>,
    work: impl FnOnce(&Submission<'_>) -> Result<T>,
) -> Result<T> {
    let submission = Submission { stream, clear: None, hold: OnceCell::new() };
    let (hold, mut temporaries) = (submission.get_hold()?, Vec::new());
    for used in uses {
        match order_of(used) {
            Some(order) if stream.has_temporary(order)? => temporaries.push((used, order)),
            _ => hold.keep(used),
        }
    }
    let channel = stream.channel();
    // A release may need the turn, so no caller's code runs with it.
    let turn = (author == Author::Library).then(|| channel.take_turn());
    let outcome = work(&submission);
    drop(turn);
    for (handle, order) in temporaries {
        if !stream.note_captured_use(order).unwrap_or(false) {
            hold.keep(handle);
        }
    }
    // An end closes no gate of a thread's own stream, or of one that is just joining. Then the work may be running.
    let after = stream.capture();
    if !matches!(after, Ok(Capture::Active | Capture::Voided)) {
        hold.outlast_context(stream.context());
    }
    outcome.and_then(|value| after.map(|_| value))
}

impl Steady<'_> {
    /// Whether the memory is a temporary of the stream's capture.
    fn has_temporary(&self, order: &Lock<Order>) -> Result<bool> {
        let is_temporary = order.lock().uses.is_temporary();
        Ok(is_temporary && self.capture_id()?.is_some_and(|id| order.lock().uses.nodes_in(id).is_some()))
    }

    /// If the memory is a temporary of the stream's capture, notes that the work captured so far uses it, and says so.
    pub fn note_captured_use(&self, order: &Lock<Order>) -> Result<bool> {
        let is_temporary = order.lock().uses.is_temporary();
        let Some(active) = is_temporary.then(|| self.active_capture()).transpose()?.flatten() else {
            return Ok(false);
        };
        Ok(order.lock().uses.nodes_in(active.id).map(|nodes| nodes.extend(active.after)).is_some())
    }
}

fn voided() -> Error {
    let status = crate::Status::from_code(driver::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    Error::new(status, "the stream's capture was voided earlier, and must be ended")
}
