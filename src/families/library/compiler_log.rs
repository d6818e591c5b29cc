//! A buffer for the errors of the driver's compiler.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_void};
use std::sync::Arc;

use crate::driver;

const LOG_BYTES: usize = 16 << 10;

/// The driver keeps the addresses that it is given, so a clone must live as long as what it compiles.
#[derive(Clone)]
pub(crate) struct CompilerLog(Arc<Buffers>);

struct Buffers {
    options: UnsafeCell<[i32; 2]>,
    values: UnsafeCell<[usize; 2]>,
    text: UnsafeCell<[u8; LOG_BYTES]>,
}

// SAFETY: once shared, only the driver touches the cells, apart from `text`, whose caller excludes it.
unsafe impl Sync for Buffers {}

impl CompilerLog {
    pub fn new() -> CompilerLog {
        let options = [driver::CU_JIT_ERROR_LOG_BUFFER, driver::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES].into();
        let buffers = Arc::new(Buffers { options, values: [0; 2].into(), text: [0; LOG_BYTES].into() });
        // SAFETY: no one else has the buffers yet. The size leaves a NUL at the end.
        unsafe { buffers.values.get().write([buffers.text.get().expose_provenance(), LOG_BYTES - 1]) };
        CompilerLog(buffers)
    }

    /// The JIT options, their values and their count.
    pub fn options(&self) -> (*mut i32, *mut *mut c_void, u32) {
        (self.0.options.get().cast(), self.0.values.get().cast(), 2)
    }

    /// # Safety
    /// The driver is not compiling with these options.
    pub unsafe fn text(&self) -> String {
        // SAFETY: the caller's promise.
        let bytes = unsafe { &*self.0.text.get() };
        CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().trim_end().into()
    }
}
