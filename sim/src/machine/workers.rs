//! The driver's own threads. One is started whenever all are busy, since a host function may block.

use std::collections::VecDeque;
use std::sync::Condvar;

use super::platform;
use super::prelude::*;

const MAX_WORKERS: usize = 256;

static JOB_QUEUED: Condvar = Condvar::new();

type Job = Box<dyn FnOnce(&mut Sim) + Send>;

#[derive(Default)]
pub struct Workers {
    jobs: VecDeque<Job>,
    started: usize,
    /// Jobs that are queued or running.
    unfinished: usize,
}

impl Workers {
    pub fn are_idle(&self) -> bool {
        self.unfinished == 0
    }
}

pub fn spawn(state: &mut State, job: impl FnOnce(&mut Sim) + Send + 'static) {
    let workers = &mut state.workers;
    workers.jobs.push_back(Box::new(job));
    workers.unfinished += 1;
    if workers.started < workers.unfinished.min(MAX_WORKERS) && start_thread() {
        workers.started += 1;
    }
    assert!(workers.started > 0, "no thread can be started to run queued work");
    JOB_QUEUED.notify_one();
}

/// Starts a worker that takes none of the application's signals.
fn start_thread() -> bool {
    platform::with_signals_blocked(|| std::thread::Builder::new().name("simulated-gpu".into()).spawn(work))
        .is_ok()
}

fn work() {
    let mut sim = Sim::lock();
    loop {
        match sim.workers.jobs.pop_front() {
            Some(job) => {
                job(&mut sim);
                sim.workers.unfinished -= 1;
                sim.announce();
            }
            None => sim.sleep(&JOB_QUEUED),
        }
    }
}
