//! Updates change later launches, and let go of the old work's handles when no launch has them.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, AtomicU32, Ordering::Relaxed};

use cuhandle::*;

use crate::bench::*;
use crate::common::{self, *};

#[test]
fn every_type_of_work_can_be_replaced_in_a_graph_and_in_an_executable() {
    both_ways(|bench| {
        let (kernel, calls) = (kernels::kernel(c"add_one"), Arc::new(AtomicU32::new(0)));
        // Gives `take` the work of each node of a chain in turn, and returns what the chain ends in.
        let chain = |number: u32, take: &mut dyn FnMut(usize, &NodeWork<'_>)| {
            let (first, second, calls) = (bench.buffer(number), bench.buffer(number + 1), calls.clone());
            let event = EventHandle::create(&bench.context, EventFlags::empty()).unwrap();
            take(0, &fill(&first, 10 * number as u8));
            with_add_one(&kernel, &first, |work| take(1, work));
            take(2, &NodeWork::copy(&second, 0, &first, 0, 16).unwrap());
            take(3, &NodeWork::host_function(move || calls.store(number, Relaxed)).unwrap());
            take(4, &NodeWork::record_event(&event).unwrap());
            (second.address(), event)
        };
        let outcome = |exec: &GraphExecHandle, (address, event): (u64, EventHandle)| {
            let gate = Gate::close(&bench.stream);
            exec.launch(&bench.stream).unwrap();
            assert!(!event.query().unwrap());
            gate.open();
            (bench.byte_at(address), calls.load(Relaxed))
        };

        let (graph, mut nodes) = (bench.graph(), Vec::new());
        chain(0, &mut |_, work| nodes.push(graph.add(nodes.last().as_slice(), work).unwrap()));
        let exec = bench.instantiate(&graph);
        let in_graph = chain(2, &mut |index, work| nodes[index].update(work).unwrap());
        assert_eq!(bench.alive(), [0, 1, 2, 3]);
        let in_exec = chain(4, &mut |index, work| exec.update_node(&nodes[index], work).unwrap());
        assert_eq!(bench.alive(), [2, 3, 4, 5]);
        assert_eq!(outcome(&exec, in_exec), (41, 4));
        exec.update(&graph).unwrap();
        assert_eq!(bench.alive(), [2, 3]);
        assert_eq!(outcome(&exec, in_graph), (21, 2));
    });
}

#[test]
fn a_launch_keeps_the_work_that_it_was_queued_with() {
    both_ways(|bench| {
        let (graph, node, _) = bench.filling(0, 1);
        let other = graph.add(&[], &fill(&bench.buffer(1), 1)).unwrap();
        let (exec, kept) = (bench.instantiate(&graph), bench.buffer(2));
        [&node, &other].iter().for_each(|node| node.update(&fill(&kept, 1)).unwrap());
        let (never_launched, last) = (bench.buffer(3), bench.buffer(4));

        let gate = Gate::close(&bench.stream);
        exec.launch(&bench.stream).unwrap();
        exec.update_node(&node, &fill(&{ never_launched }, 2)).unwrap();
        exec.update_node(&node, &fill(&last, 3)).unwrap();
        // By now the launch belongs to an earlier batch.
        exec.update_node(&other, &fill(&kept, 2)).unwrap();
        // Other code may have launched the version in between.
        let expected: &[u32] = if bench.takes_raw_values() { &[0, 1, 2, 3, 4] } else { &[0, 1, 2, 4] };
        assert_eq!(bench.alive_meanwhile(), expected);
        gate.open();
        assert_eq!(bench.alive(), [2, 4]);
        assert_eq!(bench.byte_at(last.address()), 0);
        bench.run(&exec);
        assert_eq!(bench.byte_at(last.address()), 3);
    });
}

#[test]
fn a_whole_update_takes_the_other_graphs_handles_and_a_refused_one_changes_nothing() {
    both_ways(|bench| {
        let (graph, node, _) = bench.filling(0, 1);
        let exec = bench.instantiate(&graph);
        node.update(&fill(&bench.buffer(5), 1)).unwrap();
        let (next, _, address) = bench.filling(1, 2);
        next.attach(&[bench.buffer(2).as_ref()]).unwrap();
        exec.update(&{ next }).unwrap();
        assert_eq!(bench.alive(), [1, 2, 5]);

        let (longer, _, _) = bench.filling(3, 3);
        longer.add(&[], &fill(&bench.buffer(4), 3)).unwrap();
        assert_fails(exec.update(&{ longer }), Status::from_code(910), "nodes or their dependencies differ");
        assert_eq!(bench.alive(), [1, 2, 5]);
        bench.run(&exec);
        assert_eq!(bench.byte_at(address), 2);

        exec.set_node_enabled(&node, false).unwrap();
        let last = bench.buffer(6);
        exec.update_node(&node, &fill(&last, 6)).unwrap();
        bench.run(&exec);
        assert_eq!(bench.byte_at(last.address()), 0);
        exec.set_node_enabled(&node, true).unwrap();
        bench.run(&exec);
        assert_eq!(bench.byte_at(last.address()), 6);
    });
}

#[test]
fn after_a_whole_update_a_node_lets_go_only_of_what_is_surely_its_own() {
    isolated(|| {
        let bench = Bench::new();
        let (graph, first, _) = bench.filling(0, 1);
        let second = graph.add(&[&first], &fill(&bench.buffer(1), 1)).unwrap();
        let exec = bench.instantiate(&graph);

        let copy = graph.duplicate().unwrap();
        copy.find_copy_of(&first).unwrap().update(&fill(&bench.buffer(2), 2)).unwrap();
        exec.update(&{ copy }).unwrap();
        exec.update_node(&first, &fill(&bench.buffer(3), 3)).unwrap();
        assert_eq!(bench.alive(), [0, 1, 3]);

        // With the two swapped, the driver may pair either with `first`.
        let swapped = graph.duplicate().unwrap();
        let [first_twin, second_twin] = [&first, &second].map(|node| swapped.find_copy_of(node).unwrap());
        second_twin.remove_dependency(&first_twin).and(first_twin.add_dependency(&second_twin)).unwrap();
        first_twin.update(&fill(&bench.buffer(4), 4)).unwrap();
        let was_updated = exec.update(&swapped).is_ok();
        drop((swapped, first_twin, second_twin));
        exec.update_node(&first, &fill(&bench.buffer(5), 5)).unwrap();
        assert_eq!(bench.alive().contains(&4), was_updated);
        bench.run(&exec);
    });
}

/// Counts the bytes that this process's Rust code has on the heap. The simulator has an allocator of its own.
struct Counting;

static HEAP_BYTES: AtomicIsize = AtomicIsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn ten_thousand_updates_hold_no_more_than_ten() {
    both_ways(|bench| {
        let (graph, node, _) = bench.filling(0, 1);
        let exec = bench.instantiate(&graph);
        let held_after = |updates: u32| {
            for round in 0..updates {
                let work = fill(&bench.buffer(0), round as u8);
                node.update(&work).and(exec.update_node(&node, &work)).unwrap();
                if round % 10 == 0 {
                    bench.run(&exec);
                }
            }
            common::flush();
            let objects = if is_simulator() { sim::live("user_object") } else { 0 };
            ((bench.units_in_use(), live_count(None), objects), HEAP_BYTES.load(Relaxed))
        };
        let ((few, heap_before), (many, heap_after)) = (held_after(10), held_after(10_000));
        assert_eq!((few.0, few), (1, many));
        // Queues and free lists may have grown, but by less than a word for each update.
        assert!(heap_after - heap_before < 80_000, "{heap_before} bytes became {heap_after}");
    });
}
