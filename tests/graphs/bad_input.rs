//! Bad input gets a status that names the cause, and changes nothing.

use cuhandle::*;

use crate::bench::*;

const INVALID_VALUE: Status = Status::from_code(1);

#[test]
fn bad_work_and_bad_dependencies_are_refused() {
    both_ways(|bench| {
        let ((graph, node, address), (_, stranger, _)) = (bench.filling(0, 9), bench.filling(1, 1));
        let (exec, buffer) = (bench.instantiate(&graph), bench.buffer(2));
        let copy = NodeWork::copy(&buffer, 0, &buffer, 16, 16).unwrap();
        for (outcome, text) in [
            (NodeWork::fill(&buffer, 0, 0, 1).map(drop), "0 bytes"),
            (NodeWork::fill(&buffer, 4090, 7, 1).map(drop), "exceed"),
            (NodeWork::copy(&buffer, usize::MAX, &buffer, 0, 2).map(drop), "exceed"),
            (NodeWork::copy(&buffer, 0, &buffer, 8, 16).map(drop), "overlap"),
            // SAFETY: it makes no buffer.
            (unsafe { graph.add_allocation(&[], 0) }.map(drop), "0 bytes"),
            (graph.add(&[&stranger], &copy).map(drop), "another graph"),
            (node.add_dependency(&stranger), "another graph"),
            (node.update(&copy), "not a copy node"),
            (exec.update_node(&node, &copy), "not a copy node"),
            (node.child_graph().map(drop), "not a child-graph node"),
            (graph.find_copy_of(&stranger).map(drop), "no copy"),
        ] {
            assert_fails(outcome, Status::INVALID_ARGUMENT, text);
        }
        assert_fails(graph.add(&[&node, &node], &copy), INVALID_VALUE, "cuGraphAddMemcpyNode");
        assert_fails(node.add_dependency(&node), INVALID_VALUE, "cuGraphAddDependencies");
        let later = graph.add(&[], &fill(&buffer, 1)).unwrap();
        assert_fails(exec.update_node(&later, &fill(&buffer, 1)), INVALID_VALUE, "cuGraphExec");
        node.add_dependency(&later).and(later.add_dependency(&node)).unwrap();
        assert_fails(graph.instantiate(0), INVALID_VALUE, "cuGraphInstantiate");
        later.remove().unwrap();

        bench.stream.begin_capture(CaptureMode::Global).unwrap();
        assert_fails(exec.launch(&bench.stream), Status::CAPTURING, "into a capture");
        bench.stream.end_capture().unwrap();
        drop((copy, buffer, stranger));
        bench.run(&exec);
        assert_eq!((bench.alive(), bench.byte_at(address), node_count(&graph)), (vec![0], 9, 1));
    });
}

#[test]
fn nothing_can_hold_what_holds_it() {
    both_ways(|bench| {
        let ((graph, node, _), holder, buffer) = (bench.filling(0, 1), bench.graph(), bench.buffer(1));
        let exec = bench.instantiate(&graph);
        holder.attach(&[graph.as_ref()]).and(graph.attach(&[exec.as_ref()])).unwrap();
        for outcome in [
            graph.attach(&[buffer.as_ref(), graph.as_ref()]),
            graph.attach(&[node.as_ref()]),
            node.attach(&[holder.as_ref()]),
            node.update(&fill(&buffer, 1).using(&[node.as_ref()])),
            graph.add(&[], &NodeWork::child_graph(&holder).unwrap()).map(drop),
            exec.update(&graph),
            exec.update_node(&node, &fill(&buffer, 1).using(&[holder.as_ref()])),
        ] {
            assert_fails(outcome, Status::INVALID_ARGUMENT, "which holds it");
        }
        drop(buffer);
        assert_eq!(bench.alive(), [0]);
    });
}
