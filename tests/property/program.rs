//! A correct program that does everything at random. Its only ordering is the one that it owes the driver: work
//! waits for the allocation of its buffers. All else is the library's to get right.

use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use cuhandle::raw::CUstream;
use cuhandle::*;
use fastrand::Rng;

use crate::common::{
    Sent, c_get, cu, cu_get, flush, on_another_thread, pool_with, primary, sim, streams_of_every_kind,
    with_current,
};
use crate::stream::Stream;

/// No use touches more than this, to save time.
const LONGEST_USE: usize = 32 << 10;
/// Streams before this one are the library's, and may be replaced.
const BORROWED: usize = 3;
const LEGACY: usize = 4;
const PER_THREAD: usize = 5;

/// Something that may be used after an event.
struct Ready<T>(T, EventHandle);

/// A thread locks a stream before anything else, and nothing in order to release.
pub struct World {
    pub context: ContextHandle,
    pub graph_memory: GraphMemoryHandle,
    pools: [PoolHandle; 2],
    streams: [Mutex<Stream>; 6],
    buffers: [Mutex<Option<Ready<DevicePtrHandle>>>; 12],
    graphs: [Mutex<Option<Ready<GraphExecHandle>>>; 2],
    /// A stream that is ordered after nothing, to check memory that anyone may use at once.
    bystander: Sent<CUstream>,
    to_resume: Sender<sim::Hold>,
    pub trims: bool,
}

impl World {
    pub fn run(seeds: impl Iterator<Item = u64>, steps: u64, trims: bool) {
        let context = primary();
        let [borrowed, bystander]: [Sent<CUstream>; 2] =
            [(); 2].map(|()| Sent(with_current(&context, || cu_get!(cuStreamCreate(_, 1)))));
        let (to_resume, held) = channel();
        // On a thread of its own, since a free that waits can hold up all the others.
        let resumer = std::thread::spawn(move || {
            held.into_iter().for_each(|_hold| std::thread::sleep(Duration::from_micros(300)))
        });
        let pool = |cached| pool_with(|options| options.cached = cached);
        // SAFETY: the borrowed one is destroyed after all its buffers.
        let streams = unsafe { streams_of_every_kind(&context, borrowed.get()) };
        let world = World {
            graph_memory: GraphMemoryHandle::create(0).unwrap(),
            pools: [false, true].map(pool),
            streams: streams.map(|stream| Mutex::new(Stream::new(stream))),
            buffers: Default::default(),
            graphs: Default::default(),
            context,
            bystander,
            to_resume,
            trims,
        };
        std::thread::scope(|scope| {
            let world = &world;
            let spawn = |mut rng| scope.spawn(move || (0..steps).for_each(|_| world.step(&mut rng)));
            // The scope alone would not wait for a thread's end, which gives up what its own stream has.
            for thread in Vec::from_iter(seeds.map(Rng::with_seed).map(spawn)) {
                thread.join().unwrap();
            }
        });
        drop(world);
        [borrowed, bystander].iter().for_each(|raw| cu!(cuStreamDestroy_v2(raw.get())));
        resumer.join().unwrap();
        flush();
    }

    fn step(&self, rng: &mut Rng) {
        match rng.u8(..100) {
            0..20 => release(self.take_buffer(rng), rng),
            20..22 => release(pick(&self.graphs, rng).lock().unwrap().take().map(|graph| graph.0), rng),
            22..24 if self.trims => cache::trim(0).unwrap(),
            // A thread that ends with work on its own stream, and leaves its buffers behind.
            24 => on_another_thread(|| (0..4).for_each(|_| self.take_turn(PER_THREAD, rng))),
            _ => self.take_turn(rng.usize(..self.streams.len()), rng),
        }
    }

    fn take_turn(&self, index: usize, rng: &mut Rng) {
        let stream = &mut *self.streams[index].lock().unwrap();
        // Work that the library does not see could void a capture from the legacy stream.
        let partner =
            Some(rng.usize(..self.streams.len())).filter(|other| ![index, *other].contains(&LEGACY));
        let partner =
            partner.filter(|_| rng.u8(..3) == 0).and_then(|other| self.streams[other].try_lock().ok());
        let outcome = match (partner, rng.u8(..10)) {
            (Some(other), 0..4) => self.use_elsewhere(stream, &other, rng),
            (Some(other), 4..6) => self.use_by_address(stream, &other, rng),
            (Some(other), 6) => stream.wait_stream(&other),
            (Some(_), 7) => self.with_passing_stream(stream, rng),
            (Some(other), 8) if !is_limited() => self.relay_in_graph(stream, &other, rng).and_then(|graph| {
                let replaced =
                    pick(&self.graphs, rng).lock().unwrap().replace(Ready(graph, self.mark(stream)?));
                release(replaced.map(|ready| ready.0), rng);
                Ok(())
            }),
            (Some(_), _) | (None, 0) => self.churn(stream, rng),
            (None, _) => self.step_on(index, stream, rng),
        };
        match outcome {
            // Another thread is capturing a blocking stream.
            Err(error) if index == LEGACY && error.status() == Status::CAPTURING => {}
            Err(error) if error.status() == Status::OUT_OF_MEMORY && is_limited() => {}
            outcome => outcome.unwrap(),
        }
    }

    fn step_on(&self, index: usize, stream: &mut Stream, rng: &mut Rng) -> Result<()> {
        let is_legacy = index == LEGACY;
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
                let (offset, length) = part_of(buffer.size(), rng);
                let raw_fill = |rng| self.raw_fill(buffer.address(), buffer.size(), stream, rng);
                match rng.u8(..8) {
                    0..3 => buffer.fill(offset, length, 1, stream)?,
                    3 => buffer.view(8, 8)?.copy_from(0, buffer, 16, 8, stream)?,
                    4 if !is_legacy => (raw_fill(rng), buffer.record_use(stream)).1?,
                    5 if !is_legacy => (raw_fill(rng), stream.hold(buffer)).1?,
                    _ => {
                        buffer.set_deallocation_stream(stream, Handover::AfterOldStream)?;
                        // The deallocation stream's work needs no record.
                        if !is_legacy {
                            raw_fill(rng);
                        }
                    }
                }
            }
            80..85 if !is_legacy => {
                let graph = self.capture(stream, rng)?;
                let replaced = pick(&self.graphs, rng).lock().unwrap().replace(graph);
                release(replaced.map(|ready| ready.0), rng);
            }
            85..91 => {
                if let Some(Ready(graph, allocated)) = &*pick(&self.graphs, rng).lock().unwrap() {
                    stream.wait_event(allocated)?;
                    graph.launch(stream)?;
                }
            }
            91..97 => self.hold_back(stream),
            97 | 99 if index < BORROWED => {
                *stream = Stream::unnoticed(StreamHandle::create(&self.context, stream.flags()?, 0)?)
            }
            98 => stream.synchronize()?,
            _ => {}
        }
        Ok(())
    }

    pub fn allocate(&self, stream: &Stream, rng: &mut Rng) -> Result<DevicePtrHandle> {
        let size = size(rng);
        match rng.u8(..40) {
            0 => self.checked_for_all(DevicePtrHandle::alloc_sync(&self.context, Some(stream), size)?),
            1 => self.checked_for_all(DevicePtrHandle::alloc_pinned(&self.context, Some(stream), size)?),
            2..12 => {
                self.checked(DevicePtrHandle::alloc_from_pool(pick(&self.pools, rng), stream, size)?, stream)
            }
            12 => self.checked(DevicePtrHandle::alloc_aligned(stream, size, 64 << 10)?, stream),
            _ => self.checked(DevicePtrHandle::alloc(stream, size)?, stream),
        }
    }

    pub fn checked(&self, buffer: DevicePtrHandle, stream: &Stream) -> Result<DevicePtrHandle> {
        self.check_new_owner(buffer.address(), buffer.size(), stream.raw());
        Ok(buffer)
    }

    fn checked_for_all(&self, buffer: DevicePtrHandle) -> Result<DevicePtrHandle> {
        self.check_new_owner(buffer.address(), buffer.size(), self.bystander.get());
        Ok(buffer)
    }

    /// The driver does not see memory go through a heap, so the checker is told.
    pub fn check_new_owner(&self, address: u64, size: usize, stream: CUstream) {
        with_current(&self.context, || sim::new_owner(address, size, stream));
        for slot in self.buffers.iter().filter_map(|slot| slot.try_lock().ok()) {
            let Some(Ready(live, _)) = &*slot else { continue };
            let is_apart =
                live.address() >= address + size as u64 || address >= live.address() + live.size() as u64;
            assert!(is_apart, "{size} bytes at {address:#x} overlap {live:?}");
        }
    }

    pub fn raw_fill(&self, address: u64, size: usize, stream: &Stream, rng: &mut Rng) {
        let (offset, length) = part_of(size, rng);
        with_current(&self.context, || {
            cu!(cuMemsetD8Async(address + offset as u64, 3u8, length, stream.raw()))
        });
    }

    /// Keeps what the stream queues next pending for a while.
    pub fn hold_back(&self, stream: &Stream) {
        self.to_resume.send(with_current(&self.context, || sim::hold(stream.raw()))).unwrap();
    }

    fn capture(&self, stream: &Stream, rng: &mut Rng) -> Result<Ready<GraphExecHandle>> {
        let mut shared = None;
        if let Some(Ready(buffer, allocated)) = &*pick(&self.buffers, rng).lock().unwrap() {
            stream.wait_event(allocated)?;
            shared = Some(buffer.clone());
        }
        let private = self.checked(DevicePtrHandle::alloc(stream, size(rng))?, stream)?;
        let ready = self.mark(stream)?;

        stream.begin_capture(*pick(
            &[CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed],
            rng,
        ))?;
        // A graph may be launched on any stream. Running out must not leave the capture open.
        let inside = match DevicePtrHandle::alloc(stream, size(rng)) {
            Err(error) if error.status() == Status::OUT_OF_MEMORY && is_limited() => None,
            outcome => Some(self.checked_for_all(outcome?)?),
        };
        for buffer in shared.iter().chain(&inside) {
            let (offset, length) = part_of(buffer.size(), rng);
            buffer.fill(offset, length, 2, stream)?;
        }
        // Only its release during the capture tells the library that the graph needs this one.
        self.raw_fill(private.address(), private.size(), stream, rng);
        for buffer in [shared, inside, Some(private), self.take_buffer(rng)] {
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

fn is_limited() -> bool {
    c_get!(cuh_memory_statistic(0, ffi::CUH_STATISTIC_LIMIT, _)) != u64::MAX
}

/// From far less than what is worth moving between streams, to more than a page.
pub fn size(rng: &mut Rng) -> usize {
    let bound = *pick(&[5 << 10, 64 << 10, 1 << 20, 3 << 20], rng);
    rng.usize(64..bound)
}

/// The offset and length of a use. Most are at the start, which is the first part to be reused.
pub fn part_of(size: usize, rng: &mut Rng) -> (usize, usize) {
    let length = size.min(LONGEST_USE);
    (if rng.bool() { 0 } else { rng.usize(..=size - length) }, length)
}

pub fn release(handle: Option<impl Into<AnyHandle>>, rng: &mut Rng) {
    match handle {
        Some(handle) if rng.u8(..5) == 0 => release_deferred(handle),
        handle => drop(handle),
    }
}
