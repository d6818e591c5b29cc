//! Allocation and free nodes.

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::work::array;
use super::{GraphHandle, GraphNodeHandle};
use crate::core::context::ContextHandle;
use crate::memory::buffer::{Backing, Buffer, DevicePtrHandle, Location, Origin};
use crate::memory::pooled;
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Vacancy};
use crate::{Error, Result, driver};

/// What a launch of a node does to an allocation.
#[derive(Clone)]
pub(super) struct MemoryStep {
    allocation: Arc<Allocation>,
    frees: bool,
}

#[derive(Default)]
struct Allocation {
    /// Whether the latest launch through us left it allocated.
    is_left: AtomicBool,
    /// Whether other code may have launched a node that frees it.
    may_be_freed: AtomicBool,
}

impl MemoryStep {
    pub fn was_launched(&self) {
        self.allocation.is_left.store(!self.frees, Relaxed);
    }

    pub fn may_run_unseen(&self) {
        self.allocation.may_be_freed.fetch_or(self.frees, Relaxed);
    }
}

/// The driver does not free a graph's allocation with the graph, so the buffer does.
struct NodeMemory {
    allocation: Arc<Allocation>,
    context: ContextHandle,
}

impl Backing for NodeMemory {
    fn free(&mut self, address: u64, _: usize, site: &Site) -> Result<(), Wait> {
        if !self.allocation.is_left.load(Relaxed) || self.allocation.may_be_freed.load(Relaxed) {
            return Ok(());
        }
        site.permit()?;
        // It outlives a reset (`graph_reset_memory` in the probe). The free then needs a new context, which takes long.
        if self.context.0.is_lost()? {
            site.permit_slow()?;
        }
        let _pass = self.context.0.not_held_up(site)?;
        pooled::free_idle(&self.context.0, address)
    }

    fn describe(&self, description: &mut Description) {
        description.holds([&self.context]);
    }
}

impl GraphHandle {
    /// Adds a node that allocates `size` bytes on the graph's device at each launch, always at the same address.
    ///
    /// The buffer has memory only from that node until a free node. What a launch through us leaves allocated is
    /// freed after the buffer's last release. The driver lets a graph with such nodes have one executable at a
    /// time, and refuses to copy it or to remove its nodes.
    ///
    /// # Safety
    /// Work uses the buffer only while it has memory, and nothing but a free node frees what we launched.
    pub unsafe fn add_allocation(
        &self,
        after: &[&GraphNodeHandle],
        size: usize,
    ) -> Result<(GraphNodeHandle, DevicePtrHandle)> {
        if size == 0 {
            return Err(Error::invalid("a node cannot allocate 0 bytes"));
        }
        let (context, device) = (self.context().clone(), self.context().device());
        let (vacancy, address, mut made) = (Vacancy::new()?, Cell::new(0), None);
        let add = |graph, after: &[_]| {
            let mut parameters = driver::CUDA_MEM_ALLOC_NODE_PARAMS { bytesize: size, ..Default::default() };
            parameters.poolProps.allocType = driver::CU_MEM_ALLOCATION_TYPE_PINNED;
            parameters.poolProps.location =
                driver::CUmemLocation { kind: driver::CU_MEM_LOCATION_TYPE_DEVICE, id: device };
            let mut node = null_mut();
            // SAFETY: `add_node` gives a live graph and its nodes.
            unsafe {
                driver::cuGraphAddMemAllocNode(&mut node, graph, array(after), after.len(), &mut parameters)
            }?;
            address.set(parameters.dptr);
            Ok(node)
        };
        let node = self.add_node(after, &[], add, |contents, path| {
            let allocation = Arc::<Allocation>::default();
            let origin = Origin::Backed(Box::new(NodeMemory { allocation: allocation.clone(), context }));
            let buffer =
                Buffer::new(address.get(), size, origin, Some(Location::device_memory(device)), None);
            let buffer = made.insert(DevicePtrHandle(vacancy.fill(buffer)));
            contents.part(path)?.memory = Some(MemoryStep { allocation, frees: false });
            let (held, ()) = contents.prepare(path, [buffer.as_ref()], || Ok(()))?;
            contents.set_uses(path, held)
        })?;
        Ok((node, made.expect("the node was added")))
    }

    /// Adds a node that frees the memory of `allocation`, a node from [`add_allocation`](Self::add_allocation)
    /// in this graph or another.
    pub fn add_free(
        &self,
        after: &[&GraphNodeHandle],
        allocation: &GraphNodeHandle,
    ) -> Result<GraphNodeHandle> {
        let (step, buffer) = allocation.root().with_contents(|contents| {
            let part = contents.part(allocation.path())?;
            let found =
                part.memory.clone().filter(|step| !step.frees).zip(part.uses.handles().next().cloned());
            found.ok_or_else(|| {
                Error::invalid("the node is not an allocation that was added through this library")
            })
        })?;
        let address =
            buffer.downcast_ref::<Buffer>().expect("an allocation uses its buffer").span(0, 0)?.exposed();
        let add = |graph, after: &[_]| {
            let mut node = null_mut();
            // SAFETY: `add_node` gives a live graph and its nodes.
            unsafe { driver::cuGraphAddMemFreeNode(&mut node, graph, array(after), after.len(), address) }
                .map(|()| node)
        };
        self.add_node(after, &[buffer], add, |contents, path| {
            contents.part(path).map(|part| part.memory = Some(MemoryStep { frees: true, ..step }))
        })
    }
}
