//! Arrays. Their elements lie row after row in a region, so the ordering checker sees their uses.

use crate::machine::prelude::*;
use crate::machine::regions::Kind;
use crate::{context, memory};

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| vec![(c"array", state.array.len())],
    context_ended: |state, context| drop(state.array.lose(|array| array.context == context)),
};

const MEMORY: Kind = Kind::Other(c"array");

pub type Own = Table<Array>;

#[derive(Clone, Copy)]
pub struct Array {
    pub context: Raw,
    pub descriptor: Descriptor,
    pub address: u64,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor {
    pub extent: [usize; 3],
    pub format: i32,
    pub channels: u32,
    pub flags: u32,
}

impl Descriptor {
    pub fn element_size(&self) -> Result<usize> {
        require(matches!(self.channels, 1 | 2 | 4), INVALID_VALUE)?;
        let channel_size = match self.format {
            0x01 | 0x08 => 1,
            0x02 | 0x09 | 0x10 => 2,
            0x03 | 0x0a | 0x20 => 4,
            _ => return Err(INVALID_VALUE),
        };
        Ok(channel_size * self.channels as usize)
    }
}

entry_points!(
    #[since(3020, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuArray3DCreate_v2(sim: &mut Sim, array: Out<Raw>, descriptor: In<Descriptor>) -> Result {
        let descriptor = descriptor.get()?;
        let [width, height, depth] = descriptor.extent;
        let size = [width, height.max(1), depth.max(1)]
            .into_iter()
            .fold(descriptor.element_size()?, usize::saturating_mul);
        let (context, region) = (context::current(sim)?.root, memory::allocate(sim, MEMORY, size)?);
        let address = sim.regions.insert(region);
        array.set(sim.array.insert(Array { context, descriptor, address }))
    }

    #[since(3020, PLAIN)]
    fn cuArray3DGetDescriptor_v2(sim: &mut Sim, descriptor: Out<Descriptor>, array: Raw) -> Result {
        descriptor.set(sim.array.get(array)?.descriptor)
    }

    #[since(2000, UNSAFE_IN_CAPTURE | HELD_UP | HANGS_IN_CALLBACK)]
    fn cuArrayDestroy(sim: &mut Sim, array: Raw) -> Result {
        memory::free(sim, sim.array.get_to_destroy(array)?.address, &[MEMORY])?;
        sim.array.remove(array).map(drop)
    }
);
