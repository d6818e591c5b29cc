//! The columns of the hazard table: each of these releases a cell's subject at an awkward moment.

use std::ptr::null_mut;
use std::sync::{Mutex, mpsc};

use cuhandle::raw::{CUcontext, CUgraph, CUgraphExec};
use cuhandle::{CaptureMode, Deferral, DevicePtrHandle, GraphExecHandle, OwnerHandle, StreamHandle};

use super::Cell;
use crate::common::*;
use crate::kinds::Home;
use crate::support::*;

pub fn with_no_context(cell: &mut Cell) {
    let own: CUcontext = cu_get!(cuCtxPopCurrent_v2(_));
    assert!(current_context().is_null());
    cell.release();
    cu!(cuCtxPushCurrent_v2(own));
}

pub fn with_another_context(cell: &mut Cell) {
    cu!(cuCtxPushCurrent_v2(cell.scene().other_context));
    cell.release();
    let _: CUcontext = cu_get!(cuCtxPopCurrent_v2(_));
    assert_eq!(current_context(), cell.scene().context.raw().unwrap(), "the context stack changed");
}

pub fn on_a_finalizer_thread(cell: &mut Cell) {
    let reference = cell.take();
    on_another_thread(|| reference.release());
}

/// Other code's capture of an unrelated stream.
#[derive(Clone, Copy)]
pub struct Foreign {
    mode: i32,
    blocking: bool,
    releasing_mode: i32,
}

impl Foreign {
    pub fn new(mode: i32) -> Foreign {
        Foreign { mode, blocking: false, releasing_mode: CAPTURE_GLOBAL }
    }

    pub fn blocking(self) -> Foreign {
        Foreign { blocking: true, ..self }
    }

    pub fn relaxed(self) -> Foreign {
        Foreign { releasing_mode: CAPTURE_RELAXED, ..self }
    }

    pub fn here(self, cell: &mut Cell) {
        self.during(cell, |release| release());
    }

    pub fn far(self, cell: &mut Cell) {
        self.during(cell, on_another_thread);
    }

    /// The background does its part during the capture too, and then a pool is trimmed.
    fn during(self, cell: &mut Cell, run: impl FnOnce(Box<dyn FnOnce() + Send>)) {
        let stream = if self.blocking { RawStream::blocking() } else { RawStream::non_blocking() };
        let (reference, pool) = (cell.take(), cell.scene().cached_pool.clone());
        let capture = RawCapture::begin(stream.0, self.mode);
        run(Box::new(move || {
            let mode = exchange_capture_mode(self.releasing_mode);
            reference.release();
            flush();
            pool.trim(usize::MAX).unwrap();
            assert_eq!(exchange_capture_mode(mode), self.releasing_mode);
        }));
        cu!(cuGraphDestroy(capture.end()));
    }
}

/// The subject's own stream, unless that is the legacy stream, which cannot capture.
fn capturable_stream(cell: &Cell) -> StreamHandle {
    let scene = cell.scene();
    if scene.home == Home::Legacy { new_stream(&scene.context) } else { scene.stream.clone() }
}

/// The subject is released, and `launch` queues a graph that uses it on `stream`.
fn replay(cell: &mut Cell, stream: &StreamHandle, launch: impl Fn()) {
    flush();
    cell.assert_still_there();
    cell.make_successor(None);
    let home = cell.scene().stream.clone();
    home.synchronize().unwrap();
    launch();
    launch();
    stream.synchronize().unwrap();
    cell.assert_successor_is_intact(&home);
}

fn capture_work(cell: &mut Cell, stream: &StreamHandle, meanwhile: fn(&mut Cell)) -> GraphExecHandle {
    stream.begin_capture(CaptureMode::Global).unwrap();
    cell.queue_work(stream);
    meanwhile(cell);
    stream.end_capture().expect("the capture was voided").instantiate(0).unwrap()
}

pub fn in_our_capture(cell: &mut Cell, release: fn(&mut Cell)) {
    let stream = capturable_stream(cell);
    let executable = capture_work(cell, &stream, release);
    replay(cell, &stream, || executable.launch(&stream).unwrap());
}

pub fn in_foreign_capture(cell: &mut Cell) {
    let stream = capturable_stream(cell);
    let raw = stream.raw().unwrap();
    let capture = RawCapture::begin(raw, CAPTURE_GLOBAL);
    cell.queue_work(&stream);
    cell.release();
    flush();
    let graph = capture.end();
    let executable: CUgraphExec = cu_get!(cuGraphInstantiateWithFlags(_, graph, 0));
    cu!(cuGraphDestroy(graph));
    replay(cell, &stream, || cu!(cuGraphLaunch(executable, raw)));
    cu!(cuGraphExecDestroy(executable));
}

pub fn in_voided_capture(cell: &mut Cell) {
    let stream = capturable_stream(cell);
    stream.begin_capture(CaptureMode::Global).unwrap();
    void_capture(stream.raw().unwrap());
    cell.release();
    flush();
    assert_eq!(stream.end_capture().unwrap_err().status().code(), 901);
}

pub fn after_a_capture(cell: &mut Cell) {
    let stream = new_stream(&cell.scene().context);
    let executable = capture_work(cell, &stream, |_| ());
    cell.release();
    replay(cell, &stream, || executable.launch(&stream).unwrap());
}

pub fn during_a_launch(cell: &mut Cell) {
    let (stream, home) = (new_stream(&cell.scene().context), cell.scene().stream.clone());
    // The driver keeps nothing for the launch of an empty graph.
    let scratch = DevicePtrHandle::alloc_sync(&cell.scene().context, Some(&stream), 16).unwrap();
    stream.begin_capture(CaptureMode::Relaxed).unwrap();
    scratch.fill(0, 16, 0, &stream).unwrap();
    cell.queue_work(&stream);
    let executable = stream.end_capture().unwrap().instantiate(0).unwrap();
    while_held_back(stream.raw().unwrap(), || {
        executable.launch(&stream).unwrap();
        drop(executable);
        cell.release();
        let_the_background_run();
        cell.assert_still_there();
        cell.make_successor(None);
    });
    cell.assert_successor_is_intact(&home);
}

pub fn in_foreign_host_function(cell: &mut Cell) {
    let reference = cell.take();
    launch_raw_host_function(cell.raw_stream(), || reference.release_without_looking());
    cu!(cuStreamSynchronize(cell.raw_stream()));
}

pub fn in_our_host_function(cell: &mut Cell) {
    let reference = Mutex::new(Some(cell.take()));
    let release = move || reference.lock().unwrap().take().unwrap().release_without_looking();
    cell.scene().stream.launch_host_function(release).unwrap();
    cu!(cuStreamSynchronize(cell.raw_stream()));
}

pub fn in_user_object_destructor(cell: &mut Cell) {
    const NO_DESTRUCTOR_SYNC: u32 = 1;
    const MOVE: u32 = 1;
    let (reference, (released, until_released)) = (cell.take(), mpsc::channel());
    let (destructor, user) = callback(move || {
        reference.release_without_looking();
        released.send(()).unwrap();
    });
    let stream = RawStream::non_blocking();
    let graph: CUgraph = RawCapture::begin(stream.0, CAPTURE_RELAXED).end();
    let mut object = null_mut::<()>();
    cu!(cuUserObjectCreate(&mut object, user, ByValue(destructor), 1, NO_DESTRUCTOR_SYNC));
    cu!(cuGraphRetainUserObject(graph, object, 1, MOVE));
    cu!(cuGraphDestroy(graph));
    until_released.recv().unwrap();
}

pub fn in_owner_callback(cell: &mut Cell) {
    let reference = cell.take();
    drop(OwnerHandle::new(None, || reference.release()).unwrap());
}

pub fn with_work_at_home(cell: &mut Cell, release: fn(&mut Cell)) {
    let (home, beside) = (cell.scene().stream.clone(), cell.scene().beside());
    // On a borrowed stream that can no longer be touched, the wait is a free, which holds up other calls.
    let may_call_meanwhile = cell.scene().home != Home::Borrowed;
    while_held_back(cell.raw_stream(), || {
        cell.queue_work(&home);
        release(cell);
        let_the_background_run();
        if !cell.is_freed_in_stream_order() {
            cell.assert_still_there();
        }
        if may_call_meanwhile {
            cell.make_successor(Some(&beside));
        }
    });
    cell.assert_successor_is_intact(&beside.stream);
}

pub fn with_work_on_a_second_stream(cell: &mut Cell) {
    let (home, second) = (cell.scene().stream.clone(), new_stream(&cell.scene().context));
    while_held_back(second.raw().unwrap(), || {
        cell.queue_work(&second);
        cell.release();
        let_the_background_run();
        cell.assert_still_there();
        cell.make_successor(None);
    });
    cell.assert_successor_is_intact(&home);
}

pub fn behind_our_stream(cell: &mut Cell) {
    let unrelated = new_stream(&cell.scene().context);
    while_held_back(unrelated.raw().unwrap(), || {
        cell.release();
        let_the_background_run();
        // A free that waited inside the driver would hold this up.
        drop(RawStream::non_blocking());
    });
}

pub fn behind_a_foreign_stream(cell: &mut Cell) {
    let unrelated = RawStream::non_blocking();
    while_held_back(unrelated.0, || cell.release());
}

pub fn behind_a_waiting_free(cell: &mut Cell) {
    let (unrelated, beside) = (RawStream::non_blocking(), cell.scene().beside());
    let memory = DevicePtrHandle::alloc_managed(&beside.context, Some(&beside.stream), 4096).unwrap();
    while_held_back(unrelated.0, || {
        start_a_waiting_free(memory);
        cell.release();
    });
}

pub fn with_its_queue_full(cell: &mut Cell) {
    // The thread that fills the queue has another per-thread stream.
    let is_shared = cell.scene().home != Home::PerThread;
    let stream = if is_shared { cell.scene().stream.clone() } else { new_stream(&cell.scene().context) };
    release_while_full(&stream, cell);
}

pub fn beside_a_full_queue(cell: &mut Cell) {
    release_while_full(&new_stream(&cell.scene().context), cell);
}

fn release_while_full(stream: &StreamHandle, cell: &mut Cell) {
    assert!(
        !FullQueue::of(stream).holds_up(std::time::Duration::from_secs(5), || cell.release()),
        "the release waited"
    );
}

pub fn after_its_stream(cell: &mut Cell) {
    // A stream that is borrowed with no keep-alive must outlast its buffers.
    if cell.scene().home != Home::Borrowed {
        cell.drop_scene();
        flush();
        cell.assert_still_there();
    }
    cell.release();
}

pub fn while_deferred(cell: &mut Cell) {
    let _deferral = Deferral::begin().unwrap();
    // A flush asks for the context, to tell whether it is inside a callback.
    let calls = || is_simulator().then(|| sim::call_count(None) - sim::call_count(Some("cuCtxGetCurrent")));
    let before = calls();
    cell.take().release_without_looking();
    let_the_background_run();
    assert_eq!(calls(), before, "the driver was called");
}
