//! Graphics resources: buffers of an imagined graphics API. This follows the manual; no probe has confirmed it.

use std::sync::Arc;

use crate::machine::prelude::*;
use crate::machine::regions::{self, Kind, Region};
use crate::machine::storage::Storage;
use crate::{context, memory, stream};

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| vec![(c"graphics_resource", state.graphics.len())],
    context_ended: |state, context| drop(state.graphics.lose(|resource| resource.context == context)),
};

pub type Own = Table<GraphicsResource>;

pub struct GraphicsResource {
    context: Raw,
    /// It is a region only while it is mapped.
    storage: Arc<Storage>,
    size: usize,
    is_mapped: bool,
}

/// Registers a new buffer with the current context.
pub fn register(state: &mut State, size: usize) -> Result<Raw> {
    require(size > 0, INVALID_VALUE)?;
    let (context, storage) = (context::current(state)?.root, Arc::new(Storage::allocate(size)?));
    Ok(state.graphics.insert(GraphicsResource { context, storage, size, is_mapped: false }))
}

/// Maps or unmaps all of the resources, or none.
fn set_mapped(state: &mut State, resources: Vec<Raw>, stream: Raw, is_mapped: bool) -> Result {
    let (current, stream) = (context::current(state)?, stream::resolve_uncaptured(state, stream)?);
    for (index, raw) in resources.iter().enumerate() {
        let resource = state.graphics.get(*raw)?;
        require(!resources[..index].contains(raw), INVALID_HANDLE)?;
        require([current.root, stream.context.root] == [resource.context; 2], INVALID_CONTEXT)?;
        require(resource.is_mapped != is_mapped, if is_mapped { ALREADY_MAPPED } else { NOT_MAPPED })?;
    }
    for raw in resources {
        let (id, resource) = (state.new_id(), state.graphics.get_mut(raw)?);
        resource.is_mapped = is_mapped;
        let (storage, size) = (resource.storage.clone(), resource.size);
        if is_mapped {
            let region = Region::over(id, Kind::Other(c"graphics_resource"), storage, size, current.device);
            state.regions.insert(Region { context: Some(current.root), ..region });
        } else {
            regions::free_on(state, storage.address, stream.lane);
        }
    }
    Ok(())
}

entry_points!(
    #[since(3000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuGraphicsMapResources(sim: &mut Sim, count: u32, resources: In<Raw>, stream: Raw) -> Result {
        set_mapped(sim, resources.to_vec(count as usize)?, stream, true)
    }

    #[since(3000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuGraphicsUnmapResources(sim: &mut Sim, count: u32, resources: In<Raw>, stream: Raw) -> Result {
        set_mapped(sim, resources.to_vec(count as usize)?, stream, false)
    }

    #[since(3020, CONTEXT)]
    fn cuGraphicsResourceGetMappedPointer_v2(
        sim: &mut Sim,
        address: MaybeOut<u64>,
        size: MaybeOut<usize>,
        resource: Raw,
    ) -> Result {
        let resource = sim.graphics.get(resource)?;
        require(resource.is_mapped, NOT_MAPPED)?;
        address.set(resource.storage.address);
        size.set(resource.size);
        Ok(())
    }

    #[since(3000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuGraphicsUnregisterResource(sim: &mut Sim, resource: Raw) -> Result {
        let context = sim.graphics.get_to_destroy(resource)?.context;
        memory::wait_to_free(sim, context)?;
        let resource = sim.graphics.remove(resource)?;
        if resource.is_mapped {
            violation::record(
                Violation::UseAfterFree,
                "a graphics resource is unregistered while it is mapped",
            );
            regions::free_now(sim, resource.storage.address);
        }
        Ok(())
    }
);
