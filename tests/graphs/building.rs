//! Every type of node does its work, in the order given.

use std::sync::{Arc, Mutex};

use cuhandle::*;

use crate::bench::*;
use crate::common::*;

#[test]
fn every_type_of_node_runs_after_its_inputs_were_released() {
    both_ways(|bench| {
        let (graph, values) = (bench.graph(), bench.buffer(0));
        let result = DevicePtrHandle::alloc_pinned(&bench.context, None, 16).unwrap();
        let done = EventHandle::create(&bench.context, EventFlags::DISABLE_TIMING).unwrap();
        let (seen, address) = (Arc::new(Mutex::new(Vec::new())), result.address());
        let seen_by_node = seen.clone();
        // SAFETY: it is pinned memory that the graph holds, and the copy comes first.
        let look = move || seen_by_node.lock().unwrap().push(unsafe { *(address as *const u32) });

        let filled = graph.add(&[], &fill(&values, 1)).unwrap();
        let added =
            with_add_one(&kernels::kernel(c"add_one"), &values, |work| graph.add(&[&filled], work)).unwrap();
        let joined = graph.add(&[&filled, &added], &NodeWork::empty()).unwrap();
        let copied = graph.add(&[&joined], &NodeWork::copy(&result, 0, &values, 0, 16).unwrap()).unwrap();
        let looked = graph.add(&[&copied], &NodeWork::host_function(look).unwrap()).unwrap();
        let recorded = graph.add(&[&looked], &NodeWork::record_event(&done).unwrap()).unwrap();
        let nodes = [filled, added, joined, copied, looked, recorded];
        assert_eq!(nodes.each_ref().map(|node| node.node_type().unwrap()), [2, 0, 5, 1, 3, 7]);
        assert_eq!(graph.nodes().unwrap(), nodes);

        let exec = bench.instantiate(&graph);
        drop((graph, nodes, values, result));
        assert_eq!(bench.alive(), [0]);
        exec.launch(&bench.stream).unwrap();
        exec.launch(&bench.stream).unwrap();
        done.synchronize().unwrap();
        assert_eq!(*seen.lock().unwrap(), [0x0101_0102; 2]);
        drop(exec);
        assert_eq!(bench.alive(), NONE);
        assert_eq!(Arc::strong_count(&seen), 1, "the host function was not dropped");
    });
}

#[test]
fn a_wait_node_waits_for_the_event_that_it_was_last_given() {
    isolated(|| {
        let bench = Bench::new();
        let (graph, filled, address) = bench.filling(0, 7);
        let [never, pending] =
            [(); 2].map(|()| EventHandle::create(&bench.context, EventFlags::empty()).unwrap());
        let wait = graph.add(&[], &NodeWork::wait_event(&never).unwrap()).unwrap();
        filled.add_dependency(&wait).unwrap();
        let earlier = bench.instantiate(&graph);
        earlier.update_node(&wait, &NodeWork::wait_event(&pending).unwrap()).unwrap();
        wait.update(&NodeWork::wait_event(&pending).unwrap()).unwrap();

        for exec in [earlier, bench.instantiate(&graph)] {
            let other = new_stream(&bench.context);
            let gate = Gate::close(&other);
            pending.record(&other).unwrap();
            exec.launch(&bench.stream).unwrap();
            drop(exec);
            assert_eq!(bench.alive_meanwhile(), [0]);
            assert!(!bench.stream.query().unwrap());
            gate.open();
            assert_eq!(bench.byte_at(address), 7);
        }
    });
}

#[test]
fn dependencies_decide_the_order_and_a_removed_node_does_nothing() {
    both_ways(|bench| {
        let (graph, buffer) = (bench.graph(), bench.buffer(0));
        let outcome = || {
            bench.run(&bench.instantiate(&graph));
            bench.byte_at(buffer.address())
        };
        let one = graph.add(&[], &fill(&buffer, 1)).unwrap();
        let two = graph.add(&[&one], &fill(&buffer, 2)).unwrap();
        assert_eq!(outcome(), 2);
        two.remove_dependency(&one).unwrap();
        one.add_dependency(&two).unwrap();
        assert_eq!(outcome(), 1);
        one.remove().unwrap();
        assert_eq!(outcome(), 2);
        assert_eq!(graph.nodes().unwrap(), [two]);
    });
}

#[test]
fn building_works_in_any_context_and_spoils_no_capture() {
    isolated(|| {
        let (bench, other) = (Bench::new(), second_context());
        let (buffer, kernel, captured) =
            (bench.buffer(0), kernels::kernel(c"add_one"), new_stream(&bench.context));
        let build = || {
            let graph = bench.graph();
            let node = with_add_one(&kernel, &buffer, |work| graph.add(&[], work)).unwrap();
            let exec = graph.instantiate(0).unwrap();
            exec.raw().unwrap();
            with_add_one(&kernel, &buffer, |work| node.update(work).and(exec.update_node(&node, work)))
                .unwrap();
            exec.update(&graph.duplicate().unwrap()).unwrap();
            exec.launch(&bench.stream).unwrap();
        };
        build();
        assert!(current_context().is_null());
        with_current(&other, build);
        during_raw_capture(captured.raw().unwrap(), CAPTURE_GLOBAL, build);
        assert_eq!(capture_mode(), CAPTURE_GLOBAL);
        assert_eq!(bench.byte_at(buffer.address()), 3);
    });
}

#[test]
fn threads_may_share_a_graph_and_an_executable() {
    isolated(|| {
        let bench = Bench::new();
        let (graph, shared, _) = bench.filling(0, 1);
        let exec = bench.instantiate(&graph);
        let work = || {
            let stream = new_stream(&bench.context);
            for round in 0..200 {
                let buffer = bench.buffer(0);
                let node = graph.add(&[&shared], &fill(&buffer, round)).unwrap();
                exec.update_node(&shared, &fill(&buffer, round)).unwrap();
                exec.launch(&stream).unwrap();
                drop((graph.duplicate().unwrap(), graph.instantiate(0).unwrap()));
                node.remove().unwrap();
            }
        };
        std::thread::scope(|scope| _ = [(); 4].map(|()| scope.spawn(work)));
        assert_eq!(node_count(&graph), 1);
        drop((graph, shared, exec));
        assert_eq!(bench.alive(), NONE);
    });
}
