//! Green contexts, and the core's mechanisms inside one.

use std::collections::BTreeSet;
use std::ptr::null_mut;
use std::time::Duration;

use cuhandle::raw::{CUgreenCtx, CUstream};
use cuhandle::*;

use crate::common::{flush, *};
use crate::support::*;

fn green() -> ContextHandle {
    ContextHandle::create_green(0, 16, 0).unwrap()
}

/// A `CUdevResource`, whose count of multiprocessors is at `SM_COUNT`.
type Resource = [u32; 36];
const SM_COUNT: usize = 24;

fn raw_green() -> CUgreenCtx {
    primary();
    let all: Resource = cu_get!(cuDeviceGetDevResource(0, _, 1));
    let part: Resource = cu_get!(cuDevSmResourceSplitByCount(_, &mut 1u32, &all, null_mut::<()>(), 0, 16));
    let description: *mut () = cu_get!(cuDevResourceGenerateDesc(_, &part, 1));
    cu_get!(cuGreenCtxCreate(_, description, 0, 1))
}

#[test]
fn it_has_the_multiprocessors_asked_for() {
    isolated(|| {
        let (context, partitions) =
            (ContextHandle::create_green(0, 9, 1).unwrap(), sm_partitions(0, 9).unwrap());
        let all = device_attribute(0, 16).unwrap() as u32;
        let resource: Resource =
            cu_get!(cuGreenCtxGetDevResource(context.raw_green().unwrap().unwrap(), _, 1));
        assert!((9..all).contains(&resource[SM_COUNT]));
        assert_eq!([context.sm_count().unwrap(), partitions.sm_count], [resource[SM_COUNT]; 2]);
        assert_eq!((primary().sm_count().unwrap(), primary().raw_green().unwrap()), (all, None));
        assert!(current_context().is_null());

        for (count, partition, cause) in
            [(0, 0, "1 to"), (all + 1, 0, "1 to"), (9, partitions.count, "no partition")]
        {
            assert_refused(ContextHandle::create_green(0, count, partition), Status::INVALID_ARGUMENT, cause);
        }
    });
}

#[test]
fn two_partitions_share_no_multiprocessor() {
    const PTX: &str = "
        .version 7.0
        .target sm_52
        .address_size 64
        .visible .entry mark(.param .u64 marks) {
            .reg .u32 %sm;
            .reg .u64 %address;
            mov.u32 %sm, %smid;
            ld.param.u64 %address, [marks];
            mad.wide.u32 %address, %sm, 1, %address;
            st.u8 [%address], 1;
            ret;
        }";
    // The simulator's kernels run on no particular multiprocessor.
    if is_simulator() {
        return;
    }
    isolated(|| {
        // SAFETY: it is PTX.
        let kernel = unsafe { LibraryHandle::load(PTX.as_bytes()) }.unwrap().kernel(c"mark").unwrap();
        let [first, second] = [0, 1].map(|partition| {
            let stream = new_stream(&ContextHandle::create_green(0, 16, partition).unwrap());
            let marks = DevicePtrHandle::alloc(&stream, 1024).unwrap();
            let (address, config) = (marks.address(), LaunchConfig::new(4096, 1024));
            marks.fill(0, 1024, 0, &stream).unwrap();
            // SAFETY: this is its parameter, and no device has that many multiprocessors.
            unsafe { kernel.launch(&stream, &config, &[(&raw const address).cast()], &[]) }.unwrap();
            let marks = read_raw(&stream, address, 1024);
            let used: BTreeSet<_> = (0..1024).filter(|sm| marks[*sm] == 1).collect();
            assert_eq!(used.len() as u32, stream.sm_count().unwrap());
            used
        });
        assert!(first.is_disjoint(&second), "{first:?} {second:?}");
    });
}

#[test]
fn its_streams_are_its_own_and_hold_it() {
    isolated(|| {
        let context = green();
        let (raw, exists) = (context.raw_green().unwrap().unwrap(), watch(context.raw().unwrap()));
        let streams = [new_stream(&context), StreamHandle::legacy(Some(&context)).unwrap()];
        let blocking = StreamHandle::create(&context, StreamFlags::empty(), 0);
        assert_refused(blocking, Status::INVALID_ARGUMENT, "non-blocking");
        assert_refused(StreamHandle::per_thread(Some(&context)), Status::UNSUPPORTED, "per-thread");
        drop(context);
        flush();
        let kernel = kernels::kernel(c"add_one");
        for stream in &streams {
            let found: CUgreenCtx = with_current(&stream.context().unwrap(), || {
                cu_get!(cuStreamGetGreenCtx(stream.raw().unwrap(), _))
            });
            assert_eq!(found, raw);
            assert_adds_one(&kernel, stream);
        }
        drop(streams);
        flush();
        assert!(!exists());
    });
}

#[test]
fn a_default_stream_counts_anew_at_each_call() {
    isolated(|| {
        let (context, unbound) = (green(), StreamHandle::legacy(None).unwrap());
        let exists = watch(context.raw().unwrap());
        assert_refused(unbound.sm_count(), Status::from_code(201), "current context");
        let counts =
            [&context, &primary()].map(|context| with_current(context, || unbound.sm_count().unwrap()));
        assert_eq!(counts, [context.sm_count().unwrap(), primary().sm_count().unwrap()]);
        assert!(counts[0] < counts[1]);
        drop(context);
        flush();
        assert!(!exists(), "the query kept it alive");
    });
}

#[test]
fn one_of_other_code_is_recognized_however_it_is_reached() {
    isolated(|| {
        let raw = raw_green();
        let view = cu_get!(cuCtxFromGreenCtx(_, raw));
        let stream: CUstream = cu_get!(cuGreenCtxStreamCreate(_, raw, 1, 0));
        let exists = watch(view);
        // SAFETY: both live until they are adopted, and only we destroy them.
        unsafe {
            drop(ContextHandle::borrow_green(raw, None).unwrap());
            flush();
            let stream = StreamHandle::adopt(stream).unwrap();
            let context = stream.context().unwrap();
            assert_eq!(context.raw_green().unwrap(), Some(raw));
            assert_eq!(ContextHandle::borrow(view, None).unwrap(), context);
            assert_eq!(ContextHandle::adopt_green(raw).unwrap(), context);
            assert_refused(ContextHandle::adopt_green(null_mut()), Status::INVALID_ARGUMENT, "NULL");
        }
        flush();
        assert!(!exists());
    });
}

#[test]
fn it_shares_arrays_with_the_primary_context() {
    isolated(|| {
        let (context, whole) = (green(), ArrayRegion::default());
        let array = ArrayHandle::create(&primary(), &ArrayShape::new([4, 0, 0], ArrayFormat::U8)).unwrap();
        array.write(&whole, &[1, 2, 3, 4], &new_stream(&context)).unwrap();
        let memory = DevicePtrHandle::alloc_sync(&context, None, 512).unwrap();
        let sources = [
            TextureSource::Array(&array),
            TextureSource::Buffer(&memory, TextureLayout::linear(ArrayFormat::U8)),
        ];
        for (source, context) in sources.into_iter().zip([&context, &primary()]) {
            TextureHandle::create(context, source, &TextureOptions::default()).unwrap();
        }
        let mut bytes = [0; 4];
        array.read(&whole, &mut bytes, &new_stream(&primary())).unwrap();
        assert_eq!(bytes, [1, 2, 3, 4]);
    });
}

/// This needs the context's side stream, and leaves it a spare event.
#[test]
fn a_capture_in_it_can_allocate() {
    isolated(|| {
        let (stream, elsewhere) = (new_stream(&green()), new_stream(&primary()));
        let exists = watch(stream.context().unwrap().raw().unwrap());
        stream.begin_capture(CaptureMode::Global).unwrap();
        let buffer = DevicePtrHandle::alloc(&stream, 4).unwrap();
        buffer.fill(0, 4, 9, &stream).unwrap();
        stream.end_capture().unwrap().instantiate(0).unwrap().launch(&stream).unwrap();
        elsewhere.wait_stream(&stream).unwrap();
        assert_eq!(read_raw(&elsewhere, buffer.address(), 4), [9; 4]);
        drop((stream, buffer));
        eventually("it is destroyed", || !exists());
    });
}

/// With a stream that it may no longer touch, the library waits for the whole context.
#[test]
fn a_free_waits_for_a_stream_of_it_that_is_out_of_reach() {
    isolated(|| {
        let context = green();
        let raw: CUstream = cu_get!(cuGreenCtxStreamCreate(_, context.raw_green().unwrap().unwrap(), 1, 0));
        let (released, until_released) = std::sync::mpsc::channel();
        let owner = OwnerHandle::new(None, move || released.send(()).unwrap()).unwrap();
        let memory = DevicePtrHandle::alloc_sync(&context, None, 16).unwrap();
        // SAFETY: both outlive the buffer.
        let buffer = unsafe {
            let buffer = DevicePtrHandle::borrow(memory.address(), 16, Some(owner.as_ref())).unwrap();
            buffer
                .set_deallocation_stream(&StreamHandle::borrow(raw, None).unwrap(), Handover::default())
                .unwrap();
            buffer
        };
        let gate = Gate::close_raw(raw);
        cu!(cuMemsetD8Async(memory.address(), 1, 16, raw));
        drop(owner);
        release_deferred(buffer);
        assert!(until_released.recv_timeout(Duration::from_millis(200)).is_err());
        gate.open();
        until_released.recv().unwrap();
        cu!(cuStreamDestroy_v2(raw));
    });
}

#[test]
fn synchronizing_spoils_no_capture_in_a_related_context() {
    isolated(|| {
        let (first, second) = (green(), green());
        for (capturing, waiting) in
            [(&first, &primary()), (&primary(), &first), (&first, &second), (&first, &first)]
        {
            let stream = new_stream(capturing);
            stream.begin_capture(CaptureMode::Global).unwrap();
            if let Err(error) = waiting.synchronize() {
                assert_eq!(error.status(), Status::CAPTURING);
            }
            stream.end_capture().unwrap();
            waiting.synchronize().unwrap();
        }
    });
}

#[test]
fn it_is_destroyed_after_its_work_and_delays_no_other() {
    isolated(|| {
        let (stream, elsewhere) = (new_stream(&green()), new_stream(&primary()));
        let exists = watch(stream.context().unwrap().raw().unwrap());
        let memory = DevicePtrHandle::alloc_sync(&primary(), None, 4).unwrap();
        let gate = Gate::close(&stream);
        cu!(cuMemsetD8Async(memory.address(), 3, 4, stream.raw().unwrap()));
        drop(stream);
        assert_refused(cuhandle::flush(Some(Duration::from_millis(200))), Status::TIMEOUT, "pending");
        assert!(exists());
        drop(new_stream(&primary()));
        gate.open();
        flush();
        assert!(!exists());
        assert_eq!(read_raw(&elsewhere, memory.address(), 4), [3; 4]);
    });
}

#[test]
fn what_was_made_in_it_is_freed_even_if_other_code_destroys_it() {
    isolated(|| {
        let raw = raw_green();
        // SAFETY: it is not used once it is destroyed.
        let context = unsafe { ContextHandle::borrow_green(raw, None) }.unwrap();
        let array = ArrayHandle::create(&context, &ArrayShape::new([4, 4, 0], ArrayFormat::U8)).unwrap();
        let texture =
            TextureHandle::create(&context, TextureSource::Array(&array), &TextureOptions::default())
                .unwrap();
        let number = texture.raw().unwrap();
        let exists =
            || with_current(&primary(), || try_cu!(cuTexObjectGetResourceDesc(&mut [0u64; 18], number)) == 0);
        cu!(cuGreenCtxDestroy(raw));
        assert_refused(texture.raw(), Status::CONTEXT_LOST, "destroyed");
        assert!(exists());
        drop((context, array, texture));
        flush();
        assert!(!exists());
    });
}

#[test]
fn an_older_driver_counts_multiprocessors_but_makes_none() {
    Process::new().simulator_only().env("CUHSIM_DRIVER_VERSION", "12020").run(|| {
        assert_eq!(primary().sm_count().unwrap(), device_attribute(0, 16).unwrap() as u32);
        assert_refused(ContextHandle::create_green(0, 8, 0), Status::UNSUPPORTED, "12.4");
    });
}
