//! The queue of deferred releases. This file stands alone, so that the model checker can include it.
//!
//! A flush starts a new epoch and waits for the jobs of earlier ones, so a steady flow of releases
//! cannot starve it. A job that a job gives rise to inherits its epoch.

use std::collections::BTreeMap;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use super::sync::{Condvar, Mutex, MutexGuard};

/// Each lane has a thread, so that what can take long delays only its own kind.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Lane {
    /// Polls, and makes the driver calls that do not wait.
    Prompt,
    /// Makes the driver calls that wait for the GPU.
    Waiting,
    /// Runs user code.
    Callbacks,
    /// Makes the driver calls that a full queue may hold up, or that are slow in some other way.
    HeldUp,
    /// Polls for notifications. Those touch no stream, so a pause does not stop it.
    Notices,
}

impl Lane {
    pub const ALL: [Lane; 5] = [Lane::Prompt, Lane::Waiting, Lane::Callbacks, Lane::HeldUp, Lane::Notices];
}

/// When a job should next be tried.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Next {
    Now(Lane),
    /// At the next poll.
    Soon,
    /// At the next poll too, but it waits for a capture to end, which a flush does not.
    AfterCapture,
    /// At a poll that finds it first in its line, at this position.
    Behind(Line, u64),
}

/// Jobs that wait for work on one timeline. That completes in order, so only the first of them is polled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct Line {
    /// Who may want to hurry these jobs.
    pub group: u64,
    pub timeline: u64,
}

pub struct Job<T> {
    pub item: T,
    pub epoch: u64,
}

/// Jobs that a worker has taken, and must account for with `finish`.
pub struct Batch<T> {
    pub jobs: Vec<Job<T>>,
    pub polled: bool,
    pub receipt: Receipt,
}

pub struct Receipt {
    taken_in: u64,
    epochs: Vec<u64>,
}

struct State<T> {
    ready: [Vec<Job<T>>; Lane::ALL.len()],
    polling: Vec<Job<T>>,
    behind_capture: Vec<T>,
    /// By line and position, and then in order of arrival.
    in_line: BTreeMap<(Line, u64, u64), Job<T>>,
    arrivals: u64,
    epoch: u64,
    /// How many jobs each epoch has, queued or taken, apart from those behind a capture.
    outstanding: BTreeMap<u64, usize>,
    pauses: usize,
    stopped: bool,
    /// Whether the waiting lane works only while it has callers, and how many it has.
    confined: bool,
    callers: usize,
    busy_workers: usize,
    /// How many threads wait for `progress`.
    watchers: usize,
    /// Whether the prompt lane sleeps with no poll ahead.
    poller_idle: bool,
}

pub struct Queue<T> {
    state: Mutex<State<T>>,
    work: [Condvar; Lane::ALL.len()],
    progress: Condvar,
}

impl<T> State<T> {
    /// Returns the lane to wake, if any.
    fn file(&mut self, job: Job<T>, next: Next) -> Option<Lane> {
        if next != Next::AfterCapture {
            *self.outstanding.entry(job.epoch).or_default() += 1;
        }
        match next {
            Next::Now(lane) => {
                self.ready[lane as usize].push(job);
                return (self.ready[lane as usize].len() == 1).then_some(lane);
            }
            Next::Soon => self.polling.push(job),
            Next::AfterCapture => self.behind_capture.push(job.item),
            Next::Behind(line, position) => {
                self.arrivals += 1;
                self.in_line.insert((line, position, self.arrivals), job);
            }
        }
        std::mem::take(&mut self.poller_idle).then_some(Lane::Prompt)
    }

    fn hand_out(&mut self, jobs: Vec<Job<T>>, polled: bool) -> Batch<T> {
        self.busy_workers += 1;
        let receipt = Receipt { taken_in: self.epoch, epochs: jobs.iter().map(|job| job.epoch).collect() };
        Batch { jobs, polled, receipt }
    }

    fn recheck_captures(&mut self) {
        for item in std::mem::take(&mut self.behind_capture) {
            self.file(Job { item, epoch: self.epoch }, Next::Soon);
        }
    }
}

impl<T> Queue<T> {
    pub fn new() -> Queue<T> {
        let state = State {
            ready: Default::default(),
            polling: Vec::new(),
            behind_capture: Vec::new(),
            in_line: BTreeMap::new(),
            arrivals: 0,
            epoch: 0,
            outstanding: BTreeMap::new(),
            pauses: 0,
            stopped: false,
            confined: false,
            callers: 0,
            busy_workers: 0,
            watchers: 0,
            poller_idle: false,
        };
        Queue { state: Mutex::new(state), work: Default::default(), progress: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `epoch` is that of the job that gave rise to this one, if any.
    pub fn push(&self, item: T, next: Next, epoch: Option<u64>) {
        let mut state = self.lock();
        // The capture may have ended, and a flush begun, since the job looked. So it looks once more.
        let next = if next == Next::AfterCapture { Next::Soon } else { next };
        let job = Job { item, epoch: epoch.unwrap_or(state.epoch) };
        let wake = state.file(job, next);
        drop(state);
        if let Some(lane) = wake {
            self.work[lane as usize].notify_one();
        }
    }

    /// Waits for jobs, or returns `None` once stopped. The prompt lane also polls, from `poll_at` on.
    pub fn take(&self, lane: Lane, poll_at: Instant) -> Option<Batch<T>> {
        let mut state = self.lock();
        loop {
            if state.stopped {
                return None;
            }
            let is_shut = lane == Lane::Waiting && state.confined && state.callers == 0;
            let running = state.pauses == 0 && !is_shut || lane == Lane::Notices;
            let has_none =
                state.polling.is_empty() && state.behind_capture.is_empty() && state.in_line.is_empty();
            let polls = lane == Lane::Prompt && !has_none;
            let until_poll = (running && polls).then(|| poll_at.saturating_duration_since(Instant::now()));
            let polled = until_poll == Some(Duration::ZERO);
            if polled || running && !state.ready[lane as usize].is_empty() {
                let mut jobs = std::mem::take(&mut state.ready[lane as usize]);
                if polled {
                    state.recheck_captures();
                    jobs.append(&mut state.polling);
                }
                return Some(state.hand_out(jobs, polled));
            }
            if lane == Lane::Prompt {
                state.poller_idle = until_poll.is_none();
            }
            state = wait(&self.work[lane as usize], state, until_poll);
        }
    }

    /// The first line from `from` on, and the last position in it.
    pub fn line_from(&self, from: Line) -> Option<(Line, u64)> {
        let state = self.lock();
        let (line, ..) = *state.in_line.range((from, 0, 0)..).next()?.0;
        Some((line, state.in_line.range(..=(line, u64::MAX, u64::MAX)).next_back()?.0.1))
    }

    /// Takes the first job of a line, if its position is at most `last`. Any thread may.
    pub fn take_first(&self, line: Line, last: u64) -> Option<Batch<T>> {
        let mut state = Some(self.lock()).filter(|state| state.pauses == 0 && !state.stopped)?;
        let first = *state.in_line.range((line, 0, 0)..=(line, last, u64::MAX)).next()?.0;
        let job = state.in_line.remove(&first)?;
        Some(state.hand_out(vec![job], false))
    }

    /// Ends a batch. `unfinished` are those of its jobs that must be tried again.
    pub fn finish(&self, receipt: Receipt, unfinished: Vec<(Job<T>, Next)>) {
        let mut state = self.lock();
        let flush_began = state.epoch != receipt.taken_in;
        for (mut job, mut next) in unfinished {
            // A flush that began after the job looked at the capture is owed another look; earlier ones are not.
            if next == Next::AfterCapture && flush_began {
                (job.epoch, next) = (receipt.taken_in, Next::Soon);
            }
            if let Some(lane) = state.file(job, next) {
                self.work[lane as usize].notify_one();
            }
        }
        for epoch in receipt.epochs {
            *state.outstanding.get_mut(&epoch).expect("a taken job is outstanding") -= 1;
        }
        state.outstanding.retain(|_, jobs| *jobs > 0);
        state.busy_workers -= 1;
        if state.watchers > 0 {
            self.progress.notify_all();
        }
    }

    fn watch<'a>(
        &self,
        mut state: MutexGuard<'a, State<T>>,
        limit: Option<Duration>,
    ) -> MutexGuard<'a, State<T>> {
        state.watchers += 1;
        let mut state = wait(&self.progress, state, limit);
        state.watchers -= 1;
        state
    }

    /// Waits for the jobs queued so far. Without a deadline, it gives up on a paused queue.
    pub fn flush(&self, deadline: Option<Instant>) -> Result<(), Unflushed> {
        let mut state = self.lock();
        state.recheck_captures();
        self.work[Lane::Prompt as usize].notify_one();
        let last = state.epoch;
        state.epoch += 1;
        while !state.stopped && state.outstanding.first_key_value().is_some_and(|(first, _)| *first <= last) {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match left {
                Some(Duration::ZERO) => return Err(Unflushed::TimedOut),
                None if state.pauses > 0 => return Err(Unflushed::Paused),
                _ => state = self.watch(state, left),
            }
        }
        Ok(())
    }

    /// Says whether the waiting lane works only during a [`WaitingCaller`].
    pub fn confine(&self, confined: bool) {
        self.lock().confined = confined;
        self.work[Lane::Waiting as usize].notify_one();
    }

    pub fn waiting_caller(&self) -> WaitingCaller<'_, T> {
        self.lock().callers += 1;
        self.work[Lane::Waiting as usize].notify_one();
        WaitingCaller(self)
    }

    pub fn is_unlocked(&self) -> bool {
        self.state.try_lock().is_ok()
    }

    /// Stops workers from taking jobs, until as many calls of `resume`.
    pub fn pause(&self) {
        self.lock().pauses += 1;
    }

    /// Whether the queue was paused.
    pub fn resume(&self) -> bool {
        let mut state = self.lock();
        let Some(pauses) = state.pauses.checked_sub(1) else { return false };
        state.pauses = pauses;
        self.work.iter().for_each(Condvar::notify_one);
        true
    }

    /// Ends the workers, and waits until `deadline` for all but `spared` of them to finish their batch.
    pub fn stop(&self, spared: usize, deadline: Instant) {
        let mut state = self.lock();
        state.stopped = true;
        self.work.iter().for_each(Condvar::notify_one);
        self.progress.notify_all();
        while state.busy_workers > spared {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return };
            state = self.watch(state, Some(left));
        }
    }
}

/// A call that waits for releases, and so lets a confined waiting lane work.
pub struct WaitingCaller<'a, T>(&'a Queue<T>);

impl<T> Drop for WaitingCaller<'_, T> {
    fn drop(&mut self) {
        self.0.lock().callers -= 1;
    }
}

#[derive(Debug, PartialEq)]
pub enum Unflushed {
    TimedOut,
    Paused,
}

fn wait<'a, S>(signal: &Condvar, state: MutexGuard<'a, S>, limit: Option<Duration>) -> MutexGuard<'a, S> {
    match limit {
        Some(limit) => signal.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0,
        None => signal.wait(state).unwrap_or_else(PoisonError::into_inner),
    }
}
