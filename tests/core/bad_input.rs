//! Bad input gets a status and a message that names the call and the cause, and changes nothing.

use std::ffi::c_void;

use crate::support::*;

/// A live resource of each kind.
struct Scene {
    context: CHandle,
    stream: CHandle,
    event: CHandle,
    pool: CHandle,
    buffer: CHandle,
    library: CHandle,
    kernel: CHandle,
    resource: CHandle,
    owner: CHandle,
}

const SIZE: usize = 64;
const PATTERN: u8 = 0x5A;

/// Runs `body`, then asks the driver whether it has changed or leaked anything.
fn in_scene(body: impl FnOnce(&Scene)) {
    tidy(|| {
        let (context, pool, library) = (primary(), new_pool(), kernels::library());
        let stream = new_stream(&context);
        let buffer = DevicePtrHandle::alloc_from_pool(&pool, &stream, SIZE).unwrap();
        fill_raw(&buffer, PATTERN, &stream);
        let scene = Scene {
            context: CHandle::new(&context),
            stream: CHandle::new(&stream),
            event: CHandle::new(&new_event(&context)),
            pool: CHandle::new(&pool),
            buffer: CHandle::new(&buffer),
            library: CHandle::new(&library),
            // If a refused launch ran after all, the stream would fail.
            kernel: CHandle::new(&library.kernel(c"fault").unwrap()),
            resource: CHandle::new(&MemoryResourceHandle::for_pool(&pool).unwrap()),
            owner: CHandle::new(&Witness::new().0),
        };
        let state = || (live_count(None), pool_bytes_in_use(pool.raw()), context_stack(), capture_mode());
        let before = state();
        body(&scene);
        flush();
        assert_eq!(state(), before);
        assert_filled(&buffer, PATTERN, &stream);
        assert_eq!(buffer.deallocation_stream().unwrap(), Some(stream));
    });
}

/// Makes a call that must fail, and gives its message. Any output is marked `_`.
macro_rules! failure {
    ($name:ident($($arguments:tt)*)) => {{
        let status = failure!(@call $name($($arguments)*) $($arguments)*);
        let message = error_message(status);
        assert!(message.starts_with(concat!(stringify!($name), ": ")), "{}: {message}", stringify!($name));
        (status, message)
    }};
    (@call $name:ident $arguments:tt) => { try_c!($name $arguments) };
    (@call $name:ident $arguments:tt _ $($rest:tt)*) => { refused!($name $arguments) };
    (@call $name:ident $arguments:tt $next:tt $($rest:tt)*) => { failure!(@call $name $arguments $($rest)*) };
}

macro_rules! failures {
    ($($name:ident $arguments:tt),* $(,)?) => { vec![$(failure!($name $arguments)),*] };
}

#[track_caller]
fn assert_all(failures: Vec<(i32, String)>, expected: i32, cause: &str) {
    for (status, message) in failures {
        assert!(
            status == expected && message.contains(cause),
            "expected {expected} and {cause:?}: {message}"
        );
    }
}

extern "C" fn must_not_run(_: *mut c_void) {
    panic!("a refused call ran its callback");
}

extern "C" fn operation_that_must_not_run(_: *mut c_void) -> i32 {
    panic!("a refused call ran its operation");
}

/// Gives `bad` for each argument that needs a handle of one kind.
fn as_required_argument(scene: &Scene, bad: cuh_handle) -> Vec<(i32, String)> {
    let (stream, event, buffer) = (scene.stream.get(), scene.event.get(), scene.buffer.get());
    let (pool, kernel, operation) = (scene.pool.get(), scene.kernel.get(), operation_that_must_not_run);
    let (mut bytes, none) = ([0u8; 4], null_mut());
    let host = bytes.as_mut_ptr().cast();
    failures![
        cuh_context_raw(bad.cast(), _),
        cuh_context_device(bad.cast(), _),
        cuh_context_stream_priority_range(bad.cast(), None, _),
        cuh_context_synchronize(bad.cast()),
        cuh_context_invoke(bad.cast(), Some(operation), none),
        cuh_context_invoke_or_undo(bad.cast(), Some(operation), Some(operation), none, 0),
        cuh_stream_create(bad.cast(), 0, 0, _),
        cuh_stream_raw(bad.cast(), _),
        cuh_stream_context(bad.cast(), _),
        cuh_stream_device(bad.cast(), _),
        cuh_stream_priority(bad.cast(), _),
        cuh_stream_flags(bad.cast(), _),
        cuh_stream_query(bad.cast(), _),
        cuh_stream_synchronize(bad.cast()),
        cuh_stream_wait_event(bad.cast(), event),
        cuh_stream_wait_event(stream, bad.cast()),
        cuh_stream_wait_stream(bad.cast(), stream),
        cuh_stream_wait_stream(stream, bad.cast()),
        cuh_stream_hold(bad.cast(), scene.owner.get()),
        cuh_stream_launch_host_function(bad.cast(), null(), Some(must_not_run), none, null()),
        cuh_event_create(bad.cast(), 0, _),
        cuh_event_raw(bad.cast(), _),
        cuh_event_context(bad.cast(), _),
        cuh_event_record(bad.cast(), stream),
        cuh_event_record(event, bad.cast()),
        cuh_event_query(bad.cast(), _),
        cuh_event_synchronize(bad.cast()),
        cuh_event_elapsed_time(bad.cast(), event, _),
        cuh_event_elapsed_time(event, bad.cast(), _),
        cuh_pool_raw(bad.cast(), _),
        cuh_pool_get_attribute(bad.cast(), 1, _),
        cuh_pool_set_attribute(bad.cast(), 1, 1),
        cuh_pool_keep_memory(bad.cast()),
        cuh_pool_trim(bad.cast(), 0),
        cuh_pool_get_access(bad.cast(), 0, _),
        cuh_pool_set_access(bad.cast(), 0, CUH_ACCESS_READ_WRITE),
        cuh_device_ptr_alloc(bad.cast(), SIZE, _),
        cuh_device_ptr_alloc_from_pool(bad.cast(), stream, SIZE, _),
        cuh_device_ptr_alloc_from_pool(pool, bad.cast(), SIZE, _),
        cuh_device_ptr_alloc_sync(bad.cast(), null(), SIZE, _),
        cuh_device_ptr_alloc_pinned(bad.cast(), null(), SIZE, _),
        cuh_device_ptr_alloc_managed(bad.cast(), null(), SIZE, _),
        cuh_device_ptr_register_host(bad.cast(), null(), host, 4, 0, null(), _),
        cuh_device_ptr_view(bad.cast(), 0, 0, _),
        cuh_device_ptr_address(bad.cast(), _),
        cuh_device_ptr_size(bad.cast(), _),
        cuh_device_ptr_location(bad.cast(), None, _),
        cuh_device_ptr_deallocation_stream(bad.cast(), _),
        cuh_device_ptr_set_deallocation_stream(bad.cast(), stream, 0),
        cuh_device_ptr_release_on(bad.cast(), stream, 0),
        cuh_device_ptr_record_use(bad.cast(), stream),
        cuh_device_ptr_record_use(buffer, bad.cast()),
        cuh_device_ptr_fill(bad.cast(), 0, 4, 0, stream),
        cuh_device_ptr_fill(buffer, 0, 4, 0, bad.cast()),
        cuh_device_ptr_copy(bad.cast(), 0, buffer, 4, 4, stream),
        cuh_device_ptr_copy(buffer, 0, bad.cast(), 4, 4, stream),
        cuh_device_ptr_copy(buffer, 0, buffer, 4, 4, bad.cast()),
        cuh_device_ptr_write(bad.cast(), 0, host, 4, stream),
        cuh_device_ptr_write(buffer, 0, host, 4, bad.cast()),
        cuh_device_ptr_read(bad.cast(), 0, host, 4, stream),
        cuh_device_ptr_read(buffer, 0, host, 4, bad.cast()),
        cuh_library_raw(bad.cast(), _),
        cuh_library_kernel(bad.cast(), c"nop".as_ptr(), _),
        cuh_kernel_raw(bad.cast(), _),
        cuh_kernel_get_attribute(bad.cast(), 0, 0, _),
        cuh_kernel_set_attribute(bad.cast(), 0, 8, 0),
        cuh_kernel_launch(bad.cast(), stream, null(), null_mut(), null(), 0),
        cuh_kernel_launch(kernel, bad.cast(), null(), null_mut(), null(), 0),
        cuh_memory_resource_for_context(bad.cast(), CUH_MEMORY_DEVICE, _),
        cuh_memory_resource_for_pool(bad.cast(), _),
        cuh_memory_resource_location(bad.cast(), None, _),
        cuh_memory_resource_alloc(bad.cast(), null(), SIZE, _),
    ]
}

/// Gives `bad` for each argument that takes a handle of one kind, or NULL.
fn as_optional_argument(scene: &Scene, bad: cuh_handle) -> Vec<(i32, String)> {
    let context = scene.context.get();
    failures![
        cuh_context_set_current(bad.cast(), _),
        cuh_owner_create(bad.cast(), Some(must_not_run), null_mut(), _),
        cuh_stream_legacy(bad.cast(), _),
        cuh_stream_per_thread(bad.cast(), _),
        cuh_device_ptr_alloc_sync(context, bad.cast(), SIZE, _),
        cuh_device_ptr_alloc_pinned(context, bad.cast(), SIZE, _),
        cuh_device_ptr_alloc_managed(context, bad.cast(), SIZE, _),
        cuh_memory_resource_alloc(scene.resource.get(), bad.cast(), SIZE, _),
    ]
}

/// Gives `bad` for each argument that takes a handle of any kind.
fn as_any_handle(scene: &Scene, bad: cuh_handle) -> Vec<(i32, String)> {
    let (context, stream) = (scene.context.get(), scene.stream.get());
    failures![
        cuh_retain(bad),
        cuh_release(bad),
        cuh_release_deferred(bad),
        cuh_handle_kind(bad, _),
        cuh_handle_set_label(bad, c"label".as_ptr()),
        cuh_stream_hold(stream, bad),
        cuh_stream_launch_host_function(stream, null(), Some(must_not_run), null_mut(), bad),
        cuh_context_borrow(c_get!(cuh_context_raw(context, _)), bad, _),
        cuh_stream_borrow(c_get!(cuh_stream_raw(stream, _)), bad, _),
        cuh_event_borrow(context, c_get!(cuh_event_raw(scene.event.get(), _)), bad, _),
        cuh_pool_borrow(0, c_get!(cuh_pool_raw(scene.pool.get(), _)), 0, bad, _),
        cuh_library_borrow(c_get!(cuh_library_raw(scene.library.get(), _)), bad, _),
        cuh_kernel_borrow(c_get!(cuh_kernel_raw(scene.kernel.get(), _)), bad, _),
        cuh_device_ptr_borrow(c_get!(cuh_device_ptr_address(scene.buffer.get(), _)), SIZE, bad, _),
    ]
}

#[test]
fn null_released_garbage_and_wrong_kind_handles() {
    in_scene(|scene| {
        assert_all(as_required_argument(scene, null()), CUH_ERROR_INVALID_HANDLE, "NULL");
        assert_all(as_required_argument(scene, scene.owner.get()), CUH_ERROR_WRONG_KIND, "owner handle");
        assert_all(as_optional_argument(scene, scene.owner.get()), CUH_ERROR_WRONG_KIND, "owner handle");

        let released = CHandle::new(&new_stream(&primary())).get();
        flush();
        let raw_stream = c_get!(cuh_stream_raw(scene.stream.get(), _));
        for (bad, cause) in [
            (released, "already released"),
            (raw_stream.cast_const().cast(), "not a handle"),
            (std::ptr::without_provenance(1), "is closed"),
            (std::ptr::without_provenance(2), "not a handle"),
            (std::ptr::without_provenance(usize::MAX), "not a handle"),
        ] {
            for calls in [as_required_argument, as_optional_argument, as_any_handle] {
                assert_all(calls(scene, bad), CUH_ERROR_INVALID_HANDLE, cause);
            }
        }
    });
}

#[test]
fn null_pointers() {
    in_scene(|scene| {
        let (context, stream, buffer) = (scene.context.get(), scene.stream.get(), scene.buffer.get());
        let failures = failures![
            cuh_device_count(None),
            cuh_context_primary(0, None),
            cuh_stream_create(context, 0, 0, None),
            cuh_event_create(context, 0, None),
            cuh_pool_create(0, null(), None),
            cuh_device_ptr_alloc(stream, SIZE, None),
            cuh_device_ptr_alloc_from_pool(scene.pool.get(), stream, SIZE, None),
            cuh_device_ptr_alloc_sync(context, null(), SIZE, None),
            cuh_owner_create(null(), Some(must_not_run), null_mut(), None),
            cuh_owner_create(null(), None, null_mut(), _),
            cuh_context_invoke(context, None, null_mut()),
            cuh_context_invoke_or_undo(context, Some(operation_that_must_not_run), None, null_mut(), 0),
            cuh_stream_launch_host_function(stream, null(), None, null_mut(), null()),
            cuh_context_borrow(null_mut(), null(), _),
            cuh_event_borrow(context, null_mut(), null(), _),
            cuh_pool_borrow(0, null_mut(), 0, null(), _),
            cuh_library_borrow(null_mut(), null(), _),
            cuh_kernel_borrow(null_mut(), null(), _),
            cuh_device_ptr_write(buffer, 0, null(), 4, stream),
            cuh_device_ptr_read(buffer, 0, null_mut(), 4, stream),
            cuh_library_load(null(), 4, null_mut(), 0, _),
            cuh_library_load_file(null(), null_mut(), 0, _),
            cuh_library_kernel(scene.library.get(), null(), _),
            cuh_memory_resource_for_allocator(context, null(), _),
        ];
        assert_all(failures, CUH_ERROR_INVALID_ARGUMENT, "NULL");
    });
}

#[test]
fn bad_devices() {
    in_scene(|scene| {
        let pool = scene.pool.get();
        for device in [-1, i32::MIN, device_count().unwrap(), 256, i32::MAX] {
            let failures = failures![
                cuh_context_primary(device, _),
                cuh_device_name(device, null_mut(), 0, _),
                cuh_device_uuid(device, _),
                cuh_device_get_attribute(device, 1, _),
                cuh_device_total_memory(device, _),
                cuh_pool_create(device, null(), _),
                cuh_pool_default(device, _),
                cuh_pool_current(device, _),
                cuh_pool_library(device, _),
                cuh_pool_borrow(device, c_get!(cuh_pool_raw(pool, _)), 0, null(), _),
                cuh_pool_get_access(pool, device, _),
                cuh_pool_set_access(pool, device, CUH_ACCESS_READ_WRITE),
                cuh_kernel_get_attribute(scene.kernel.get(), device, 0, _),
                cuh_cache_statistics(device, None, None, _),
                cuh_cache_trim(device),
            ];
            assert_all(failures, INVALID_DEVICE, &format!("no device {device}"));
        }
    });
}

#[test]
fn ranges_that_are_out_of_bounds_or_overflow() {
    in_scene(|scene| {
        let (stream, buffer, mut bytes) = (scene.stream.get(), scene.buffer.get(), [0u8; 2 * SIZE]);
        let (host, large) =
            (bytes.as_mut_ptr().cast(), CHandle::new(&alloc(&new_stream(&primary()), 2 * SIZE)));
        for (offset, size) in
            [(0, SIZE + 1), (SIZE, 1), (SIZE + 1, 0), (usize::MAX, 2), (2, usize::MAX), (1 << 32, 1)]
        {
            let failures = failures![
                cuh_device_ptr_view(buffer, offset, size, _),
                cuh_device_ptr_fill(buffer, offset, size, 0, stream),
                cuh_device_ptr_copy(buffer, offset, large.get(), 0, size, stream),
                cuh_device_ptr_copy(large.get(), 0, buffer, offset, size, stream),
                cuh_device_ptr_write(buffer, offset, host, size, stream),
                cuh_device_ptr_read(buffer, offset, host, size, stream),
            ];
            assert_all(failures, CUH_ERROR_INVALID_ARGUMENT, &size.to_string());
        }
        assert_eq!(bytes, [0; 2 * SIZE]);
        assert_all(
            failures![cuh_device_ptr_copy(buffer, 0, buffer, 3, 4, stream)],
            CUH_ERROR_INVALID_ARGUMENT,
            "overlap",
        );
        let failures = failures![
            cuh_device_ptr_borrow(u64::MAX, 2, null(), _),
            cuh_device_ptr_borrow(0, 1, null(), _),
            cuh_device_ptr_register_host(scene.context.get(), null(), host, usize::MAX, 0, null(), _),
        ];
        assert_all(failures, CUH_ERROR_INVALID_ARGUMENT, "no valid range");
    });
}

#[test]
fn sizes_that_no_device_has() {
    in_scene(|scene| {
        let stream = scene.stream.get();
        for size in [1 << 60, usize::MAX - 255, usize::MAX] {
            let failures = failures![
                cuh_device_ptr_alloc(stream, size, _),
                cuh_device_ptr_alloc_from_pool(scene.pool.get(), stream, size, _),
                cuh_device_ptr_alloc_sync(scene.context.get(), null(), size, _),
            ];
            assert_all(failures, OUT_OF_MEMORY, "OUT_OF_MEMORY");
        }
    });
}

#[test]
fn unknown_flags_and_kinds() {
    in_scene(|scene| {
        let (context, operation, mut byte) = (scene.context.get(), operation_that_must_not_run, 0u8);
        let (flags, host) = (1 << 30, (&raw mut byte).cast());
        let options = cuh_pool_options { struct_size: size_of::<cuh_pool_options>(), flags, max_size: 0 };
        let failures = failures![
            cuh_stream_create(context, flags, 0, _),
            cuh_event_create(context, flags, _),
            cuh_pool_create(0, &options, _),
            cuh_pool_borrow(0, c_get!(cuh_pool_raw(scene.pool.get(), _)), flags, null(), _),
            cuh_pool_set_access(scene.pool.get(), 0, 2),
            cuh_context_invoke_or_undo(context, Some(operation), Some(operation), null_mut(), flags),
            cuh_device_ptr_register_host(context, null(), host, 1, flags, null(), _),
            cuh_memory_resource_for_device(0, 99, _),
            cuh_memory_resource_for_context(context, -1, _),
            cuh_stream_begin_capture(scene.stream.get(), 3),
            cuh_live_count(-1, _),
        ];
        assert_all(failures, CUH_ERROR_INVALID_ARGUMENT, "unknown");
    });
}

#[test]
fn an_options_struct_may_be_older_or_newer_but_not_nonsense() {
    #[repr(C)]
    struct Newer(cuh_pool_options, u64);
    in_scene(|_| {
        let options = |struct_size| cuh_pool_options { struct_size, flags: u32::MAX, max_size: 0 };
        // An older caller's struct ends before the flags, which are then not read.
        release(c_get!(cuh_pool_create(0, &options(size_of::<usize>()), _)));
        for struct_size in [0, 3, usize::MAX] {
            assert_all(
                failures![cuh_pool_create(0, &options(struct_size), _)],
                CUH_ERROR_INVALID_ARGUMENT,
                "struct_size",
            );
        }
        let newer = |added| Newer(cuh_pool_options { flags: 0, ..options(size_of::<Newer>()) }, added);
        let (unset, set) = (newer(0), newer(1));
        release(c_get!(cuh_pool_create(0, (&raw const unset).cast(), _)));
        assert_all(failures![cuh_pool_create(0, (&raw const set).cast(), _)], CUH_ERROR_UNSUPPORTED, "field");
    });
}
