//! Lending our buffers.

use std::ptr::{null, null_mut};

use cuhandle::dlpack::{self, DLDataType, DLDevice, DLManagedTensor, DLManagedTensorVersioned, Layout};
use cuhandle::ffi::*;
use cuhandle::raw::CUstream;
use cuhandle::{CaptureMode, DevicePtrHandle, Status, StreamHandle};

use crate::assert_release_waits;
use crate::common::*;

const SIZE: usize = 96;
pub const INT32: DLDataType = DLDataType { code: 0, bits: 32, lanes: 1 };

/// A tensor, as its consumer has it.
struct Lent(Sent<*mut DLManagedTensorVersioned>);

impl Lent {
    fn new(buffer: &DevicePtrHandle, consumer: Option<&StreamHandle>) -> Lent {
        let layout = Layout::row_major(INT32, &[buffer.size() as i64 / 4]).unwrap();
        Lent(Sent(dlpack::export(buffer, &layout, None, consumer).unwrap().as_ptr()))
    }

    fn get(&self) -> &DLManagedTensorVersioned {
        // SAFETY: it has not been deleted.
        unsafe { &*self.0.get() }
    }

    fn address(&self) -> u64 {
        self.get().dl_tensor.data as u64
    }

    fn delete(&self) {
        // SAFETY: each test calls it once.
        unsafe { self.get().deleter.unwrap()(self.0.get()) }
    }
}

fn layout(shape: &[i64], strides: Option<&[i64]>, byte_offset: usize) -> cuh_tensor_layout {
    let mut layout =
        cuh_tensor_layout { type_bits: 32, dimensions: shape.len(), byte_offset, ..Default::default() };
    layout.shape[..shape.len()].copy_from_slice(shape);
    if let Some(strides) = strides {
        layout.flags = CUH_TENSOR_STRIDED;
        layout.strides[..strides.len()].copy_from_slice(strides);
    }
    layout
}

#[test]
fn both_structs_describe_the_buffer_and_keep_it() {
    tidy(|| {
        let stream = new_stream(&primary());
        let buffer = DevicePtrHandle::alloc(&stream, SIZE).unwrap();
        buffer.fill(0, SIZE, 7, &stream).unwrap();
        let (address, ptr) = (buffer.address(), into_c(buffer).unwrap().cast());

        let mut reversed = layout(&[4, 6], Some(&[-6, 1]), 72);
        reversed.flags |= CUH_TENSOR_READ_ONLY;
        let lent = Lent(Sent(c_get!(cuh_dlpack_export(ptr, Some(&reversed), null(), null(), _))));
        let plain = layout(&[2, 3, 4], None, 0);
        let legacy: *mut DLManagedTensor =
            c_get!(cuh_dlpack_export_legacy(ptr, Some(&plain), null(), null(), _));
        c!(cuh_release(ptr.cast()));

        // SAFETY: neither has been deleted, and each has `ndim` lengths and strides.
        let (old, dimensions) = unsafe {
            ((*legacy).dl_tensor, |array: *mut i64, count| std::slice::from_raw_parts(array, count as usize))
        };
        let new = lent.get().dl_tensor;
        assert_eq!((lent.get().version.major, lent.get().flags), (1, 1));
        assert_eq!((new.data as u64, new.byte_offset, new.dtype), (address + 72, 0, INT32));
        assert_eq!(new.device, DLDevice { device_type: 2, device_id: 0 });
        assert_eq!([new.shape, new.strides].map(|array| dimensions(array, new.ndim)), [[4, 6], [-6, 1]]);
        assert_eq!(
            [old.shape, old.strides].map(|array| dimensions(array, old.ndim)),
            [[2, 3, 4], [12, 4, 1]]
        );

        lent.delete();
        flush();
        assert!(everyday_bytes() > 0);
        assert_eq!(read_raw(&stream, old.data as u64, SIZE), [7; SIZE]);
        // SAFETY: this is its only call.
        unsafe { (*legacy).deleter.unwrap()(legacy) };
        flush();
        assert_eq!(everyday_bytes(), 0);
    });
}

#[test]
fn each_kind_of_memory_has_its_device_type() {
    tidy(|| {
        let context = primary();
        let stream = new_stream(&context);
        for (buffer, device_type) in [
            (DevicePtrHandle::alloc_pinned(&context, None, SIZE), 3),
            (DevicePtrHandle::alloc_managed(&context, None, SIZE), 13),
            (DevicePtrHandle::alloc(&stream, 0), 2),
        ] {
            let buffer = buffer.unwrap();
            let lent = Lent::new(&buffer, Some(&stream));
            assert_eq!(lent.get().dl_tensor.device, DLDevice { device_type, device_id: 0 });
            assert_eq!(lent.address(), buffer.address());
            lent.delete();
        }
    });
}

#[test]
fn a_layout_that_does_not_fit_is_refused() {
    tidy(|| {
        let ptr = into_c(DevicePtrHandle::alloc(&new_stream(&primary()), SIZE).unwrap()).unwrap().cast();
        let one = layout(&[1], None, 0);
        for (layout, cause) in [
            (layout(&[25], None, 0), "spans bytes 0 to 100"),
            (layout(&[24], None, 4), "spans bytes 4 to 100"),
            (layout(&[0], None, usize::MAX), "spans"),
            (layout(&[2], Some(&[-1]), 0), "spans bytes -4 to 4"),
            (layout(&[3], Some(&[i64::MAX]), 0), "overflow"),
            (layout(&[1 << 32, 1 << 32], Some(&[0, 0]), 0), "too many elements"),
            (layout(&[-1], None, 0), "negative"),
            (layout(&[1], None, 2), "not aligned to 4"),
            (cuh_tensor_layout { type_bits: 4, ..layout(&[193], None, 0) }, "spans bytes 0 to 97"),
            (cuh_tensor_layout { type_bits: 4, flags: CUH_TENSOR_PADDED, ..layout(&[97], None, 0) }, "to 97"),
            (cuh_tensor_layout { type_bits: 0, ..one }, "0 bits"),
            (cuh_tensor_layout { dimensions: 65, ..one }, "65 dimensions"),
            (cuh_tensor_layout { flags: 8, ..one }, "unknown flags"),
            (cuh_tensor_layout { flags: CUH_TENSOR_READ_ONLY, ..one }, "read-only"),
        ] {
            let mut out = std::mem::MaybeUninit::uninit();
            let status = cuh_dlpack_export_legacy(ptr, Some(&layout), null(), null(), Some(&mut out));
            assert_eq!(status, CUH_ERROR_INVALID_ARGUMENT, "{cause}");
            assert!(error_message(status).contains(cause), "{}", error_message(status));
        }
        c!(cuh_release(ptr.cast()));
    });
}

#[test]
fn the_consumer_waits_for_the_producer() {
    tidy(|| {
        let (producer, consumer) = (new_stream(&primary()), new_stream(&primary()));
        let buffer = DevicePtrHandle::alloc(&producer, SIZE).unwrap();
        let gate = Gate::close(&producer);
        buffer.fill(0, SIZE, 7, &producer).unwrap();
        let lent = Lent::new(&buffer, Some(&consumer));
        assert_eq!(try_cu!(cuStreamQuery(consumer.raw().unwrap())), 600);
        gate.open();
        assert_eq!(read_raw(&consumer, lent.address(), SIZE), [7; SIZE]);
        lent.delete();
    });
}

#[test]
fn a_loan_to_the_buffers_own_stream_frees_it_in_that_streams_order() {
    isolated(|| {
        let stream = new_stream(&primary());
        let buffer = DevicePtrHandle::alloc(&stream, SIZE).unwrap();
        let (lent, address, _gate) =
            (Lent::new(&buffer, Some(&stream)), buffer.address(), Gate::close(&stream));
        drop(buffer);
        assert_ne!(DevicePtrHandle::alloc(&stream, SIZE).unwrap().address(), address);
        lent.delete();
        assert_eq!(DevicePtrHandle::alloc(&stream, SIZE).unwrap().address(), address);
    });
}

/// The work is queued after the export, so only the deleter's call can tell of it.
#[test]
fn the_free_waits_for_the_consumer_however_its_stream_is_known() {
    #[derive(Debug, PartialEq)]
    enum Known {
        Ours,
        Legacy,
        BorrowedThenDestroyed,
        NotAtAll,
    }
    tidy(|| {
        let context = primary();
        let producer = new_stream(&context);
        for known in [Known::Ours, Known::Legacy, Known::BorrowedThenDestroyed, Known::NotAtAll] {
            let stream = match known {
                Known::Legacy => StreamHandle::legacy(Some(&context)).unwrap(),
                Known::Ours | Known::NotAtAll => new_stream(&context),
                Known::BorrowedThenDestroyed => {
                    let raw: CUstream = with_current(&context, || cu_get!(cuStreamCreate(_, 1)));
                    // SAFETY: it is destroyed only once no call is made on the handle.
                    unsafe { StreamHandle::borrow(raw, None) }.unwrap()
                }
            };
            let (buffer, raw) = (DevicePtrHandle::alloc(&producer, SIZE).unwrap(), stream.raw().unwrap());
            let lent = Lent::new(&buffer, (known != Known::NotAtAll).then_some(&stream));
            producer.synchronize().unwrap();
            drop(buffer);

            let gate = with_current(&context, || {
                let gate = Gate::close_raw(raw);
                cu!(cuMemsetD8Async(lent.address(), 1, SIZE, raw));
                gate
            });
            if known == Known::BorrowedThenDestroyed {
                drop(stream);
                cu!(cuStreamDestroy_v2(raw));
            }
            on_another_thread(|| lent.delete());
            assert_release_waits();
            assert_eq!(cuhandle::memory_usage(0).unwrap().live, SIZE as u64, "{known:?}");
            gate.open();
            flush();
            assert_eq!(everyday_bytes(), 0, "{known:?}");
        }
    });
}

#[test]
fn a_loan_to_the_legacy_stream_outlasts_the_streams_that_it_follows() {
    #[derive(Debug, PartialEq)]
    enum Busy {
        Blocking,
        BlockingThenDestroyed,
        PerThread,
    }
    Process::new().run_each([Busy::Blocking, Busy::BlockingThenDestroyed, Busy::PerThread], |busy| {
        let context = primary();
        let (producer, legacy) = (new_stream(&context), StreamHandle::legacy(Some(&context)).unwrap());
        let buffer = DevicePtrHandle::alloc(&producer, SIZE).unwrap();
        producer.synchronize().unwrap();
        let lent = Lent::new(&buffer, Some(&legacy));
        drop(buffer);
        with_current(&context, || {
            let raw: CUstream = match busy {
                Busy::PerThread => StreamHandle::per_thread(Some(&context)).unwrap().raw().unwrap(),
                _ => cu_get!(cuStreamCreate(_, 0)),
            };
            let gate = Gate::close_raw(raw);
            cu!(cuMemsetD8Async(lent.address(), 1, SIZE, raw));
            if busy == Busy::BlockingThenDestroyed {
                cu!(cuStreamDestroy_v2(raw));
            }
            on_another_thread(|| lent.delete());
            assert_release_waits();
            assert_eq!(cuhandle::memory_usage(0).unwrap().live, SIZE as u64);
            gate.open();
            if busy == Busy::Blocking {
                cu!(cuStreamDestroy_v2(raw));
            }
        });
        flush();
        assert_eq!(everyday_bytes(), 0);
    });
}

#[test]
fn idle_streams_get_no_events_and_busy_ones_few_queries() {
    simulated(|| {
        let (producer, legacy) = (new_stream(&primary()), StreamHandle::legacy(Some(&primary())).unwrap());
        let buffer = DevicePtrHandle::alloc(&producer, SIZE).unwrap();
        let calls_in_32_loans = |name: &str| {
            let ((), calls) =
                sim::calls_during(|| (0..32).for_each(|_| Lent::new(&buffer, Some(&legacy)).delete()));
            calls.iter().filter(|call| call.starts_with(name)).count()
        };
        producer.synchronize().unwrap();
        assert_eq!(calls_in_32_loans("cuEventRecord"), 0);
        let gate = Gate::close(&producer);
        assert_eq!(calls_in_32_loans("cuStreamWaitEvent"), 32);
        assert_eq!(calls_in_32_loans("cuStreamQuery"), 4);
        gate.open();
        legacy.synchronize().unwrap();
        assert_eq!(calls_in_32_loans("cuEventRecord"), 0);
    });
}

#[test]
fn the_legacy_stream_is_refused_beside_a_blocking_capture_though_the_producer_is_idle() {
    tidy(|| {
        let context = primary();
        let (producer, legacy) = (new_stream(&context), StreamHandle::legacy(Some(&context)).unwrap());
        let blocking = StreamHandle::create(&context, cuhandle::StreamFlags::empty(), 0).unwrap();
        let (buffer, layout) =
            (DevicePtrHandle::alloc(&producer, SIZE).unwrap(), Layout::row_major(INT32, &[1]).unwrap());
        producer.synchronize().unwrap();
        let lent = during_raw_capture(blocking.raw().unwrap(), CAPTURE_GLOBAL, || {
            dlpack::export::<DLManagedTensorVersioned>(&buffer, &layout, None, Some(&legacy))
        });
        assert_eq!(lent.unwrap_err().status(), Status::CAPTURING);
    });
}

#[test]
fn the_deleter_is_safe_in_a_capture_and_in_a_host_function() {
    tidy(|| {
        let (stream, other) = (new_stream(&primary()), new_stream(&primary()));
        let lend = |consumer| Lent::new(&DevicePtrHandle::alloc(&stream, SIZE).unwrap(), consumer);
        for consumer in [Some(&stream), Some(&other), None] {
            let lent = lend(consumer);
            during_raw_capture(other.raw().unwrap(), CAPTURE_GLOBAL, || {
                lent.delete();
                flush();
            });
            let lent = lend(consumer);
            stream.launch_host_function(move || lent.delete()).unwrap();
            stream.synchronize().unwrap();
        }
        // The driver lets go of a graph's holdings in its own time.
        eventually("all is freed", || {
            flush();
            everyday_bytes() == 0
        });
    });
}

#[test]
fn a_capturing_consumer_gives_the_loan_to_its_graph() {
    tidy(|| {
        let (stream, other) = (new_stream(&primary()), new_stream(&primary()));
        let (buffer, outside) = [&stream, &other].map(|on| DevicePtrHandle::alloc(on, SIZE).unwrap()).into();
        stream.begin_capture(CaptureMode::Global).unwrap();
        let layout = Layout::row_major(INT32, &[1]).unwrap();
        let refused = dlpack::export::<DLManagedTensor>(&outside, &layout, None, Some(&stream));
        assert_eq!(refused.unwrap_err().status(), Status::CAPTURING);
        for consumer in [other.clone(), StreamHandle::legacy(Some(&primary())).unwrap()] {
            let refused = dlpack::export::<DLManagedTensor>(&buffer, &layout, None, Some(&consumer));
            assert_eq!(refused.unwrap_err().status(), Status::CAPTURING);
        }
        let lent = Lent::new(&buffer, Some(&stream));
        let address = lent.address();
        cu!(cuMemsetD8Async(address, 5, SIZE, stream.raw().unwrap()));
        let executable = stream.end_capture().unwrap().instantiate(Default::default()).unwrap();

        lent.delete();
        drop((buffer, outside));
        flush();
        assert!(everyday_bytes() > 0);
        executable.launch(&stream).unwrap();
        assert_eq!(read_raw(&stream, address, SIZE), [5; SIZE]);
        drop(executable);
        eventually("the graph lets go", || cuhandle::live_count(Some(cuhandle::Kind::DEVICE_PTR)) == 0);
    });
}

#[test]
fn the_deleter_is_safe_with_null_in_a_forked_child_and_during_exit() {
    static LEFT: std::sync::OnceLock<Lent> = std::sync::OnceLock::new();
    extern "C" fn delete_at_exit() {
        LEFT.get().unwrap().delete();
    }
    Process::new().run_unchecked(|| {
        // SAFETY: the handler takes no argument. It comes first, so it runs after the driver's own.
        unsafe { libc::atexit(delete_at_exit) };
        let stream = new_stream(&primary());
        let lent =
            LEFT.get_or_init(|| Lent::new(&DevicePtrHandle::alloc(&stream, SIZE).unwrap(), Some(&stream)));
        let mut status = -1;
        // SAFETY: the child calls only the deleter, and leaves at once.
        unsafe {
            lent.get().deleter.unwrap()(null_mut());
            match libc::fork() {
                0 => {
                    lent.delete();
                    libc::_exit(0)
                }
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(status, 0);
    });
}
