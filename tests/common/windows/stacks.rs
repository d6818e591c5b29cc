//! Prints the stack of a thread that crashes.

use std::backtrace::Backtrace;

use windows_sys::Win32::Foundation::EXCEPTION_STACK_OVERFLOW;
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, EXCEPTION_CONTINUE_SEARCH, EXCEPTION_EXECUTE_HANDLER, EXCEPTION_POINTERS,
    SetUnhandledExceptionFilter,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};

/// From now on, a thread that faults prints its stack, and the process dies without asking for a debugger.
pub fn print_at_crash() {
    // SAFETY: both are plain functions.
    unsafe {
        AddVectoredExceptionHandler(0, Some(end_at_overflow));
        SetUnhandledExceptionFilter(Some(print_stack));
    }
}

/// A thread cannot be asked for its stack here, so this only lists them.
pub fn print_all() {
    eprintln!("threads: {:?}", super::thread_names());
}

unsafe extern "system" fn print_stack(_: *const EXCEPTION_POINTERS) -> i32 {
    let thread = std::thread::current();
    eprintln!("stack of thread {}:\n{}", thread.name().unwrap_or_default(), Backtrace::force_capture());
    EXCEPTION_EXECUTE_HANDLER
}

/// Rust has reported it. There is no room to unwind, and when Wine tries, it ends only the thread.
unsafe extern "system" fn end_at_overflow(exception: *mut EXCEPTION_POINTERS) -> i32 {
    // SAFETY: the system passes a valid record.
    unsafe {
        if (*(*exception).ExceptionRecord).ExceptionCode == EXCEPTION_STACK_OVERFLOW {
            TerminateProcess(GetCurrentProcess(), EXCEPTION_STACK_OVERFLOW as u32);
        }
    }
    EXCEPTION_CONTINUE_SEARCH
}
