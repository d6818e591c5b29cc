//! Events, and their reuse.

use crate::support::*;

/// Leaves a spare event behind whose record is still queued on `stream`.
fn release_recorded(stream: &StreamHandle) {
    new_event(&stream.context().unwrap()).record(stream).unwrap();
}

#[test]
fn an_event_follows_the_work_before_it() {
    tidy(|| {
        let context = primary();
        let (stream, waiting, event) = (new_stream(&context), new_stream(&context), new_event(&context));
        assert!(event.query().unwrap());
        let gate = Gate::close(&stream);
        event.record(&stream).unwrap();
        assert_eq!(c_get!(cuh_event_query(CHandle::new(&event).get(), _)), 0);
        assert_eq!(try_cu!(cuEventQuery(event.raw().unwrap())), NOT_READY);
        assert_waits_for(gate, || event.synchronize().unwrap());
        assert!(event.query().unwrap());

        let gate = Gate::close(&stream);
        event.record(&stream).unwrap();
        waiting.wait_event(&event).unwrap();
        drop(event);
        assert_waits_for(gate, || cu!(cuStreamSynchronize(raw(&waiting))));
    });
}

#[test]
fn elapsed_time_is_the_drivers() {
    tidy(|| {
        let context = primary();
        let (stream, start, end) = (new_stream(&context), new_event(&context), new_event(&context));
        start.record(&stream).unwrap();
        assert_eq!(status_of(end.elapsed_since(&start)), INVALID_RAW_HANDLE);
        let gate = Gate::close(&stream);
        end.record(&stream).unwrap();
        assert_eq!(status_of(end.elapsed_since(&start)), NOT_READY);
        assert_waits_for(gate, || end.synchronize().unwrap());

        let (raw_start, raw_end) = (start.raw().unwrap(), end.raw().unwrap());
        let expected: f32 = with_current(&context, || cu_get!(cuEventElapsedTime(_, raw_start, raw_end)));
        let ours = c_get!(cuh_event_elapsed_time(CHandle::new(&start).get(), CHandle::new(&end).get(), _));
        assert!(ours == expected && ours > 0.0, "{ours} against {expected}");
    });
}

#[test]
fn a_reused_event_cannot_be_told_from_a_new_one() {
    with_cache(|| {
        let context = primary();
        let (held, waiting, timed) = (new_stream(&context), new_stream(&context), new_event(&context));
        timed.record(&waiting).unwrap();
        timed.synchronize().unwrap();
        let looks: [&dyn Fn(&EventHandle); 5] = [
            &|event| assert!(event.query().unwrap()),
            &|event| event.synchronize().unwrap(),
            &|event| cu!(cuEventQuery(event.raw().unwrap())),
            &|event| assert_eq!(status_of(event.elapsed_since(&timed)), INVALID_RAW_HANDLE),
            &|event| waiting.wait_event(event).and_then(|()| waiting.synchronize()).unwrap(),
        ];
        let _gate = Gate::close(&held);
        for look in looks {
            release_recorded(&held);
            look(&new_event(&context));
            // A user in between who never records it must not make it pass for unrecorded.
            release_recorded(&held);
            drop(new_event(&context));
            look(&new_event(&context));
        }
    });
}

#[test]
fn a_reused_event_has_no_label_and_a_new_handle_value() {
    with_cache(|| {
        let context = CHandle::new(&primary());
        let old = c_get!(cuh_event_create(context.get(), 0, _));
        c!(cuh_handle_set_label(old.cast(), c"old".as_ptr()));
        release(old);
        let new = c_get!(cuh_event_create(context.get(), 0, _));
        assert_eq!(c_get!(cuh_handle_label(new.cast(), null_mut(), 0, _)), 0);
        assert_eq!(refused!(cuh_event_query(old, _)), CUH_ERROR_INVALID_HANDLE);
        release(new);
    });
}

#[test]
fn an_event_is_reused_only_with_its_own_flags_and_context() {
    with_cache(|| {
        let (own, other) = (primary(), second_context());
        let (stream, foreign) = (new_stream(&own), new_stream(&other));
        let keeps_time = |flags| {
            let event = EventHandle::create(&own, flags).unwrap();
            event.record(&stream).and_then(|()| event.synchronize()).unwrap();
            event.elapsed_since(&event).is_ok()
        };
        for _ in 0..2 {
            assert!(!keeps_time(EventFlags::DISABLE_TIMING));
            assert!(keeps_time(EventFlags::empty()));
            cu!(cuEventRecord(new_event(&other).raw().unwrap(), raw(&foreign)));
        }
    });
}

#[test]
fn an_event_that_other_code_could_have_recorded_is_not_reused() {
    with_cache(|| {
        let context = primary();
        let stream = new_stream(&context);
        let _gate = Gate::close(&stream);
        cu!(cuEventRecord(new_event(&context).raw().unwrap(), raw(&stream)));
        assert!(new_event(&context).query().unwrap());
    });
}

#[test]
fn an_event_recorded_in_a_capture_does_not_bring_its_next_user_into_it() {
    with_cache(|| {
        let context = primary();
        let (captured, outside) = (new_stream(&context), new_stream(&context));
        during_raw_capture(raw(&captured), CAPTURE_GLOBAL, || {
            let event = new_event(&context);
            event.record(&captured).unwrap();
            assert_eq!(status_of(event.query()), CUH_ERROR_CAPTURING);
            drop(event);
            let next = new_event(&context);
            outside.wait_event(&next).unwrap();
            assert!(next.query().unwrap());
            assert_eq!(0, cu_get!(cuStreamIsCapturing(raw(&outside), _)));
        });
    });
}

#[test]
fn reuse_spares_the_driver_unless_the_cache_is_off() {
    for (setting, created) in [("1", 1), ("0", 100)] {
        Process::new().simulator_only().env("CUHANDLE_CACHE", setting).run(|| {
            let stream = new_stream(&primary());
            (0..100).for_each(|_| release_recorded(&stream));
            assert_eq!(sim::call_count(Some("cuEventCreate")), created);
        });
    }
}

#[test]
fn spare_events_are_bounded_and_go_with_their_context() {
    simulated_with_cache(|| {
        let raw = create_raw_context(0);
        let context: ContextHandle = take(c_get!(cuh_context_borrow(raw, null(), _)));
        drop(Vec::from_iter((0..5000).map(|_| new_event(&context))));
        flush();
        assert!((1..=1000).contains(&sim::live("event")));
        drop(context);
        flush();
        assert_eq!(sim::live("event"), 0);
        cu!(cuCtxDestroy_v2(raw));
    });
}
