//! The graph that a capture ends in.

use super::GraphHandle;
use crate::Result;
use crate::core::stream::StreamHandle;
use crate::runtime::table::Vacancy;

impl StreamHandle {
    /// Ends the capture and returns its graph. A voided capture ends too, with an error and no graph.
    ///
    /// # Errors
    /// [`Status::CAPTURING`](crate::Status::CAPTURING) on a thread that may not end it; the capture goes on.
    pub fn end_capture(&self) -> Result<GraphHandle> {
        let vacancy = Vacancy::new()?;
        self.end_capture_with(|graph, context, hold| {
            GraphHandle::owner_of(graph)
                .unwrap_or_else(|| GraphHandle::captured(vacancy, graph, context).inheriting(hold))
        })
    }
}
