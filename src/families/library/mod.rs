//! Libraries of device code.

mod compiler;
pub(crate) mod global;
pub(crate) mod image;
mod kernel;
mod launch;

use std::path::Path;
use std::ptr::null_mut;

pub(crate) use compiler::CompilerLog;
pub use compiler::{JitFlags, JitOptions};
pub use kernel::KernelHandle;
pub use launch::{LaunchAttributes, LaunchConfig};

use crate::core::declare::{Raw, non_null};
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUlib_st, CUlibrary};
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::runtime::unmeasured::{Unmeasured, UnmeasuredFree};
use crate::{AnyHandle, Error, Result, Status};

handle! {
    /// Device code, usable in every context. Unloading it waits for the GPU, so that happens in the background.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// let ptx = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry nop() { ret; }";
    /// // SAFETY: it is PTX.
    /// let kernel = unsafe { LibraryHandle::load(ptx) }?.kernel(c"nop")?;
    /// # Ok::<(), Error>(())
    /// ```
    LibraryHandle(Library) = LIBRARY
}

pub(crate) struct Library {
    raw: Raw<CUlib_st>,
    ownership: Ownership,
    /// The driver may write to it whenever it compiles for another device.
    _log: Option<CompilerLog>,
    free: UnmeasuredFree,
}

impl Library {
    fn new(raw: Raw<CUlib_st>, ownership: Ownership, log: Option<CompilerLog>) -> Library {
        Library { raw, ownership, _log: log, free: UnmeasuredFree::default() }
    }

    /// Its code and its globals, wherever it has been used.
    fn memory(&self) -> Option<Unmeasured> {
        self.ownership.is_owned().then_some(Unmeasured::OnAnyDevice)
    }

    /// The driver keeps a failure to compile to itself until the first lookup. One that finds nothing brings it
    /// out, but compute-sanitizer reports that, so code that has kernels and an empty log is spared it.
    fn compile(&self, log_is_empty: bool) -> Result<()> {
        let (mut kernels, absent) = (0, c"cuhandle_no_such_kernel");
        // SAFETY: the library is alive, and the name ends in NUL.
        let answer = unsafe {
            match driver::cuLibraryGetKernelCount(&mut kernels, self.raw.0) {
                Ok(()) if kernels > 0 && log_is_empty => return Ok(()),
                Err(error) if error.status() != Status::UNSUPPORTED => Err(error),
                _ => driver::cuLibraryGetKernel(&mut null_mut(), self.raw.0, absent.as_ptr()),
            }
        };
        match answer {
            Err(error) if error.is(driver::CUDA_ERROR_NOT_FOUND) => Ok(()),
            outcome => outcome.map_err(|error| error.because("the code does not compile")),
        }
    }
}

impl LibraryHandle {
    /// Loads PTX, a cubin or a fatbin. PTX need not end in NUL. If it does not compile, the error has the
    /// [`compiler_log`](Error::compiler_log).
    ///
    /// # Safety
    /// The driver trusts the inside of a cubin or a fatbin, so it must be what a compiler wrote.
    pub unsafe fn load(code: &[u8]) -> Result<LibraryHandle> {
        // SAFETY: the caller's promise.
        unsafe { LibraryHandle::load_with(code, &JitOptions::default()) }
    }

    /// [`load`](Self::load), with options for compiling PTX.
    ///
    /// # Safety
    /// As for `load`.
    pub unsafe fn load_with(code: &[u8], options: &JitOptions) -> Result<LibraryHandle> {
        let code = image::prepare(code)?;
        let log = CompilerLog::with(options);
        let (options, values, count) = log.options();
        let library = relaxed(|| {
            let (vacancy, mut raw, code) = (Vacancy::new()?, null_mut(), code.as_ptr().cast());
            // SAFETY: the caller's promise; the code ends in NUL, and the library keeps the options alive.
            unsafe {
                driver::cuLibraryLoadData(&mut raw, code, options, values, count, null_mut(), null_mut(), 0)
            }?;
            let library = vacancy.fill(Library::new(Raw(raw), Ownership::owned(), Some(log.clone())));
            registry::insert(Key::of(raw), &library);
            // SAFETY: the load has returned, and no one else has the library.
            let log_is_empty = unsafe { log.text() }.is_empty();
            library.compile(log_is_empty).map(|()| LibraryHandle(library))
        });
        // SAFETY: after a failure no one has the library, so nothing makes the driver write to the log.
        library.map_err(|error| error.with_compiler_log(unsafe { log.text() }))
    }

    /// Like [`load`](Self::load), from a file.
    ///
    /// # Safety
    /// As for `load`.
    pub unsafe fn load_file(path: impl AsRef<Path>) -> Result<LibraryHandle> {
        let code = std::fs::read(&path).map_err(|error| {
            let status = Status::from_code(driver::CUDA_ERROR_FILE_NOT_FOUND);
            Error::new(status, format!("cannot read {}: {error}", path.as_ref().display()))
        })?;
        // SAFETY: the caller's promise.
        unsafe { LibraryHandle::load(&code) }
    }

    /// A handle that never unloads `raw`, and that holds `keep_alive`. If `raw` is known, it is the known handle.
    ///
    /// # Safety
    /// `raw` is a library, and stays one for as long as this handle is used.
    pub unsafe fn borrow(raw: CUlibrary, keep_alive: Option<&AnyHandle>) -> Result<LibraryHandle> {
        let library = Library::new(non_null(raw)?, Ownership::default(), None);
        let library = registry::find_or_insert(Key::of(raw), |_| true, || Ok(Vacancy::new()?.fill(library)))?;
        library.as_any().keep_alive(keep_alive);
        Ok(LibraryHandle(library))
    }

    /// Takes over `raw`, which is unloaded with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `raw` is a library that no one else will unload.
    pub unsafe fn adopt(raw: CUlibrary) -> Result<LibraryHandle> {
        driver::load()?;
        // SAFETY: the caller's promise.
        unsafe { LibraryHandle::borrow(raw, None) }.inspect(|library| library.0.ownership.adopt())
    }

    /// The driver's handle, valid while this one is held.
    pub fn raw(&self) -> CUlibrary {
        self.0.raw.0
    }
}

impl Lifecycle for Library {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        if !self.ownership.is_owned() {
            return Ok(());
        }
        self.free.begin(self.memory());
        // SAFETY: it is ours, and this is the last use. The driver waits for its running kernels.
        let unload = || unsafe { driver::cuLibraryUnload(self.raw.0) };
        Teardown::new(Cost::Waits).run(site, unload).inspect_err(|wait| self.free.end_if_failed(wait))
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{:p}", self.raw.0)).unmeasured = self.memory();
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
