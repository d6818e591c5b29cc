//! Idle memory moves to where it is needed.

use crate::support::*;

const PART: usize = 33 * MIB;

fn use_132_mib(user: &User) {
    let parts = [(); 4].map(|()| user.alloc(PART));
    parts.iter().for_each(|part| touch(part.address, 1, user.raw));
    drop(parts);
    cu!(cuStreamSynchronize(user.raw));
}

#[track_caller]
fn assert_shared(meter: &Meter, case: impl std::fmt::Debug) {
    assert!(meter.taken() <= 400 * MIB, "{case:?}: {} MiB taken, for 132 at a time", meter.taken() / MIB);
}

#[test]
fn streams_that_take_turns_share_their_memory() {
    with_either_heap(|| {
        for way in [Way::Created, Way::Borrowed, Way::ByAddress] {
            let (users, meter) = ([(); 32].map(|()| User::new(way)), Meter::start());
            users.iter().chain(&users).for_each(use_132_mib);
            assert_shared(&meter, way);
            drop(users);
            give_all_back();
            PoolHandle::library(0).unwrap().trim(0).unwrap();
        }
    });
}

#[test]
fn streams_and_threads_that_come_and_go_leave_their_memory_to_the_next() {
    with_heap(|| {
        for way in WAYS {
            let meter = Meter::start();
            for _ in 0..16 {
                on_another_thread(|| with_current(&primary(), || use_132_mib(&User::new(way))));
            }
            assert_shared(&meter, way);
            give_all_back();
            meter.assert_about(0, way);
        }
    });
}

#[test]
fn idle_streams_do_not_keep_a_busy_one_from_hitting() {
    with_heap(|| {
        let ([busy], idle) = (streams(), streams::<8>());
        drop(idle.each_ref().map(|stream| alloc(stream, 256 * MIB)));
        let before = cache::statistics(0).unwrap();
        (0..100).for_each(|_| drop(alloc(&busy, 200 * MIB)));
        assert_eq!(cache::statistics(0).unwrap().hits - before.hits, 99);
    });
}

#[test]
fn memory_goes_to_a_stream_that_has_waited_for_its_old_one_before_that_is_done() {
    with_heap(|| {
        let ([old, new], meter) = (streams(), Meter::start());
        let (buffer, gate) = (alloc(&old, 512 * MIB), Gate::close(&old));
        touch(buffer.address(), 1, raw(&old));
        drop(buffer);
        // This leaves the memory on offer, behind work that cannot finish.
        cache::trim(0).unwrap();
        new.wait_stream(&old).unwrap();
        let next = alloc(&new, 512 * MIB);
        check_reuse(next.address(), next.size(), raw(&new));
        touch(next.address(), 2, raw(&new));
        meter.assert_about(512 * MIB, "");
        gate.open();
        assert_eq!(first_byte(next.address()), 2);
    });
}

#[test]
fn a_trim_gives_back_only_what_no_work_can_use_and_spoils_no_capture() {
    with_either_heap(|| {
        let ([idle, busy, captured], meter) = (streams(), Meter::start());
        let buffers = [&idle, &busy, &captured].map(|stream| alloc(stream, 256 * MIB));
        settle();
        let (address, gate) = (buffers[1].address(), Gate::close(&busy));
        touch(address, 1, raw(&busy));
        drop(buffers);
        during_raw_capture(raw(&captured), CAPTURE_GLOBAL, || {
            c!(cuh_cache_trim(0));
            on_another_thread(|| PoolHandle::library(0).unwrap().trim(0).unwrap());
        });
        let trim_leaves = |bytes: usize| {
            PoolHandle::library(0).unwrap().trim(0).unwrap();
            meter.taken() <= bytes + SLACK
        };
        eventually("the idle streams' memory went back", || trim_leaves(256 * MIB));
        meter.assert_about(256 * MIB, "the busy stream's memory");
        gate.open();
        settle();
        eventually("the rest went back", || trim_leaves(0));
    });
}
