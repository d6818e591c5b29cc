//! Sharing pools, their buffers, events and physical memory between processes.

mod descriptor;
mod event;
mod physical;
mod pool;

pub use descriptor::IpcDescriptor;

use crate::os::descriptor::{self as fds, BorrowedFd, OwnedFd};
use crate::runtime::scope::relaxed;
use crate::{Error, Result};

/// Owns the file descriptor that `export` gets from the driver, and makes it close on exec.
fn export_fd(export: impl FnOnce(&mut i32) -> Result<()>) -> Result<OwnedFd> {
    relaxed(|| {
        let mut raw = -1;
        export(&mut raw)?;
        // SAFETY: the driver has just opened it for us.
        unsafe { fds::adopt(raw) }
    })
}

/// Gives `fd` to the driver's `import`, whose refusals do not say what is wrong.
fn import_fd(fd: BorrowedFd<'_>, import: impl FnOnce(isize) -> Result<()>) -> Result<()> {
    import(fds::number_of(fd)? as isize)
        .map_err(|error| error.because("is the file descriptor the one that was exported?"))
}

fn not_shareable(what: &str) -> Error {
    Error::invalid(format!("the {what} was not created as shareable"))
}
