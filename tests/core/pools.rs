//! Memory pools.

use crate::support::*;

const THRESHOLD: PoolAttribute = PoolAttribute::RELEASE_THRESHOLD;
const UNBOUNDED: u64 = u64::MAX;

fn driver_access(pool: &PoolHandle, device: i32) -> u32 {
    cu_get!(cuMemPoolGetAccess(_, pool.raw(), &[1, device]))
}

fn from_pool(pool: &PoolHandle, stream: &StreamHandle, size: usize) -> DevicePtrHandle {
    DevicePtrHandle::alloc_from_pool(pool, stream, size).unwrap()
}

/// Reads every attribute, sets the writable ones, resets the watermarks and trims, all through the library.
fn exercise(pool: &PoolHandle) -> [u64; 8] {
    for (switch, value) in [(1, 0), (2, 1), (3, 0)] {
        pool.set_attribute(PoolAttribute(switch), value).unwrap();
    }
    pool.keep_memory().unwrap();
    pool.set_attribute(THRESHOLD, 5 << 32).unwrap();
    pool.trim(0).unwrap();
    pool.set_attribute(PoolAttribute::RESERVED_MEM_HIGH, 0).unwrap();
    pool.set_attribute(PoolAttribute::USED_MEM_HIGH, 0).unwrap();
    assert_eq!(pool.access(0).unwrap(), Access::ReadWrite);
    std::array::from_fn(|index| pool.attribute(PoolAttribute(index as i32 + 1)).unwrap())
}

#[test]
fn every_call_works_during_any_capture_on_any_thread() {
    tidy(|| {
        let context = primary();
        let (stream, captured) = (new_stream(&context), new_stream(&context));
        for mode in [CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL] {
            for elsewhere in [false, true] {
                let pool = new_pool();
                drop(from_pool(&pool, &stream, MIB));
                stream.synchronize().unwrap();
                assert_eq!(driver_attribute(pool.raw(), PoolAttribute::USED_MEM_HIGH), MIB as u64);
                assert!(driver_attribute(pool.raw(), PoolAttribute::RESERVED_MEM_CURRENT) >= MIB as u64);

                let calls = || {
                    exchange_capture_mode(mode);
                    drop((
                        new_pool(),
                        PoolHandle::device_default(0).unwrap(),
                        PoolHandle::device_current(0).unwrap(),
                    ));
                    let read = exercise(&pool);
                    assert_eq!(exchange_capture_mode(CAPTURE_GLOBAL), mode);
                    read
                };
                let read = during_raw_capture(raw(&captured), mode, || {
                    if elsewhere { on_another_thread(calls) } else { calls() }
                });
                assert_eq!(read, [0, 1, 0, 5 << 32, 0, 0, 0, 0]);
                assert_eq!(
                    read,
                    [1, 2, 3, 4, 5, 6, 7, 8].map(|n| driver_attribute(pool.raw(), PoolAttribute(n)))
                );
            }
        }
    });
}

#[test]
fn usage_attributes_are_the_drivers() {
    tidy(|| {
        let (pool, stream) = (new_pool(), new_stream(&primary()));
        let (_kept, freed) = (from_pool(&pool, &stream, MIB), from_pool(&pool, &stream, 2 * MIB));
        drop(freed);
        stream.synchronize().unwrap();
        for attribute in (1..=8).map(PoolAttribute) {
            assert_eq!(pool.attribute(attribute).unwrap(), driver_attribute(pool.raw(), attribute));
        }
        let used = [PoolAttribute::USED_MEM_CURRENT, PoolAttribute::USED_MEM_HIGH];
        assert_eq!(used.map(|attribute| pool.attribute(attribute).unwrap()), [MIB as u64, 3 * MIB as u64]);
    });
}

#[test]
fn bad_attributes_are_refused() {
    tidy(|| {
        let pool = new_pool();
        for unknown in [0, -1, 1000].map(PoolAttribute) {
            assert_eq!(status_of(pool.attribute(unknown)), CUH_ERROR_INVALID_ARGUMENT);
            assert_eq!(status_of(pool.set_attribute(unknown, 0)), CUH_ERROR_INVALID_ARGUMENT);
        }
        let switch = PoolAttribute::REUSE_ALLOW_OPPORTUNISTIC;
        assert_eq!(status_of(pool.set_attribute(switch, 1 << 32)), CUH_ERROR_INVALID_ARGUMENT);
        assert_eq!(driver_attribute(pool.raw(), switch), 1);
        assert_eq!(status_of(pool.set_attribute(PoolAttribute::USED_MEM_CURRENT, 0)), INVALID_VALUE);
        assert_eq!(status_of(pool.set_attribute(PoolAttribute::USED_MEM_HIGH, 1)), INVALID_VALUE);
    });
}

#[test]
fn our_pools_keep_their_memory_until_trimmed() {
    tidy(|| {
        let context = primary();
        let stream = new_stream(&context);
        let reserved = |pool: &PoolHandle| driver_attribute(pool.raw(), PoolAttribute::RESERVED_MEM_CURRENT);
        for pool in
            [new_pool(), pool_with(|options| options.pinned_host = true), PoolHandle::library(0).unwrap()]
        {
            assert_eq!(driver_attribute(pool.raw(), THRESHOLD), UNBOUNDED);
            drop(from_pool(&pool, &stream, MIB));
            context.synchronize().unwrap();
            let before = reserved(&pool);
            assert!(before >= MIB as u64);
            pool.trim(usize::try_from(before).unwrap()).unwrap();
            assert_eq!(reserved(&pool), before);
            pool.trim(0).unwrap();
            assert_eq!(reserved(&pool), 0, "{pool:?} {:?}", pool.location());
        }
    });
}

#[test]
fn the_threshold_of_someone_elses_pool_is_raised_only_from_zero_and_only_when_asked() {
    tidy(|| {
        let (pool, stream) = (PoolHandle::device_default(0).unwrap(), new_stream(&primary()));
        assert_eq!(pool.raw(), cu_get!(cuDeviceGetDefaultMemPool(_, 0)));
        drop((from_pool(&pool, &stream, 64), alloc(&stream, 64), MemoryResourceHandle::for_pool(&pool)));
        assert_eq!(driver_attribute(pool.raw(), THRESHOLD), 0);
        pool.keep_memory().unwrap();
        assert_eq!(driver_attribute(pool.raw(), THRESHOLD), UNBOUNDED);

        cu!(cuMemPoolSetAttribute(pool.raw(), THRESHOLD.0, &4096u64));
        pool.keep_memory().unwrap();
        assert_eq!(driver_attribute(pool.raw(), THRESHOLD), 4096);
        pool.set_attribute(THRESHOLD, 0).unwrap();
    });
}

#[test]
fn the_current_pool_follows_the_driver() {
    tidy(|| {
        let (default, ours) = (PoolHandle::device_default(0).unwrap(), new_pool());
        assert_eq!(PoolHandle::device_current(0).unwrap(), default);
        cu!(cuDeviceSetMemPool(0, ours.raw()));
        assert_eq!(PoolHandle::device_current(0).unwrap(), ours);
        cu!(cuDeviceSetMemPool(0, default.raw()));
        assert_eq!(refused!(cuh_pool_adopt(0, default.raw(), 0, _)), CUH_ERROR_INVALID_ARGUMENT);
    });
}

#[test]
fn a_pool_stops_at_its_maximum_size() {
    tidy(|| {
        let (pool, stream) = (pool_with(|options| options.max_size = 32 * MIB), new_stream(&primary()));
        let _fits = from_pool(&pool, &stream, 16 * MIB);
        assert_eq!(status_of(DevicePtrHandle::alloc_from_pool(&pool, &stream, 256 * MIB)), OUT_OF_MEMORY);
        assert_eq!(pool_bytes_in_use(pool.raw()), 16 * MIB as u64);
    });
}

#[test]
fn only_a_shareable_pool_can_be_exported() {
    const POSIX_FILE_DESCRIPTOR: i32 = 1;
    if !platform::HAS_FILE_DESCRIPTORS {
        return skip("file descriptors");
    }
    tidy(|| {
        for shareable in [false, true] {
            let (pool, mut descriptor) = (pool_with(|options| options.shareable = shareable), -1);
            let status = try_cu!(cuMemPoolExportToShareableHandle(
                &mut descriptor,
                pool.raw(),
                POSIX_FILE_DESCRIPTOR,
                0
            ));
            assert_eq!((status == 0, descriptor >= 0), (shareable, shareable));
        }
    });
}

#[test]
fn a_pinned_pools_memory_is_shared_by_host_and_device() {
    tidy(|| {
        let (pool, stream) = (pool_with(|options| options.pinned_host = true), new_stream(&primary()));
        let buffer = from_pool(&pool, &stream, 4);
        assert_eq!((pool.location(), buffer.location().unwrap()), (Location::PINNED, Location::PINNED));
        buffer.fill(0, 4, 7, &stream).unwrap();
        kernels::add_one(&kernels::kernel(c"add_one"), &buffer, &stream).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(host_bytes(&buffer), [8, 7, 7, 7]);
    });
}

#[test]
fn a_buffer_keeps_its_pool_alive() {
    tidy(|| {
        let (pool, stream) = (new_pool(), new_stream(&primary()));
        let (raw_pool, buffer) = (pool.raw(), from_pool(&pool, &stream, MIB));
        drop(pool);
        flush();
        assert_eq!(pool_bytes_in_use(raw_pool), MIB as u64);
        buffer.fill(0, MIB, 4, &stream).unwrap();
        assert_filled(&buffer, 4, &stream);
    });
}

#[test]
fn peer_access_is_granted_revoked_and_not_inherited() {
    simulated(|| {
        let pool = new_pool();
        assert_eq!((pool.access(1).unwrap(), driver_access(&pool, 1)), (Access::None, 0));
        for (access, flags) in [(Access::ReadWrite, 3), (Access::None, 0), (Access::ReadWrite, 3)] {
            pool.set_access(1, access).unwrap();
            assert_eq!((pool.access(1).unwrap(), driver_access(&pool, 1)), (access, flags));
        }
        drop(pool);
        flush();
        let reused = new_pool();
        assert_eq!((sim::live("pool"), driver_access(&reused, 1)), (1, 0));
    });
}

#[test]
fn a_device_without_pools_or_virtual_memory_refuses_pools_and_allocates_synchronously() {
    let process = Process::new().simulator_only().env("CUHSIM_WITHOUT_VIRTUAL_MEMORY", "0,1");
    process.env("CUHSIM_WITHOUT_POOLS", "0").run(|| {
        assert_eq!(status_of(PoolHandle::create(0, &PoolOptions::default())), CUH_ERROR_UNSUPPORTED);
        assert_eq!(status_of(PoolHandle::device_default(0)), CUH_ERROR_UNSUPPORTED);

        let context = primary();
        let stream = new_stream(&context);
        let buffer = alloc(&stream, 64);
        assert_eq!(context_of_memory(buffer.address()), context.raw().unwrap());
        let gate = Gate::close(&stream);
        fill_raw(&buffer, 1, &stream);
        drop(buffer);
        give_the_background_a_chance();
        assert_eq!(sim::live("device_memory"), 1);
        gate.open();

        let _pooled = alloc(&new_stream(&second_context()), 64);
        assert_eq!(sim::live("pool_memory"), 1, "the other device has pools");
    });
}
