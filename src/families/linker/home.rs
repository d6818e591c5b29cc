//! The one thread on which a linker state may be touched.
//!
//! The driver ties a state to the thread that made it. If another completes it, or destroys it before it is
//! complete, the maker's later compilations corrupt the heap. That shows in too many ways to be a row of the probe.

use std::sync::mpsc;

use crate::core::declare::Raw;
use crate::driver::{self, CUctx_st};
use crate::os::threads::with_signals_blocked;
use crate::runtime::{scope, thread};
use crate::{Error, Result, Status};

/// As much as a main thread has, since the driver's compiler runs on it.
const STACK_BYTES: usize = 8 << 20;

type Job = Box<dyn FnOnce() + Send>;

pub(super) enum Home {
    /// A thread that does nothing else, and ends when this is dropped.
    Ours(mpsc::Sender<Job>),
    /// The thread that lent us the state, by its id.
    Lender(u64),
}

impl Default for Home {
    fn default() -> Home {
        Home::Lender(thread::local().id())
    }
}

impl Home {
    pub fn spawn() -> Result<Home> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let builder = std::thread::Builder::new().name("cuh-linker".into()).stack_size(STACK_BYTES);
        with_signals_blocked(|| builder.spawn(|| queue.into_iter().for_each(|job| job())))
            .map_err(|error| Error::new(Status::SYSTEM, format!("cannot start a thread: {error}")))?;
        Ok(Home::Ours(jobs))
    }

    /// Runs driver calls there, with this thread's context and in relaxed capture mode, and waits for them.
    pub fn run<T: Send + 'static>(&self, calls: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        match self {
            Home::Ours(jobs) => {
                let (context, (reply, outcome)) = (Raw(scope::current_context()?), mpsc::channel());
                let job = move || _ = reply.send(take_on(context).and_then(|()| calls()));
                // If the thread is gone, so is `reply`.
                let _ = jobs.send(Box::new(job));
                outcome
                    .recv()
                    .map_err(|_| Error::new(Status::INTERNAL, "the linker's thread has panicked"))?
            }
            Home::Lender(id) if *id == thread::local().id() => calls(),
            Home::Lender(_) => Err(Error::invalid(
                "a borrowed or adopted linker state can be used, or destroyed incomplete, only on the thread that gave it",
            )),
        }
    }
}

/// The thread is ours alone, so nothing is restored, and nothing can fail after the calls.
fn take_on(context: Raw<CUctx_st>) -> Result<()> {
    let mut mode = driver::CU_STREAM_CAPTURE_MODE_RELAXED;
    driver::cuThreadExchangeStreamCaptureMode(&mut mode)?;
    // SAFETY: it is current on the thread that waits for this one.
    unsafe { driver::cuCtxSetCurrent(context.0) }
}
