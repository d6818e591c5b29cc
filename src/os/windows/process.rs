//! Exit, which has two stages here. `exit` runs the handlers of the program's C runtime, as on Linux. Then
//! `ExitProcess` kills every other thread, wherever it is, and only after that runs each DLL's own handlers. A
//! program may also skip the first stage.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExA, GetProcAddress,
};

use crate::os::process::finalize;

// It is documented, but `windows-sys` lacks it.
#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

/// Whether the second stage has begun. No handler could tell us in time: those of a DLL that uses us run first.
#[inline]
pub(crate) fn has_killed_other_threads() -> bool {
    RtlDllShutdownInProgress() != 0
}

/// There is no fork.
pub(crate) fn in_forked_child(_: extern "C" fn()) {}

/// There is no setuid.
pub(crate) fn is_privileged() -> bool {
    false
}

/// The handler of a signal from outside gets a thread of its own, and so interrupts no `malloc`.
pub(crate) fn wait_for_malloc() {}

/// The shared C runtimes, each with its function that adds to the handlers which `exit` runs.
const RUNTIMES: [(&CStr, &CStr); 2] = [(c"ucrtbase.dll", c"_crt_atexit"), (c"msvcrt.dll", c"atexit")];

/// A DLL's own `atexit` is for the second stage, so this also tells every runtime that the program may be using.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    type Register = unsafe extern "C" fn(extern "C" fn()) -> c_int;
    let shared = RUNTIMES.into_iter().filter_map(|(runtime, function)| {
        let mut module: HMODULE = null_mut();
        // SAFETY: the names end in NUL, and the function has that signature. Pinned, the runtime stays loaded.
        unsafe {
            (GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN, runtime.as_ptr().cast(), &mut module) != 0)
                .then(|| GetProcAddress(module, function.as_ptr().cast()))?
                .map(|found| std::mem::transmute::<unsafe extern "system" fn() -> isize, Register>(found))
        }
    });
    for register in shared.chain([libc::atexit as Register]) {
        // SAFETY: an `extern "C"` function does not unwind, and our code is never unloaded.
        unsafe { register(handler) };
    }
}

/// Runs when our code is loaded, before the static constructors of whatever links it, which are in `.CRT$XCU`.
#[used]
#[unsafe(link_section = ".CRT$XCT")]
pub(crate) static LOADER_HOOK: extern "C" fn() = at_load;

extern "C" fn at_load() {
    // Our threads and the driver's callbacks run this code until exit, so `FreeLibrary` must not unmap it.
    let flags = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    // SAFETY: with these flags the name is an address in a module, and is not read.
    unsafe { GetModuleHandleExA(flags, at_load as *const u8, &mut null_mut()) };
    // The first handler to be registered is the last to run.
    at_exit(finalize);
}
