//! The heap splits and coalesces, whatever backs it.

use std::collections::HashSet;

use crate::support::*;

#[test]
fn a_free_range_is_split_and_its_parts_coalesce() {
    with_either_heap(|| {
        let ([stream], meter) = (streams(), Meter::start());
        let whole = alloc(&stream, 256 * MIB).address();
        let parts = [64, 32, 96, 16].map(|size| alloc(&stream, size * MIB));
        assert!(parts.iter().all(|part| overlap(part, whole, 256 * MIB)));
        let [first, second, third, fourth] = parts;
        drop((third, first, fourth, second));
        assert_eq!(alloc(&stream, 256 * MIB).address(), whole);
        meter.assert_about(256 * MIB, "");
    });
}

#[test]
fn sizes_that_never_repeat_reserve_little_more_than_their_peak() {
    with_heap(|| {
        let ([stream], meter) = (streams(), Meter::start());
        for step in 1..=100 {
            drop([3, 2, 1].map(|weight| alloc(&stream, weight * step * (MIB + 4096))));
        }
        meter.assert_about(600 * MIB, "");
    });
}

fn assert_sizes_never_overlap() {
    let [stream] = streams();
    let sizes = || (0..23).flat_map(|shift| [(1 << shift), (1 << shift) + 1, (3 << shift) / 2]);
    for round in [Vec::from_iter(sizes()), Vec::from_iter(sizes().rev())] {
        let mut buffers = Vec::from_iter(round.into_iter().map(|size| alloc(&stream, size)));
        buffers.sort_by_key(DevicePtrHandle::address);
        assert!(buffers.iter().all(|buffer| buffer.address() % 256 == 0));
        assert!(buffers.windows(2).all(|pair| !overlap(&pair[0], pair[1].address(), pair[1].size())));
        buffers.iter().for_each(|buffer| buffer.fill(0, buffer.size(), 1, &stream).unwrap());
        stream.synchronize().unwrap();
    }
}

#[test]
fn live_buffers_of_any_size_never_overlap() {
    with_either_heap(assert_sizes_never_overlap);
}

#[test]
fn a_device_with_no_pools_has_buffers_with_or_without_virtual_memory() {
    let without_pools = reusing().simulator_only().env("CUHSIM_WITHOUT_POOLS", "0");
    alone(without_pools.clone(), || {
        assert_sizes_never_overlap();
        assert_eq!(sim::call_count(Some("cuMemAlloc")), 0);
    });
    alone(without_pools.env("CUHSIM_WITHOUT_VIRTUAL_MEMORY", "0"), assert_sizes_never_overlap);
}

#[test]
fn a_buffer_has_the_size_that_was_asked_for() {
    with_heap(|| {
        let [stream] = streams();
        let buffer = alloc(&stream, MIB - 100);
        assert_eq!(buffer.size(), MIB - 100);
        assert_eq!(buffer.fill(0, MIB, 0, &stream).unwrap_err().status(), Status::INVALID_ARGUMENT);
    });
}

#[test]
fn an_alignment_can_be_asked_for() {
    with_either_heap(|| {
        let [stream] = streams();
        let mut kept = vec![alloc(&stream, 1)];
        for alignment in [1, 256, 512, 4096, 2 * MIB, 64 * MIB] {
            let buffer = DevicePtrHandle::alloc_aligned(&stream, 1000, alignment).unwrap();
            let address: u64 = c_get!(cuh_address_alloc(0, raw(&stream), 1000, alignment, _));
            assert_eq!([buffer.address(), address].map(|address| address as usize % alignment), [0, 0]);
            assert_eq!(buffer.size(), 1000);
            buffer.fill(0, 1000, 1, &stream).unwrap();
            kept.push(buffer);
            assert!(kept.iter().all(|buffer| !overlap(buffer, address, 1000)));
            c!(cuh_address_free(address, raw(&stream)));
        }
        let refusal = |size, alignment| DevicePtrHandle::alloc_aligned(&stream, size, alignment).unwrap_err();
        assert_eq!([0, 768].map(|alignment| refusal(1, alignment).status()), [Status::INVALID_ARGUMENT; 2]);
        assert_eq!(refusal(usize::MAX, 4096).status(), Status::OUT_OF_MEMORY);
        assert_eq!(refusal(1, 1 << 63).status(), Status::OUT_OF_MEMORY);
    });
}

#[test]
fn the_memory_is_fit_for_rdma_where_the_device_allows() {
    const DEVICE_ALLOWS: i32 = 110;
    const MEMORY_IS_FIT: i32 = 15;
    with_heap(|| {
        let buffer = alloc(&new_stream(&primary()), MIB);
        let is_fit: i32 = cu_get!(cuPointerGetAttribute(_, MEMORY_IS_FIT, buffer.address()));
        assert_eq!(is_fit, device_attribute(0, DEVICE_ALLOWS).unwrap());
    });
}

#[test]
fn threads_that_share_a_stream_never_get_the_same_block() {
    with_either_heap(|| {
        let ([stream], taken) = (streams(), Mutex::new(HashSet::new()));
        let churn = |thread: usize| {
            for step in 0..2000 {
                let buffer = alloc(&stream, 512 << (step % 3));
                let units = (buffer.address()..).step_by(512).take(buffer.size() / 512);
                assert!(units.clone().all(|unit| taken.lock().unwrap().insert(unit)));
                if thread == 0 && step % 100 == 0 {
                    cache::trim(0).unwrap();
                }
                units.for_each(|unit| _ = taken.lock().unwrap().remove(&unit));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || churn(thread))));
        give_all_back();
        assert_eq!(memory_statistics(0).unwrap().reserved, 0);
    });
}

#[test]
fn the_environment_turns_all_reuse_off() {
    alone(Process::new().env("CUHANDLE_CACHE", "0"), || {
        let ([stream], pool) = (streams(), cached_pool());
        drop((DevicePtrHandle::alloc_from_pool(&pool, &stream, MIB).unwrap(), alloc(&stream, MIB)));
        // A memory checker must see the exact size.
        let odd = alloc(&stream, 1025);
        settle();
        let pools = [pool, PoolHandle::library(0).unwrap()];
        assert_eq!(pools.map(|pool| pool_bytes_in_use(pool.raw())), [0, odd.size() as u64]);
        let statistics = cache::statistics(0).unwrap();
        assert_eq!((statistics.hits, statistics.misses, statistics.bytes), (0, 0, 0));
    });
}
