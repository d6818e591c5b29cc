//! Arrays, textures, surfaces, owned and green contexts, graphics resources, linkers and modules.
//!
//! The real driver cannot be asked whether an array, a linker or a module still exists. For those, the
//! simulator's counts tell.

use std::ptr::null;

use cuhandle::raw::{CUarray, CUgraphicsResource};
use cuhandle::*;

use super::{Row, Scene, Subject};
use crate::common::*;
use crate::support::Witness;

/// A `CUDA_ARRAY3D_DESCRIPTOR` for 16 x 16 floats that surfaces can use.
const DESCRIPTOR: [u64; 5] = [16, 16, 0, 0x20 | 1 << 32, 2];

pub fn rows() -> Vec<Row> {
    let mut rows = vec![
        Row::new("array", |scene| copied(ArrayHandle::create(&scene.context, &shape()).unwrap())),
        Row::new("adopted array", |scene| {
            // SAFETY: it was just made.
            copied(unsafe { ArrayHandle::adopt(&scene.context, raw_array()) }.unwrap())
        }),
        Row::new("borrowed array", |scene| over_borrowed_array(scene, copied)),
        Row::new("mipmapped array", |scene| Subject::new(mipmap(scene))),
        Row::new("level of a mipmapped array", |scene| copied(mipmap(scene).level(1).unwrap())),
        Row::new("texture over an array", |scene| {
            over_borrowed_array(scene, |array| texture(scene, TextureSource::Array(&array)))
        }),
        Row::new("texture over a mipmapped array", |scene| {
            texture(scene, TextureSource::MipmappedArray(&mipmap(scene)))
        }),
        Row::on_every_stream("texture over a buffer", |scene| {
            let buffer = DevicePtrHandle::alloc_from_pool(&scene.pool, &scene.stream, 4096).unwrap();
            texture(scene, TextureSource::Buffer(&buffer, TextureLayout::linear(ArrayFormat::F32)))
        }),
        Row::new("surface", |scene| {
            over_borrowed_array(scene, |array| {
                Subject::new(SurfaceHandle::create(&scene.context, &array).unwrap())
            })
        }),
        Row::new("owned context", |_| {
            let context = ContextHandle::create(0, ContextFlags::empty()).unwrap();
            last_holder_of(&context, context.clone())
        }),
        Row::new("green context", |_| {
            let context = ContextHandle::create_green(0, 8, 0).unwrap();
            EventHandle::create(&context, EventFlags::empty()).unwrap();
            last_holder_of(&context, context.clone())
        }),
        Row::new("stream of a green context", |_| {
            let context = ContextHandle::create_green(0, 8, 0).unwrap();
            last_holder_of(&context, new_stream(&context))
        }),
        Row::new("linker", |scene| Subject::new(LinkerHandle::create(&scene.context).unwrap())),
        Row::new("adopted linker", adopted_linker),
        Row::new("module", |scene| Subject::new(module(scene))),
    ];
    if is_simulator() {
        rows.push(Row::new("graphics resource", |scene| Subject::new(graphics_resource(scene))));
        rows.push(Row::on_every_stream("mapped graphics resource", |scene| {
            Subject::buffer(graphics_resource(scene).map(&scene.stream).unwrap())
        }));
    }
    rows
}

fn shape() -> ArrayShape {
    ArrayShape::new([16, 16, 0], ArrayFormat::F32)
}

fn raw_array() -> CUarray {
    cu_get!(cuArray3DCreate_v2(_, &DESCRIPTOR))
}

fn mipmap(scene: &Scene) -> MipmappedArrayHandle {
    MipmappedArrayHandle::create(&scene.context, &shape(), 2).unwrap()
}

/// Work copies its first row to its second.
fn copied(array: ArrayHandle) -> Subject {
    Subject::new(array).used_by(|array: ArrayHandle, stream| {
        let [first, second] = [0, 1].map(|y| {
            let mut row = ArrayRegion::default();
            (row.origin[1], row.extent[1]) = (y, 1);
            row
        });
        array.copy_from(&second, &array, &first, stream).unwrap();
    })
}

/// The array's keep-alive shows when the subject lets go of it.
fn over_borrowed_array(scene: &Scene, make: impl FnOnce(ArrayHandle) -> Subject) -> Subject {
    let (raw, witness) = (raw_array(), Witness::default());
    // SAFETY: it is destroyed only afterwards.
    let array = unsafe { ArrayHandle::borrow(&scene.context, raw, Some(&witness.owner())) }.unwrap();
    make(array).witnessed_by(witness).afterwards(move || cu!(cuArrayDestroy(raw)))
}

fn texture(scene: &Scene, source: TextureSource<'_>) -> Subject {
    let mut options = TextureOptions::default();
    options
        .flags
        .set(TextureFlags::NORMALIZED_COORDINATES, matches!(source, TextureSource::MipmappedArray(_)));
    Subject::new(TextureHandle::create(&scene.context, source, &options).unwrap())
}

fn last_holder_of(context: &ContextHandle, holder: impl Into<AnyHandle>) -> Subject {
    let raw = context.raw().unwrap();
    let first: u64 = cu_get!(cuCtxGetId(raw, _));
    Subject::new(holder).gone_when(move || {
        let mut id = 0u64;
        try_cu!(cuCtxGetId(raw, &mut id)) != 0 || id != first
    })
}

/// It is complete, since until then the driver ties it to this thread.
fn adopted_linker(scene: &Scene) -> Subject {
    let raw = cu_get!(cuLinkCreate_v2(0, null::<()>(), null::<()>(), _));
    // SAFETY: it was just made, and the code is PTX.
    let linker = unsafe {
        let linker = LinkerHandle::adopt(&scene.context, raw).unwrap();
        linker.add(LinkInput::Ptx, kernels::PTX.as_bytes(), c"kernels").unwrap();
        linker
    };
    linker.complete().unwrap();
    Subject::new(linker)
}

fn module(scene: &Scene) -> ModuleHandle {
    let code = kernels::PTX.as_bytes();
    // SAFETY: it is PTX.
    unsafe { ModuleHandle::load(&scene.context, code) }.unwrap()
}

fn graphics_resource(scene: &Scene) -> GraphicsResourceHandle {
    let raw: CUgraphicsResource = cu_get!(cuhsim_graphics_register(256, _));
    // SAFETY: it was just registered.
    unsafe { GraphicsResourceHandle::adopt(&scene.context, raw) }.unwrap()
}
