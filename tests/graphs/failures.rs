//! Whichever driver call fails, nothing leaks and nothing is freed under a graph.

use cuhandle::*;

use crate::bench::*;
use crate::common::*;

const OUT_OF_MEMORY: i32 = 2;

struct Scene {
    graph: GraphHandle,
    node: GraphNodeHandle,
    child: GraphNodeHandle,
    exec: GraphExecHandle,
    other_fill: NodeWork<'static>,
    other_child: NodeWork<'static>,
}

/// It returns what it makes, whose release is not part of it.
type Call = fn(&Scene) -> Result<Option<AnyHandle>>;

fn made(outcome: Result<impl Into<AnyHandle>>) -> Result<Option<AnyHandle>> {
    outcome.map(|handle| Some(handle.into()))
}

const CALLS: [(&str, Call); 12] = [
    ("add", |scene| made(scene.graph.add(&[&scene.child], &scene.other_fill))),
    ("add a child", |scene| made(scene.graph.add(&[&scene.child], &scene.other_child))),
    ("update", |scene| scene.node.update(&scene.other_fill).map(|()| None)),
    ("update a child", |scene| scene.child.update(&scene.other_child).map(|()| None)),
    ("remove", |scene| scene.child.remove().map(|()| None)),
    ("attach", |scene| scene.node.attach(&[OwnerHandle::new(None, || ())?.as_ref()]).map(|()| None)),
    ("raw", |scene| scene.graph.raw().map(|_| None)),
    ("duplicate", |scene| made(scene.graph.duplicate())),
    ("instantiate", |scene| made(scene.graph.instantiate(0))),
    ("update one node", |scene| scene.exec.update_node(&scene.node, &scene.other_fill).map(|()| None)),
    ("update one child", |scene| scene.exec.update_node(&scene.child, &scene.other_child).map(|()| None)),
    ("update all nodes", |scene| scene.exec.update(&scene.graph).map(|()| None)),
];

#[test]
fn each_driver_call_of_each_edit_fails_in_turn() {
    Process::new().simulator_only().run_each([false, true], |exposes| {
        let bench = Bench::taking_raw_values(exposes);
        // With another context current, restoring it is among the calls that fail.
        let other = second_context().raw().unwrap();
        for (name, call) in CALLS {
            for skip in 0.. {
                let (graph, node, _) = bench.filling(0, 1);
                let child =
                    graph.add(&[&node], &NodeWork::child_graph(&bench.filling(1, 1).0).unwrap()).unwrap();
                let (exec, other_fill) = (bench.instantiate(&graph), fill(&bench.buffer(2), 2));
                let other_child = NodeWork::child_graph(&bench.filling(3, 2).0).unwrap();
                let scene = Scene { graph, node, child, exec, other_fill, other_child };
                bench.run(&scene.exec);
                cu!(cuCtxSetCurrent(other));
                exchange_capture_mode(CAPTURE_GLOBAL);

                sim::fail(None, skip, 1, OUT_OF_MEMORY);
                let outcome = call(&scene);
                let failed = sim::clear_faults() > 0;
                println!("{name}, call {skip}: {outcome:?}");
                assert!(failed || outcome.is_ok());
                if outcome.is_err() && name.starts_with("add") {
                    assert_eq!(scene.graph.nodes().unwrap().len(), 2);
                }

                // The simulator objects to any use of what was freed.
                let (graph, exec) = (scene.graph.clone(), scene.exec.clone());
                drop((scene, outcome));
                bench.alive();
                bench.run(&bench.instantiate(&{ graph }));
                bench.alive();
                bench.run(&{ exec });
                assert_eq!((bench.alive(), sim::take_violations()), (vec![], vec![]));
                assert!(log::take().is_empty() || failed);
                if !failed {
                    break;
                }
            }
        }
    });
}
