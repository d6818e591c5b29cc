//! A correct program that does everything at random. Its only ordering is the one that it owes the driver: work
//! waits for the allocation of its buffers. All else is the library's to get right.

use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use cuhandle::raw::CUstream;
use cuhandle::*;
use fastrand::Rng;

use crate::common::{Sent, cu, cu_get, flush, new_stream, pool_with, primary, sim, with_current};
use crate::stream::Stream;

const SIZES: [usize; 4] = [64, 600, 4096, 5000];
/// Streams before this one are the library's, and may be replaced.
const BORROWED: usize = 3;
const LEGACY: usize = 4;
const PER_THREAD: usize = 5;

/// Something that may be used after an event.
struct Ready<T>(T, EventHandle);

/// A thread locks a stream before anything else, and nothing in order to release.
pub struct World {
    context: ContextHandle,
    pools: [PoolHandle; 2],
    streams: [Mutex<Stream>; 6],
    buffers: [Mutex<Option<Ready<DevicePtrHandle>>>; 12],
    graphs: [Mutex<Option<Ready<GraphExecHandle>>>; 2],
    to_resume: Sender<sim::Hold>,
}

impl World {
    pub fn run(seeds: impl Iterator<Item = u64>, steps: u64) {
        let context = primary();
        let borrowed: Sent<CUstream> = Sent(with_current(&context, || cu_get!(cuStreamCreate(_, 1))));
        let (to_resume, held) = channel();
        // On a thread of its own, since a free that waits can hold up all the others.
        let resumer = std::thread::spawn(move || {
            held.into_iter().for_each(|_hold| std::thread::sleep(Duration::from_micros(300)))
        });
        let pool = |cached| pool_with(|options| options.cached = cached);
        let streams = [
            Ok(new_stream(&context)),
            Ok(new_stream(&context)),
            StreamHandle::create(&context, StreamFlags::empty(), 0),
            // SAFETY: it is destroyed after all its buffers.
            unsafe { StreamHandle::borrow(borrowed.get(), None) },
            StreamHandle::legacy(Some(&context)),
            StreamHandle::per_thread(Some(&context)),
        ];
        let world = World {
            pools: [false, true].map(pool),
            streams: streams.map(|stream| Mutex::new(Stream::new(stream.unwrap()))),
            buffers: Default::default(),
            graphs: Default::default(),
            context,
            to_resume,
        };
        std::thread::scope(|scope| {
            for (world, mut rng) in seeds.map(|seed| (&world, Rng::with_seed(seed))) {
                scope.spawn(move || (0..steps).for_each(|_| world.step(&mut rng)));
            }
        });
        drop(world);
        cu!(cuStreamDestroy_v2(borrowed.get()));
        resumer.join().unwrap();
        flush();
    }

    fn step(&self, rng: &mut Rng) {
        match rng.u8(..100) {
            0..20 => release(self.take_buffer(rng), rng),
            20..22 => release(pick(&self.graphs, rng).lock().unwrap().take().map(|graph| graph.0), rng),
            22 => cache::trim(0).unwrap(),
            _ => {
                let index = rng.usize(..self.streams.len());
                match self.step_on(index, &mut self.streams[index].lock().unwrap(), rng) {
                    // Another thread is capturing a blocking stream.
                    Err(error) if index == LEGACY && error.status() == Status::CAPTURING => {}
                    outcome => outcome.unwrap(),
                }
            }
        }
    }

    fn step_on(&self, index: usize, stream: &mut Stream, rng: &mut Rng) -> Result<()> {
        let is_default = matches!(index, LEGACY | PER_THREAD);
        match rng.u8(..100) {
            0..35 => {
                let ready = Ready(self.allocate(stream, rng)?, self.mark(stream)?);
                let replaced = pick(&self.buffers, rng).lock().unwrap().replace(ready);
                release(replaced.map(|ready| ready.0), rng);
            }
            35..80 => {
                let slot = pick(&self.buffers, rng).lock().unwrap();
                let Some(Ready(buffer, allocated)) = &*slot else { return Ok(()) };
                stream.wait_event(allocated)?;
                match rng.u8(..8) {
                    0..3 => buffer.fill(0, buffer.size(), 1, stream)?,
                    3 => buffer.view(8, 8)?.copy_from(0, buffer, 16, 8, stream)?,
                    4 if !is_default => (raw_fill(buffer, stream), buffer.record_use(stream)).1?,
                    5 if !is_default => (raw_fill(buffer, stream), stream.hold(buffer)).1?,
                    _ => {
                        buffer.set_deallocation_stream(stream, Handover::AfterOldStream)?;
                        // The deallocation stream's work needs no record.
                        if !is_default {
                            raw_fill(buffer, stream);
                        }
                    }
                }
            }
            80..85 if index != LEGACY => {
                let graph = self.capture(stream, is_default, rng)?;
                let replaced = pick(&self.graphs, rng).lock().unwrap().replace(graph);
                release(replaced.map(|ready| ready.0), rng);
            }
            85..91 => {
                if let Some(Ready(graph, allocated)) = &*pick(&self.graphs, rng).lock().unwrap() {
                    stream.wait_event(allocated)?;
                    graph.launch(stream)?;
                }
            }
            91..97 if !is_default => self.to_resume.send(sim::hold(stream.raw())).unwrap(),
            97 | 99 if index < BORROWED => {
                *stream = Stream::unnoticed(StreamHandle::create(&self.context, stream.flags()?, 0)?)
            }
            98 => stream.synchronize()?,
            _ => {}
        }
        Ok(())
    }

    fn allocate(&self, stream: &Stream, rng: &mut Rng) -> Result<DevicePtrHandle> {
        let size = *pick(&SIZES, rng);
        let buffer = match rng.u8(..40) {
            0 => DevicePtrHandle::alloc_sync(&self.context, Some(stream), size),
            1 => DevicePtrHandle::alloc_pinned(&self.context, Some(stream), size),
            2..14 => DevicePtrHandle::alloc_from_pool(pick(&self.pools, rng), stream, size),
            _ => DevicePtrHandle::alloc(stream, size),
        }?;
        // The driver does not see a block go through the cache, so the checker is told.
        with_current(&self.context, || sim::new_owner(buffer.address(), size, stream.raw()));
        Ok(buffer)
    }

    fn capture(&self, stream: &Stream, is_default: bool, rng: &mut Rng) -> Result<Ready<GraphExecHandle>> {
        let mut shared = None;
        if let Some(Ready(buffer, allocated)) = &*pick(&self.buffers, rng).lock().unwrap() {
            stream.wait_event(allocated)?;
            shared = Some(buffer.clone());
        }
        let private = DevicePtrHandle::alloc(stream, *pick(&SIZES, rng))?;
        let ready = self.mark(stream)?;

        stream.begin_capture(*pick(
            &[CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed],
            rng,
        ))?;
        let inside = DevicePtrHandle::alloc(stream, *pick(&SIZES, rng))?;
        for buffer in shared.iter().chain([&inside]) {
            buffer.fill(0, buffer.size(), 2, stream)?;
        }
        // Only its release during the capture tells the library that the graph needs this one.
        if !is_default {
            raw_fill(&private, stream);
        }
        for buffer in [shared, Some(inside), Some(private), self.take_buffer(rng)] {
            release(buffer, rng);
        }
        Ok(Ready(stream.end_capture()?.instantiate(0)?, ready))
    }

    fn mark(&self, stream: &StreamHandle) -> Result<EventHandle> {
        let event = EventHandle::create(&self.context, EventFlags::DISABLE_TIMING)?;
        event.record(stream).map(|()| event)
    }

    fn take_buffer(&self, rng: &mut Rng) -> Option<DevicePtrHandle> {
        pick(&self.buffers, rng).lock().unwrap().take().map(|ready| ready.0)
    }
}

fn pick<'a, T>(choices: &'a [T], rng: &mut Rng) -> &'a T {
    &choices[rng.usize(..choices.len())]
}

fn raw_fill(buffer: &DevicePtrHandle, stream: &Stream) {
    cu!(cuMemsetD8Async(buffer.address(), 3u8, buffer.size(), stream.raw()));
}

fn release(handle: Option<impl Into<AnyHandle>>, rng: &mut Rng) {
    match handle {
        Some(handle) if rng.u8(..5) == 0 => release_deferred(handle),
        handle => drop(handle),
    }
}
