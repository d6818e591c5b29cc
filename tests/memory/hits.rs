//! What a warm allocation and its release cost.

use crate::host_allocations::allocations_during;
use crate::support::*;

fn cycles(user: &User) {
    [1, 4096, MIB].into_iter().cycle().take(300).for_each(|size| drop(user.alloc(size)));
}

#[test]
fn on_every_kind_of_stream_a_warm_loop_only_asks_the_driver_questions() {
    const QUESTIONS: [&str; 6] = [
        "cuCtxGetId",
        "cuCtxGetCurrent",
        "cuStreamIsCapturing",
        "cuStreamGetId",
        "cuStreamGetCtx",
        "cuStreamGetCaptureInfo",
    ];
    on_simulator(|| {
        for way in WAYS {
            let user = User::new(way);
            cycles(&user);
            let ((), mut calls) = sim::calls_during(|| cycles(&user));
            calls.retain(|call| !QUESTIONS.contains(call));
            assert_eq!(calls, [""; 0], "{way:?}");
        }
    });
}

#[test]
fn a_hit_asks_about_the_context_and_only_if_need_be_about_a_capture() {
    on_simulator(|| {
        let [stream] = streams();
        let calls_of_a_hit = || sim::calls_during(|| alloc(&stream, MIB).address()).1;
        calls_of_a_hit();
        assert_eq!(calls_of_a_hit(), ["cuCtxGetId"]);
        raw(&stream);
        assert_eq!(calls_of_a_hit(), ["cuCtxGetId", "cuStreamIsCapturing"].repeat(2));
    });
}

#[test]
fn a_miss_by_address_asks_which_stream_it_is_only_once() {
    on_simulator(|| {
        let user = User::new(Way::ByAddress);
        cycles(&user);
        let (_held, calls) = sim::calls_during(|| user.alloc(64 * MIB));
        assert!(calls.contains(&"cuMemMap"), "{calls:?}");
        assert_eq!(calls.iter().filter(|call| **call == "cuStreamGetId").count(), 1, "{calls:?}");
    });
}

#[test]
fn a_hit_allocates_no_host_memory() {
    with_heap(|| {
        let [stream] = streams();
        let (c_stream, raw) = (into_c(stream.clone()).unwrap(), raw(&stream));
        let cycles = || {
            for size in [1, 4096, MIB].into_iter().cycle().take(300) {
                c!(cuh_release(c_get!(cuh_device_ptr_alloc(c_stream.cast(), size, _)).cast()));
                c!(cuh_address_free(c_get!(cuh_address_alloc(0, raw, size, 0, _)), raw));
                drop((alloc(&stream, size), EventHandle::create(&primary(), EventFlags::empty()).unwrap()));
            }
        };
        cycles();
        assert_eq!(allocations_during(cycles), 0);
        c!(cuh_release(c_stream));
    });
}

#[test]
fn hits_and_misses_are_counted_beyond_the_life_of_their_stream() {
    with_either_heap(|| {
        let ([stream], before) = (streams(), cache::statistics(0).unwrap());
        [MIB, MIB, 100, 300 * MIB].into_iter().for_each(|size| drop(alloc(&stream, size)));
        assert!(c_get!(cuh_cache_statistics(0, None, None, _)) >= 300 * MIB as u64);
        drop(stream);
        give_all_back();
        let after = cache::statistics(0).unwrap();
        assert_eq!((after.hits - before.hits, after.misses - before.misses, after.bytes), (2, 2, 0));
    });
}
