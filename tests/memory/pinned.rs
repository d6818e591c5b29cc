//! Pinned memory is reused.

use std::collections::HashSet;

use crate::support::*;

fn pinned(stream: &StreamHandle, size: usize) -> DevicePtrHandle {
    DevicePtrHandle::alloc_pinned(&primary(), Some(stream), size).unwrap()
}

fn is_allocated(address: u64) -> bool {
    const MEMORY_TYPE: i32 = 2;
    try_cu!(cuPointerGetAttribute(&mut 0u32, MEMORY_TYPE, address)) == 0
}

#[test]
fn a_loop_is_bounded_while_the_context_is_busy_and_a_flush_frees_its_memory() {
    with_heap(|| {
        let [stream, busy] = streams();
        let gate = Gate::close(&busy);
        let addresses: HashSet<u64> = (0..100).map(|_| pinned(&stream, 8 * MIB).address()).collect();
        assert!(addresses.len() <= 32, "{} buffers, with one alive", addresses.len());
        assert!(addresses.iter().copied().all(is_allocated));
        gate.open();
        flush();
        assert!(!addresses.into_iter().any(is_allocated));
    });
}

#[test]
fn it_is_reused_only_once_its_work_is_done_since_the_host_may_write_at_once() {
    with_heap(|| {
        let [home, other] = streams();
        for user in [&home, &other] {
            let (buffer, gate) = (pinned(&home, MIB), Gate::close(user));
            let address = buffer.address();
            buffer.fill(0, MIB, 1, user).unwrap();
            home.wait_stream(user).unwrap();
            drop(buffer);
            let meanwhile = pinned(&home, MIB);
            assert!(!overlap(&meanwhile, address, MIB));
            gate.open();
            eventually("it was released", || memory_usage(-1).unwrap().awaiting_release == 0);
            assert_eq!(pinned(&home, MIB).address(), address);
            drop(meanwhile);
            flush();
        }
    });
}

#[test]
fn sizes_that_only_grow_do_not_pile_up() {
    on_simulator(|| {
        let [stream] = streams();
        (32..132).for_each(|size| drop(pinned(&stream, size * MIB)));
        assert!(sim::live("host_memory") <= 9, "{} segments", sim::live("host_memory"));
    });
}
