//! Arrays and mipmapped arrays. Their elements lie row after row in a region, so the ordering checker sees their uses.

pub mod copy;

use crate::machine::prelude::*;
use crate::machine::regions::{self, Kind};
use crate::{context, memory};

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| {
        let arrays = state.array.arrays.iter().filter(|(_, array)| !array.is_level);
        vec![(c"array", arrays.count()), (c"mipmapped_array", state.array.mipmaps.len())]
    },
    context_ended: |state, context| {
        state.array.arrays.lose(|array| array.context == context);
        state.array.mipmaps.lose(|mipmap| mipmap.context == context);
    },
};

const MEMORY: Kind = Kind::Other(c"array");

const LAYERED: u32 = 1;
const CUBEMAP: u32 = 4;
/// Those two, and the flags for surfaces and for gathering.
const KNOWN_FLAGS: u32 = 15;
/// The longest axis of an array of one, two and three dimensions.
const LONGEST: [usize; 3] = [1 << 17, 1 << 17, 1 << 14];

#[derive(Default)]
pub struct Own {
    arrays: Table<Array>,
    mipmaps: Table<Mipmap>,
}

#[derive(Clone, Copy)]
pub struct Array {
    pub context: Raw,
    pub descriptor: Descriptor,
    pub address: u64,
    is_level: bool,
}

struct Mipmap {
    context: Raw,
    levels: Vec<Raw>,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor {
    extent: [usize; 3],
    format: i32,
    channels: u32,
    flags: u32,
}

pub fn element_size(format: i32, channels: u32) -> Result<usize> {
    require(matches!(channels, 1 | 2 | 4), INVALID_VALUE)?;
    let channel_size = match format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => return Err(INVALID_VALUE),
    };
    Ok(channel_size * channels as usize)
}

impl Descriptor {
    pub fn element_size(&self) -> Result<usize> {
        element_size(self.format, self.channels)
    }

    /// With 1 for an axis that it lacks.
    pub fn lengths(&self) -> [usize; 3] {
        self.extent.map(|length| length.max(1))
    }

    /// The axes other than that of layers or faces.
    fn axes(&self) -> usize {
        if self.flags & (LAYERED | CUBEMAP) == 0 { 3 } else { 2 }
    }

    fn check(&self) -> Result {
        let [width, height, depth] = self.extent;
        let dimensions = self.extent[..self.axes()].iter().filter(|length| **length > 0).count();
        let is_shape = match (self.flags & LAYERED != 0, self.flags & CUBEMAP != 0) {
            (false, false) => height > 0 || depth == 0,
            (true, false) => depth > 0,
            (layered, true) => width == height && (depth == 6 || layered && depth > 0 && depth % 6 == 0),
        };
        require(width > 0 && is_shape && self.flags & !KNOWN_FLAGS == 0, INVALID_VALUE)?;
        require(self.extent.iter().all(|length| *length <= LONGEST[dimensions - 1]), INVALID_VALUE)
    }

    /// That of the next level, if there can be one.
    fn halved(&self) -> Option<Descriptor> {
        let mut next = *self;
        next.extent[..self.axes()].iter_mut().filter(|length| **length > 1).for_each(|length| *length /= 2);
        (next.extent != self.extent).then_some(next)
    }
}

pub fn get(state: &State, array: Raw) -> Result<Array> {
    state.array.arrays.get(array).copied()
}

pub fn level(state: &State, mipmap: Raw, level: usize) -> Result<Raw> {
    state.array.mipmaps.get(mipmap)?.levels.get(level).copied().ok_or(INVALID_VALUE)
}

fn create(state: &mut State, descriptor: Descriptor, is_level: bool) -> Result<Raw> {
    descriptor.check()?;
    let size = descriptor.element_size()? * descriptor.lengths().iter().product::<usize>();
    let (context, region) = (context::current(state)?.root, memory::allocate(state, MEMORY, size)?);
    let address = state.regions.insert(region);
    Ok(state.array.arrays.insert(Array { context, descriptor, address, is_level }))
}

fn remove_levels(state: &mut State, levels: Vec<Raw>) -> Result {
    levels.into_iter().try_for_each(|level| {
        let address = state.array.arrays.remove(level)?.address;
        regions::free_now(state, address);
        Ok(())
    })
}

entry_points!(
    #[since(3020, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuArray3DCreate_v2(sim: &mut Sim, array: Out<Raw>, descriptor: In<Descriptor>) -> Result {
        array.set(create(sim, descriptor.get()?, false)?)
    }

    #[since(3020, PLAIN)]
    fn cuArray3DGetDescriptor_v2(sim: &mut Sim, descriptor: Out<Descriptor>, array: Raw) -> Result {
        descriptor.set(get(sim, array)?.descriptor)
    }

    #[since(2000, UNSAFE_IN_CAPTURE | HELD_UP | HANGS_IN_CALLBACK)]
    fn cuArrayDestroy(sim: &mut Sim, array: Raw) -> Result {
        let Array { address, is_level, .. } = *sim.array.arrays.get_to_destroy(array)?;
        if is_level {
            violation::record(Violation::DoubleFree, "a level goes with its mipmapped array");
            return Ok(());
        }
        memory::free(sim, address, &[MEMORY])?;
        sim.array.arrays.remove(array).map(drop)
    }

    /// The number of levels is clamped to what the shape allows.
    #[since(5000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuMipmappedArrayCreate(
        sim: &mut Sim,
        mipmap: Out<Raw>,
        descriptor: In<Descriptor>,
        count: u32,
    ) -> Result {
        let (context, mut levels) = (context::current(sim)?.root, Vec::new());
        for descriptor in
            std::iter::successors(Some(descriptor.get()?), Descriptor::halved).take(count.max(1) as usize)
        {
            match create(sim, descriptor, true) {
                Ok(level) => levels.push(level),
                Err(code) => return remove_levels(sim, levels).and(Err(code)),
            }
        }
        mipmap.set(sim.array.mipmaps.insert(Mipmap { context, levels }))
    }

    #[since(5000, PLAIN)]
    fn cuMipmappedArrayGetLevel(sim: &mut Sim, array: Out<Raw>, mipmap: Raw, index: u32) -> Result {
        array.set(level(sim, mipmap, index as usize)?)
    }

    #[since(5000, UNSAFE_IN_CAPTURE | HELD_UP | HANGS_IN_CALLBACK)]
    fn cuMipmappedArrayDestroy(sim: &mut Sim, mipmap: Raw) -> Result {
        let context = sim.array.mipmaps.get_to_destroy(mipmap)?.context;
        memory::wait_to_free(sim, context)?;
        let levels = sim.array.mipmaps.remove(mipmap)?.levels;
        remove_levels(sim, levels)
    }

    /// Outside a capture, it waits if either end is pageable memory.
    #[since(3020, HELD_UP)]
    fn cuMemcpy3DAsync_v2(sim: &mut Sim, copy: In<copy::Copy3d>, stream: Raw) -> Result {
        crate::stream::wait_for_room(sim, stream)?;
        copy.get()?.queue(sim, stream)
    }
);
