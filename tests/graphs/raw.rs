//! Graphs and executables that other code makes, copies and launches.

use std::ptr::{null, null_mut};

use cuhandle::raw::{CUgraph, CUgraphExec, CUgraphNode};
use cuhandle::*;

use crate::bench::*;
use crate::common::*;

pub fn instantiate_raw(bench: &Bench, graph: CUgraph) -> CUgraphExec {
    with_current(&bench.context, || cu_get!(cuGraphInstantiateWithFlags(_, graph, 0)))
}

/// A capture that other code begins and ends, of a fill through us.
pub fn captured_raw(bench: &Bench, number: u32) -> CUgraph {
    let (buffer, stream) = (bench.buffer(number), bench.stream.raw().unwrap());
    cu!(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    buffer.fill(0, 16, 1, &bench.stream).unwrap();
    cu_get!(cuStreamEndCapture(stream, _))
}

#[test]
fn raw_copies_hold_what_the_graph_held_when_they_were_made() {
    isolated(|| {
        let bench = Bench::new();
        let (graph, node, _) = bench.filling(0, 1);
        let child = graph.add(&[], &NodeWork::child_graph(&bench.filling(1, 1).0).unwrap()).unwrap();
        let raw = graph.raw().unwrap();
        drop(bench.instantiate(&graph));
        let clone: CUgraph = cu_get!(cuGraphClone(_, raw));
        node.update(&fill(&bench.buffer(2), 2)).and(child.remove()).unwrap();
        let exec = instantiate_raw(&bench, raw);
        drop((graph, node, child));
        assert_eq!(bench.alive(), [0, 1, 2]);
        cu!(cuGraphDestroy(clone));
        assert_eq!(bench.alive(), [2]);
        cu!(cuGraphExecDestroy(exec));
        assert_eq!(bench.alive(), NONE);
    });
}

#[test]
fn a_raw_launch_of_our_executable_holds_like_ours() {
    isolated(|| {
        let bench = Bench::new();
        let (graph, node, _) = bench.filling(0, 1);
        let (exec, next) = (bench.instantiate(&graph), bench.buffer(1));
        node.update(&fill(&bench.buffer(2), 1)).unwrap();
        let gate = Gate::close(&bench.stream);
        let launch = || cu!(cuGraphLaunch(exec.raw().unwrap(), bench.stream.raw().unwrap()));
        launch();
        exec.update_node(&node, &fill(&{ next }, 2)).unwrap();
        launch();
        drop((exec, graph, node));
        assert_eq!(bench.alive_meanwhile(), [0, 1]);
        gate.open();
        assert_eq!(bench.alive(), NONE);
    });
}

#[test]
fn a_flush_waits_for_the_driver_to_let_go_after_a_launch() {
    isolated(|| {
        let bench = Bench::new();
        let launch_and_destroy = |exec: CUgraphExec| {
            cu!(cuGraphLaunch(exec, bench.stream.raw().unwrap()));
            bench.stream.synchronize().unwrap();
            cu!(cuGraphExecDestroy(exec));
        };
        for _ in 0..20 {
            let (graph, _, _) = bench.filling(0, 1);
            launch_and_destroy(instantiate_raw(&bench, graph.raw().unwrap()));
            drop(graph);
            assert_eq!(bench.alive(), NONE);

            // SAFETY: it is given up here.
            let graph = unsafe { GraphHandle::adopt(&bench.context, captured_raw(&bench, 0)) }.unwrap();
            bench.run(&bench.instantiate(&{ graph }));
            assert_eq!(bench.alive(), NONE);

            let graph = captured_raw(&bench, 0);
            // SAFETY: as above.
            let exec =
                unsafe { GraphExecHandle::adopt(&bench.context, instantiate_raw(&bench, graph)) }.unwrap();
            cu!(cuGraphDestroy(graph));
            bench.run(&{ exec });
            assert_eq!(bench.alive(), NONE);
        }
    });
}

#[test]
fn a_borrowed_graph_keeps_what_was_added_and_is_not_destroyed() {
    isolated(|| {
        let bench = Bench::new();
        let raw: CUgraph = cu_get!(cuGraphCreate(_, 0));
        let first: CUgraphNode = cu_get!(cuGraphAddEmptyNode(_, raw, null::<()>(), 0));
        // SAFETY: it is destroyed only below.
        let borrow = |keep_alive| unsafe { GraphHandle::borrow(&bench.context, raw, keep_alive) }.unwrap();
        let keep_alive: AnyHandle = bench.buffer(1).into();
        let graph = borrow(Some(&keep_alive));
        assert_eq!(borrow(None), graph);
        let node = graph.borrow_node(first).unwrap();
        assert_eq!((node.raw().unwrap(), graph.nodes().unwrap()), (first, vec![node.clone()]));
        graph.add(&[&node], &fill(&bench.buffer(0), 1)).unwrap();
        drop((keep_alive, graph));
        assert_eq!(bench.alive(), [0, 1]);
        drop(node);
        assert_eq!(bench.alive(), [0]);
        let count: usize = cu_get!(cuGraphGetNodes(raw, null_mut::<()>(), _));
        assert_eq!(count, 2);
        cu!(cuGraphDestroy(raw));
        assert_eq!(bench.alive(), NONE);
    });
}

#[test]
fn known_raw_values_give_the_known_handles() {
    isolated(|| {
        let bench = Bench::new();
        let (graph, _, _) = bench.filling(0, 1);
        let node = graph.add(&[], &NodeWork::child_graph(&bench.graph()).unwrap()).unwrap();
        let (child, exec, context) = (node.child_graph().unwrap(), bench.instantiate(&graph), &bench.context);
        // SAFETY: their handles keep them alive, and are the only ones to destroy them.
        unsafe {
            assert_eq!(GraphHandle::adopt(context, graph.raw().unwrap()).unwrap(), graph);
            assert_eq!(GraphHandle::borrow(context, child.raw().unwrap(), None).unwrap(), child);
            assert_fails(
                GraphHandle::adopt(context, child.raw().unwrap()),
                Status::INVALID_ARGUMENT,
                "child",
            );
            assert_eq!(GraphExecHandle::adopt(context, exec.raw().unwrap()).unwrap(), exec);
        }
        assert_fails(child.borrow_node(node.raw().unwrap()), Status::INVALID_ARGUMENT, "no such node");
    });
}

#[test]
fn a_borrowed_executable_launches_but_is_updated_only_once_adopted() {
    isolated(|| {
        let bench = Bench::new();
        let (graph, node, _) = bench.filling(0, 1);
        let (raw, keep_alive, next) =
            (instantiate_raw(&bench, graph.raw().unwrap()), bench.buffer(1), bench.buffer(2));
        // SAFETY: it lives until the adoption below.
        let exec =
            unsafe { GraphExecHandle::borrow(&bench.context, raw, Some(keep_alive.as_ref())) }.unwrap();
        assert_fails(exec.update(&graph), Status::INVALID_ARGUMENT, "adopt it");
        assert_fails(exec.update_node(&node, &fill(&next, 2)), Status::INVALID_ARGUMENT, "adopt it");
        let gate = Gate::close(&bench.stream);
        exec.launch(&bench.stream).unwrap();
        drop((exec, keep_alive));
        assert_eq!(bench.alive_meanwhile(), [0, 1, 2]);
        gate.open();
        assert_eq!(bench.alive(), [0, 2]);

        // SAFETY: it is given up here.
        let exec = unsafe { GraphExecHandle::adopt(&bench.context, raw) }.unwrap();
        exec.update_node(&node, &fill(&next, 2)).unwrap();
        bench.run(&exec);
        assert_eq!(bench.byte_at(next.address()), 2);
    });
}

#[test]
fn other_code_may_remove_a_child_graph_that_has_no_handle() {
    isolated(|| {
        let bench = Bench::new();
        let (graph, _, address) = bench.filling(0, 1);
        let child = NodeWork::child_graph(&bench.filling(1, 1).0).unwrap();
        let raw = graph.add(&[], &{ child }).unwrap().raw().unwrap();
        cu!(cuGraphDestroyNode(raw));
        bench.run(&bench.instantiate(&graph));
        assert_eq!((bench.byte_at(address), bench.alive()), (1, vec![0]));
    });
}

#[test]
fn updates_through_a_graph_that_is_borrowed_each_time_do_not_accumulate() {
    isolated(|| {
        let bench = Bench::new();
        let raw = captured_raw(&bench, 0);
        // SAFETY: it is given up here.
        let exec = unsafe { GraphExecHandle::adopt(&bench.context, instantiate_raw(&bench, raw)) }.unwrap();
        for number in 1..4 {
            // SAFETY: it is destroyed only below.
            let node =
                unsafe { GraphHandle::borrow(&bench.context, raw, None) }.unwrap().nodes().unwrap().remove(0);
            exec.update_node(&{ node }, &fill(&bench.buffer(number), 1)).unwrap();
            assert_eq!(bench.alive(), [0, number]);
        }
        cu!(cuGraphDestroy(raw));
    });
}
