//! Green contexts: shares of a device's multiprocessors, inside its primary context.

use crate::machine::prelude::*;
use crate::{context, device, stream};

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| vec![(c"green_context", state.green.contexts.len())],
    context_ended: |state, context| drop(state.green.contexts.lose(|green| green.view == context)),
};

const MULTIPROCESSORS: i32 = 1;
const DEFAULT_STREAM: u32 = 1;
/// Shares are multiples of this.
const GRANULE: u32 = 8;

#[derive(Default)]
pub struct Own {
    contexts: Table<Green>,
    /// The driver has no call to destroy one, so equal ones are shared.
    descriptions: Table<Description>,
}

struct Green {
    view: Raw,
    device: usize,
    multiprocessors: u32,
}

struct Description(u32);

/// `CUdevResource`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Resource {
    kind: i32,
    internal: [u8; 92],
    count: u32,
    smallest_share: u32,
    alignment: u32,
    padding: [u8; 36],
}

impl Resource {
    fn of(count: u32) -> Resource {
        let (internal, padding) = ([0; 92], [0; 36]);
        Resource {
            kind: MULTIPROCESSORS,
            internal,
            count,
            smallest_share: GRANULE,
            alignment: GRANULE,
            padding,
        }
    }

    fn count(self) -> Result<u32> {
        require(self.kind == MULTIPROCESSORS, INVALID_RESOURCE_TYPE).map(|()| self.count)
    }
}

/// The green context that `view` stands for.
pub fn with_view(state: &State, view: Raw) -> Option<Raw> {
    state.green.contexts.iter().find(|(_, green)| green.view == view).map(|(raw, _)| raw)
}

pub fn any_on(state: &State, device: usize) -> bool {
    state.green.contexts.iter().any(|(_, green)| green.device == device)
}

entry_points!(
    #[since(12040, PLAIN)]
    fn cuDeviceGetDevResource(sim: &mut Sim, device: i32, resource: Out<Resource>, kind: i32) -> Result {
        device::index(sim, device)?;
        require(kind == MULTIPROCESSORS, INVALID_RESOURCE_TYPE)?;
        resource.set(Resource::of(device::MULTIPROCESSORS))
    }

    #[since(12040, PLAIN)]
    fn cuGreenCtxGetDevResource(sim: &mut Sim, green: Raw, resource: Out<Resource>, kind: i32) -> Result {
        require(kind == MULTIPROCESSORS, INVALID_RESOURCE_TYPE)?;
        resource.set(Resource::of(sim.green.contexts.get(green)?.multiprocessors))
    }

    #[since(12040, PLAIN)]
    fn cuCtxGetDevResource(sim: &mut Sim, context: Raw, resource: Out<Resource>, kind: i32) -> Result {
        require(kind == MULTIPROCESSORS, INVALID_RESOURCE_TYPE)?;
        let green =
            with_view(sim, context::alive(sim, context)?.raw).and_then(|raw| sim.green.contexts.find(raw));
        resource.set(Resource::of(green.map_or(device::MULTIPROCESSORS, |green| green.multiprocessors)))
    }

    #[since(12040, PLAIN)]
    fn cuStreamGetGreenCtx(sim: &mut Sim, stream: Raw, green: Out<Raw>) -> Result {
        let context = stream::resolve(sim, stream)?.context;
        green.set(with_view(sim, context.raw).unwrap_or(0))
    }

    #[since(12040, PLAIN)]
    fn cuDevSmResourceSplitByCount(
        _sim: &mut Sim,
        shares: MaybeOut<Resource>,
        count: Out<u32>,
        whole: In<Resource>,
        rest: MaybeOut<Resource>,
        _flags: u32,
        at_least: u32,
    ) -> Result {
        let total = whole.get()?.count()?;
        require(at_least <= total, INVALID_RESOURCE_CONFIGURATION)?;
        let share = at_least.max(1).next_multiple_of(GRANULE).min(total.max(1));
        let made = (total / share).min(if shares.is_null() { u32::MAX } else { count.get()? });
        (0..made as usize).for_each(|index| shares.set_at(index, Resource::of(share)));
        rest.set(Resource::of(total - made * share));
        count.set(made)
    }

    #[since(12040, PLAIN)]
    fn cuDevResourceGenerateDesc(
        sim: &mut Sim,
        description: Out<Raw>,
        shares: In<Resource>,
        count: u32,
    ) -> Result {
        let total = shares.to_vec(count as usize)?.into_iter().map(Resource::count).sum::<Result<u32>>()?;
        require((1..=device::MULTIPROCESSORS).contains(&total), INVALID_RESOURCE_CONFIGURATION)?;
        let descriptions = &mut sim.green.descriptions;
        let known = descriptions.iter().find(|(_, known)| known.0 == total).map(|(raw, _)| raw);
        description.set(known.unwrap_or_else(|| descriptions.insert(Description(total))))
    }

    #[since(12040, HELD_UP)]
    fn cuGreenCtxCreate(sim: &mut Sim, green: Out<Raw>, description: Raw, device: i32, flags: u32) -> Result {
        require(flags == DEFAULT_STREAM, INVALID_VALUE)?;
        let (device, multiprocessors) =
            (device::index(sim, device)?, sim.green.descriptions.get(description)?.0);
        let primary = context::retain_primary(sim, device);
        let view = context::create(sim, device, Some(primary));
        green.set(sim.green.contexts.insert(Green { view, device, multiprocessors }))
    }

    /// It does not wait: the work that is queued goes on.
    #[since(12040, PLAIN)]
    fn cuGreenCtxDestroy(sim: &mut Sim, green: Raw) -> Result {
        let Green { view, device, .. } = sim.green.contexts.remove(green)?;
        context::remove(sim, view);
        context::release_primary(sim, device)
    }

    #[since(12040, PLAIN)]
    fn cuCtxFromGreenCtx(sim: &mut Sim, context: Out<Raw>, green: Raw) -> Result {
        context.set(sim.green.contexts.get(green)?.view)
    }

    #[since(12050, HELD_UP)]
    fn cuGreenCtxStreamCreate(
        sim: &mut Sim,
        stream: Out<Raw>,
        green: Raw,
        flags: u32,
        priority: i32,
    ) -> Result {
        require(flags == stream::NON_BLOCKING, INVALID_VALUE)?;
        let view = context::check(sim, sim.green.contexts.get(green)?.view)?;
        stream.set(stream::create(sim, view, flags, priority)?)
    }
);
