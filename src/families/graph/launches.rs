//! An executable's launches, and the handles that must outlast them.

use crate::core::capture::Clear;
use crate::core::context::ContextHandle;
use crate::core::fence::Fence;
use crate::core::hold::Hold;
use crate::core::stream::{StreamFlags, StreamHandle};
use crate::driver::{self, CUgraphExec};
use crate::runtime::diagnostics::log;
use crate::runtime::scope::relaxed;
use crate::runtime::table::Shared;
use crate::{AnyHandle, Result};

/// Launches are gathered in batches, each a hold that outlasts them. An update closes the batch, and leaves the
/// old work's handles in it. A closed batch holds the next one, so none lets go before an earlier one.
pub(super) struct Launches {
    batch: Shared<Hold>,
    count: u64,
}

impl Launches {
    pub fn new() -> Result<Launches> {
        Ok(Launches { batch: Hold::new()?, count: 0 })
    }

    /// How many were made through us.
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn batch(&self) -> &AnyHandle {
        self.batch.as_any()
    }

    /// Adds the launch just queued on `stream`, even on failure.
    pub fn add(&mut self, stream: Clear<'_>) -> Result<Fence> {
        self.count += 1;
        self.batch.outlast(stream)
    }

    /// Adds those that other code has made. An upload is ordered after every earlier launch, on whichever stream
    /// (`graph_launch_order` in the probe).
    ///
    /// # Safety
    /// `exec` is alive, and of `context`.
    pub unsafe fn add_unseen(&self, exec: CUgraphExec, context: &ContextHandle) {
        let follow = || {
            let stream = StreamHandle::create(context, StreamFlags::NON_BLOCKING, 0)?.into_bound()?;
            // SAFETY: both are alive.
            relaxed(|| unsafe { driver::cuGraphUpload(exec, stream.0.raw.0) })?;
            let steady = stream.0.steady();
            steady.look()?.map_or(Ok(()), |clear| self.batch.outlast(clear).map(drop))
        };
        if let Err(error) = follow() {
            self.batch.outlast_context(context);
            if !context.0.note_fault(&error) {
                log::failure("an executable's handles must wait for its whole context", &error);
            }
        }
    }

    /// Keeps `handle` until the batch is closed or dropped, and the launches until then are done.
    pub fn keep(&self, handle: &AnyHandle) {
        self.batch.keep(handle);
    }

    /// Starts the batch `next`, and returns the closed one, to be dropped where user code may run.
    pub fn close(&mut self, next: &Shared<Hold>) -> Shared<Hold> {
        self.batch.keep(next.as_any());
        std::mem::replace(&mut self.batch, next.clone())
    }
}
