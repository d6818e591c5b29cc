//! Repeats a case in each setting, failing its first driver call, then its second, until none is left.

use std::collections::BTreeMap;
use std::fmt;

use crate::common::*;
use crate::trial::{Fault, Phase, Setting, Trial};
use crate::verdict::{self, Record};

pub struct Case {
    pub name: String,
    pub body: Box<dyn Fn(&Trial)>,
    pub phases: &'static [Phase],
    pub settings: &'static [Setting],
}

impl Case {
    pub fn new(name: impl Into<String>, body: impl Fn(&Trial) + 'static) -> Case {
        let phases = &[Phase::Call, Phase::Release];
        Case { name: name.into(), body: Box::new(body), phases, settings: &Setting::ALL }
    }

    /// The exported function that it calls.
    pub fn function(&self) -> &str {
        self.name.split('(').next().unwrap()
    }

    pub fn run(&self, setting: Setting, fault: Option<Fault>) -> Record {
        Trial::run(setting, fault, &self.body)
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

/// Sweeps each case in a process of its own.
pub fn sweep_all(mut cases: Vec<Case>, cache: bool) {
    // With no reuse, these can only decline.
    cases.retain(|case| cache || !case.function().starts_with("cuh_address_try_"));
    let process = Process::new().simulator_only().env("CUHANDLE_CACHE", if cache { "1" } else { "0" });
    process.run_each(cases, |case| {
        let problems = sweep(&case);
        let lines = problems.iter().map(|(problem, places)| format!("\n  {problem}: {}", places.join(", ")));
        assert!(problems.is_empty(), "{}", lines.collect::<String>());
        // What was leaked and reported is still there, so the usual check at the end would fail.
        std::process::exit(0)
    });
}

/// Each problem, and the trials that had it.
pub fn sweep(case: &Case) -> BTreeMap<String, Vec<String>> {
    verdict::collect_reports();
    let mut problems = BTreeMap::<_, Vec<_>>::new();
    // These make what the library keeps until exit.
    drop(crate::kinds::Stage::new());
    let first = Trial::warm_up(Setting::Plain, &case.body);
    assert_eq!(first.status, 0, "it fails with no fault: {}", first.message);

    for &setting in case.settings.iter().filter(|setting| setting.matters_to(case, &first)) {
        let usual = Trial::warm_up(setting, &case.body);
        let mut judge = |record: &Record, place: String| {
            let is_unannounced = record.called_back && !may(case.function(), "may_call_back");
            for problem in
                record.problems(&usual).into_iter().chain(is_unannounced.then(|| "it calls back".into()))
            {
                problems.entry(problem).or_default().push(place.clone());
            }
        };
        for &phase in
            case.phases.iter().filter(|&&phase| phase == Phase::Call || setting.shapes_release(&first))
        {
            for skip in 0.. {
                let record = case.run(setting, Some(Fault { phase, skip }));
                judge(&record, format!("{setting:?}/{phase:?}/{skip}"));
                if record.reports_a_leak() {
                    // A leaked block keeps its pool from being reused, so the next would look like a leak.
                    Trial::warm_up(setting, &case.body);
                }
                if record.failed.is_none() {
                    assert!(
                        skip > 0 || phase != Phase::Call || !usual.called_driver,
                        "no fault was injected"
                    );
                    break;
                }
            }
        }
    }
    problems
}

impl Setting {
    /// Whether the release is worth a sweep of its own. That of each kind of handle has one in any case.
    fn shapes_release(self, plain: &Record) -> bool {
        match self {
            Setting::Plain => plain.owned_outputs > 0 && !plain.called_driver,
            Setting::OtherContext => !plain.used_stream || plain.owned_outputs > 0,
            Setting::Capturing | Setting::Busy => true,
            Setting::Legacy | Setting::PerThread | Setting::Full => false,
        }
    }

    /// `plain` is how the case went with nothing special about it.
    fn matters_to(self, case: &Case, plain: &Record) -> bool {
        match self {
            Setting::Plain => true,
            Setting::OtherContext => plain.called_driver,
            Setting::Legacy | Setting::PerThread | Setting::Capturing => {
                plain.called_driver && plain.used_stream
            }
            Setting::Busy => Setting::Capturing.matters_to(case, plain) && must_not_wait(case),
            Setting::Full => false,
        }
    }
}

/// The exported functions, as `cuhandle.json` describes them.
pub fn exports() -> &'static [serde_json::Value] {
    static EXPORTS: std::sync::LazyLock<Vec<serde_json::Value>> = std::sync::LazyLock::new(|| {
        let mut api: serde_json::Value =
            serde_json::from_str(include_str!("../../include/cuhandle.json")).unwrap();
        serde_json::from_value(api["functions"].take()).unwrap()
    });
    &EXPORTS
}

/// A capture's end may wait only behind another thread's call on the same graph, which no case makes.
pub fn must_not_wait(case: &Case) -> bool {
    !may(case.function(), "may_wait")
        || matches!(case.function(), "cuh_stream_end_capture" | "cuh_stream_cancel_capture")
}

pub fn may(function: &str, what: &str) -> bool {
    exports().iter().any(|export| export["name"] == function && export[what] == true)
}
