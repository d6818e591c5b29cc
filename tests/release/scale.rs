//! Millions of handles. These want an optimized build: `scripts/checks/scale` runs them.

use std::time::Duration;

use cuhandle::ffi::*;
use cuhandle::{AnyHandle, DevicePtrHandle, EventFlags, EventHandle, HostHandle, MemoryKind};
use cuhandle::{MemoryResourceHandle, OwnerHandle, Status};

use crate::common::platform::resident_bytes;
use crate::common::*;
use crate::support::*;

const MILLION: usize = 1_000_000;

fn process() -> Process {
    Process::new().without_env("CUHANDLE_LEAKS").timeout(Duration::from_secs(900))
}

#[test]
#[ignore = "needs an optimized build"]
fn soak_host_memory_is_flat_over_ten_million_cycles() {
    process().run(|| {
        let context = primary();
        let (home, second) = (new_stream(&context), new_stream(&context));
        let cycle = |index: usize| -> AnyHandle {
            match index % 100 {
                0 => {
                    let buffer = filled(&home, 0);
                    buffer.fill(0, 16, 1, &second).unwrap();
                    buffer.as_ref().set_label("used twice").unwrap();
                    buffer.into()
                }
                1..20 => EventHandle::create(&context, EventFlags::DISABLE_TIMING).unwrap().into(),
                20..40 => OwnerHandle::new(None, || ()).unwrap().into(),
                _ => DevicePtrHandle::alloc(&home, 512 << (index % 4)).unwrap().into(),
            }
        };
        let run = |cycles| {
            for index in 0..cycles {
                let release = if index % 31 == 0 { cuh_release_deferred } else { cuh_release };
                assert_eq!(release(Reference::new(cycle(index)).value()), CUH_OK);
                if index % 10_000 == 0 {
                    flush();
                }
            }
            resident_bytes()
        };
        let (warm, after) = (run(MILLION), run(10 * MILLION));
        println!("resident: {warm} bytes after warming up, {after} after ten million cycles");
        // Less than a byte a cycle.
        assert!(after < warm + (4 << 20));
    });
}

#[test]
#[ignore = "needs an optimized build"]
fn soak_a_million_live_handles_cost_at_most_256_bytes_each() {
    process().run_each(["view", "borrowed buffer", "owner", "token"], |kind| {
        let (buffer, host) = (filled(&new_stream(&primary()), 0), HostHandle::new().unwrap());
        let make = |index: usize| match kind {
            "view" => Reference::new(buffer.view(0, 16).unwrap()),
            "borrowed buffer" => {
                // SAFETY: it is the keep-alive's own memory.
                let borrowed =
                    unsafe { DevicePtrHandle::borrow(buffer.address(), 16, Some(buffer.as_ref())) };
                Reference::new(borrowed.unwrap())
            }
            "owner" => {
                Reference::new(OwnerHandle::new(None, move || _ = std::hint::black_box(index)).unwrap())
            }
            _ => Reference::new(host.token_owner(index as u64).unwrap()),
        };
        let before = resident_bytes();
        let handles: Vec<_> = (0..MILLION).map(make).collect();
        let each = (resident_bytes() - before - size_of_val(&handles[..])) / MILLION;
        println!("{kind}: {each} bytes each");
        assert!(each <= 256);
        handles.into_iter().for_each(Reference::release_without_looking);
    });
}

#[test]
#[ignore = "needs an optimized build, and 2.2 GiB of memory"]
fn soak_past_the_limit_creation_fails_clearly_and_recovers() {
    process().run(|| {
        let stream = new_stream(&primary());
        drop(filled(&stream, 0));
        flush();
        let make = || MemoryResourceHandle::for_device(0, MemoryKind::Device);
        let limit = CUH_MAX_HANDLES as usize;
        let mut handles = Vec::with_capacity(limit + 1);
        handles.extend(std::iter::from_fn(|| make().ok()).take(limit + 1));
        // The library has a few of its own, and each thread sets some slots aside.
        assert!((limit - 1024..=limit).contains(&handles.len()), "{} fitted", handles.len());

        let error = DevicePtrHandle::alloc(&stream, 64).unwrap_err();
        assert_eq!(error.status(), Status::TOO_MANY_HANDLES);
        assert!(error.to_string().contains(&limit.to_string()), "{error}");
        handles.pop();
        DevicePtrHandle::alloc(&stream, 64).unwrap();
    });
}
