//! Graphs that other code changes between our calls.

use std::ptr::null;

use cuhandle::raw::{CUgraph, CUgraphNode};
use cuhandle::*;

use crate::bench::*;
use crate::common::*;
use crate::raw::{captured_raw, instantiate_raw};

const COPYING_CALLS: [&str; 3] = ["instantiate", "duplicate", "update"];

/// Has other code begin a capture into `graph`, and ends it through us. Returns what that gave, and the address of
/// buffer 1, which the captured work fills with 2.
fn capture_into(bench: &Bench, graph: &GraphHandle) -> (GraphHandle, u64) {
    let (buffer, stream, raw) = (bench.buffer(1), bench.stream.raw().unwrap(), graph.raw().unwrap());
    cu!(cuStreamBeginCaptureToGraph(stream, raw, null::<()>(), null::<()>(), 0, CAPTURE_GLOBAL));
    buffer.fill(0, 16, 2, &bench.stream).unwrap();
    (bench.stream.end_capture().unwrap(), buffer.address())
}

#[test]
fn a_capture_into_our_graph_ends_in_the_same_handle() {
    isolated(|| {
        let version: i32 = cu_get!(cuDriverGetVersion(_));
        if version < 12030 {
            return skip("CUDA 12.3");
        }
        let bench = Bench::new();
        let (graph, _, built) = bench.filling(0, 1);
        let (ended, captured) = capture_into(&bench, &graph);
        assert_eq!(ended, graph);
        drop(graph);
        assert_eq!((bench.alive(), node_count(&ended)), (vec![0, 1], 2));

        let exec = bench.instantiate(&{ ended });
        assert_eq!(bench.alive(), [0, 1]);
        bench.run(&exec);
        assert_eq!([built, captured].map(|address| bench.byte_at(address)), [1, 2]);
        drop(exec);
        assert_eq!(bench.alive(), NONE);
    });
}

/// Adds a copy of `child`, and keeps no handle to its node.
fn add_child(parent: &GraphHandle, child: &GraphHandle) -> CUgraphNode {
    parent.add(&[], &NodeWork::child_graph(child).unwrap()).unwrap().raw().unwrap()
}

#[test]
fn copies_leave_alone_a_child_graph_that_other_code_removed() {
    isolated(|| {
        let bench = Bench::new();
        for (is_nested, call) in [false, true].into_iter().flat_map(|is| COPYING_CALLS.map(|call| (is, call)))
        {
            println!("{call}, nested: {is_nested}");
            let (graph, _, address) = bench.filling(0, 1);
            let parent = match is_nested {
                true => {
                    let node = graph.add(&[], &NodeWork::child_graph(&bench.filling(1, 1).0).unwrap());
                    node.unwrap().child_graph().unwrap()
                }
                false => graph.clone(),
            };
            let earlier = bench.instantiate(&graph);
            let removed = add_child(&parent, &bench.filling(2, 1).0);
            cu!(cuGraphDestroyNode(removed));

            let exec = match call {
                "instantiate" => bench.instantiate(&graph),
                "duplicate" => bench.instantiate(&graph.duplicate().unwrap()),
                _ => earlier.update(&graph).map(|()| earlier.clone()).unwrap(),
            };
            assert_eq!(bench.alive(), if is_nested { vec![0, 1] } else { vec![0] });
            bench.run(&exec);
            assert_eq!(bench.byte_at(address), 1);
            drop((graph, parent, earlier, exec));
            assert_eq!(bench.alive(), NONE);
        }
    });
}

#[test]
fn a_graph_may_be_released_after_other_code_removed_its_child() {
    isolated(|| {
        let bench = Bench::new();
        let graph = bench.graph();
        let removed = add_child(&graph, &bench.filling(0, 1).0);
        cu!(cuGraphDestroyNode(removed));
        drop(graph);
        assert_eq!(bench.alive(), NONE);
    });
}

#[test]
fn an_update_through_a_new_borrow_replaces_only_its_own_nodes_work() {
    isolated(|| {
        let bench = Bench::new();
        let raw: CUgraph = captured_raw(&bench, 0);
        // SAFETY: it is destroyed only below.
        let borrow = || unsafe { GraphHandle::borrow(&bench.context, raw, None) }.unwrap();
        borrow().add(&[], &fill(&bench.buffer(1), 1)).unwrap();
        let nodes: Vec<_> = borrow().nodes().unwrap().iter().map(|node| node.raw().unwrap()).collect();
        // SAFETY: it is given up here.
        let exec = unsafe { GraphExecHandle::adopt(&bench.context, instantiate_raw(&bench, raw)) }.unwrap();
        let update = |node: CUgraphNode, number: u32| {
            let buffer = bench.buffer(number);
            exec.update_node(&borrow().borrow_node(node).unwrap(), &fill(&buffer, number as u8)).unwrap();
            buffer.address()
        };

        let mut earlier = update(nodes[0], 2);
        for number in 3..9 {
            let latest = update(nodes[number as usize % 2], number);
            assert_eq!(bench.alive(), [0, 1, number - 1, number]);
            bench.run(&exec);
            assert_eq!([earlier, latest].map(|at| u32::from(bench.byte_at(at))), [number - 1, number]);
            earlier = latest;
        }
        cu!(cuGraphDestroy(raw));
    });
}
