//! The log, labels, reports, and the report of leaks at exit.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use cuhandle::ffi::*;
use cuhandle::{AnyHandle, CaptureMode, DevicePtrHandle, OwnerHandle, ReportFormat};

use crate::common::*;
use crate::support::*;

type Messages = Mutex<Vec<(i32, String)>>;

fn log_into(messages: &'static Messages, host: cuh_host) {
    unsafe extern "C" fn keep(messages: *mut c_void, level: i32, message: *const c_char) {
        // SAFETY: they are the static given below, and the library's string.
        let (messages, message) = unsafe { (&*messages.cast::<Messages>(), CStr::from_ptr(message)) };
        messages.lock().unwrap().push((level, message.to_str().unwrap().into()));
    }
    c!(cuh_log_set_callback(host, Some(keep), std::ptr::from_ref(messages).cast_mut().cast()));
}

/// Causes one error, and one debug message that has the label "noisy".
fn cause_messages() {
    std::panic::set_hook(Box::new(|_| ()));
    let owner = OwnerHandle::new(None, || panic!()).unwrap();
    cuhandle::release_deferred(labelled(owner, "noisy"));
    flush();
    drop(std::panic::take_hook());
}

fn labelled<H: AsRef<AnyHandle>>(handle: H, label: &str) -> H {
    handle.as_ref().set_label(label).unwrap();
    handle
}

#[test]
fn the_callback_gets_the_levels_that_are_asked_for() {
    static MESSAGES: Messages = Mutex::new(Vec::new());
    Process::new().without_env("CUHANDLE_LOG").run_unchecked(|| {
        log_into(&MESSAGES, null());
        let levels = || {
            cause_messages();
            MESSAGES.lock().unwrap().drain(..).map(|(level, _)| level).collect::<Vec<_>>()
        };
        assert_eq!(levels(), [CUH_LOG_ERROR]);
        c!(cuh_log_set_level(CUH_LOG_DEBUG));
        assert_eq!([-1, 5].map(|level| cuh_log_set_level(level)), [CUH_ERROR_INVALID_ARGUMENT; 2]);
        assert_eq!(levels(), [CUH_LOG_ERROR, CUH_LOG_DEBUG]);
        c!(cuh_log_set_level(CUH_LOG_OFF));
        assert_eq!(levels(), []);
    });
}

#[test]
fn a_detached_host_gets_no_messages() {
    static MESSAGES: Messages = Mutex::new(Vec::new());
    Process::new().without_env("CUHANDLE_LOG").run_unchecked(|| {
        let host = c_get!(cuh_host_create(_));
        log_into(&MESSAGES, host);
        cause_messages();
        c!(cuh_host_detach(host, -1));
        cause_messages();
        assert_eq!(MESSAGES.lock().unwrap().len(), 1);
        c!(cuh_release(host.cast()));
        c!(cuh_log_set_callback(null(), None, null_mut()));
        checks::assert_no_live_handle();
    });
}

#[test]
fn the_environment_sets_the_level_on_stderr() {
    let cases: [(&str, &[&str]); 5] = [
        ("", &["error: a release callback panicked"]),
        ("off", &[]),
        ("error", &["error: "]),
        ("debug", &["error: ", "\"noisy\""]),
        ("loud", &["warn: CUHANDLE_LOG=loud", "error: "]),
    ];
    for (level, expected) in cases {
        Process::new().env("CUHANDLE_LOG", level).inspect(cause_messages, |ended| {
            let lines: Vec<_> = ended.stderr.lines().collect();
            let matches =
                |(line, text): (&&str, &&str)| line.starts_with("cuhandle: ") && line.contains(text);
            assert!(
                lines.len() == expected.len() && lines.iter().zip(expected).all(matches),
                "{level}: {lines:?}"
            );
        });
    }
}

#[test]
fn a_rust_logger_takes_the_place_of_stderr() {
    struct ToStdout;
    impl ::log::Log for ToStdout {
        fn enabled(&self, _: &::log::Metadata) -> bool {
            true
        }

        fn log(&self, record: &::log::Record) {
            println!("{} {} {}", record.target(), record.level(), record.args());
        }

        fn flush(&self) {}
    }
    let body = || {
        ::log::set_logger(&ToStdout).unwrap();
        ::log::set_max_level(::log::LevelFilter::Warn);
        cause_messages();
    };
    Process::new().without_env("CUHANDLE_LOG").inspect(body, |ended| {
        assert_eq!((&*ended.stdout, &*ended.stderr), ("cuhandle ERROR a release callback panicked\n", ""));
    });
}

#[test]
fn a_failed_release_is_logged_and_does_not_surface_later() {
    const UNKNOWN: i32 = 999;
    simulated(|| {
        let context = primary();
        let stream = new_stream(&context);
        let raw = stream.raw().unwrap();
        sim::fail_next("cuStreamDestroy", UNKNOWN);
        Reference::new(stream).release();
        assert_eq!(log::expect("cuStreamDestroy").len(), 1);
        new_stream(&context).synchronize().unwrap();
        cu!(cuStreamDestroy_v2(raw));
    });
}

#[test]
fn a_label_is_copied_out_as_by_snprintf_and_dies_with_its_handle() {
    tidy(|| {
        let owner = Reference::new(Witness::default().owner());
        let label = |size| {
            let mut text = [0xFFu8; 32];
            let length = c_get!(cuh_handle_label(owner.value(), text.as_mut_ptr().cast(), size, _));
            (CStr::from_bytes_until_nul(&text).unwrap().to_str().unwrap().to_owned(), length)
        };
        assert_eq!(label(32), (String::new(), 0));
        c!(cuh_handle_set_label(owner.value(), c"weights".as_ptr()));
        assert_eq!(try_c!(cuh_handle_set_label(owner.value(), null())), CUH_ERROR_INVALID_ARGUMENT);
        assert_eq!([32, 4].map(label), [("weights".into(), 7), ("wei".into(), 7)]);
        owner.release_without_looking();
        assert_eq!(Witness::default().owner().label().unwrap(), "");
    });
}

#[track_caller]
fn line_of<'a>(report: &'a str, label: &str) -> &'a str {
    let is_about = |line: &&str| line.split_once(" (").is_some_and(|(name, _)| name.contains(label));
    report.lines().find(is_about).unwrap_or_else(|| panic!("{label} is not in {report}"))
}

#[test]
fn the_text_report_says_what_holds_each_resource() {
    tidy(|| {
        let context = primary();
        let [home, second] = ["home", "second"].map(|label| labelled(new_stream(&context), label));
        let [kept, pending, captured] =
            ["kept", "pending", "captured"].map(|label| labelled(filled(&home, 0), label));
        let kept = Reference::new(kept);
        c!(cuh_retain(kept.value()));
        home.begin_capture(CaptureMode::Global).unwrap();
        captured.fill(0, 16, 1, &home).unwrap();
        drop(captured);
        let _graph = home.end_capture().unwrap();
        drop(home);
        while_held_back(second.raw().unwrap(), || {
            pending.fill(0, 16, 1, &second).unwrap();
            drop(pending);
            // Between two polls, so that no release is in progress.
            let _deferral = cuhandle::Deferral::begin().unwrap();
            let mut report = String::new();
            eventually("the release is at rest", || {
                report = cuhandle::report(ReportFormat::Text).unwrap();
                report.contains("awaiting release")
            });
            assert!(report.starts_with("6 alive\n"), "{report}");
            let expected = [
                ("kept", "2 caller reference(s)"),
                ("kept", "4096 bytes"),
                ("pending", "awaiting release"),
                ("captured", "held by hold"),
                ("home", "\"kept\""),
                ("second", "1 Rust"),
            ];
            for (label, reason) in expected {
                assert!(line_of(&report, label).contains(reason), "{label} lacks {reason:?} in {report}");
            }
        });
        c!(cuh_release(kept.value()));
        kept.release();
    });
}

#[test]
fn the_graphviz_report_has_an_arrow_from_holder_to_held() {
    tidy(|| {
        let owner = labelled(Witness::default().owner(), "inner");
        // SAFETY: the buffer is never used.
        let _buffer =
            labelled(unsafe { DevicePtrHandle::borrow(0, 0, Some(&owner)) }.unwrap(), "outer \"\\\n");
        let length = c_get!(cuh_report(CUH_REPORT_GRAPHVIZ, null_mut(), 0, _));
        let mut text = vec![0u8; length + 1];
        c!(cuh_report(CUH_REPORT_GRAPHVIZ, text.as_mut_ptr().cast(), text.len(), None));
        let report = CStr::from_bytes_with_nul(&text).unwrap().to_str().unwrap();

        let node = |label| {
            report.lines().find(|line| line.contains(label)).unwrap().split_whitespace().next().unwrap()
        };
        assert!(report.starts_with("digraph ") && report.ends_with("}\n"), "{report}");
        assert!(report.contains(&format!("{} -> {};", node("outer"), node("inner"))), "{report}");
        assert_eq!(report.matches("->").count(), 1, "{report}");
        for line in report.lines().filter(|line| line.contains("label=")) {
            let unescaped = line.replace("\\\\", "").replace("\\\"", "");
            assert!(unescaped.matches('"').count() == 2 && line.ends_with("\"];"), "{line}");
        }
        let unknown = try_c!(cuh_report(99, null_mut(), 0, Some(&mut MaybeUninit::uninit())));
        assert_eq!(unknown, CUH_ERROR_INVALID_ARGUMENT);
    });
}

#[inline(never)]
fn leak_a_buffer() {
    Reference::new(labelled(DevicePtrHandle::alloc(&new_stream(&primary()), 64).unwrap(), "forgotten"));
}

#[test]
fn leaks_are_reported_at_exit_with_where_they_were_made() {
    Process::new().env("CUHANDLE_LEAKS", "1").inspect(leak_a_buffer, |ended| {
        assert!(
            ended.status.success() && ended.stderr.starts_with("cuhandle: leaked at exit: 2 alive"),
            "{ended:#?}"
        );
        let (_, after_name) = ended.stderr.split_once("\"forgotten\" (").unwrap();
        assert!(after_name.contains("created at:") && after_name.contains("leak_a_buffer"), "{ended:#?}");
    });
    for process in [Process::new().env("CUHANDLE_LEAKS", "0"), Process::new().without_env("CUHANDLE_LEAKS")] {
        process.run_unchecked(leak_a_buffer);
    }
}

#[test]
fn a_release_that_is_pending_at_exit_is_no_leak() {
    Process::new().env("CUHANDLE_LEAKS", "1").run_unchecked(|| {
        let (context, deferral) = (primary(), cuhandle::Deferral::begin().unwrap());
        let stream = new_stream(&context);
        drop((filled(&stream, 0), DevicePtrHandle::alloc_pinned(&context, None, 64)));
        std::mem::forget(deferral);
    });
}
