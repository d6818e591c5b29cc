//! The one error type.

use std::borrow::Cow;
use std::fmt;

use crate::Status;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: a [`Status`] to act on, and a message that gives the cause.
// Boxed, so that a `Result` fits in registers on the fast paths.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{} [{:?}]", .0.cause, .0.status)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    status: Status,
    cause: Cow<'static, str>,
    compiler_log: Option<String>,
}

impl Error {
    /// An error of the caller's own, to return from an operation or an allocator.
    #[cold]
    pub fn new(status: Status, cause: impl Into<Cow<'static, str>>) -> Error {
        Error(Box::new(Details { status, cause: cause.into(), compiler_log: None }))
    }

    /// The status that the C API returns for this error.
    pub fn status(&self) -> Status {
        self.0.status
    }

    /// What the driver's compiler said about code that it rejected.
    pub fn compiler_log(&self) -> Option<&str> {
        self.0.compiler_log.as_deref()
    }

    #[cold]
    pub(crate) fn driver(call: &str, code: i32) -> Error {
        Error::new(Status::from_code(code), format!("{call} failed"))
    }

    pub(crate) fn invalid(cause: impl Into<Cow<'static, str>>) -> Error {
        Error::new(Status::INVALID_ARGUMENT, cause)
    }

    pub(crate) fn out_of_memory(cause: impl Into<Cow<'static, str>>) -> Error {
        Error::new(Status::OUT_OF_MEMORY, cause)
    }

    pub(crate) fn capturing(cause: &'static str) -> Error {
        Error::new(Status::CAPTURING, cause)
    }

    /// Whether this is the driver's `code`.
    pub(crate) fn is(&self, code: i32) -> bool {
        self.0.status.code() == code
    }

    pub(crate) fn because(mut self, explanation: impl fmt::Display) -> Error {
        self.0.cause = format!("{}: {explanation}", self.0.cause).into();
        self
    }

    pub(crate) fn within(mut self, outer: impl fmt::Display) -> Error {
        self.0.cause = format!("{outer}: {}", self.0.cause).into();
        self
    }

    pub(crate) fn with_compiler_log(mut self, log: String) -> Error {
        if log.is_empty() {
            return self;
        }
        self = self.because(&log);
        self.0.compiler_log = Some(log);
        self
    }
}

/// Refuses flags outside `known`, so that later releases can give them a meaning.
pub(crate) fn check_flags(flags: u32, known: u32) -> Result<()> {
    match flags & !known {
        0 => Ok(()),
        unknown => Err(Error::invalid(format!("unknown flags {unknown:#x}"))),
    }
}
