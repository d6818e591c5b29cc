//! Conditional nodes, and capturing into a graph.

use std::mem::MaybeUninit;

use super::{cuh_graph, cuh_graph_node, with_nodes};
use crate::ffi::boundary::{entry, get, give, returning};
use crate::ffi::stream::capture_mode;
use crate::ffi::{cuh_status, cuh_stream};
use crate::{Condition, Conditional, Error, Result};

/// Runs its first body if the condition is not 0, and else its second, if it has one.
pub const CUH_CONDITIONAL_IF: i32 = 0;
/// Runs its one body for as long as the condition is not 0.
pub const CUH_CONDITIONAL_WHILE: i32 = 1;
/// Runs the body that the condition counts to from 0, if there is one.
pub const CUH_CONDITIONAL_SWITCH: i32 = 2;

fn conditional(kind: i32, bodies: u32) -> Result<Conditional> {
    match (kind, bodies) {
        (CUH_CONDITIONAL_IF, 1) => Ok(Conditional::If),
        (CUH_CONDITIONAL_IF, 2) => Ok(Conditional::IfElse),
        (CUH_CONDITIONAL_WHILE, 1) => Ok(Conditional::While),
        (CUH_CONDITIONAL_SWITCH, 1..) => Ok(Conditional::Switch(bodies)),
        _ => Err(Error::invalid(format!("there is no conditional node of kind {kind} with {bodies} bodies"))),
    }
}

/// Creates a condition for one conditional node of `graph`. It is a CUgraphConditionalHandle, for a kernel to
/// set with cudaGraphSetConditional. Each launch starts with it at `initial`. It needs CUDA 12.3.
///
/// Owns: nothing: the condition goes with the graph.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_create_condition(
    graph: cuh_graph,
    initial: u32,
    out: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    returning("cuh_graph_create_condition", out, || Ok(get(graph)?.create_condition(initial)?.0))
}

/// Adds a node of a CUH_CONDITIONAL_ kind with empty bodies. More than one body needs CUDA 12.8. The driver
/// lets such a graph have one executable at a time, and refuses to copy it.
///
/// Optional: `after` if `after_count` is 0.
/// Owns: `out` carries a reference, and holds the graph.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a condition or a dependency of another graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_conditional(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    condition: u64,
    kind: i32,
    bodies: u32,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    returning("cuh_graph_add_conditional", out, || {
        let (graph, what) = (get(graph)?, conditional(kind, bodies)?);
        // SAFETY: the caller's array has that many.
        give(unsafe {
            with_nodes(after, after_count, |after| graph.add_conditional(after, Condition(condition), what))
        }?)
    })
}

/// One body of a conditional node, counted from 0. Add nodes to it, or capture into it.
///
/// Owns: `out` carries a reference, and holds the outermost graph.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if the node has no such body.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_body(
    node: cuh_graph_node,
    index: u32,
    out: Option<&mut MaybeUninit<cuh_graph>>,
) -> cuh_status {
    returning("cuh_graph_node_body", out, || give(get(node)?.body(index)?))
}

/// Like cuh_stream_begin_capture, but the work goes into `graph`, after its nodes `after`, and ending the
/// capture gives that graph. It may be the body of a conditional node. It needs CUDA 12.3.
///
/// If the capture is voided, the outermost graph is lost: calls on it fail, and it is leaked, since the driver
/// would crash in destroying it.
///
/// Optional: `after` if `after_count` is 0.
/// Owns: the capture holds `graph`.
/// Waits: yes, while another thread is synchronizing the stream or its context.
/// Fails: as cuh_stream_begin_capture does. CUH_ERROR_WRONG_CONTEXT for a graph of another context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_stream_begin_capture_into(
    stream: cuh_stream,
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    mode: i32,
) -> cuh_status {
    entry("cuh_stream_begin_capture_into", || {
        let (stream, graph, mode) = (get(stream)?, get(graph)?, capture_mode(mode)?);
        // SAFETY: the caller's array has that many.
        unsafe { with_nodes(after, after_count, |after| stream.begin_capture_into(&graph, after, mode)) }
    })
}

/// cuh_graph_add_conditional as the next work of the stream's capture, which must have been begun with
/// cuh_stream_begin_capture_into.
///
/// Owns: `out` carries a reference, and holds the graph.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if the stream is in no such capture. If the capture is voided during the
/// call, the node may have been added.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_capture_conditional(
    stream: cuh_stream,
    condition: u64,
    kind: i32,
    bodies: u32,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    returning("cuh_stream_capture_conditional", out, || {
        give(get(stream)?.capture_conditional(Condition(condition), conditional(kind, bodies)?)?)
    })
}
