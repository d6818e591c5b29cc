//! A pool's last release, which the driver cannot be trusted to run beside a synchronization.

use std::sync::mpsc;

use cuhandle::raw::CUmemoryPool;
use cuhandle::{DevicePtrHandle, PoolAttribute, PoolHandle, PoolOptions, StreamHandle};

use crate::common::*;
use crate::support::*;

/// As docs/memory.md states it.
const MOST_SPARES: u64 = 32;

fn use_once(pool: &PoolHandle, stream: &StreamHandle) {
    DevicePtrHandle::alloc_from_pool(pool, stream, 4096).unwrap();
}

fn reserved(pool: CUmemoryPool) -> u64 {
    driver_attribute(pool, PoolAttribute::RESERVED_MEM_CURRENT)
}

#[test]
fn its_memory_goes_back_though_no_one_synchronizes() {
    isolated(|| {
        let (stream, unrelated) = (new_stream(&primary()), new_stream(&primary()));
        for (pinned_host, cached) in [(false, false), (false, true), (true, false), (true, true)] {
            let pool = pool_with(|options| (options.pinned_host, options.cached) = (pinned_host, cached));
            let raw = pool.raw();
            use_once(&pool, &stream);
            assert_ne!(reserved(raw), 0);
            while_held_back(unrelated.raw().unwrap(), || {
                drop(pool);
                flush();
                assert_eq!(reserved(raw), 0);
            });
        }
    });
}

#[test]
fn on_a_default_stream_its_memory_goes_back_at_the_next_synchronization() {
    isolated(|| {
        let (pool, legacy) = (new_pool(), StreamHandle::legacy(Some(&primary())).unwrap());
        let (raw, unrelated) = (pool.raw(), new_stream(&primary()));
        use_once(&pool, &legacy);
        while_held_back(unrelated.raw().unwrap(), || {
            drop(pool);
            flush();
        });
        legacy.synchronize().unwrap();
        assert_eq!(reserved(raw), 0);
    });
}

#[test]
fn a_reused_pool_is_as_new() {
    isolated(|| {
        let all_attributes =
            |pool| (1..=8).map(|which| driver_attribute(pool, PoolAttribute(which))).collect::<Vec<_>>();
        let (pool, stream) = (new_pool(), new_stream(&primary()));
        let (raw, when_new) = (pool.raw(), all_attributes(pool.raw()));
        use_once(&pool, &stream);
        (1..=4).for_each(|which| pool.set_attribute(PoolAttribute(which), 0).unwrap());
        drop(pool);
        flush();

        let others: [fn(&mut PoolOptions); 3] = [
            |options| options.pinned_host = true,
            // Where none can be shareable, another size stands in.
            |options| match platform::HAS_FILE_DESCRIPTORS {
                true => options.shareable = true,
                false => options.max_size = 32 << 20,
            },
            |options| options.max_size = 64 << 20,
        ];
        assert!(others.map(pool_with).iter().all(|other| other.raw() != raw));
        let next = new_pool();
        assert_eq!((next.raw(), all_attributes(next.raw())), (raw, when_new));
        use_once(&next, &stream);
    });
}

#[test]
fn a_pool_is_not_reused_while_other_code_has_memory_from_it() {
    isolated(|| {
        let (pool, stream) = (new_pool(), new_stream(&primary()));
        let (raw, raw_stream) = (pool.raw(), stream.raw().unwrap());
        let address: u64 = cu_get!(cuMemAllocFromPoolAsync(_, 16usize, raw, raw_stream));
        drop(pool);
        flush();
        let meanwhile = new_pool();
        assert_ne!(meanwhile.raw(), raw);

        cu!(cuMemsetD8Async(address, 7, 16usize, raw_stream));
        assert_eq!(read_raw(&stream, address, 16), [7; 16]);
        cu!(cuMemFreeAsync(address, raw_stream));
        stream.synchronize().unwrap();
        assert_eq!(new_pool().raw(), raw);
    });
}

#[test]
fn a_released_pool_stops_being_its_devices_current_one() {
    isolated(|| {
        let pool = new_pool();
        cu!(cuDeviceSetMemPool(0, pool.raw()));
        drop(pool);
        flush();
        let current: CUmemoryPool = cu_get!(cuDeviceGetMemPool(_, 0));
        assert_eq!(current, cu_get!(cuDeviceGetDefaultMemPool(_, 0)));
    });
}

#[test]
fn spares_are_few_and_those_that_no_one_wants_make_way() {
    simulated(|| {
        let sized = |mebibytes: u64| pool_with(|options| options.max_size = (mebibytes as usize) << 20);
        drop((1..=2 * MOST_SPARES).map(sized).collect::<Vec<_>>());
        assert_eq!(sim::live("pool"), MOST_SPARES);

        drop(new_pool());
        let ((), calls) = sim::calls_during(|| drop(new_pool()));
        assert!(!calls.contains(&"cuMemPoolCreate") && !calls.contains(&"cuMemPoolDestroy"), "{calls:?}");
        assert_eq!(sim::live("pool"), MOST_SPARES);
    });
}

#[test]
fn a_spare_that_has_memory_never_makes_way() {
    simulated(|| {
        let legacy = StreamHandle::legacy(Some(&primary())).unwrap();
        (0..MOST_SPARES).for_each(|_| use_once(&new_pool(), &legacy));
        let (_next, calls) = sim::calls_during(new_pool);
        assert!(calls.contains(&"cuMemPoolCreate") && !calls.contains(&"cuMemPoolDestroy"), "{calls:?}");
    });
}

#[test]
fn a_release_that_fails_at_any_step_leaves_one_spare() {
    simulated(|| {
        for skip in 0.. {
            let pool = new_pool();
            sim::fail(None, skip, 1, 304);
            drop(pool);
            let has_failed = sim::clear_faults() > 0;
            exchange_capture_mode(CAPTURE_GLOBAL);
            flush();
            log::take();
            let both = [new_pool(), new_pool()];
            assert_ne!(both[0].raw(), both[1].raw());
            assert_eq!(sim::live("pool"), 2);
            if !has_failed {
                break;
            }
        }
    });
}

#[test]
fn a_shareable_pool_is_destroyed_only_after_its_frees_are_synchronized() {
    if !platform::HAS_FILE_DESCRIPTORS {
        return skip("file descriptors");
    }
    simulated(|| {
        let (pool, stream) = (pool_with(|options| options.shareable = true), new_stream(&primary()));
        let (first, hold) = (sim::call_count(None), sim::hold(stream.raw().unwrap()));
        use_once(&pool, &stream);
        drop(pool);
        let_the_background_run();
        assert_eq!(sim::live("pool"), 1);
        drop(hold);
        flush();
        let calls = sim::calls_since(first);
        let place = |name| calls.iter().position(|call| call.name == name).unwrap();
        assert!(place("cuEventSynchronize") < place("cuMemPoolDestroy"));
        assert_eq!(sim::live("pool"), 0);
    });
}

#[test]
fn a_shareable_pool_is_destroyed_even_if_no_one_synchronizes() {
    if !platform::HAS_FILE_DESCRIPTORS {
        return skip("file descriptors");
    }
    simulated(|| {
        let pool = pool_with(|options| options.shareable = true);
        use_once(&pool, &StreamHandle::legacy(Some(&primary())).unwrap());
        drop(pool);
        flush();
        assert_eq!(sim::live("pool"), 0);
    });
}

/// With freed memory overwritten, a driver that uses a destroyed pool hangs or crashes within a few rounds.
#[test]
fn a_release_may_race_the_synchronization_or_end_of_its_stream() {
    Process::new().env("MALLOC_PERTURB_", "165").run(|| {
        let (garbage, collected) = mpsc::sync_channel::<PoolHandle>(0);
        let collector = std::thread::spawn(move || collected.into_iter().for_each(drop));
        let context = primary();
        for round in 0..600 {
            let (pool, stream) = (
                pool_with(|options| options.shareable = round % 3 == 0 && platform::HAS_FILE_DESCRIPTORS),
                new_stream(&context),
            );
            use_once(&pool, &stream);
            garbage.send(pool).unwrap();
            (0..round * 20).for_each(|_| std::hint::spin_loop());
            if round % 2 == 0 {
                stream.synchronize().unwrap();
            }
        }
        drop(garbage);
        collector.join().unwrap();
    });
}
