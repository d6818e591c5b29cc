//! Pointer arguments. Only a C caller can make one, and it promises what `cuda.h` asks of that argument, which
//! is why they are safe to use.

use std::ffi::{CStr, c_char, c_void};

use super::codes::*;

/// What an entry point can take. A call with an invalid argument answers 1.
pub trait Argument {
    fn is_valid(&self) -> bool {
        true
    }
}

impl Argument for u8 {}
impl Argument for u16 {}
impl Argument for i32 {}
impl Argument for u32 {}
impl Argument for u64 {}
impl Argument for usize {}
impl<T> Argument for *mut T {}
impl<T> Argument for *const T {}
impl<T> Argument for In<T> {}
impl<T> Argument for MaybeOut<T> {}
impl Argument for Text {}

pub type Callback = Option<unsafe extern "C" fn(*mut c_void)>;

impl Argument for Callback {}

/// An output that must not be null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(MaybeOut<T>);

impl<T> Argument for Out<T> {
    fn is_valid(&self) -> bool {
        !self.0.is_null()
    }
}

impl<T: Copy> Out<T> {
    /// It returns a `Result` so that it can end an entry point.
    pub fn set(self, value: T) -> Result {
        self.0.set(value);
        require(!self.0.is_null(), INVALID_VALUE)
    }

    /// For an argument that is an input too.
    pub fn get(self) -> Result<T> {
        self.input().get()
    }

    pub fn input(self) -> In<T> {
        In(self.0.0.cast_const())
    }

    /// For a header, whose contents tell what comes straight after it.
    pub fn following<U>(self) -> Out<U> {
        Out(MaybeOut(self.0.0.wrapping_add(1).cast()))
    }
}

/// An output, or an array of them, that may be null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct MaybeOut<T>(*mut T);

impl<T> MaybeOut<T> {
    pub const NULL: MaybeOut<T> = MaybeOut(std::ptr::null_mut());

    /// # Safety
    /// A C caller gave this address for an output of this type.
    pub unsafe fn at(address: usize) -> MaybeOut<T> {
        MaybeOut(address as *mut T)
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn set(self, value: T) {
        self.set_at(0, value);
    }

    /// `index` is below the length that the caller gave.
    pub fn set_at(self, index: usize, value: T) {
        if !self.is_null() {
            // SAFETY: the C caller's promise.
            unsafe { self.0.add(index).write_unaligned(value) }
        }
    }

    /// For a `void *` whose type another argument tells.
    pub fn cast<U>(self) -> MaybeOut<U> {
        MaybeOut(self.0.cast())
    }
}

impl MaybeOut<u8> {
    /// Copies as `snprintf` does, and returns how many bytes that took, without the NUL.
    pub fn set_text(self, size: usize, text: &str) -> usize {
        let Some(room) = size.checked_sub(1) else { return 0 };
        text.bytes().take(room).chain([0]).enumerate().for_each(|(index, byte)| self.set_at(index, byte));
        text.len().min(room)
    }
}

/// An input, or an array of them. Reading through null answers 1.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn get(self) -> Result<T> {
        self.at(0)
    }

    /// `index` is below the length that the caller gave.
    pub fn at(self, index: usize) -> Result<T> {
        require(!self.is_null(), INVALID_VALUE)?;
        // SAFETY: the C caller's promise.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    pub fn to_vec(self, length: usize) -> Result<Vec<T>> {
        (0..length).map(|index| self.at(index)).collect()
    }

    /// For a `void *` whose type another argument tells.
    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }
}

/// A C string. Reading through null answers 1.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn get(self) -> Result<String> {
        require(!self.is_null(), INVALID_VALUE)?;
        // SAFETY: the C caller's promise.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }
}
