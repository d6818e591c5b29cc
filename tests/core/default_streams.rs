//! An unbound default stream follows the current context, and a bound or created one does not.

use crate::support::*;

fn unbound() -> [StreamHandle; 2] {
    [StreamHandle::legacy(None).unwrap(), StreamHandle::per_thread(None).unwrap()]
}

#[test]
fn raw_values_0_1_and_2_are_the_unbound_streams() {
    tidy(|| {
        let [legacy, per_thread] = unbound();
        let borrowed = with_current(&primary(), || [0, 1, 2].map(|raw| borrow_stream(raw as CUstream)));
        assert_eq!(borrowed, [legacy.clone(), legacy.clone(), per_thread.clone()]);
        assert_eq!([raw(&legacy).addr(), raw(&per_thread).addr()], [1, 2]);
        for raw in [0, 1, 2] {
            assert_eq!(refused!(cuh_stream_adopt(raw as CUstream, _)), CUH_ERROR_INVALID_ARGUMENT);
        }
    });
}

#[test]
fn an_unbound_stream_resolves_at_every_call() {
    tidy(|| {
        let (own, other) = (primary(), second_context());
        for stream in unbound() {
            for (current, not_current) in [(&own, &other), (&other, &own), (&own, &other)] {
                let gate = with_current(current, || {
                    assert_eq!(stream.context().unwrap().raw().unwrap(), current_context());
                    assert_eq!(stream.device().unwrap(), cu_get!(cuCtxGetDevice(_)));
                    let gate = Gate::close(&stream);
                    assert!(!stream.query().unwrap());
                    gate
                });
                with_current(not_current, || assert!(stream.query().unwrap()));
                with_current(current, || assert_waits_for(gate, || stream.synchronize().unwrap()));
            }
        }
    });
}

#[test]
fn an_unbound_stream_is_refused_with_no_context() {
    tidy(|| {
        let context = primary();
        let (buffer, event) = (alloc(&new_stream(&context), 64), new_event(&context));
        for stream in unbound() {
            with_current(&context, || stream.synchronize().unwrap());
            let statuses = [
                status_of(stream.context()),
                status_of(stream.device()),
                status_of(stream.query()),
                status_of(stream.synchronize()),
                status_of(DevicePtrHandle::alloc(&stream, 64)),
                status_of(DevicePtrHandle::alloc(&stream, 0)),
                status_of(buffer.fill(0, 64, 0, &stream)),
                status_of(buffer.record_use(&stream)),
                status_of(event.record(&stream)),
            ];
            assert_eq!(statuses, [INVALID_CONTEXT; 9]);
        }
    });
}

#[test]
fn no_query_description_or_log_line_keeps_a_context_alive() {
    tidy(|| {
        c!(cuh_log_set_level(CUH_LOG_DEBUG));
        let (raw_context, streams) = (create_raw_context(0), unbound());
        let (owner, witness) = Witness::new();
        let context: ContextHandle =
            take(c_get!(cuh_context_borrow(raw_context, CHandle::new(&owner).get(), _)));
        with_current(&context, || {
            for stream in &streams {
                assert_eq!(stream.context().unwrap(), context);
                stream.as_ref().set_label("default").unwrap();
                stream.synchronize().unwrap();
                let answers = (stream.device(), stream.flags(), stream.priority(), stream.query());
                let described = format!("{stream:?} {}", report(ReportFormat::Text).unwrap());
                assert!(described.contains("default") && matches!(answers, (Ok(_), Ok(_), Ok(_), Ok(_))));
            }
        });
        drop((context, owner));
        witness.assert_gone();
        cu!(cuCtxDestroy_v2(raw_context));
        c!(cuh_log_set_level(CUH_LOG_WARN));

        let own = primary();
        with_current(&own, || streams.iter().for_each(|stream| assert_eq!(stream.context().unwrap(), own)));
    });
}

#[test]
fn bound_and_created_streams_keep_their_own_context() {
    tidy(|| {
        let (own, other) = (second_context(), primary());
        let streams = [
            new_stream(&own),
            StreamHandle::legacy(Some(&own)).unwrap(),
            StreamHandle::per_thread(Some(&own)).unwrap(),
        ];
        assert_ne!(streams[1], StreamHandle::legacy(Some(&other)).unwrap());
        assert_eq!(streams[1], StreamHandle::legacy(Some(&own)).unwrap());
        in_every_ambience(&own, &other, || {
            for stream in &streams {
                assert_eq!((&stream.context().unwrap(), stream.device().unwrap()), (&own, own.device()));
                let gate = with_current(&own, || Gate::close(stream));
                assert!(!stream.query().unwrap());
                gate.open();
                stream.synchronize().unwrap();
            }
        });
    });
}

#[test]
fn a_per_thread_buffer_released_on_another_thread_waits_for_its_own_threads_work() {
    tidy(|| {
        let context = primary();
        let (memory, stream) =
            (alloc(&new_stream(&context), 64), StreamHandle::per_thread(Some(&context)).unwrap());
        let (buffer, witness) = watched(&memory);
        buffer.set_deallocation_stream(&stream, Handover::AfterOldStream).unwrap();
        let gate = with_current(&context, || Gate::close(&stream));
        on_another_thread(|| drop(buffer));
        witness.assert_held();
        gate.open();
        witness.assert_gone();
    });
}
