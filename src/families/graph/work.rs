//! What a node does, and how the driver is told.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;

use super::GraphHandle;
use crate::core::device::device_attribute;
use crate::core::event::EventHandle;
use crate::core::host_function::{call_host_function, host_function};
use crate::driver::{self, CUcontext, CUevent, CUgraph, CUgraphExec, CUgraphNode};
use crate::families::library::{KernelHandle, LaunchConfig};
use crate::memory::buffer::DevicePtrHandle;
use crate::runtime::lock;
use crate::{AnyHandle, Error, Result};

/// The work of one node, and the handles that it uses. It serves to add a node, and to update one in a graph or
/// an executable. Those handles then live as long as some graph, executable or launch has this work.
#[must_use]
pub struct NodeWork<'a> {
    parameters: Parameters,
    uses: Vec<AnyHandle>,
    kernel_parameters: PhantomData<&'a [*const c_void]>,
}

enum Parameters {
    Empty,
    Kernel(driver::CUDA_KERNEL_NODE_PARAMS),
    Copy(driver::CUDA_MEMCPY3D),
    Fill(driver::CUDA_MEMSET_NODE_PARAMS),
    Host(driver::CUDA_HOST_NODE_PARAMS),
    RecordEvent(CUevent),
    WaitEvent(CUevent),
    /// A snapshot that no one edits.
    Child(GraphHandle),
}

impl<'a> NodeWork<'a> {
    fn new(parameters: Parameters, uses: &[&AnyHandle]) -> NodeWork<'a> {
        NodeWork { parameters, uses: Vec::new(), kernel_parameters: PhantomData }.using(uses)
    }

    /// Nothing: a node that only orders others.
    pub fn empty() -> NodeWork<'a> {
        NodeWork::new(Parameters::Empty, &[])
    }

    /// A launch of `kernel`, or with an empty grid [nothing](Self::empty). Name what it touches with [`using`](Self::using).
    ///
    /// # Safety
    /// For as long as the result lives, `parameters` points to one value of the right type for each of the
    /// kernel's parameters. The kernel touches only memory that is valid whenever it runs.
    pub unsafe fn kernel(
        kernel: &KernelHandle,
        config: &LaunchConfig,
        parameters: &'a [*const c_void],
    ) -> NodeWork<'a> {
        let parameters = if parameters.is_empty() { std::ptr::null() } else { parameters.as_ptr() };
        // SAFETY: the caller's promise.
        unsafe { NodeWork::kernel_raw(kernel, config, parameters) }
    }

    /// # Safety
    /// As for `kernel`.
    pub(crate) unsafe fn kernel_raw(
        kernel: &KernelHandle,
        config: &LaunchConfig,
        parameters: *const *const c_void,
    ) -> NodeWork<'a> {
        if config.is_empty() {
            return NodeWork::empty();
        }
        let is_function = kernel.0.context.is_some();
        let launch = driver::CUDA_KERNEL_NODE_PARAMS {
            func: if is_function { kernel.raw().cast() } else { null_mut() },
            kern: if is_function { null_mut() } else { kernel.raw() },
            grid: config.grid,
            block: config.block,
            sharedMemBytes: config.shared_memory_bytes,
            kernelParams: parameters,
            ..Default::default()
        };
        NodeWork::new(Parameters::Kernel(launch), &[kernel.as_ref()])
    }

    /// A copy of `size` bytes, at least one. The two ranges must not overlap.
    pub fn copy(
        to: &DevicePtrHandle,
        to_offset: usize,
        from: &DevicePtrHandle,
        from_offset: usize,
        size: usize,
    ) -> Result<NodeWork<'a>> {
        let (target, source) = (range(to, to_offset, size)?, range(from, from_offset, size)?);
        if target.abs_diff(source) < size as u64 {
            return Err(Error::invalid("the two ranges overlap"));
        }
        let copy = driver::CUDA_MEMCPY3D {
            srcMemoryType: memory_type_of(from)?,
            srcDevice: source,
            dstMemoryType: memory_type_of(to)?,
            dstDevice: target,
            WidthInBytes: size,
            Height: 1,
            Depth: 1,
            ..Default::default()
        };
        Ok(NodeWork::new(Parameters::Copy(copy), &[to.as_ref(), from.as_ref()]))
    }

    /// Setting `size` bytes, at least one, from `offset` on to `value`.
    pub fn fill(buffer: &DevicePtrHandle, offset: usize, size: usize, value: u8) -> Result<NodeWork<'a>> {
        let (dst, value) = (range(buffer, offset, size)?, value.into());
        let fill =
            driver::CUDA_MEMSET_NODE_PARAMS { dst, pitch: 0, value, elementSize: 1, width: size, height: 1 };
        Ok(NodeWork::new(Parameters::Fill(fill), &[buffer.as_ref()]))
    }

    /// A call of `function` on a thread of the driver's. It must not call CUDA, but may drop handles. It is
    /// dropped when it can no longer run, and never inside the driver.
    pub fn host_function(function: impl Fn() + Send + Sync + 'static) -> Result<NodeWork<'a>> {
        let (owner, user) = host_function(function)?;
        let call = driver::CUDA_HOST_NODE_PARAMS { function: Some(call_host_function), userData: user };
        Ok(NodeWork::new(Parameters::Host(call), &[owner.as_ref()]))
    }

    /// A record of `event`, which other streams and the host can wait for.
    pub fn record_event(event: &EventHandle) -> Result<NodeWork<'a>> {
        Ok(NodeWork::new(Parameters::RecordEvent(event.raw()?), &[event.as_ref()]))
    }

    /// A wait for the latest record of `event` at the time of each launch.
    pub fn wait_event(event: &EventHandle) -> Result<NodeWork<'a>> {
        Ok(NodeWork::new(Parameters::WaitEvent(event.raw()?), &[event.as_ref()]))
    }

    /// A copy of `graph` as it is now, with what it holds. The driver refuses one with allocation or free nodes.
    pub fn child_graph(graph: &GraphHandle) -> Result<NodeWork<'a>> {
        Ok(NodeWork::new(Parameters::Child(graph.snapshot()?), &[graph.context().as_ref()]))
    }

    /// Adds handles of any kind that this work needs.
    pub fn using(mut self, handles: &[&AnyHandle]) -> NodeWork<'a> {
        self.uses.extend(handles.iter().copied().cloned());
        self
    }

    /// What it uses, apart from what is inside a child graph.
    pub(super) fn own_uses(&self) -> &[AnyHandle] {
        &self.uses
    }

    pub(super) fn all_uses(&self) -> Vec<AnyHandle> {
        let mut uses = self.uses.clone();
        if let Some(child) = self.child() {
            uses.extend(lock(child.0.contents()).parts(&[]).flat_map(|(_, part)| part.handles()).cloned());
        }
        uses
    }

    pub(super) fn child(&self) -> Option<&GraphHandle> {
        if let Parameters::Child(child) = &self.parameters { Some(child) } else { None }
    }

    /// # Safety
    /// `graph`, its nodes `after` and `context` are alive.
    pub(super) unsafe fn add(
        &self,
        graph: CUgraph,
        after: &[CUgraphNode],
        ctx: CUcontext,
    ) -> Result<CUgraphNode> {
        let (mut node, count, after) = (null_mut(), after.len(), array(after));
        let out = &mut node;
        // SAFETY: the caller's promise, and `self` holds what the parameters point to.
        unsafe {
            match &self.parameters {
                Parameters::Empty => driver::cuGraphAddEmptyNode(out, graph, after, count),
                Parameters::Kernel(launch) => {
                    driver::cuGraphAddKernelNode(out, graph, after, count, &in_context(launch, ctx))
                }
                Parameters::Copy(copy) => driver::cuGraphAddMemcpyNode(out, graph, after, count, copy, ctx),
                Parameters::Fill(fill) => driver::cuGraphAddMemsetNode(out, graph, after, count, fill, ctx),
                Parameters::Host(call) => driver::cuGraphAddHostNode(out, graph, after, count, call),
                Parameters::RecordEvent(event) => {
                    driver::cuGraphAddEventRecordNode(out, graph, after, count, *event)
                }
                Parameters::WaitEvent(event) => {
                    driver::cuGraphAddEventWaitNode(out, graph, after, count, *event)
                }
                Parameters::Child(child) => {
                    driver::cuGraphAddChildGraphNode(out, graph, after, count, child.0.raw.0)
                }
            }
        }?;
        Ok(node)
    }

    /// # Safety
    /// `node` and `context` are alive.
    pub(super) unsafe fn set(&self, node: CUgraphNode, context: CUcontext) -> Result<()> {
        // SAFETY: as in `add`.
        unsafe {
            self.check_type_of(node)?;
            match &self.parameters {
                Parameters::Empty => Ok(()),
                Parameters::Kernel(launch) => {
                    driver::cuGraphKernelNodeSetParams(node, &in_context(launch, context))
                }
                Parameters::Copy(copy) => driver::cuGraphMemcpyNodeSetParams(node, copy),
                Parameters::Fill(fill) => driver::cuGraphMemsetNodeSetParams(node, fill),
                Parameters::Host(call) => driver::cuGraphHostNodeSetParams(node, call),
                Parameters::RecordEvent(event) => driver::cuGraphEventRecordNodeSetEvent(node, *event),
                Parameters::WaitEvent(event) => driver::cuGraphEventWaitNodeSetEvent(node, *event),
                Parameters::Child(child) => {
                    let (kind, child) = (driver::CU_GRAPH_NODE_TYPE_GRAPH, child.0.raw.0 as u64);
                    let mut parameters =
                        driver::CUgraphNodeParams { kind, childOrCondition: child, ..Default::default() };
                    driver::cuGraphNodeSetParams(node, &mut parameters)
                }
            }
        }
    }

    /// # Safety
    /// `exec`, `node` and `context` are alive.
    pub(super) unsafe fn set_in(
        &self,
        exec: CUgraphExec,
        node: CUgraphNode,
        context: CUcontext,
    ) -> Result<()> {
        // SAFETY: as in `add`.
        unsafe {
            self.check_type_of(node)?;
            match &self.parameters {
                Parameters::Empty => {
                    Err(Error::invalid("an executable has nothing to update in an empty node"))
                }
                Parameters::Kernel(launch) => {
                    driver::cuGraphExecKernelNodeSetParams(exec, node, &in_context(launch, context))
                }
                Parameters::Copy(copy) => driver::cuGraphExecMemcpyNodeSetParams(exec, node, copy, context),
                Parameters::Fill(fill) => driver::cuGraphExecMemsetNodeSetParams(exec, node, fill, context),
                Parameters::Host(call) => driver::cuGraphExecHostNodeSetParams(exec, node, call),
                Parameters::RecordEvent(event) => {
                    driver::cuGraphExecEventRecordNodeSetEvent(exec, node, *event)
                }
                Parameters::WaitEvent(event) => driver::cuGraphExecEventWaitNodeSetEvent(exec, node, *event),
                Parameters::Child(child) => {
                    driver::cuGraphExecChildGraphNodeSetParams(exec, node, child.0.raw.0)
                }
            }
        }
    }

    /// # Safety
    /// `node` is alive.
    unsafe fn check_type_of(&self, node: CUgraphNode) -> Result<()> {
        let (wanted, name) = match self.parameters {
            Parameters::Empty => (driver::CU_GRAPH_NODE_TYPE_EMPTY, "an empty"),
            Parameters::Kernel(_) => (driver::CU_GRAPH_NODE_TYPE_KERNEL, "a kernel"),
            Parameters::Copy(_) => (driver::CU_GRAPH_NODE_TYPE_MEMCPY, "a copy"),
            Parameters::Fill(_) => (driver::CU_GRAPH_NODE_TYPE_MEMSET, "a fill"),
            Parameters::Host(_) => (driver::CU_GRAPH_NODE_TYPE_HOST, "a host-function"),
            Parameters::RecordEvent(_) => (driver::CU_GRAPH_NODE_TYPE_EVENT_RECORD, "an event-record"),
            Parameters::WaitEvent(_) => (driver::CU_GRAPH_NODE_TYPE_WAIT_EVENT, "an event-wait"),
            Parameters::Child(_) => (driver::CU_GRAPH_NODE_TYPE_GRAPH, "a child-graph"),
        };
        let mut found = 0;
        // SAFETY: the caller's promise.
        unsafe { driver::cuGraphNodeGetType(node, &mut found) }?;
        if found == wanted { Ok(()) } else { Err(Error::invalid(format!("the node is not {name} node"))) }
    }
}

impl std::fmt::Debug for NodeWork<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NodeWork").field("uses", &self.uses).finish_non_exhaustive()
    }
}

/// The driver wants null for no nodes.
pub(super) fn array(nodes: &[CUgraphNode]) -> *const CUgraphNode {
    if nodes.is_empty() { std::ptr::null() } else { nodes.as_ptr() }
}

fn in_context(launch: &driver::CUDA_KERNEL_NODE_PARAMS, ctx: CUcontext) -> driver::CUDA_KERNEL_NODE_PARAMS {
    driver::CUDA_KERNEL_NODE_PARAMS { ctx, ..*launch }
}

fn range(buffer: &DevicePtrHandle, offset: usize, size: usize) -> Result<u64> {
    if size == 0 {
        return Err(Error::invalid("a node cannot work on 0 bytes"));
    }
    buffer.0.span(offset, size)?.for_one_copy()
}

/// Without concurrent managed access, a copy node may not leave the driver to find out that memory is managed.
fn memory_type_of(buffer: &DevicePtrHandle) -> Result<u32> {
    let location = buffer.location()?;
    let is_managed = location.device() >= 0 && location.is_host_accessible();
    let must_say = is_managed
        && device_attribute(location.device(), driver::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? == 0;
    Ok(if must_say { driver::CU_MEMORYTYPE_DEVICE } else { driver::CU_MEMORYTYPE_UNIFIED })
}
