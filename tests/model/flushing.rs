//! The release queue with its workers. A lost wake-up shows as a deadlock, which fails the model.

use std::time::Instant;

use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, Ordering::SeqCst};
use loom::thread::{self, JoinHandle};

use crate::queue::{Job, Lane, Next, Queue, Unflushed};

/// Given the queue and its epoch, says when it must be tried again.
struct Step(Box<Body>);
type Body = dyn FnMut(&Queue<Step>, u64) -> Option<Next> + Send;

fn model(body: impl Fn(&Arc<Queue<Step>>) -> Vec<JoinHandle<()>> + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || {
        let queue = Arc::new(Queue::new());
        let workers = body(&queue);
        queue.stop(usize::MAX, Instant::now());
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
}

fn worker(queue: &Arc<Queue<Step>>, lane: Lane) -> JoinHandle<()> {
    let (queue, always_due) = (queue.clone(), Instant::now());
    thread::spawn(move || {
        while let Some(batch) = queue.take(lane, always_due) {
            let retry = |mut job: Job<Step>| job.item.0(&queue, job.epoch).map(|next| (job, next));
            let unfinished: Vec<_> = batch.jobs.into_iter().filter_map(retry).collect();
            let must_poll = !unfinished.is_empty();
            queue.finish(batch.receipt, unfinished);
            if must_poll {
                thread::yield_now();
            }
        }
    })
}

/// A job that finishes at once, and whether it has.
fn simple_job() -> (Step, Arc<AtomicBool>) {
    let done = Arc::new(AtomicBool::new(false));
    let flag = done.clone();
    let run = move |_: &Queue<Step>, _| {
        assert!(!flag.swap(true, SeqCst), "it ran twice");
        None
    };
    (Step(Box::new(run)), done)
}

#[test]
fn a_flush_waits_for_a_job_that_changes_lanes_and_for_what_follows_from_it() {
    model(|queue| {
        let workers = vec![worker(queue, Lane::Prompt), worker(queue, Lane::Waiting)];
        let (child, done) = simple_job();
        let (mut child, mut moved) = (Some(child), false);
        let parent = move |queue: &Queue<Step>, epoch| {
            if !std::mem::replace(&mut moved, true) {
                return Some(Next::Now(Lane::Waiting));
            }
            queue.push(child.take().unwrap(), Next::Soon, Some(epoch));
            None
        };
        queue.push(Step(Box::new(parent)), Next::Now(Lane::Prompt), None);
        assert_eq!(queue.flush(None), Ok(()));
        assert!(done.load(SeqCst));
        workers
    });
}

#[test]
fn a_flush_after_a_capture_has_ended_waits_for_what_was_behind_it() {
    model(|queue| {
        let workers = vec![worker(queue, Lane::Prompt)];
        let capturing = Arc::new(AtomicBool::new(true));
        let ((mut job, done), seen) = (simple_job(), capturing.clone());
        let behind = move |queue: &Queue<Step>, epoch| {
            if seen.load(SeqCst) { Some(Next::AfterCapture) } else { job.0(queue, epoch) }
        };
        queue.push(Step(Box::new(behind)), Next::AfterCapture, None);
        capturing.store(false, SeqCst);
        assert_eq!(queue.flush(None), Ok(()));
        assert!(done.load(SeqCst));
        workers
    });
}

#[test]
fn each_of_two_threads_flushes_its_own_job() {
    model(|queue| {
        let push_and_flush = |queue: &Queue<Step>| {
            let (job, done) = simple_job();
            queue.push(job, Next::Soon, None);
            assert_eq!(queue.flush(None), Ok(()));
            assert!(done.load(SeqCst));
        };
        let (workers, shared) = (vec![worker(queue, Lane::Prompt)], queue.clone());
        let other = thread::spawn(move || push_and_flush(&shared));
        push_and_flush(queue);
        other.join().unwrap();
        workers
    });
}

#[test]
fn a_paused_queue_runs_nothing_until_it_is_resumed() {
    model(|queue| {
        let workers = vec![worker(queue, Lane::Callbacks)];
        let (job, done) = simple_job();
        queue.pause();
        queue.push(job, Next::Now(Lane::Callbacks), None);
        assert_eq!(queue.flush(None), Err(Unflushed::Paused));
        assert!(!done.load(SeqCst));
        assert!(queue.resume());
        assert_eq!(queue.flush(None), Ok(()));
        assert!(done.load(SeqCst));
        workers
    });
}
