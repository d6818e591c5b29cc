//! What happens when a resource's last reference goes: at once what is safe at once, the rest in the background.

mod errand;
mod loans;
mod queue;
mod site;
mod workers;

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{self};
use std::time::{Duration, Instant};

use ::log::Level;
pub(crate) use errand::errand;
pub(crate) use loans::{Loan, NotDue};
pub(crate) use queue::{Lane, Line};
use queue::{Next, Unflushed};
pub(crate) use site::Site;
use workers::QUEUE;
pub(crate) use workers::{hurry, with_jobs_parked};

use super::table::{AnyHandle, Parked, Retired};
use super::thread::{self, Local};
use super::{gate, scope};
use crate::os::process;
use crate::os::threads::Uncancellable;
use crate::runtime::diagnostics::{log, notes};
use crate::status::driver_codes;
use crate::{Error, Result, Status, driver};

/// Releases nest this deep before further ones are put off until the outermost is done.
const MAX_DEPTH: u32 = 8;
/// A release that keeps failing is leaked after this many tries.
const MAX_FAILURES: u8 = 4;
/// How long exit waits for a release in progress.
pub(super) const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// How many `defer` scopes are open.
static OPEN_DEFERRALS: AtomicUsize = AtomicUsize::new(0);

/// On whose behalf a reference is dropped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum By {
    /// C's release.
    Caller,
    /// A typed Rust handle: a caller's, unless it is dropped as part of another resource.
    Holder,
    Library,
}

/// Why a resource cannot be given back yet.
pub(crate) enum Wait {
    /// It needs another thread.
    Lane(Lane),
    /// It needs something that comes by itself, such as the end of queued work.
    Poll,
    /// It needs the work up to a position on a timeline.
    Behind(Line, u64),
    /// It needs a capture to end.
    Capture,
    /// Like `Poll`, but no flush waits for it.
    Unhurried,
    /// It now belongs to this holder, and is retired anew when that lets go.
    HeldBy(AnyHandle),
    /// A step before the release itself failed, so trying again is safe.
    Failed(Error),
}

impl From<Error> for Wait {
    fn from(error: Error) -> Wait {
        Wait::Failed(error)
    }
}

/// A thread's part in releases.
#[derive(Default)]
pub(crate) struct ThreadReleases {
    depth: Cell<u32>,
    too_deep: RefCell<Vec<Retired>>,
    only_queue: Cell<bool>,
    /// On our own threads: which one, the number of its batch, and the epoch of its job.
    lane: Cell<Option<Lane>>,
    pub batch: Cell<u64>,
    epoch: Cell<Option<u64>>,
    waited_for: RefCell<Vec<u64>>,
}

struct Deferred {
    parked: Parked,
    failures: u8,
}

/// Releases a resource whose last reference has just gone.
#[inline(never)]
pub(super) fn begin(retired: Retired, by: By) {
    if process::is_forked() {
        return;
    }
    let local = thread::local();
    let _whole = Uncancellable::new();
    let depth = local.releases.depth.get();
    if depth == MAX_DEPTH {
        return local.releases.too_deep.borrow_mut().push(retired);
    }
    let by_caller = Site::of(local, by).by_caller;
    if let Some((deferred, next)) = attempt(retired, 0, local, by_caller) {
        workers::push(deferred, next);
    }
}

/// Tries a release and those that follow from it. Returns it if it must be tried again.
#[inline]
fn attempt(
    retired: Retired,
    failures: u8,
    local: &'static Local,
    by_caller: bool,
) -> Option<(Deferred, Next)> {
    let state = &local.releases;
    let depth = state.depth.get();
    state.depth.set(depth + 1);
    let unfinished = try_one(retired, failures, &Site { local, by_caller });
    if depth == 0 && !state.too_deep.borrow().is_empty() {
        release_too_deep(local);
    }
    state.depth.set(depth);
    unfinished
}

#[cold]
fn release_too_deep(local: &Local) {
    let next = || local.releases.too_deep.borrow_mut().pop();
    while let Some(retired) = next() {
        begin(retired, By::Library);
    }
}

#[inline]
fn try_one(mut retired: Retired, failures: u8, site: &Site) -> Option<(Deferred, Next)> {
    let unfinished = catch_unwind(AssertUnwindSafe(|| {
        let outcome = if process::is_running() { retired.retire(site) } else { Ok(()) };
        match outcome {
            Ok(()) => retired.vacate(site.local),
            Err(wait) => return postpone(retired, wait, failures),
        }
        None
    }));
    unfinished.unwrap_or_else(|_| {
        log::emit(Level::Error, format_args!("a release panicked, and its resource is leaked"));
        None
    })
}

#[cold]
fn postpone(retired: Retired, wait: Wait, mut failures: u8) -> Option<(Deferred, Next)> {
    let next = match wait {
        Wait::Lane(lane) => Next::Now(lane),
        Wait::Poll => Next::Soon,
        Wait::Behind(line, position) => Next::Behind(line, position),
        Wait::Capture | Wait::Unhurried => Next::AfterCapture,
        Wait::HeldBy(holder) => {
            holder.resource().ownership().expect("a holder keeps handles").keep(retired.revive());
            return None;
        }
        Wait::Failed(error) if error.is(driver::CUDA_ERROR_NOT_PERMITTED) && scope::in_driver_callback() => {
            Next::Now(Lane::Prompt)
        }
        Wait::Failed(error) => {
            failures += 1;
            let name = notes::name(retired.slot());
            if failures == MAX_FAILURES {
                log::failure(format_args!("{name} is leaked"), &error);
                // Parked for good, so that reports show it.
                retired.park();
                return None;
            }
            // A fault has a report of its own.
            if failures == 1 && !driver_codes::is_sticky(error.status().code()) {
                log::emit(Level::Warn, format_args!("the release of {name} will be tried again: {error}"));
            }
            Next::Soon
        }
    };
    Some((Deferred { parked: retired.park(), failures }, next))
}

/// Runs `operation` such that the releases in it call neither the driver nor user code on this thread.
pub(crate) fn only_queue<T>(operation: impl FnOnce() -> T) -> T {
    struct Restore(&'static Cell<bool>, bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    if process::is_forked() {
        return operation();
    }
    let flag = &thread::local().releases.only_queue;
    let _restore = Restore(flag, flag.replace(true));
    operation()
}

/// Whether user code may run on this thread now.
pub(crate) fn may_run_user_code() -> bool {
    !process::is_forked() && !thread::local().releases.only_queue.get() && !scope::in_driver_callback()
}

/// Whether the background can get on while this thread waits for it.
pub(crate) fn may_wait_for_releases() -> bool {
    !is_in_callback() && !is_deferred()
}

fn is_in_callback() -> bool {
    thread::local().releases.lane.get().is_some() || !may_run_user_code()
}

/// Whether releases must only queue, process-wide.
#[inline]
pub(crate) fn is_deferred() -> bool {
    OPEN_DEFERRALS.load(SeqCst) > 0
}

pub(crate) fn defer_begin() -> Result<()> {
    process::check()?;
    super::start();
    QUEUE.pause();
    OPEN_DEFERRALS.fetch_add(1, SeqCst);
    // Waits out the releases that have already looked at a capture.
    drop(gate::DEFERRALS.close());
    Ok(())
}

pub(crate) fn defer_end() -> Result<()> {
    process::check()?;
    let unmatched = || Error::invalid("no deferral is open");
    OPEN_DEFERRALS.fetch_update(SeqCst, SeqCst, |open| open.checked_sub(1)).map_err(|_| unmatched())?;
    QUEUE.resume().then_some(()).ok_or_else(unmatched)
}

/// Waits for the releases that went to the background so far, and for those that follow from them.
pub(crate) fn flush(deadline: Option<Instant>) -> Result<()> {
    process::check()?;
    let would_deadlock = |cause| Error::new(Status::WOULD_DEADLOCK, cause);
    if is_in_callback() {
        return Err(would_deadlock("releases cannot finish until this callback returns"));
    }
    workers::retry_failed_starts()?;
    let _waiting = waiting_caller();
    loans::flush_with_returns(deadline, || QUEUE.flush(deadline)).map_err(|unflushed| match unflushed {
        Unflushed::TimedOut => Error::new(Status::TIMEOUT, "deferred releases are still pending"),
        Unflushed::Paused => would_deadlock("releases cannot finish while they are deferred"),
    })
}

/// Says whether the frees that stall a context begin only during calls that wait for releases anyway: a
/// [`flush`](crate::flush), an allocation that has run out of memory, or pinning memory again. By default they begin at
/// once, in the background, which can deadlock work that waits for a later launch, as a collective does.
///
/// They are those of arrays, libraries, modules, contexts, graphics resources, managed and registered memory, and the
/// wait for a context that stands in for a stream that we cannot reach. A flush that times out may leave some going on.
pub fn confine_stalling_frees(confined: bool) -> Result<()> {
    process::check().map(|()| QUEUE.confine(confined))
}

/// While the result lasts, stalling frees may begin.
pub(crate) fn waiting_caller() -> impl Sized {
    QUEUE.waiting_caller()
}

/// Quiesces our threads, at exit.
pub(crate) fn stop() {
    if workers::have_started() && super::try_at_exit(|| QUEUE.is_unlocked().then_some(())).is_some() {
        let on_worker = thread::if_attached().is_some_and(|local| local.releases.lane.get().is_some());
        QUEUE.stop(usize::from(on_worker), Instant::now() + EXIT_PATIENCE);
    }
}

/// While one of these exists, releases on every thread only queue. It is for captures that other code begins.
#[must_use = "releases are deferred only until this is dropped"]
#[derive(Debug)]
pub struct Deferral(());

impl Deferral {
    /// Defers releases, and waits out those that are about to use a stream.
    pub fn begin() -> Result<Deferral> {
        defer_begin().map(|()| Deferral(()))
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        // It fails only in a forked child, where releases do nothing anyway.
        let _ = defer_end();
    }
}

/// Drops `handle` without calling the driver or user code on this thread.
pub fn release_deferred(handle: impl Into<AnyHandle>) {
    only_queue(|| drop(handle.into()));
}
