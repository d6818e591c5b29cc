//! File descriptors, which Windows does not have. Whatever needs one is refused.

pub(crate) use std::os::windows::io::{BorrowedHandle as BorrowedFd, OwnedHandle as OwnedFd};

use crate::{Error, Result, Status};

fn refuse<T>() -> Result<T> {
    Err(Error::new(Status::UNSUPPORTED, "it needs a file descriptor, and Windows has none"))
}

/// Fails if the platform has no file descriptors.
pub(crate) fn check_supported() -> Result<()> {
    refuse()
}

/// # Safety
/// As on Linux.
pub(crate) unsafe fn adopt(_: i32) -> Result<OwnedFd> {
    refuse()
}

/// # Safety
/// As on Linux.
pub(crate) unsafe fn borrow<'a>(_: i32) -> Result<BorrowedFd<'a>> {
    refuse()
}

pub(crate) fn number_of(_: BorrowedFd<'_>) -> Result<i32> {
    refuse()
}

pub(crate) fn give_away(_: OwnedFd) -> Result<i32> {
    refuse()
}

/// A flag that nothing can wait for.
pub(crate) struct Readiness;

impl Readiness {
    pub fn new() -> Result<Readiness> {
        Ok(Readiness)
    }

    pub fn set(&self) {}

    pub fn clear(&self) {}

    pub fn number(&self) -> Result<i32> {
        refuse()
    }
}

/// Stands in for the standard trait. It is private, so implementing it adds nothing to the API.
#[allow(dead_code, reason = "only the crate's users call the standard one")]
pub(crate) trait AsFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        unreachable!("there are no file descriptors")
    }
}

impl AsFd for Readiness {}
