//! The cache weakens no guarantee.

use std::collections::HashSet;

use super::*;

#[test]
fn a_block_with_work_queued_is_reused_on_its_own_stream_and_no_other() {
    with_cache(|| {
        let context = primary();
        let (stream, other) = (new_stream(&context), new_stream(&context));
        let (first, gate) = (alloc(&stream, MIB), Gate::close(&stream));
        let address = first.address();
        fill_raw(&first, 1, &stream);
        drop(first);
        assert_ne!(alloc(&other, MIB).address(), address);

        let second = alloc(&stream, MIB);
        assert_eq!(second.address(), address);
        second.fill(0, MIB, 2, &stream).unwrap();
        gate.open();
        assert_filled(&second, 2, &stream);
    });
}

#[test]
fn a_block_is_not_reused_until_its_uses_on_other_streams_are_done() {
    with_cache(|| {
        let context = primary();
        let (stream, user) = (new_stream(&context), new_stream(&context));
        let ways: [&dyn Fn(&DevicePtrHandle); 4] = [
            &|buffer| buffer.fill(0, MIB, 1, &user).unwrap(),
            &|buffer| buffer.view(0, MIB).unwrap().fill(0, MIB, 1, &user).unwrap(),
            &|buffer| (fill_raw(buffer, 1, &user), buffer.record_use(&user).unwrap()).1,
            &|buffer| (fill_raw(buffer, 1, &user), user.hold(buffer).unwrap()).1,
        ];
        for use_it in ways {
            let first = alloc(&stream, MIB);
            stream.synchronize().unwrap();
            let (address, gate) = (first.address(), Gate::close(&user));
            use_it(&first);
            drop(first);
            give_the_background_a_chance();

            let second = alloc(&stream, MIB);
            assert_ne!(second.address(), address);
            gate.open();
            flush();
            let third = alloc(&stream, MIB);
            assert_eq!(third.address(), address, "it goes to the cache afterwards");
            if is_simulator() {
                sim::new_owner(address, MIB, raw(&stream));
            }
        }
    });
}

#[test]
fn a_block_moves_to_the_cache_of_its_new_deallocation_stream() {
    with_cache(|| {
        let context = primary();
        let (old, new) = (new_stream(&context), new_stream(&context));
        let (buffer, gate) = (alloc(&old, MIB), Gate::close(&old));
        let address = buffer.address();
        fill_raw(&buffer, 1, &old);
        buffer.set_deallocation_stream(&new, Handover::AfterOldStream).unwrap();
        drop(buffer);
        give_the_background_a_chance();
        let meanwhile = [alloc(&new, MIB), alloc(&old, MIB)];
        assert!(meanwhile.iter().all(|buffer| buffer.address() != address));
        gate.open();
        flush();
        assert_ne!(alloc(&old, MIB).address(), address);
        assert_eq!(alloc(&new, MIB).address(), address);
    });
}

#[test]
fn a_block_is_not_reused_while_a_graph_holds_it() {
    with_cache(|| {
        let stream = new_stream(&primary());
        // The capture takes a buffer that it uses, that is allocated in it, or that is released in it.
        let (used, released) = (alloc(&stream, MIB), alloc(&stream, MIB));
        stock(&stream, 1);
        stream.begin_capture(CaptureMode::Global).unwrap();
        let allocated = alloc(&stream, MIB);
        let held = [&used, &released, &allocated].map(DevicePtrHandle::address);
        used.fill(0, MIB, 1, &stream).unwrap();
        [&released, &allocated].into_iter().for_each(|buffer| fill_raw(buffer, 1, &stream));
        drop(released);
        let executable = stream.end_capture().unwrap().instantiate(0).unwrap();
        drop((used, allocated));
        flush();

        let later = [(); 4].map(|()| alloc(&stream, MIB));
        assert!(later.iter().all(|buffer| !held.contains(&buffer.address())));
        later.iter().for_each(|buffer| fill_raw(buffer, 2, &stream));
        executable.launch(&stream).unwrap();
        later.iter().for_each(|buffer| assert_filled(buffer, 2, &stream));

        drop((executable, later));
        eventually("the graph's blocks came back", || {
            cache::trim(0).unwrap();
            driver_bytes() == 0
        });
    });
}

/// Puts a stream into a capture, given a second stream, and returns what ends that.
type WayIn = fn(&StreamHandle, &StreamHandle) -> Box<dyn FnOnce() -> GraphHandle>;

const WAYS_INTO_A_CAPTURE: [(&str, WayIn); 4] = [
    ("begun through us", |stream, _| {
        let stream = stream.clone();
        stream.begin_capture(CaptureMode::Global).unwrap();
        Box::new(move || stream.end_capture().unwrap())
    }),
    ("begun by other code", |stream, _| {
        let stream = stream.clone();
        cu!(cuStreamBeginCapture_v2(raw(&stream), CAPTURE_GLOBAL));
        Box::new(move || stream.end_capture().unwrap())
    }),
    ("joined through our event", |stream, origin| {
        origin.begin_capture(CaptureMode::Global).unwrap();
        stream.wait_stream(origin).unwrap();
        join_and_end(stream.clone(), origin.clone())
    }),
    ("joined through an event that other code recorded", |stream, origin| {
        let event = new_event(&primary());
        cu!(cuStreamBeginCapture_v2(raw(origin), CAPTURE_GLOBAL));
        cu!(cuEventRecord(event.raw().unwrap(), raw(origin)));
        stream.wait_event(&event).unwrap();
        join_and_end(stream.clone(), origin.clone())
    }),
];

fn join_and_end(stream: StreamHandle, origin: StreamHandle) -> Box<dyn FnOnce() -> GraphHandle> {
    Box::new(move || origin.wait_stream(&stream).and_then(|()| origin.end_capture()).unwrap())
}

/// Until then, the fast paths have not asked the driver about this stream.
#[test]
fn a_streams_first_capture_gets_its_buffers_however_it_begins() {
    with_cache(|| {
        let (context, cached, plain) = (primary(), pool_with(|options| options.cached = true), new_pool());
        let pools = [PoolHandle::library(0).unwrap(), cached, plain];
        let cases = WAYS_INTO_A_CAPTURE.iter().flat_map(|way| (0..pools.len()).map(move |pool| (way, pool)));
        for (((way, enter), index), made_inside) in cases.flat_map(|case| [(case, false), (case, true)]) {
            let (stream, origin, pool) = (new_stream(&context), new_stream(&context), &pools[index]);
            let allocate = || match index {
                0 => alloc(&stream, MIB),
                _ => DevicePtrHandle::alloc_from_pool(pool, &stream, MIB).unwrap(),
            };
            let bytes_in_use = || {
                flush();
                cache::trim(0).unwrap();
                context.synchronize().unwrap();
                pool_bytes_in_use(pool.raw())
            };
            drop([allocate(), allocate()]);
            let earlier = (!made_inside).then(allocate);

            let end = enter(&stream, &origin);
            // One call only, since any call that asks the driver tells the next one.
            let inside = made_inside.then(allocate);
            drop(earlier);
            let graph = end();
            drop(inside);
            assert_eq!(bytes_in_use(), BLOCK, "{way}, pool {index}, made inside: {made_inside}");
            drop(graph);
            eventually("the graph's block came back", || bytes_in_use() == 0);
        }
    });
}

#[test]
fn a_stream_that_races_an_event_into_a_capture_gets_real_memory() {
    simulated(|| {
        let (context, pool) = (primary(), new_pool());
        let origin = new_stream(&context);
        for delay in 0..400 {
            let (stream, event, arrived) = (new_stream(&context), new_event(&context), AtomicUsize::new(0));
            let allocate = || DevicePtrHandle::alloc_from_pool(&pool, &stream, 64).unwrap();
            let start = || {
                arrived.fetch_add(1, SeqCst);
                while arrived.load(SeqCst) < 2 {
                    std::thread::yield_now();
                }
            };
            drop(allocate());
            origin.begin_capture(CaptureMode::Relaxed).unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| (start(), event.record(&origin).unwrap()));
                start();
                (0..delay).for_each(|_| std::hint::spin_loop());
                stream.wait_event(&event).unwrap();
            });
            let _buffer = allocate();
            if stream.is_capturing().unwrap() {
                origin.wait_stream(&stream).unwrap();
            }
            let graph = origin.end_capture().unwrap();
            let nodes: usize = cu_get!(cuGraphGetNodes(graph.raw().unwrap(), null::<()>(), _));
            assert_eq!(nodes, 0, "the allocation was captured");
        }
    });
}

#[test]
fn a_borrowed_stream_has_a_cache_only_with_a_keep_alive() {
    with_cache(|| {
        let raw = create_raw_stream(&primary());
        let unkept = borrow_stream(raw);
        stock(&unkept, 1);
        assert_eq!((driver_bytes(), cached_bytes()), (0, 0));

        // The keep-alive destroys the stream, so the cache must have been emptied before.
        let sent = Sent(raw);
        let owner = OwnerHandle::new(None, move || cu!(cuStreamDestroy_v2(sent.get()))).unwrap();
        let kept: StreamHandle = take(c_get!(cuh_stream_borrow(raw, CHandle::new(&owner).get(), _)));
        stock(&kept, 1);
        assert_eq!(driver_bytes(), BLOCK);
        drop((owner, unkept, kept));
        assert_eq!(driver_bytes(), 0);
    });
}

#[test]
fn threads_do_not_share_blocks_through_the_per_thread_stream() {
    with_cache(|| {
        let context = primary();
        let stream = StreamHandle::per_thread(Some(&context)).unwrap();
        stock(&stream, 1);
        assert_eq!((driver_bytes(), cached_bytes()), (0, 0));
    });
}

#[test]
fn the_legacy_streams_of_two_contexts_do_not_share_blocks() {
    with_cache(|| {
        let (own, other) = (primary(), second_context());
        let (_bound, unbound) =
            (StreamHandle::legacy(Some(&own)).unwrap(), StreamHandle::legacy(None).unwrap());
        let address_in = |context| with_current(context, || alloc(&unbound, MIB).address());
        let address = address_in(&own);
        assert_ne!(address_in(&other), address);
        assert_eq!(address_in(&own), address);
        other.synchronize().unwrap();
    });
}

#[test]
fn threads_that_share_a_stream_never_get_the_same_block() {
    with_cache(|| {
        let (stream, taken) = (new_stream(&primary()), Mutex::new(HashSet::new()));
        let churn = |thread: usize| {
            for step in 0..2000 {
                let buffer = alloc(&stream, 512 << (step % 3));
                assert!(taken.lock().unwrap().insert(buffer.address()));
                if thread == 0 && step % 100 == 0 {
                    cache::trim(0).unwrap();
                }
                taken.lock().unwrap().remove(&buffer.address());
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || churn(thread))));
        assert_eq!(driver_bytes(), cached_bytes());
    });
}
