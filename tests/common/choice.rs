//! Which driver the tests run on: `CUHANDLE_DRIVER`, else the real one if it sees a GPU, else the simulator.
//! With `CUHANDLE_REQUIRE_GPU=1`, anything but a GPU fails.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libloading::{Library, library_filename};

use super::platform::{self, REAL_DRIVER};

static FILE: LazyLock<PathBuf> = LazyLock::new(|| match std::env::var_os("CUHANDLE_DRIVER") {
    Some(file) if !file.is_empty() => file.into(),
    _ if gpu_is_required() || sees_a_device(REAL_DRIVER) => REAL_DRIVER.into(),
    _ => simulator_file(),
});

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: it is the driver that the library under test loads too.
    unsafe { Library::new(&*FILE) }.unwrap_or_else(|error| panic!("there is no driver to test on: {error}"))
});

/// The file of the chosen driver.
pub fn driver_file() -> &'static Path {
    static CHECKED: LazyLock<()> = LazyLock::new(|| {
        let is_gpu = || sees_a_device(&*FILE) && !is_simulator();
        assert!(!gpu_is_required() || is_gpu(), "a GPU is required, and {} offers none", FILE.display());
    });
    LazyLock::force(&CHECKED);
    &FILE
}

/// The simulator that Cargo builds beside the test binaries.
pub fn simulator_file() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(library_filename("cuhandle_sim"))
}

/// The shared library, which is there too.
pub fn library_file() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(library_filename("cuhandle"))
}

/// Whether this process has either driver. Asking loads none.
pub fn has_loaded_a_driver() -> bool {
    let files = [REAL_DRIVER.trim_end_matches(".1").into(), library_filename("cuhandle_sim")];
    files.iter().any(|file| platform::is_loaded(file.to_str().unwrap()))
}

pub fn is_simulator() -> bool {
    find("cuhsim_violation_count").is_some()
}

/// A function of the chosen driver. This loads the driver, but does not initialize it.
pub fn find(name: &str) -> Option<unsafe extern "C" fn()> {
    // SAFETY: the library is never closed, and a caller must cast the function to call it.
    unsafe { LIBRARY.get(name.as_bytes()) }.ok().map(|symbol| *symbol)
}

fn gpu_is_required() -> bool {
    std::env::var_os("CUHANDLE_REQUIRE_GPU").is_some_and(|value| value == "1")
}

/// `cuInit` fails if there is no device.
fn sees_a_device(file: impl AsRef<std::ffi::OsStr>) -> bool {
    // SAFETY: it is a CUDA driver, which has this function. It is never closed, as it may start threads.
    unsafe {
        let Ok(library) = Library::new(file).map(std::mem::ManuallyDrop::new) else { return false };
        library.get::<unsafe extern "C" fn(u32) -> i32>(b"cuInit").is_ok_and(|init| init(0) == 0)
    }
}
