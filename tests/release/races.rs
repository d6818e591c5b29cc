//! Sixteen threads that allocate, use and release while captures begin and end.
//!
//! `CUHANDLE_TEST_SECONDS` sets how long either test runs.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cuhandle::{AnyHandle, CaptureMode, ContextHandle, Deferral, DevicePtrHandle, EventFlags, EventHandle};
use cuhandle::{GraphExecHandle, PoolHandle, PoolOptions, StreamFlags, StreamHandle};

use crate::common::*;
use crate::support::*;

const THREADS: u8 = 16;

#[test]
fn sixteen_threads_void_no_capture_and_leak_nothing() {
    race(3);
}

#[test]
#[ignore = "takes a minute"]
fn soak() {
    race(60);
}

fn race(default_seconds: u64) {
    let seconds =
        std::env::var("CUHANDLE_TEST_SECONDS").map_or(default_seconds, |text| text.parse().unwrap());
    let length = Duration::from_secs(seconds);
    Process::new().timeout(length + Duration::from_secs(120)).run(|| {
        let pools =
            [PoolHandle::library(0), PoolHandle::create(0, &PoolOptions::default()), Ok(cached_pool())];
        let world = World {
            context: primary(),
            pools: pools.map(Result::unwrap),
            garbage: Mutex::default(),
            witness: Witness::default(),
        };
        let (deadline, stop) = (Instant::now() + length, AtomicBool::new(false));
        let work = |seed| {
            let (mut worker, _stop) = (Worker::new(&world, seed), SetOnDrop(&stop));
            while worker.captures == 0 || Instant::now() < deadline && !stop.load(SeqCst) {
                worker.step();
            }
            (worker.steps, worker.captures)
        };
        let counts = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|seed| scope.spawn(move || work(seed))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
        });
        println!("{} steps and {} captures in {seconds} s", counts.0, counts.1);

        world.garbage.into_inner().unwrap().into_iter().for_each(Reference::release);
        flush();
        assert!(world.witness.has_seen_all());
        // With every stream gone, so are the caches.
        assert_eq!(world.pools.map(|pool| pool_bytes_in_use(pool.raw())), [0; 3]);
        for usage in [-1, 0].map(|device| cuhandle::memory_usage(device).unwrap()) {
            assert_eq!((usage.live, usage.awaiting_release), (0, 0));
        }
    });
}

struct World {
    context: ContextHandle,
    pools: [PoolHandle; 3],
    /// Last references, for whichever thread comes by.
    garbage: Mutex<Vec<Reference>>,
    witness: Witness,
}

struct Worker<'a> {
    world: &'a World,
    random: fastrand::Rng,
    home: StreamHandle,
    second: StreamHandle,
    steps: u64,
    captures: u64,
}

impl Worker<'_> {
    fn new(world: &World, seed: u8) -> Worker<'_> {
        // Captures of blocking streams shut the legacy stream, on which some buffers are freed.
        let flags = if seed.is_multiple_of(8) { StreamFlags::empty() } else { StreamFlags::NON_BLOCKING };
        Worker {
            world,
            random: fastrand::Rng::with_seed(seed.into()),
            home: StreamHandle::create(&world.context, flags, 0).unwrap(),
            second: new_stream(&world.context),
            steps: 0,
            captures: 0,
        }
    }

    fn step(&mut self) {
        self.steps += 1;
        let context = &self.world.context;
        match self.random.usize(0..100) {
            0..10 => self.capture_and_replay(),
            10..14 => self.capture_as_other_code(),
            14..45 => self.check_a_new_buffer(),
            45..75 => self.use_on_the_second_stream(),
            75..85 => {
                let event = EventHandle::create(context, EventFlags::DISABLE_TIMING).unwrap();
                event.record(&self.second).unwrap();
                self.discard(event);
            }
            85..92 => self.second.hold(self.world.witness.owner()).unwrap(),
            92..96 => {
                let buffer = Mutex::new(Some(Reference::new(self.allocate())));
                let release = move || buffer.lock().unwrap().take().unwrap().release_without_looking();
                self.second.launch_host_function(release).unwrap();
            }
            96..99 => {
                let old = std::mem::replace(&mut self.second, new_stream(context));
                self.discard(old);
            }
            _ => self.world.pools[self.random.usize(0..3)].trim(32 << 20).unwrap(),
        }
        self.collect_garbage();
    }

    fn allocate(&mut self) -> DevicePtrHandle {
        let (context, size) = (&self.world.context, 512 << self.random.usize(0..3));
        match self.random.usize(0..100) {
            0 => DevicePtrHandle::alloc_pinned(context, Some(&self.home), size),
            1 => DevicePtrHandle::alloc_sync(context, None, size),
            choice => DevicePtrHandle::alloc_from_pool(&self.world.pools[choice % 3], &self.home, size),
        }
        .unwrap()
    }

    fn discard(&mut self, handle: impl Into<AnyHandle>) {
        match self.random.usize(0..4) {
            0 => drop(handle.into()),
            1 => cuhandle::release_deferred(handle),
            _ => self.world.garbage.lock().unwrap().push(Reference::new(handle)),
        }
    }

    fn collect_garbage(&mut self) {
        let garbage = Some(self.world.garbage.lock().unwrap()).filter(|garbage| garbage.len() > 32);
        let taken: Vec<_> = garbage.map_or(Vec::new(), |mut garbage| garbage.drain(..8).collect());
        taken.into_iter().for_each(Reference::release);
    }

    #[track_caller]
    fn assert_holds(&self, buffer: &DevicePtrHandle, value: u8) {
        let mut contents = vec![!value; buffer.size()];
        buffer.read(0, &mut contents, &self.home).unwrap();
        assert!(contents.iter().all(|byte| *byte == value), "a buffer was overwritten");
    }

    fn filled(&mut self) -> (DevicePtrHandle, u8) {
        let (buffer, value) = (self.allocate(), self.random.u8(..));
        buffer.fill(0, buffer.size(), value, &self.home).unwrap();
        (buffer, value)
    }

    fn check_a_new_buffer(&mut self) {
        let (buffer, value) = self.filled();
        self.assert_holds(&buffer, value);
        self.discard(buffer);
    }

    fn use_on_the_second_stream(&mut self) {
        let buffer = self.allocate();
        self.second.wait_stream(&self.home).unwrap();
        buffer.fill(0, buffer.size(), 0xEE, &self.second).unwrap();
        self.discard(buffer);
    }

    fn capture(&mut self, result: &DevicePtrHandle, value: u8) -> GraphExecHandle {
        let modes = [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed];
        self.home.begin_capture(modes[self.random.usize(0..3)]).unwrap();
        let scratch = DevicePtrHandle::alloc(&self.home, result.size()).unwrap();
        scratch.fill(0, scratch.size(), value, &self.home).unwrap();
        result.copy_from(0, &scratch, 0, result.size(), &self.home).unwrap();
        self.discard(scratch);
        self.collect_garbage();
        let graph = self.home.end_capture().expect("a capture was voided");
        let executable = graph.instantiate(0).unwrap();
        self.discard(graph);
        executable
    }

    /// On a stream that the library does not know, or on one that it does, with releases deferred.
    fn capture_as_other_code(&mut self) {
        let buffer = self.allocate();
        with_current(&self.world.context, || {
            let (unknown, deferral) = (RawStream::non_blocking(), self.random.bool().then(Deferral::begin));
            let deferral = deferral.transpose().unwrap();
            let stream = if deferral.is_some() { self.second.raw().unwrap() } else { unknown.0 };
            during_raw_capture(stream, CAPTURE_GLOBAL, || {
                self.discard(buffer);
                self.collect_garbage();
            });
        });
    }

    fn capture_and_replay(&mut self) {
        self.captures += 1;
        let (result, value) = (self.allocate(), self.random.u8(..));
        let executable = self.capture(&result, value);
        let (bystander, untouched) = self.filled();
        executable.launch(&self.home).unwrap();
        executable.launch(&self.home).unwrap();
        self.discard(executable);
        self.assert_holds(&result, value);
        self.assert_holds(&bystander, untouched);
    }
}
