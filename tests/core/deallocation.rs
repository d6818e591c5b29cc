//! A buffer's deallocation stream: reading it, replacing it, and what the free waits for.

use crate::support::*;

fn home(buffer: &DevicePtrHandle) -> StreamHandle {
    buffer.deallocation_stream().unwrap().unwrap()
}

#[test]
fn a_buffer_records_its_stream_and_for_a_default_stream_its_context() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        let stream = new_stream(&own);
        assert_eq!(home(&alloc(&stream, 64)), stream);

        for unbound in [StreamHandle::legacy(None).unwrap(), StreamHandle::per_thread(None).unwrap()] {
            let buffer = with_current(&other, || alloc(&unbound, 64));
            assert_eq!(raw(&home(&buffer)), raw(&unbound));
            with_current(&own, || assert_eq!(home(&buffer).context().unwrap(), other));
        }
    });
}

#[test]
fn a_default_stream_buffer_is_freed_on_a_thread_with_no_context() {
    tidy(|| {
        let (context, pool) = (primary(), new_pool());
        for unbound in [StreamHandle::legacy(None).unwrap(), StreamHandle::per_thread(None).unwrap()] {
            let buffer = with_current(&context, || DevicePtrHandle::alloc_from_pool(&pool, &unbound, MIB));
            assert_eq!(pool_bytes_in_use(pool.raw()), MIB as u64);
            on_another_thread(|| {
                drop(buffer);
                assert!(current_context().is_null());
            });
            flush();
            context.synchronize().unwrap();
            assert_eq!(pool_bytes_in_use(pool.raw()), 0);
        }
    });
}

#[test]
fn a_buffer_keeps_its_stream_alive() {
    tidy(|| {
        let stream: cuh_stream = give(new_stream(&primary()));
        let (raw, buffer) = (c_get!(cuh_stream_raw(stream, _)), c_get!(cuh_device_ptr_alloc(stream, 64, _)));
        let id: u64 = cu_get!(cuStreamGetId(raw, _));
        release(stream);
        flush();
        assert_eq!(id, cu_get!(cuStreamGetId(raw, _)));

        let again = c_get!(cuh_device_ptr_deallocation_stream(buffer, _));
        assert_eq!(c_get!(cuh_stream_raw(again, _)), raw);
        release(again);
        release(buffer);
    });
}

#[test]
fn the_stream_is_destroyed_after_the_last_buffer_that_needs_it() {
    simulated(|| {
        let (context, pool) = (primary(), new_pool());
        let (first, second) = (new_stream(&context), new_stream(&context));
        let buffer = DevicePtrHandle::alloc_from_pool(&pool, &first, 64).unwrap();
        buffer.set_deallocation_stream(&second, Handover::AfterOldStream).unwrap();
        drop((first, second));
        flush();
        assert_eq!(sim::live("stream"), 1, "only the new stream is needed");

        let destroyed = sim::call_count(Some("cuStreamDestroy"));
        drop(buffer);
        flush();
        assert_eq!(sim::call_count(Some("cuStreamDestroy")), destroyed + 1);
        assert_eq!(sim::live("pool_memory"), 0);
    });
}

#[test]
fn the_free_waits_for_the_new_stream_and_unless_told_otherwise_for_the_old() {
    tidy(|| {
        let context = primary();
        let (old, new) = (new_stream(&context), new_stream(&context));
        let memory = alloc(&old, 64);
        for (flags, held, waits) in [
            (0, &new, true),
            (0, &old, true),
            (CUH_ALREADY_ORDERED, &new, true),
            (CUH_ALREADY_ORDERED, &old, false),
        ] {
            for at_release in [false, true] {
                let (buffer, witness) = watched(&memory);
                buffer.set_deallocation_stream(&old, Handover::AfterOldStream).unwrap();
                let (buffer, new): (cuh_device_ptr, _) = (give(buffer), CHandle::new(&new));
                let gate = Gate::close(held);
                if at_release {
                    c!(cuh_device_ptr_release_on(buffer, new.get(), flags));
                } else {
                    c!(cuh_device_ptr_set_deallocation_stream(buffer, new.get(), flags));
                    release(buffer);
                }
                if waits {
                    witness.assert_held()
                } else {
                    witness.assert_gone()
                }
                gate.open();
                witness.assert_gone();
                held.synchronize().unwrap();
            }
        }
    });
}

#[test]
fn pool_memory_is_not_reused_before_the_work_on_either_stream() {
    tidy(|| {
        let context = primary();
        let (old, new, third) = (new_stream(&context), new_stream(&context), new_stream(&context));
        for pool in [new_pool(), PoolHandle::library(0).unwrap()] {
            pool.set_attribute(PoolAttribute::REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0).unwrap();
            let alloc = |stream| DevicePtrHandle::alloc_from_pool(&pool, stream, MIB).unwrap();
            for (held, next_on) in [(&old, &new), (&new, &third), (&new, &old)] {
                let buffer = alloc(&old);
                old.synchronize().unwrap();
                let gate = Gate::close(held);
                fill_raw(&buffer, 1, held);
                buffer.set_deallocation_stream(&new, Handover::AfterOldStream).unwrap();
                drop(buffer);

                let next = alloc(next_on);
                next.fill(0, MIB, 2, next_on).unwrap();
                next_on.synchronize().unwrap();
                gate.open();
                held.synchronize().unwrap();
                assert_filled(&next, 2, next_on);
            }
            pool.set_attribute(PoolAttribute::REUSE_ALLOW_INTERNAL_DEPENDENCIES, 1).unwrap();
        }
    });
}

#[test]
fn the_free_waits_for_recorded_uses_without_making_one_stream_wait_for_another() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        let home = new_stream(&own);
        let memory = alloc(&home, 64);
        for user in [new_stream(&own), new_stream(&other)] {
            let (buffer, witness) = watched(&memory);
            buffer.set_deallocation_stream(&home, Handover::AfterOldStream).unwrap();
            buffer.record_use(&user).unwrap();
            let gate = Gate::close(&user);
            buffer.record_use(&user).unwrap();
            drop(buffer);
            witness.assert_held();
            cu!(cuStreamSynchronize(raw(&home)));
            gate.open();
            witness.assert_gone();
        }
    });
}

#[test]
fn a_use_does_not_wait_for_work_queued_after_it() {
    tidy(|| {
        let context = primary();
        let (home, user) = (new_stream(&context), new_stream(&context));
        let memory = alloc(&home, 64);
        let (buffer, witness) = watched(&memory);
        buffer.record_use(&user).unwrap();
        user.synchronize().unwrap();
        let _gate = Gate::close(&user);
        drop(buffer);
        witness.assert_gone();
    });
}

#[test]
fn an_unbound_default_stream_is_bound_when_it_is_stored() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        let (memory, legacy) = (alloc(&new_stream(&own), 64), StreamHandle::legacy(None).unwrap());
        let (buffer, witness) = watched(&memory);
        let gate = with_current(&other, || {
            buffer.set_deallocation_stream(&legacy, Handover::AfterOldStream).unwrap();
            Gate::close(&legacy)
        });
        with_current(&own, || drop(buffer));
        witness.assert_held();
        gate.open();
        witness.assert_gone();
    });
}

#[test]
fn a_refused_stream_changes_nothing() {
    tidy(|| {
        let (context, pool) = (primary(), new_pool());
        let (stream, good) = (new_stream(&context), CHandle::new(&new_stream(&context)));
        let buffer: cuh_device_ptr = give(DevicePtrHandle::alloc_from_pool(&pool, &stream, MIB).unwrap());
        // Another buffer keeps this stream in existence, but its caller has released it.
        let released: cuh_stream = give(new_stream(&context));
        let holder = c_get!(cuh_device_ptr_alloc(released, 64, _));
        release(released);
        let unbound = CHandle::new(&StreamHandle::legacy(None).unwrap());

        for (new, flags, status) in [
            (released, 0, CUH_ERROR_INVALID_HANDLE),
            (null(), 0, CUH_ERROR_INVALID_HANDLE),
            (buffer.cast(), 0, CUH_ERROR_WRONG_KIND),
            (unbound.get(), 0, INVALID_CONTEXT),
            (good.get(), 2, CUH_ERROR_INVALID_ARGUMENT),
        ] {
            assert_eq!(try_c!(cuh_device_ptr_set_deallocation_stream(buffer, new, flags)), status);
            assert_eq!(try_c!(cuh_device_ptr_release_on(buffer, new, flags)), status);
            assert_eq!(take::<StreamHandle>(c_get!(cuh_device_ptr_deallocation_stream(buffer, _))), stream);
            assert_eq!(pool_bytes_in_use(pool.raw()), MIB as u64);
        }
        release(holder);
        c!(cuh_device_ptr_release_on(buffer, good.get(), 0));
        assert_eq!(try_c!(cuh_release(buffer.cast())), CUH_ERROR_INVALID_HANDLE);
        flush();
        context.synchronize().unwrap();
        assert_eq!(pool_bytes_in_use(pool.raw()), 0);
    });
}

#[test]
fn a_stream_of_a_destroyed_context_is_refused() {
    tidy(|| {
        let doomed = create_raw_context(0);
        let dead_stream = new_stream(&take(c_get!(cuh_context_borrow(doomed, null(), _))));
        let stream = new_stream(&primary());
        let buffer = alloc(&stream, 64);
        cu!(cuCtxDestroy_v2(doomed));
        let refusal = buffer.set_deallocation_stream(&dead_stream, Handover::AfterOldStream);
        assert_eq!(status_of(refusal), CUH_ERROR_CONTEXT_LOST);
        assert_eq!(home(&buffer), stream);
    });
}

#[test]
fn pool_memory_can_be_freed_on_a_stream_of_another_context() {
    // To take the raw value of the library's pool has a lasting effect.
    isolated(|| {
        let (own, other) = (primary(), second_context());
        for pool in [new_pool(), PoolHandle::library(0).unwrap()] {
            for flags in [0, CUH_ALREADY_ORDERED] {
                let (old, new) = (new_stream(&own), new_stream(&other));
                let buffer = DevicePtrHandle::alloc_from_pool(&pool, &old, MIB).unwrap();
                buffer.fill(0, MIB, 1, &old).unwrap();
                new.wait_stream(&old).unwrap();
                c!(cuh_device_ptr_release_on(give(buffer), CHandle::new(&new).get(), flags));
                drop((old, new));
                flush();
                own.synchronize().and_then(|()| other.synchronize()).unwrap();
                assert_eq!(pool_bytes_in_use(pool.raw()), 0);
            }
        }
    });
}
