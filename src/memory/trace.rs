//! Records a program's allocations in the file that `CUHANDLE_TRACE` names. `docs/memory.md` has the format.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use ::log::Level;

use crate::core::stream::Stream;
use crate::memory::buffer::Location;
use crate::os::process;
use crate::runtime::diagnostics::log;
use crate::runtime::{lock, try_at_exit};

const VERSION: u32 = 1;

struct Trace {
    file: BufWriter<File>,
    /// The number of each live allocation, by its address.
    live: HashMap<u64, u64>,
    allocations: u64,
}

/// Inside, `None` once writing has failed.
static TRACE: LazyLock<Option<Mutex<Option<Trace>>>> = LazyLock::new(|| {
    let path = process::setting("CUHANDLE_TRACE")?;
    let open = || {
        let mut file = BufWriter::new(File::create(&path)?);
        writeln!(file, "cuhandle-trace {VERSION}").map(|()| file)
    };
    // Not through the log, whose callback might allocate.
    let file = open().inspect_err(|error| {
        log::to_stderr(Level::Error, format_args!("CUHANDLE_TRACE={}: {error}", path.display()))
    });
    process::at_exit(finish);
    Some(Mutex::new(Some(Trace { file: file.ok()?, live: HashMap::new(), allocations: 0 })))
});

#[inline(always)]
pub(super) fn is_on() -> bool {
    static MAY_BE_ON: AtomicBool = AtomicBool::new(true);
    #[cold]
    fn look() -> bool {
        MAY_BE_ON.store(TRACE.is_some(), Relaxed);
        TRACE.is_some()
    }
    MAY_BE_ON.load(Relaxed) && look()
}

/// Returns whether it was recorded, which it is if the memory is a device's own.
#[cold]
pub(super) fn allocated(address: u64, size: usize, location: Location, stream: &Stream) -> bool {
    !location.is_host_accessible()
        && record(|trace| {
            let (number, timeline) = (trace.allocations, stream.channel().timeline.id);
            trace.allocations += 1;
            trace.live.insert(address, number);
            writeln!(trace.file, "a {number} {size} {} {timeline}", location.device())
        })
}

#[cold]
pub(super) fn released(address: u64) {
    record(|trace| trace.live.remove(&address).map_or(Ok(()), |number| writeln!(trace.file, "f {number}")));
}

extern "C" fn finish() {
    if !process::is_forked()
        && try_at_exit(|| TRACE.as_ref().is_none_or(|trace| trace.try_lock().is_ok()).then_some(())).is_some()
    {
        record(|trace| trace.file.flush());
    }
}

fn record(write: impl FnOnce(&mut Trace) -> io::Result<()>) -> bool {
    let Some(mut trace) = TRACE.as_ref().map(lock) else { return false };
    if let Some(Err(error)) = trace.as_mut().map(write) {
        *trace = None;
        log::to_stderr(Level::Error, format_args!("the trace ends here: {error}"));
    }
    trace.is_some()
}
