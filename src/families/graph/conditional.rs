//! Conditional nodes, whose bodies run as a value on the device says.

use std::cell::RefCell;
use std::ptr::null_mut;

use super::GraphHandle;
use super::contents::Contents;
use super::node::GraphNodeHandle;
use super::work::array;
use crate::core::stream::{Stream, StreamHandle};
use crate::driver::{self, CUgraph, CUgraphNode};
use crate::{Error, Result};

/// A value that a kernel sets with `cudaGraphSetConditional`, and that one conditional node reads. It is the driver's
/// `CUgraphConditionalHandle`, to be passed to that kernel, and goes with its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Condition(pub u64);

/// What a conditional node does with its condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Conditional {
    /// Runs its body if the condition is not 0.
    If,
    /// Runs its first body if the condition is not 0, and else its second. It needs CUDA 12.8.
    IfElse,
    /// Runs its body for as long as the condition is not 0.
    While,
    /// Has this many bodies, and runs the one that the condition counts to from 0, if any. It needs CUDA 12.8.
    Switch(u32),
}

impl Conditional {
    fn type_and_body_count(self) -> (i32, u32) {
        match self {
            Conditional::If => (driver::CU_GRAPH_COND_TYPE_IF, 1),
            Conditional::IfElse => (driver::CU_GRAPH_COND_TYPE_IF, 2),
            Conditional::While => (driver::CU_GRAPH_COND_TYPE_WHILE, 1),
            Conditional::Switch(bodies) => (driver::CU_GRAPH_COND_TYPE_SWITCH, bodies),
        }
    }
}

impl GraphHandle {
    /// Creates a condition for a node of this graph. Each launch starts with it at `initial`. It needs CUDA 12.3.
    pub fn create_condition(&self, initial: u32) -> Result<Condition> {
        let (context, mut condition) = (self.context().raw()?, 0);
        self.edit(|contents| {
            let (graph, flags) = (contents.graph(self.path())?, driver::CU_GRAPH_COND_ASSIGN_DEFAULT);
            // SAFETY: both are alive.
            unsafe {
                driver::cuGraphConditionalHandleCreate(&mut condition, graph, context, initial, flags)
            }?;
            contents.conditions.insert(condition, self.path().to_vec());
            Ok(Condition(condition))
        })
    }

    /// Adds a conditional node with empty [bodies](GraphNodeHandle::body), which runs after the nodes `after`.
    /// The driver lets such a graph have one executable at a time, and refuses to copy it.
    pub fn add_conditional(
        &self,
        after: &[&GraphNodeHandle],
        condition: Condition,
        what: Conditional,
    ) -> Result<GraphNodeHandle> {
        self.add_conditional_after(after, || Ok(Vec::new()), condition, what)
    }

    /// `raw_after` gives further nodes of this graph, once no other thread can remove any.
    fn add_conditional_after(
        &self,
        after: &[&GraphNodeHandle],
        raw_after: impl Fn() -> Result<Vec<CUgraphNode>>,
        Condition(condition): Condition,
        what: Conditional,
    ) -> Result<GraphNodeHandle> {
        let ((kind, count), context, bodies) =
            (what.type_and_body_count(), self.context().raw()?, RefCell::new(Vec::new()));
        // The driver takes it for an address, and does not check it.
        let is_ours = |contents: &mut Contents| {
            Ok(contents.is_exposed()
                || contents.conditions.get(&condition).is_some_and(|of| self.path().starts_with(of)))
        };
        if !self.with_contents(is_ours)? {
            return Err(Error::invalid("the condition was not created for this graph"));
        }
        let add = |graph: CUgraph, after: &[CUgraphNode]| {
            let (mut node, after) = (null_mut(), [after, &raw_after()?].concat());
            let mut parameters = driver::CUgraphNodeParams {
                kind: driver::CU_GRAPH_NODE_TYPE_CONDITIONAL,
                childOrCondition: condition,
                conditionalType: kind,
                bodyCount: count,
                context,
                ..Default::default()
            };
            // SAFETY: `add_node` gives a live graph and its nodes, and the driver gives that many bodies.
            unsafe {
                driver::cuGraphAddNode(&mut node, graph, array(&after), after.len(), &mut parameters)?;
                bodies.replace(std::slice::from_raw_parts(parameters.bodies, count as usize).to_vec());
            }
            Ok(node)
        };
        self.add_node(after, &[], add, |contents, path| contents.enter_bodies(path, &bodies.take()))
    }
}

impl GraphNodeHandle {
    /// One body of a conditional node, counted from 0. Add nodes to it, or capture into it.
    pub fn body(&self, index: u32) -> Result<GraphHandle> {
        let path = self.root().with_contents(|contents| contents.body(self.path(), index as usize))?;
        self.root().child_at(&path)
    }
}

impl StreamHandle {
    /// [`GraphHandle::add_conditional`] as the next work of this stream's capture, which must have been begun
    /// [into a graph](Self::begin_capture_into).
    pub fn capture_conditional(&self, condition: Condition, what: Conditional) -> Result<GraphNodeHandle> {
        let stream = self.bound()?;
        let steady = stream.0.steady();
        let active = steady.has_capture()?.then(|| steady.active_capture()).transpose()?.flatten();
        let found = active.and_then(|active| Some((Stream::target_of_capture(active.id)?, active)));
        let (graph, active) = found
            .ok_or_else(|| Error::invalid("the stream is not in a capture that was begun into a graph"))?;
        // Another thread may have ended the capture by then, and removed those nodes.
        let after = || match steady.capture_id()? == Some(active.id) {
            true => Ok(active.after.iter().copied().map(std::ptr::with_exposed_provenance_mut).collect()),
            false => Err(Error::capturing("the capture has ended")),
        };
        let node = GraphHandle::try_from(graph)?.add_conditional_after(&[], after, condition, what)?;
        let mut raw = node.root().with_contents(|contents| contents.node(node.path()))?;
        // SAFETY: the stream and the node are alive.
        let follow = || unsafe {
            driver::cuStreamUpdateCaptureDependencies(
                steady.raw.0,
                &mut raw,
                1,
                driver::CU_STREAM_SET_CAPTURE_DEPENDENCIES,
            )
        };
        steady.enter(follow).map(|()| node)
    }
}
