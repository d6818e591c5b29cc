//! Pools with a heap in front.

use crate::support::*;

#[track_caller]
fn from(pool: &PoolHandle, stream: &StreamHandle, size: usize) -> DevicePtrHandle {
    DevicePtrHandle::alloc_from_pool(pool, stream, size).unwrap()
}

#[test]
fn a_pool_is_cached_only_by_option_and_its_memory_stays_its_own() {
    with_heap(|| {
        let [stream] = streams();
        let pools = [(false, false), (true, false), (true, true)].map(|(cached, pinned)| {
            pool_with(|options| (options.cached, options.pinned_host) = (cached, pinned))
        });
        let in_use = || {
            settle();
            pools.each_ref().map(|pool| pool_bytes_in_use(pool.raw()) as usize)
        };
        let addresses = pools.each_ref().map(|pool| from(pool, &stream, MIB).address());
        assert_eq!(in_use(), [0, MIB, MIB]);
        assert!(!addresses[1..].contains(&alloc(&stream, MIB).address()));

        let (device, pinned) = (from(&pools[1], &stream, MIB), from(&pools[2], &stream, MIB));
        assert_eq!([device.address(), pinned.address()], addresses[1..]);
        pinned.fill(0, MIB, 3, &stream).unwrap();
        stream.synchronize().unwrap();
        // SAFETY: the buffer is alive, in host memory, and has no work pending.
        assert_eq!(unsafe { *(pinned.address() as *const u8) }, 3);

        drop((device, pinned));
        pools[2].trim(0).unwrap();
        assert_eq!(in_use(), [0, MIB, 0]);
    });
}

#[test]
fn a_trim_and_a_release_each_give_its_memory_back_to_the_system() {
    with_heap(|| {
        for way in [Way::Created, Way::Borrowed, Way::Legacy, Way::PerThread] {
            let (user, pool, meter) = (User::new(way), cached_pool(), Meter::start());
            // SAFETY: the user outlives it.
            let stream = unsafe { StreamHandle::borrow(user.raw, None) }.unwrap();
            let use_it = |pool| (touch(from(pool, &stream, 256 * MIB).address(), 1, user.raw), settle());
            use_it(&pool);
            meter.assert_about(256 * MIB, way);
            eventually("the trim took effect", || (pool.trim(0).unwrap(), meter.taken() <= SLACK).1);
            use_it(&pool);
            drop(pool);
            settle();
            meter.assert_about(0, way);
        }
    });
}

#[test]
fn a_full_pool_takes_its_memory_back_from_every_stream_and_waits_for_what_is_in_use() {
    with_heap(|| {
        let pool = pool_with(|options| (options.cached, options.max_size) = (true, 64 * MIB));
        let streams = streams::<3>();
        streams.iter().cycle().take(6).for_each(|stream| drop(from(&pool, stream, 48 * MIB)));

        let [home, user, next] = &streams;
        let buffer = from(&pool, home, 48 * MIB);
        home.synchronize().unwrap();
        let gate = Gate::close(user);
        buffer.fill(0, MIB, 1, user).unwrap();
        drop(buffer);
        assert_waits_for(gate, || from(&pool, next, 48 * MIB));
    });
}

#[test]
fn a_buffer_never_spans_two_segments() {
    with_heap(|| {
        let ([stream], pool) = (streams(), cached_pool());
        // The small buffers keep the first and the last segment from going back to the pool.
        drop([(); 2].map(|()| from(&pool, &stream, 2 * MIB)));
        let mut parts = Vec::from_iter((0..8).map(|_| from(&pool, &stream, MIB / 2)));
        parts.sort_by_key(DevicePtrHandle::address);
        parts.drain(1..7);
        let buffer = from(&pool, &stream, 3 * MIB);
        let (mut start, mut size) = (0u64, 0usize);
        cu!(cuMemGetAddressRange_v2(&mut start, &mut size, buffer.address()));
        assert!(buffer.address() + buffer.size() as u64 <= start + size as u64);
    });
}
