//! Texture and surface objects. Each is a small number that means something only in its own context.

use std::collections::BTreeMap;

use crate::launch::Running;
use crate::machine::clock::{Clock, History, WHOLE};
use crate::machine::prelude::*;
use crate::{array, context};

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
const MIPMAPPED_ARRAY: i32 = 1;
const LINEAR: i32 = 2;
const PITCHED: i32 = 3;

const ALIGNMENT: usize = 512;
const PITCH_ALIGNMENT: usize = 32;

/// `CUDA_TEXTURE_DESC`. It is kept, but texels are read unfiltered.
type Sampling = [u32; 26];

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
    sampling: Sampling,
    history: History,
}

/// `CUDA_RESOURCE_DESC`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Resource {
    kind: i32,
    /// Or the address.
    handle: Raw,
    format: i32,
    channels: u32,
    /// Of linear memory, the size in bytes.
    width: usize,
    height: usize,
    pitch: usize,
    reserved: [u32; 22],
    flags: u32,
}

/// Where the elements of a resource lie; of a mipmapped array, those of its first level.
struct Elements {
    address: u64,
    size: usize,
    lengths: [usize; 3],
    pitch: usize,
    /// The driver takes memory of any context, but not arrays.
    context: Option<Raw>,
}

impl Resource {
    fn elements(&self, state: &State) -> Result<Elements> {
        if matches!(self.kind, ARRAY | MIPMAPPED_ARRAY) {
            let raw = if self.kind == ARRAY { self.handle } else { array::level(state, self.handle, 0)? };
            let array::Array { context, descriptor, address, .. } = array::get(state, raw)?;
            let (size, lengths) = (descriptor.element_size()?, descriptor.lengths());
            return Ok(Elements { address, size, lengths, pitch: size * lengths[0], context: Some(context) });
        }
        let size = array::element_size(self.format, self.channels)?;
        let (lengths, pitch) = match self.kind {
            LINEAR => ([self.width / size, 1, 1], 0),
            PITCHED => ([self.width, self.height, 1], self.pitch),
            _ => return Err(INVALID_VALUE),
        };
        require(
            self.handle.is_multiple_of(ALIGNMENT) && pitch.is_multiple_of(PITCH_ALIGNMENT),
            INVALID_VALUE,
        )?;
        Ok(Elements { address: self.handle as u64, size, lengths, pitch, context: None })
    }
}

/// Textures and surfaces draw on the same numbers.
fn create(state: &mut State, which: Which, resource: Resource, sampling: Sampling) -> Result<u64> {
    let context = context::current(state)?.root;
    require(resource.elements(state)?.context.is_none_or(|own| own == context), PEER_ACCESS_NOT_ENABLED)?;
    let Own { textures, surfaces } = &state.texture;
    let is_free =
        |number: &u64| [textures, surfaces].iter().all(|objects| !objects.contains_key(&(context, *number)));
    let number = (1..).find(is_free).ok_or(OUT_OF_MEMORY)?;
    which(&mut state.texture)
        .insert((context, number), Object { resource, sampling, history: History::default() });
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

fn get(state: &mut State, which: Which, number: u64) -> Result<&Object> {
    let context = context::current(state)?.root;
    which(&mut state.texture).get(&(context, number)).ok_or(INVALID_VALUE)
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
    let resource = object.resource;
    let (elements, [x, y, z]) = (resource.elements(state)?, at.map(|index| index as usize));
    let [width, height, depth] = elements.lengths;
    require(size == elements.size && x < width && y < height && z < depth, INVALID_VALUE)?;
    let address = elements.address + ((z * height + y) * elements.pitch + x * size) as u64;
    require(running.reach(state, address, size), ILLEGAL_ADDRESS).map(|()| address)
}

entry_points!(
    #[since(5000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuTexObjectCreate(
        sim: &mut Sim,
        texture: Out<u64>,
        resource: In<Resource>,
        sampling: In<Sampling>,
        _view: In<u8>,
    ) -> Result {
        texture.set(create(sim, |own| &mut own.textures, resource.get()?, sampling.get()?)?)
    }

    #[since(5000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuTexObjectDestroy(sim: &mut Sim, texture: u64) -> Result {
        destroy(sim, |own| &mut own.textures, texture)
    }

    #[since(5000, CONTEXT)]
    fn cuTexObjectGetResourceDesc(sim: &mut Sim, resource: Out<Resource>, texture: u64) -> Result {
        resource.set(get(sim, |own| &mut own.textures, texture)?.resource)
    }

    #[since(5000, CONTEXT)]
    fn cuTexObjectGetTextureDesc(sim: &mut Sim, sampling: Out<Sampling>, texture: u64) -> Result {
        sampling.set(get(sim, |own| &mut own.textures, texture)?.sampling)
    }

    #[since(5000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuSurfObjectCreate(sim: &mut Sim, surface: Out<u64>, resource: In<Resource>) -> Result {
        require(resource.get()?.kind == ARRAY, INVALID_VALUE)?;
        surface.set(create(sim, |own| &mut own.surfaces, resource.get()?, Sampling::default())?)
    }

    #[since(5000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuSurfObjectDestroy(sim: &mut Sim, surface: u64) -> Result {
        destroy(sim, |own| &mut own.surfaces, surface)
    }

    #[since(5000, CONTEXT)]
    fn cuSurfObjectGetResourceDesc(sim: &mut Sim, resource: Out<Resource>, surface: u64) -> Result {
        resource.set(get(sim, |own| &mut own.surfaces, surface)?.resource)
    }
);
