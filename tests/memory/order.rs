//! Reuse follows stream order.

use crate::support::*;

/// Each uses a buffer on a stream, and tells the library.
const USES: [fn(&DevicePtrHandle, &StreamHandle); 4] = [
    |buffer, stream| buffer.fill(0, 256, 1, stream).unwrap(),
    |buffer, stream| buffer.view(0, 256).unwrap().fill(0, 256, 1, stream).unwrap(),
    |buffer, stream| (touch(buffer.address(), 1, raw(stream)), buffer.record_use(stream).unwrap()).1,
    |buffer, stream| (touch(buffer.address(), 1, raw(stream)), stream.hold(buffer).unwrap()).1,
];

#[test]
fn a_buffer_is_not_reused_until_its_uses_on_other_streams_are_done() {
    with_either_heap(|| {
        for use_it in USES {
            let [home, other] = streams();
            let first = alloc(&home, MIB);
            other.wait_stream(&home).unwrap();
            let (address, gate) = (first.address(), Gate::close(&other));

            use_it(&first, &other);
            drop(first);
            give_the_background_a_chance();
            let second = alloc(&home, MIB);
            assert!(!overlap(&second, address, MIB));
            gate.open();
            flush();
            let third = alloc(&home, MIB);
            assert!(overlap(&third, address, MIB), "it comes back afterwards");
            check_reuse(third.address(), MIB, raw(&home));
        }
    });
}

/// Each orders the first stream after the second, or fails to, and says which.
type Join = fn(&StreamHandle, &StreamHandle) -> bool;

const JOINS: [(&str, Join); 5] = [
    ("a wait for the stream", |home, other| (home.wait_stream(other).unwrap(), true).1),
    ("a wait for its event", |home, other| (home.wait_event(&recorded(other)).unwrap(), true).1),
    ("through a third stream", |home, other| {
        let [third] = streams();
        third.wait_stream(other).and_then(|()| home.wait_stream(&third)).map(|()| true).unwrap()
    }),
    ("an event that was recorded again elsewhere", |home, other| {
        let event = recorded(other);
        event.record(home).and_then(|()| home.wait_event(&event)).map(|()| false).unwrap()
    }),
    ("an event that other code recorded again elsewhere", |home, other| {
        let event = recorded(other);
        cu!(cuEventRecord(event.raw().unwrap(), raw(home)));
        home.wait_event(&event).map(|()| false).unwrap()
    }),
];

fn recorded(stream: &StreamHandle) -> EventHandle {
    let event = EventHandle::create(&primary(), EventFlags::DISABLE_TIMING).unwrap();
    event.record(stream).map(|()| event).unwrap()
}

#[test]
fn a_buffer_is_reusable_at_once_exactly_if_its_stream_has_joined_its_uses() {
    with_heap(|| {
        for ((name, join), is_released_first) in
            JOINS.into_iter().flat_map(|join| [(join, false), (join, true)])
        {
            let [home, other] = streams();
            let mut buffer = Some(alloc(&home, 64 * MIB));
            let (address, gate) = (buffer.as_ref().unwrap().address(), Gate::close(&other));
            USES[0](buffer.as_ref().unwrap(), &other);
            buffer.take_if(|_| is_released_first);
            let is_joined = join(&home, &other);
            drop(buffer);
            // The background may have the release in hand at this moment, and then has it done in the next.
            if is_released_first {
                give_the_background_a_chance();
            }
            let next = alloc(&home, 64 * MIB);
            assert_eq!(overlap(&next, address, 64 * MIB), is_joined, "{name}, {is_released_first}");
            check_reuse(next.address(), next.size(), raw(&home));
            gate.open();
            drop((next, home, other));
            give_all_back();
        }
    });
}

#[test]
fn a_join_covers_only_the_uses_before_it() {
    with_heap(|| {
        let [home, other] = streams();
        let ([early, late], gate) = ([(); 2].map(|()| alloc(&home, MIB)), Gate::close(&other));
        let addresses = [early.address(), late.address()];
        USES[0](&early, &other);
        USES[0](&late, &other);
        let event = recorded(&other);
        USES[0](&late, &other);
        home.wait_event(&event).unwrap();
        drop((early, late));
        let next = [(); 2].map(|()| alloc(&home, MIB));
        assert_eq!(
            addresses.map(|address| next.iter().any(|next| overlap(next, address, MIB))),
            [true, false]
        );
        gate.open();
    });
}

#[test]
fn a_host_that_runs_ahead_needs_one_block() {
    with_either_heap(|| {
        let ([home, other], meter) = (streams(), Meter::start());
        let gate = Gate::close(&other);
        for _ in 0..40 {
            let buffer = alloc(&home, 16 * MIB);
            check_reuse(buffer.address(), buffer.size(), raw(&home));
            other.wait_stream(&home).unwrap();
            USES[0](&buffer, &other);
            home.wait_stream(&other).unwrap();
        }
        meter.assert_about(16 * MIB, "");
        gate.open();
    });
}

#[test]
fn a_buffer_with_a_new_deallocation_stream_returns_to_its_first_after_the_work_of_both() {
    with_either_heap(|| {
        for handover in [Handover::AfterOldStream, Handover::AlreadyOrdered] {
            let [old, new] = streams();
            let buffer = alloc(&old, 64 * MIB);
            let address = buffer.address();
            touch(address, 1, raw(&old));
            new.wait_stream(&old).unwrap();
            buffer.set_deallocation_stream(&new, handover).unwrap();
            let gate = Gate::close(&new);
            touch(address, 2, raw(&new));
            drop(buffer);
            give_the_background_a_chance();
            let meanwhile = alloc(&old, 64 * MIB);
            assert!(!overlap(&meanwhile, address, 64 * MIB));
            gate.open();
            flush();
            assert!(overlap(&alloc(&old, 64 * MIB), address, 64 * MIB));
            check_reuse(address, 64 * MIB, raw(&old));
        }
    });
}

#[test]
fn one_submission_records_one_event_however_many_buffers_it_names() {
    on_simulator(|| {
        let ([home, other], kernel) = (streams(), kernels::kernel(c"nop"));
        let buffers = [(); 6].map(|()| alloc(&home, 512));
        let uses = buffers.each_ref().map(AsRef::as_ref);
        // SAFETY: the kernel has no parameters.
        let launch = || unsafe { kernel.launch(&other, &LaunchConfig::new(1, 1), &[], &uses) }.unwrap();
        assert_eq!(count_of("cuEventRecord", &sim::calls_during(launch).1), 1);
        assert_eq!(count_of("cuEventRecord", &sim::calls_during(|| drop(buffers)).1), 0);
    });
}

#[test]
fn a_backlog_costs_the_background_no_more_than_one_release() {
    on_simulator(|| {
        let [home, other, clock] = streams();
        let hold = sim::hold(raw(&other));
        (0..5000).for_each(|_| alloc(&home, 512).record_use(&other).unwrap());
        // Each of these releases takes a poll or a few, and no poll may ask about the whole backlog.
        let before = sim::call_count(Some("cuEventQuery"));
        for _ in 0..10 {
            let (tick, waiting) = (sim::hold(raw(&clock)), memory_usage(0).unwrap().awaiting_release);
            alloc(&home, 512).record_use(&clock).unwrap();
            drop(tick);
            eventually("it was released", || memory_usage(0).unwrap().awaiting_release == waiting);
        }
        let queries = sim::call_count(Some("cuEventQuery")) - before;
        assert!(queries < 2500, "{queries} queries");
        assert_eq!(memory_usage(0).unwrap().awaiting_release, 5000 * 512);
        drop(hold);
    });
}

#[test]
fn no_stream_is_made_to_wait_for_another() {
    with_either_heap(|| {
        let pools = [None, Some(cached_pool()), Some(new_pool())];
        for pool in &pools {
            let ([busy, home, needy], _ballast) = (streams(), Ballast::leaving(1000 * MIB));
            let allocate = |stream, size| match pool {
                Some(pool) => DevicePtrHandle::alloc_from_pool(pool, stream, size),
                None => DevicePtrHandle::alloc(stream, size),
            };
            let buffers = [&busy, &home].map(|stream| allocate(stream, 400 * MIB).unwrap());
            settle();
            let gate = Gate::close(&busy);
            buffers.iter().for_each(|buffer| USES[0](buffer, &busy));
            drop(buffers);
            set_memory_patience(Duration::from_millis(50));
            assert_out_of_memory(allocate(&needy, 400 * MIB));
            let small = [&home, &needy].map(|stream| allocate(stream, MIB).unwrap());
            cache::trim(0).unwrap();
            eventually("the other streams ran dry", || !is_busy(raw(&home)) && !is_busy(raw(&needy)));
            gate.open();
            drop(small);
            give_all_back();
            pool.clone().unwrap_or(PoolHandle::library(0).unwrap()).trim(0).unwrap();
        }
    });
}

#[test]
fn moving_the_memory_of_a_default_stream_does_not_make_blocking_streams_wait_for_each_other() {
    with_heap(|| {
        for way in [Way::Legacy, Way::LegacyByAddress, Way::PerThread] {
            let [busy, bystander] =
                [(); 2].map(|()| StreamHandle::create(&primary(), StreamFlags::empty(), 0).unwrap());
            let user = User::new(way);
            user.cycle(300 * MIB, 1);
            if way == Way::PerThread {
                on_another_thread(|| with_current(&primary(), || User::new(way).cycle(300 * MIB, 1)));
            }
            cu!(cuCtxSynchronize());
            let gate = Gate::close(&busy);
            drop(user.alloc(300 * MIB));
            let buffers = [(); 3].map(|()| alloc(&bystander, 300 * MIB));
            touch(buffers[0].address(), 1, raw(&bystander));
            eventually(&format!("{way:?} let the bystander run"), || !is_busy(raw(&bystander)));
            gate.open();
            drop(buffers);
            give_all_back();
        }
    });
}
