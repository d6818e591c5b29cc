//! The threads that work off the queue.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ::log::Level;
use crossbeam_utils::atomic::AtomicCell;

use super::queue::{Job, Lane, Next, Queue};
use super::{Deferred, attempt};
use crate::os::threads::with_signals_blocked;
use crate::runtime::diagnostics::{log, notes};
use crate::runtime::thread;
use crate::{Error, Result, Status};

const SHORTEST_POLL: Duration = Duration::from_micros(50);
const LONGEST_POLL: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_millis(50);

pub(super) static QUEUE: LazyLock<Queue<Deferred>> = LazyLock::new(Queue::new);

/// Whether the latest poll had at least `BRISK_BATCH` jobs, finished some, and has more coming.
static BRISK: AtomicCell<bool> = AtomicCell::new(false);
const BRISK_BATCH: usize = 8;

pub(super) fn is_polling_briskly() -> bool {
    BRISK.load()
}

pub(super) fn push(deferred: Deferred, next: Next) {
    QUEUE.push(deferred, next, thread::local().releases.epoch.get());
    start(next);
}

#[derive(Clone, Copy, PartialEq)]
enum Worker {
    NotNeeded,
    Running,
    FailedToStart,
}

static WORKERS: [AtomicCell<Worker>; 3] = [const { AtomicCell::new(Worker::NotNeeded) }; 3];

/// Starts the thread that `next` needs. If that fails, the job stays queued and the next one tries again.
fn start(next: Next) {
    let lane = if let Next::Now(lane) = next { lane } else { Lane::Prompt };
    start_lane(lane).unwrap_or_else(|error| log::failure("releases are held up", &error));
}

/// For a flush, which would otherwise wait for a thread that does not exist.
pub(super) fn retry_failed_starts() -> Result<()> {
    let lanes = [Lane::Prompt, Lane::Waiting, Lane::Callbacks].into_iter();
    lanes.filter(|lane| WORKERS[*lane as usize].load() == Worker::FailedToStart).try_for_each(start_lane)
}

fn start_lane(lane: Lane) -> Result<()> {
    let worker = &WORKERS[lane as usize];
    if worker.load() == Worker::Running || worker.swap(Worker::Running) == Worker::Running {
        return Ok(());
    }
    let builder = std::thread::Builder::new().name(format!("cuh-{lane:?}").to_lowercase());
    with_signals_blocked(|| builder.spawn(move || work(lane))).map(drop).map_err(|error| {
        worker.store(Worker::FailedToStart);
        Error::new(Status::SYSTEM, format!("cannot start a thread: {error}"))
    })
}

fn work(lane: Lane) {
    let local = thread::local();
    local.releases.lane.set(Some(lane));
    let (mut interval, mut poll_at) = (SHORTEST_POLL, Instant::now());
    while let Some(batch) = QUEUE.take(lane, poll_at) {
        let (began, taken) = (Instant::now(), batch.jobs.len());
        local.releases.waited_for.take();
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
            // Backs off while nothing completes, and rests as long as a vain poll of very many jobs took.
            let in_vain = unfinished.len() == taken;
            interval = if in_vain {
                (2 * interval).min(LONGEST_POLL).max(began.elapsed().min(LONGEST_REST))
            } else {
                SHORTEST_POLL
            };
            poll_at = Instant::now() + interval;
            BRISK.store(!in_vain && taken >= BRISK_BATCH && QUEUE.has_jobs_to_poll());
        }
        QUEUE.finish(batch.receipt, unfinished);
    }
    // Ending the thread would run the driver's thread-local destructors while exit tears the driver down.
    loop {
        std::thread::park();
    }
}
