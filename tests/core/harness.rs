//! The harness notices what it is there to notice.

use std::panic::catch_unwind;
use std::time::Duration;

use cuhandle::raw::CUstream;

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
