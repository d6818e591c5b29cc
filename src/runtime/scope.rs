//! The driver's per-thread state, changed for one operation and put back: the context, and the capture mode.
//!
//! When the operation succeeds but the state cannot be restored, its value is dropped. For a
//! constructor that value is the new handle, so dropping it is the undo.

use std::ptr::null_mut;

use crate::driver::{self, CUcontext};
use crate::os::threads::Uncancellable;
use crate::runtime::diagnostics::log;
use crate::{Error, Result};

/// The thread's context, or null.
#[inline]
pub(crate) fn current_context() -> Result<CUcontext> {
    let mut current = null_mut();
    driver::cuCtxGetCurrent(&mut current)?;
    Ok(current)
}

/// Whether the driver is calling us, in which case it must not be called back.
pub(crate) fn in_driver_callback() -> bool {
    driver::is_loaded() && current_context().is_err_and(|error| error.is(driver::CUDA_ERROR_NOT_PERMITTED))
}

/// Runs `operation` with `context` current. `undo` gets its value if the caller's context cannot be restored.
///
/// # Safety
/// `context` is a live context.
#[inline]
pub(crate) unsafe fn in_context<T>(
    context: CUcontext,
    operation: impl FnOnce() -> Result<T>,
    undo: impl FnOnce(T),
) -> Result<T> {
    let previous = current_context()?;
    // Replacing a context that another thread has destroyed frees it, so that one stays on the stack.
    let is_pushed = previous != context && !previous.is_null() && current_is_destroyed();
    if is_pushed {
        // SAFETY: the caller's promise.
        unsafe { driver::cuCtxPushCurrent(context) }?;
    } else if previous != context {
        // SAFETY: the caller's promise.
        unsafe { driver::cuCtxSetCurrent(context) }?;
    }
    // Asks again, because the operation may have switched too, and setting "none" twice would pop twice.
    let restore = || match current_context() {
        Ok(current) if current == previous => Ok(()),
        _ if is_pushed => driver::cuCtxPopCurrent(&mut null_mut()),
        // SAFETY: it is null, or the driver just gave it to us as this thread's own.
        _ => unsafe { driver::cuCtxSetCurrent(previous) },
    };
    run_then_restore("the thread's context", operation, restore, undo)
}

/// A failure to ask counts as a yes, since pushing is always safe.
fn current_is_destroyed() -> bool {
    // SAFETY: null stands for the current context.
    unsafe { driver::cuCtxGetId(null_mut(), &mut 0) }.is_err()
}

/// Runs `operation` in relaxed capture mode, where calls such as allocations and queries spoil no capture.
#[inline(always)]
pub(crate) fn relaxed<T>(operation: impl FnOnce() -> Result<T>) -> Result<T> {
    let _whole = Uncancellable::new();
    let mut mode = driver::CU_STREAM_CAPTURE_MODE_RELAXED;
    driver::cuThreadExchangeStreamCaptureMode(&mut mode)?;
    run_then_restore(
        "the thread's capture mode",
        operation,
        #[inline(always)]
        move || match mode {
            driver::CU_STREAM_CAPTURE_MODE_RELAXED => Ok(()),
            mut previous => driver::cuThreadExchangeStreamCaptureMode(&mut previous),
        },
        drop,
    )
}

#[inline(always)]
fn run_then_restore<T>(
    state: &'static str,
    operation: impl FnOnce() -> Result<T>,
    restore: impl Fn() -> Result<()>,
    undo: impl FnOnce(T),
) -> Result<T> {
    struct OnUnwind<'a, F: Fn() -> Result<()>>(&'a F);
    impl<F: Fn() -> Result<()>> Drop for OnUnwind<'_, F> {
        fn drop(&mut self) {
            self.0().unwrap_or_else(|error| log::failure("restoring the thread after a panic", &error));
        }
    }

    let on_unwind = OnUnwind(&restore);
    let outcome = operation();
    std::mem::forget(on_unwind);
    match restore() {
        Ok(()) => outcome,
        Err(error) => restore_failed(state, error, outcome, undo),
    }
}

#[cold]
fn restore_failed<T>(
    state: &str,
    not_restored: Error,
    outcome: Result<T>,
    undo: impl FnOnce(T),
) -> Result<T> {
    let not_restored = not_restored.because(format_args!("{state} was not restored"));
    match outcome {
        Ok(value) => {
            undo(value);
            // An allocation tries again after this status, and then its caller would never know.
            if not_restored.is(driver::CUDA_ERROR_OUT_OF_MEMORY) {
                log::failure("after an operation", &not_restored);
            }
            Err(not_restored)
        }
        Err(error) => {
            log::failure("after a failed operation", &not_restored);
            Err(error)
        }
    }
}
