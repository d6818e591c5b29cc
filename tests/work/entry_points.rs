//! The driver's entry points, by name.

use cuhandle::ffi::CUH_CUDA_ERROR_NOT_FOUND;
use cuhandle::{Status, device_count, driver_proc_address, driver_version};

use crate::common::*;

#[test]
fn an_entry_point_is_the_loaded_drivers() {
    tidy(|| {
        let address = driver_proc_address(c"cuDeviceGetCount", 2000).unwrap();
        // SAFETY: that is its signature.
        let (get_count, mut count) = (
            unsafe { std::mem::transmute::<std::ptr::NonNull<_>, extern "C" fn(&mut i32) -> i32>(address) },
            0,
        );
        assert_eq!((get_count(&mut count), count), (0, device_count().unwrap()));
        assert_ne!(
            driver_proc_address(c"cuCtxCreate", 3020).unwrap(),
            driver_proc_address(c"cuCtxCreate", 11040).unwrap()
        );
    });
}

#[test]
fn one_that_the_driver_lacks_is_named() {
    tidy(|| {
        for (name, version) in [(c"cuNoSuchCall", 12000), (c"cuLibraryUnload", 11000)] {
            let error = driver_proc_address(name, version).unwrap_err();
            assert_eq!(error.status().code(), CUH_CUDA_ERROR_NOT_FOUND, "{error}");
            assert!(error.to_string().contains(name.to_str().unwrap()));
        }
        let too_new = driver_proc_address(c"cuInit", driver_version().unwrap() + 10);
        assert_eq!(too_new.unwrap_err().status(), Status::UNSUPPORTED);
    });
}
