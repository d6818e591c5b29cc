//! Borrowing others' tensors.

use std::mem::MaybeUninit;
use std::ptr::{NonNull, null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use cuhandle::dlpack::{self, DLDevice, DLManagedTensor, DLManagedTensorVersioned, DLTensor, Layout};
use cuhandle::ffi::*;
use cuhandle::{DevicePtrHandle, HostHandle, StreamHandle};

use crate::assert_release_waits;
use crate::common::*;
use crate::export::INT32;

/// Another library's 4 by 6 tensor. It counts the calls of its deleter, and stays for the test to ask.
#[repr(C)]
struct Produced {
    managed: DLManagedTensorVersioned,
    shape: [i64; 2],
    strides: [i64; 2],
    deletions: AtomicU32,
}

impl Produced {
    fn new(memory: &DevicePtrHandle) -> &'static mut Produced {
        unsafe extern "C" fn count(managed: *mut DLManagedTensorVersioned) {
            // SAFETY: it is the first field of a `Produced`.
            unsafe { &(*managed.cast::<Produced>()).deletions }.fetch_add(1, SeqCst);
        }
        let dl_tensor = DLTensor {
            data: memory.address() as *mut _,
            device: DLDevice { device_type: 2, device_id: 0 },
            ndim: 2,
            dtype: INT32,
            shape: null_mut(),
            strides: null_mut(),
            byte_offset: 0,
        };
        let version = dlpack::DLPackVersion { major: 1, minor: 99 };
        let managed = DLManagedTensorVersioned {
            version,
            manager_ctx: null_mut(),
            deleter: Some(count),
            flags: 0,
            dl_tensor,
        };
        let produced =
            Box::leak(Box::new(Produced { managed, shape: [4, 6], strides: [6, 1], deletions: 0.into() }));
        keep_reachable(produced);
        produced.managed.dl_tensor.shape = produced.shape.as_mut_ptr();
        produced.managed.dl_tensor.strides = produced.strides.as_mut_ptr();
        produced
    }

    fn import(
        &mut self,
        stream: Option<&StreamHandle>,
        host: Option<&HostHandle>,
    ) -> (DevicePtrHandle, Layout) {
        // SAFETY: it is well-formed, and the test keeps its memory.
        unsafe { dlpack::import(NonNull::from(self).cast::<DLManagedTensorVersioned>(), stream, host) }
            .unwrap()
    }

    /// Imports through the C API, which must refuse it.
    #[track_caller]
    fn assert_refused(&mut self, stream: cuh_stream, expected: i32, cause: &str) {
        let (tensor, mut out) = (std::ptr::from_mut(self).cast(), MaybeUninit::uninit());
        let status = try_c!(cuh_dlpack_import(tensor, stream, null(), None, Some(&mut out)));
        assert_eq!(status, expected, "{cause}");
        assert!(error_message(status).contains(cause), "{}", error_message(status));
        assert_eq!(self.deletions(), 1, "{cause}");
        flush();
        assert_eq!(self.deletions(), 1, "{cause}");
    }

    fn deletions(&self) -> u32 {
        self.deletions.load(SeqCst)
    }
}

fn memory() -> (StreamHandle, DevicePtrHandle) {
    let stream = new_stream(&primary());
    let memory = DevicePtrHandle::alloc(&stream, 128).unwrap();
    (stream, memory)
}

#[test]
fn the_buffer_spans_the_elements() {
    type Case = (fn(&mut Produced), (u64, usize, usize), [i64; 2]);
    let cases: [Case; 6] = [
        // As CuPy 14 writes a stride of -6.
        (
            |tensor| (tensor.strides[0], tensor.managed.dl_tensor.byte_offset) = ((1 << 62) - 6, 72),
            (0, 96, 72),
            [-6, 1],
        ),
        (|_| {}, (0, 96, 0), [6, 1]),
        (|tensor| tensor.managed.dl_tensor.strides = null_mut(), (0, 96, 0), [6, 1]),
        (|tensor| tensor.strides = [0, 2], (0, 44, 0), [0, 2]),
        (
            |tensor| (tensor.strides, tensor.managed.dl_tensor.byte_offset) = ([-6, 1], 80),
            (8, 96, 72),
            [-6, 1],
        ),
        (|tensor| tensor.managed.deleter = None, (0, 96, 0), [6, 1]),
    ];
    tidy(|| {
        let (stream, memory) = memory();
        for (change, span, strides) in cases {
            let produced = Produced::new(&memory);
            change(produced);
            let (buffer, layout) = produced.import(Some(&stream), None);
            assert_eq!((buffer.address() - memory.address(), buffer.size(), layout.byte_offset), span);
            assert_eq!((layout.shape, layout.strides), (vec![4, 6], strides.to_vec()));
            assert_eq!(produced.deletions(), 0);
            drop(buffer);
            flush();
            assert_eq!(produced.deletions(), u32::from(produced.managed.deleter.is_some()));
        }
    });
}

#[test]
fn a_bad_tensor_is_refused_and_deleted_once() {
    const INVALID: i32 = CUH_ERROR_INVALID_ARGUMENT;
    static PAGEABLE: [i32; 24] = [0; 24];
    type Case = (fn(&mut Produced), i32, &'static str);
    let cases: [Case; 17] = [
        (|tensor| tensor.managed.version.major = 2, CUH_ERROR_UNSUPPORTED, "version 2.99"),
        (|tensor| tensor.managed.version.major = 0, CUH_ERROR_UNSUPPORTED, "version 0.99"),
        (|tensor| tensor.managed.dl_tensor.device.device_type = 10, INVALID, "device type 10"),
        (|tensor| tensor.managed.dl_tensor.device.device_type = 1, INVALID, "its memory is on device 0"),
        (|tensor| tensor.managed.dl_tensor.device.device_type = 13, INVALID, "its memory is on device 0"),
        (|tensor| tensor.managed.dl_tensor.device.device_id = 63, 101, "no device 63"),
        (|tensor| tensor.managed.dl_tensor.data = PAGEABLE.as_ptr().cast_mut().cast(), INVALID, "pinned"),
        (|tensor| tensor.managed.dl_tensor.data = null_mut(), INVALID, "data is NULL"),
        (|tensor| tensor.managed.dl_tensor.ndim = -1, INVALID, "-1 dimensions"),
        (|tensor| tensor.managed.dl_tensor.ndim = 65, INVALID, "65 dimensions"),
        (|tensor| tensor.managed.dl_tensor.shape = null_mut(), INVALID, "shape of 2 dimension(s) is NULL"),
        (|tensor| tensor.managed.dl_tensor.dtype.lanes = 0, INVALID, "0 lane(s)"),
        (|tensor| tensor.managed.dl_tensor.byte_offset = u64::MAX, INVALID, "address space"),
        (|tensor| tensor.shape[1] = -6, INVALID, "negative"),
        (|tensor| tensor.shape = [1 << 40, 1 << 40], INVALID, "too many elements"),
        (|tensor| tensor.strides[0] = i64::MIN, INVALID, "overflow"),
        (|tensor| tensor.strides[0] = 1 << 50, INVALID, "reach beyond its memory"),
    ];
    tidy(|| {
        let (stream, memory) = memory();
        for (change, status, cause) in cases {
            let produced = Produced::new(&memory);
            change(produced);
            produced.assert_refused(null(), status, cause);
        }

        let released = into_c(stream).unwrap();
        c!(cuh_release(released));
        Produced::new(&memory).assert_refused(released.cast(), CUH_ERROR_INVALID_HANDLE, "handle");
        let produced = Produced::new(&memory);
        assert_eq!(try_c!(cuh_dlpack_import(&raw mut produced.managed, null(), null(), None, None)), INVALID);
        assert_eq!(produced.deletions(), 1);
        let mut out = MaybeUninit::uninit();
        assert_eq!(try_c!(cuh_dlpack_import(null_mut(), null(), null(), None, Some(&mut out))), INVALID);
    });
}

#[test]
fn another_device_is_refused() {
    simulated(|| {
        let (_stream, memory) = memory();
        let produced = Produced::new(&memory);
        produced.managed.dl_tensor.device.device_id = 1;
        produced.assert_refused(
            null(),
            CUH_ERROR_INVALID_ARGUMENT,
            "number 1, but its memory is on device 0",
        );
        let foreign = into_c(new_stream(&second_context())).unwrap();
        Produced::new(&memory).assert_refused(foreign.cast(), CUH_ERROR_WRONG_CONTEXT, "stream on device 1");
        c!(cuh_release(foreign));
    });
}

#[test]
fn the_deleter_waits_for_every_use_and_not_past_a_detach() {
    tidy(|| {
        let ((stream, memory), other, host) = (memory(), new_stream(&primary()), HostHandle::new().unwrap());
        other.wait_stream(&stream).unwrap();
        for user in [&stream, &other] {
            let produced = Produced::new(&memory);
            let (buffer, _) = produced.import(Some(&stream), Some(&host));
            let gate = Gate::close(user);
            buffer.fill(0, 96, 1, user).unwrap();
            drop(buffer);
            assert_release_waits();
            assert_eq!(produced.deletions(), 0);
            gate.open();
            flush();
            assert_eq!(produced.deletions(), 1);
        }

        let produced = Produced::new(&memory);
        let (buffer, _) = produced.import(None, Some(&host));
        host.detach(None).unwrap();
        drop(buffer);
        flush();
        assert_eq!(produced.deletions(), 0);
    });
}

#[test]
fn a_legacy_tensor_goes_there_and_back() {
    tidy(|| {
        let (stream, memory) = memory();
        for shape in [&[][..], &[0, 3], &[2, 16]] {
            let sent = Layout::row_major(INT32, shape).unwrap();
            let tensor = dlpack::export::<DLManagedTensor>(&memory, &sent, None, Some(&stream)).unwrap();
            let mut layout = MaybeUninit::uninit();
            let ptr = c_get!(cuh_dlpack_import_legacy(tensor.as_ptr(), null(), null(), Some(&mut layout), _));
            // SAFETY: the call succeeded.
            let layout = unsafe { layout.assume_init() };
            assert_eq!((&layout.shape[..layout.dimensions], layout.type_bits), (shape, 32));
            assert_eq!(
                (&layout.strides[..layout.dimensions], layout.flags),
                (&*sent.strides, CUH_TENSOR_STRIDED)
            );
            assert_eq!(c_get!(cuh_device_ptr_size(ptr, _)) as i64, 4 * shape.iter().product::<i64>());
            c!(cuh_release(ptr.cast()));
        }
    });
}
