//! Graphs and their executables.

use std::ptr::null_mut;

use super::common::*;
use super::{Capture, ContextHandle, StreamHandle};
use crate::driver::{self, CUgraph, CUgraph_st, CUgraphExec, CUgraphExec_st};
use crate::{Error, Result};

handle! {
    /// A CUDA graph. It holds every handle that its work uses.
    GraphHandle(Graph) = GRAPH
}

handle! {
    /// A graph made ready to launch. It holds what its graph held, and so does each launch until it is done.
    GraphExecHandle(GraphExec) = GRAPH_EXEC
}

pub(crate) struct Graph {
    raw: Raw<CUgraph_st>,
    context: ContextHandle,
    ownership: Ownership,
}

pub(crate) struct GraphExec {
    raw: Raw<CUgraphExec_st>,
    context: ContextHandle,
    ownership: Ownership,
}

impl GraphHandle {
    pub(crate) fn captured(vacancy: Vacancy, raw: CUgraph, context: &ContextHandle) -> GraphHandle {
        let graph =
            vacancy.fill(Graph { raw: Raw(raw), context: context.clone(), ownership: Ownership::owned() });
        registry::insert(Key::of(raw), &graph);
        GraphHandle(graph)
    }

    /// The driver's handle, valid while this one is held.
    pub fn raw(&self) -> Result<CUgraph> {
        Ok(self.0.raw.0)
    }

    /// Makes an executable in the graph's context. `flags` are the driver's `CUDA_GRAPH_INSTANTIATE_FLAG_` values.
    pub fn instantiate(&self, flags: u32) -> Result<GraphExecHandle> {
        let context = &self.0.context;
        context.construct(|vacancy| {
            let mut raw = null_mut();
            // SAFETY: the graph is alive.
            unsafe { driver::cuGraphInstantiateWithFlags(&mut raw, self.0.raw.0, flags.into()) }?;
            let exec = vacancy.fill(GraphExec {
                raw: Raw(raw),
                context: context.clone(),
                ownership: Ownership::owned(),
            });
            registry::insert(Key::within(context.0.id, raw), &exec);
            Ok(GraphExecHandle(exec))
        })
    }
}

impl GraphExecHandle {
    /// The driver's handle, valid while this one is held.
    pub fn raw(&self) -> Result<CUgraphExec> {
        self.0.context.0.check_unless_in_callback()?;
        Ok(self.0.raw.0)
    }

    /// Queues the graph's work on `stream`. It refuses a capturing stream.
    pub fn launch(&self, stream: &StreamHandle) -> Result<()> {
        self.0.context.0.check()?;
        stream.submit([], |submission| match submission.capture {
            // SAFETY: both are alive, and the driver keeps what a launch in flight needs.
            Capture::None => unsafe { driver::cuGraphLaunch(self.0.raw.0, submission.raw()) },
            _ => Err(Error::capturing("a graph cannot be launched into a capture")),
        })
    }
}

impl Lifecycle for Graph {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        // SAFETY: it is ours, and this is the last use. A graph outlives a reset of its context.
        Teardown::new(Cost::Prompt).run(site, || unsafe { driver::cuGraphDestroy(self.raw.0) })
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{:p}", self.raw.0)).holds([&self.context]);
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}

impl Lifecycle for GraphExec {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        Teardown::new(Cost::HeldUp)
            .of(&self.context.0)
            // SAFETY: it is ours, and this is the last use.
            .run(site, || unsafe { driver::cuGraphExecDestroy(self.raw.0) })?;
        if self.context.0.was_lost() {
            Hold::end_captures_of(&self.context.0);
        }
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{:p}", self.raw.0)).holds([&self.context]);
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
