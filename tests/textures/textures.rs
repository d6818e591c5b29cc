//! Textures and surfaces: what they hold, and the context that they belong to.

use std::mem::MaybeUninit;
use std::ptr::null;

use cuhandle::ffi::*;
use cuhandle::*;

use crate::common::{flush, *};
use crate::support::*;

const COUNT: usize = WIDTH * HEIGHT;

fn over_buffer(
    context: &ContextHandle,
    buffer: &DevicePtrHandle,
    layout: TextureLayout,
) -> Result<TextureHandle> {
    TextureHandle::create(context, TextureSource::Buffer(buffer, layout), &TextureOptions::default())
}

fn linear() -> TextureLayout {
    TextureLayout::linear(ArrayFormat::F32)
}

#[test]
fn a_launch_holds_the_texture_which_holds_its_array() {
    isolated(|| {
        let stream = new_stream(&primary());
        let (reader, texture) = (Reader::of_array(&stream), texture_over(&ramp_array(&stream, 1)));
        let number = texture.raw().unwrap();
        flush();
        assert_eq!(reader.read(&texture), ramp(1, COUNT));

        let gate = Gate::close(&stream);
        reader.launch(number, texture.as_ref());
        drop(texture);
        assert!(source_of_texture(&primary(), number).is_some());
        gate.open();
        assert_eq!(reader.result(), ramp(1, COUNT));
        flush();
        assert_eq!(source_of_texture(&primary(), number), None);
    });
}

#[test]
fn a_texture_holds_each_kind_of_buffer() {
    isolated(|| {
        let (context, size) = (primary(), COUNT * 4);
        let stream = new_stream(&context);
        let (rows, line) =
            (Reader::new(c"sample", [8, HEIGHT], &stream), Reader::new(c"fetch", [COUNT, 1], &stream));
        let allocators: [&dyn Fn() -> Result<DevicePtrHandle>; 4] = [
            &|| DevicePtrHandle::alloc(&stream, size),
            &|| DevicePtrHandle::alloc_sync(&context, Some(&stream), size),
            &|| DevicePtrHandle::alloc_pinned(&context, Some(&stream), size),
            &|| DevicePtrHandle::alloc_managed(&context, Some(&stream), size),
        ];
        for allocate in allocators {
            let buffer = allocate().unwrap();
            buffer.write(0, &ramp(0, COUNT), &stream).unwrap();
            let flat = over_buffer(&context, &buffer, linear()).unwrap();
            let left_half = TextureLayout::pitched(ArrayFormat::F32, 8, HEIGHT, WIDTH * 4);
            let pitched = over_buffer(&context, &buffer, left_half).unwrap();
            drop(buffer);
            flush();
            allocate().unwrap().fill(0, size, 0, &stream).unwrap();
            assert_eq!(line.read(&flat), ramp(0, COUNT));
            assert_eq!(
                rows.read(&pitched),
                (0..HEIGHT).flat_map(|row| ramp(row * WIDTH, 8)).collect::<Vec<_>>()
            );
        }
    });
}

#[test]
fn a_texture_reaches_every_level_of_its_mipmap() {
    isolated(|| {
        let stream = new_stream(&primary());
        let mipmap = MipmappedArrayHandle::create(&primary(), &shape(), 3).unwrap();
        for level in 0..3 {
            let uniform = ramp(level + 1, 1).repeat(COUNT);
            mipmap.level(level as u32).unwrap().write(&whole(), &uniform, &stream).unwrap();
        }
        let mut options = TextureOptions::default();
        options.flags = TextureFlags::NORMALIZED_COORDINATES;
        let texture =
            TextureHandle::create(&primary(), TextureSource::MipmappedArray(&mipmap), &options).unwrap();
        let raw = mipmap.raw().unwrap();
        drop(mipmap);
        flush();
        assert_eq!(source_of_texture(&primary(), texture.raw().unwrap()), Some(raw as u64));
        // The simulator samples the first level only.
        if is_simulator() {
            assert_eq!(Reader::of_array(&stream).read(&texture), ramp(1, 1).repeat(COUNT));
        } else {
            assert_eq!(Reader::new(c"sample_levels", [3, 1], &stream).read(&texture), ramp(1, 3));
        }
    });
}

#[test]
fn a_surface_holds_its_array() {
    isolated(|| {
        let stream = new_stream(&primary());
        let surface = SurfaceHandle::create(&primary(), &ramp_array(&stream, 2)).unwrap();
        let number = surface.raw().unwrap();
        let exists = || {
            with_current(&primary(), || try_cu!(cuSurfObjectGetResourceDesc(&mut [0u64; 18], number)) == 0)
        };
        flush();
        assert!(exists());
        if is_simulator() {
            assert_eq!(sim::live("array"), 1);
        } else {
            let reader = Reader::new(c"load", [WIDTH, HEIGHT], &stream);
            reader.launch(number, surface.as_ref());
            assert_eq!(reader.result(), ramp(2, COUNT));
        }
        drop(surface);
        flush();
        assert!(!exists());

        let plain = ArrayHandle::create(&primary(), &ArrayShape::new([4, 4, 0], ArrayFormat::F32)).unwrap();
        assert_refused(
            SurfaceHandle::create(&primary(), &plain),
            Status::INVALID_ARGUMENT,
            "flag for surfaces",
        );
    });
}

#[test]
fn backing_of_another_context_or_device_is_refused() {
    isolated(|| {
        let same_device = ContextHandle::create(0, ContextFlags::empty()).unwrap();
        for other in [same_device, second_context()] {
            let (context, stream) = (primary(), new_stream(&other));
            let (array, mipmap) =
                (ramp_array(&stream, 0), MipmappedArrayHandle::create(&other, &shape(), 2).unwrap());
            let mut buffers = vec![
                DevicePtrHandle::alloc_sync(&other, None, 512).unwrap(),
                DevicePtrHandle::alloc_pinned(&other, None, 512).unwrap(),
            ];
            // SAFETY: the borrowed buffer holds the one that owns the memory.
            buffers.push(
                unsafe { DevicePtrHandle::borrow(buffers[0].address(), 512, Some(buffers[0].as_ref())) }
                    .unwrap(),
            );
            let pooled = DevicePtrHandle::alloc(&stream, 512).unwrap();
            if other.device() == 0 {
                over_buffer(&context, &pooled, linear()).expect("pool memory belongs to the device");
            } else {
                buffers.push(pooled);
            }

            let opaque = [TextureSource::Array(&array), TextureSource::MipmappedArray(&mipmap)];
            for source in buffers.iter().map(|buffer| TextureSource::Buffer(buffer, linear())).chain(opaque) {
                let outcome = TextureHandle::create(&context, source, &TextureOptions::default());
                assert_refused(outcome, Status::WRONG_CONTEXT, "on device");
            }
            assert_refused(SurfaceHandle::create(&context, &array), Status::WRONG_CONTEXT, "the array");
        }
    });
}

#[test]
fn a_texture_is_destroyed_in_its_own_context() {
    isolated(|| {
        let (here, there) = (primary(), second_context());
        let [mine, theirs] =
            [&here, &there].map(|context| texture_over(&ramp_array(&new_stream(context), 0)));
        let number = mine.raw().unwrap();
        assert_eq!(theirs.raw().unwrap(), number, "the test needs equal numbers");
        assert_ne!(mine, theirs);
        with_current(&there, || drop(mine));
        flush();
        assert_eq!(source_of_texture(&here, number), None);
        assert!(source_of_texture(&there, number).is_some());
    });
}

#[test]
fn a_creation_is_undone_only_in_its_own_context() {
    simulated(|| {
        let (here, there) = (primary(), second_context());
        let theirs = texture_over(&ramp_array(&new_stream(&there), 0));
        let array = ramp_array(&new_stream(&here), 0);
        cu!(cuCtxSetCurrent(there.raw().unwrap()));
        sim::fail(Some("cuCtxSetCurrent"), 1, 1, 999);
        let outcome = TextureHandle::create(&here, TextureSource::Array(&array), &TextureOptions::default());
        assert_refused(outcome, Status::from_code(999), "not restored");
        flush();
        assert_eq!(sim::live("texture"), 1);
        assert!(source_of_texture(&there, theirs.raw().unwrap()).is_some());
    });
}

#[test]
fn a_bad_layout_is_refused() {
    isolated(|| {
        let context = primary();
        let buffer = DevicePtrHandle::alloc_sync(&context, None, 1024).unwrap();
        let pitched = |width, height, pitch| TextureLayout::pitched(ArrayFormat::F32, width, height, pitch);
        for (layout, cause) in [
            (pitched(257, 0, 0), "exceed a buffer"),
            (pitched(8, 33, 32), "exceed a buffer"),
            (pitched(8, usize::MAX, 32), "exceed a buffer"),
            (pitched(usize::MAX, 0, 0), "exceed a buffer"),
            (pitched(0, 2, 32), "a row cannot"),
            (pitched(16, 2, 32), "a row cannot"),
            (pitched(3, 2, 0), "pitch must be a multiple"),
        ] {
            assert_refused(over_buffer(&context, &buffer, layout), Status::INVALID_ARGUMENT, cause);
        }
        let view = |offset, size| over_buffer(&context, &buffer.view(offset, size).unwrap(), linear());
        assert_refused(view(4, 64), Status::INVALID_ARGUMENT, "address must be a multiple");
        assert_refused(view(0, 3), Status::INVALID_ARGUMENT, "a row cannot");
        let texture = view(512, 64).unwrap();
        assert_eq!(source_of_texture(&context, texture.raw().unwrap()), Some(buffer.address() + 512));
    });
}

#[test]
fn an_adopted_texture_holds_the_backing_given() {
    isolated(|| {
        let (context, stream) = (primary(), new_stream(&primary()));
        let array = ramp_array(&stream, 4);
        let mut resource = [0u64; 18];
        resource[1] = array.raw().unwrap() as u64;
        let number =
            with_current(&context, || cu_get!(cuTexObjectCreate(_, &resource, &[0u32; 26], null::<()>())));
        // SAFETY: it lives until it is adopted, and only we destroy it.
        let texture = unsafe {
            drop(TextureHandle::borrow(&context, number, None).unwrap());
            TextureHandle::adopt(&context, number, Some(array.as_ref())).unwrap()
        };
        drop(array);
        flush();
        assert_eq!(Reader::of_array(&stream).read(&texture), ramp(4, COUNT));
        drop(texture);
        flush();
        assert_eq!(source_of_texture(&context, number), None);
    });
}

#[test]
fn a_reset_leaves_the_next_texture_of_that_number_alone() {
    isolated(|| {
        let array = ramp_array(&new_stream(&primary()), 0);
        let old = texture_over(&array);
        flush();
        cu!(cuDevicePrimaryCtxReset_v2(0));
        let stream = new_stream(&primary());
        let new = texture_over(&ramp_array(&stream, 6));
        assert_refused(old.raw(), Status::CONTEXT_LOST, "reset");
        assert_refused(array.shape(), Status::CONTEXT_LOST, "reset");
        drop((old, array));
        flush();
        assert_eq!(Reader::of_array(&stream).read(&new), ramp(6, COUNT));
    });
}

#[test]
fn the_c_options_reach_the_driver() {
    isolated(|| {
        let context = c_get!(cuh_context_primary(0, _));
        let array = into_c(ramp_array(&new_stream(&primary()), 0)).unwrap().cast();
        let good = cuh_texture_options {
            struct_size: size_of::<cuh_texture_options>(),
            address_modes: [CUH_ADDRESS_MIRROR, CUH_ADDRESS_BORDER, CUH_ADDRESS_CLAMP],
            filter: CUH_FILTER_LINEAR,
            flags: CUH_TEXTURE_NORMALIZED_COORDINATES,
            max_anisotropy: 0,
            level_filter: CUH_FILTER_POINT,
            level_bias: 0.0,
            min_level: 0.0,
            max_level: 0.0,
            border_color: [0.5; 4],
        };
        let texture = c_get!(cuh_texture_create_from_array(context, array, &good, _));
        let number = c_get!(cuh_texture_raw(texture, _));
        let sampling: [u32; 26] = with_current(&primary(), || cu_get!(cuTexObjectGetTextureDesc(_, number)));
        assert_eq!(sampling[..5], [2, 3, 1, 1, 2]);
        // The real driver does not report the border colour, and the simulator samples no border.
        if is_simulator() {
            assert_eq!(sampling[10..14], [0.5f32.to_bits(); 4]);
        } else {
            let reader = Reader::new(c"sample", [1, 3], &new_stream(&primary()));
            reader.launch(number, &from_c(texture.cast()).unwrap());
            assert_eq!(reader.result()[8..], 0.5f32.to_ne_bytes());
        }

        for bad in [
            cuh_texture_options { address_modes: [0, 0, 4], ..good },
            cuh_texture_options { filter: 2, ..good },
            cuh_texture_options { level_filter: -1, ..good },
            cuh_texture_options { flags: 4, ..good },
            cuh_texture_options { min_level: 3.0, max_level: 2.0, ..good },
            cuh_texture_options { level_bias: f32::NAN, ..good },
        ] {
            let status =
                try_c!(cuh_texture_create_from_array(context, array, &bad, Some(&mut MaybeUninit::uninit())));
            assert_eq!(status, CUH_ERROR_INVALID_ARGUMENT);
        }
        [array.cast(), texture.cast(), context.cast()].into_iter().for_each(|handle| c!(cuh_release(handle)));
    });
}
