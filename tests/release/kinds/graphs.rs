//! Graphs that are built node by node, and their parts.

use cuhandle::raw::{CUgraph, CUgraphExec};
use cuhandle::{DevicePtrHandle, GraphExecHandle, GraphHandle, GraphNodeHandle, NodeWork, OwnerHandle};

use super::{Row, Scene, Subject};
use crate::common::*;
use crate::support::Witness;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("built graph", |scene| built(scene, |graph, _| Subject::new(graph))),
        Row::new("cloned graph", |scene| built(scene, |graph, _| Subject::new(graph.duplicate().unwrap()))),
        Row::new("graph node", |scene| built(scene, |_, node| Subject::new(node))),
        Row::new("removed graph node", |scene| {
            built(scene, |graph, _| {
                let node = graph.add(&[], &NodeWork::empty()).unwrap();
                node.remove().unwrap();
                Subject::new(node)
            })
        }),
        Row::new("child graph", |scene| {
            built(scene, |graph, _| {
                let parent = GraphHandle::create(&scene.context).unwrap();
                let node = parent.add(&[], &NodeWork::child_graph(&graph).unwrap()).unwrap();
                Subject::new(node.child_graph().unwrap())
            })
        }),
        Row::new("adopted graph", |scene| {
            built(scene, |graph, _| {
                let raw: CUgraph = cu_get!(cuGraphClone(_, graph.raw().unwrap()));
                // SAFETY: it is given up here.
                Subject::new(unsafe { GraphHandle::adopt(&scene.context, raw) }.unwrap())
            })
        }),
        Row::new("borrowed graph", |scene| {
            let (raw, witness): (Sent<CUgraph>, _) = (Sent(cu_get!(cuGraphCreate(_, 0))), Witness::default());
            // Not `afterwards`, since a graph must be destroyed after a reset too.
            let owner = OwnerHandle::new(None, move || cu!(cuGraphDestroy(raw.get()))).unwrap();
            // SAFETY: the owner keeps it alive.
            let graph =
                unsafe { GraphHandle::borrow(&scene.context, raw.get(), Some(owner.as_ref())) }.unwrap();
            graph.attach(&[witness.owner().as_ref()]).unwrap();
            Subject::new(graph).witnessed_by(witness)
        }),
        Row::new("updated executable", |scene| {
            built(scene, |graph, node| {
                let exec = graph.instantiate(0).unwrap();
                exec.update_node(&node, &fill(scene)).unwrap();
                launched(exec)
            })
        }),
        Row::new("executable whose raw value was taken", |scene| {
            built(scene, |graph, _| {
                let exec = graph.instantiate(0).unwrap();
                exec.raw().unwrap();
                launched(exec)
            })
        }),
        Row::new("adopted executable", |scene| {
            built(scene, |graph, _| {
                let raw: CUgraphExec = cu_get!(cuGraphInstantiateWithFlags(_, graph.raw().unwrap(), 0));
                // SAFETY: it is given up here.
                launched(unsafe { GraphExecHandle::adopt(&scene.context, raw) }.unwrap())
            })
        }),
        Row::new("graph allocation", |scene| {
            let (graph, witness) = (GraphHandle::create(&scene.context).unwrap(), Witness::default());
            // SAFETY: it has memory from the launch below until it is released.
            let (_, buffer) = unsafe { graph.add_allocation(&[], 4096) }.unwrap();
            graph.attach(&[witness.owner().as_ref()]).unwrap();
            graph.instantiate(0).unwrap().launch(&scene.stream).unwrap();
            drop(graph);
            // A flush would wait for other subjects.
            eventually("the launch lets go", || witness.has_seen_all());
            Subject::buffer(buffer)
        }),
    ]
}

/// A subject made of a graph that fills a buffer and holds a witness, and of its node.
fn built(scene: &Scene, subject: impl FnOnce(GraphHandle, GraphNodeHandle) -> Subject) -> Subject {
    let (graph, witness) = (GraphHandle::create(&scene.context).unwrap(), Witness::default());
    let node = graph.add(&[], &fill(scene)).unwrap();
    graph.attach(&[witness.owner().as_ref()]).unwrap();
    subject(graph, node).witnessed_by(witness)
}

fn fill(scene: &Scene) -> NodeWork<'static> {
    let buffer = DevicePtrHandle::alloc_from_pool(&scene.pool, &scene.stream, 16).unwrap();
    scene.stream.synchronize().unwrap();
    NodeWork::fill(&buffer, 0, 16, Subject::FILLING).unwrap()
}

/// Work launches it, except in a capture, which can only hold it.
fn launched(exec: GraphExecHandle) -> Subject {
    Subject::new(exec).used_by(|exec: GraphExecHandle, stream| {
        if stream.is_capturing().unwrap() { stream.hold(exec) } else { exec.launch(stream) }.unwrap()
    })
}
