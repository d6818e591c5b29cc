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
    // Not an exit handler, so that handles in the program's static objects are released first.
    process::finalize_at_exit(report_leaks);
}

fn report_leaks() {
    if notes::records_creation_sites() {
        let _ = std::panic::catch_unwind(|| match notes::can_be_read_at_exit() {
            true => report::print_leaks(),
            false => eprintln!("cuhandle: leaks cannot be reported, since exit interrupted a call"),
        });
    }
}
