//! Arrays, textures and surfaces.

use std::ffi::c_void;

use super::raw::*;

entry_points! {
    safe fn cuArray3DCreate(array: &mut CUarray, descriptor: &CUDA_ARRAY3D_DESCRIPTOR) = 3020;
    unsafe fn cuArray3DGetDescriptor(descriptor: &mut CUDA_ARRAY3D_DESCRIPTOR, array: CUarray) = 3020;
    unsafe fn cuArrayDestroy(array: CUarray) = 2000;
    unsafe fn cuMemcpy3DAsync(copy: &CUDA_MEMCPY3D, stream: CUstream) = 3020;

    safe fn cuMipmappedArrayCreate(
        mipmap: &mut CUmipmappedArray, descriptor: &CUDA_ARRAY3D_DESCRIPTOR, levels: u32,
    ) = 5000;
    unsafe fn cuMipmappedArrayGetLevel(array: &mut CUarray, mipmap: CUmipmappedArray, level: u32) = 5000;
    unsafe fn cuMipmappedArrayDestroy(mipmap: CUmipmappedArray) = 5000;

    unsafe fn cuTexObjectCreate(
        texture: &mut u64, resource: &CUDA_RESOURCE_DESC, sampling: &CUDA_TEXTURE_DESC, view: *const c_void,
    ) = 5000;
    unsafe fn cuTexObjectDestroy(texture: u64) = 5000;
    unsafe fn cuSurfObjectCreate(surface: &mut u64, resource: &CUDA_RESOURCE_DESC) = 5000;
    unsafe fn cuSurfObjectDestroy(surface: u64) = 5000;
}

constants! {
    CU_AD_FORMAT_UNSIGNED_INT8: i32 = 0x01;
    CU_AD_FORMAT_UNSIGNED_INT16: i32 = 0x02;
    CU_AD_FORMAT_UNSIGNED_INT32: i32 = 0x03;
    CU_AD_FORMAT_SIGNED_INT8: i32 = 0x08;
    CU_AD_FORMAT_SIGNED_INT16: i32 = 0x09;
    CU_AD_FORMAT_SIGNED_INT32: i32 = 0x0a;
    CU_AD_FORMAT_HALF: i32 = 0x10;
    CU_AD_FORMAT_FLOAT: i32 = 0x20;

    CUDA_ARRAY3D_LAYERED: u32 = 1;
    CUDA_ARRAY3D_SURFACE_LDST: u32 = 2;
    CUDA_ARRAY3D_CUBEMAP: u32 = 4;
    CUDA_ARRAY3D_TEXTURE_GATHER: u32 = 8;

    CU_MEMORYTYPE_ARRAY: u32 = 3;
    CU_MEMORYTYPE_UNIFIED: u32 = 4;
    CU_POINTER_ATTRIBUTE_CONTEXT: i32 = 1;
    CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT: i32 = 14;
    CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT: i32 = 51;

    CU_RESOURCE_TYPE_ARRAY: i32 = 0;
    CU_RESOURCE_TYPE_MIPMAPPED_ARRAY: i32 = 1;
    CU_RESOURCE_TYPE_LINEAR: i32 = 2;
    CU_RESOURCE_TYPE_PITCH2D: i32 = 3;

    CU_TR_ADDRESS_MODE_WRAP: i32 = 0;
    CU_TR_ADDRESS_MODE_CLAMP: i32 = 1;
    CU_TR_ADDRESS_MODE_MIRROR: i32 = 2;
    CU_TR_ADDRESS_MODE_BORDER: i32 = 3;
    CU_TR_FILTER_MODE_POINT: i32 = 0;
    CU_TR_FILTER_MODE_LINEAR: i32 = 1;
    CU_TRSF_READ_AS_INTEGER: u32 = 0x01;
    CU_TRSF_NORMALIZED_COORDINATES: u32 = 0x02;
    CU_TRSF_SRGB: u32 = 0x10;
    CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION: u32 = 0x20;
    CU_TRSF_SEAMLESS_CUBEMAP: u32 = 0x40;
}

structs! {
    CUDA_ARRAY3D_DESCRIPTOR {
        Width: usize,
        Height: usize,
        Depth: usize,
        Format: i32,
        NumChannels: u32,
        Flags: u32,
    }
    CUDA_MEMCPY3D {
        srcXInBytes: usize,
        srcY: usize,
        srcZ: usize,
        srcLOD: usize,
        srcMemoryType: u32,
        srcHost: u64,
        srcDevice: u64,
        srcArray: CUarray,
        reserved0: usize,
        srcPitch: usize,
        srcHeight: usize,
        dstXInBytes: usize,
        dstY: usize,
        dstZ: usize,
        dstLOD: usize,
        dstMemoryType: u32,
        dstHost: u64,
        dstDevice: u64,
        dstArray: CUarray,
        reserved1: usize,
        dstPitch: usize,
        dstHeight: usize,
        WidthInBytes: usize,
        Height: usize,
        Depth: usize,
    }
    // Every member of the union is a prefix of `pitch2D`: an array in place of the address, a size in place of the width.
    CUDA_RESOURCE_DESC {
        resType: i32,
        source @ "res.pitch2D.devPtr": u64,
        format @ "res.pitch2D.format": i32,
        numChannels @ "res.pitch2D.numChannels": u32,
        widthOrBytes @ "res.linear.sizeInBytes": usize,
        height @ "res.pitch2D.height": usize,
        pitchInBytes @ "res.pitch2D.pitchInBytes": usize,
        reserved @ "res.reserved.reserved[10]": [i32; 22],
        flags: u32,
    }
    CUDA_TEXTURE_DESC {
        addressMode: [i32; 3],
        filterMode: i32,
        flags: u32,
        maxAnisotropy: u32,
        mipmapFilterMode: i32,
        mipmapLevelBias: f32,
        minMipmapLevelClamp: f32,
        maxMipmapLevelClamp: f32,
        borderColor: [f32; 4],
        reserved: [i32; 12],
    }
}
