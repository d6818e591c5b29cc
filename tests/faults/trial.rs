//! One run of a case: prepare, make the call, release everything, and note what happened.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use cuhandle::ffi::*;
use cuhandle::raw::{CUcontext, CUstream};

use crate::arguments::{Output, Written, output_place};
use crate::common::*;
use crate::support::{Witness, callbacks_on_this_thread};
use crate::verdict::{self, Census, Failed, Record};

/// A call that takes this long beside a full queue is waiting for that.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

/// What surrounds the call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    /// The handles' own context is current. Only here is the fault the one that allocations recover from.
    Plain,
    OtherContext,
    /// With no context current.
    Legacy,
    /// With another context current.
    PerThread,
    /// The stream is capturing, in global mode.
    Capturing,
    /// The stream is held back.
    Busy,
    /// The stream's queue is full during the call. No fault is swept in it.
    Full,
}

impl Setting {
    pub const ALL: [Setting; 6] = {
        use Setting::*;
        [Plain, OtherContext, Legacy, PerThread, Capturing, Busy]
    };
}

/// Each lasts until the background is done with what it began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Call,
    /// The release of the call's outputs and arguments.
    Release,
}

/// Fails one driver call of a phase, on whichever thread.
#[derive(Clone, Copy)]
pub struct Fault {
    pub phase: Phase,
    pub skip: u64,
}

type Steps<T = ()> = RefCell<Vec<Box<dyn FnOnce() -> T>>>;

pub struct Trial {
    /// The primary context of device 0, which is current while a case prepares.
    pub context: cuh_context,
    /// It must have seen every clean-up by the end.
    pub witness: Witness,
    setting: Setting,
    fault: Option<Fault>,
    stream: OnceCell<cuh_stream>,
    has_begun: Cell<bool>,
    hold: Cell<Option<sim::Hold>>,
    outputs: Steps<Written>,
    releases: Steps,
    clean_ups: Steps,
    record: RefCell<Record>,
}

impl Trial {
    pub fn run(setting: Setting, fault: Option<Fault>, body: &dyn Fn(&Trial)) -> Record {
        let before = Census::take();
        let (mut record, witness) = Trial::play(setting, fault, body);
        record.conclude(&before, &witness);
        record
    }

    /// A run with no fault, which may leave what the library keeps until exit.
    pub fn warm_up(setting: Setting, body: &dyn Fn(&Trial)) -> Record {
        let (record, _) = Trial::play(setting, None, body);
        verdict::come_to_rest();
        record
    }

    fn play(setting: Setting, fault: Option<Fault>, body: &dyn Fn(&Trial)) -> (Record, Witness) {
        let trial = Trial {
            context: c_get!(cuh_context_primary(0, _)),
            witness: Witness::default(),
            setting,
            fault,
            stream: OnceCell::new(),
            has_begun: Cell::new(false),
            hold: Cell::new(None),
            outputs: Steps::default(),
            releases: Steps::default(),
            clean_ups: Steps::default(),
            record: RefCell::default(),
        };
        trial.make_current(Setting::Plain);
        body(&trial);
        trial.finish();
        (trial.record.into_inner(), trial.witness)
    }

    /// The stream that the setting is about.
    pub fn stream(&self) -> cuh_stream {
        *self.stream.get_or_init(|| match self.setting {
            Setting::Legacy => c_get!(cuh_stream_legacy(self.context, _)),
            Setting::PerThread => c_get!(cuh_stream_per_thread(self.context, _)),
            _ => c_get!(cuh_stream_create(self.context, CUH_STREAM_NON_BLOCKING, 0, _)),
        })
    }

    pub fn raw_stream(&self) -> CUstream {
        c_get!(cuh_stream_raw(self.stream(), _))
    }

    /// Begins the capture or the hold ahead of the call, so that the case can queue work in it.
    pub fn begin(&self) {
        match self.setting {
            _ if self.has_begun.replace(true) => {}
            Setting::Capturing => c!(cuh_stream_begin_capture(self.stream(), CUH_CAPTURE_GLOBAL)),
            Setting::Busy => self.hold.set(Some(sim::hold(self.raw_stream()))),
            _ => {}
        }
    }

    /// Releases `handle` in the second phase.
    pub fn keep<T: 'static>(&self, handle: *const T) -> *const T {
        self.releases.borrow_mut().extend(handle.release());
        handle
    }

    /// A step of the second phase. It must not call the driver itself.
    pub fn on_release(&self, step: impl FnOnce() + 'static) {
        self.releases.borrow_mut().push(Box::new(step));
    }

    /// A step for the end, when no fault is armed and the library has let go.
    pub fn afterwards(&self, step: impl FnOnce() + 'static) {
        self.clean_ups.borrow_mut().push(Box::new(step));
    }

    /// The call is meant to change the thread's context, if it succeeds.
    pub fn switches_context(&self) {
        self.record.borrow_mut().switches_context = true;
    }

    pub fn output<T: Output>(&self) -> Option<&'static mut MaybeUninit<T>> {
        let (place, read) = output_place();
        self.outputs.borrow_mut().push(read);
        // SAFETY: it is freed only when it is read, after the call.
        unsafe { place.as_mut() }
    }

    /// Makes the call. If the fault made it fail, it is made again, since a failure should change nothing.
    pub fn attempt(&self, mut call: impl FnMut() -> cuh_status) {
        self.begin();
        // Preparing may have left work for the background.
        self.let_the_background_run();
        let (mut status, mut calls) = (CUH_OK, Vec::new());
        let full = (self.setting == Setting::Full)
            .then(|| FullQueue::of(&from_c(self.stream().cast()).unwrap().try_into().unwrap()));
        let callbacks = callbacks_on_this_thread();
        let mut make_call = || self.phase(Phase::Call, || (status, calls) = sim::calls_during(&mut call));
        let waited = match full {
            Some(full) => full.holds_up(PATIENCE, make_call),
            None => (make_call(), false).1,
        };
        let mut record = self.record.take();
        (record.waited, record.called_back) = (waited, callbacks_on_this_thread() > callbacks);
        (record.status, record.message) = (status, error_message(status));
        (record.called_driver, record.used_stream) = (!calls.is_empty(), self.stream.get().is_some());
        (record.outputs_are_zero, record.owned_outputs) = self.take_outputs();
        if status != CUH_OK && record.failed.is_some() {
            let again = call();
            record.second_try = Some((again, error_message(again)));
            self.take_outputs();
        }
        self.record.replace(record);
    }

    /// Whether all are zero, and how many must be released.
    fn take_outputs(&self) -> (bool, usize) {
        let outputs: Vec<_> = self.outputs.take().into_iter().map(|read| read()).collect();
        let are_zero = outputs.iter().all(|output| output.is_zero);
        let releases: Vec<_> = outputs.into_iter().filter_map(|output| output.release).collect();
        let owned = releases.len();
        self.releases.borrow_mut().extend(releases);
        (are_zero, owned)
    }

    fn finish(&self) {
        let capturing = self.stream.get().filter(|&&stream| c_get!(cuh_stream_is_capturing(stream, _)) != 0);
        if let (None, Some(&stream)) = (capturing, self.stream.get()) {
            self.keep(stream);
        }
        self.phase(Phase::Release, || self.releases.take().into_iter().rev().for_each(|release| release()));
        self.make_current(Setting::Plain);
        self.hold.take();
        if let Some(&stream) = capturing {
            self.replay_capture(stream);
            c!(cuh_release(stream.cast()));
        }
        if !self.clean_ups.borrow().is_empty() {
            verdict::come_to_rest();
        }
        self.clean_ups.take().into_iter().rev().for_each(|clean_up| clean_up());
        c!(cuh_release(self.context.cast()));
    }

    /// The simulator objects if the graph uses something that is gone.
    fn replay_capture(&self, stream: cuh_stream) {
        let stream: cuhandle::StreamHandle = from_c(stream.cast()).unwrap().try_into().unwrap();
        let replayed = stream.end_capture().and_then(|graph| graph.instantiate(0)?.launch(&stream));
        self.record.borrow_mut().spoilt_capture = replayed.err().map(|error| error.to_string());
    }

    fn phase(&self, phase: Phase, body: impl FnOnce()) {
        const OUT_OF_MEMORY: i32 = 2;
        const OPERATING_SYSTEM: i32 = 304;
        let context = self.make_current(self.setting);
        let Some(fault) = self.fault.filter(|fault| fault.phase == phase) else { return body() };
        let result = if self.setting == Setting::Plain { OUT_OF_MEMORY } else { OPERATING_SYSTEM };

        let first = sim::call_count(None);
        sim::fail_anywhere(None, fault.skip, 1, result);
        body();
        self.let_the_background_run();
        if self.hold.take().is_some() {
            self.let_the_background_run();
        }
        sim::clear_faults();

        let mut record = self.record.borrow_mut();
        record.failed = Failed::among(&sim::calls_since(first));
        record.context_changed = current_context() != context;
        record.mode_changed = exchange_capture_mode(CAPTURE_GLOBAL) != CAPTURE_GLOBAL;
    }

    fn let_the_background_run(&self) {
        let hold = self.hold.take();
        // Behind a hold it may never finish.
        while !verdict::flush_briefly() && hold.is_none() {}
        self.hold.set(hold);
    }

    fn make_current(&self, setting: Setting) -> CUcontext {
        let context = match setting {
            Setting::Legacy => null_mut(),
            Setting::OtherContext | Setting::PerThread => second_context().raw().unwrap(),
            _ => c_get!(cuh_context_raw(self.context, _)),
        };
        cu!(cuCtxSetCurrent(context));
        context
    }
}
