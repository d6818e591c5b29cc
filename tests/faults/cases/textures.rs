//! Arrays, textures, surfaces and graphics resources.

use std::ffi::c_void;

use cuhandle::raw::{CUarray, CUgraphicsResource, CUmipmappedArray};

use super::prelude::*;

const SHAPE: cuh_array_shape = cuh_array_shape {
    struct_size: size_of::<cuh_array_shape>(),
    format: CUH_FORMAT_F32,
    channels: 1,
    flags: CUH_ARRAY_SURFACE,
    extent: [4, 4, 0],
};
/// The same, as a `CUDA_ARRAY3D_DESCRIPTOR`.
const RAW_SHAPE: [u64; 5] = [4, 4, 0, 0x20 | 1 << 32, 2];
const LAYOUT: cuh_texture_layout = cuh_texture_layout {
    struct_size: size_of::<cuh_texture_layout>(),
    format: CUH_FORMAT_F32,
    channels: 1,
    width: 16,
    height: 0,
    row_pitch: 0,
};

pub fn cases() -> Vec<Case> {
    cases! { |t|
        cuh_array_create(t.context, &SHAPE, _);
        cuh_array_borrow(t.context, lent_array(t), t.owner(), _);
        cuh_array_adopt(t.context, raw_array(), _);
        cuh_array_raw(array(t), _);
        cuh_array_context(array(t), _);
        cuh_array_extent(array(t), _, _, _);
        cuh_array_format(array(t), _, _, _);
        cuh_array_write(array(t), null(), t.bytes::<c_void>(), 64, t.stream());
        cuh_array_read(array(t), null(), t.bytes(), 64, t.stream());
        cuh_array_copy_from_buffer(array(t), null(), t.buffer(), 0, t.stream());
        cuh_array_copy_to_buffer(array(t), null(), t.buffer(), 0, t.stream());
        cuh_array_copy(array(t), null(), array(t), null(), t.stream());

        cuh_mipmapped_array_create(t.context, &SHAPE, 2, _);
        { let raw = t.lend(raw_mipmap(), |raw| cu!(cuMipmappedArrayDestroy(raw))); }
        cuh_mipmapped_array_borrow(t.context, raw, t.owner(), _);
        cuh_mipmapped_array_adopt(t.context, raw_mipmap(), _);
        cuh_mipmapped_array_raw(mipmap(t), _);
        cuh_mipmapped_array_context(mipmap(t), _);
        cuh_mipmapped_array_level(mipmap(t), 1, _);

        cuh_texture_create_from_array(t.context, array(t), null(), _);
        cuh_texture_create_from_mipmapped_array(t.context, mipmap(t), null(), _);
        cuh_texture_create_from_buffer(t.context, t.buffer(), &LAYOUT, null(), _);
        { let raw = t.lend(raw_texture(lent_array(t)), |raw| cu!(cuTexObjectDestroy(raw))); }
        cuh_texture_borrow(t.context, raw, t.owner(), _);
        { let array = array(t); }
        cuh_texture_adopt(t.context, raw_texture(c_get!(cuh_array_raw(array, _))), array.cast(), _);
        cuh_texture_raw(texture(t), _);
        cuh_texture_context(texture(t), _);
        cuh_stream_hold(t.stream(), texture(t).cast());

        cuh_surface_create(t.context, array(t), _);
        { let raw = t.lend(raw_surface(lent_array(t)), |raw| cu!(cuSurfObjectDestroy(raw))); }
        cuh_surface_borrow(t.context, raw, t.owner(), _);
        { let array = array(t); }
        cuh_surface_adopt(t.context, raw_surface(c_get!(cuh_array_raw(array, _))), array.cast(), _);
        cuh_surface_raw(surface(t), _);
        cuh_surface_context(surface(t), _);

        { let raw = t.lend(raw_graphics(), |raw| cu!(cuGraphicsUnregisterResource(raw))); }
        cuh_graphics_resource_borrow(t.context, raw, t.owner(), _);
        cuh_graphics_resource_adopt(t.context, raw_graphics(), _);
        cuh_graphics_resource_raw(graphics(t), _);
        cuh_graphics_resource_context(graphics(t), _);
        cuh_graphics_resource_map(graphics(t), t.stream(), _);
        { let resource = graphics(t); make!(t, cuh_graphics_resource_map(resource, t.stream(), _)); }
        cuh_graphics_resource_unmap(resource, t.stream());
    }
}

fn raw_array() -> CUarray {
    cu_get!(cuArray3DCreate_v2(_, &RAW_SHAPE))
}

fn lent_array(t: &Trial) -> CUarray {
    t.lend(raw_array(), |raw| cu!(cuArrayDestroy(raw)))
}

fn raw_mipmap() -> CUmipmappedArray {
    cu_get!(cuMipmappedArrayCreate(_, &RAW_SHAPE, 2))
}

/// A `CUDA_RESOURCE_DESC`.
fn resource(array: CUarray) -> [u64; 18] {
    std::array::from_fn(|index| if index == 1 { array as u64 } else { 0 })
}

fn raw_texture(array: CUarray) -> u64 {
    cu_get!(cuTexObjectCreate(_, &resource(array), &[0u32; 26], null::<()>()))
}

fn raw_surface(array: CUarray) -> u64 {
    cu_get!(cuSurfObjectCreate(_, &resource(array)))
}

fn raw_graphics() -> CUgraphicsResource {
    cu_get!(cuhsim_graphics_register(SIZE, _))
}

fn array(t: &Trial) -> cuh_array {
    make!(t, cuh_array_create(t.context, &SHAPE, _))
}

fn mipmap(t: &Trial) -> cuh_mipmapped_array {
    make!(t, cuh_mipmapped_array_create(t.context, &SHAPE, 2, _))
}

fn texture(t: &Trial) -> cuh_texture {
    make!(t, cuh_texture_create_from_array(t.context, array(t), null(), _))
}

fn surface(t: &Trial) -> cuh_surface {
    make!(t, cuh_surface_create(t.context, array(t), _))
}

fn graphics(t: &Trial) -> cuh_graphics_resource {
    make!(t, cuh_graphics_resource_adopt(t.context, raw_graphics(), _))
}
