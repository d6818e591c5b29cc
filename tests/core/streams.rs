//! Stream queries, priorities, holds and host functions.

use crate::support::*;

#[test]
fn flags_and_priorities_are_the_drivers() {
    tidy(|| {
        let context = primary();
        let (least, greatest) = context.stream_priority_range().unwrap();
        assert_eq!(greatest, with_current(&context, || cu_get!(cuCtxGetStreamPriorityRange(&mut 0, _))));
        assert!(greatest < least);
        for (flags, asked, granted) in [
            (StreamFlags::empty(), least, least),
            (StreamFlags::NON_BLOCKING, greatest, greatest),
            (StreamFlags::NON_BLOCKING, i32::MIN, greatest),
        ] {
            let stream = StreamHandle::create(&context, flags, asked).unwrap();
            assert_eq!(granted, cu_get!(cuStreamGetPriority(raw(&stream), _)));
            assert_eq!(flags.bits(), cu_get!(cuStreamGetFlags(raw(&stream), _)));
            assert_eq!((stream.flags().unwrap(), stream.priority().unwrap()), (flags, granted));
        }
    });
}

#[test]
fn query_and_synchronize_follow_the_work() {
    tidy(|| {
        let stream = new_stream(&primary());
        assert!(stream.query().unwrap());
        let gate = Gate::close(&stream);
        assert_eq!(c_get!(cuh_stream_query(CHandle::new(&stream).get(), _)), 0);
        assert_waits_for(gate, || stream.synchronize().unwrap());
        assert_eq!(c_get!(cuh_stream_query(CHandle::new(&stream).get(), _)), 1);
    });
}

#[test]
fn what_would_void_a_capture_is_refused() {
    tidy(|| {
        let context = primary();
        let stream = StreamHandle::create(&context, StreamFlags::empty(), 0).unwrap();
        let (buffer, legacy) = (alloc(&stream, 4), StreamHandle::legacy(Some(&context)).unwrap());
        during_raw_capture(raw(&stream), CAPTURE_GLOBAL, || {
            assert!(stream.is_capturing().unwrap());
            assert_eq!((stream.priority().unwrap(), stream.flags().unwrap()), (0, StreamFlags::empty()));
            for stream in [&stream, &legacy] {
                let statuses = [
                    status_of(stream.query()),
                    status_of(stream.synchronize()),
                    status_of(buffer.write(0, &[0; 4], stream)),
                    status_of(buffer.read(0, &mut [0; 4], stream)),
                ];
                assert_eq!(statuses, [CUH_ERROR_CAPTURING; 4]);
            }
            assert_eq!(status_of(buffer.fill(0, 4, 0, &legacy)), CUH_ERROR_CAPTURING);
        });
    });
}

#[test]
fn queries_of_other_streams_spoil_no_capture() {
    tidy(|| {
        let context = primary();
        let (stream, captured) = (new_stream(&context), new_stream(&context));
        let (buffer, event) = (alloc(&stream, 4), new_event(&context));
        let queries = || {
            let mut bytes = [0; 4];
            buffer.write(0, &[1, 2, 3, 4], &stream).unwrap();
            buffer.read(0, &mut bytes, &stream).unwrap();
            event.record(&stream).unwrap();
            event.synchronize().unwrap();
            stream.synchronize().unwrap();
            assert!(stream.query().unwrap() && event.query().unwrap() && bytes == [1, 2, 3, 4]);
            assert_eq!(event.elapsed_since(&event).unwrap(), 0.0);
            assert_eq!(capture_mode(), CAPTURE_GLOBAL);
        };
        during_raw_capture(raw(&captured), CAPTURE_GLOBAL, || (queries(), on_another_thread(queries)));
    });
}

#[test]
fn a_host_function_runs_in_order_and_is_then_dropped() {
    tidy(|| {
        let (stream, order) = (new_stream(&primary()), Arc::new(Mutex::new(Vec::new())));
        let gate = Gate::close(&stream);
        for number in 0..3 {
            let order = order.clone();
            stream.launch_host_function(move || order.lock().unwrap().push(number)).unwrap();
        }
        give_the_background_a_chance();
        assert_eq!((order.lock().unwrap().len(), Arc::strong_count(&order)), (0, 4));
        gate.open();
        cu!(cuStreamSynchronize(raw(&stream)));
        assert_eq!(*order.lock().unwrap(), [0, 1, 2]);
        flush();
        assert_eq!(Arc::strong_count(&order), 1);
    });
}

#[test]
fn a_hold_lasts_until_the_work_so_far_is_done() {
    tidy(|| {
        let (stream, (owner, witness)) = (new_stream(&primary()), Witness::new());
        let gate = Gate::close(&stream);
        stream.hold(owner).unwrap();
        drop(stream);
        witness.assert_held();
        gate.open();
        witness.assert_gone();
    });
}

#[test]
fn a_stream_that_holds_itself_still_goes() {
    tidy(|| {
        let stream = new_stream(&primary());
        stream.hold(&stream).unwrap();
        stream.hold(alloc(&stream, 64)).unwrap();
        stream.wait_stream(&stream).unwrap();
        drop(stream);
        checks::assert_no_live_handle();
    });
}
