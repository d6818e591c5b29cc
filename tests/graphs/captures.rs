//! Graphs that were captured.

use cuhandle::*;

use crate::bench::*;
use crate::common::*;

/// A graph that fills a new buffer, which only it holds.
pub fn captured(bench: &Bench, number: u32) -> GraphHandle {
    let buffer = bench.buffer(number);
    bench.stream.begin_capture(CaptureMode::Global).unwrap();
    buffer.fill(0, 16, 1, &bench.stream).unwrap();
    bench.exposed(bench.stream.end_capture().unwrap())
}

#[test]
fn one_flush_sees_a_launched_capture_go() {
    both_ways(|bench| {
        for _ in 0..50 {
            bench.run(&bench.instantiate(&captured(bench, 0)));
            assert_eq!(bench.alive(), NONE);
        }
    });
}

#[test]
fn a_captured_graph_can_be_edited_copied_and_embedded() {
    both_ways(|bench| {
        let (graph, buffer) = (captured(bench, 0), bench.buffer(1));
        let copy = graph.duplicate().unwrap();
        let node = copy.find_copy_of(&graph.nodes().unwrap()[0]).unwrap();
        node.update(&fill(&buffer, 5)).unwrap();
        with_add_one(&kernels::kernel(c"add_one"), &buffer, |work| copy.add(&[&node], work)).unwrap();
        let parent = bench.graph();
        parent.add(&[], &NodeWork::child_graph(&copy).unwrap()).unwrap();
        drop((graph, copy, node));
        bench.run(&bench.instantiate(&parent));
        // What a capture used belongs to the whole graph.
        assert_eq!((bench.byte_at(buffer.address()), bench.alive()), (6, vec![0, 1]));
    });
}

#[test]
fn capturing_anew_updates_an_executable() {
    both_ways(|bench| {
        let exec = bench.instantiate(&captured(bench, 0));
        for number in 1..4 {
            bench.run(&exec);
            exec.update(&captured(bench, number)).unwrap();
            assert_eq!(bench.alive(), [number]);
        }
    });
}

#[test]
fn a_report_names_the_graph_or_executable_that_holds_a_buffer() {
    isolated(|| {
        let bench = Bench::new();
        let (built, _, _) = bench.filling(0, 1);
        let (graph, exec) = (captured(&bench, 1), bench.instantiate(&bench.filling(2, 1).0));
        assert_eq!(bench.alive(), [0, 1, 2]);
        let report = report(ReportFormat::Text).unwrap();
        let holder_in = |is_line: &dyn Fn(&str) -> bool| {
            let line = report.lines().find(|line| is_line(line)).unwrap_or_else(|| panic!("{report}"));
            line.split_once("held by ").unwrap_or_else(|| panic!("{report}")).1.to_owned()
        };
        let holder_of = |size: &str| holder_in(&|line| line.contains(size));
        assert_eq!(holder_of("(1024 bytes"), format!("{built:?}"));
        assert_eq!(holder_of("(4096 bytes"), format!("{exec:?}"));
        let hold = holder_of("(2048 bytes") + " ";
        assert_eq!(holder_in(&|line| line.starts_with(&hold)), format!("{graph:?}"));
    });
}
