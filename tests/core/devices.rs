//! Questions about devices and the driver.

use std::ffi::CStr;

use crate::support::*;

#[test]
fn answers_are_the_drivers_and_need_no_context() {
    isolated(|| {
        assert_eq!(driver_version().unwrap(), cu_get!(cuDriverGetVersion(_)));
        assert_eq!(device_count().unwrap(), cu_get!(cuDeviceGetCount(_)));
        for device in 0..device_count().unwrap() {
            let name: [u8; 256] = cu_get!(cuDeviceGetName(_, 256, device));
            assert_eq!(
                device_name(device).unwrap(),
                CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap()
            );
            let uuid: [u8; 16] = cu_get!(cuDeviceGetUuid_v2(_, device));
            assert_eq!(c_get!(cuh_device_uuid(device, _)).bytes, uuid);
            assert_eq!(device_total_memory(device).unwrap(), cu_get!(cuDeviceTotalMem_v2(_, device)));
            // Threads in a block, multiprocessors, and the compute capability.
            for attribute in [1, 16, 75, 76] {
                let value: i32 = cu_get!(cuDeviceGetAttribute(_, attribute, device));
                assert_eq!(device_attribute(device, attribute).unwrap(), value);
            }
            let is_active: i32 = cu_get!(cuDevicePrimaryCtxGetState(device, &mut 0u32, _));
            assert_eq!(is_active, 0);
        }
        assert_eq!(status_of(device_attribute(0, 100_000)), INVALID_VALUE);
    });
}

#[test]
fn text_is_cut_as_by_snprintf() {
    tidy(|| {
        let (name, mut text) = (device_name(0).unwrap(), [b'#'; 6]);
        c!(cuh_device_name(0, text.as_mut_ptr().cast(), 4, None));
        assert_eq!(text[..], [&name.as_bytes()[..3], b"\0##"].concat());
        assert_eq!(c_get!(cuh_device_name(0, null_mut(), 0, _)), name.len());
        assert_eq!(refused!(cuh_device_name(0, null_mut(), 4, _)), CUH_ERROR_INVALID_ARGUMENT);
    });
}
