//! Texture and surface objects. Each is a small number that means something only in its own context.

use std::collections::BTreeMap;

use crate::context;
use crate::launch::Running;
use crate::machine::clock::{Clock, History, WHOLE};
use crate::machine::prelude::*;

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| {
        vec![(c"texture", state.texture.textures.len()), (c"surface", state.texture.surfaces.len())]
    },
    context_ended: |state, context| {
        state.texture.textures.retain(|(own, _), _| *own != context);
        state.texture.surfaces.retain(|(own, _), _| *own != context);
    },
};

const ARRAY: i32 = 0;

/// By context and number.
type Objects = BTreeMap<(Raw, u64), Object>;

/// Picks the textures or the surfaces.
type Which = fn(&mut Own) -> &mut Objects;

#[derive(Default)]
pub struct Own {
    textures: Objects,
    surfaces: Objects,
}

struct Object {
    resource: Resource,
    history: History,
}

/// `CUDA_RESOURCE_DESC`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Resource {
    kind: i32,
    handle: Raw,
    rest: [u32; 30],
    flags: u32,
}

fn create(state: &mut State, which: Which, resource: Resource) -> Result<u64> {
    require(resource.kind == ARRAY, NOT_SUPPORTED)?;
    let context = context::current(state)?.root;
    require(state.array.get(resource.handle)?.context == context, PEER_ACCESS_NOT_ENABLED)?;
    let objects = which(&mut state.texture);
    let number = (1..).find(|number| !objects.contains_key(&(context, *number))).ok_or(OUT_OF_MEMORY)?;
    objects.insert((context, number), Object { resource, history: History::default() });
    Ok(number)
}

/// It succeeds even if the current context has no such object.
fn destroy(state: &mut State, which: Which, number: u64) -> Result {
    let context = context::current(state)?.root;
    match which(&mut state.texture).remove(&(context, number)) {
        Some(object) => object.history.check(&state.lanes, &Clock::default(), &WHOLE, "it is destroyed"),
        None => violation::record(Violation::DoubleFree, format_args!("this context has no object {number}")),
    }
    Ok(())
}

fn resource_of(state: &mut State, which: Which, number: u64) -> Result<Resource> {
    let context = context::current(state)?.root;
    Ok(which(&mut state.texture).get(&(context, number)).ok_or(INVALID_VALUE)?.resource)
}

/// The address of a texture's element of `size` bytes, for a kernel that reads it.
pub fn texel(state: &mut State, running: &Running, number: u64, at: [u32; 3], size: usize) -> Result<u64> {
    let Some(object) = state.texture.textures.get_mut(&(running.context.root, number)) else {
        violation::record(
            Violation::UseAfterFree,
            format_args!("a kernel's context has no texture {number}"),
        );
        return Err(INVALID_HANDLE);
    };
    object.history.add(&state.lanes, running.point, WHOLE);
    let array = *state.array.get(object.resource.handle)?;
    let (extent, at) = (array.descriptor.extent.map(|length| length.max(1)), at.map(|index| index as usize));
    require(
        size == array.descriptor.element_size()? && (0..3).all(|axis| at[axis] < extent[axis]),
        INVALID_VALUE,
    )?;
    let address = array.address + (((at[2] * extent[1] + at[1]) * extent[0] + at[0]) * size) as u64;
    require(running.reach(state, address, size), ILLEGAL_ADDRESS).map(|()| address)
}

entry_points!(
    #[since(5000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuTexObjectCreate(
        sim: &mut Sim,
        texture: Out<u64>,
        resource: In<Resource>,
        sampling: In<u8>,
        _view: In<u8>,
    ) -> Result {
        require(!sampling.is_null(), INVALID_VALUE)?;
        texture.set(create(sim, |own| &mut own.textures, resource.get()?)?)
    }

    #[since(5000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuTexObjectDestroy(sim: &mut Sim, texture: u64) -> Result {
        destroy(sim, |own| &mut own.textures, texture)
    }

    #[since(5000, CONTEXT)]
    fn cuTexObjectGetResourceDesc(sim: &mut Sim, resource: Out<Resource>, texture: u64) -> Result {
        resource.set(resource_of(sim, |own| &mut own.textures, texture)?)
    }

    #[since(5000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuSurfObjectCreate(sim: &mut Sim, surface: Out<u64>, resource: In<Resource>) -> Result {
        surface.set(create(sim, |own| &mut own.surfaces, resource.get()?)?)
    }

    #[since(5000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuSurfObjectDestroy(sim: &mut Sim, surface: u64) -> Result {
        destroy(sim, |own| &mut own.surfaces, surface)
    }

    #[since(5000, CONTEXT)]
    fn cuSurfObjectGetResourceDesc(sim: &mut Sim, resource: Out<Resource>, surface: u64) -> Result {
        resource.set(resource_of(sim, |own| &mut own.surfaces, surface)?)
    }
);
