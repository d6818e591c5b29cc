//! The threads that work off the queue.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ::log::Level;

use super::queue::{Job, Lane, Next, Queue};
use super::{Deferred, attempt};
use crate::diagnostics::{log, notes};
use crate::runtime::thread;

const SHORTEST_POLL: Duration = Duration::from_micros(50);
const LONGEST_POLL: Duration = Duration::from_millis(2);

pub(super) static QUEUE: LazyLock<Queue<Deferred>> = LazyLock::new(Queue::new);

pub(super) fn push(deferred: Deferred, next: Next) {
    QUEUE.push(deferred, next, thread::local().releases.epoch.get());
    start(next);
}

/// Starts the thread that `next` needs. If that fails, the job stays queued and the next one tries again.
fn start(next: Next) {
    static STARTED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
    let lane = if let Next::Now(lane) = next { lane } else { Lane::Prompt };
    let started = &STARTED[lane as usize];
    if started.load(Relaxed) || started.swap(true, Relaxed) {
        return;
    }
    let builder = std::thread::Builder::new().name(format!("cuh-{lane:?}").to_lowercase());
    if let Err(error) = with_signals_blocked(|| builder.spawn(move || work(lane))) {
        started.store(false, Relaxed);
        log::emit(Level::Error, format_args!("cannot start a release thread: {error}"));
    }
}

/// A new thread inherits the mask, so the program's signals never land on ours.
fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are plain data, initialized by these calls before they are read.
    unsafe {
        let (mut all, mut previous) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());
        spawned
    }
}

fn work(lane: Lane) {
    let local = thread::local();
    local.releases.lane.set(Some(lane));
    let (mut interval, mut poll_at) = (SHORTEST_POLL, Instant::now());
    while let Some(batch) = QUEUE.take(lane, poll_at) {
        let (began, taken) = (Instant::now(), batch.jobs.len());
        local.releases.batch.set(local.releases.batch.get() + 1);
        let (mut unfinished, debugging) = (Vec::new(), log::is_enabled(Level::Debug));
        for Job { item, epoch } in batch.jobs {
            local.releases.epoch.set(Some(epoch));
            let retired = item.parked.unpark();
            let name = debugging.then(|| notes::name(retired.slot()));
            if let Some((item, next)) = attempt(retired, item.failures, local, false) {
                start(next);
                unfinished.push((Job { item, epoch }, next));
            } else if let Some(name) = name {
                log::emit(Level::Debug, format_args!("the background is done with {name}"));
            }
        }
        if batch.polled {
            // Backs off while nothing completes, and never spends more than half its time polling in vain.
            let in_vain = unfinished.len() == taken;
            interval =
                if in_vain { (2 * interval).min(LONGEST_POLL).max(began.elapsed()) } else { SHORTEST_POLL };
            poll_at = Instant::now() + interval;
        }
        QUEUE.finish(batch.receipt, unfinished);
    }
}
