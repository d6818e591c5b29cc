//! The cache in front of the driver's pools.

use std::collections::HashSet;

use crate::heap::allocations_during;
use crate::support::*;

const BLOCK: u64 = MIB as u64;

/// What the library's pool has given out, by the driver's account, once queued frees are done.
fn driver_bytes() -> u64 {
    flush();
    primary().synchronize().unwrap();
    pool_bytes_in_use(PoolHandle::library(0).unwrap().raw())
}

fn cached_bytes() -> u64 {
    cache::statistics(0).unwrap().bytes
}

/// Leaves `count` blocks in the stream's cache, if they fit.
fn stock(stream: &StreamHandle, count: usize) {
    drop(Vec::from_iter((0..count).map(|_| alloc(stream, MIB))));
}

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
fn a_hit_only_asks_the_driver_about_the_context_and_the_capture() {
    simulated_with_cache(|| {
        let stream = new_stream(&primary());
        stock(&stream, 1);
        let ((), calls) = sim::calls_during(|| stock(&stream, 1));
        assert_eq!(HashSet::from_iter(calls), HashSet::from(["cuCtxGetId", "cuStreamIsCapturing"]));
    });
}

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
