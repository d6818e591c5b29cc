//! Textures and surfaces. Each is a number that means something in one context only, and destroying it in
//! another destroys that one's (`texture_in_wrong_context` in the probe).

mod sampling;
mod source;

use std::ffi::c_void;
use std::ptr::null;

pub use sampling::{AddressMode, Filter, TextureFlags, TextureOptions};
pub use source::{TextureLayout, TextureSource};

use crate::core::context::{ContextHandle, Member, MemberKind, member_methods};
use crate::core::teardown::Cost;
use crate::families::array::{ArrayFlags, ArrayHandle};
use crate::{AnyHandle, Error, Result, driver};

handle! {
    /// A texture object. It holds its context and its backing. Name it among the uses of a launch that samples it.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let shape = ArrayShape::new([64, 64, 0], ArrayFormat::F32);
    /// let array = ArrayHandle::create(&context, &shape)?;
    /// let texture = TextureHandle::create(&context, TextureSource::Array(&array), &TextureOptions::default())?;
    /// let for_a_kernel = texture.raw()?;
    /// # Ok::<(), Error>(())
    /// ```
    TextureHandle(Member<Texture>) = TEXTURE
}

handle! {
    /// A surface object. It holds its context and its array. Name it among the uses of a launch that accesses it.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// let mut shape = ArrayShape::new([64, 64, 0], ArrayFormat::F32);
    /// shape.flags = ArrayFlags::SURFACE;
    /// let surface = SurfaceHandle::create(&context, &ArrayHandle::create(&context, &shape)?)?;
    /// # Ok::<(), Error>(())
    /// ```
    SurfaceHandle(Member<Surface>) = SURFACE
}

member_methods!(TextureHandle(u64));
member_methods!(SurfaceHandle(u64));

#[derive(Default)]
pub(crate) struct Texture;

#[derive(Default)]
pub(crate) struct Surface;

impl TextureHandle {
    /// Creates a texture over `source` for the kernels of `context`.
    ///
    /// # Errors
    /// [`Status::WRONG_CONTEXT`](crate::Status::WRONG_CONTEXT) if the source is of another context or device.
    pub fn create(
        context: &ContextHandle,
        source: TextureSource<'_>,
        options: &TextureOptions,
    ) -> Result<TextureHandle> {
        let (resource, sampling) = (source.descriptor_for(context)?, options.descriptor()?);
        let make = || {
            let mut number = 0;
            // SAFETY: the source is alive and covers what the descriptor names; the view is optional.
            unsafe { driver::cuTexObjectCreate(&mut number, &resource, &sampling, null()) }?;
            Ok((number as _, Texture))
        };
        Member::create(context, Some(source.handle()), make).map(TextureHandle)
    }

    /// Takes over `raw`, and holds `backing` until that is destroyed. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `raw` is a texture of `context` that no one else will destroy.
    pub unsafe fn adopt(
        context: &ContextHandle,
        raw: u64,
        backing: Option<&AnyHandle>,
    ) -> Result<TextureHandle> {
        // SAFETY: the caller's promise.
        unsafe { Member::adopt(context, raw as _, backing) }.map(TextureHandle)
    }
}

impl SurfaceHandle {
    /// Creates a surface for the kernels of `context`, over an array that has [`ArrayFlags::SURFACE`].
    ///
    /// # Errors
    /// [`Status::WRONG_CONTEXT`](crate::Status::WRONG_CONTEXT) if the array is of another context.
    pub fn create(context: &ContextHandle, array: &ArrayHandle) -> Result<SurfaceHandle> {
        let resource = TextureSource::Array(array).descriptor_for(context)?;
        if !array.shape()?.flags.contains(ArrayFlags::SURFACE) {
            return Err(Error::invalid("the array was created without the flag for surfaces"));
        }
        let make = || {
            let mut number = 0;
            // SAFETY: the array is alive.
            unsafe { driver::cuSurfObjectCreate(&mut number, &resource) }?;
            Ok((number as _, Surface))
        };
        Member::create(context, Some(array.as_ref()), make).map(SurfaceHandle)
    }

    /// Takes over `raw`, and holds `backing` until that is destroyed. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `raw` is a surface of `context` that no one else will destroy.
    pub unsafe fn adopt(
        context: &ContextHandle,
        raw: u64,
        backing: Option<&AnyHandle>,
    ) -> Result<SurfaceHandle> {
        // SAFETY: the caller's promise.
        unsafe { Member::adopt(context, raw as _, backing) }.map(SurfaceHandle)
    }
}

impl MemberKind for Texture {
    type Target = c_void;
    const COST: Cost = Cost::HeldUp;

    unsafe fn destroy(&self, number: *mut c_void) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { driver::cuTexObjectDestroy(number as u64) }
    }
}

impl MemberKind for Surface {
    type Target = c_void;
    const COST: Cost = Cost::HeldUp;

    unsafe fn destroy(&self, number: *mut c_void) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { driver::cuSurfObjectDestroy(number as u64) }
    }
}
