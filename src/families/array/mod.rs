//! Arrays and mipmapped arrays: opaque memory that is laid out for textures and surfaces.

mod copy;
mod shape;

use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use copy::ArrayRegion;
pub use shape::{ArrayFlags, ArrayFormat, ArrayShape};

use crate::core::context::{ContextHandle, Member, MemberKind, member_methods};
use crate::core::teardown::Cost;
use crate::driver::{self, CUarray, CUarray_st, CUmipmappedArray, CUmipmappedArray_st};
use crate::memory::shortage::Need;
use crate::{Error, Result};

handle! {
    /// A CUDA array. It holds its context. Destroying it waits for the GPU, so that happens in the background.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// let shape = ArrayShape::new([64, 64, 0], ArrayFormat::F32);
    /// let array = ArrayHandle::create(&context, &shape)?;
    /// array.write(&ArrayRegion::default(), &[0; 64 * 64 * 4], &stream)?;
    /// # Ok::<(), Error>(())
    /// ```
    ArrayHandle(Member<Array>) = ARRAY
}

handle! {
    /// An array at several resolutions. It holds its context, and is destroyed in the background.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// let shape = ArrayShape::new([64, 64, 0], ArrayFormat::F32);
    /// let mipmap = MipmappedArrayHandle::create(&context, &shape, 3)?;
    /// assert_eq!(mipmap.level(2)?.shape()?.extent, [16, 16, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    MipmappedArrayHandle(Member<Mipmap>) = MIPMAPPED_ARRAY
}

member_methods!(ArrayHandle(CUarray));
member_methods!(MipmappedArrayHandle(CUmipmappedArray), adopt);

#[derive(Default)]
pub(crate) struct Array {
    is_level: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Mipmap;

impl ArrayHandle {
    /// Creates an array in `context`. Its contents are undefined.
    pub fn create(context: &ContextHandle, shape: &ArrayShape) -> Result<ArrayHandle> {
        let descriptor = shape.descriptor()?;
        let make = || {
            let mut raw = null_mut();
            driver::cuArray3DCreate(&mut raw, &descriptor).map_err(|error| error.because(shape))?;
            Ok((raw, Array::default()))
        };
        Need::unsized_on(context.device()).meet(|| Member::create(context, None, make)).map(ArrayHandle)
    }

    /// Takes over `raw`, which goes with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `raw` is an array of `context` that no one else will destroy.
    pub unsafe fn adopt(context: &ContextHandle, raw: CUarray) -> Result<ArrayHandle> {
        // SAFETY: the caller's promise.
        let array = unsafe { ArrayHandle::borrow(context, raw, None) }?;
        if array.0.state.is_level.load(Relaxed) {
            return Err(Error::invalid("a level goes with its mipmapped array, and cannot be adopted"));
        }
        array.0.ownership.adopt();
        Ok(array)
    }

    /// The array's size and format, as the driver has them.
    pub fn shape(&self) -> Result<ArrayShape> {
        let mut descriptor = driver::CUDA_ARRAY3D_DESCRIPTOR::default();
        // SAFETY: the array is alive.
        self.0.with_raw(|raw| unsafe { driver::cuArray3DGetDescriptor(&mut descriptor, raw) })?;
        Ok(ArrayShape::from_descriptor(&descriptor))
    }
}

impl MipmappedArrayHandle {
    /// Creates `levels` arrays in `context`: the first of `shape`, and each other half as large along each axis.
    pub fn create(context: &ContextHandle, shape: &ArrayShape, levels: u32) -> Result<MipmappedArrayHandle> {
        let (descriptor, most) = (shape.descriptor()?, shape.most_levels());
        // The driver would clamp the count without a word.
        if !(1..=most).contains(&levels) {
            return Err(Error::invalid(format!("{shape} can have 1 to {most} levels, not {levels}")));
        }
        let make = || {
            let mut raw = null_mut();
            driver::cuMipmappedArrayCreate(&mut raw, &descriptor, levels)
                .map_err(|error| error.because(shape))?;
            Ok((raw, Mipmap))
        };
        Need::unsized_on(context.device())
            .meet(|| Member::create(context, None, make))
            .map(MipmappedArrayHandle)
    }

    /// One level, counted from 0. It holds this mipmapped array.
    pub fn level(&self, level: u32) -> Result<ArrayHandle> {
        let mut raw = null_mut();
        // SAFETY: the mipmapped array is alive.
        let get = |mipmap| unsafe { driver::cuMipmappedArrayGetLevel(&mut raw, mipmap, level) };
        self.0.with_raw(get).map_err(|error| error.because(format_args!("for level {level}")))?;
        // SAFETY: a level lives as long as its mipmapped array.
        let array = unsafe { ArrayHandle::borrow(&self.0.context, raw, Some(self.as_ref())) }?;
        array.0.state.is_level.store(true, Relaxed);
        Ok(array)
    }
}

impl MemberKind for Array {
    type Target = CUarray_st;
    const COST: Cost = Cost::Waits;
    const HAS_MEMORY: bool = true;

    unsafe fn destroy(&self, raw: CUarray) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { driver::cuArrayDestroy(raw) }
    }
}

impl MemberKind for Mipmap {
    type Target = CUmipmappedArray_st;
    const COST: Cost = Cost::Waits;
    const HAS_MEMORY: bool = true;

    unsafe fn destroy(&self, raw: CUmipmappedArray) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { driver::cuMipmappedArrayDestroy(raw) }
    }
}
