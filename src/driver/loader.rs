//! Opens the driver on first use and resolves every entry point.

use std::ffi::{CStr, CString, OsString, c_char, c_void};
use std::path::PathBuf;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, Once, OnceLock, PoisonError};

use libloading::Library;

use super::api::{self, CUDA_ERROR_NOT_FOUND, CUDA_ERROR_STUB_LIBRARY};
use crate::os::threads::Uncancellable;
use crate::os::{files, process};
use crate::{Error, Result, Status};

const OLDEST_VERSION: i32 = 12000;

static LOADED: OnceLock<Driver> = OnceLock::new();

/// The driver in use.
pub(crate) struct Driver {
    pub path: PathBuf,
    pub version: i32,
    get_proc_address: GetProcAddress,
}

impl Driver {
    /// The entry point `name`, with the signature that it had in CUDA `version`.
    pub fn proc_address(&self, name: &CStr, version: i32) -> Result<NonNull<c_void>> {
        if version > self.version {
            let (have, need) = (dotted(self.version), dotted(version));
            return Err(Error::new(Status::UNSUPPORTED, format!("the driver has CUDA {have}, not {need}")));
        }
        let (mut address, mut found) = (null_mut(), 0);
        // SAFETY: the name ends in NUL, and the outputs are references.
        let code = unsafe { (self.get_proc_address)(name.as_ptr(), &mut address, version, 0, &mut found) };
        NonNull::new(address).filter(|_| code == 0).ok_or_else(|| match code {
            0 | CUDA_ERROR_NOT_FOUND => {
                let cause = format!("the driver has no {name:?} for CUDA {}", dotted(version));
                Error::new(Status::from_code(CUDA_ERROR_NOT_FOUND), cause)
            }
            code => Error::driver("cuGetProcAddress", code),
        })
    }
}

/// One entry point. Its address is null until the driver is loaded, and stays so if the driver lacks it.
pub(super) struct Entry {
    symbol: &'static str,
    pub version: i32,
    address: AtomicPtr<c_void>,
}

impl Entry {
    pub const fn new(symbol: &'static str, version: i32) -> Entry {
        Entry { symbol, version, address: AtomicPtr::new(null_mut()) }
    }

    /// Without the suffix that tells two versions apart.
    pub fn name(&self) -> &'static str {
        self.symbol.trim_end_matches("_v2")
    }

    #[inline]
    pub fn address(&self) -> Result<*mut c_void> {
        let address = self.address.load(Acquire);
        if address.is_null() { self.load_address() } else { Ok(address) }
    }

    #[cold]
    fn load_address(&self) -> Result<*mut c_void> {
        let have = load()?.version;
        let address = self.address.load(Acquire);
        if address.is_null() {
            let (name, need, have) = (self.name(), dotted(self.version), dotted(have));
            let cause = format!("the driver (CUDA {have}) lacks {name}, which came with CUDA {need}");
            return Err(Error::new(Status::UNSUPPORTED, cause));
        }
        Ok(address)
    }
}

pub(crate) fn is_loaded() -> bool {
    LOADED.get().is_some()
}

/// Loads and initializes the driver. A failure is not remembered, so a later call tries again.
pub(crate) fn load() -> Result<&'static Driver> {
    static LOADING: Mutex<()> = Mutex::new(());
    process::check()?;
    if let Some(driver) = LOADED.get() {
        return Ok(driver);
    }
    static WATCHED: Once = Once::new();
    process::refuse_forks();
    WATCHED.call_once(|| process::in_forked_child(forget));
    let _whole = Uncancellable::new();
    let _one_at_a_time = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(driver) = LOADED.get() {
        return Ok(driver);
    }
    let file = process::setting("CUHANDLE_DRIVER");
    let driver = open(file.unwrap_or_else(|| files::DRIVER.into()))?;
    Ok(LOADED.get_or_init(|| driver))
}

/// Sends every later call to `load`, which refuses it in a forked child.
extern "C" fn forget() {
    api::entry_points().for_each(|entry| entry.address.store(null_mut(), Relaxed));
}

type GetVersion = unsafe extern "C" fn(&mut i32) -> i32;
type Init = unsafe extern "C" fn(u32) -> i32;
type GetProcAddress = unsafe extern "C" fn(*const c_char, &mut *mut c_void, i32, u64, &mut i32) -> i32;

fn open(file: OsString) -> Result<Driver> {
    let unusable = |why: String| Error::new(Status::NO_DRIVER, format!("{} {why}", file.display()));
    let not_a_driver = |error| unusable(format!("is not a CUDA driver: {error}"));
    let answered = |call, code| match code {
        0 => Ok(()),
        CUDA_ERROR_STUB_LIBRARY => Err(unusable("is the toolkit's link-time stub, not a driver".into())),
        code => Err(Error::driver(call, code)),
    };

    // SAFETY: the file is the system's driver or the user's choice, whose initializers we must trust.
    let library = unsafe { Library::new(&file) }.map_err(|error| {
        unusable(format!("cannot be loaded ({error}); install the NVIDIA driver or set CUHANDLE_DRIVER"))
    })?;
    // Never closed: a driver may have started threads, even if it then turns out to be unusable.
    let library = std::mem::ManuallyDrop::new(library);

    // SAFETY: every driver exports this symbol with this signature.
    let get_version = *unsafe { library.get::<GetVersion>(b"cuDriverGetVersion") }.map_err(not_a_driver)?;
    let mut version = 0;
    // SAFETY: it only writes the version.
    answered("cuDriverGetVersion", unsafe { get_version(&mut version) })?;
    if version < OLDEST_VERSION {
        let (have, need) = (dotted(version), dotted(OLDEST_VERSION));
        return Err(unusable(format!("is too old: it supports CUDA {have}, and CUDA {need} is needed")));
    }

    // SAFETY: drivers from CUDA 12.0 on export these symbols with these signatures.
    let (init, get_proc_address) =
        unsafe { (library.get::<Init>(b"cuInit"), library.get::<GetProcAddress>(b"cuGetProcAddress_v2")) };
    let (init, get_proc_address) = (*init.map_err(not_a_driver)?, *get_proc_address.map_err(not_a_driver)?);
    // SAFETY: it takes no pointer.
    answered("cuInit", unsafe { init(0) })?;
    process::watch_exit();

    let path = files::library_that_holds(init as *const c_void).unwrap_or_else(|| file.into());
    let driver = Driver { path, version, get_proc_address };
    for entry in api::entry_points() {
        let name = CString::new(entry.name()).expect("a name has no NUL");
        if let Ok(address) = driver.proc_address(&name, entry.version) {
            entry.address.store(address.as_ptr(), Release);
        }
    }
    Ok(driver)
}

fn dotted(version: i32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}
