//! Messages go to the `log` facade, and to the C callback if one is set. With neither, they go to stderr.
//!
//! We never install a logger, since that would take the facade from a Rust program.

use std::cell::Cell;
use std::fmt;
use std::io::Write;
use std::sync::{Arc, LazyLock, Mutex};

use log::{Level, LevelFilter};

use crate::os::process;
use crate::os::threads::Uncancellable;
use crate::runtime::{lock, release, wait_until};
use crate::{Error, driver};

pub(crate) type Callback = Box<dyn Fn(Level, &str) + Send + Sync>;

struct Sink {
    level: LevelFilter,
    callback: Option<Arc<Callback>>,
}

static SINK: LazyLock<Mutex<Sink>> = LazyLock::new(|| {
    let level = process::setting("CUHANDLE_LOG").map(|level| {
        let level = level.to_string_lossy();
        level.parse().unwrap_or_else(|_| {
            to_stderr(
                Level::Warn,
                format_args!("CUHANDLE_LOG={level} is none of off, error, warn, info, debug"),
            );
            LevelFilter::Warn
        })
    });
    Mutex::new(Sink { level: level.unwrap_or(LevelFilter::Warn), callback: None })
});

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Restores `IN_CALLBACK`. What the library logs inside a logger or the callback goes to stderr, and not there again.
struct InCallback(bool);

impl Drop for InCallback {
    fn drop(&mut self) {
        IN_CALLBACK.set(self.0);
    }
}

pub(crate) fn set_level(level: LevelFilter) {
    lock(&SINK).level = level;
}

pub(crate) fn is_enabled(level: Level) -> bool {
    level <= lock(&SINK).level.max(log::max_level())
}

/// Returns once the previous callback is running on no other thread.
pub(crate) fn set_callback(callback: Option<Callback>) {
    let previous = std::mem::replace(&mut lock(&SINK).callback, callback.map(Arc::new));
    if let Some(previous) = previous.filter(|_| !IN_CALLBACK.get()) {
        wait_until(|| Arc::strong_count(&previous) == 1);
    }
}

/// Reports a failure that has no caller to return to.
#[cold]
pub(crate) fn failure(what: impl fmt::Display, error: &Error) {
    if !error.is(driver::CUDA_ERROR_DEINITIALIZED) {
        emit(Level::Error, format_args!("{what}: {error}"));
    }
}

#[cold]
pub(crate) fn emit(level: Level, message: fmt::Arguments<'_>) {
    if process::is_forked() {
        return;
    }
    let (wanted, callback) = {
        let sink = lock(&SINK);
        (level <= sink.level, sink.callback.clone())
    };
    if !wanted && level > log::max_level() {
        return;
    }
    let user_code = process::is_running() && !IN_CALLBACK.get() && release::may_run_user_code();
    let has_logger = user_code && log::max_level() != LevelFilter::Off;
    let (_whole, _inside) = (Uncancellable::new(), InCallback(IN_CALLBACK.replace(true)));
    if has_logger {
        log::log!(target: "cuhandle", level, "{message}");
    }
    match callback.filter(|_| user_code) {
        _ if !wanted => {}
        Some(callback) => callback(level, &message.to_string()),
        None if has_logger => {}
        None => to_stderr(level, message),
    }
}

pub(crate) fn to_stderr(level: Level, message: fmt::Arguments<'_>) {
    let line = format!("cuhandle: {}: {message}\n", level.as_str().to_lowercase());
    // With stderr closed, there is no one left to tell.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
