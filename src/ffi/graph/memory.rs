//! Graph memory.

use std::mem::MaybeUninit;

use super::super::boundary::{Opaque, entry, get, get_optional, give, give_optional, returning};
use super::super::{cuh_status, cuh_stream};
use crate::GraphMemoryHandle;

/// What a `cuh_graph_memory` points to, in name only.
pub struct cuh_graph_memory_s(());
/// Memory for captures. A capture reuses the buffers that are released in it, and the graphs that use one
/// graph memory share the pages that hold only such temporaries. So our launches of those graphs never
/// overlap; launches by their raw values are the caller's to order.
pub type cuh_graph_memory = *const cuh_graph_memory_s;

impl Opaque for cuh_graph_memory_s {
    type Handle = GraphMemoryHandle;
}

/// Creates a graph memory for `device`. It has memory only while it has graphs or buffers.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without virtual memory.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_memory_create(
    device: i32,
    out: Option<&mut MaybeUninit<cuh_graph_memory>>,
) -> cuh_status {
    returning("cuh_graph_memory_create", out, || give(GraphMemoryHandle::create(device)?))
}

/// Makes cuh_device_ptr_alloc and cuh_address_alloc take from `memory` in the stream's captures, whoever
/// begins them. With NULL they take ordinary memory, of which the graph keeps every buffer to itself.
///
/// A graph whose capture other code has ended begins to share its pages at the next of these calls on its
/// stream, or when the next capture first allocates. No thread may launch it by its raw value meanwhile.
///
/// Optional: `memory`.
/// Owns: the stream holds `memory`.
/// Waits: yes, for the context's work, if it lets such a graph share its pages.
/// Fails: CUH_ERROR_WRONG_CONTEXT for memory of another device.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_set_graph_memory(stream: cuh_stream, memory: cuh_graph_memory) -> cuh_status {
    entry("cuh_stream_set_graph_memory", || get(stream)?.set_graph_memory(get_optional(memory)?.as_deref()))
}

/// The stream's graph memory, or NULL.
///
/// Owns: `out` carries a reference, unless it is NULL.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_graph_memory(
    stream: cuh_stream,
    out: Option<&mut MaybeUninit<cuh_graph_memory>>,
) -> cuh_status {
    returning("cuh_stream_graph_memory", out, || give_optional(get(stream)?.graph_memory()?))
}

/// Promises that this process records every use of a buffer's address in a capture, even on its deallocation
/// stream. A buffer that is released during a capture then stays with the graph only if the capture has used
/// it. It is for a binding whose collector finalizes buffers at any time, and cannot be taken back. Memory
/// that is allocated by address or exchanged through DLPack is not affected.
///
/// Owns: nothing.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_promise_every_use_recorded() -> cuh_status {
    entry("cuh_promise_every_use_recorded", || {
        crate::promise_every_use_recorded();
        Ok(())
    })
}
