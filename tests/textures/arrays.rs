//! Making arrays, and copying to and from them.

use std::mem::MaybeUninit;
use std::ptr::null;

use cuhandle::ffi::*;
use cuhandle::raw::{CUarray, CUmipmappedArray};
use cuhandle::*;

use crate::common::{flush, *};
use crate::support::*;

fn contents(array: &ArrayHandle, size: usize, stream: &StreamHandle) -> Vec<u8> {
    let buffer = DevicePtrHandle::alloc(stream, size).unwrap();
    array.copy_to_buffer(&whole(), &buffer, 0, stream).unwrap();
    read_raw(stream, buffer.address(), size)
}

/// A `CUDA_ARRAY3D_DESCRIPTOR` for 4 x 4 floats.
const DESCRIPTOR: [u64; 5] = [4, 4, 0, 0x20 | 1 << 32, 0];

#[test]
fn every_shape_keeps_what_is_written() {
    isolated(|| {
        let stream = new_stream(&primary());
        let cases = [
            ([33, 0, 0], ArrayFormat::U8, 1, ArrayFlags::empty(), 33),
            ([5, 3, 0], ArrayFormat::F16, 2, ArrayFlags::empty(), 60),
            ([5, 3, 2], ArrayFormat::I32, 4, ArrayFlags::SURFACE, 480),
            ([7, 0, 3], ArrayFormat::U16, 1, ArrayFlags::LAYERED, 42),
            ([4, 4, 6], ArrayFormat::I8, 4, ArrayFlags::CUBEMAP, 384),
        ];
        for (extent, format, channels, flags, size) in cases {
            let mut shape = ArrayShape::new(extent, format);
            (shape.channels, shape.flags) = (channels, flags);
            let array = ArrayHandle::create(&primary(), &shape).unwrap();
            assert_eq!(array.shape().unwrap(), shape);

            let (bytes, mut back) = ((0..size).map(|n| (n * 7) as u8).collect::<Vec<_>>(), vec![0; size]);
            array.write(&whole(), &bytes, &stream).unwrap();
            array.read(&whole(), &mut back, &stream).unwrap();
            assert_eq!((back, contents(&array, size, &stream)), (bytes.clone(), bytes), "{shape}");
        }
        assert!(current_context().is_null());
    });
}

#[test]
fn a_region_follows_its_origin_and_pitches() {
    isolated(|| {
        let stream = new_stream(&primary());
        let array = ArrayHandle::create(&primary(), &ArrayShape::new([4, 3, 2], ArrayFormat::U8)).unwrap();
        array.write(&whole(), &(0..24).collect::<Vec<u8>>(), &stream).unwrap();

        let mut part = region([1, 1, 0], [2, 0, 0]);
        (part.row_pitch, part.rows_per_slice) = (3, 3);
        let mut bytes = [99; 14];
        array.read(&part, &mut bytes, &stream).unwrap();
        assert_eq!(bytes, [5, 6, 99, 9, 10, 99, 99, 99, 99, 17, 18, 99, 21, 22]);

        let buffer = DevicePtrHandle::alloc(&stream, 16).unwrap();
        buffer.write(0, &(100..116).collect::<Vec<u8>>(), &stream).unwrap();
        array.copy_from_buffer(&part, &buffer, 2, &stream).unwrap();
        array.copy_from(&region([0; 3], [2, 1, 1]), &array, &region([1, 2, 1], [2, 1, 1]), &stream).unwrap();
        let expected = [
            114, 115, 2, 3, 4, 102, 103, 7, 8, 105, 106, 11, 12, 13, 14, 15, 16, 111, 112, 19, 20, 114, 115,
            23,
        ];
        assert_eq!(contents(&array, 24, &stream), expected);
    });
}

#[test]
fn a_bad_copy_changes_nothing() {
    isolated(|| {
        let stream = new_stream(&primary());
        let (array, size) = (ramp_array(&stream, 0), WIDTH * HEIGHT * 4);
        let (bytes, buffer) = (vec![0; size], DevicePtrHandle::alloc(&stream, size).unwrap());
        let invalid = |outcome, cause| assert_refused::<()>(outcome, Status::INVALID_ARGUMENT, cause);
        let pitched = |row_pitch, rows_per_slice| {
            let mut region = whole();
            (region.row_pitch, region.rows_per_slice) = (row_pitch, rows_per_slice);
            region
        };

        for outside in [
            region([WIDTH, 0, 0], [0; 3]),
            region([1, 0, 0], [WIDTH, 1, 1]),
            region([0, 0, 1], [1; 3]),
            region([0, usize::MAX, 0], [1, 2, 1]),
            region([1, 0, 0], [usize::MAX, 1, 1]),
        ] {
            invalid(array.write(&outside, &bytes, &stream), "exceeds");
        }
        for layout in [pitched(4, 0), pitched(usize::MAX, 0), pitched(0, 1)] {
            invalid(array.write(&layout, &bytes, &stream), "do not suit");
        }
        invalid(array.write(&whole(), &bytes[1..], &stream), "needs 512 bytes");
        invalid(array.read(&pitched(68, 0), &mut bytes.clone(), &stream), "needs 540 bytes");
        invalid(array.copy_from_buffer(&whole(), &buffer, 1, &stream), "exceed a buffer");
        invalid(array.copy_to_buffer(&whole(), &buffer, usize::MAX, &stream), "exceed a buffer");
        invalid(array.copy_from(&whole(), &array, &region([1, 0, 0], [0; 3]), &stream), "differ");
        invalid(
            array.copy_from(&region([0; 3], [2, 2, 1]), &array, &region([1, 1, 0], [2, 2, 1]), &stream),
            "overlap",
        );

        let foreign = new_stream(&second_context());
        assert_refused(array.write(&whole(), &bytes, &foreign), Status::WRONG_CONTEXT, "the stream");
        assert_refused(
            array.copy_from_buffer(&whole(), &buffer, 0, &foreign),
            Status::WRONG_CONTEXT,
            "the stream",
        );
        let outcome = array.copy_from(&whole(), &ramp_array(&foreign, 9), &whole(), &stream);
        assert_refused(outcome, Status::WRONG_CONTEXT, "the other array");
        assert_eq!(contents(&array, size, &stream), ramp(0, WIDTH * HEIGHT));
    });
}

#[test]
fn a_bad_shape_is_refused() {
    isolated(|| {
        let create = |change: fn(&mut ArrayShape)| {
            let mut shape = shape();
            change(&mut shape);
            ArrayHandle::create(&primary(), &shape)
        };
        assert_refused(create(|shape| shape.extent[0] = 0), Status::INVALID_ARGUMENT, "width");
        assert_refused(create(|shape| shape.channels = 3), Status::INVALID_ARGUMENT, "channels");
        assert_refused(
            create(|shape| shape.flags = ArrayFlags::from_bits_retain(64)),
            Status::INVALID_ARGUMENT,
            "flags",
        );
        assert_refused(create(|shape| shape.extent[0] = 1 << 30), Status::from_code(1), "1073741824 x 8");
        assert_refused(
            create(|shape| shape.format = ArrayFormat::from_code(0)),
            Status::from_code(1),
            "format 0x0",
        );
        for levels in [0, 6] {
            let outcome = MipmappedArrayHandle::create(&primary(), &shape(), levels);
            assert_refused(outcome, Status::INVALID_ARGUMENT, "1 to 5 levels");
        }
    });
}

#[test]
fn a_queued_copy_outlives_both_ends() {
    isolated(|| {
        let (stream, size) = (new_stream(&primary()), WIDTH * HEIGHT * 4);
        let (first, second) = (ramp_array(&stream, 5), ramp_array(&stream, 0));
        let out = DevicePtrHandle::alloc(&stream, size).unwrap();
        let gate = Gate::close(&stream);
        second.copy_from(&whole(), &first, &whole(), &stream).unwrap();
        second.copy_to_buffer(&whole(), &out, 0, &stream).unwrap();
        drop((first, second));
        assert_eq!(live_count(Some(Kind::ARRAY)), 2);
        gate.open();
        assert_eq!(read_raw(&stream, out.address(), size), ramp(5, WIDTH * HEIGHT));
    });
}

#[test]
fn a_graph_holds_the_arrays_that_it_copies() {
    isolated(|| {
        let (stream, size) = (new_stream(&primary()), WIDTH * HEIGHT * 4);
        let (source, out) = (ramp_array(&stream, 3), DevicePtrHandle::alloc(&stream, size).unwrap());
        stream.begin_capture(CaptureMode::Global).unwrap();
        let between = ArrayHandle::create(&primary(), &shape()).unwrap();
        between.copy_from(&whole(), &source, &whole(), &stream).unwrap();
        between.copy_to_buffer(&whole(), &out, 0, &stream).unwrap();
        assert_refused(between.write(&whole(), &ramp(0, size), &stream), Status::CAPTURING, "capturing");
        drop((source, between));
        let executable = stream.end_capture().unwrap().instantiate(0).unwrap();
        flush();
        let _successors = [ramp_array(&stream, 900), ramp_array(&stream, 900)];
        executable.launch(&stream).unwrap();
        assert_eq!(read_raw(&stream, out.address(), size), ramp(3, WIDTH * HEIGHT));
        drop((executable, out, stream, _successors));
        eventually("the graph lets go", || live_count(None) == 0);
    });
}

#[test]
fn a_level_holds_its_mipmap() {
    isolated(|| {
        let stream = new_stream(&primary());
        let mipmap = MipmappedArrayHandle::create(&primary(), &shape(), 5).unwrap();
        let level = mipmap.level(1).unwrap();
        assert_eq!(mipmap.level(1).unwrap(), level);
        assert_eq!(mipmap.level(4).unwrap().shape().unwrap().extent, [1, 1, 0]);
        assert_refused(mipmap.level(5), Status::from_code(1), "level 5");
        // SAFETY: it is refused.
        let adopted = unsafe { ArrayHandle::adopt(&primary(), level.raw().unwrap()) };
        assert_refused(adopted, Status::INVALID_ARGUMENT, "cannot be adopted");

        drop(mipmap);
        flush();
        level.write(&whole(), &ramp(1, 32), &stream).unwrap();
        assert_eq!(contents(&level, 128, &stream), ramp(1, 32));
    });
}

#[test]
fn borrowing_destroys_nothing_and_adopting_does() {
    isolated(|| {
        let context = primary();
        let (array, mipmap): (CUarray, CUmipmappedArray) = with_current(&context, || {
            (cu_get!(cuArray3DCreate_v2(_, &DESCRIPTOR)), cu_get!(cuMipmappedArrayCreate(_, &DESCRIPTOR, 2)))
        });
        // SAFETY: both live until they are adopted, and only we destroy them.
        unsafe {
            let borrow = || {
                (
                    ArrayHandle::borrow(&context, array, None).unwrap(),
                    MipmappedArrayHandle::borrow(&context, mipmap, None).unwrap(),
                )
            };
            drop(borrow());
            flush();
            let borrowed = borrow();
            assert_eq!(borrowed.0.shape().unwrap().extent, [4, 4, 0]);
            assert_eq!(borrowed.1.level(1).unwrap().shape().unwrap().extent, [2, 2, 0]);
            assert_eq!(ArrayHandle::adopt(&context, array).unwrap(), borrowed.0);
            assert_eq!(MipmappedArrayHandle::adopt(&context, mipmap).unwrap(), borrowed.1);
            assert_refused(
                ArrayHandle::adopt(&context, std::ptr::null_mut()),
                Status::INVALID_ARGUMENT,
                "NULL",
            );
        }
    });
}

#[test]
fn the_c_calls_take_defaults_and_check_pointers() {
    isolated(|| {
        let context = c_get!(cuh_context_primary(0, _));
        let stream = c_get!(cuh_stream_create(context, 0, 0, _));
        let shape = cuh_array_shape {
            struct_size: size_of::<cuh_array_shape>(),
            format: CUH_FORMAT_U16,
            channels: 0,
            flags: CUH_ARRAY_SURFACE,
            extent: [3, 2, 0],
        };
        let array = c_get!(cuh_array_create(context, &shape, _));
        assert_eq!(c_get!(cuh_array_extent(array, None, _, None)), 2);
        assert_eq!(c_get!(cuh_array_format(array, None, _, None)), 1);
        assert_eq!(c_get!(cuh_array_format(array, None, None, _)), CUH_ARRAY_SURFACE);

        let (values, mut last_row) = ([1u16, 2, 3, 4, 5, 6], [0u16; 3]);
        let region = cuh_array_region {
            struct_size: size_of::<cuh_array_region>(),
            origin: [0, 1, 0],
            extent: [0; 3],
            row_pitch: 0,
            rows_per_slice: 0,
        };
        c!(cuh_array_write(array, null(), values.as_ptr().cast(), 12, stream));
        c!(cuh_array_read(array, &region, last_row.as_mut_ptr().cast(), 6, stream));
        assert_eq!(last_row, [4, 5, 6]);

        assert_eq!(try_c!(cuh_array_write(array, null(), null(), 12, stream)), CUH_ERROR_INVALID_ARGUMENT);
        assert_eq!(try_c!(cuh_array_write(array, null(), null(), 0, stream)), CUH_ERROR_INVALID_ARGUMENT);
        assert_eq!(
            try_c!(cuh_array_copy(array, null(), stream.cast(), null(), stream)),
            CUH_ERROR_WRONG_KIND
        );
        let status = try_c!(cuh_array_create(context, null(), Some(&mut MaybeUninit::uninit())));
        assert!(error_message(status).starts_with("cuh_array_create: the shape is NULL"));
        [array.cast(), stream.cast(), context.cast()].into_iter().for_each(|handle| c!(cuh_release(handle)));
    });
}
