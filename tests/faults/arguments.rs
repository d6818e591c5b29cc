//! The table of cases, and the results and outputs of their calls.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use cuhandle::dlpack::{DLManagedTensor, DLManagedTensorVersioned};
use cuhandle::ffi::*;

use crate::common::*;
use crate::trial::Trial;

/// A list of cases. Each is a call, which a block of statements may precede. The arguments are made before
/// any fault is armed. `_` is an output. `@` marks an argument that is evaluated anew at each try.
macro_rules! cases {
    (|$trial:ident| $($({ $($before:tt)* })? $function:ident($($arguments:tt)*);)*) => {
        vec![$($crate::sweep::Case::new(
            concat!(stringify!($function), "(", stringify!($($arguments)*), ")"),
            |$trial| {
                $($($before)*)?
                $crate::arguments::attempt!($trial $function [] $($arguments)*)
            },
        )),*]
    };
}

macro_rules! attempt {
    ($trial:ident $function:ident [$($done:expr,)*]) => {
        $trial.attempt(|| $crate::arguments::Returned::status(try_c!($function($($done),*)), $trial))
    };
    ($trial:ident $function:ident [$($done:expr,)*] _ $(, $($rest:tt)*)?) => {
        $crate::arguments::attempt!($trial $function [$($done,)* $trial.output(),] $($($rest)*)?)
    };
    ($trial:ident $function:ident [$($done:expr,)*] @$next:expr $(, $($rest:tt)*)?) => {
        $crate::arguments::attempt!($trial $function [$($done,)* $next,] $($($rest)*)?)
    };
    ($trial:ident $function:ident [$($done:expr,)*] $next:expr $(, $($rest:tt)*)?) => {
        // Unlike `let`, it keeps temporaries.
        match $next {
            argument => $crate::arguments::attempt!($trial $function [$($done,)* argument,] $($($rest)*)?),
        }
    };
}

pub(crate) use {attempt, cases};

/// What an exported function returns.
pub trait Returned: Sized {
    fn status(self, _: &Trial) -> cuh_status {
        CUH_OK
    }
}

impl Returned for () {}
impl Returned for u32 {}
impl Returned for usize {}
impl Returned for *const c_char {}

impl Returned for cuh_status {
    fn status(self, _: &Trial) -> cuh_status {
        self
    }
}

/// An allocator hook's memory.
impl Returned for *mut c_void {
    fn status(self, trial: &Trial) -> cuh_status {
        if self.is_null() {
            return CUH_ERROR_SYSTEM;
        }
        trial.on_release(move || try_c!(cuh_torch_free(self, 0, 0, null_mut())));
        CUH_OK
    }
}

/// What a call writes through a pointer.
pub trait Output: Copy + 'static {
    /// How to give it back, if it is something that the caller now owns.
    fn release(self) -> Option<Box<dyn FnOnce()>> {
        None
    }
}

macro_rules! plain_outputs {
    ($($type:ty),*) => { $(impl Output for $type {})* };
}

plain_outputs!(i32, u32, u64, usize, f32, cuh_uuid, cuh_ipc_descriptor, cuh_tensor_layout);

/// A handle.
impl<T: 'static> Output for *const T {
    fn release(self) -> Option<Box<dyn FnOnce()>> {
        (!self.is_null()).then(|| Box::new(move || c!(cuh_release(self.cast()))) as _)
    }
}

/// A raw value of the driver's, or a tensor.
impl<T: 'static> Output for *mut T {
    fn release(self) -> Option<Box<dyn FnOnce()>> {
        let any: &dyn std::any::Any = &self;
        let versioned = any.downcast_ref::<*mut DLManagedTensorVersioned>().copied();
        let legacy = any.downcast_ref::<*mut DLManagedTensor>().copied();
        // SAFETY: the call has just exported it, and it is deleted once.
        let delete = move || unsafe {
            versioned.inspect(|&tensor| (*tensor).deleter.unwrap()(tensor));
            legacy.inspect(|&tensor| (*tensor).deleter.unwrap()(tensor));
        };
        (!self.is_null() && (versioned.is_some() || legacy.is_some())).then(|| Box::new(delete) as _)
    }
}

/// An output, as the call left it.
pub struct Written {
    pub is_zero: bool,
    pub release: Option<Box<dyn FnOnce()>>,
}

/// A place for an output, full of rubbish, and a way to read it once the call has returned.
pub fn output_place<T: Output>() -> (*mut MaybeUninit<T>, Box<dyn FnOnce() -> Written>) {
    let place = Box::into_raw(Box::new(MaybeUninit::<T>::uninit()));
    // SAFETY: it was just allocated.
    unsafe { place.write_bytes(0xA5, 1) };
    // SAFETY: the call is done with it. Outputs have no padding, and any bytes are a value.
    let read = move || unsafe {
        let value = Box::from_raw(place).assume_init_read();
        let bytes = std::slice::from_raw_parts((&raw const value).cast::<u8>(), size_of::<T>());
        Written { is_zero: bytes.iter().all(|&byte| byte == 0), release: value.release() }
    };
    (place, Box::new(read))
}
