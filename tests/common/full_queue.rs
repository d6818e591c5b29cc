//! A stream whose launch queue is full, with a thread that waits in the driver to add to it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::JoinHandle;
use std::time::Duration;

use cuhandle::{DevicePtrHandle, StreamHandle};

use super::{Gate, eventually, is_simulator, sim};

/// It lasts until this is dropped. The simulator needs `CUHSIM_QUEUE_DEPTH`.
pub struct FullQueue {
    gate: Option<Gate>,
    is_over: Arc<AtomicBool>,
    flood: Option<JoinHandle<()>>,
}

impl FullQueue {
    pub fn of(stream: &StreamHandle) -> FullQueue {
        let (stream, target) = (stream.clone(), DevicePtrHandle::alloc(stream, 4).unwrap());
        target.fill(0, 4, 0, &stream).unwrap();
        let (gate, is_over, queued) =
            (Gate::close(&stream), Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
        let (seen_over, count) = (is_over.clone(), queued.clone());
        let flood = std::thread::spawn(move || {
            while !seen_over.load(SeqCst) {
                target.fill(0, 4, 1, &stream).unwrap();
                count.fetch_add(1, SeqCst);
            }
        });
        eventually("the queue is full", || match is_simulator() {
            true => sim::waiting_threads() > 0,
            false => {
                let before = queued.load(SeqCst);
                std::thread::sleep(Duration::from_millis(10));
                before > 0 && queued.load(SeqCst) == before
            }
        });
        FullQueue { gate: Some(gate), is_over, flood: Some(flood) }
    }

    /// Runs `body`, and says whether it had to wait for the queue. One that does is let go after `patience`.
    pub fn holds_up(mut self, patience: Duration, body: impl FnOnce()) -> bool {
        let ((done, is_done), gate) = (std::sync::mpsc::channel::<()>(), self.gate.take());
        std::thread::scope(|scope| {
            let watchdog = scope.spawn(move || (is_done.recv_timeout(patience).is_err(), drop(gate)).0);
            body();
            self.is_over.store(true, SeqCst);
            let _ = done.send(());
            watchdog.join().unwrap()
        })
    }
}

impl Drop for FullQueue {
    fn drop(&mut self) {
        self.is_over.store(true, SeqCst);
        self.gate = None;
        self.flood.take().unwrap().join().unwrap();
    }
}
