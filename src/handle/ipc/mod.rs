//! Sharing pools, their buffers, events and physical memory between processes.

mod descriptor;
mod event;
pub(crate) mod imports;
mod physical;
mod pool;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use descriptor::IpcDescriptor;

use super::common::relaxed;
use crate::{Error, Result, Status, driver};

const BY_FD: i32 = driver::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// The driver's handle types for memory that may or may not be exported.
pub(crate) fn handle_types(shareable: bool) -> i32 {
    if shareable { BY_FD } else { 0 }
}

/// Names a pool or a physical allocation in every process, which a file descriptor cannot: all of the
/// driver's look alike.
type ExportId = [u8; 16];

/// How a pool or a physical allocation is known to other processes.
#[derive(Default)]
pub(crate) struct Sharing {
    id: OnceLock<ExportId>,
    imported: bool,
    /// Whether a fault kept one of an imported pool's blocks from being freed, so that it cannot be destroyed.
    stranded: AtomicBool,
}

impl Sharing {
    fn imported(id: ExportId) -> Sharing {
        Sharing { id: OnceLock::from(id), imported: true, stranded: AtomicBool::new(false) }
    }

    pub fn is_stranded(&self) -> bool {
        self.stranded.load(Relaxed)
    }

    pub fn is_imported(&self) -> bool {
        self.imported
    }

    /// The id to export it under, which is made up the first time.
    fn export_id(&self) -> Result<ExportId> {
        if self.imported {
            return Err(imports::not_exportable());
        }
        if let Some(id) = self.id.get() {
            return Ok(*id);
        }
        let mut id = ExportId::default();
        File::open("/dev/urandom").and_then(|mut random| random.read_exact(&mut id)).map_err(system_error)?;
        Ok(*self.id.get_or_init(|| id))
    }
}

/// Owns the file descriptor that `export` gets from the driver, and makes it close on exec.
fn export_fd(export: impl FnOnce(&mut i32) -> Result<()>) -> Result<OwnedFd> {
    relaxed(|| {
        let mut raw = -1;
        export(&mut raw)?;
        // SAFETY: the driver has just opened it for us.
        let fd = unsafe { OwnedFd::from_raw_fd(raw) };
        // SAFETY: it is open.
        match unsafe { libc::fcntl(raw, libc::F_SETFD, libc::FD_CLOEXEC) } {
            -1 => Err(system_error(io::Error::last_os_error())),
            _ => Ok(fd),
        }
    })
}

/// Gives `fd` to the driver's `import`, whose refusals do not say what is wrong.
fn import_fd(fd: BorrowedFd<'_>, import: impl FnOnce(isize) -> Result<()>) -> Result<()> {
    import(fd.as_raw_fd() as isize)
        .map_err(|error| error.because("is the file descriptor the one that was exported?"))
}

fn system_error(error: io::Error) -> Error {
    Error::new(Status::SYSTEM, error.to_string())
}

fn not_shareable(what: &str) -> Error {
    Error::invalid(format!("the {what} was not created as shareable"))
}
