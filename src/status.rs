//! Status codes, which Rust and C share.

pub(crate) mod driver_codes;

use std::ffi::CStr;
use std::fmt;

/// Success.
pub const CUH_OK: i32 = 0;
/// An argument is out of range, or NULL where it is required.
pub const CUH_ERROR_INVALID_ARGUMENT: i32 = -1;
/// A handle is NULL, already released, or never was one.
pub const CUH_ERROR_INVALID_HANDLE: i32 = -2;
/// A handle is of another kind than the call takes.
pub const CUH_ERROR_WRONG_KIND: i32 = -3;
/// A resource belongs to another context or device than the call needs.
pub const CUH_ERROR_WRONG_CONTEXT: i32 = -4;
/// Someone reset or destroyed the context.
pub const CUH_ERROR_CONTEXT_LOST: i32 = -5;
/// The driver is missing, a stub, or older than CUDA 12.0.
pub const CUH_ERROR_NO_DRIVER: i32 = -6;
/// The process was forked from one that had used the library.
pub const CUH_ERROR_FORKED: i32 = -7;
/// The time ran out.
pub const CUH_ERROR_TIMEOUT: i32 = -8;
/// The call would wait for something that cannot happen until it returns.
pub const CUH_ERROR_WOULD_DEADLOCK: i32 = -9;
/// The call would spoil a stream capture. It was refused, and the capture is unharmed.
pub const CUH_ERROR_CAPTURING: i32 = -10;
/// The driver or the device lacks what the call needs.
pub const CUH_ERROR_UNSUPPORTED: i32 = -11;
/// CUH_MAX_HANDLES resources are alive, or one handle has 2^32 - 1 references.
pub const CUH_ERROR_TOO_MANY_HANDLES: i32 = -12;
/// The operating system refused something, such as a file descriptor.
pub const CUH_ERROR_SYSTEM: i32 = -13;
/// A bug in the library, which was caught.
pub const CUH_ERROR_INTERNAL: i32 = -14;

/// What a call came to: 0 is success, a positive code is the driver's `CUresult`, a negative one is ours.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Status(i32);

macro_rules! statuses {
    ($($name:ident = $code:ident: $description:literal,)*) => {
        impl Status {
            $(
                #[doc = concat!("Means that ", $description, ".")]
                pub const $name: Status = Status($code);
            )*

            fn name_and_description(self) -> Option<(&'static [u8], &'static str)> {
                match self.0 {
                    $($code => Some((concat!(stringify!($code), "\0").as_bytes(), $description)),)*
                    _ => None,
                }
            }
        }
    };
}

statuses! {
    OK = CUH_OK: "the call succeeded",
    INVALID_ARGUMENT = CUH_ERROR_INVALID_ARGUMENT: "an argument is invalid",
    INVALID_HANDLE = CUH_ERROR_INVALID_HANDLE: "a handle is NULL, already released, or never was one",
    WRONG_KIND = CUH_ERROR_WRONG_KIND: "a handle is of the wrong kind",
    WRONG_CONTEXT = CUH_ERROR_WRONG_CONTEXT: "a resource belongs to another context or device",
    CONTEXT_LOST = CUH_ERROR_CONTEXT_LOST: "the context was reset or destroyed",
    NO_DRIVER = CUH_ERROR_NO_DRIVER: "no usable CUDA driver was found",
    FORKED = CUH_ERROR_FORKED: "CUDA cannot be used in a forked child",
    TIMEOUT = CUH_ERROR_TIMEOUT: "the time ran out",
    WOULD_DEADLOCK = CUH_ERROR_WOULD_DEADLOCK: "the call would wait for ever",
    CAPTURING = CUH_ERROR_CAPTURING: "the call was refused to keep a stream capture valid",
    UNSUPPORTED = CUH_ERROR_UNSUPPORTED: "the driver or the device lacks what the call needs",
    TOO_MANY_HANDLES = CUH_ERROR_TOO_MANY_HANDLES: "too many handles or references are alive",
    SYSTEM = CUH_ERROR_SYSTEM: "the operating system refused a request",
    INTERNAL = CUH_ERROR_INTERNAL: "the library caught a bug of its own",
}

impl Status {
    /// The driver's `CUDA_ERROR_OUT_OF_MEMORY`, which the library gives too.
    pub const OUT_OF_MEMORY: Status = Status(2);

    /// The status with this code.
    pub const fn from_code(code: i32) -> Status {
        Status(code)
    }

    /// The code, as the C API returns it.
    pub const fn code(self) -> i32 {
        self.0
    }

    /// The name of the constant in `cuhandle.h` or `cuda.h`.
    pub fn name(self) -> &'static CStr {
        self.name_and_description()
            .and_then(|(name, _)| CStr::from_bytes_with_nul(name).ok())
            .or_else(|| driver_codes::name(self.0))
            .unwrap_or(c"unknown status")
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name().to_string_lossy(), self.0)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")?;
        self.name_and_description().map_or(Ok(()), |(_, description)| write!(f, ": {description}"))
    }
}
