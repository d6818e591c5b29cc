//! What must hold after a driver call has failed.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use ::log::{LevelFilter, Log, Metadata};

use crate::common::*;
use crate::support::Witness;

/// What happened in a trial.
#[derive(Default)]
pub struct Record {
    pub status: i32,
    pub message: String,
    pub second_try: Option<(i32, String)>,
    pub failed: Option<Failed>,
    pub waited: bool,
    pub called_back: bool,
    pub called_driver: bool,
    pub used_stream: bool,
    pub outputs_are_zero: bool,
    pub owned_outputs: usize,
    pub switches_context: bool,
    pub context_changed: bool,
    pub mode_changed: bool,
    pub spoilt_capture: Option<String>,
    reports: Vec<String>,
    violations: Vec<String>,
    leaks: Vec<&'static str>,
}

/// The driver call that was made to fail.
pub struct Failed {
    name: &'static str,
    was_made_again: bool,
}

impl Failed {
    pub fn among(calls: &[sim::Call]) -> Option<Failed> {
        let index = calls.iter().position(|call| call.injected)?;
        let name = calls[index].name;
        Some(Failed { name, was_made_again: calls[index + 1..].iter().any(|call| call.name == name) })
    }

    /// Whether it only asks something, so that the library may find its way without the answer.
    fn is_question(&self) -> bool {
        ["Get", "Query", "IsCapturing"].iter().any(|word| self.name.contains(word))
    }
}

impl Record {
    /// Notes what the trial has left behind.
    pub fn conclude(&mut self, before: &Census, witness: &Witness) {
        // The driver returns some references from a thread of its own, which a flush does not wait for.
        let deadline = Instant::now() + Duration::from_secs(1);
        loop {
            come_to_rest();
            self.leaks = Census::take().grown_since(before);
            self.leaks.extend((!witness.has_seen_all()).then_some("a caller's clean-up"));
            self.reports.append(&mut REPORTS.lock().unwrap());
            if self.leaks.is_empty() || self.reports_a_leak() || Instant::now() > deadline {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.violations = sim::take_violations();
    }

    pub fn reports_a_leak(&self) -> bool {
        self.reports.iter().any(|report| report.contains("leak"))
    }

    /// `usual` is how the same trial went with no fault.
    pub fn problems(&self, usual: &Record) -> Vec<String> {
        let name = self.failed.as_ref().map_or("no call", |failed| failed.name);
        let mut problems = Vec::new();
        let mut require = |holds: bool, problem: &str| {
            if !holds {
                problems.push(format!("when {name} fails, {problem} (log: {:?})", self.reports));
            }
        };
        let (succeeded, was_told) = (self.status == 0, self.status != 0 || !self.reports.is_empty());

        require(self.violations.is_empty(), &format!("the simulator objects: {:?}", self.violations));
        require(self.leaks.is_empty() || self.reports_a_leak(), &format!("{:?} leak unreported", self.leaks));
        require(succeeded || self.outputs_are_zero, "an output is set despite the failure");
        require(
            !succeeded || usual.status != 0 || self.owned_outputs == usual.owned_outputs,
            "an output is NULL",
        );
        require(self.status != cuhandle::ffi::CUH_ERROR_INTERNAL, "the library panics");
        require(self.spoilt_capture.is_none(), &format!("the capture is spoilt: {:?}", self.spoilt_capture));

        let may_switch = name == "cuCtxSetCurrent" && was_told || self.switches_context && succeeded;
        require(!self.context_changed || may_switch, "the context is not restored");
        let may_relax = name == "cuThreadExchangeStreamCaptureMode" && was_told;
        require(!self.mode_changed || may_relax, "the capture mode is not restored");

        match &self.failed {
            Some(failed) => {
                require(was_told || failed.was_made_again || failed.is_question(), "no one is told")
            }
            None => require(self.status == usual.status && self.reports.is_empty(), &self.message),
        }
        if let Some((status, message)) = &self.second_try {
            // If only the thread could not be restored, the call has had its effect.
            // Nor can a node be taken out of a capture again.
            let had_effect =
                self.context_changed || self.mode_changed || name == "cuStreamUpdateCaptureDependencies";
            require(*status == usual.status || had_effect, &format!("a second try fails: {message}"));
        }
        problems
    }
}

/// How many handles there are, and how many resources of each kind the driver has.
pub struct Census(Vec<(&'static str, u64)>);

impl Census {
    pub fn take() -> Census {
        static KINDS: LazyLock<Vec<&str>> = LazyLock::new(|| {
            // The cache keeps spare events until exit.
            let keeps_events = std::env::var_os("CUHANDLE_CACHE").is_none_or(|value| value != "0");
            sim::kinds().into_iter().filter(|&kind| kind != "event" || !keeps_events).collect()
        });
        Census(
            KINDS
                .iter()
                .map(|&kind| (kind, sim::live(kind)))
                .chain([("handles", cuhandle::live_count(None))])
                .collect(),
        )
    }

    fn grown_since(&self, before: &Census) -> Vec<&'static str> {
        self.0.iter().zip(&before.0).filter(|(now, before)| now.1 > before.1).map(|(now, _)| now.0).collect()
    }
}

/// Lets all work and all releases finish, and empties the cache and the released pools.
pub fn come_to_rest() {
    while !flush_briefly() {}
    cuhandle::cache::trim(0).unwrap();
    while !flush_briefly() {}
    // A released pool is reused only once it has seen its last frees.
    with_current(&primary(), || cu!(cuCtxSynchronize()));
}

/// Whether the background has finished. A longer flush would wait for references that the driver has not
/// returned yet, which settling the simulator does at once.
pub fn flush_briefly() -> bool {
    sim::settle();
    match cuhandle::flush(Some(Duration::from_micros(300))) {
        Err(error) if error.status() == cuhandle::Status::TIMEOUT => false,
        flushed => flushed.map(|()| true).unwrap(),
    }
}

static REPORTS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Collects warnings and errors. There are thousands, so they are not printed.
pub fn collect_reports() {
    struct Collector;

    impl Log for Collector {
        fn enabled(&self, _: &Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &::log::Record<'_>) {
            crate::support::note_callback();
            REPORTS.lock().unwrap().push(record.args().to_string());
        }

        fn flush(&self) {}
    }

    c!(cuh_log_set_callback(std::ptr::null(), None, std::ptr::null_mut()));
    ::log::set_logger(&Collector).unwrap();
    ::log::set_max_level(LevelFilter::Warn);
}
