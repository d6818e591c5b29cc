//! File descriptors.

use std::fs::File;
use std::io::{Read, Write};
pub(crate) use std::os::fd::{AsFd, BorrowedFd};
use std::os::fd::{AsRawFd, FromRawFd};

use crate::{Error, Result, Status};

/// A flag that an event loop can wait for.
pub(crate) struct Readiness(File);

impl Readiness {
    pub fn new() -> Result<Readiness> {
        // SAFETY: it takes no pointer.
        let descriptor = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
        if descriptor < 0 {
            let cause = format!("eventfd failed: {}", std::io::Error::last_os_error());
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
