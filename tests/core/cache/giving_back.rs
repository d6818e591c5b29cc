//! The cache gives its memory back.

use super::*;

/// Sets the limits until it is dropped.
struct Limits((usize, usize));

impl Limits {
    fn set(stream_bytes: usize, device_bytes: usize) -> Limits {
        let before = Limits(cache::limits());
        c!(cuh_cache_set_limits(stream_bytes, device_bytes));
        before
    }
}

impl Drop for Limits {
    fn drop(&mut self) {
        cache::set_limits(self.0.0, self.0.1).unwrap();
    }
}

#[test]
fn memory_goes_back_when_the_stream_dies_and_on_either_trim() {
    with_cache(|| {
        let ways: [&dyn Fn(&mut _); 3] = [&|stream| *stream = None, &|_| c!(cuh_cache_trim(0)), &|_| {
            PoolHandle::library(0).unwrap().trim(0).unwrap()
        }];
        for give_back in ways {
            let mut stream = Some(new_stream(&primary()));
            stock(stream.as_ref().unwrap(), 3);
            assert_eq!(driver_bytes(), 3 * BLOCK);
            give_back(&mut stream);
            assert_eq!((driver_bytes(), cached_bytes()), (0, 0));
        }
    });
}

#[test]
fn a_trim_frees_in_stream_order_and_spoils_no_capture() {
    with_cache(|| {
        let context = primary();
        let (busy, captured) = (new_stream(&context), new_stream(&context));
        stock(&captured, 1);
        let (buffer, gate) = (alloc(&busy, MIB), Gate::close(&busy));
        fill_raw(&buffer, 1, &busy);
        drop(buffer);
        during_raw_capture(raw(&captured), CAPTURE_GLOBAL, || {
            cache::trim(0).unwrap();
            on_another_thread(|| PoolHandle::library(0).unwrap().trim(0).unwrap());
        });
        gate.open();
        assert_eq!(driver_bytes(), BLOCK, "only the capturing stream keeps its block");
    });
}

#[test]
fn each_stream_keeps_to_its_limit() {
    with_cache(|| {
        let (stream, _limits) = (new_stream(&primary()), Limits::set(3 * MIB, usize::MAX));
        assert_eq!(c_get!(cuh_cache_get_limits(_, None)), 3 * MIB);
        stock(&stream, 8);
        assert_eq!((driver_bytes(), cached_bytes()), (3 * BLOCK, 3 * BLOCK));

        // A block that could never fit evicts nothing, and one that can displaces idle ones.
        drop(alloc(&stream, 4 * MIB));
        assert_eq!(driver_bytes(), 3 * BLOCK);
        let address = alloc(&stream, 2 * MIB).address();
        assert_eq!(driver_bytes(), 3 * BLOCK);
        let (before, again) = (cached_bytes(), alloc(&stream, 2 * MIB));
        assert_eq!((again.address(), before - cached_bytes()), (address, 2 * BLOCK));
    });
}

#[test]
fn the_streams_of_a_device_keep_to_its_limit_together() {
    with_cache(|| {
        let (context, _limits) = (primary(), Limits::set(usize::MAX, 10 * MIB));
        // Twice, because a stream that dies must give its share back.
        for _ in 0..2 {
            let streams = [(); 4].map(|()| new_stream(&context));
            streams.iter().for_each(|stream| stock(stream, 4));
            assert_eq!((driver_bytes(), cached_bytes()), (10 * BLOCK, 10 * BLOCK));
            drop(streams);
            flush();
        }
    });
}

#[test]
fn lowering_a_limit_takes_effect_at_once() {
    with_cache(|| {
        let stream = new_stream(&primary());
        for (stream_bytes, device_bytes, limit) in
            [(MIB, usize::MAX, BLOCK), (usize::MAX, MIB, BLOCK), (0, 0, 0)]
        {
            let earlier = [(); 3].map(|()| alloc(&stream, MIB));
            stock(&stream, 3);
            let _limits = Limits::set(stream_bytes, device_bytes);
            assert!(driver_bytes() <= limit + 3 * BLOCK);
            drop(earlier);
            assert_eq!(driver_bytes(), limit);
        }
    });
}

#[test]
fn a_limit_lowered_during_a_capture_holds_once_the_stream_is_used_again() {
    with_cache(|| {
        let stream = new_stream(&primary());
        stock(&stream, 4);
        let _limits = during_raw_capture(raw(&stream), CAPTURE_GLOBAL, || Limits::set(MIB, usize::MAX));
        stock(&stream, 4);
        assert_eq!(driver_bytes(), BLOCK);
    });
}

#[test]
fn a_full_pool_takes_its_blocks_back_from_every_cache() {
    with_cache(|| {
        let pool = pool_with(|options| (options.cached, options.max_size) = (true, 64 * MIB));
        let context = primary();
        for stream in
            [new_stream(&context), new_stream(&context), new_stream(&context)].iter().cycle().take(6)
        {
            DevicePtrHandle::alloc_from_pool(&pool, stream, 48 * MIB).unwrap();
        }
    });
}

#[test]
fn running_out_of_memory_drains_every_cache_before_it_fails() {
    let small_device = Process::new().simulator_only().without_env("CUHANDLE_CACHE");
    let small_device = small_device.env("CUHSIM_DEVICE_MEMORY", (256 * MIB).to_string());
    let cases =
        ["library pool", "own pool", "synchronous"].map(|to| [("library pool", to), ("own pool", to)]);
    small_device.run_each(cases.concat(), |(hoarded_by, wanted_from)| {
        let context = primary();
        let streams = [(); 4].map(|()| new_stream(&context));
        let pools = [(); 2].map(|()| pool_with(|options| options.cached = true));
        let allocate = |source, pool, stream, size| match source {
            "library pool" => DevicePtrHandle::alloc(stream, size),
            "own pool" => DevicePtrHandle::alloc_from_pool(pool, stream, size),
            _ => DevicePtrHandle::alloc_sync(&context, Some(stream), size),
        };
        streams[1..]
            .iter()
            .for_each(|stream| drop(allocate(hoarded_by, &pools[0], stream, 64 * MIB).unwrap()));
        assert_eq!(cached_bytes(), 192 * BLOCK);

        let _large = allocate(wanted_from, &pools[1], &streams[0], 160 * MIB).unwrap();
        assert_eq!(cached_bytes(), 0);
        assert_eq!(status_of(allocate(wanted_from, &pools[1], &streams[0], 160 * MIB)), OUT_OF_MEMORY);
    });
}

#[test]
fn trimming_a_pool_straight_after_a_release_gives_its_memory_back_to_the_system() {
    with_cache(|| {
        let (pool, stream) = (pool_with(|options| options.cached = true), new_stream(&primary()));
        drop(DevicePtrHandle::alloc_from_pool(&pool, &stream, MIB).unwrap());
        stream.synchronize().unwrap();
        pool.trim(0).unwrap();
        assert_eq!(driver_attribute(pool.raw(), PoolAttribute::RESERVED_MEM_CURRENT), 0);
    });
}

#[test]
fn running_out_of_memory_waits_for_blocks_that_are_on_their_way_back() {
    with_cache(|| {
        let (context, pool) =
            (primary(), pool_with(|options| (options.cached, options.max_size) = (true, 64 * MIB)));
        let (home, user, next) = (new_stream(&context), new_stream(&context), new_stream(&context));
        let buffer = DevicePtrHandle::alloc_from_pool(&pool, &home, 48 * MIB).unwrap();
        home.synchronize().unwrap();
        let gate = Gate::close(&user);
        buffer.fill(0, MIB, 1, &user).unwrap();
        drop(buffer);
        assert_waits_for(gate, || drop(DevicePtrHandle::alloc_from_pool(&pool, &next, 48 * MIB).unwrap()));
    });
}

#[test]
fn a_block_that_is_released_after_a_reset_is_not_given_out_and_goes_back() {
    Process::new().without_env("CUHANDLE_CACHE").run(|| {
        let streams = [(); 2].map(|()| new_stream(&primary()));
        let buffers = streams.each_ref().map(|stream| alloc(stream, MIB));
        primary().synchronize().unwrap();
        cu!(cuDevicePrimaryCtxReset_v2(0));
        drop(buffers);

        let [released, kept] = streams;
        assert_eq!(status_of(DevicePtrHandle::alloc(&kept, MIB)), CUH_ERROR_CONTEXT_LOST);
        drop(released);
        assert_eq!(driver_bytes(), BLOCK);
        cache::trim(0).unwrap();
        assert_eq!(driver_bytes(), 0);
    });
}
