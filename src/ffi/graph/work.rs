//! Adding nodes, and giving them other work in a graph or an executable.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::{cuh_graph, cuh_graph_exec, cuh_graph_node, with_handles, with_nodes};
use crate::ffi::boundary::{Pinned, entry, from_c_optional, get, get_optional, give, required, zeroed};
use crate::ffi::handle::closure;
use crate::ffi::kernel::launch_config;
use crate::ffi::{
    cuh_callback, cuh_device_ptr, cuh_event, cuh_handle, cuh_host, cuh_kernel, cuh_launch_config, cuh_status,
};
use crate::{GraphHandle, GraphNodeHandle, HostHandle, NodeWork, Result};

/// Where a node is to go: its graph, and an array of the nodes that it comes after.
type Position = (cuh_graph, *const cuh_graph_node, usize);

/// # Safety
/// As for `slice`.
unsafe fn at<T>(
    (graph, after, count): Position,
    add: impl FnOnce(&GraphHandle, &[&GraphNodeHandle]) -> Result<T>,
) -> Result<T> {
    // SAFETY: the caller's promise.
    unsafe { with_nodes(after, count, |after| add(&*get(graph)?, after)) }
}

/// The body of a call that adds a node, whose handle the caller need not take.
///
/// # Safety
/// As for `slice`.
unsafe fn adding(
    name: &'static str,
    position: Position,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
    add: impl FnOnce(&GraphHandle, &[&GraphNodeHandle]) -> Result<GraphNodeHandle>,
) -> cuh_status {
    let out = zeroed(out);
    // SAFETY: the caller's promise.
    entry(name, || give_if_wanted(out, unsafe { at(position, add) }?))
}

fn give_if_wanted(out: Option<&mut cuh_graph_node>, node: GraphNodeHandle) -> Result<()> {
    out.map_or(Ok(()), |out| give(node).map(|node| *out = node))
}

fn update(node: cuh_graph_node, exec: cuh_graph_exec, work: NodeWork<'_>) -> Result<()> {
    let node = get(node)?;
    get_optional(exec)?.map_or_else(|| node.update(&work), |exec| exec.update_node(&node, &work))
}

/// # Safety
/// As for `cuh_kernel_launch`, for as long as the result lives.
unsafe fn kernel_work<'a>(
    kernel: cuh_kernel,
    config: *const cuh_launch_config,
    parameters: *mut *mut c_void,
    uses: *const cuh_handle,
    use_count: usize,
) -> Result<NodeWork<'a>> {
    // SAFETY: the caller's promise.
    unsafe {
        let work =
            NodeWork::kernel_raw(&*get(kernel)?, &launch_config(config)?, parameters.cast_const().cast());
        with_handles(uses, use_count, |uses| Ok(work.using(uses)))
    }
}

/// # Safety
/// As for `closure`.
unsafe fn host_work<'a>(
    host: cuh_host,
    function: cuh_callback,
    user: *mut c_void,
    keep_alive: cuh_handle,
) -> Result<NodeWork<'a>> {
    // SAFETY: the caller's promise.
    let function = unsafe { closure(function, user) }?;
    let (host, keep_alive) = (get_optional(host)?.map(Pinned::into_inner), from_c_optional(keep_alive)?);
    let work = NodeWork::host_function(move || _ = HostHandle::run_for(host.as_ref(), &function))?;
    Ok(work.using(keep_alive.as_ref().as_slice()))
}

/// Adds a node that does nothing, after the nodes `after`. The other cuh_graph_add_ calls order theirs
/// likewise.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph. CUDA_ERROR_INVALID_VALUE for one that is
/// named twice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_empty(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        adding("cuh_graph_add_empty", (graph, after, after_count), out, |graph, after| {
            graph.add(after, &NodeWork::empty())
        })
    }
}

/// Adds a node that launches `kernel`. The arguments are those of cuh_kernel_launch.
///
/// Optional: `after` if `after_count` is 0, `config`, `parameters` if the kernel has none, `uses` if
/// `use_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds `kernel` and each of `uses`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph. CUDA_ERROR_INVALID_VALUE for a shape that
/// the device refuses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_kernel(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    kernel: cuh_kernel,
    config: *const cuh_launch_config,
    parameters: *mut *mut c_void,
    uses: *const cuh_handle,
    use_count: usize,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        adding("cuh_graph_add_kernel", (graph, after, after_count), out, |graph, after| {
            graph.add(after, &kernel_work(kernel, config, parameters, uses, use_count)?)
        })
    }
}

/// Adds a node that copies `size` bytes.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds both buffers.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph, or for ranges that are empty, out of
/// bounds, partly on the host and partly on a device, or overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_copy(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    to: cuh_device_ptr,
    to_offset: usize,
    from: cuh_device_ptr,
    from_offset: usize,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        adding("cuh_graph_add_copy", (graph, after, after_count), out, |graph, after| {
            graph.add(after, &NodeWork::copy(&*get(to)?, to_offset, &*get(from)?, from_offset, size)?)
        })
    }
}

/// Adds a node that sets `size` bytes from `offset` on to `value`.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds `buffer`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph, or for a range that is empty, out of
/// bounds, or partly on the host and partly on a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_fill(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    buffer: cuh_device_ptr,
    offset: usize,
    size: usize,
    value: u8,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        adding("cuh_graph_add_fill", (graph, after, after_count), out, |graph, after| {
            graph.add(after, &NodeWork::fill(&*get(buffer)?, offset, size, value)?)
        })
    }
}

/// Adds a node that calls `function`, as cuh_stream_launch_host_function does.
///
/// Optional: `after` if `after_count` is 0, `host`, `user`, `keep_alive`, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds `keep_alive`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Calls back: `function`, at each launch.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_host_function(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    host: cuh_host,
    function: cuh_callback,
    user: *mut c_void,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        adding("cuh_graph_add_host_function", (graph, after, after_count), out, |graph, after| {
            graph.add(after, &host_work(host, function, user, keep_alive)?)
        })
    }
}

/// Adds a node that records `event`.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds `event`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_event_record(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    event: cuh_event,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        adding("cuh_graph_add_event_record", (graph, after, after_count), out, |graph, after| {
            graph.add(after, &NodeWork::record_event(&*get(event)?)?)
        })
    }
}

/// Adds a node that waits for the latest record of `event` at the time of each launch.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds `event`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_event_wait(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    event: cuh_event,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        adding("cuh_graph_add_event_wait", (graph, after, after_count), out, |graph, after| {
            graph.add(after, &NodeWork::wait_event(&*get(event)?)?)
        })
    }
}

/// Adds a node that runs a copy of `child` as it is now.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds what `child` holds.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph. CUDA_ERROR_NOT_SUPPORTED for a child with
/// allocation or free nodes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_child_graph(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    child: cuh_graph,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        adding("cuh_graph_add_child_graph", (graph, after, after_count), out, |graph, after| {
            graph.add(after, &NodeWork::child_graph(&*get(child)?)?)
        })
    }
}

/// Adds a node that allocates `size` bytes on the graph's device at each launch, always at the same
/// address. The buffer has memory only from that node until a free node. What a launch through us leaves
/// allocated is freed after the buffer's last release, and must not be freed with the driver. A graph with
/// such nodes has one executable at a time, and cannot be cloned or lose nodes.
///
/// Optional: `after` if `after_count` is 0, `out_node`.
/// Owns: `out_node` and `out_buffer` each carry a reference. The node holds the buffer.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another graph, or a size of 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_allocation(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    size: usize,
    out_node: Option<&mut MaybeUninit<cuh_graph_node>>,
    out_buffer: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    let (out_node, out_buffer) = (zeroed(out_node), zeroed(out_buffer));
    entry("cuh_graph_add_allocation", || {
        let out_buffer = required(out_buffer, "the output for the buffer")?;
        // SAFETY: the caller's promise.
        let (node, buffer) =
            unsafe { at((graph, after, after_count), |graph, after| graph.add_allocation(after, size)) }?;
        give_if_wanted(out_node, node)?;
        give(buffer).map(|buffer| *out_buffer = buffer)
    })
}

/// Adds a node that frees the memory of `allocation`, a node from cuh_graph_add_allocation in this graph or
/// another.
///
/// Optional: `after` if `after_count` is 0, `out`.
/// Owns: `out` carries a reference, and holds `graph`. The node holds the allocation's buffer.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if `allocation` is no such node. CUDA_ERROR_INVALID_VALUE if its own
/// graph frees it already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_add_free(
    graph: cuh_graph,
    after: *const cuh_graph_node,
    after_count: usize,
    allocation: cuh_graph_node,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        adding("cuh_graph_add_free", (graph, after, after_count), out, |graph, after| {
            graph.add_free(after, &*get(allocation)?)
        })
    }
}

/// Gives a node the work that cuh_graph_add_kernel would: in its graph, or with `exec` in that alone.
/// `exec` must have been made of the node's graph, and its later launches are changed. Clones, executables
/// and launches made earlier keep the old work, and what that uses. The same goes for the other
/// cuh_graph_node_set_ calls.
///
/// Optional: `config`, `parameters` if the kernel has none, `uses` if `use_count` is 0, `exec`.
/// Owns: the node holds `kernel` and each of `uses`, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable.
/// CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_node_set_kernel(
    node: cuh_graph_node,
    exec: cuh_graph_exec,
    kernel: cuh_kernel,
    config: *const cuh_launch_config,
    parameters: *mut *mut c_void,
    uses: *const cuh_handle,
    use_count: usize,
) -> cuh_status {
    entry("cuh_graph_node_set_kernel", || {
        // SAFETY: the caller's promise.
        update(node, exec, unsafe { kernel_work(kernel, config, parameters, uses, use_count) }?)
    })
}

/// Gives a node the work that cuh_graph_add_copy would: in its graph, or with `exec` in that alone.
///
/// Optional: `exec`.
/// Owns: the node holds both buffers, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable, or for ranges
/// that are empty, out of bounds or overlap. CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_set_copy(
    node: cuh_graph_node,
    exec: cuh_graph_exec,
    to: cuh_device_ptr,
    to_offset: usize,
    from: cuh_device_ptr,
    from_offset: usize,
    size: usize,
) -> cuh_status {
    entry("cuh_graph_node_set_copy", || {
        update(node, exec, NodeWork::copy(&*get(to)?, to_offset, &*get(from)?, from_offset, size)?)
    })
}

/// Gives a node the work that cuh_graph_add_fill would: in its graph, or with `exec` in that alone.
///
/// Optional: `exec`.
/// Owns: the node holds `buffer`, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable, or for a range
/// that is empty or out of bounds. CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_set_fill(
    node: cuh_graph_node,
    exec: cuh_graph_exec,
    buffer: cuh_device_ptr,
    offset: usize,
    size: usize,
    value: u8,
) -> cuh_status {
    entry("cuh_graph_node_set_fill", || {
        update(node, exec, NodeWork::fill(&*get(buffer)?, offset, size, value)?)
    })
}

/// Gives a node the work that cuh_graph_add_host_function would: in its graph, or with `exec` in that
/// alone.
///
/// Optional: `host`, `user`, `keep_alive`, `exec`.
/// Owns: the node holds `keep_alive`, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Calls back: `function`, at each launch.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable.
/// CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_node_set_host_function(
    node: cuh_graph_node,
    exec: cuh_graph_exec,
    host: cuh_host,
    function: cuh_callback,
    user: *mut c_void,
    keep_alive: cuh_handle,
) -> cuh_status {
    entry("cuh_graph_node_set_host_function", || {
        // SAFETY: the caller's promise.
        update(node, exec, unsafe { host_work(host, function, user, keep_alive) }?)
    })
}

/// Gives a node the work that cuh_graph_add_event_record would: in its graph, or with `exec` in that alone.
///
/// Optional: `exec`.
/// Owns: the node holds `event`, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable.
/// CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_set_event_record(
    node: cuh_graph_node,
    exec: cuh_graph_exec,
    event: cuh_event,
) -> cuh_status {
    entry("cuh_graph_node_set_event_record", || update(node, exec, NodeWork::record_event(&*get(event)?)?))
}

/// Gives a node the work that cuh_graph_add_event_wait would: in its graph, or with `exec` in that alone.
///
/// Optional: `exec`.
/// Owns: the node holds `event`, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable.
/// CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_set_event_wait(
    node: cuh_graph_node,
    exec: cuh_graph_exec,
    event: cuh_event,
) -> cuh_status {
    entry("cuh_graph_node_set_event_wait", || update(node, exec, NodeWork::wait_event(&*get(event)?)?))
}

/// Gives a node the work that cuh_graph_add_child_graph would: in its graph, or with `exec` in that alone.
/// In a graph this removes the old child graph and its nodes, and needs CUDA 12.2. In an executable the two
/// children must have the same shape.
///
/// Optional: `exec`.
/// Owns: the node holds what `child` holds, in place of what its old work used.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type or a borrowed executable.
/// CUDA_ERROR_INVALID_VALUE for a change that the driver refuses.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_set_child_graph(
    node: cuh_graph_node,
    exec: cuh_graph_exec,
    child: cuh_graph,
) -> cuh_status {
    entry("cuh_graph_node_set_child_graph", || update(node, exec, NodeWork::child_graph(&*get(child)?)?))
}
