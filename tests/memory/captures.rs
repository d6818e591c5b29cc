//! Memory that a graph refers to stays with it.

use crate::support::*;

fn live_bytes() -> u64 {
    flush();
    memory_statistics(0).unwrap().live
}

#[test]
fn a_buffer_is_not_reused_while_a_graph_holds_it() {
    with_either_heap(|| {
        let [stream] = streams();
        // The capture takes a buffer that it uses, that is allocated in it, or that is released in it.
        let (used, released) = (alloc(&stream, MIB), alloc(&stream, MIB));
        touch(alloc(&stream, MIB).address(), 1, raw(&stream));
        stream.begin_capture(CaptureMode::Global).unwrap();
        let allocated = alloc(&stream, MIB);
        check_reuse(allocated.address(), MIB, raw(&stream));
        let held = [&used, &released, &allocated].map(DevicePtrHandle::address);
        used.fill(0, MIB, 1, &stream).unwrap();
        held[1..].iter().for_each(|address| touch(*address, 1, raw(&stream)));
        drop(released);
        let executable = stream.end_capture().unwrap().instantiate(0).unwrap();
        drop((used, allocated));
        give_all_back();

        let later = [(); 4].map(|()| alloc(&stream, MIB));
        assert!(later.iter().all(|buffer| held.iter().all(|address| !overlap(buffer, *address, MIB))));
        executable.launch(&stream).unwrap();
        assert_eq!(held.map(first_byte), [1; 3]);
        drop((executable, later));
        eventually("the graph's memory came back", || {
            give_all_back();
            memory_statistics(0).unwrap().reserved == 0
        });
    });
}

#[test]
fn a_capture_does_not_keep_a_buffer_that_it_cannot_have_used() {
    with_heap(|| {
        let [stream] = streams();
        let (unread, read) = (alloc(&stream, MIB), alloc(&stream, 2 * MIB));
        read.address();
        stream.begin_capture(CaptureMode::Global).unwrap();
        drop((unread, read));
        let _graph = stream.end_capture().unwrap();
        assert_eq!(live_bytes(), 2 * MIB as u64);
    });
}

#[test]
fn a_binding_that_records_every_use_leaves_a_capture_only_what_that_has_used() {
    alone(reusing(), || {
        promise_every_use_recorded();
        let [stream] = streams();
        let (garbage, used) = (alloc(&stream, MIB), alloc(&stream, 2 * MIB));
        touch(garbage.address(), 1, raw(&stream));
        stream.begin_capture(CaptureMode::Global).unwrap();
        used.record_use(&stream).unwrap();
        touch(used.address(), 1, raw(&stream));
        drop((garbage, used));
        let _graph = stream.end_capture().unwrap();
        assert_eq!(live_bytes(), 2 * MIB as u64);
    });
}

#[test]
fn other_codes_capture_keeps_the_memory_of_every_kind_of_stream() {
    with_heap(|| {
        for way in WAYS.into_iter().filter(|way| !matches!(way, Way::Legacy | Way::LegacyByAddress)) {
            let user = User::new(way);
            let earlier = user.alloc(MIB);
            user.cycle(MIB, 1);
            cu!(cuStreamBeginCapture_v2(user.raw, CAPTURE_GLOBAL));
            touch(earlier.address, 2, user.raw);
            let held = [earlier.address, user.cycle(MIB, 2)];
            drop(earlier);
            let graph: CUgraph = cu_get!(cuStreamEndCapture(user.raw, _));
            assert_eq!(live_bytes(), 2 * MIB as u64, "{way:?}");
            let later = [(); 3].map(|()| user.alloc(MIB));
            assert!(later.iter().all(|later| !held.contains(&later.address)), "{way:?}");
            drop(later);
            cu!(cuGraphDestroy(graph));
            eventually("the graph's memory came back", || live_bytes() == 0);
        }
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
        let event = new_event();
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
    with_heap(|| {
        let pools = [None, Some(cached_pool()), Some(new_pool())];
        let cases = WAYS_INTO_A_CAPTURE.iter().flat_map(|way| (0..pools.len()).map(move |pool| (way, pool)));
        for (((way, enter), index), made_inside) in cases.flat_map(|case| [(case, false), (case, true)]) {
            let [stream, origin] = streams();
            let allocate = || match &pools[index] {
                None => alloc(&stream, MIB),
                Some(pool) => DevicePtrHandle::alloc_from_pool(pool, &stream, MIB).unwrap(),
            };
            drop([allocate(), allocate()]);
            let earlier = (!made_inside).then(allocate).inspect(|buffer| _ = buffer.address());

            let end = enter(&stream, &origin);
            // One call only, since any call that asks the driver tells the next one.
            let inside = made_inside.then(allocate);
            drop(earlier);
            let graph = end();
            drop(inside);
            assert_eq!(live_bytes(), MIB as u64, "{way}, pool {index}, made inside: {made_inside}");
            drop(graph);
            eventually("the graph's memory came back", || live_bytes() == 0);
        }
    });
}

fn new_event() -> EventHandle {
    EventHandle::create(&primary(), EventFlags::empty()).unwrap()
}

#[test]
fn a_stream_that_races_an_event_into_a_capture_gets_real_memory() {
    simulated(|| {
        let (context, pool) = (primary(), new_pool());
        let origin = new_stream(&context);
        for delay in 0..400 {
            let (stream, event, arrived) = (new_stream(&context), new_event(), AtomicUsize::new(0));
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
