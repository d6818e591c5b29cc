//! What Windows does differently. `tests/windows` has the last stage of exit, which takes a second DLL.

use std::mem::MaybeUninit;

use cuhandle::ffi::*;
use cuhandle::{
    DevicePtrHandle, EventFlags, EventHandle, HostHandle, IpcDescriptor, PhysicalMemoryHandle,
    PhysicalMemoryOptions, PoolHandle, PoolOptions, Status,
};

use crate::common::*;
use crate::process::{call, open_shared_library};
use crate::support::*;

/// Stands in for the tests that cannot be compiled here, so that they count as skipped.
macro_rules! skipped {
    ($($test:ident needs $what:literal;)*) => {$(
        #[test]
        fn $test() {
            skip($what);
        }
    )*};
}

skipped! {
    a_child_can_use_the_library_if_its_parent_never_loaded_the_driver needs "fork";
    a_child_forked_while_other_threads_are_inside_the_library_can_release needs "fork";
    every_row_in_a_forked_child needs "fork";
    exit_from_a_signal_handler_ends_the_process needs "signals";
    our_threads_block_every_signal_but_faults_and_leave_the_callers_mask_alone needs "signals";
    a_thread_that_is_cancelled_inside_a_call_finishes_that needs "pthread_cancel";
    tokens_come_back_in_order_and_the_descriptor_says_so needs "file descriptors";
    the_rows_of_shareable_and_imported_resources needs "file descriptors";
}

fn shareable_event() -> EventHandle {
    EventHandle::create(&primary(), EventFlags::INTERPROCESS | EventFlags::DISABLE_TIMING).unwrap()
}

#[test]
fn what_needs_a_file_descriptor_is_unsupported() {
    isolated(|| {
        let (mut for_pool, mut for_memory) = (PoolOptions::default(), PhysicalMemoryOptions::default());
        (for_pool.shareable, for_memory.shareable) = (true, true);
        let (stream, pool) = (new_stream(&primary()), new_pool());
        let creations = [
            PoolHandle::create(0, &for_pool).map(drop),
            PhysicalMemoryHandle::create(0, 1, &for_memory).map(drop),
            DevicePtrHandle::alloc_virtual(&stream, 1, 0, &for_memory).map(drop),
        ];
        assert_eq!(creations.map(|call| call.unwrap_err().status()), [Status::UNSUPPORTED; 3]);

        let references = [
            Reference::new(HostHandle::new().unwrap()),
            Reference::new(DevicePtrHandle::alloc_from_pool(&pool, &stream, 1).unwrap()),
            Reference::new(PhysicalMemoryHandle::create(0, 1, &Default::default()).unwrap()),
            Reference::new(pool),
            Reference::new(stream),
        ];
        let [host, buffer, memory, pool, stream] = references.each_ref().map(Reference::value);
        let bytes = shareable_event().export().unwrap().to_bytes();
        let (bytes, size, mut fd) = (bytes.as_ptr().cast(), bytes.len(), MaybeUninit::new(0));
        let statuses = [
            try_c!(cuh_host_fd(host.cast(), Some(&mut MaybeUninit::uninit()))),
            try_c!(cuh_pool_export(pool.cast(), Some(&mut MaybeUninit::uninit()), Some(&mut fd))),
            try_c!(cuh_physical_memory_export(
                memory.cast(),
                Some(&mut MaybeUninit::uninit()),
                Some(&mut fd)
            )),
            try_c!(cuh_device_ptr_export(buffer.cast(), Some(&mut MaybeUninit::uninit()))),
            try_c!(cuh_pool_import(bytes, size, 0, Some(&mut MaybeUninit::uninit()))),
            try_c!(cuh_physical_memory_import(bytes, size, 0, Some(&mut MaybeUninit::uninit()))),
            try_c!(cuh_device_ptr_import(
                pool.cast(),
                stream.cast(),
                bytes,
                size,
                Some(&mut MaybeUninit::uninit())
            )),
        ];
        assert_eq!(statuses, [CUH_ERROR_UNSUPPORTED; 7]);
        assert!(error_message(CUH_ERROR_UNSUPPORTED).contains("file descriptor"));
        // SAFETY: it was initialized.
        assert_eq!(unsafe { fd.assume_init() }, -1);
        references.into_iter().for_each(Reference::release);
    });
}

#[test]
fn tokens_come_back_in_order_with_no_descriptor() {
    tidy(|| {
        let (host, mut taken) = (HostHandle::new().unwrap(), [1; 4]);
        drop([0, u64::MAX, 5].map(|token| host.token_owner(token).unwrap()));
        assert_eq!((host.poll(&mut taken).unwrap(), taken), (3, [0, u64::MAX, 5, 1]));
    });
}

#[test]
fn an_event_needs_no_file_descriptor_to_reach_another_process() {
    const VARIABLE: &str = "CUHANDLE_TEST_DESCRIPTOR";
    isolated(|| {
        if let Ok(text) = std::env::var(VARIABLE) {
            let bytes: Vec<u8> = text.split(' ').map(|byte| byte.parse().unwrap()).collect();
            let descriptor = IpcDescriptor::from_bytes(&bytes);
            let event = EventHandle::import(&primary(), &descriptor.unwrap()).unwrap();
            return println!("done: {}", event.query().unwrap());
        }
        let (event, stream) = (shareable_event(), new_stream(&primary()));
        let text = event.export().unwrap().to_bytes().map(|byte| byte.to_string()).join(" ");
        let assert_importer_sees = |expected| {
            let ended =
                this_binary().args(std::env::args_os().skip(1)).env(VARIABLE, &text).output().unwrap();
            assert!(
                ended.status.success() && String::from_utf8_lossy(&ended.stdout).contains(expected),
                "{ended:?}"
            );
        };
        let gate = Gate::close(&stream);
        event.record(&stream).unwrap();
        assert_importer_sees("done: false");
        gate.open();
        stream.synchronize().unwrap();
        assert_importer_sees("done: true");
    });
}

#[test]
fn the_dll_takes_part_in_the_programs_exit_handlers() {
    static RELEASE: std::sync::OnceLock<(extern "C" fn(usize) -> i32, usize)> = std::sync::OnceLock::new();
    extern "C" fn destroy_static_object() {
        RELEASE.get().inspect(|(release, handle)| assert_eq!(release(*handle), CUH_OK));
    }
    let body = || {
        let (library, mut in_static_object, mut leaked) = (open_shared_library(), 0usize, 0usize);
        // SAFETY: the handler is a plain function.
        assert_eq!(unsafe { libc::atexit(destroy_static_object) }, 0);
        call!(library.cuh_host_create(&raw mut in_static_object));
        call!(library.cuh_host_create(&raw mut leaked));
        // SAFETY: it has this signature, and closing the library does not unload it.
        RELEASE.set((*unsafe { library.get(b"cuh_release") }.unwrap(), in_static_object)).unwrap();
    };
    Process::new().env("CUHANDLE_LEAKS", "1").inspect(body, |ended| {
        assert!(
            ended.status.success() && ended.stderr.starts_with("cuhandle: leaked at exit: 1 alive"),
            "{ended:#?}"
        );
        assert_eq!(ended.stderr.matches("leaked at exit").count(), 1, "{ended:#?}");
    });
}
