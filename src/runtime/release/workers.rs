//! The threads that work off the queue.

use std::sync::{LazyLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

use ::log::Level;
use crossbeam_utils::atomic::AtomicCell;

use super::queue::{Batch, Job, Lane, Line, Next, Queue};
use super::{Deferred, attempt};
use crate::os::process;
use crate::os::threads::with_signals_blocked;
use crate::runtime::Lock;
use crate::runtime::diagnostics::{log, notes};
use crate::runtime::table::Slot;
use crate::runtime::thread::{self, Local};
use crate::{Error, Result, Status};

const SHORTEST_POLL: Duration = Duration::from_micros(50);
const LONGEST_POLL: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_millis(50);

pub(super) static QUEUE: LazyLock<Queue<Deferred>> = LazyLock::new(Queue::new);

/// Held to read during each try that does not wait, while its job is not parked.
static PROMPT_TRIES: RwLock<()> = RwLock::new(());
/// What the job in the waiting lane's hands holds.
static HELD_WHILE_WAITING: Lock<Vec<&'static Slot>> = Lock::new(Vec::new());

/// Runs `look` while each queued release is parked, but for one that waits in the driver. It gets what that holds.
pub(crate) fn with_jobs_parked<T>(look: impl FnOnce(&dyn Fn() -> Vec<&'static Slot>) -> T) -> T {
    let _still = PROMPT_TRIES.write().unwrap_or_else(PoisonError::into_inner);
    look(&|| HELD_WHILE_WAITING.lock().clone())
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

static WORKERS: [AtomicCell<Worker>; Lane::ALL.len()] =
    [const { AtomicCell::new(Worker::NotNeeded) }; Lane::ALL.len()];

/// Starts the thread that `next` needs. If that fails, the job stays queued and the next one tries again.
fn start(next: Next) {
    let lane = if let Next::Now(lane) = next { lane } else { Lane::Prompt };
    start_lane(lane).unwrap_or_else(|error| log::failure("releases are held up", &error));
}

pub(super) fn have_started() -> bool {
    WORKERS.iter().any(|worker| worker.load() == Worker::Running)
}

/// For a flush, which would otherwise wait for a thread that does not exist.
pub(super) fn retry_failed_starts() -> Result<()> {
    let lanes = Lane::ALL.into_iter();
    lanes.filter(|lane| WORKERS[*lane as usize].load() == Worker::FailedToStart).try_for_each(start_lane)
}

fn start_lane(lane: Lane) -> Result<()> {
    let worker = &WORKERS[lane as usize];
    if worker.load() == Worker::Running || worker.swap(Worker::Running) == Worker::Running {
        return Ok(());
    }
    process::refuse_forks();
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
        let (began, polled) = (Instant::now(), batch.polled);
        local.releases.waited_for.take();
        local.releases.batch.set(local.releases.batch.get() + 1);
        let mut has_progress = run(batch, local, None);
        if polled || lane == Lane::Notices {
            has_progress |= polled && poll_lines(None, local);
            // Backs off while nothing completes, and rests as long as a vain poll of very many jobs took.
            interval = match has_progress {
                true => SHORTEST_POLL,
                false => (2 * interval).min(LONGEST_POLL).max(began.elapsed().min(LONGEST_REST)),
            };
            poll_at = Instant::now() + interval;
        }
        if lane == Lane::Notices {
            std::thread::sleep(interval);
        }
    }
    // Ending the thread would run the driver's thread-local destructors while exit tears the driver down.
    loop {
        std::thread::park();
    }
}

/// Tries each job, and says whether any got further: to its end, or out of the `line` that it was in.
fn run(batch: Batch<Deferred>, local: &'static Local, line: Option<Line>) -> bool {
    let (mut unfinished, mut has_progress) = (Vec::new(), false);
    let debugging = !batch.jobs.is_empty() && log::is_enabled(Level::Debug);
    for Job { item, epoch } in batch.jobs {
        local.releases.epoch.set(Some(epoch));
        let lane = local.releases.lane.get();
        let _trying = (lane == Some(Lane::Prompt)).then(|| PROMPT_TRIES.read());
        if lane == Some(Lane::Waiting) {
            let holds = item.parked.slot().glance_at_parked().map(|parked| parked.holds);
            *HELD_WHILE_WAITING.lock() = holds.unwrap_or_default();
        }
        let retired = item.parked.unpark();
        let name = debugging.then(|| notes::name(retired.slot()));
        if let Some((item, next)) = attempt(retired, item.failures, local, false) {
            has_progress |= line.is_some_and(|line| !matches!(next, Next::Behind(again, _) if again == line));
            start(next);
            unfinished.push((Job { item, epoch }, next));
        } else {
            has_progress = true;
            name.inspect(|name| log::emit(Level::Debug, format_args!("the background is done with {name}")));
        }
        if lane == Some(Lane::Waiting) {
            HELD_WHILE_WAITING.lock().clear();
        }
    }
    QUEUE.finish(batch.receipt, unfinished);
    has_progress
}

/// Works off each line of `group`, or of all, up to its first job that must go on waiting.
fn poll_lines(group: Option<u64>, local: &'static Local) -> bool {
    let (mut from, mut has_progress) = (Line { group: group.unwrap_or(0), timeline: 0 }, false);
    let is_wanted = |(line, _): &(Line, u64)| group.is_none_or(|group| group == line.group);
    while let Some((line, last)) = QUEUE.line_from(from).filter(is_wanted) {
        while QUEUE.take_first(line, last).is_some_and(|first| run(first, local, Some(line))) {
            has_progress = true;
        }
        from = Line { timeline: line.timeline + 1, ..line };
    }
    has_progress
}

/// Does the poller's work on the lines of `group`, or of all, for a caller who needs their memory now. It runs
/// no user code. Returns whether any release got further.
pub(crate) fn hurry(group: Option<u64>) -> bool {
    let local = thread::local();
    let (lane, epoch) = (local.releases.lane.replace(Some(Lane::Prompt)), local.releases.epoch.get());
    let has_progress = poll_lines(group, local);
    local.releases.lane.set(lane);
    local.releases.epoch.set(epoch);
    has_progress
}
