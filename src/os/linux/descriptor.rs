//! File descriptors.

use std::fs::File;
use std::io::{self, Read, Write};
pub(crate) use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};

use crate::{Error, Result, Status};

/// Fails if the platform has no file descriptors.
pub(crate) fn check_supported() -> Result<()> {
    Ok(())
}

/// Takes a descriptor over, and makes it close on exec.
///
/// # Safety
/// It is open, and no one else will close it.
pub(crate) unsafe fn adopt(number: i32) -> Result<OwnedFd> {
    // SAFETY: the caller's promise.
    let (owned, outcome) =
        unsafe { (OwnedFd::from_raw_fd(number), libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC)) };
    if outcome == -1 {
        return Err(Error::new(Status::SYSTEM, io::Error::last_os_error().to_string()));
    }
    Ok(owned)
}

/// A descriptor that C code names.
///
/// # Safety
/// If it is open, it stays so for `'a`.
pub(crate) unsafe fn borrow<'a>(number: i32) -> Result<BorrowedFd<'a>> {
    // SAFETY: asking is harmless for any number, and an open one is the caller's promise.
    unsafe { (libc::fcntl(number, libc::F_GETFD) != -1).then(|| BorrowedFd::borrow_raw(number)) }
        .ok_or_else(|| Error::invalid(format!("file descriptor {number} is not open")))
}

/// A descriptor, as C code knows it.
pub(crate) fn number_of(descriptor: BorrowedFd<'_>) -> Result<i32> {
    Ok(descriptor.as_raw_fd())
}

/// `number_of`, for C code that is to close it.
pub(crate) fn give_away(descriptor: OwnedFd) -> Result<i32> {
    Ok(descriptor.into_raw_fd())
}

/// A flag that an event loop can wait for.
pub(crate) struct Readiness(File);

impl Readiness {
    pub fn new() -> Result<Readiness> {
        // SAFETY: it takes no pointer.
        let descriptor = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
        if descriptor < 0 {
            let cause = format!("eventfd failed: {}", io::Error::last_os_error());
            return Err(Error::new(Status::SYSTEM, cause));
        }
        // SAFETY: the descriptor is new, so it is ours alone.
        Ok(Readiness(unsafe { File::from_raw_fd(descriptor) }))
    }

    pub fn set(&self) {
        // An eventfd refuses a write only near 2^64.
        let _ = (&self.0).write(&1u64.to_ne_bytes());
    }

    pub fn clear(&self) {
        // It fails if it was clear already.
        let _ = (&self.0).read(&mut [0; 8]);
    }

    /// The descriptor, as C code knows it.
    pub fn number(&self) -> Result<i32> {
        Ok(self.0.as_raw_fd())
    }
}

impl AsFd for Readiness {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
