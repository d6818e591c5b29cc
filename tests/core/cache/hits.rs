//! What a hit is, what it costs, and which pools have a cache.

use super::*;
use crate::heap::allocations_during;

#[test]
fn a_released_block_stays_allocated_and_serves_the_next_request() {
    with_cache(|| {
        let (stream, before) = (new_stream(&primary()), cache::statistics(0).unwrap());
        let address = alloc(&stream, MIB).address();
        assert_eq!((driver_bytes(), cached_bytes()), (BLOCK, BLOCK));

        let smaller = alloc(&stream, MIB - 100);
        assert_eq!((smaller.address(), smaller.size()), (address, MIB - 100));
        assert_eq!(status_of(smaller.fill(0, MIB, 0, &stream)), CUH_ERROR_INVALID_ARGUMENT);
        assert_eq!((driver_bytes(), cached_bytes()), (BLOCK, 0));
        drop(smaller);
        assert_ne!(alloc(&stream, MIB + 1).address(), address);

        // The counts outlive the stream.
        drop(stream);
        flush();
        let hits = c_get!(cuh_cache_statistics(0, _, None, None));
        let misses = c_get!(cuh_cache_statistics(0, None, _, None));
        assert_eq!((hits - before.hits, misses - before.misses), (1, 2));
    });
}

#[test]
fn live_buffers_of_any_size_never_overlap() {
    with_cache(|| {
        let stream = new_stream(&primary());
        let sizes = || (0..21).flat_map(|shift| [(1 << shift), (1 << shift) + 1, (3 << shift) / 2]);
        for round in [Vec::from_iter(sizes()), Vec::from_iter(sizes().rev())] {
            let mut buffers = Vec::from_iter(round.into_iter().map(|size| alloc(&stream, size)));
            buffers.sort_by_key(DevicePtrHandle::address);
            assert!(buffers.iter().all(|buffer| buffer.address() % 256 == 0));
            assert!(
                buffers.windows(2).all(|pair| pair[0].address() + pair[0].size() as u64 <= pair[1].address())
            );
            buffers.iter().for_each(|buffer| fill_raw(buffer, 1, &stream));
            stream.synchronize().unwrap();
        }
    });
}

#[test]
fn a_hit_makes_no_heap_allocation() {
    with_cache(|| {
        let context = primary();
        let (stream, context) = (new_stream(&context), CHandle::new(&context));
        let c_stream = CHandle::new(&stream);
        let cycles = || {
            for size in [1, 4096, MIB].into_iter().cycle().take(300) {
                release(c_get!(cuh_device_ptr_alloc(c_stream.get(), size, _)));
                drop(alloc(&stream, size));
                release(c_get!(cuh_event_create(context.get(), 0, _)));
            }
        };
        cycles();
        assert_eq!(allocations_during(cycles), 0);
    });
}

#[test]
fn a_hit_asks_the_driver_about_the_context_and_only_if_need_be_about_a_capture() {
    simulated_with_cache(|| {
        let stream = new_stream(&primary());
        stock(&stream, 1);
        let calls_of_a_hit = || sim::calls_during(|| stock(&stream, 1)).1;
        assert_eq!(calls_of_a_hit(), ["cuCtxGetId"]);
        raw(&stream);
        assert_eq!(calls_of_a_hit(), ["cuCtxGetId", "cuStreamIsCapturing"].repeat(2));
    });
}

#[test]
fn a_pool_is_cached_only_by_option_and_its_blocks_stay_its_own() {
    with_cache(|| {
        let stream = new_stream(&primary());
        let from = |pool| DevicePtrHandle::alloc_from_pool(pool, &stream, MIB).unwrap();
        let pools = [(false, false), (true, false), (true, true)].map(|(cached, pinned)| {
            pool_with(|options| (options.cached, options.pinned_host) = (cached, pinned))
        });
        let addresses = pools.each_ref().map(|pool| from(pool).address());
        stream.synchronize().unwrap();
        assert_eq!(pools.each_ref().map(|pool| pool_bytes_in_use(pool.raw())), [0, BLOCK, BLOCK]);
        assert!(!addresses[1..].contains(&alloc(&stream, MIB).address()));

        let (device, pinned) = (from(&pools[1]), from(&pools[2]));
        assert_eq!([device.address(), pinned.address()], addresses[1..]);
        pinned.fill(0, MIB, 3, &stream).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(host_bytes(&pinned), vec![3; MIB]);

        drop((device, pinned));
        pools[2].trim(0).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(pools.each_ref().map(|pool| pool_bytes_in_use(pool.raw())), [0, BLOCK, 0]);
        drop(pools);
        flush();
        assert_eq!(cached_bytes(), BLOCK, "only the library's own block is left");
    });
}

#[test]
fn the_environment_turns_it_off() {
    Process::new().env("CUHANDLE_CACHE", "0").run(|| {
        let (stream, pool) = (new_stream(&primary()), pool_with(|options| options.cached = true));
        drop(DevicePtrHandle::alloc_from_pool(&pool, &stream, MIB).unwrap());
        stock(&stream, 2);
        assert_eq!((driver_bytes(), pool_bytes_in_use(pool.raw())), (0, 0));

        // A memory checker must see the exact size.
        let _odd = alloc(&stream, 1025);
        assert_eq!(driver_bytes(), 1025);
        let statistics = cache::statistics(0).unwrap();
        assert_eq!((statistics.hits, statistics.misses, statistics.bytes), (0, 0, 0));
    });
}
