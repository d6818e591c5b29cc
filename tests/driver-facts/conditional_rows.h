/* Conditional nodes, and capture into a graph that exists. Included by probe.c, whose helpers they use. */

static CUgraphNode conditional_node;
static CUgraph *bodies;

static CUgraphConditionalHandle new_condition(CUgraph g, unsigned value) {
    CUgraphConditionalHandle h; MUST(cuGraphConditionalHandleCreate(&h, g, own, value, CU_GRAPH_COND_ASSIGN_DEFAULT));
    return h;
}
static CUresult add_conditional(CUgraph g, CUgraphConditionalHandle h, CUgraphConditionalNodeType type, unsigned size) {
    CUgraphNodeParams p = {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    p.conditional = (CUDA_CONDITIONAL_NODE_PARAMS){h, type, size, 0, own};
    CUresult r = cuGraphAddNode(&conditional_node, g, 0, 0, 0, &p);
    bodies = p.conditional.phGraph_out;
    return r;
}
static CUgraph add_if(CUgraph g) { MUST(add_conditional(g, new_condition(g, 1), CU_GRAPH_COND_TYPE_IF, 1)); return *bodies; }
static CUresult try_instantiate(CUgraph g) { CUgraphExec x; CUresult r = cuGraphInstantiate(&x, g, 0); return r ? r : cuGraphExecDestroy(x); }
static CUresult begin_into(CUstream s, CUgraph g) { return cuStreamBeginCaptureToGraph(s, g, 0, 0, 0, CU_STREAM_CAPTURE_MODE_RELAXED); }
static int status_of(CUstream s) { CUstreamCaptureStatus status; MUST(cuStreamIsCapturing(s, &status)); return status; }

/* 1 + the index of the body that ran, or 0. */
static int body_chosen(CUgraphConditionalNodeType type, unsigned size, unsigned value) {
    CUgraph g = new_graph();
    MUST(add_conditional(g, new_condition(g, value), type, size)); MUST(cuMemsetD8Async(f.sync_ptr, 0, 16, f.stream));
    for (unsigned i = 0; i < size; i++) add_fill(bodies[i], 1 + i);
    return byte_after_launch(new_exec(g));
}
static void conditional_values(void) {
    start(); fixture();
    SAY("if_7", body_chosen(CU_GRAPH_COND_TYPE_IF, 1, 7)); SAY("if_0", body_chosen(CU_GRAPH_COND_TYPE_IF, 1, 0));
    SAY("else", body_chosen(CU_GRAPH_COND_TYPE_IF, 2, 0)); SAY("while_0", body_chosen(CU_GRAPH_COND_TYPE_WHILE, 1, 0));
    SAY("switch_2", body_chosen(CU_GRAPH_COND_TYPE_SWITCH, 3, 2)); SAY("switch_beyond", body_chosen(CU_GRAPH_COND_TYPE_SWITCH, 3, 3));
}
static void conditional_handles(void) {
    CUgraph g;
    start(); fixture();
    g = new_graph(); CUgraphConditionalHandle h = new_condition(g, 1); add_fill(g, 1); SAY("unused", try_instantiate(g));
    SAY("three_ifs", add_conditional(g, h, CU_GRAPH_COND_TYPE_IF, 3)); SAY("two_whiles", add_conditional(g, h, CU_GRAPH_COND_TYPE_WHILE, 2));
    MUST(add_conditional(g, h, CU_GRAPH_COND_TYPE_IF, 1)); SAY("empty_body", try_instantiate(g));
    CUgraph body = *bodies;
    SAY("twice", add_conditional(g, h, CU_GRAPH_COND_TYPE_IF, 1));
    SAY("parents_in_body", add_conditional(body, new_condition(g, 1), CU_GRAPH_COND_TYPE_IF, 1)); SAY("instantiate", try_instantiate(g));
    g = new_graph(); SAY("strangers", add_conditional(g, new_condition(new_graph(), 1), CU_GRAPH_COND_TYPE_IF, 1));
    SAY("instantiate", try_instantiate(g));
}
static CUresult record_external(void) { return cuEventRecordWithFlags(f.event, f.stream, CU_EVENT_RECORD_EXTERNAL); }
static CUresult wait_external(void) { return cuStreamWaitEvent(f.stream, f.event, CU_EVENT_WAIT_EXTERNAL); }
static CUresult copy_from_pinned(void) { return cuMemcpyHtoDAsync(f.sync_ptr, f.pinned, 16, f.stream); }
static CUresult fill_mapped(void) { return cuMemsetD8Async(f.mapped, 1, 16, f.stream); }
/* What a call answers when it is captured into a body, then the end of that capture, then instantiation. */
static void conditional_bodies(void) {
    static const struct { const char *name; Call call; } calls[] = {
        {"kernel", call_kernel_launch}, {"copy", call_memcpy_async}, {"pinned_copy", copy_from_pinned}, {"mapped_fill", fill_mapped},
        {"pageable_copy", call_memcpy_async_pageable}, {"host_function", launch_host_function}, {"record", record_external},
        {"wait", wait_external}, {"alloc_async", call_alloc_async}};
    start();
    for (size_t i = 0; i < COUNT(calls); i++) {
        fixture(); CUgraph g = new_graph(); MUST(begin_into(f.stream, add_if(g)));
        SAY(calls[i].name, calls[i].call());
        CUresult ended = end_capture(f.stream);
        printf(",%d", ended);
        if (!ended) printf(",%d", try_instantiate(g));
    }
}
static void conditional_copies(void) {
    CUgraph clone; CUgraphNode n; CUgraphExec second; CUgraphExecUpdateResultInfo info; CUDA_HOST_NODE_PARAMS host = {ignore, 0};
    start(); fixture();
    CUgraph g = new_graph(), body = add_if(g), next = new_graph(); CUgraphNode node = conditional_node, fill = add_fill(body, 1);
    SAY("clone", cuGraphClone(&clone, g)); SAY("as_child", cuGraphAddChildGraphNode(&n, new_graph(), 0, 0, g));
    CUgraphExec x = new_exec(g); SAY("second_exec", cuGraphInstantiate(&second, g, 0));
    MUST(cuGraphExecDestroy(x)); SAY("after_the_first", cuGraphInstantiate(&x, g, 0));
    CUDA_MEMSET_NODE_PARAMS p = fill_of(f.sync_ptr, 2, 16);
    SAY("exec_edit_inside", cuGraphExecMemsetNodeSetParams(x, fill, &p, own)); SAY("byte", byte_after_launch(x));
    add_fill(add_if(next), 3); SAY("update", cuGraphExecUpdate(x, next, &info)); SAY("byte", byte_after_launch(x));
    SAY("clone_body", cuGraphClone(&clone, body)); SAY("instantiate_body", try_instantiate(body));
    SAY("host_node", cuGraphAddHostNode(&n, body, 0, 0, &host));
    SAY("remove_inside", cuGraphDestroyNode(fill)); SAY("remove_node", cuGraphDestroyNode(node));
    SAY("destroy_body", cuGraphDestroy(add_if(new_graph())));
}
static int is_gone(void) { usleep(50000); return destroyed; }
static void conditional_objects(void) {
    CUuserObject object;
    start(); fixture();
    CUgraph g = new_graph(), body = add_if(g); add_fill(body, 1);
    MUST(cuUserObjectCreate(&object, 0, count_destruction, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    SAY("retain", cuGraphRetainUserObject(body, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    CUgraphExec x = new_exec(g); MUST(cuGraphDestroy(g)); SAY("gone_with_graph", is_gone());
    SAY("byte", byte_after_launch(x)); MUST(cuGraphExecDestroy(x)); SAY("gone_with_exec", is_gone());
}

static CUstream inner;
static CUgraph outer_graph;
/* `f.stream` captures a graph with a conditional node, and `inner` its body, which has a user object. */
static void capture_both(void) {
    CUstreamCaptureStatus status;
    poison_freed_memory();
    start(); fixture(); inner = new_stream();
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuStreamGetCaptureInfo(f.stream, &status, 0, &outer_graph, 0, 0, 0));
    CUgraph body = add_if(outer_graph); give_object(body);
    MUST(cuStreamUpdateCaptureDependencies(f.stream, &conditional_node, 0, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
    MUST(begin_into(inner, body)); MUST(cuMemsetD8Async(f.sync_ptr, 1, 16, inner));
}
static void end_voided_body(void) {
    cuStreamQuery(inner); SAY("parent_status", status_of(f.stream));
    SAY("end_body", end_capture(inner)); SAY("object_gone", is_gone()); SAY("parent_status", status_of(f.stream));
}
static void body_voided(void) {
    capture_both(); end_voided_body(); SAY("end_parent", end_capture(f.stream)); SAY("destroy", cuGraphDestroy(outer_graph));
}
static void body_lost_instantiate(void) {
    capture_both(); end_voided_body(); MUST(end_capture(f.stream)); SAY("instantiate", cuGraphInstantiate(&t.x, outer_graph, 0));
}
static void body_and_parent_voided(void) {
    capture_both(); end_voided_body(); cuStreamQuery(f.stream); SAY("end_parent", end_capture(f.stream));
}
static void body_stream_destroyed(void) {
    capture_both(); SAY("stream_destroy", cuStreamDestroy(inner)); SAY("object_gone", is_gone());
    SAY("end_parent", end_capture(f.stream)); SAY("destroy", cuGraphDestroy(outer_graph));
}
static void parent_voided(void) {
    capture_both(); cuStreamQuery(f.stream); SAY("body_status", status_of(inner));
    SAY("end_body", end_capture(inner)); SAY("end_parent", end_capture(f.stream)); SAY("object_gone", is_gone());
}
static void parent_ended_first(void) {
    capture_both(); SAY("end_parent", end_capture(f.stream)); SAY("end_body", end_capture(inner));
    SAY("byte", byte_after_launch(new_exec(outer_graph))); SAY("destroy", cuGraphDestroy(outer_graph));
}
static void parent_lost_first(void) {
    capture_both(); cuStreamQuery(f.stream); SAY("end_parent", end_capture(f.stream)); SAY("object_gone", is_gone());
    SAY("end_body", end_capture(inner));
}

static void into_graph(void) {
    CUgraph ended; CUstreamCaptureStatus status; const CUgraphNode *after; size_t count;
    start(); fixture();
    CUgraph g = new_graph(); CUgraphNode fill = add_fill(g, 1), second = add_fill(g, 1), stranger = add_fill(new_graph(), 1);
    SAY("update_outside", cuStreamUpdateCaptureDependencies(f.stream, &fill, 0, 1, 0));
    MUST(cuStreamBeginCaptureToGraph(f.stream, g, &fill, 0, 1, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuStreamUpdateCaptureDependencies(f.stream, &second, 0, 1, CU_STREAM_ADD_CAPTURE_DEPENDENCIES));
    MUST(cuStreamGetCaptureInfo(f.stream, &status, 0, &ended, &after, 0, &count)); SAY("same", ended == g); SAY("dependencies", count);
    MUST(cuMemsetD8Async(f.sync_ptr, 2, 16, f.stream));
    SAY("instantiate", try_instantiate(g)); SAY("clone", cuGraphClone(&ended, g)); SAY("destroy", cuGraphDestroy(g));
    SAY("end", cuStreamEndCapture(f.stream, &ended)); SAY("same", ended == g); SAY("byte", byte_after_launch(new_exec(g)));
    MUST(begin_into(f.stream, g)); SAY("end_without_output", cuStreamEndCapture(f.stream, 0)); SAY("instantiate", try_instantiate(g));
    MUST(begin_into(f.stream, g)); SAY("second_capture", begin_into(new_stream(), g));
    SAY("foreign_dependency", cuStreamBeginCaptureToGraph(new_stream(), new_graph(), &stranger, 0, 1, CU_STREAM_CAPTURE_MODE_RELAXED));
}
static void into_voided(void) {
    CUgraph ended;
    start(); fixture(); give_object(ended = f.graph);
    MUST(begin_into(f.stream, f.graph)); MUST(call_memset_async()); cuStreamQuery(f.stream);
    SAY("end", cuStreamEndCapture(f.stream, &ended)); SAY("null", !ended); SAY("object_gone", is_gone());
}
static void into_unjoined(void) {
    start(); fixture(); give_object(f.graph); CUstream forked = new_stream();
    MUST(begin_into(f.stream, f.graph)); MUST(record_event()); MUST(cuStreamWaitEvent(forked, f.event, 0));
    MUST(cuMemsetD8Async(f.sync_ptr, 0, 16, forked));
    SAY("end", end_capture(f.stream)); SAY("object_gone", is_gone());
    CUgraph g = new_graph(); give_object(g); MUST(begin_into(forked, g));
    SAY("stream_destroy", cuStreamDestroy(forked)); SAY("object_gone", is_gone());
}

/* Asking about an event of this thread's own capture, in the modes that also forbid the call as such. */
static void captured_event_modes(void) {
    start();
    for (CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL; mode < CU_STREAM_CAPTURE_MODE_RELAXED; mode++) {
        for (int synchronizes = 0; synchronizes < 2; synchronizes++) {
            fixture(); MUST(cuStreamBeginCapture(f.stream, mode));
            printf(" %s_%s=%d", mode ? "local" : "global", synchronizes ? "synchronize" : "query",
                   synchronizes ? sync_captured_event() : query_captured_event());
            if (end_capture(f.stream)) printf("!");
        }
    }
}
static void on_a_voided_stream(void) {
    start(); fixture();
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    SAY("query", cuStreamQuery(f.stream)); SAY("get_ctx", call_stream_get_ctx()); SAY("end", end_capture(f.stream));
}
static void say_instantiated(const char *label, CUgraph g, cuuint64_t flags) {
    CUDA_GRAPH_INSTANTIATE_PARAMS p = {flags, f.stream, 0, CUDA_GRAPH_INSTANTIATE_ERROR};
    SAY(label, cuGraphInstantiateWithParams(&t.x, g, &p)); printf(",%d", p.result_out);
}
static void instantiate_flags(void) {
    enum { AUTO_FREE = 1, UPLOAD = 2, DEVICE_LAUNCH = 4 };
    start(); fixture();
    SAY("device_launch", cuGraphInstantiate(&t.x, f.graph, DEVICE_LAUNCH));
    SAY("and_auto_free", cuGraphInstantiate(&t.x, f.graph, DEVICE_LAUNCH | AUTO_FREE));
    SAY("upload", cuGraphInstantiate(&t.x, f.graph, UPLOAD));
    say_instantiated("params_upload", f.graph, UPLOAD); say_instantiated("params_both", f.graph, DEVICE_LAUNCH | AUTO_FREE);
    CUgraph g = new_graph(); new_condition(g, 1); add_fill(g, 1); say_instantiated("params_unused_handle", g, 0);
}

#define CONDITIONAL_SCENARIOS(X) X(conditional_values) X(conditional_handles) X(conditional_bodies) X(conditional_copies) \
    X(conditional_objects) X(body_voided) X(body_lost_instantiate) X(body_and_parent_voided) X(body_stream_destroyed) \
    X(parent_voided) X(parent_ended_first) X(parent_lost_first) X(into_graph) X(into_voided) X(into_unjoined) \
    X(captured_event_modes) X(on_a_voided_stream) X(instantiate_flags)
