//! The one way work is queued on a stream, such that what it uses outlives it.

use std::cell::OnceCell;

use crate::core::fence::Fence;
use crate::core::hold::Hold;
use crate::core::stream::{Capture, Stream, StreamHandle};
use crate::core::uses::{Order, Uses};
use crate::driver::{self, CUstream};
use crate::runtime::Lock;
use crate::runtime::gate::CAPTURES;
use crate::runtime::table::Shared;
use crate::{AnyHandle, Error, Result};

/// A bound stream that is ready for work, and that no capture will begin or end on through us.
pub(crate) struct Submission<'a> {
    pub stream: &'a Stream,
    /// `None` or `Active`.
    pub capture: Capture,
    hold: OnceCell<Shared<Hold>>,
}

impl Submission<'_> {
    pub fn raw(&self) -> CUstream {
        self.stream.raw.0
    }

    /// Keeps `handle` alive until the work is done, or as long as the graph. Call it before queuing the work.
    pub fn hold(&self, handle: &AnyHandle) -> Result<()> {
        if let Some(hold) = self.hold.get() {
            hold.keep(handle);
            return Ok(());
        }
        let hold = match self.capture {
            Capture::None => Hold::new()?,
            _ => Hold::of_capture(self.stream)?.ok_or_else(voided)?,
        };
        self.hold.get_or_init(|| hold).keep(handle);
        Ok(())
    }

    /// `hold`, for what needs it only in a capture.
    pub fn hold_if_capturing(&self, handle: &AnyHandle) -> Result<()> {
        if self.capture == Capture::None { Ok(()) } else { self.hold(handle) }
    }
}

impl StreamHandle {
    /// Runs `work`, which queues something on this stream, and makes each of `uses` outlive that. It
    /// records one event at most.
    pub(crate) fn submit<'h, T>(
        &self,
        uses: impl IntoIterator<Item = &'h AnyHandle, IntoIter: Clone>,
        work: impl FnOnce(&Submission<'_>) -> Result<T>,
    ) -> Result<T> {
        let (stream, uses) = (self.bound()?, uses.into_iter());
        uses.clone().try_for_each(|handle| handle.resource().check())?;
        let _pass = CAPTURES.pass();
        stream.0.enter(|| {
            let capture = match stream.0.capture()? {
                Capture::Voided => return Err(voided()),
                Capture::Elsewhere => return Err(Capture::legacy_refusal()),
                capture => capture,
            };
            let submission = Submission { stream: &stream.0, capture, hold: OnceCell::new() };
            // A buffer tracks its own uses, which costs nothing on its deallocation stream.
            let tracked = |handle: &'h AnyHandle| {
                handle.resource().order()?.downcast_ref::<Lock<Order>>().filter(|_| capture == Capture::None)
            };
            uses.clone()
                .filter(|handle| tracked(handle).is_none())
                .try_for_each(|handle| submission.hold(handle))?;

            let outcome = work(&submission);
            if capture == Capture::None {
                // After a failure too, since part of the work may have been queued.
                let (fence, context) = (OnceCell::new(), stream.0.context());
                let shared = || fence.get_or_init(|| Fence::record(&stream.0)).as_ref().ok();
                submission.hold.get().inspect(|hold| Uses::add(&hold.uses, shared(), context));
                for order in uses.filter_map(tracked) {
                    let is_home = order.lock().home.as_ref().is_some_and(|home| home.is(&stream));
                    if !is_home {
                        Uses::add(order, shared(), context);
                    }
                }
                let recorded = fence.into_inner().map_or(Ok(()), |fence| fence.map(drop));
                return outcome.and_then(|value| recorded.and(stream.0.learn_id()).map(|()| value));
            }
            outcome
        })
    }
}

fn voided() -> Error {
    let status = crate::Status::from_code(driver::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    Error::new(status, "the stream's capture was voided earlier, and must be ended")
}
