//! The driver gives a graph the address of one that has gone, to which a handle may remain.

use std::time::Duration;

use cuhandle::raw::CUgraph;
use cuhandle::*;

use crate::bench::*;
use crate::captures::captured;
use crate::common::{self, *};
use crate::raw::captured_raw;

fn removed_child(bench: &Bench) -> GraphHandle {
    let node = bench.graph().add(&[], &NodeWork::child_graph(&bench.graph()).unwrap()).unwrap();
    let child = node.child_graph().unwrap();
    common::flush();
    node.remove().unwrap();
    child
}

fn lost_graph(bench: &Bench) -> GraphHandle {
    let graph = bench.graph();
    bench.stream.begin_capture_into(&graph, &[], CaptureMode::Relaxed).unwrap();
    assert_ne!(try_cu!(cuStreamQuery(bench.stream.raw().unwrap())), 0);
    bench.stream.end_capture().unwrap_err();
    graph
}

/// Runs `body` right after each way in which a graph can go before its handle.
fn after_a_graph_has_gone(body: impl Fn(&Bench)) {
    isolated(|| {
        log::collect();
        let bench = Bench::new();
        for outlive_a_graph in [removed_child, lost_graph] {
            let _outlived = outlive_a_graph(&bench);
            body(&bench);
            assert_eq!(bench.alive(), NONE);
        }
        assert_eq!(log::expect("that graph is leaked").len(), 1);
    });
}

#[test]
fn a_cancelled_capture_lets_go() {
    after_a_graph_has_gone(|bench| {
        let (buffer, _capture) = (bench.buffer(0), bench.stream.capture(CaptureMode::Relaxed, None).unwrap());
        buffer.fill(0, 16, 1, &bench.stream).unwrap();
    });
}

#[test]
fn an_ended_capture_has_a_graph_of_its_own() {
    after_a_graph_has_gone(|bench| assert_eq!(captured(bench, 0).nodes().unwrap().len(), 1));
}

#[test]
fn an_adopted_graph_has_a_handle_of_its_own() {
    after_a_graph_has_gone(|bench| {
        let raw: CUgraph = captured_raw(bench, 0);
        // SAFETY: it is given up here.
        let graph = unsafe { GraphHandle::adopt(&bench.context, raw) }.unwrap();
        assert_eq!(graph.nodes().unwrap().len(), 1);
    });
}

#[test]
fn a_late_handle_to_a_removed_child_does_not_displace_the_next_graph() {
    simulated(|| {
        let child = GraphHandle::create(&primary()).unwrap();
        // More threads than cores, so that one is held up between finding its child and making the handle.
        let round = || {
            let parent = GraphHandle::create(&primary()).unwrap();
            let node = parent.add(&[], &NodeWork::child_graph(&child).unwrap()).unwrap();
            let next = std::thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| while node.child_graph().is_ok() {});
                }
                std::thread::sleep(Duration::from_micros(200));
                node.remove().unwrap();
                GraphHandle::create(&primary()).unwrap()
            });
            // SAFETY: `next` outlives the borrowing.
            assert_eq!(unsafe { GraphHandle::borrow(&primary(), next.raw().unwrap(), None) }.unwrap(), next);
        };
        (0..300).for_each(|_| round());
    });
}
