//! The gates. Each guards a cell, whose accesses loom checks for races.

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::Ordering::SeqCst;
use loom::thread;

use crate::closers::Count;
use crate::passes::{CLOSURE, Gate, PASS, QUEUING, Threads};

struct Guarded<G> {
    gate: G,
    cell: UnsafeCell<u32>,
}

impl<G> Guarded<G> {
    fn read(&self) {
        self.cell.with(|_| {});
    }

    fn write(&self) {
        self.cell.with_mut(|_| {});
    }
}

/// Runs each of `threads` on a thread of its own, and then `afterwards`.
fn model<G: 'static>(new: fn() -> G, threads: &'static [fn(&Guarded<G>)], afterwards: fn(&G)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let guarded = Arc::new(Guarded { gate: new(), cell: UnsafeCell::new(0) });
        let spawn = |body: &'static fn(&Guarded<G>)| {
            let guarded = guarded.clone();
            thread::spawn(move || body(&guarded))
        };
        Vec::from_iter(threads.iter().map(spawn)).into_iter().for_each(|thread| thread.join().unwrap());
        afterwards(&guarded.gate);
    });
}

#[test]
fn a_streams_gate_keeps_passes_and_closers_apart() {
    fn pass(stream: &Guarded<Gate>) {
        if stream.gate.try_pass(QUEUING) {
            assert!(stream.gate.has_queuing_pass());
            stream.read();
            stream.gate.leave(QUEUING);
        }
    }
    fn close(stream: &Guarded<Gate>) {
        if stream.gate.try_close() {
            if stream.gate.is_empty() {
                stream.write();
            }
            stream.gate.leave(CLOSURE);
        }
    }
    let is_as_new = |gate: &Gate| assert!(gate.try_close() && gate.is_empty() && !gate.try_pass(PASS));
    model(Gate::default, &[pass, close, close], is_as_new);
}

#[test]
fn a_process_wide_gate_keeps_passes_and_closers_apart() {
    type Counts = [Count; 2];
    fn pass(process: &Guarded<Counts>) {
        let [closures, passes] = &process.gate;
        if passes.pass(closures) {
            process.read();
        }
        passes.leave();
    }
    fn close(process: &Guarded<Counts>) {
        let [closures, passes] = &process.gate;
        if closures.try_close() {
            if passes.is_zero() {
                process.write();
            }
            closures.leave();
        }
    }
    // Loom orders a sequentially consistent load only after stores that are so too.
    let new = || [(); 2].map(|()| Count::default()).map(|count| (count.0.store(0, SeqCst), count).1);
    model(new, &[pass, close], |counts| assert!(counts.iter().all(Count::is_zero)));
    model(new, &[close, close], |counts| assert!(counts.iter().all(Count::is_zero)));
}

#[test]
fn no_capture_begins_while_its_context_is_synchronized() {
    fn act<const OWN: usize>(context: &Guarded<[Threads; 2]>) {
        let _counted = context.gate[OWN].count_in();
        if context.gate[1 - OWN].are_none() {
            context.write();
        }
    }
    let new = || [(); 2].map(|()| Threads::default()).map(|threads| (threads.0.store(0, SeqCst), threads).1);
    model(new, &[act::<0>, act::<1>], |both| assert!(both.iter().all(Threads::are_none)));
}
