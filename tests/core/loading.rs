//! Finding the driver, and saying what is wrong with it.

use std::ffi::c_char;

use crate::support::*;

const NO_DEVICE: i32 = 100;

/// Every way in must give the same answer, and keep giving it.
fn assert_unusable(process: Process, status: i32, cause: &str) {
    process.run_unchecked(|| {
        let resource = CHandle::new(&MemoryResourceHandle::for_device(0, MemoryKind::Device).unwrap());
        let calls: [&dyn Fn() -> i32; 6] = [
            &|| refused!(cuh_device_count(_)),
            &|| refused!(cuh_context_primary(0, _)),
            &|| refused!(cuh_context_current(_)),
            &|| refused!(cuh_pool_create(0, null(), _)),
            &|| {
                refused!(cuh_library_load(kernels::PTX.as_ptr().cast(), kernels::PTX.len(), null_mut(), 0, _))
            },
            &|| refused!(cuh_memory_resource_alloc(resource.get(), null(), 64, _)),
        ];
        for call in calls {
            assert_eq!(call(), status);
            assert!(error_message(status).contains(cause), "{}", error_message(status));
        }
        let (owner, witness) = Witness::new();
        drop((owner, resource));
        witness.assert_gone();
        checks::assert_no_live_handle();
    });
}

#[test]
fn a_missing_driver_is_named_and_nothing_stands_in_for_it() {
    let missing = Process::new().env("CUHANDLE_DRIVER", "/no/such/libcuda.so.1");
    assert_unusable(missing, CUH_ERROR_NO_DRIVER, "/no/such/libcuda.so.1 cannot be loaded");
    assert_unusable(
        Process::new().env("CUHANDLE_DRIVER", platform::SYSTEM_LIBRARY),
        CUH_ERROR_NO_DRIVER,
        "is not a CUDA driver",
    );
}

#[test]
fn a_stub_an_old_driver_and_a_lack_of_devices_are_told_apart() {
    let simulator = |setting, value| Process::new().simulator_only().env(setting, value);
    assert_unusable(simulator("CUHSIM_STUB", "1"), CUH_ERROR_NO_DRIVER, "stub");
    assert_unusable(simulator("CUHSIM_DRIVER_VERSION", "11080"), CUH_ERROR_NO_DRIVER, "supports CUDA 11.8");
    assert_unusable(simulator("CUHSIM_DEVICES", "0"), NO_DEVICE, "CUDA_ERROR_NO_DEVICE");
}

#[test]
fn a_hidden_gpu_is_no_device() {
    if is_simulator() {
        return skip("a GPU");
    }
    let hidden = Process::new().env("CUDA_VISIBLE_DEVICES", "").without_env("CUHANDLE_REQUIRE_GPU");
    assert_unusable(hidden, NO_DEVICE, "CUDA_ERROR_NO_DEVICE");
}

#[test]
fn a_failure_to_initialize_is_not_remembered() {
    simulated(|| {
        sim::fail_next("cuInit", INJECTED);
        assert_eq!(status_of(device_count()), INJECTED);
        assert_eq!(device_count().unwrap(), 2);
    });
}

#[test]
fn the_oldest_supported_driver_does_real_work() {
    Process::new().simulator_only().env("CUHSIM_DRIVER_VERSION", "12000").run(|| {
        let context = primary();
        let (stream, other) = (new_stream(&context), borrow_stream(create_raw_stream(&context)));
        let buffer = alloc(&stream, 4);
        buffer.fill(0, 4, 0, &stream).unwrap();
        other.wait_stream(&stream).unwrap();
        kernels::add_one(&kernels::kernel(c"add_one"), &buffer, &other).unwrap();
        assert_eq!(contents(&buffer, &other), [1, 0, 0, 0]);
        checks::leave_until_exit("stream");
    });
}

#[test]
fn a_missing_entry_point_fails_only_its_calls_and_names_its_version() {
    Process::new().simulator_only().env("CUHSIM_HIDE", "cuMemPoolTrimTo").run(|| {
        let (pool, stream) = (new_pool(), new_stream(&primary()));
        let error = pool.trim(0).unwrap_err();
        assert_eq!(error.status(), Status::UNSUPPORTED);
        assert!(error.to_string().contains("cuMemPoolTrimTo, which came with CUDA 11.2"), "{error}");
        assert_eq!(capture_mode(), CAPTURE_GLOBAL);
        DevicePtrHandle::alloc_from_pool(&pool, &stream, 64).unwrap();
    });
}

#[test]
fn opening_the_shared_library_loads_no_driver_and_starts_no_thread() {
    Process::new().run_unchecked(|| {
        let (has_driver, threads) = (has_loaded_a_driver, || platform::thread_names().len());
        let (file, before) = (library_file(), threads());
        // SAFETY: it is this project's library, and these are the header's signatures.
        unsafe {
            let library = libloading::Library::new(&file).unwrap();
            library.get::<extern "C" fn(i32) -> *const c_char>(b"cuh_status_name").unwrap()(0);
            assert_eq!((has_driver(), threads()), (false, before));
            assert_eq!(
                library.get::<extern "C" fn(&mut i32) -> i32>(b"cuh_device_count").unwrap()(&mut 0),
                CUH_OK
            );
            assert!(has_driver());
        }
        assert!(
            platform::is_loaded(file.file_name().unwrap().to_str().unwrap()),
            "closing it must not unmap it"
        );
    });
}
