//! Calls act on the context of their handles, whichever is current.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::support::*;

#[test]
fn streams_and_events_are_made_in_the_context_given() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        let foreign = new_stream(&other);
        in_every_ambience(&own, &other, || {
            let (stream, event) = (new_stream(&own), new_event(&own));
            assert_eq!(own.raw().unwrap(), cu_get!(cuStreamGetCtx(raw(&stream), _)));
            // The driver tells an event's context only by where it lets it be recorded.
            cu!(cuEventRecord(event.raw().unwrap(), raw(&stream)));
            assert_eq!(try_cu!(cuEventRecord(event.raw().unwrap(), raw(&foreign))), INVALID_RAW_HANDLE);
        });
    });
}

#[test]
fn every_kind_of_call_works_in_any_ambience_and_leaves_it_alone() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        let (pool, add_one) = (new_pool(), kernels::kernel(c"add_one"));
        let streams = [
            new_stream(&own),
            StreamHandle::legacy(Some(&own)).unwrap(),
            StreamHandle::per_thread(Some(&own)).unwrap(),
        ];
        in_every_ambience(&own, &other, || {
            for stream in &streams {
                let from = alloc(stream, 8);
                let to = DevicePtrHandle::alloc_from_pool(&pool, stream, 8).unwrap();
                let (start, end, mut bytes) = (new_event(&own), new_event(&own), [0; 8]);
                start.record(stream).unwrap();
                from.write(0, &[5; 8], stream).unwrap();
                from.fill(4, 4, 9, stream).unwrap();
                kernels::add_one(&add_one, &from, stream).unwrap();
                to.copy_from(0, &from, 0, 8, stream).unwrap();
                stream.launch_host_function(|| {}).unwrap();
                stream.hold(&start).unwrap();
                end.record(stream).unwrap();
                streams[0].wait_stream(stream).unwrap();
                stream.wait_event(&start).unwrap();
                to.read(0, &mut bytes, stream).unwrap();
                assert_eq!(bytes, [6, 5, 5, 5, 10, 9, 9, 9]);

                end.synchronize().unwrap();
                end.elapsed_since(&start).unwrap();
                stream.synchronize().unwrap();
                assert!(stream.query().unwrap() && end.query().unwrap() && !stream.is_capturing().unwrap());
                assert_eq!((stream.device().unwrap(), stream.priority().unwrap()), (0, 0));
                stream.flags().unwrap();
                to.set_deallocation_stream(&streams[1], Handover::AfterOldStream).unwrap();
            }
            DevicePtrHandle::alloc_sync(&own, None, 8).unwrap();
            own.stream_priority_range().unwrap();
            own.synchronize().unwrap();
            pool.trim(0).unwrap();
            cache::trim(0).unwrap();
            flush();
        });
    });
}

#[test]
fn synchronize_waits_for_the_context_given_and_no_other() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        let (stream, foreign) = (new_stream(&own), new_stream(&other));
        in_every_ambience(&own, &other, || {
            assert_waits_for(Gate::close(&stream), || own.synchronize().unwrap());
            let gate = Gate::close(&foreign);
            own.synchronize().unwrap();
            assert!(is_busy(&foreign));
            gate.open();
            foreign.synchronize().unwrap();
        });
    });
}

#[test]
fn synchronize_refuses_to_void_a_capture() {
    tidy(|| {
        let context = primary();
        let stream = new_stream(&context);
        during_raw_capture(raw(&stream), CAPTURE_GLOBAL, || {
            assert_eq!(status_of(context.synchronize()), CUH_ERROR_CAPTURING);
        });
    });
}

#[test]
fn invoke_switches_runs_and_restores() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        let (own_raw, other_raw) = (own.raw().unwrap(), other.raw().unwrap());
        in_every_ambience(&own, &other, || {
            let nested =
                || Ok([current_context(), other.invoke(|| Ok(current_context()))?, current_context()]);
            assert_eq!(own.invoke(nested).unwrap(), [own_raw, other_raw, own_raw]);

            let failure = || Err::<(), _>(Error::new(Status::from_code(INJECTED), "on purpose"));
            assert_eq!(
                status_of(own.invoke_or_undo(failure, |()| panic!("undone"), Undo::Anywhere)),
                INJECTED
            );
            own.invoke_or_undo(|| Ok(()), |()| panic!("undone"), Undo::Anywhere).unwrap();
        });
    });
}

#[test]
fn invoke_restores_after_an_operation_that_switches_or_panics() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        in_every_ambience(&own, &other, || {
            own.invoke(|| ContextHandle::set_current(Some(&other))).unwrap();
            let panics = || own.invoke::<()>(|| std::panic::resume_unwind(Box::new(())));
            assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
        });
    });
}

#[test]
fn set_current_returns_the_previous_context() {
    tidy(|| {
        let (own, other) = (CHandle::new(&primary()), CHandle::new(&second_context()));
        let mut before: cuh_context = null();
        for next in [own.get(), other.get(), other.get(), own.get(), null(), null(), other.get(), null()] {
            let previous = c_get!(cuh_context_set_current(next, _));
            assert_eq!(previous, before);
            let expected = (!next.is_null()).then(|| c_get!(cuh_context_raw(next, _)));
            assert_eq!(context_stack(), Vec::from_iter(expected));

            let current = c_get!(cuh_context_current(_));
            assert_eq!(current, next);
            release(current);
            release(previous);
            before = next;
        }
    });
}

#[test]
fn a_context_that_other_code_made_current_can_be_saved_and_restored() {
    tidy(|| {
        let (own, foreign) = (primary(), create_raw_context(device_count().unwrap() - 1));
        cu!(cuCtxSetCurrent(foreign));
        let saved = ContextHandle::set_current(Some(&own)).unwrap();
        assert_eq!(saved.as_ref().unwrap().device(), device_count().unwrap() - 1);
        assert_eq!(ContextHandle::set_current(saved.as_ref()).unwrap(), Some(own));
        drop(saved);
        flush();
        assert_eq!(current_context(), foreign);
        cu!(cuCtxSynchronize());
        cu!(cuCtxDestroy_v2(foreign));
    });
}

#[test]
fn a_stream_waits_for_a_stream_of_another_context() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        let waiting = new_stream(&own);
        for awaited in [new_stream(&other), StreamHandle::legacy(Some(&other)).unwrap()] {
            in_every_ambience(&own, &other, || {
                let gate = with_current(&other, || Gate::close(&awaited));
                waiting.wait_stream(&awaited).unwrap();
                assert_waits_for(gate, || cu!(cuStreamSynchronize(raw(&waiting))));
            });
        }
    });
}

#[test]
fn an_event_is_refused_on_a_stream_of_another_context() {
    tidy(|| {
        let (event, foreign) = (new_event(&primary()), new_stream(&second_context()));
        assert_eq!(status_of(event.record(&foreign)), CUH_ERROR_WRONG_CONTEXT);
        assert!(event.query().unwrap());
    });
}

#[test]
fn the_primary_context_is_the_drivers_and_stays_retained() {
    tidy(|| {
        let raw = primary().raw().unwrap();
        let id: u64 = cu_get!(cuCtxGetId(raw, _));
        checks::assert_no_live_handle();
        assert_eq!(raw, cu_get!(cuDevicePrimaryCtxRetain(_, 0)));
        cu!(cuDevicePrimaryCtxRelease_v2(0));
        assert_eq!(id, cu_get!(cuCtxGetId(raw, _)));
        assert!(current_context().is_null());
    });
}

#[test]
fn no_call_relies_on_the_thread_of_an_earlier_one() {
    tidy(|| {
        let context = on_another_thread(primary);
        let stream = on_another_thread(|| StreamHandle::legacy(Some(&context)).unwrap());
        let buffer = on_another_thread(|| alloc(&stream, 64));
        on_another_thread(|| buffer.fill(0, 64, 3, &stream).unwrap());
        on_another_thread(|| stream.synchronize().unwrap());
        assert_filled(&buffer, 3, &stream);
        on_another_thread(|| drop(buffer));
    });
}

#[test]
fn the_context_is_switched_only_where_the_driver_needs_it() {
    simulated(|| {
        let (own, other, pool) = (primary(), second_context(), new_pool());
        let (stream, event) = (new_stream(&own), new_event(&own));
        let switches = |body: &dyn Fn()| {
            let ((), calls) = sim::calls_during(body);
            calls.iter().filter(|call| ["cuCtxSetCurrent", "cuCtxPushCurrent"].contains(call)).count()
        };
        let everyday_work = || {
            let buffer = DevicePtrHandle::alloc_from_pool(&pool, &stream, 64).unwrap();
            buffer.fill(0, 64, 1, &stream).unwrap();
            event.record(&stream).unwrap();
            event.query().unwrap();
            stream.synchronize().unwrap();
        };
        assert_eq!(switches(&everyday_work), 0);
        assert_eq!(with_current(&other, || switches(&everyday_work)), 0);
        assert_eq!(with_current(&own, || switches(&|| drop(new_stream(&own)))), 0);
        assert_eq!(with_current(&other, || switches(&|| drop(new_stream(&own)))), 2);
    });
}

#[test]
fn an_owner_is_destroyed_in_its_context() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        in_every_ambience(&own, &other, || {
            let (sender, seen) = std::sync::mpsc::channel();
            drop(
                OwnerHandle::new(Some(&own), move || sender.send(Sent(current_context())).unwrap()).unwrap(),
            );
            assert_eq!(seen.recv().unwrap().get(), own.raw().unwrap());
        });
    });
}

#[test]
fn calls_work_while_the_current_context_is_one_that_another_thread_destroyed() {
    isolated(|| {
        let (own, doomed) = (primary(), Sent(create_raw_context(0)));
        cu!(cuCtxSetCurrent(doomed.get()));
        on_another_thread(|| cu!(cuCtxDestroy_v2(doomed.get())));
        let before = current_context();
        for _ in 0..50 {
            let stream = new_stream(&own);
            assert_eq!(own.raw().unwrap(), cu_get!(cuStreamGetCtx(raw(&stream), _)));
            assert_eq!(current_context(), before);
        }
        assert_eq!(ContextHandle::set_current(Some(&own)).unwrap(), None);
    });
}
