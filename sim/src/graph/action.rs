//! What nodes do, and the calls that add a node or change it in its graph.

use std::ops::Range;
use std::sync::Arc;

use super::conditional::Conditional;
use super::{Place, add_node, check_members, nodes_of, planned_allocation, reserve};
use crate::launch::{self, Shape};
use crate::machine::arguments::Callback;
use crate::machine::lanes;
use crate::machine::prelude::*;
use crate::machine::regions::{self, Kind, Region};
use crate::machine::storage::Storage;
use crate::machine::work::{HostFunction, Op, Work};
use crate::stream::Stream;
use crate::transfer::{self, End};
use crate::{capture, context, device, documented, event, pool};

// `CUgraphNodeType`.
pub const KERNEL: i32 = 0;
pub const COPY: i32 = 1;
pub const FILL: i32 = 2;
pub const HOST: i32 = 3;
pub const CHILD: i32 = 4;
pub const EMPTY: i32 = 5;
pub const WAIT: i32 = 6;
pub const RECORD: i32 = 7;
pub const ALLOCATE: i32 = 10;
pub const FREE: i32 = 11;
pub const CONDITIONAL: i32 = 13;

const MEMORY_HOST: u32 = 1;
const MEMORY_DEVICE: u32 = 2;
const MEMORY_UNIFIED: u32 = 4;

#[derive(Clone)]
pub enum Action {
    Empty,
    Run(Work),
    Record(Raw),
    Wait(Raw),
    Allocate(Allocation),
    Free(u64),
    /// A node owns this graph. An executable has its steps instead, and never looks at it.
    Child(Raw),
    Conditional(Conditional),
}

/// Memory that has its address for as long as its node exists, but is allocated only by a launch.
#[derive(Clone)]
pub struct Allocation {
    storage: Arc<Storage>,
    pub size: usize,
    pub region: u64,
    pub device: usize,
}

impl Allocation {
    pub fn address(&self) -> u64 {
        self.storage.address
    }
}

/// `CUDA_KERNEL_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelParameters {
    function: Raw,
    shape: Shape,
    each: In<In<u8>>,
    extra: In<In<u8>>,
    kernel: Raw,
    context: Raw,
}

/// `CUDA_MEMCPY3D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CopyParameters {
    from: CopyEnd,
    to: CopyEnd,
    extent: [usize; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct CopyEnd {
    position: [u64; 4],
    memory_type: u32,
    host: u64,
    device: u64,
    layout: [usize; 4],
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FillParameters {
    to: u64,
    pitch: usize,
    value: u32,
    element_size: u32,
    width: usize,
    height: usize,
}

/// `CUDA_HOST_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HostParameters {
    function: Callback,
    user: usize,
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AllocationParameters {
    allocation_type: i32,
    handle_types: i32,
    location: pool::Location,
    other_properties: [u64; 9],
    access: usize,
    access_count: usize,
    size: usize,
    address: u64,
}

impl CopyEnd {
    /// Only copies of one row of linear memory are simulated.
    fn end(self, state: &State) -> Result<End> {
        match (self.memory_type, self.position) {
            (MEMORY_HOST, [x, 0, 0, 0]) => Ok(End::Any(self.host + x)),
            (MEMORY_DEVICE, [x, 0, 0, 0]) => Ok(End::Device(self.device + x)),
            (MEMORY_UNIFIED, [x, 0, 0, 0]) => {
                documented::check_unified_end(state, self.device + x).map(|()| End::Any(self.device + x))
            }
            _ => Err(NOT_SUPPORTED),
        }
    }
}

impl Action {
    pub(super) fn kernel(state: &mut State, parameters: KernelParameters) -> Result<Action> {
        let KernelParameters { function, shape, each, extra, kernel, context } = parameters;
        let context = if function == 0 && context != 0 {
            context::check(state, context)
        } else {
            context::current(state)
        }?;
        launch::work(state, if function == 0 { kernel } else { function }, context, shape, each, extra)
            .map(Action::Run)
    }

    pub(super) fn copy(state: &State, parameters: CopyParameters) -> Result<Action> {
        let CopyParameters { from, to, extent } = parameters;
        require(!extent.contains(&0), INVALID_VALUE)?;
        let [size, 1, 1] = extent else { return Err(NOT_SUPPORTED) };
        transfer::copy_work(state, to.end(state)?, from.end(state)?, size).map(Action::Run)
    }

    pub(super) fn fill(state: &State, parameters: FillParameters) -> Result<Action> {
        let FillParameters { to, value, element_size, width, height, .. } = parameters;
        require(width > 0 && height > 0, INVALID_VALUE)?;
        require(height == 1, NOT_SUPPORTED)?;
        let work = match element_size {
            1 => transfer::fill_work(state, to, value as u8, width),
            2 => transfer::fill_work(state, to, value as u16, width),
            4 => transfer::fill_work(state, to, value, width),
            _ => Err(INVALID_VALUE),
        };
        work.map(Action::Run)
    }

    pub(super) fn host(parameters: HostParameters) -> Result<Action> {
        let HostParameters { function, user } = parameters;
        Ok(Action::Run(Op::Host(HostFunction::new(function, user)?).into()))
    }

    pub(super) fn record(state: &State, event: Raw) -> Result<Action> {
        event::get(state, event).map(|_| Action::Record(event))
    }

    pub(super) fn wait(state: &State, event: Raw) -> Result<Action> {
        event::get(state, event).map(|_| Action::Wait(event))
    }

    pub(super) fn child(state: &mut State, original: Raw) -> Result<Action> {
        super::copy(state, original, Place::Child).map(Action::Child)
    }

    /// It tells the caller the address.
    pub(super) fn allocation_node(
        state: &mut State,
        graph: Raw,
        out: Out<AllocationParameters>,
    ) -> Result<Action> {
        let parameters @ AllocationParameters { allocation_type, location, size, .. } = out.get()?;
        require(
            allocation_type == pool::PINNED && location.kind == pool::ON_DEVICE && size > 0,
            INVALID_VALUE,
        )?;
        require(state.graph.graphs.get(graph)?.place == Place::Top, NOT_SUPPORTED)?;
        let (action, address) = Action::allocate(state, device::index(state, location.id)?, size)?;
        out.set(AllocationParameters { address, ..parameters }).map(|()| action)
    }

    pub(super) fn free_node(state: &State, graph: Raw, address: u64) -> Result<Action> {
        require(state.graph.graphs.get(graph)?.place == Place::Top, NOT_SUPPORTED)?;
        Action::free(state, address)
    }

    /// The action, and the address of its memory.
    fn allocate(state: &mut State, device: usize, size: usize) -> Result<(Action, u64)> {
        require(size <= state.config.device_memory, OUT_OF_MEMORY)?;
        let storage = Arc::new(Storage::allocate(size)?);
        let address = storage.address;
        Ok((Action::Allocate(Allocation { storage, size, region: state.new_id(), device }), address))
    }

    /// A graph can only free what a graph allocates, and does not free itself.
    fn free(state: &State, address: u64) -> Result<Action> {
        require(
            planned_allocation(state, address).is_some_and(|(range, _)| range.start == address),
            INVALID_VALUE,
        )?;
        let allocates = |action: &Action| action.allocates().is_some_and(|(range, _)| range.start == address);
        if let Some((_, node)) = state.graph.nodes.iter().find(|(_, node)| allocates(&node.action)) {
            let is_freed = nodes_of(state, node.graph)?
                .any(|node| matches!(node.action, Action::Free(at) if at == address));
            require(!is_freed, INVALID_VALUE)?;
        }
        Ok(Action::Free(address))
    }

    /// The range and the region id of the memory that it allocates.
    pub(super) fn allocates(&self) -> Option<(Range<u64>, u64)> {
        self.allocation().map(|own| (own.address()..own.address() + own.size as u64, own.region))
    }

    pub(super) fn allocation(&self) -> Option<&Allocation> {
        if let Action::Allocate(allocation) = self { Some(allocation) } else { None }
    }

    /// Whether a graph that has it can have no copy, and only one executable at a time.
    pub(super) fn is_unique(&self) -> bool {
        matches!(self, Action::Allocate(_) | Action::Free(_) | Action::Conditional(_))
    }

    /// The graphs that its node owns.
    pub(super) fn graphs(&self) -> &[Raw] {
        match self {
            Action::Child(child) => std::slice::from_ref(child),
            Action::Conditional(conditional) => &conditional.bodies,
            _ => &[],
        }
    }

    /// Its `CUgraphNodeType`.
    pub(super) fn node_type(&self) -> i32 {
        match self {
            Action::Run(Work { op: Op::Kernel(_), .. }) => KERNEL,
            Action::Run(Work { op: Op::Fill(_), .. }) => FILL,
            Action::Run(Work { op: Op::Host(_), .. }) => HOST,
            Action::Run(_) => COPY,
            Action::Child(_) => CHILD,
            Action::Empty => EMPTY,
            Action::Wait(_) => WAIT,
            Action::Record(_) => RECORD,
            Action::Allocate(_) => ALLOCATE,
            Action::Free(_) => FREE,
            Action::Conditional(_) => CONDITIONAL,
        }
    }

    pub(super) fn perform(self, state: &mut State, stream: Stream) -> Result {
        match self {
            Action::Empty | Action::Child(_) | Action::Conditional(_) => {}
            Action::Run(work) => _ = lanes::submit(state, stream.lane, work),
            Action::Record(event) => event::record_now(state, event, stream)?,
            Action::Wait(event) => event::wait_now(state, event, stream)?,
            Action::Allocate(allocation) => {
                reserve::note_allocated(state, &allocation);
                let Allocation { storage, size, region, device } = allocation;
                state.regions.insert(Region::over(region, Kind::Pooled, storage, size, device));
            }
            Action::Free(address) => {
                state.regions.to_free(address, &[Kind::Pooled])?;
                regions::free_on(state, address, stream.lane);
            }
        }
        Ok(())
    }
}

pub fn capture_allocation(state: &mut State, stream: Stream, size: usize) -> Result<u64> {
    let (action, address) = Action::allocate(state, stream.context.device, size)?;
    capture::add(state, stream, action).map(|()| address)
}

pub fn capture_free(state: &mut State, stream: Stream, address: u64) -> Result {
    capture::member(state, stream)?;
    let action = Action::free(state, address)?;
    capture::add(state, stream, action)
}

/// The action is made last, since a child graph's would have to be undone.
pub fn add(
    state: &mut State,
    graph: Raw,
    after: In<Raw>,
    count: usize,
    action: impl FnOnce(&mut State) -> Result<Action>,
) -> Result<Raw> {
    let after = after.to_vec(count)?;
    check_members(state, graph, &after)?;
    let action = action(state)?;
    add_node(state, graph, action, after)
}

pub fn set(state: &mut State, node: Raw, action: Action) -> Result {
    let old = &mut state.graph.nodes.get_mut(node)?.action;
    require(old.node_type() == action.node_type(), INVALID_VALUE).map(|()| *old = action)
}

entry_points!(
    #[since(10000, PLAIN)]
    fn cuGraphAddEmptyNode(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
    ) -> Result {
        node.set(add(sim, graph, after, count, |_| Ok(Action::Empty))?)
    }

    #[since(12000, PLAIN)]
    fn cuGraphAddKernelNode_v2(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
        launch: In<KernelParameters>,
    ) -> Result {
        node.set(add(sim, graph, after, count, |sim| Action::kernel(sim, launch.get()?))?)
    }

    #[since(10000, PLAIN)]
    fn cuGraphAddMemcpyNode(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
        copy: In<CopyParameters>,
        context: Raw,
    ) -> Result {
        context::check(sim, context)?;
        node.set(add(sim, graph, after, count, |sim| Action::copy(sim, copy.get()?))?)
    }

    #[since(10000, PLAIN)]
    fn cuGraphAddMemsetNode(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
        fill: In<FillParameters>,
        context: Raw,
    ) -> Result {
        context::check(sim, context)?;
        node.set(add(sim, graph, after, count, |sim| Action::fill(sim, fill.get()?))?)
    }

    #[since(10000, PLAIN)]
    fn cuGraphAddHostNode(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
        call: In<HostParameters>,
    ) -> Result {
        node.set(add(sim, graph, after, count, |_| Action::host(call.get()?))?)
    }

    #[since(11010, PLAIN)]
    fn cuGraphAddEventRecordNode(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
        event: Raw,
    ) -> Result {
        node.set(add(sim, graph, after, count, |sim| Action::record(sim, event))?)
    }

    #[since(11010, PLAIN)]
    fn cuGraphAddEventWaitNode(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
        event: Raw,
    ) -> Result {
        node.set(add(sim, graph, after, count, |sim| Action::wait(sim, event))?)
    }

    #[since(10000, PLAIN)]
    fn cuGraphAddChildGraphNode(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
        child: Raw,
    ) -> Result {
        node.set(add(sim, graph, after, count, |sim| Action::child(sim, child))?)
    }

    #[since(11040, PLAIN)]
    fn cuGraphAddMemAllocNode(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
        allocation: Out<AllocationParameters>,
    ) -> Result {
        node.set(add(sim, graph, after, count, |sim| Action::allocation_node(sim, graph, allocation))?)
    }

    #[since(11040, PLAIN)]
    fn cuGraphAddMemFreeNode(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
        address: u64,
    ) -> Result {
        node.set(add(sim, graph, after, count, |sim| Action::free_node(sim, graph, address))?)
    }

    #[since(12000, PLAIN)]
    fn cuGraphKernelNodeSetParams_v2(sim: &mut Sim, node: Raw, launch: In<KernelParameters>) -> Result {
        let action = Action::kernel(sim, launch.get()?)?;
        set(sim, node, action)
    }

    #[since(10000, PLAIN)]
    fn cuGraphMemcpyNodeSetParams(sim: &mut Sim, node: Raw, copy: In<CopyParameters>) -> Result {
        let action = Action::copy(sim, copy.get()?)?;
        set(sim, node, action)
    }

    #[since(10000, PLAIN)]
    fn cuGraphMemsetNodeSetParams(sim: &mut Sim, node: Raw, fill: In<FillParameters>) -> Result {
        let action = Action::fill(sim, fill.get()?)?;
        set(sim, node, action)
    }

    #[since(10000, PLAIN)]
    fn cuGraphHostNodeSetParams(sim: &mut Sim, node: Raw, call: In<HostParameters>) -> Result {
        let action = Action::host(call.get()?)?;
        set(sim, node, action)
    }

    #[since(11010, PLAIN)]
    fn cuGraphEventRecordNodeSetEvent(sim: &mut Sim, node: Raw, event: Raw) -> Result {
        let action = Action::record(sim, event)?;
        set(sim, node, action)
    }

    #[since(11010, PLAIN)]
    fn cuGraphEventWaitNodeSetEvent(sim: &mut Sim, node: Raw, event: Raw) -> Result {
        let action = Action::wait(sim, event)?;
        set(sim, node, action)
    }
);
