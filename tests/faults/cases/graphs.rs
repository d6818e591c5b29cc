//! Graphs, their nodes and their executables.

use cuhandle::raw::{CUgraph, CUgraphExec};

use super::prelude::*;

const NOTHING: cuh_callback = Some(do_nothing);

pub fn cases() -> Vec<Case> {
    let building = cases! { |t|
        cuh_graph_create(t.context, _);
        cuh_graph_borrow(t.context, t.lend(raw_graph(), |raw| cu!(cuGraphDestroy(raw))), t.owner(), _);
        cuh_graph_adopt(t.context, raw_graph(), _);
        cuh_graph_raw(filling(t), _);
        cuh_graph_context(graph(t), _);
        cuh_graph_clone(filling(t), _);
        cuh_graph_attach(graph(t), &t.owner(), 1);

        cuh_graph_nodes(filling(t), place_for_a_node(t), 1, _);
        { let node = fill(t, graph(t)); }
        cuh_graph_node_borrow(graph_of(t, node), c_get!(cuh_graph_node_raw(node, _)), _);
        { let node = fill(t, graph(t)); }
        cuh_graph_node_find_in_clone(node, make!(t, cuh_graph_clone(graph_of(t, node), _)), _);
        cuh_graph_node_raw(fill(t, graph(t)), _);
        cuh_graph_node_graph(fill(t, graph(t)), _);
        cuh_graph_node_type(fill(t, graph(t)), _);
        cuh_graph_node_child_graph(child(t, graph(t)), _);
        { let g = graph(t); } cuh_graph_node_add_dependency(fill(t, g), fill(t, g));
        { let g = graph(t); let first = fill(t, g); }
        cuh_graph_node_remove_dependency(make!(t, cuh_graph_add_empty(g, &first, 1, _)), first);
        cuh_graph_node_attach(fill(t, graph(t)), &t.owner(), 1);
        cuh_graph_node_remove(fill(t, graph(t)));
        cuh_graph_node_remove(child(t, graph(t)));

        { let g = graph(t); } cuh_graph_add_empty(g, &fill(t, g), 1, _);
        cuh_graph_add_kernel(graph(t), null(), 0, t.kernel(), &ONE_THREAD, null_mut(), &t.owner(), 1, _);
        cuh_graph_add_copy(graph(t), null(), 0, t.buffer(), 0, t.buffer(), 0, SIZE, _);
        cuh_graph_add_fill(launched_later(t, graph(t)), null(), 0, t.buffer(), 0, SIZE, 1, _);
        cuh_graph_add_host_function(graph(t), null(), 0, t.host(), NOTHING, null_mut(), t.owner(), _);
        cuh_graph_add_event_record(graph(t), null(), 0, t.event(), _);
        cuh_graph_add_event_wait(graph(t), null(), 0, t.event(), _);
        cuh_graph_add_child_graph(launched_later(t, graph(t)), null(), 0, filling(t), _);
        cuh_graph_add_allocation(graph(t), null(), 0, SIZE, _, _);
        { let g = graph(t); let node = allocation(t, g); }
        cuh_graph_add_free(g, &node, 1, node, _);

        cuh_graph_instantiate(filling(t), 0, _);
        { let raw = t.lend(raw_exec(), |raw| cu!(cuGraphExecDestroy(raw))); }
        cuh_graph_exec_borrow(t.context, raw, t.owner(), _);
        cuh_graph_exec_adopt(t.context, raw_exec(), _);
        cuh_graph_exec_raw(exec(t, filling(t)), _);
        cuh_graph_exec_context(exec(t, graph(t)), _);
        cuh_graph_exec_launch(exec(t, filling(t)), t.stream());
        cuh_graph_exec_update(exec(t, filling(t)), filling(t));
        { let g = graph(t); let node = fill(t, g); } cuh_graph_exec_set_node_enabled(exec(t, g), node, 0);
    };
    let capturing = cases! { |t|
        cuh_graph_memory_create(0, _);
        cuh_stream_set_graph_memory(t.other_stream(), graph_memory(t));
        cuh_stream_graph_memory(with_graph_memory(t, t.other_stream()), _);
        cuh_device_ptr_alloc(with_graph_memory(t, t.stream()), SIZE, _);
        cuh_stream_end_capture(capturing_a_temporary(t), _);
        cuh_promise_every_use_recorded();

        cuh_graph_create_condition(graph(t), 1, _);
        { let g = graph(t); } cuh_graph_add_conditional(g, &fill(t, g), 1, condition(g), CUH_CONDITIONAL_IF, 1, _);
        { let g = graph(t); let node = make!(t, cuh_graph_add_conditional(g, null(), 0, condition(g), CUH_CONDITIONAL_WHILE, 1, _)); }
        cuh_graph_node_body(node, 0, _);
        { let g = graph(t); } cuh_stream_begin_capture_into(t.other_stream(), g, &fill(t, g), 1, CUH_CAPTURE_RELAXED);
        { let (g, stream) = (graph(t), t.other_stream()); }
        cuh_stream_capture_conditional(capturing_into(stream, g), condition(g), CUH_CONDITIONAL_IF, 1, _);
    };
    [building, capturing, updates::<false>(), updates::<true>()].into_iter().flatten().collect()
}

/// Changes to a node, in its graph or in an executable.
fn updates<const IN_EXECUTABLE: bool>() -> Vec<Case> {
    let mut cases = cases! { |t|
        { let (node, exec) = target(t, IN_EXECUTABLE, launch(t, graph(t))); }
        cuh_graph_node_set_kernel(node, exec, t.kernel(), &ONE_THREAD, null_mut(), &t.owner(), 1);
        { let (node, exec) = target(t, IN_EXECUTABLE, copy(t, graph(t))); }
        cuh_graph_node_set_copy(node, exec, t.buffer(), 0, t.buffer(), 0, SIZE);
        { let (node, exec) = target(t, IN_EXECUTABLE, fill(t, launched_later(t, graph(t)))); }
        cuh_graph_node_set_fill(node, exec, t.buffer(), 0, SIZE, 2);
        { let (node, exec) = target(t, IN_EXECUTABLE, host_function(t, graph(t))); }
        cuh_graph_node_set_host_function(node, exec, null(), NOTHING, null_mut(), t.owner());
        { let (node, exec) = target(t, IN_EXECUTABLE, record(t, graph(t))); }
        cuh_graph_node_set_event_record(node, exec, t.event());
        { let (node, exec) = target(t, IN_EXECUTABLE, wait(t, graph(t))); }
        cuh_graph_node_set_event_wait(node, exec, t.event());
        { let (node, exec) = target(t, IN_EXECUTABLE, child(t, launched_later(t, graph(t)))); }
        cuh_graph_node_set_child_graph(node, exec, filling(t));
    };
    cases.iter_mut().for_each(|case| case.name += if IN_EXECUTABLE { " in an executable" } else { "" });
    cases
}

fn target(t: &Trial, in_executable: bool, node: cuh_graph_node) -> (cuh_graph_node, cuh_graph_exec) {
    (node, if in_executable { exec(t, graph_of(t, node)) } else { null() })
}

fn place_for_a_node(t: &Trial) -> *mut cuh_graph_node {
    let place: *mut cuh_graph_node = t.place(null());
    // SAFETY: the place lasts for longer.
    t.on_release(move || c!(cuh_release(unsafe { *place }.cast())));
    place
}

fn graph_memory(t: &Trial) -> cuh_graph_memory {
    make!(t, cuh_graph_memory_create(0, _))
}

fn with_graph_memory(t: &Trial, stream: cuh_stream) -> cuh_stream {
    c!(cuh_stream_set_graph_memory(stream, graph_memory(t)));
    // A default stream would keep it for ever.
    let held: cuhandle::StreamHandle = from_c(stream.cast()).unwrap().try_into().unwrap();
    if held.raw().unwrap().addr() <= 2 {
        t.afterwards(move || held.set_graph_memory(None).unwrap());
    }
    stream
}

fn capturing_a_temporary(t: &Trial) -> cuh_stream {
    let stream = with_graph_memory(t, t.other_stream());
    c!(cuh_stream_begin_capture(stream, CUH_CAPTURE_GLOBAL));
    let temporary = c_get!(cuh_device_ptr_alloc(stream, SIZE, _));
    c!(cuh_device_ptr_fill(temporary, 0, SIZE, 1, stream));
    c!(cuh_release(temporary.cast()));
    stream
}

fn capturing_into(stream: cuh_stream, graph: cuh_graph) -> cuh_stream {
    c!(cuh_stream_begin_capture_into(stream, graph, null(), 0, CUH_CAPTURE_RELAXED));
    stream
}

fn condition(graph: cuh_graph) -> u64 {
    c_get!(cuh_graph_create_condition(graph, 1, _))
}

fn raw_graph() -> CUgraph {
    cu_get!(cuGraphCreate(_, 0))
}

fn raw_exec() -> CUgraphExec {
    let graph = raw_graph();
    let exec = cu_get!(cuGraphInstantiateWithFlags(_, graph, 0));
    cu!(cuGraphDestroy(graph));
    exec
}

fn graph(t: &Trial) -> cuh_graph {
    make!(t, cuh_graph_create(t.context, _))
}

fn graph_of(t: &Trial, node: cuh_graph_node) -> cuh_graph {
    make!(t, cuh_graph_node_graph(node, _))
}

fn fill(t: &Trial, graph: cuh_graph) -> cuh_graph_node {
    make!(t, cuh_graph_add_fill(graph, null(), 0, t.buffer(), 0, SIZE, 1, _))
}

fn launch(t: &Trial, graph: cuh_graph) -> cuh_graph_node {
    make!(t, cuh_graph_add_kernel(graph, null(), 0, t.kernel(), &ONE_THREAD, null_mut(), &t.owner(), 1, _))
}

fn copy(t: &Trial, graph: cuh_graph) -> cuh_graph_node {
    make!(t, cuh_graph_add_copy(graph, null(), 0, t.buffer(), 0, t.buffer(), 0, SIZE, _))
}

fn host_function(t: &Trial, graph: cuh_graph) -> cuh_graph_node {
    make!(t, cuh_graph_add_host_function(graph, null(), 0, null(), NOTHING, null_mut(), t.owner(), _))
}

fn record(t: &Trial, graph: cuh_graph) -> cuh_graph_node {
    make!(t, cuh_graph_add_event_record(graph, null(), 0, t.event(), _))
}

fn wait(t: &Trial, graph: cuh_graph) -> cuh_graph_node {
    make!(t, cuh_graph_add_event_wait(graph, null(), 0, t.event(), _))
}

fn filling(t: &Trial) -> cuh_graph {
    graph_of(t, fill(t, graph(t)))
}

fn child(t: &Trial, graph: cuh_graph) -> cuh_graph_node {
    make!(t, cuh_graph_add_child_graph(graph, null(), 0, filling(t), _))
}

fn exec(t: &Trial, graph: cuh_graph) -> cuh_graph_exec {
    make!(t, cuh_graph_instantiate(graph, 0, _))
}

fn allocation(t: &Trial, graph: cuh_graph) -> cuh_graph_node {
    let mut node = std::mem::MaybeUninit::uninit();
    make!(t, cuh_graph_add_allocation(graph, null(), 0, SIZE, Some(&mut node), _));
    // SAFETY: the call succeeded.
    t.keep(unsafe { node.assume_init() })
}

/// It is launched once everything else is released, so the simulator objects if it has lost what it uses.
fn launched_later(t: &Trial, graph: cuh_graph) -> cuh_graph {
    let kept: cuhandle::GraphHandle = from_c(graph.cast()).unwrap().try_into().unwrap();
    t.afterwards(move || kept.instantiate(0).unwrap().launch(&new_stream(&primary())).unwrap());
    graph
}
