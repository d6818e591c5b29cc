//! One subject on its way through one situation, and the checks that every cell gets.

use std::rc::Rc;

use cuhandle::ffi::from_c;
use cuhandle::raw::CUstream;
use cuhandle::{DevicePtrHandle, Kind, ReportFormat, StreamHandle};

use crate::common::*;
use crate::kinds::{Home, Row, Scene, Stage, Subject};
use crate::support::*;

pub struct Cell {
    row: Row,
    scene: Option<Scene>,
    reference: Option<Reference>,
    /// Its handle has been swapped for the context's.
    subject: Subject,
    successors: Vec<Cell>,
    pub kind: Kind,
}

impl Cell {
    /// Makes the row's subject, lets `situation` release it, and checks that all is as it was before.
    pub fn check(stage: &Rc<Stage>, row: Row, home: Home, situation: fn(&mut Cell)) {
        cu!(cuCtxSetCurrent(stage.context.raw().unwrap()));
        let before = Census::take();
        let mut cell = Cell::new(Scene::new(stage, home), row);
        flush();
        cell.assert_still_there();
        situation(&mut cell);
        assert!(cell.reference.is_none(), "the situation released nothing");
        // A borrowed stream is destroyed here, while the background may still have work to do.
        cell.drop_scene();
        cell.assert_gone();
        cell.clean_up();
        before.assert_restored();
        checks::assert_no_complaint();
    }

    pub fn new(scene: Scene, row: Row) -> Cell {
        let mut cell = Cell::without_waiting(&scene, row);
        scene.stream.synchronize().unwrap();
        cell.scene = Some(scene);
        cell
    }

    fn without_waiting(scene: &Scene, row: Row) -> Cell {
        let mut subject = (row.make)(scene);
        let handle = std::mem::replace(&mut subject.handle, scene.context.clone().into());
        let kind = handle.kind();
        let reference = Some(Reference::new(handle));
        Cell { row, scene: None, reference, subject, successors: Vec::new(), kind }
    }

    pub fn name(&self) -> &'static str {
        self.row.name
    }

    pub fn scene(&self) -> &Scene {
        self.scene.as_ref().unwrap()
    }

    pub fn drop_scene(&mut self) {
        self.scene = None;
    }

    pub fn raw_stream(&self) -> CUstream {
        self.scene().stream.raw().unwrap()
    }

    pub fn take(&mut self) -> Reference {
        self.reference.take().unwrap()
    }

    pub fn release(&mut self) {
        self.take().release();
    }

    pub fn release_deferred(&mut self) {
        let value = self.take().value();
        if is_simulator() {
            assert_eq!(sim::calls_during(|| c!(cuh_release_deferred(value))).1, [""; 0]);
        } else {
            c!(cuh_release_deferred(value));
        }
    }

    fn buffer(&self) -> Option<DevicePtrHandle> {
        from_c(self.reference.as_ref()?.value()).unwrap().try_into().ok()
    }

    /// Queues work on the subject. On a buffer's deallocation stream, the library is not told.
    pub fn queue_work(&self, stream: &StreamHandle) {
        let at_home = |buffer: &DevicePtrHandle| {
            buffer.size() > 0 && buffer.deallocation_stream().unwrap().as_ref() == Some(stream)
        };
        match self.buffer().filter(at_home) {
            Some(buffer) => {
                cu!(cuMemsetD8Async(buffer.address(), Subject::FILLING, buffer.size(), stream.raw().unwrap()))
            }
            None => (self.subject.work)(&from_c(self.reference.as_ref().unwrap().value()).unwrap(), stream),
        }
    }

    /// If the subject was a buffer, makes another like it on `scene`, and queues its filling.
    pub fn make_successor(&mut self, scene: Option<&Scene>) {
        if self.kind == Kind::DEVICE_PTR {
            let scene = scene.unwrap_or(self.scene.as_ref().unwrap());
            let successor = Cell::without_waiting(scene, self.row);
            let buffer = successor.buffer().unwrap();
            buffer.fill(0, buffer.size(), !Subject::FILLING, &scene.stream).unwrap();
            self.successors.push(successor);
        }
    }

    /// Checks and releases the successor, which was made on `stream`.
    pub fn assert_successor_is_intact(&mut self, stream: &StreamHandle) {
        for successor in &mut self.successors {
            let buffer = successor.buffer().unwrap();
            if buffer.size() > 0 {
                let contents = contents(&buffer, stream);
                assert!(
                    contents.iter().all(|byte| *byte == !Subject::FILLING),
                    "a new buffer was overwritten"
                );
            }
            drop(buffer);
            successor.release();
        }
    }

    #[track_caller]
    pub fn assert_still_there(&self) {
        assert!(self.subject.witness.has_seen_none(), "the caller's clean-up ran too early");
        assert!(!self.subject.is_gone.as_ref().is_some_and(|is_gone| is_gone()), "it is gone too early");
    }

    pub fn is_freed_in_stream_order(&self) -> bool {
        self.subject.is_freed_in_stream_order
    }

    pub fn is_cleaned_up(&self) -> bool {
        self.subject.witness.has_seen_all() && self.successors.iter().all(Cell::is_cleaned_up)
    }

    /// It polls, because the driver lets go of what a graph held in its own time.
    pub fn assert_gone(&self) {
        eventually(&format!("the {} is gone", self.name()), || {
            flush();
            self.is_cleaned_up() && self.subject.is_gone.as_ref().is_none_or(|is_gone| is_gone())
        });
    }

    pub fn clean_up(self) {
        self.successors.into_iter().for_each(Cell::clean_up);
        (self.subject.afterwards)();
    }
}

/// How many handles there are, and on the simulator how many resources.
#[derive(Debug, PartialEq)]
struct Census {
    handles: u64,
    resources: Vec<(&'static str, u64)>,
}

impl Census {
    fn take() -> Census {
        flush();
        cuhandle::cache::trim(0).unwrap();
        flush();
        let mut kinds = if is_simulator() { sim::kinds() } else { Vec::new() };
        // Released events are kept for reuse.
        kinds.retain(|kind| *kind != "event" || !cuhandle::cache::is_enabled());
        let resources = kinds.into_iter().map(|kind| (kind, sim::live(kind))).collect();
        Census { handles: cuhandle::live_count(None), resources }
    }

    fn assert_restored(&self) {
        let waited = std::panic::catch_unwind(|| eventually("all is as before", || Census::take() == *self));
        if waited.is_err() {
            assert_eq!(Census::take(), *self, "{}", cuhandle::report(ReportFormat::Text).unwrap());
        }
    }
}
