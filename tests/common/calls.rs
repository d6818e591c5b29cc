//! Calls to the raw driver, which bypass the library, and to the library's C API.
//!
//! | | returns the status | asserts success | asserts success, returns the output marked `_` |
//! |---|---|---|---|
//! | driver | `try_cu!` | `cu!` | `cu_get!` |
//! | C API | `try_c!` | `c!` | `c_get!` |
//!
//! ```ignore
//! let stream: CUstream = cu_get!(cuStreamCreate(_, 0));
//! cu!(cuStreamDestroy_v2(stream));
//! let context = c_get!(cuh_context_primary(0, _));
//! ```
//!
//! The macros hide `unsafe`: a test answers for its arguments as a C program would. Driver functions go by
//! their exported names, with any `_v2`.

use std::ffi::CStr;

/// What a driver function can be given. Integers are widened, so that a literal serves for a `size_t` too.
pub trait Argument {
    type Passed;
    fn pass(self) -> Self::Passed;
}

macro_rules! arguments {
    ($([$($generic:ident)?] $from:ty => $passed:ty),*) => {$(
        impl<$($generic)?> Argument for $from {
            type Passed = $passed;

            fn pass(self) -> $passed {
                self as $passed
            }
        }
    )*};
}

arguments!([] u8 => u64, [] u16 => u64, [] u32 => u64, [] u64 => u64, [] usize => u64, [] i32 => u64, [] i64 => u64);
arguments!([T] *const T => *const T, [T] *mut T => *mut T, [T] &T => *const T, [T] &mut T => *mut T);

impl Argument for &CStr {
    type Passed = *const std::ffi::c_char;

    fn pass(self) -> Self::Passed {
        self.as_ptr()
    }
}

/// Passes a struct or a function pointer as it is.
pub struct ByValue<T>(pub T);

impl<T> Argument for ByValue<T> {
    type Passed = T;

    fn pass(self) -> T {
        self.0
    }
}

pub fn driver_function(name: &str) -> unsafe extern "C" fn() {
    super::choice::find(name).unwrap_or_else(|| panic!("the driver does not export {name}"))
}

/// This thread's account of its latest failure in the C API.
pub fn error_message(status: i32) -> String {
    let mut text = [0u8; 4096];
    // SAFETY: the buffer has that size.
    unsafe { cuhandle::ffi::cuh_error_message(status, text.as_mut_ptr().cast(), text.len()) };
    CStr::from_bytes_until_nul(&text).unwrap().to_string_lossy().into_owned()
}

/// Calls any export of the driver, or of the simulator, that returns `$result`.
macro_rules! call_export {
    (@infer $argument:expr) => { _ };
    ($name:ident($($argument:expr),* $(,)?) -> $result:ty) => {{
        let function = $crate::common::calls::driver_function(stringify!($name));
        // SAFETY: the test passes what the function takes.
        #[allow(unused_unsafe, clippy::missing_transmute_annotations, clippy::useless_transmute)]
        unsafe {
            let function: unsafe extern "C" fn($($crate::common::call_export!(@infer $argument)),*) -> $result =
                std::mem::transmute(function);
            function($($crate::common::calls::Argument::pass($argument)),*)
        }
    }};
}

macro_rules! try_cu {
    ($name:ident($($argument:expr),* $(,)?)) => { $crate::common::call_export!($name($($argument),*) -> i32) };
}

macro_rules! cu {
    ($name:ident($($argument:expr),* $(,)?)) => {
        assert_eq!($crate::common::try_cu!($name($($argument),*)), 0, "{} failed", stringify!($name))
    };
}

macro_rules! cu_get {
    ($name:ident($($arguments:tt)*)) => {{
        let mut out = std::mem::MaybeUninit::zeroed();
        $crate::common::with_output!(cu $name (&mut out) [] $($arguments)*);
        // SAFETY: the driver's outputs are plain data.
        #[allow(unused_unsafe)]
        unsafe { out.assume_init() }
    }};
}

macro_rules! try_c {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        // SAFETY: the test keeps to what the header asks.
        #[allow(unused_unsafe)]
        unsafe { cuhandle::ffi::$name($($argument),*) }
    }};
}

macro_rules! c {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let status = $crate::common::try_c!($name($($argument),*));
        assert!(status == 0, "{}", $crate::common::error_message(status));
    }};
}

macro_rules! c_get {
    ($name:ident($($arguments:tt)*)) => {{
        let mut out = std::mem::MaybeUninit::uninit();
        $crate::common::with_output!(c $name (Some(&mut out)) [] $($arguments)*);
        // SAFETY: the call succeeded, so it wrote its output.
        #[allow(unused_unsafe)]
        unsafe { out.assume_init() }
    }};
}

/// Replaces `_` among the arguments with `$out`, and hands the call to the macro `$call`.
macro_rules! with_output {
    ($call:ident $name:ident ($out:expr) [$($done:expr,)*]) => { $crate::common::$call!($name($($done),*)) };
    ($call:ident $name:ident ($out:expr) [$($done:expr,)*] _ $(, $($rest:tt)*)?) => {
        $crate::common::with_output!($call $name ($out) [$($done,)* $out,] $($($rest)*)?)
    };
    ($call:ident $name:ident ($out:expr) [$($done:expr,)*] $next:expr $(, $($rest:tt)*)?) => {
        $crate::common::with_output!($call $name ($out) [$($done,)* $next,] $($($rest)*)?)
    };
}

pub(crate) use {c, c_get, call_export, cu, cu_get, try_c, try_cu, with_output};
