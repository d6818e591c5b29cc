//! Devices and the driver.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::boundary::{entry, returning, returning_text, set, string, zeroed};
use super::cuh_status;

/// The CUDA version that the driver supports, as 1000 * major + 10 * minor. Like every call that needs the
/// driver, it loads `libcuda.so.1` or `nvcuda.dll`, or the file that CUHANDLE_DRIVER names, on first use.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_NO_DRIVER if it is missing, a stub or too old. CUDA_ERROR_NO_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_driver_version(out: Option<&mut MaybeUninit<i32>>) -> cuh_status {
    returning("cuh_driver_version", out, crate::driver_version)
}

/// The file that the driver was loaded from. The text is copied as by snprintf, and `out_length` gets its
/// whole length.
///
/// Optional: `buffer` if `size` is 0, `out_length`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_driver_path(
    buffer: *mut c_char,
    size: usize,
    out_length: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    // SAFETY: the caller's buffer has that size.
    unsafe {
        returning_text("cuh_driver_path", (buffer, size, out_length), || {
            Ok(crate::driver_path()?.into_os_string().into_encoded_bytes())
        })
    }
}

/// Any entry point of the driver in use, so that a binding needs no loader of its own. `name` has no suffix
/// such as _v2, and the signature is the one that it had in CUDA `version`, given as 1000 * major + 10 * minor.
/// Call it inside cuh_context_invoke if it needs a context, or inside cuh_stream_submit if it queues work.
///
/// Owns: nothing: the address is valid until exit.
/// Waits: no.
/// Fails: CUDA_ERROR_NOT_FOUND. CUH_ERROR_UNSUPPORTED if the driver is older than `version`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_driver_proc_address(
    name: *const c_char,
    version: i32,
    out: Option<&mut MaybeUninit<*mut c_void>>,
) -> cuh_status {
    returning("cuh_driver_proc_address", out, || {
        // SAFETY: the caller's promise.
        Ok(crate::driver_proc_address(unsafe { string(name, "the name") }?, version)?.as_ptr())
    })
}

/// How many devices there are. They are numbered from 0.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_NO_DEVICE if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_count(out: Option<&mut MaybeUninit<i32>>) -> cuh_status {
    returning("cuh_device_count", out, crate::device_count)
}

/// The device's product name. The text is copied as by snprintf, and `out_length` gets its whole length.
///
/// Optional: `buffer` if `size` is 0, `out_length`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_device_name(
    device: i32,
    buffer: *mut c_char,
    size: usize,
    out_length: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    // SAFETY: the caller's buffer has that size.
    unsafe { returning_text("cuh_device_name", (buffer, size, out_length), || crate::device_name(device)) }
}

/// A device's UUID, which unlike its number is the same in every process.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct cuh_uuid {
    /// As in the driver's CUuuid.
    pub bytes: [u8; 16],
}

/// The device's UUID.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_uuid(device: i32, out: Option<&mut MaybeUninit<cuh_uuid>>) -> cuh_status {
    returning("cuh_device_uuid", out, || Ok(cuh_uuid { bytes: crate::device_uuid(device)? }))
}

/// One of the driver's CU_DEVICE_ATTRIBUTE_ values.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUDA_ERROR_INVALID_VALUE for an unknown attribute.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_get_attribute(
    device: i32,
    attribute: i32,
    out: Option<&mut MaybeUninit<i32>>,
) -> cuh_status {
    returning("cuh_device_get_attribute", out, || crate::device_attribute(device, attribute))
}

/// How many bytes of memory the device has.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_total_memory(device: i32, out: Option<&mut MaybeUninit<usize>>) -> cuh_status {
    returning("cuh_device_total_memory", out, || crate::device_total_memory(device))
}

/// The bytes in buffers that the library owns on `device`, or with -1 in host memory: those that a handle
/// or a graph holds, and those whose release has gone to the background. It is cheap and calls no driver,
/// so a garbage collector can ask often.
///
/// Optional: `out_live`, `out_awaiting_release`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE for a number that no device can have.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_memory_usage(
    device: i32,
    out_live: Option<&mut MaybeUninit<u64>>,
    out_awaiting_release: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    let (out_live, out_awaiting_release) = (zeroed(out_live), zeroed(out_awaiting_release));
    entry("cuh_device_memory_usage", || {
        let usage = crate::memory_usage(device)?;
        set(out_live, usage.live);
        set(out_awaiting_release, usage.awaiting_release);
        Ok(())
    })
}
