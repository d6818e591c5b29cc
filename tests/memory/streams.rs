//! Each kind of stream has memory of its own, and no other stream gets that early.

use crate::support::*;

#[test]
fn memory_with_work_queued_is_reused_on_its_own_stream_and_no_other() {
    with_either_heap(|| {
        for way in WAYS {
            let (user, other) = (User::new(way), User::new(Way::Created));
            drop(user.alloc(MIB));
            let gate = Gate::close_raw(user.raw);
            let address = user.cycle(MIB, 1);
            assert_eq!(user.cycle(MIB, 2), address, "{way:?}");
            // Enough misses, far enough apart, for the stream to be found quiet and asked for its memory.
            let others = [(); 4].map(|()| (give_the_background_a_chance(), other.alloc(MIB)).1);
            assert!(others.iter().all(|other| other.address.abs_diff(address) >= MIB as u64), "{way:?}");
            assert_eq!(user.cycle(MIB, 3), address, "{way:?}");
            gate.open();
            assert_eq!(first_byte(address), 3);
            drop(others);
            drop((user, other));
            give_all_back();
        }
    });
}

#[test]
fn a_stream_at_the_address_of_a_destroyed_one_does_not_inherit_its_memory() {
    with_either_heap(|| {
        for way in [Way::Borrowed, Way::ByAddress] {
            let old = User::new(way);
            drop(old.alloc(MIB));
            let (gate, old_raw) = (Gate::close_raw(old.raw), old.raw);
            let address = old.cycle(MIB, 1);
            drop(old);
            let new = User::new(way);
            assert!(new.raw == old_raw || !is_simulator(), "the address was not given out again");
            assert!(new.cycle(MIB, 2).abs_diff(address) >= MIB as u64, "{way:?}");
            gate.open();
            drop(new);
            give_all_back();
            assert_eq!(memory_statistics(0).unwrap().reserved, 0, "{way:?}");
        }
    });
}

#[test]
fn a_destroyed_stream_is_forgotten_once_any_other_has_its_address() {
    on_simulator(|| {
        for next in [Way::ByAddress, Way::Created] {
            for _ in 0..100 {
                User::new(Way::ByAddress).cycle(MIB, 1);
                User::new(next).cycle(MIB, 2);
                give_all_back();
            }
            // What is remembered of a stream includes its last fence.
            assert!(sim::live("event") < 20, "{next:?}: {} events", sim::live("event"));
        }
    });
}

#[test]
fn a_keep_alive_may_destroy_its_stream_and_the_memory_comes_back() {
    with_either_heap(|| {
        let (raw, is_destroyed) = (Sent(cu_get!(cuStreamCreate(_, 1))), Arc::new(AtomicBool::new(false)));
        let noted = is_destroyed.clone();
        let destroy = move || (cu!(cuStreamDestroy_v2(raw.get())), noted.store(true, SeqCst)).1;
        let owner = OwnerHandle::new(None, destroy).unwrap();
        for keep_alive in [None, Some(owner.as_ref())] {
            // SAFETY: only the owner destroys it.
            let stream = unsafe { StreamHandle::borrow(raw.get(), keep_alive) }.unwrap();
            touch(alloc(&stream, MIB).address(), 1, raw.get());
        }
        drop(owner);
        give_all_back();
        assert!(is_destroyed.load(SeqCst));
        assert_eq!(memory_statistics(0).unwrap().reserved, 0);
    });
}

#[test]
fn threads_do_not_share_memory_through_the_per_thread_stream() {
    with_either_heap(|| {
        for way in [Way::PerThread, Way::PerThreadByAddress] {
            let user = User::new(way);
            drop(user.alloc(MIB));
            let gate = Gate::close_raw(user.raw);
            let address = user.cycle(MIB, 1);
            let elsewhere = || with_current(&primary(), || User::new(way).alloc(MIB).address);
            assert!(on_another_thread(elsewhere).abs_diff(address) >= MIB as u64, "{way:?}");
            gate.open();
            give_all_back();
        }
    });
}

#[test]
fn a_buffer_of_a_thread_that_has_ended_comes_back_after_that_threads_work() {
    // On a GPU, a thread's end may wait for its stream.
    on_simulator(|| {
        let stream = StreamHandle::per_thread(Some(&primary())).unwrap();
        let (buffer, hold) = on_another_thread(|| {
            with_current(&primary(), || {
                let (buffer, hold) = (alloc(&stream, 256 * MIB), sim::hold(raw(&stream)));
                touch(buffer.address(), 1, raw(&stream));
                (buffer, hold)
            })
        });
        let (address, user) = (buffer.address(), User::new(Way::PerThread));
        drop(buffer);
        set_memory_limit(0, 300 * MIB as u64).unwrap();
        set_memory_patience(Duration::from_millis(50));
        assert_out_of_memory(DevicePtrHandle::alloc(&stream, 256 * MIB));
        drop(hold);
        set_memory_patience(Duration::MAX);
        assert_eq!(user.alloc(256 * MIB).address, address);
    });
}

#[test]
fn the_legacy_streams_of_two_contexts_do_not_share_memory() {
    alone(reusing(), || {
        let (own, other) = (primary(), second_context());
        let (bound, unbound) =
            (StreamHandle::legacy(Some(&own)).unwrap(), StreamHandle::legacy(None).unwrap());
        let address_in = |context| with_current(context, || alloc(&unbound, MIB).address());
        let _other_is_warm = with_current(&other, || alloc(&unbound, 1));
        let (address, gate) = (address_in(&own), Gate::close(&bound));
        assert_ne!(address_in(&other), address);
        assert_eq!(address_in(&own), address);
        gate.open();
        other.synchronize().unwrap();
    });
}

#[test]
fn a_reset_ends_a_streams_allocations_and_its_memory_comes_back() {
    let _turn = take_turn();
    reusing().run(|| {
        let [released, kept] = streams();
        let buffers = [&released, &kept].map(|stream| alloc(stream, 256 * MIB));
        primary().synchronize().unwrap();
        cu!(cuDevicePrimaryCtxReset_v2(0));
        drop((buffers, released));
        assert_eq!(DevicePtrHandle::alloc(&kept, MIB).unwrap_err().status(), Status::CONTEXT_LOST);
        with_current(&primary(), || {
            let meter = Meter::start();
            set_memory_limit(0, 512 * MIB as u64).unwrap();
            assert_eq!(first_byte(User::new(Way::Created).cycle(500 * MIB, 7)), 7);
            meter.assert_about(0, "");
        });
    });
}
