//! Child graphs, and handles to what was removed.

use cuhandle::*;

use crate::bench::*;

/// A graph with `graph` as its only child, and that child.
fn around(bench: &Bench, graph: &GraphHandle) -> (GraphHandle, GraphNodeHandle, GraphHandle) {
    let parent = bench.graph();
    let node = parent.add(&[], &NodeWork::child_graph(graph).unwrap()).unwrap();
    let child = node.child_graph().unwrap();
    (parent, node, child)
}

#[track_caller]
fn assert_removed(bench: &Bench, graph: Option<&GraphHandle>, node: &GraphNodeHandle) {
    let (buffer, (other, other_node, _)) = (bench.buffer(8), bench.filling(9, 1));
    let exec = bench.instantiate(&other);
    let mut outcomes = vec![
        node.raw().map(drop),
        node.graph().map(drop),
        node.node_type().map(drop),
        node.child_graph().map(drop),
        node.attach(&[buffer.as_ref()]),
        node.update(&fill(&buffer, 1)),
        node.add_dependency(&other_node),
        node.remove(),
        other.add_free(&[], node).map(drop),
        exec.update_node(node, &fill(&buffer, 1)),
        exec.set_node_enabled(node, false),
    ];
    outcomes.extend(graph.into_iter().flat_map(|graph| {
        [
            graph.raw().map(drop),
            graph.nodes().map(drop),
            graph.duplicate().map(drop),
            graph.instantiate(0).map(drop),
            graph.attach(&[buffer.as_ref()]),
            graph.add(&[], &NodeWork::empty()).map(drop),
            graph.find_copy_of(node).map(drop),
            NodeWork::child_graph(graph).map(drop),
            exec.update(graph),
        ]
    }));
    outcomes.into_iter().for_each(|outcome| assert_fails(outcome, Status::INVALID_HANDLE, "was removed"));
}

#[test]
fn a_removed_node_gets_a_status_even_when_its_address_is_reused() {
    both_ways(|bench| {
        let (graph, node, _) = bench.filling(0, 1);
        node.remove().unwrap();
        let successor = graph.add(&[], &fill(&bench.buffer(1), 1)).unwrap();
        assert_ne!(successor, node);
        assert_removed(bench, None, &node);
        assert_fails(graph.add(&[&node], &NodeWork::empty()), Status::INVALID_HANDLE, "was removed");
        assert_eq!((bench.alive(), node_count(&graph)), (vec![1], 1));
    });
}

#[test]
fn a_grandchild_can_be_edited_and_holds_its_own_handles() {
    both_ways(|bench| {
        let (leaf, original, _) = bench.filling(0, 1);
        let (middle, in_middle, _) = around(bench, &leaf);
        let (root, _, child) = around(bench, &middle);
        let grandchild = child.find_copy_of(&in_middle).unwrap().child_graph().unwrap();
        let node = grandchild.find_copy_of(&original).unwrap();
        assert_eq!(
            (node.graph().unwrap(), grandchild.nodes().unwrap()),
            (grandchild.clone(), vec![node.clone()])
        );
        drop((leaf, original, middle, in_middle, child));

        let buffer = bench.buffer(1);
        node.update(&fill(&buffer, 2)).unwrap();
        assert_eq!(bench.alive(), [1]);
        let (exec, copy) = (bench.instantiate(&root), grandchild.duplicate().unwrap());
        drop((root, grandchild));
        bench.run(&exec);
        assert_eq!(bench.byte_at(buffer.address()), 2);
        drop(buffer);

        let buffer = bench.buffer(2);
        exec.update_node(&node, &fill(&buffer, 3)).unwrap();
        bench.run(&exec);
        assert_eq!(bench.byte_at(buffer.address()), 3);
        drop((node, buffer));
        assert_eq!(bench.alive(), [1, 2]);
        drop(copy);
        assert_eq!(bench.alive(), [2]);
    });
}

#[test]
fn removing_or_replacing_a_child_ends_every_handle_below_it() {
    both_ways(|bench| {
        for replace in [false, true] {
            let (middle, _, _) = around(bench, &bench.filling(0, 1).0);
            let (root, node, child) = around(bench, &{ middle });
            let inner = child.nodes().unwrap().remove(0);
            let grandchild = inner.child_graph().unwrap();
            let innermost = grandchild.nodes().unwrap().remove(0);
            grandchild.attach(&[bench.buffer(1).as_ref()]).unwrap();

            if replace {
                let (next, _, address) = bench.filling(2, 5);
                node.update(&NodeWork::child_graph(&{ next }).unwrap()).unwrap();
                bench.run(&bench.instantiate(&root));
                assert_eq!((bench.alive(), bench.byte_at(address)), (vec![2], 5));
                node.child_graph().unwrap().nodes().unwrap()[0].remove().unwrap();
            } else {
                node.remove().unwrap();
            }
            assert_removed(bench, Some(&child), &inner);
            assert_removed(bench, Some(&grandchild), &innermost);
            assert_eq!(bench.alive(), NONE);
        }
    });
}

#[test]
fn an_executable_can_be_given_another_child_and_a_graph_itself_as_one() {
    both_ways(|bench| {
        let (root, node, child) = around(bench, &bench.filling(0, 1).0);
        let exec = bench.instantiate(&root);
        child.nodes().unwrap()[0].update(&fill(&bench.buffer(1), 1)).unwrap();
        let (next, _, address) = bench.filling(2, 5);
        exec.update_node(&node, &NodeWork::child_graph(&{ next }).unwrap()).unwrap();
        bench.run(&exec);
        assert_eq!((bench.alive(), bench.byte_at(address)), (vec![1, 2], 5));

        root.add(&[&node], &NodeWork::child_graph(&root).unwrap()).unwrap();
        node.remove().unwrap();
        bench.run(&bench.instantiate(&root));
        assert_eq!(bench.alive(), [1, 2]);
    });
}
