//! What is alive, what holds it, and what went wrong when no caller was there to be told.

pub(crate) mod log;
pub(crate) mod notes;
pub(crate) mod report;

use crate::os::process;

/// Reads the environment, at the library's first use.
pub(crate) fn start() {
    if process::setting("CUHANDLE_LEAKS").is_some_and(|value| value != "0") {
        notes::record_creation_sites();
    }
    // Makes a static link keep the finalizer.
    std::hint::black_box(&AFTER_EXIT_HANDLERS);
}

/// A finalizer, not an exit handler, so that handles in the program's static objects are released first.
#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_EXIT_HANDLERS: extern "C" fn() = report_leaks;

extern "C" fn report_leaks() {
    if notes::records_creation_sites() && !process::is_forked() {
        let _ = std::panic::catch_unwind(report::print_leaks);
    }
}
