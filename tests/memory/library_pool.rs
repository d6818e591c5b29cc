//! The library's pool answers for the heap.

use crate::support::*;

#[test]
fn its_attributes_and_its_trim_cover_the_heap() {
    with_heap(|| {
        let ([stream], pool, meter) = (streams(), PoolHandle::library(0).unwrap(), Meter::start());
        let read = |attribute| pool.attribute(attribute).unwrap() as usize;
        let highs = [PoolAttribute::RESERVED_MEM_HIGH, PoolAttribute::USED_MEM_HIGH];
        let buffer = alloc(&stream, 512 * MIB);
        meter.assert_about(read(PoolAttribute::RESERVED_MEM_CURRENT), "reserved");
        assert_eq!(read(PoolAttribute::USED_MEM_CURRENT), 512 * MIB);
        drop(buffer);
        for keep in [256 * MIB, 0] {
            eventually("the trim took effect", || {
                (pool.trim(keep).unwrap(), meter.taken() <= keep + SLACK).1
            });
            meter.assert_about(keep, keep);
        }
        assert_eq!([PoolAttribute::RESERVED_MEM_CURRENT, PoolAttribute::USED_MEM_CURRENT].map(read), [0, 0]);
        assert!(highs.map(read).iter().all(|high| *high >= 512 * MIB));
        highs.into_iter().for_each(|high| pool.set_attribute(high, 0).unwrap());
        assert_eq!(highs.map(read), [0, 0]);
    });
}

#[test]
fn its_peer_access_covers_present_and_future_buffers() {
    const ACCESS_FLAGS: i32 = 16;
    on_simulator(|| {
        let ([stream], pool) = (streams(), PoolHandle::library(0).unwrap());
        let mut buffers = vec![alloc(&stream, 64 * MIB)];
        for (access, flags) in [(Access::ReadWrite, 3u32), (Access::None, 0)] {
            pool.set_access(1, access).unwrap();
            assert_eq!(pool.access(1).unwrap(), access);
            buffers.push(alloc(&stream, 64 * MIB));
            for last in buffers.iter().map(|buffer| buffer.address() + buffer.size() as u64 - 1) {
                let ask = || -> u32 { cu_get!(cuPointerGetAttribute(_, ACCESS_FLAGS, last)) };
                assert_eq!(
                    [second_context(), primary()].map(|context| with_current(&context, ask)),
                    [flags, 3]
                );
            }
        }
    });
}

#[test]
fn once_its_raw_value_is_taken_later_memory_comes_from_it() {
    const POOL_OF_MEMORY: i32 = 17;
    alone(reusing(), || {
        let [stream] = streams();
        let pool_of = |buffer: &DevicePtrHandle| -> CUmemoryPool {
            cu_get!(cuPointerGetAttribute(_, POOL_OF_MEMORY, buffer.address()))
        };
        let earlier = alloc(&stream, MIB);
        drop(alloc(&stream, MIB));
        let raw = PoolHandle::library(0).unwrap().raw();
        assert_eq!(pool_bytes_in_use(raw), 0);
        let later = alloc(&stream, MIB);
        assert_eq!((pool_of(&later), pool_bytes_in_use(raw)), (raw, MIB as u64));
        drop((earlier, later));
        give_all_back();
        assert_eq!((pool_bytes_in_use(raw), memory_statistics(0).unwrap().reserved), (0, 0));
    });
}
