//! The legacy and the per-thread stream around captures.

use std::sync::Barrier;

use cuhandle::ffi::*;
use cuhandle::{CaptureMode, DevicePtrHandle, PoolHandle, PoolOptions, StreamHandle};

use crate::common::*;
use crate::support::*;

#[test]
fn the_legacy_stream_refuses_to_wait_for_a_capturing_stream() {
    tidy(|| {
        let context = primary();
        let (stream, legacy) = (new_stream(&context), StreamHandle::legacy(Some(&context)).unwrap());
        let buffer = filled(&stream, 0);
        let [waiter, awaited] = [&legacy, &stream].map(|stream| Reference::new(stream.clone()));
        let refuse = || {
            let status = try_c!(cuh_stream_wait_stream(waiter.value().cast(), awaited.value().cast()));
            assert_eq!(status, CUH_ERROR_CAPTURING, "{}", error_message(status));
        };
        during_raw_capture(stream.raw().unwrap(), CAPTURE_GLOBAL, refuse);

        stream.begin_capture(CaptureMode::Global).unwrap();
        buffer.fill(0, FILLED_SIZE, 1, &stream).unwrap();
        refuse();
        buffer.fill(0, 1, 2, &stream).unwrap();
        stream.end_capture().unwrap().instantiate(0).unwrap().launch(&stream).unwrap();
        assert_eq!(contents(&buffer, &stream)[..2], [2, 1]);
        legacy.wait_stream(&stream).and_then(|()| legacy.synchronize()).unwrap();
        [waiter, awaited].into_iter().for_each(Reference::release);
    });
}

#[derive(Clone, Copy, Debug)]
enum Copier {
    Library,
    /// Only the release tells that the graph needs the buffer.
    Driver,
}

type Case = (CaptureMode, Copier);

/// Captures a copy of a buffer full of `value`, which is released deferred while the other thread captures too.
fn capture_beside_another_thread(stream: &StreamHandle, (mode, copier): Case, value: u8, both: &Barrier) {
    let pool = PoolHandle::create(0, &PoolOptions::default()).unwrap();
    let [source, result] = [value, 0].map(|value| {
        let buffer = DevicePtrHandle::alloc_from_pool(&pool, stream, FILLED_SIZE).unwrap();
        buffer.fill(0, FILLED_SIZE, value, stream).and_then(|()| stream.synchronize()).unwrap();
        buffer
    });
    both.wait();
    stream.begin_capture(mode).unwrap();
    both.wait();
    match copier {
        Copier::Library => result.copy_from(0, &source, 0, FILLED_SIZE, stream).unwrap(),
        Copier::Driver => with_current(&primary(), || {
            cu!(cuMemcpyAsync(result.address(), source.address(), FILLED_SIZE, stream.raw().unwrap()));
        }),
    }
    c!(cuh_release_deferred(Reference::new(source).value()));
    let_the_background_run();
    both.wait();
    let graph = stream.end_capture().unwrap();
    both.wait();

    let executable = { graph }.instantiate(0).unwrap();
    flush();
    stream.synchronize().unwrap();
    assert_eq!(pool_bytes_in_use(pool.raw()), 2 * FILLED_SIZE as u64);
    executable.launch(stream).unwrap();
    assert_eq!(contents(&result, stream), [value; FILLED_SIZE]);

    // Each graph holds only its own thread's buffer, so the first to go frees it while the other lives.
    let mut executable = Some(executable);
    for turn in [1, 2] {
        both.wait();
        if turn == value {
            assert_eq!(pool_bytes_in_use(pool.raw()), 2 * FILLED_SIZE as u64);
            executable.take();
            eventually("the source is freed", || {
                flush();
                stream.context().unwrap().synchronize().unwrap();
                pool_bytes_in_use(pool.raw()) == FILLED_SIZE as u64
            });
        }
    }
    both.wait();
}

#[test]
fn two_threads_capture_their_own_streams_through_one_handle() {
    let cases = [CaptureMode::Global, CaptureMode::Relaxed]
        .map(|mode| [(mode, Copier::Library), (mode, Copier::Driver)]);
    Process::new().run_each(cases.concat(), |case| {
        let (stream, both) = (&StreamHandle::per_thread(Some(&primary())).unwrap(), &Barrier::new(2));
        std::thread::scope(|scope| {
            let threads = [1, 2]
                .map(|value| scope.spawn(move || capture_beside_another_thread(stream, case, value, both)));
            // The scope alone would not wait for their ends, which give up what their own streams have.
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        });
    });
}
