/* Rows that graphs rely on. Included by probe.c, whose helpers they use. */

static CUgraph new_graph(void) { CUgraph g; MUST(cuGraphCreate(&g, 0)); return g; }
static CUgraphExec new_exec(CUgraph g) { CUgraphExec x; MUST(cuGraphInstantiate(&x, g, 0)); return x; }
static CUDA_MEMSET_NODE_PARAMS fill_of(CUdeviceptr p, unsigned value, size_t size) {
    return (CUDA_MEMSET_NODE_PARAMS){.dst = p, .value = value, .elementSize = 1, .width = size, .height = 1};
}
static CUgraphNode add_fill(CUgraph g, unsigned value) {
    CUgraphNode n; CUDA_MEMSET_NODE_PARAMS p = fill_of(f.sync_ptr, value, 16);
    MUST(cuGraphAddMemsetNode(&n, g, 0, 0, &p, own));
    return n;
}
static CUgraphNode add_child(CUgraph g, CUgraph child) {
    CUgraphNode n; MUST(cuGraphAddChildGraphNode(&n, g, 0, 0, child)); return n;
}
static CUgraph child_of(CUgraphNode n) { CUgraph g; MUST(cuGraphChildGraphNodeGetGraph(n, &g)); return g; }
static CUgraphNode add_allocation(CUgraph g, CUdeviceptr *out) {
    CUgraphNode n; CUDA_MEM_ALLOC_NODE_PARAMS p = {.poolProps = pool_props(), .bytesize = 4096};
    p.poolProps.maxSize = 0;
    MUST(cuGraphAddMemAllocNode(&n, g, 0, 0, &p));
    *out = p.dptr;
    return n;
}
static CUuserObject give_object(CUgraph g) {
    CUuserObject object;
    destroyed = 0;
    MUST(cuUserObjectCreate(&object, 0, count_destruction, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    MUST(cuGraphRetainUserObject(g, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    return object;
}
static int byte_after_launch(CUgraphExec x) {
    unsigned char byte;
    MUST(cuGraphLaunch(x, f.stream)); MUST(cuStreamSynchronize(f.stream)); MUST(cuMemcpyDtoH(&byte, f.sync_ptr, 1));
    return byte;
}

/* Which copies of a graph get its user objects, and when one that is taken back is destroyed. */
static void graph_object_copies(void) {
    CUgraph clone;
    start(); fixture();
    CUuserObject object = give_object(f.graph);
    MUST(cuGraphReleaseUserObject(f.graph, object, 1)); SAY("gone_at_once", destroyed);
    object = give_object(f.graph);
    MUST(cuUserObjectRetain(object, 1)); MUST(cuGraphReleaseUserObject(f.graph, object, 1));
    CUgraphExec x = new_exec(f.graph); MUST(cuGraphClone(&clone, f.graph));
    MUST(cuUserObjectRelease(object, 1)); SAY("not_in_copies_made_without", destroyed);
    object = give_object(f.graph);
    MUST(cuGraphClone(&clone, f.graph)); MUST(cuGraphReleaseUserObject(f.graph, object, 1)); SAY("in_clone", !destroyed);
    CUgraph parent = new_graph(); CUgraphNode node = add_child(parent, clone);
    MUST(cuGraphDestroy(clone)); SAY("in_child", !destroyed);
    MUST(cuGraphDestroyNode(node)); SAY("gone_with_node", destroyed);
    give_object(child_of(add_child(parent, f.graph)));
    MUST(cuGraphClone(&clone, parent)); MUST(cuGraphDestroy(parent)); SAY("in_clone_of_parent", !destroyed);
    x = new_exec(clone); MUST(cuGraphDestroy(clone)); SAY("in_exec_of_parent", !destroyed);
    MUST(cuGraphExecDestroy(x)); SAY("gone_with_exec", destroyed);
}
static void graph_children(void) {
    CUgraph clone; CUgraphNode found, inner; CUgraphNodeParams replacement = {.type = CU_GRAPH_NODE_TYPE_GRAPH};
    start(); fixture();
    CUgraph leaf = new_graph(), middle = new_graph(), root = new_graph();
    CUgraphNode fill = add_fill(leaf, 1), in_middle = add_child(middle, leaf), in_root = add_child(root, middle);
    SAY("find_in_child", cuGraphNodeFindInClone(&fill, fill, child_of(in_middle)));
    MUST(cuGraphNodeFindInClone(&found, in_middle, child_of(in_root)));
    SAY("find_in_grandchild", cuGraphNodeFindInClone(&inner, fill, child_of(found)));
    MUST(cuGraphClone(&clone, root)); MUST(cuGraphNodeFindInClone(&found, in_root, clone));
    SAY("find_stranger", cuGraphNodeFindInClone(&found, fill, clone));
    CUDA_MEMSET_NODE_PARAMS p = fill_of(f.sync_ptr, 2, 16);
    SAY("edit_inside", cuGraphMemsetNodeSetParams(inner, &p));
    CUgraphExec x = new_exec(root); SAY("byte", byte_after_launch(x));
    p.value = 3; SAY("exec_edit_inside", cuGraphExecMemsetNodeSetParams(x, inner, &p, own)); SAY("byte", byte_after_launch(x));
    SAY("exec_replace", cuGraphExecChildGraphNodeSetParams(x, in_root, middle)); SAY("byte", byte_after_launch(x));
    SAY("exec_replace_other_shape", cuGraphExecChildGraphNodeSetParams(x, in_root, new_graph()));
    replacement.graph.graph = leaf = new_graph(); fill = add_fill(leaf, 4);
    give_object(child_of(in_root));
    SAY("replace", cuGraphNodeSetParams(in_root, &replacement)); SAY("old_object_gone", destroyed);
    SAY("find_in_replacement", cuGraphNodeFindInClone(&found, fill, child_of(in_root)));
    SAY("byte", byte_after_launch(new_exec(root)));
}
static void graph_exec_updates(void) {
    CUgraphExecUpdateResultInfo info; CUgraph clone; CUgraphNode twin;
    start(); fixture();
    CUgraph g = new_graph(); CUgraphNode fill = add_fill(g, 1); give_object(g);
    CUgraphExec x = new_exec(g);
    CUgraph next = new_graph(); twin = add_fill(next, 2);
    SAY("whole", cuGraphExecUpdate(x, next, &info)); SAY("byte", byte_after_launch(x));
    CUDA_MEMSET_NODE_PARAMS p = fill_of(f.sync_ptr, 3, 16);
    SAY("by_new_node", cuGraphExecMemsetNodeSetParams(x, twin, &p, own));
    SAY("by_first_node", cuGraphExecMemsetNodeSetParams(x, fill, &p, own)); SAY("byte", byte_after_launch(x));
    MUST(cuGraphClone(&clone, g)); MUST(cuGraphNodeFindInClone(&twin, fill, clone));
    SAY("by_clones_node", cuGraphExecMemsetNodeSetParams(x, twin, &p, own)); MUST(cuGraphDestroy(clone));
    SAY("by_later_node", cuGraphExecMemsetNodeSetParams(x, add_fill(g, 4), &p, own));
    SAY("other_shape", cuGraphExecUpdate(x, g, &info)); SAY("result", info.result); SAY("byte", byte_after_launch(x));
    MUST(cuMemsetD8Async(f.sync_ptr, 0, 1, f.stream));
    SAY("disable", cuGraphNodeSetEnabled(x, fill, 0)); SAY("byte", byte_after_launch(x));
    MUST(cuGraphDestroy(g)); SAY("first_object_gone", destroyed);
}
/* Launches and uploads of one executable run in turn, whatever their streams. */
static void graph_launch_order(void) {
    CUDA_MEMSET_NODE_PARAMS p; unsigned char byte;
    start(); fixture(); sem_init(&gate, 0, 0);
    CUgraph g = new_graph(); CUgraphNode fill = add_fill(g, 1); CUgraphExec x = new_exec(g);
    CUstream second = new_stream(), third = new_stream();
    MUST(cuLaunchHostFunc(f.stream, wait_at_gate, 0)); MUST(cuGraphLaunch(x, f.stream));
    p = fill_of(f.sync_ptr + 16, 2, 16); SAY("update_meanwhile", cuGraphExecMemsetNodeSetParams(x, fill, &p, own));
    SAY("upload", cuGraphUpload(x, second)); MUST(cuEventRecord(f.event, second));
    usleep(100000); SAY("after_upload", cuEventQuery(f.event));
    MUST(cuGraphLaunch(x, third)); MUST(cuGraphExecDestroy(x)); usleep(100000); SAY("after_launch", cuStreamQuery(third));
    sem_post(&gate); MUST(cuStreamSynchronize(third)); SAY("in_the_end", cuEventQuery(f.event));
    MUST(cuMemcpyDtoH(&byte, f.sync_ptr, 1)); SAY("first_kept_its_parameters", byte == 1);
}
/* The same with no change in between, which leaves an upload nothing to do. */
static void graph_idle_upload(void) {
    start(); fixture(); sem_init(&gate, 0, 0);
    CUgraph g = new_graph(); CUgraphNode n; CUstream second = new_stream();
    CUDA_KERNEL_NODE_PARAMS k = {0, 1, 1, 1, 1, 1, 1, .kern = f.kernel, .ctx = own};
    MUST(cuGraphAddKernelNode(&n, g, 0, 0, &k));
    CUgraphExec x = new_exec(g); byte_after_launch(x);
    MUST(cuLaunchHostFunc(f.stream, wait_at_gate, 0)); MUST(cuGraphLaunch(x, f.stream));
    SAY("upload", cuGraphUpload(x, second)); MUST(cuEventRecord(f.event, second));
    usleep(100000); SAY("after_upload", cuEventQuery(f.event));
    sem_post(&gate); SAY("in_the_end", cuEventSynchronize(f.event));
}
static void graph_memory_nodes(void) {
    CUdeviceptr p; CUgraph clone; CUgraphNode n; CUgraphExec x, second;
    start(); fixture();
    CUgraph g = new_graph(), freeing = new_graph(); CUgraphNode fill = add_fill(g, 1); add_allocation(g, &p);
    SAY("clone", cuGraphClone(&clone, g)); SAY("remove_node", cuGraphDestroyNode(fill));
    SAY("as_child", cuGraphAddChildGraphNode(&n, new_graph(), 0, 0, g));
    x = new_exec(g); SAY("second_exec", cuGraphInstantiate(&second, g, 0));
    SAY("free_node", cuGraphAddMemFreeNode(&n, freeing, 0, 0, p)); second = new_exec(freeing);
    SAY("free_first", cuGraphLaunch(second, f.stream));
    SAY("launch", cuGraphLaunch(x, f.stream)); SAY("upload_unfreed", cuGraphUpload(x, f.stream));
    SAY("free", cuGraphLaunch(second, f.stream)); SAY("upload_freed", cuGraphUpload(second, f.stream));
    SAY("relaunch", cuGraphLaunch(x, f.stream)); MUST(cuStreamSynchronize(f.stream));
    MUST(cuGraphExecDestroy(x)); MUST(cuGraphDestroy(g)); MUST(cuGraphExecDestroy(second)); MUST(cuGraphDestroy(freeing));
    SAY("outlives_graph", cuMemsetD8Async(p, 1, 16, f.stream)); SAY("free_async", cuMemFreeAsync(p, f.stream));
    g = new_graph(); n = add_allocation(g, &p);
    MUST(cuGraphInstantiate(&x, g, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
    MUST(cuGraphLaunch(x, f.stream)); SAY("auto_free", cuGraphLaunch(x, f.stream));
    MUST(cuStreamSynchronize(f.stream)); MUST(cuGraphExecDestroy(x)); SAY("left_by_auto_free", cuMemFreeAsync(p, f.stream));
    g = new_graph(); n = add_allocation(g, &p); MUST(cuGraphAddMemFreeNode(&fill, g, &n, 1, p));
    SAY("remove_edge", cuGraphRemoveDependencies(g, &n, &fill, 0, 1));
    SAY("free_twice", cuGraphAddMemFreeNode(&n, new_graph(), 0, 0, p));
}
static void graph_reset_memory(void) {
    CUdeviceptr p; CUgraph g; unsigned char byte;
    start(); add_allocation(g = new_graph(), &p);
    MUST(cuGraphLaunch(new_exec(g), new_stream())); MUST(cuCtxSynchronize());
    MUST(cuDevicePrimaryCtxReset(0)); MUST(cuDevicePrimaryCtxRetain(&own, 0)); MUST(cuGraphDestroy(g));
    SAY("read", cuMemcpyDtoH(&byte, p, 1)); SAY("free_async", cuMemFreeAsync(p, new_stream()));
    SAY("synchronize", cuCtxSynchronize());
}
static void graph_bad_edits(void) {
    CUgraphNode n; CUgraphExec x; CUDA_MEMSET_NODE_PARAMS p;
    start(); fixture();
    CUgraph g = new_graph(); CUgraphNode a = add_fill(g, 1), b = add_fill(g, 2), twice[] = {a, a};
    SAY("dependency_twice", cuGraphAddEmptyNode(&n, g, twice, 2));
    SAY("foreign_dependency", cuGraphAddEmptyNode(&n, new_graph(), &a, 1));
    SAY("self_edge", cuGraphAddDependencies(g, &a, &a, 0, 1)); SAY("no_such_edge", cuGraphRemoveDependencies(g, &a, &b, 0, 1));
    MUST(cuGraphAddDependencies(g, &a, &b, 0, 1)); SAY("edge_twice", cuGraphAddDependencies(g, &a, &b, 0, 1));
    SAY("cycle", cuGraphAddDependencies(g, &b, &a, 0, 1)); SAY("instantiate", cuGraphInstantiate(&x, g, 0));
    p = fill_of(f.sync_ptr, 1, 0); SAY("fill_nothing", cuGraphAddMemsetNode(&n, g, 0, 0, &p, own));
    CUDA_KERNEL_NODE_PARAMS k = {0, 1, 1, 1, 4096, 1, 1, .kern = f.kernel, .ctx = own};
    SAY("huge_block", cuGraphAddKernelNode(&n, g, 0, 0, &k));
    SAY("launch_empty", cuGraphLaunch(new_exec(new_graph()), f.stream));
}

#define GRAPH_SCENARIOS(X) X(graph_object_copies) X(graph_children) X(graph_exec_updates) X(graph_launch_order) \
    X(graph_idle_upload) X(graph_memory_nodes) X(graph_reset_memory) X(graph_bad_edits)
