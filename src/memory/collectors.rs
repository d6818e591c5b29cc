//! Collectors: callers' code that may release buffers when memory has run out.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use ::log::Level;

use crate::Result;
use crate::core::host::HostHandle;
use crate::core::owner::OwnerHandle;
use crate::runtime::diagnostics::log;
use crate::runtime::{lock, release};

type Collect = Arc<dyn Fn(i32, usize) + Send + Sync>;

static COLLECTORS: Mutex<BTreeMap<u64, Collect>> = Mutex::new(BTreeMap::new());

/// Has `collect` called before a call fails for lack of memory, for as long as the returned handle lives. It gets
/// the device, or -1 for the host, and the size of the request, or 0 if that is unknown.
///
/// It runs on the thread of the failing call, and may release handles, after which that call tries again. It is
/// not called once `host` is detached, nor for a call that a collector makes.
pub fn add_collector(
    host: Option<&HostHandle>,
    collect: impl Fn(i32, usize) + Send + Sync + 'static,
) -> Result<OwnerHandle> {
    static NUMBERS: AtomicU64 = AtomicU64::new(0);
    let (number, host) = (NUMBERS.fetch_add(1, Relaxed), host.cloned());
    let owner = OwnerHandle::new(None, move || {
        let collector = lock(&COLLECTORS).remove(&number);
        drop(collector);
    })?;
    let guarded = move |device, size| _ = HostHandle::run_for(host.as_ref(), || collect(device, size));
    lock(&COLLECTORS).insert(number, Arc::new(guarded));
    Ok(owner)
}

/// Returns whether there were any.
pub(super) fn run(device: i32, size: usize) -> bool {
    thread_local!(static IS_COLLECTING: Cell<bool> = const { Cell::new(false) });
    let collectors: Vec<Collect> = lock(&COLLECTORS).values().cloned().collect();
    if collectors.is_empty() || !release::may_run_user_code() || IS_COLLECTING.replace(true) {
        return false;
    }
    for collect in collectors {
        if catch_unwind(AssertUnwindSafe(|| collect(device, size))).is_err() {
            log::emit(Level::Error, format_args!("a collector panicked"));
        }
    }
    IS_COLLECTING.set(false);
    true
}
