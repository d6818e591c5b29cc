//! Libraries of device code.

pub(crate) mod image;
mod kernel;

use std::ffi::{CStr, c_void};
use std::path::Path;
use std::ptr::{null_mut, without_provenance_mut};

pub use kernel::{KernelHandle, LaunchConfig};

use super::common::*;
use crate::driver::{self, CUlib_st, CUlibrary};
use crate::{AnyHandle, Error, Result, Status};

const LOG_BYTES: usize = 16 << 10;

handle! {
    /// Device code, usable in every context. Unloading it waits for the GPU, so that happens in the background.
    LibraryHandle(Library) = LIBRARY
}

pub(crate) struct Library {
    raw: Raw<CUlib_st>,
    ownership: Ownership,
}

impl LibraryHandle {
    /// Loads PTX, a cubin or a fatbin. PTX need not end in NUL. If it does not compile, the error has the
    /// [`compiler_log`](Error::compiler_log).
    ///
    /// # Safety
    /// The driver trusts the inside of a cubin or a fatbin, so it must be what a compiler wrote.
    pub unsafe fn load(code: &[u8]) -> Result<LibraryHandle> {
        let code = image::prepare(code)?;
        let mut log = vec![0u8; LOG_BYTES];
        let mut options = [driver::CU_JIT_ERROR_LOG_BUFFER, driver::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values: [*mut c_void; 2] = [log.as_mut_ptr().cast(), without_provenance_mut(LOG_BYTES - 1)];
        let library = relaxed(|| {
            let (vacancy, mut raw, code) = (Vacancy::new()?, null_mut(), code.as_ptr().cast());
            // SAFETY: the caller's promise; the code ends in NUL, and there are two options with their values.
            unsafe {
                driver::cuLibraryLoadData(
                    &mut raw,
                    code,
                    options.as_mut_ptr(),
                    values.as_mut_ptr(),
                    2,
                    null_mut(),
                    null_mut(),
                    0,
                )
            }?;
            let library = vacancy.fill(Library { raw: Raw(raw), ownership: Ownership::owned() });
            registry::insert(Key::of(raw), &library);
            Ok(LibraryHandle(library))
        });
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        library.map_err(|error| error.with_compiler_log(log.trim_end().into()))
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
        let library = Library { raw: non_null(raw)?, ownership: Ownership::default() };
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
        // SAFETY: it is ours, and this is the last use. The driver waits for its running kernels.
        Teardown::new(Cost::Waits).run(site, || unsafe { driver::cuLibraryUnload(self.raw.0) })
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{:p}", self.raw.0));
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
