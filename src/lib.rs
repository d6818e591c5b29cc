//! Shared handles to CUDA resources. Hold a handle and the resource is valid; drop it on any thread, at any
//! time, and the drop does not wait, leak or break a graph capture.
//!
//! ```no_run
//! use cuhandle::{ContextHandle, DevicePtrHandle, StreamFlags, StreamHandle};
//!
//! let context = ContextHandle::primary(0)?;
//! let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
//! let buffer = DevicePtrHandle::alloc(&stream, 16)?;
//! buffer.fill(0, 16, 7, &stream)?;
//!
//! let mut bytes = [0; 16];
//! buffer.read(0, &mut bytes, &stream)?;
//! assert_eq!(bytes, [7; 16]);
//! # Ok::<(), cuhandle::Error>(())
//! ```
//!
//! Handles clone, compare and hash like [`Arc`](std::sync::Arc). Every call runs in the context of its
//! handles and leaves the thread's own context and capture mode as they were. The driver is loaded on first
//! use. [`ffi`] is the same API for C.

#![warn(missing_docs)]

// The layers, from the bottom up. Each imports only from those before it, and `scripts/checks/layers` sees to that.
mod kind;
mod status;

mod error;

mod os;

mod driver;

mod runtime;

#[macro_use]
mod core;

mod memory;

mod families;

pub mod ffi;

pub use crate::core::capture::CaptureMode;
pub use crate::core::context::{ContextFlags, ContextHandle, SmPartitions, Undo, sm_partitions};
pub use crate::core::device::{
    MemoryUsage, device_attribute, device_count, device_name, device_total_memory, device_uuid, driver_path,
    driver_proc_address, driver_version, memory_usage,
};
pub use crate::core::event::{EventFlags, EventHandle};
pub use crate::core::host::HostHandle;
pub use crate::core::owner::OwnerHandle;
pub use crate::core::stream::{StreamFlags, StreamHandle};
pub use crate::driver::raw;
pub use crate::error::{Error, Result};
pub use crate::families::array::{
    ArrayFlags, ArrayFormat, ArrayHandle, ArrayRegion, ArrayShape, MipmappedArrayHandle,
};
pub use crate::families::dlpack;
pub use crate::families::graph::{
    CaptureGuard, Condition, Conditional, GraphExecHandle, GraphHandle, GraphNodeHandle, InstantiateFlags,
    NodeKind, NodeWork,
};
pub use crate::families::graphics::GraphicsResourceHandle;
pub use crate::families::ipc::IpcDescriptor;
pub use crate::families::library::{
    JitFlags, JitOptions, KernelHandle, LaunchAttributes, LaunchConfig, LibraryHandle,
};
pub use crate::families::linker::{LinkInput, LinkerHandle};
pub use crate::families::module::ModuleHandle;
pub use crate::families::texture::{
    AddressMode, Filter, SurfaceHandle, TextureFlags, TextureHandle, TextureLayout, TextureOptions,
    TextureSource,
};
pub use crate::families::virtual_memory::{
    MappingHandle, PhysicalMemoryHandle, PhysicalMemoryOptions, ReservationHandle, virtual_memory_granularity,
};
pub use crate::kind::Kind;
pub use crate::memory::access::Access;
pub use crate::memory::buffer::{
    AllocatedBy, DevicePtrHandle, Handover, Location, RegisterFlags, promise_every_use_recorded,
};
pub use crate::memory::cache;
pub use crate::memory::collectors::add_collector;
pub use crate::memory::flush;
pub use crate::memory::graph_memory::GraphMemoryHandle;
pub use crate::memory::pool::{PoolAttribute, PoolHandle, PoolOptions};
pub use crate::memory::primary::release_primary_context;
pub use crate::memory::report::{ReportFormat, report};
pub use crate::memory::resource::{Allocator, MemoryKind, MemoryResourceHandle};
pub use crate::memory::shortage::{memory_patience, set_memory_patience};
pub use crate::memory::usage::{MemoryStatistics, memory_statistics, reset_memory_peaks, set_memory_limit};
pub use crate::runtime::diagnostics::report::live_count;
pub use crate::runtime::release::confine_stalling_frees;
pub use crate::runtime::release::{Deferral, release_deferred};
pub use crate::runtime::table::AnyHandle;
pub use crate::status::Status;
