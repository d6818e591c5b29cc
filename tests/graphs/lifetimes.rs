//! A handle lives exactly as long as some graph, copy, executable or launch needs it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cuhandle::*;

use crate::bench::*;
use crate::common::*;

#[test]
fn each_holder_is_enough_and_the_last_lets_go() {
    both_ways(|bench| {
        for last in 0..4 {
            let (graph, node, _) = bench.filling(0, 1);
            graph.attach(&[bench.buffer(1).as_ref()]).unwrap();
            node.attach(&[bench.buffer(2).as_ref(), bench.buffer(3).as_ref()]).unwrap();
            let (copy, parent, exec) = (graph.duplicate().unwrap(), bench.graph(), bench.instantiate(&graph));
            parent.add(&[], &NodeWork::child_graph(&graph).unwrap()).unwrap();
            bench.run(&exec);
            drop(graph);
            let mut holders: Vec<AnyHandle> = vec![node.into(), copy.into(), parent.into(), exec.into()];
            let holder = holders.remove(last);
            drop(holders);
            assert_eq!(bench.alive(), [0, 1, 2, 3], "{holder:?}");
            drop(holder);
            assert_eq!(bench.alive(), NONE);
        }
    });
}

#[test]
fn a_launch_holds_until_it_is_done() {
    both_ways(|bench| {
        let (graph, _, _) = bench.filling(0, 1);
        graph.attach(&[bench.buffer(1).as_ref()]).unwrap();
        let gate = Gate::close(&bench.stream);
        bench.instantiate(&{ graph }).launch(&bench.stream).unwrap();
        assert_eq!(bench.alive_meanwhile(), [0, 1]);
        gate.open();
    });
}

#[test]
fn a_node_takes_its_own_handles_with_it_and_earlier_copies_keep_theirs() {
    both_ways(|bench| {
        let (graph, node, _) = bench.filling(0, 1);
        node.attach(&[bench.buffer(1).as_ref()]).unwrap();
        let copy = bench.exposed(graph.duplicate().unwrap());
        graph.attach(&[bench.buffer(2).as_ref()]).unwrap();
        node.update(&fill(&bench.buffer(3), 1)).unwrap();
        assert_eq!(bench.alive(), [0, 1, 2, 3]);

        let twin = copy.find_copy_of(&node).unwrap();
        twin.update(&fill(&bench.buffer(4), 1)).unwrap();
        assert_eq!(bench.alive(), [1, 2, 3, 4]);
        node.remove().unwrap();
        assert_eq!(bench.alive(), [1, 2, 4]);
        twin.remove().unwrap();
        assert_eq!(bench.alive(), [2]);
    });
}

#[test]
fn any_number_of_handles_can_be_attached() {
    both_ways(|bench| {
        let (graph, node, _) = bench.filling(0, 1);
        let gone = Arc::new(AtomicUsize::new(0));
        for _ in 0..1000 {
            let gone = gone.clone();
            let owner = OwnerHandle::new(None, move || _ = gone.fetch_add(1, SeqCst)).unwrap();
            node.attach(&[owner.as_ref(), owner.as_ref()]).and(node.attach(&[owner.as_ref()])).unwrap();
        }
        let exec = bench.instantiate(&graph);
        node.remove().unwrap();
        assert_eq!((bench.alive(), gone.load(SeqCst)), (vec![0], 0));
        drop(exec);
        assert_eq!((bench.alive(), gone.load(SeqCst)), (vec![], 1000));
    });
}

#[test]
fn a_release_callback_may_use_the_graph_that_let_go() {
    both_ways(|bench| {
        let (graph, node, _) = bench.filling(0, 1);
        let (exec, buffer) = (bench.instantiate(&graph), bench.buffer(1));
        let (same_graph, same_exec, stream) = (graph.clone(), exec.clone(), bench.stream.clone());
        // Through a callback, so the library cannot see these two cycles; the updates below end them.
        let edit =
            OwnerHandle::new(None, move || _ = same_graph.add(&[], &NodeWork::empty()).unwrap()).unwrap();
        let launch = OwnerHandle::new(None, move || same_exec.launch(&stream).unwrap()).unwrap();
        node.update(&fill(&buffer, 2).using(&[{ edit }.as_ref()])).unwrap();
        exec.update_node(&node, &fill(&buffer, 2).using(&[{ launch }.as_ref()])).unwrap();

        exec.update_node(&node, &fill(&buffer, 3)).unwrap();
        node.update(&fill(&buffer, 3)).unwrap();
        assert_eq!(bench.alive(), [1]);
        assert_eq!((bench.byte_at(buffer.address()), node_count(&graph)), (3, 2));
    });
}
