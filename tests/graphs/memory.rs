//! Allocation and free nodes.

use cuhandle::*;

use crate::bench::*;
use crate::common::{self, *};

const AUTO_FREE_ON_LAUNCH: u32 = 1;

/// A graph that allocates 16 bytes and fills them with 7, its two nodes, and the buffer.
fn allocating(bench: &Bench) -> (GraphHandle, [GraphNodeHandle; 2], DevicePtrHandle) {
    let graph = bench.graph();
    // SAFETY: each test uses the buffer only while it has memory.
    let (allocation, buffer) = unsafe { graph.add_allocation(&[], 16) }.unwrap();
    let filled = graph.add(&[&allocation], &fill(&buffer, 7)).unwrap();
    (graph, [allocation, filled], buffer)
}

/// Asks by freeing: the driver refuses what is not allocated.
fn assert_freed(bench: &Bench, address: u64) {
    common::flush();
    bench.context.synchronize().unwrap();
    if is_simulator() {
        assert_eq!(sim::live("pool_memory"), bench.alive().len() as u64);
    } else {
        assert_eq!(try_cu!(cuMemFreeAsync(address, bench.stream.raw().unwrap())), 1);
    }
}

#[test]
fn scratch_memory_lives_within_each_launch() {
    both_ways(|bench| {
        let ((graph, [allocation, filled], scratch), result) = (allocating(bench), bench.buffer(0));
        let copied = graph.add(&[&filled], &NodeWork::copy(&result, 0, &scratch, 0, 16).unwrap()).unwrap();
        graph.add_free(&[&copied], &allocation).unwrap();
        assert_fails(graph.add_free(&[], &copied), Status::INVALID_ARGUMENT, "not an allocation");
        assert_fails(graph.duplicate(), Status::from_code(801), "cuGraphClone");
        assert_fails(copied.remove(), Status::from_code(801), "cuGraphDestroyNode");

        let (exec, address) = (bench.instantiate(&graph), scratch.address());
        drop((graph, allocation, filled, copied, scratch));
        bench.run(&exec);
        bench.run(&exec);
        assert_eq!(bench.byte_at(result.address()), 7);
        drop(exec);
        assert_freed(bench, address);
    });
}

#[test]
fn what_a_launch_leaves_allocated_goes_with_its_buffer() {
    both_ways(|bench| {
        for (flags, launches) in [(0, 0), (0, 1), (AUTO_FREE_ON_LAUNCH, 3)] {
            let (graph, _, buffer) = allocating(bench);
            let (exec, address) = (graph.instantiate(flags).unwrap(), buffer.address());
            (0..launches).for_each(|_| bench.run(&exec));
            drop((graph, exec));
            common::flush();
            if launches > 0 {
                assert_eq!(bench.byte_at(address), 7);
            }
            drop(buffer);
            assert_freed(bench, address);
        }
    });
}

#[test]
fn another_graph_can_free_it() {
    both_ways(|bench| {
        let (graph, [allocation, _], buffer) = allocating(bench);
        let freeing = bench.graph();
        freeing.add_free(&[], &allocation).unwrap();
        let execs = [&graph, &freeing].map(|graph| bench.instantiate(graph));
        execs.iter().cycle().take(4).for_each(|exec| bench.run(exec));
        let address = buffer.address();
        drop((graph, allocation, buffer, freeing, execs));
        assert_freed(bench, address);
    });
}

#[test]
fn trimming_returns_what_the_driver_keeps_for_allocation_nodes() {
    const RESERVED: i32 = 2;
    let reserved = || -> u64 { cu_get!(cuDeviceGetGraphMemAttribute(0, RESERVED, _)) };
    isolated(|| {
        let (graph, stream) = (GraphHandle::create(&primary()).unwrap(), new_stream(&primary()));
        // SAFETY: the buffer is not used.
        let (allocation, _) = unsafe { graph.add_allocation(&[], 64 << 20) }.unwrap();
        graph.add_free(&[&allocation], &allocation).unwrap();
        graph.instantiate(0).unwrap().launch(&stream).unwrap();
        stream.synchronize().unwrap();
        common::flush();
        assert!(reserved() >= 64 << 20);
        cache::trim(0).unwrap();
        assert_eq!(reserved(), 0);
    });
}
