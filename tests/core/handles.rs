//! What every handle has in common: counting, comparing, and being checked.

use std::collections::HashSet;
use std::sync::Barrier;

use crate::support::*;

#[test]
fn a_resource_goes_with_its_last_reference() {
    tidy(|| {
        let (owner, witness) = Witness::new();
        let value: cuh_handle = give(owner);
        c!(cuh_retain(value));
        let in_rust = from_c(value).unwrap();
        release(value);
        witness.assert_held();
        c!(cuh_release_deferred(value));
        witness.assert_held();
        drop(in_rust);
        witness.assert_gone();
        c!(cuh_release(null()));
        c!(cuh_release_deferred(null()));
    });
}

#[test]
fn every_output_carries_one_reference_to_the_one_value() {
    tidy(|| {
        let context = c_get!(cuh_context_primary(0, _));
        let stream = c_get!(cuh_stream_create(context, 0, 0, _));
        let event = c_get!(cuh_event_create(context, 0, _));
        let buffer = c_get!(cuh_device_ptr_alloc(stream, 64, _));
        let contexts = [
            c_get!(cuh_context_primary(0, _)),
            c_get!(cuh_stream_context(stream, _)),
            c_get!(cuh_event_context(event, _)),
            c_get!(cuh_context_borrow(c_get!(cuh_context_raw(context, _)), null(), _)),
        ];
        let streams = [
            c_get!(cuh_device_ptr_deallocation_stream(buffer, _)),
            c_get!(cuh_stream_borrow(c_get!(cuh_stream_raw(stream, _)), null(), _)),
        ];
        assert_eq!((contexts, streams), ([context; 4], [stream; 2]));

        // Each is still needed by a dependent resource, from which a release too many must take nothing.
        for (value, references) in [(context.cast(), 5), (stream.cast(), 3)] {
            (0..references).for_each(|_| release::<std::ffi::c_void>(value));
            assert_eq!(
                [try_c!(cuh_release(value)), try_c!(cuh_retain(value))],
                [CUH_ERROR_INVALID_HANDLE; 2]
            );
        }
        let buffer: DevicePtrHandle = take(buffer);
        let home = buffer.deallocation_stream().unwrap().unwrap();
        fill_raw(&buffer, 1, &home);
        assert_filled(&buffer, 1, &home);
        release(event);
    });
}

#[test]
fn a_released_value_stays_dead_when_its_resource_or_its_slot_is_given_out_again() {
    tidy(|| {
        let stream = new_stream(&primary());
        let mut seen = HashSet::new();
        for _ in 0..1000 {
            for live in [CHandle::new(&stream), CHandle::new(&alloc(&stream, 64))] {
                assert!(seen.insert(live.get::<()>()), "a value was given out twice");
            }
        }
        let _live = (CHandle::new(&stream), CHandle::new(&alloc(&stream, 64)));
        assert!(seen.iter().all(|value| try_c!(cuh_retain(value.cast())) == CUH_ERROR_INVALID_HANDLE));
    });
}

#[test]
fn a_value_is_no_address_and_no_near_miss_of_it_is_a_handle() {
    tidy(|| {
        let (owner, witness) = Witness::new();
        let value: cuh_handle = give(owner);
        assert!(![0x00, 0xFF].contains(&(value.addr() >> 56)));
        for bit in 0..64 {
            let garbage = value.map_addr(|address| address ^ (1 << bit));
            assert_eq!(try_c!(cuh_release(garbage)), CUH_ERROR_INVALID_HANDLE, "bit {bit}");
        }
        witness.assert_held();
        release(value);
    });
}

#[test]
fn a_call_that_races_the_last_release_completes_or_is_refused() {
    tidy(|| {
        let (pool, context) = (new_pool(), primary());
        for _ in 0..100 {
            let stream = new_stream(&context);
            let buffer = DevicePtrHandle::alloc_from_pool(&pool, &stream, 64).unwrap();
            let (values, start) = (Sent((give(buffer), give(stream))), Barrier::new(3));
            let fill_until_refused = || {
                let (buffer, stream) = values.get();
                start.wait();
                let mut statuses = (0..100).map(|_| try_c!(cuh_device_ptr_fill(buffer, 0, 64, 1, stream)));
                assert!(
                    statuses
                        .find(|status| *status != CUH_OK)
                        .is_none_or(|status| status == CUH_ERROR_INVALID_HANDLE)
                );
            };
            std::thread::scope(|scope| {
                scope.spawn(fill_until_refused);
                scope.spawn(fill_until_refused);
                start.wait();
                release(values.get().1);
                release(values.get().0);
            });
        }
        flush();
        context.synchronize().unwrap();
        assert_eq!(pool_bytes_in_use(pool.raw()), 0);
    });
}

#[test]
fn of_racing_releases_exactly_as_many_succeed_as_there_are_references() {
    tidy(|| {
        for _ in 0..200 {
            let ((owner, witness), succeeded, start) = (Witness::new(), AtomicUsize::new(0), Barrier::new(4));
            let value: Sent<cuh_handle> = Sent(give(owner));
            c!(cuh_retain(value.get()));
            std::thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| {
                        start.wait();
                        succeeded.fetch_add(usize::from(try_c!(cuh_release(value.get())) == CUH_OK), SeqCst);
                    });
                }
            });
            assert_eq!(succeeded.into_inner(), 2);
            witness.assert_gone();
        }
    });
}

#[test]
fn the_live_count_tells_kinds_apart_and_includes_deferred_releases() {
    tidy(|| {
        let counts = || {
            [CUH_KIND_STREAM, CUH_KIND_EVENT, CUH_KIND_DEVICE_PTR].map(|kind| c_get!(cuh_live_count(kind, _)))
        };
        let (context, before) = (primary(), counts());
        let added = || [0, 1, 2].map(|index| counts()[index] - before[index]);
        let stream = new_stream(&context);
        let handles = (new_event(&context), alloc(&stream, 64), alloc(&stream, 64), stream);
        assert_eq!(added(), [1, 1, 2]);
        assert_eq!(c_get!(cuh_handle_kind(CHandle::new(&handles.0).get(), _)), CUH_KIND_EVENT);
        c!(cuh_defer_begin());
        drop(handles);
        assert_eq!(added()[2], 2);
        c!(cuh_defer_end());
        flush();
        assert_eq!(added(), [0; 3]);
    });
}

#[test]
fn an_error_message_belongs_to_its_thread_and_its_status() {
    tidy(|| {
        let status = refused!(cuh_context_primary(-1, _));
        let account = error_message(status);
        c_get!(cuh_device_count(_));
        assert_eq!(error_message(status), account);
        assert_eq!(try_c!(cuh_error_message(status, null_mut(), 0)), account.len());
        for general in [on_another_thread(|| error_message(status)), error_message(CUH_ERROR_TIMEOUT)] {
            assert!(general.contains("_ERROR_") && !general.contains("cuh_context_primary"), "{general}");
        }
    });
}

#[test]
fn a_drivers_status_has_the_drivers_name() {
    tidy(|| {
        for code in 1..1000 {
            let mut name = null();
            if try_cu!(cuGetErrorName(code, &mut name)) == 0 {
                // SAFETY: the driver's names are static strings.
                let name = unsafe { std::ffi::CStr::from_ptr(name) };
                assert_eq!(Status::from_code(code).name(), name);
            }
        }
        assert!(!try_c!(cuh_status_name(i32::MIN)).is_null());
    });
}
