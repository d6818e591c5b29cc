//! The leak report at exit.
//!
//! A signal handler may call `exit` while its thread has a lock that the report needs, be it ours or `malloc`'s.

use std::sync::{Once, OnceLock};

use super::{notes, report};
use crate::os::process;
use crate::os::threads::with_signals_blocked;
use crate::runtime::try_at_exit;

/// The process that has a scout: a thread that tries `malloc`'s locks at exit, since it does no harm by getting stuck.
static SCOUTED_PROCESS: OnceLock<u32> = OnceLock::new();
static SCOUT_SENT: Once = Once::new();
static SCOUT_BACK: Once = Once::new();

/// Reads the environment, at the library's first use.
pub(crate) fn start() {
    if process::setting("CUHANDLE_LEAKS").is_some_and(|value| value != "0") {
        notes::record_creation_sites();
        start_scout();
    }
    // Not an exit handler, so that handles in the program's static objects are released first.
    process::finalize_at_exit(report_leaks);
}

/// Long before it is needed, since to start a thread takes `malloc` too.
fn start_scout() {
    let scout = || {
        SCOUT_SENT.wait();
        process::wait_for_malloc();
        SCOUT_BACK.call_once(|| ());
    };
    if with_signals_blocked(|| std::thread::Builder::new().name("cuh-leaks".into()).spawn(scout)).is_ok() {
        SCOUTED_PROCESS.get_or_init(std::process::id);
    }
}

fn is_malloc_stuck() -> bool {
    SCOUT_SENT.call_once(|| ());
    SCOUTED_PROCESS.get() == Some(&std::process::id())
        && try_at_exit(|| SCOUT_BACK.is_completed().then_some(())).is_none()
}

fn report_leaks() {
    if notes::records_creation_sites() {
        let _ = std::panic::catch_unwind(|| match notes::can_be_read_at_exit() && !is_malloc_stuck() {
            true => report::print_leaks(),
            false => eprintln!("cuhandle: leaks cannot be reported, since exit interrupted a call"),
        });
    }
}
