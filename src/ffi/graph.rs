//! Graphs and their executables.

use super::boundary::*;
use super::cuh_stream;
use crate::raw::{CUgraph_st, CUgraphExec_st};
use crate::{GraphExecHandle, GraphHandle};

/// What a `cuh_graph` points to, in name only.
pub struct cuh_graph_s(());
/// A graph. It holds every handle that its work uses.
pub type cuh_graph = *const cuh_graph_s;

impl Opaque for cuh_graph_s {
    type Handle = GraphHandle;
}

/// What a `cuh_graph_exec` points to, in name only.
pub struct cuh_graph_exec_s(());
/// A graph made ready to launch. It holds what its graph held, and so does each launch until it is done.
pub type cuh_graph_exec = *const cuh_graph_exec_s;

impl Opaque for cuh_graph_exec_s {
    type Handle = GraphExecHandle;
}

/// The driver's CUgraph.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_raw(
    graph: cuh_graph,
    out: Option<&mut MaybeUninit<*mut CUgraph_st>>,
) -> cuh_status {
    returning("cuh_graph_raw", out, || get(graph)?.raw())
}

/// Makes an executable in the graph's context. `flags` are the driver's CUDA_GRAPH_INSTANTIATE_FLAG_
/// values.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_VALUE for unknown flags.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_instantiate(
    graph: cuh_graph,
    flags: u32,
    out: Option<&mut MaybeUninit<cuh_graph_exec>>,
) -> cuh_status {
    returning("cuh_graph_instantiate", out, || give(get(graph)?.instantiate(flags)?))
}

/// The driver's CUgraphExec.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_exec_raw(
    exec: cuh_graph_exec,
    out: Option<&mut MaybeUninit<*mut CUgraphExec_st>>,
) -> cuh_status {
    returning("cuh_graph_exec_raw", out, || get(exec)?.raw())
}

/// Queues the graph's work on `stream`.
///
/// Owns: the launch holds what the executable holds until it is done.
/// Waits: no.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_exec_launch(exec: cuh_graph_exec, stream: cuh_stream) -> cuh_status {
    entry("cuh_graph_exec_launch", || get(exec)?.launch(&*get(stream)?))
}
