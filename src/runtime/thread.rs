//! Each thread's own state, which keeps the fast paths off shared cache lines.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use super::bytes::ThreadBytes;
use super::gate::ThreadPasses;
use super::lock;
use super::release::ThreadReleases;
use super::table::VacantSlots;
use crate::os::process;
use crate::os::threads::ExitHook;

/// How many ways contended state is split. Threads beyond this many share.
pub(crate) const SHARDS: usize = 32;

/// Never freed: when its thread ends, it passes to the next one.
#[repr(C, align(128))]
pub(crate) struct Local {
    id: Cell<u64>,
    pub shard: usize,
    pub gate_guards: Cell<u32>,
    pub releases: ThreadReleases,
    pub counters: Counters,
    pub vacant_slots: VacantSlots,
}

/// The part of a thread's state that other threads read. Only its own thread writes to it.
#[derive(Default)]
pub(crate) struct Counters {
    pub passes: ThreadPasses,
    pub bytes: ThreadBytes,
}

static COUNTERS: Mutex<Vec<&'static Counters>> = Mutex::new(Vec::new());

/// Those of every thread that has used the library so far.
pub(crate) fn all_counters() -> Vec<&'static Counters> {
    lock(&COUNTERS).clone()
}

impl Local {
    /// Tells this thread from every other that has run, or will. Never 0.
    pub fn id(&self) -> u64 {
        self.id.get()
    }
}

struct Idle(&'static Local);
// SAFETY: a `Local` is idle only once its thread has let go of it.
unsafe impl Send for Idle {}

static IDLE: Mutex<Vec<Idle>> = Mutex::new(Vec::new());

thread_local! {
    // No destructor, so that it works while other thread-locals are being destroyed.
    static LOCAL: Cell<Option<&'static Local>> = const { Cell::new(None) };
}

/// Not for a forked child, since a thread's first call takes a lock.
#[inline(always)]
pub(crate) fn local() -> &'static Local {
    LOCAL.get().unwrap_or_else(attach)
}

/// `local`, without taking any lock.
pub(crate) fn if_attached() -> Option<&'static Local> {
    LOCAL.get()
}

#[cold]
fn attach() -> &'static Local {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    static RECORDS: AtomicU64 = AtomicU64::new(0);
    static AT_THREAD_EXIT: OnceLock<ExitHook> = OnceLock::new();

    super::start();
    let idle = lock(&IDLE).pop();
    let local = idle.map(|idle| idle.0).unwrap_or_else(|| {
        let local: &Local = Box::leak(Box::new(Local {
            id: Cell::new(0),
            shard: RECORDS.fetch_add(1, Relaxed) as usize % SHARDS,
            gate_guards: Cell::new(0),
            releases: ThreadReleases::default(),
            counters: Counters::default(),
            vacant_slots: VacantSlots::default(),
        }));
        lock(&COUNTERS).push(&local.counters);
        local
    });
    local.id.set(THREADS.fetch_add(1, Relaxed) + 1);
    LOCAL.set(Some(local));

    AT_THREAD_EXIT.get_or_init(|| ExitHook::new(detach)).arm();
    local
}

extern "C" fn detach(_: *mut c_void) {
    if let Some(local) = LOCAL.take().filter(|_| !process::is_forked()) {
        lock(&IDLE).push(Idle(local));
    }
}
