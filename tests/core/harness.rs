//! The harness notices what it is there to notice.

use std::panic::catch_unwind;
use std::time::Duration;

use cuhandle::raw::CUstream;
use cuhandle::{CaptureMode, DevicePtrHandle, EventFlags, EventHandle};

use crate::common::*;

/// In the child, `run` never returns.
fn failure_of(run: impl FnOnce() + std::panic::UnwindSafe) -> String {
    *catch_unwind(run).expect_err("it passed").downcast().unwrap()
}

#[test]
fn a_hang_fails() {
    let hang = || std::thread::sleep(Duration::MAX);
    let failure = failure_of(|| Process::new().timeout(Duration::from_millis(200)).run_unchecked(hang));
    assert!(failure.contains("hung"), "{failure}");
}

#[test]
fn a_leaked_handle_fails() {
    Process::new().inspect(
        || {
            std::mem::forget(new_stream(&primary()));
            checks::assert_clean();
        },
        |outcome| {
            assert!(!outcome.status.success() && outcome.stderr.contains("handles are left"), "{outcome:?}")
        },
    );
}

#[test]
fn a_leaked_stream_event_pool_or_context_fails() {
    /// Gives the library one of each to keep, among which a leak could hide.
    fn use_everything() {
        let (stream, pool) = (new_stream(&primary()), new_pool());
        drop(EventHandle::create(&primary(), EventFlags::empty()));
        DevicePtrHandle::alloc(&stream, 1).unwrap();
        stream.begin_capture(CaptureMode::Relaxed).unwrap();
        DevicePtrHandle::alloc_from_pool(&pool, &stream, 1).unwrap();
        stream.end_capture().unwrap();
    }
    let leaks: [(&str, fn()); 4] = [
        ("stream", || cu!(cuStreamCreate(&mut 0usize, 1))),
        ("event", || cu!(cuEventCreate(&mut 0usize, 0))),
        ("pool", || {
            // Pinned memory with no handle type, on device 0.
            let mut properties = [0u32; 22];
            (properties[0], properties[2]) = (1, 1);
            cu!(cuMemPoolCreate(&mut 0usize, &properties));
        }),
        ("context", || _ = create_raw_context(0)),
    ];
    simulated(use_everything);
    for (kind, leak) in leaks {
        for before in [|| (), use_everything] {
            let body = || {
                before();
                with_current(&primary(), leak);
                checks::assert_clean();
            };
            Process::new().simulator_only().inspect(body, |outcome| {
                let report = format!("left: [({kind:?}, 1)]");
                assert!(!outcome.status.success() && outcome.stderr.contains(&report), "{outcome:?}")
            });
        }
    }
}

#[test]
fn a_skip_in_a_body_is_told_once() {
    const VARIABLE: &str = "CUHANDLE_TEST_SKIP";
    if std::env::var_os(VARIABLE).is_some() {
        return (0..2).for_each(|_| isolated(|| skip("luck")));
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let ended = this_binary().args([&name, "--exact"]).env(VARIABLE, "1").output().unwrap();
    let told =
        String::from_utf8_lossy(&ended.stderr).matches(&format!("skipped, needs luck: {name}\n")).count();
    assert!(ended.status.success() && told == 1, "{ended:?}");
}

#[test]
fn a_gate_holds_its_stream_back() {
    tidy(|| {
        let stream = c_get!(cuh_stream_create(c_get!(cuh_context_primary(0, _)), 0, 0, _));
        let raw: CUstream = c_get!(cuh_stream_raw(stream, _));
        let gate = Gate::close_raw(raw);
        assert_eq!(try_cu!(cuStreamQuery(raw)), 600);
        gate.open();
        cu!(cuStreamSynchronize(raw));

        let context = c_get!(cuh_stream_context(stream, _));
        for handle in [stream.cast(), context.cast(), context.cast()] {
            c!(cuh_release(handle));
        }
    });
}
