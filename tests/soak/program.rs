//! Threads that share streams, buffers and graphs, and release them while checks of their contents are pending.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use cuhandle::raw::CUstream;
use cuhandle::*;
use fastrand::Rng;

use crate::checker::{Checker, Stamp};
use crate::common::{
    Sent, c, cu, cu_get, error_message, new_stream, pool_with, primary, streams_of_every_kind, try_c,
    with_current,
};

const THREADS: u64 = 6;
/// Somewhat more than the buffers that are alive, so that pages must move and allocations wait.
const LIMIT: u64 = 96 << 20;

/// Something that may be used after an event.
#[derive(Clone)]
struct Ready<T>(T, EventHandle);

struct World<'a> {
    checker: &'a Checker,
    pool: PoolHandle,
    /// No thread locks these, and none captures them.
    streams: [StreamHandle; 6],
    #[allow(clippy::type_complexity)]
    buffers: [Mutex<Option<Ready<(DevicePtrHandle, Stamp)>>>; 24],
    graphs: [Mutex<Option<Ready<GraphExecHandle>>>; 4],
}

/// Returns how many steps were taken, and how many of them ran out of memory.
pub fn run(checker: &Checker, seed: u64, length: Duration) -> (u64, u64) {
    let context = primary();
    let borrowed: Sent<CUstream> = Sent(with_current(&context, || cu_get!(cuStreamCreate(_, 1))));
    // SAFETY: the borrowed one is destroyed after all its buffers.
    let streams = unsafe { streams_of_every_kind(&context, borrowed.get()) };
    let world = World {
        checker,
        pool: pool_with(|options| options.cached = true),
        streams,
        buffers: Default::default(),
        graphs: Default::default(),
    };
    set_memory_patience(Duration::from_millis(50));
    // The first launch of a kernel waits for the whole context.
    world.use_on_its_own_stream(&world.streams[0], &mut Rng::with_seed(seed)).unwrap();
    let deadline = Instant::now() + length;
    let counts = std::thread::scope(|scope| {
        let (world, seeds) = (&world, (0..THREADS).map(|thread| seed * THREADS + thread));
        let threads = Vec::from_iter(seeds.map(|seed| scope.spawn(move || world.work(seed, deadline))));
        threads.into_iter().map(|thread| thread.join().unwrap()).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
    });
    drop(world);
    cu!(cuStreamDestroy_v2(borrowed.get()));
    counts
}

impl World<'_> {
    fn work(&self, seed: u64, deadline: Instant) -> (u64, u64) {
        let (rng, mut own, mut steps, mut shortages) =
            (&mut Rng::with_seed(seed), new_stream(&primary()), 0, 0);
        while Instant::now() < deadline {
            steps += 1;
            match self.step(&mut own, rng) {
                Err(error) if error.status() == Status::OUT_OF_MEMORY => shortages += 1,
                outcome => outcome.unwrap(),
            }
        }
        (steps, shortages)
    }

    /// `own` is a stream that only this thread uses.
    fn step(&self, own: &mut StreamHandle, rng: &mut Rng) -> Result<()> {
        let [stream, other] =
            [(); 2].map(|()| self.streams.get(rng.usize(..=self.streams.len())).unwrap_or(own));
        match rng.u16(..1000) {
            0..200 => {
                let buffer = self.allocate(stream, rng)?;
                let stamp = self.checker.stamp(&buffer, stream)?;
                replace(pick(&self.buffers, rng), Some(Ready((buffer, stamp), mark(stream)?)));
            }
            200..450 => {
                let slot = pick(&self.buffers, rng);
                let Some(Ready((buffer, stamp), stamped)) = slot.lock().unwrap().clone() else {
                    return Ok(());
                };
                stream.wait_event(&stamped)?;
                self.checker.verify(stamp, delay(rng), stream, &[buffer.as_ref()])?;
                if rng.bool() {
                    replace(slot, None);
                }
            }
            450..600 => self.use_on_its_own_stream(stream, rng)?,
            600..800 => self.use_elsewhere(stream, other, rng)?,
            800..820 => replace(pick(&self.graphs, rng), self.capture(own, rng)?),
            820..900 => {
                let mut slot = pick(&self.graphs, rng).lock().unwrap();
                let Some(Ready(graph, stamped)) = &*slot else { return Ok(()) };
                stream.wait_event(stamped)?;
                graph.launch(stream)?;
                slot.take_if(|_| rng.u8(..8) == 0);
            }
            900..950 => stream.wait_stream(other)?,
            // This bounds how far the host runs ahead.
            950..985 => stream.synchronize()?,
            985..990 => *own = new_stream(&primary()),
            990..997 => cache::trim(0)?,
            _ => set_memory_limit(0, *pick(&[LIMIT, u64::MAX], rng))?,
        }
        Ok(())
    }

    fn allocate(&self, stream: &StreamHandle, rng: &mut Rng) -> Result<DevicePtrHandle> {
        let bound = *pick(&[4 << 10, 256 << 10, 2 << 20, 8 << 20], rng);
        let size = rng.usize(4..bound);
        match rng.u8(..8) {
            0 => DevicePtrHandle::alloc_from_pool(&self.pool, stream, size),
            1 => {
                let (raw, mut out) = (stream.raw()?, std::mem::MaybeUninit::new(0));
                let status = try_c!(cuh_address_alloc(0, raw, size, 0, Some(&mut out)));
                if status == Status::OUT_OF_MEMORY.code() {
                    return DevicePtrHandle::alloc(stream, size);
                }
                assert!(status == 0, "{}", error_message(status));
                // SAFETY: it was initialized.
                let address = unsafe { out.assume_init() };
                let buffer = DevicePtrHandle::containing(address)?.expect("it was just allocated");
                c!(cuh_address_free(address, raw));
                Ok(buffer)
            }
            _ => DevicePtrHandle::alloc(stream, size),
        }
    }

    /// Only the order of its stream protects the buffer.
    fn use_on_its_own_stream(&self, stream: &StreamHandle, rng: &mut Rng) -> Result<()> {
        let buffer = self.allocate(stream, rng)?;
        self.checker.verify(self.checker.stamp(&buffer, stream)?, delay(rng), stream, &[])
    }

    /// The buffer is checked on `other`, as a use or as its new deallocation stream, which `home` may then wait for.
    fn use_elsewhere(&self, home: &StreamHandle, other: &StreamHandle, rng: &mut Rng) -> Result<()> {
        let buffer = self.allocate(home, rng)?;
        let stamp = self.checker.stamp(&buffer, home)?;
        other.wait_stream(home)?;
        if rng.u8(..4) == 0 {
            buffer.set_deallocation_stream(other, Handover::AlreadyOrdered)?;
            self.checker.verify(stamp, delay(rng), other, &[])?;
        } else {
            self.checker.verify(stamp, delay(rng), other, &[buffer.as_ref()])?;
        }
        if rng.bool() { home.wait_stream(other) } else { Ok(()) }
    }

    /// A graph that checks a buffer of its own, and one of those that the threads share.
    fn capture(&self, own: &StreamHandle, rng: &mut Rng) -> Result<Option<Ready<GraphExecHandle>>> {
        let Some(Ready((shared, stamp), stamped)) = pick(&self.buffers, rng).lock().unwrap().clone() else {
            return Ok(None);
        };
        own.begin_capture(*pick(
            &[CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed],
            rng,
        ))?;
        let captured = self
            .use_on_its_own_stream(own, rng)
            .and_then(|()| self.checker.verify(stamp, delay(rng), own, &[shared.as_ref()]));
        let graph = own.end_capture().expect("the capture was voided");
        captured.and_then(|()| graph.instantiate(0)).map(|graph| Some(Ready(graph, stamped)))
    }
}

fn pick<'a, T>(choices: &'a [T], rng: &mut Rng) -> &'a T {
    &choices[rng.usize(..choices.len())]
}

/// In microseconds. A few checks come late enough for memory to have moved, had it been free.
fn delay(rng: &mut Rng) -> u32 {
    if rng.u8(..32) == 0 { 3000 } else { rng.u32(..200) }
}

fn mark(stream: &StreamHandle) -> Result<EventHandle> {
    let event = EventHandle::create(&primary(), EventFlags::DISABLE_TIMING)?;
    event.record(stream).map(|()| event)
}

/// It releases the old value outside the lock.
fn replace<T>(slot: &Mutex<Option<T>>, value: Option<T>) {
    let _old = std::mem::replace(&mut *slot.lock().unwrap(), value);
}
