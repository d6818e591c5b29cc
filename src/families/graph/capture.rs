//! Captures and their graphs.

use ::log::Level;

use super::node::GraphNodeHandle;
use super::work::array;
use super::{Graph, GraphHandle};
use crate::core::capture::{CaptureMode, Ended, Target};
use crate::core::hold::Hold;
use crate::core::stream::{BoundStream, StreamHandle};
use crate::memory::graph_memory::{GraphMemoryHandle, Scratch};
use crate::runtime::diagnostics::log;
use crate::runtime::lock;
use crate::runtime::scope::relaxed;
use crate::runtime::table::Vacancy;
use crate::{AnyHandle, Error, Result, driver};

/// A capture in progress, which is cancelled if this is dropped before its [`end`](Self::end).
#[must_use = "dropping it cancels the capture"]
#[derive(Debug)]
pub struct CaptureGuard {
    stream: StreamHandle,
    has_lent_memory: bool,
    is_open: bool,
}

impl CaptureGuard {
    fn begin(
        stream: &StreamHandle,
        memory: Option<&GraphMemoryHandle>,
        begin: impl FnOnce(&StreamHandle) -> Result<()>,
    ) -> Result<CaptureGuard> {
        let stream = StreamHandle::from(stream.bound()?.into_owned());
        memory.map_or(Ok(()), |memory| memory.lend_to(&stream))?;
        let mut guard = CaptureGuard { stream, has_lent_memory: memory.is_some(), is_open: false };
        begin(&guard.stream)?;
        guard.is_open = true;
        Ok(guard)
    }

    /// [`StreamHandle::end_capture`]. If that fails and the capture goes on, it is cancelled.
    pub fn end(mut self) -> Result<GraphHandle> {
        self.stream.end_capture().inspect(|_| self.is_open = false)
    }
}

impl Drop for CaptureGuard {
    fn drop(&mut self) {
        let cancelled = if self.is_open { self.stream.cancel_capture() } else { Ok(()) };
        let restored =
            if self.has_lent_memory { GraphMemoryHandle::end_loan_to(&self.stream) } else { Ok(()) };
        cancelled
            .and(restored)
            .unwrap_or_else(|error| log::failure("a capture's guard could not clean up", &error));
    }
}

impl StreamHandle {
    /// [`begin_capture`](Self::begin_capture) with a guard, and with `memory` as the stream's
    /// [graph memory](Self::set_graph_memory) meanwhile.
    pub fn capture(&self, mode: CaptureMode, memory: Option<&GraphMemoryHandle>) -> Result<CaptureGuard> {
        CaptureGuard::begin(self, memory, |stream| stream.begin_capture(mode))
    }

    /// [`begin_capture_into`](Self::begin_capture_into) with a guard, as in [`capture`](Self::capture).
    pub fn capture_into(
        &self,
        graph: &GraphHandle,
        after: &[&GraphNodeHandle],
        mode: CaptureMode,
        memory: Option<&GraphMemoryHandle>,
    ) -> Result<CaptureGuard> {
        CaptureGuard::begin(self, memory, |stream| stream.begin_capture_into(graph, after, mode))
    }

    /// Like [`begin_capture`](Self::begin_capture), but the work goes into `graph`, after its nodes `after`. That may
    /// be the body of a conditional node. It needs CUDA 12.3.
    ///
    /// If the capture is voided, the outermost graph is lost: calls on it fail, and it is leaked, since the driver
    /// would crash in destroying it.
    pub fn begin_capture_into(
        &self,
        graph: &GraphHandle,
        after: &[&GraphNodeHandle],
        mode: CaptureMode,
    ) -> Result<()> {
        let (stream, hold) = (self.bound_to_share_with(graph.context())?, Hold::new()?);
        let (raw, after, is_whole_graph) = graph.edit(|contents| {
            let after = after.iter().map(|node| node.raw_in(graph.root(), graph.path(), contents));
            let after = after.collect::<Result<Vec<_>>>()?;
            let is_whole_graph = graph.path().is_empty() && contents.list_nodes(&[])?.is_empty();
            contents.attach(graph.path(), &[hold.as_any()])?;
            contents.reshape();
            Ok((contents.graph(graph.path())?, after, is_whole_graph))
        })?;
        let target = Target {
            graph: graph.clone().into(),
            root: graph.root().clone().into(),
            path: graph.path().to_vec(),
            is_whole_graph,
            run_end,
        };
        stream.begin_capture_with(mode, Some((target, &hold)), |stream, mode| {
            // A node that was removed meanwhile must not reach the driver.
            graph.with_contents(|contents| {
                contents.graph(graph.path())?;
                if !after.iter().all(|node| contents.has_node(*node)) {
                    return Err(Error::invalid("a dependency was removed from the graph"));
                }
                // SAFETY: the stream, the graph and its nodes are alive.
                unsafe {
                    driver::cuStreamBeginCaptureToGraph(
                        stream,
                        raw,
                        array(&after),
                        std::ptr::null(),
                        after.len(),
                        mode,
                    )
                }
            })
        })
    }

    /// Ends the capture and returns its graph. A voided capture ends too, with an error and no graph.
    ///
    /// # Errors
    /// [`Status::CAPTURING`](crate::Status::CAPTURING) on a thread that may not end it; the capture goes on.
    pub fn end_capture(&self) -> Result<GraphHandle> {
        self.ending(|stream| stream.end_in_graph())
    }

    /// Ends the capture that began on this stream, on any thread, and lets go of what it has recorded. It does
    /// nothing if there is none. A graph that it went into keeps the nodes that it has got, unless the driver fails the
    /// capture, as it does one that is void, or is on another thread and not relaxed.
    ///
    /// # Errors
    /// `CUDA_ERROR_STREAM_CAPTURE_UNMATCHED` on a stream that has only joined the capture, which is then void.
    pub fn cancel_capture(&self) -> Result<()> {
        let has_handle = |graph| GraphHandle::known(graph).is_some();
        self.ending(|stream| match stream.0.has_capture()? {
            true => relaxed(|| stream.0.cancel_capture_sparing(has_handle)),
            false => Ok(()),
        })
    }

    /// Runs `end`. If that ends the capture without making its pages shared, they never will be.
    fn ending<T>(&self, end: impl FnOnce(&BoundStream) -> Result<T>) -> Result<T> {
        let stream = self.bound()?;
        let (begun, outcome) = (stream.0.capture_begun(), end(&stream));
        if let Some(id) = begun.filter(|_| stream.0.capture_begun() != begun) {
            Scratch::all(stream.0.context().device()).iter().for_each(|scratch| scratch.keep_apart(id));
        }
        outcome
    }

    fn end_in_graph(&self) -> Result<GraphHandle> {
        let vacancy = Vacancy::new()?;
        self.end_capture_with(|ended, id, context| {
            id.inspect(|id| Scratch::all(context.device()).iter().for_each(|scratch| scratch.settle(*id)));
            let graph = match ended {
                Ended::InTarget(graph) => graph.try_into()?,
                Ended::InGraph(raw, hold) => GraphHandle::owner_of(raw)
                    .unwrap_or_else(|| GraphHandle::captured(vacancy, raw, context).inheriting(hold)),
            };
            Ok(graph)
        })
        .and_then(|graph| graph.with_contents(|_| Ok(())).map(|()| graph))
    }
}

/// The driver destroys the graph of a capture that fails, even one that a node still has (the probe's `body_` and `into_` rows).
fn run_end(graph: &AnyHandle, end: &mut dyn FnMut() -> bool) {
    let graph = graph.downcast_ref::<Graph>().expect("a capture's target is a graph");
    let mut contents = lock(graph.contents());
    if !end() {
        return;
    }
    contents.disclaim();
    contents.lost.push(graph.path().to_vec());
    if contents.lost.len() == 1 {
        drop(contents);
        log::emit(Level::Warn, format_args!("a capture into a graph has failed, so that graph is leaked"));
    }
}
