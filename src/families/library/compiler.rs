//! The options of the driver's compiler, and a buffer for its errors.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_void};
use std::sync::Arc;

use crate::driver;

const LOG_BYTES: usize = 16 << 10;

bitflags::bitflags! {
    /// What the compiler does differently.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct JitFlags: u32 {
        /// Keeps line numbers, for profilers.
        const LINE_INFO = 1;
        /// Keeps what a debugger needs.
        const DEBUG_INFO = 2;
        /// Does not optimize.
        const UNOPTIMIZED = 4;
    }
}

/// How PTX is compiled. Start from the default and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JitOptions {
    /// What the compiler does differently.
    pub flags: JitFlags,
    /// The most registers that a thread may use, or 0 to leave that to the compiler.
    pub max_registers: u32,
}

/// The driver keeps the addresses that it is given, so a clone must live as long as what it compiles.
#[derive(Clone)]
pub(crate) struct CompilerLog(Arc<Buffers>);

struct Buffers {
    options: Box<[UnsafeCell<i32>]>,
    values: Box<[UnsafeCell<usize>]>,
    text: UnsafeCell<[u8; LOG_BYTES]>,
}

// SAFETY: once shared, only the driver touches the cells, apart from `text`, whose caller excludes it.
unsafe impl Sync for Buffers {}

impl CompilerLog {
    pub fn new() -> CompilerLog {
        CompilerLog::with(&JitOptions::default())
    }

    pub fn with(JitOptions { flags, max_registers }: &JitOptions) -> CompilerLog {
        let chosen = [
            Some((driver::CU_JIT_ERROR_LOG_BUFFER, 0)),
            // This leaves a NUL at the end.
            Some((driver::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, LOG_BYTES - 1)),
            (*max_registers > 0).then_some((driver::CU_JIT_MAX_REGISTERS, *max_registers as usize)),
            flags.contains(JitFlags::LINE_INFO).then_some((driver::CU_JIT_GENERATE_LINE_INFO, 1)),
            flags.contains(JitFlags::DEBUG_INFO).then_some((driver::CU_JIT_GENERATE_DEBUG_INFO, 1)),
            flags.contains(JitFlags::UNOPTIMIZED).then_some((driver::CU_JIT_OPTIMIZATION_LEVEL, 0)),
        ];
        let (options, values): (Vec<_>, Vec<_>) = chosen
            .into_iter()
            .flatten()
            .map(|(option, value)| (UnsafeCell::new(option), UnsafeCell::new(value)))
            .unzip();
        let buffers =
            Arc::new(Buffers { options: options.into(), values: values.into(), text: [0; LOG_BYTES].into() });
        // SAFETY: no one else has the buffers yet.
        unsafe { buffers.values[0].get().write(buffers.text.get().expose_provenance()) };
        CompilerLog(buffers)
    }

    /// The JIT options, their values and their count.
    pub fn options(&self) -> (*mut i32, *mut *mut c_void, u32) {
        let Buffers { options, values, .. } = &*self.0;
        (
            UnsafeCell::raw_get(options.as_ptr()),
            UnsafeCell::raw_get(values.as_ptr()).cast(),
            options.len() as u32,
        )
    }

    /// # Safety
    /// The driver is not compiling with these options.
    pub unsafe fn text(&self) -> String {
        // SAFETY: the caller's promise.
        let bytes = unsafe { &*self.0.text.get() };
        CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().trim_end().into()
    }
}
