//! Sharing pools, their buffers, events and physical memory between processes.

mod descriptor;
mod event;
mod physical;
mod pool;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

pub use descriptor::IpcDescriptor;

use crate::memory::sharing::system_error;
use crate::runtime::scope::relaxed;
use crate::{Error, Result};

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

fn not_shareable(what: &str) -> Error {
    Error::invalid(format!("the {what} was not created as shareable"))
}
