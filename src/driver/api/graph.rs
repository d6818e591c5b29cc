//! Building, copying and updating graphs.

use std::ffi::c_void;

use super::array::CUDA_MEMCPY3D;
use super::base::{CUhostFn, CUmemPoolProps, CUuserObject};
use super::raw::*;

entry_points! {
    safe fn cuGraphCreate(graph: &mut CUgraph, flags: u32) = 10000;
    unsafe fn cuGraphClone(clone: &mut CUgraph, graph: CUgraph) = 10000;
    unsafe fn cuGraphGetNodes(graph: CUgraph, nodes: *mut CUgraphNode, count: &mut usize) = 10000;
    unsafe fn cuGraphNodeFindInClone(found: &mut CUgraphNode, original: CUgraphNode, clone: CUgraph) = 10000;
    unsafe fn cuGraphNodeGetType(node: CUgraphNode, kind: &mut i32) = 10000;
    unsafe fn cuGraphChildGraphNodeGetGraph(node: CUgraphNode, child: &mut CUgraph) = 10000;
    unsafe fn cuGraphDestroyNode(node: CUgraphNode) = 10000;
    unsafe fn cuGraphAddDependencies(graph: CUgraph, from: &CUgraphNode, to: &CUgraphNode, count: usize) = 10000;
    unsafe fn cuGraphRemoveDependencies(graph: CUgraph, from: &CUgraphNode, to: &CUgraphNode, count: usize) = 10000;
    unsafe fn cuGraphReleaseUserObject(graph: CUgraph, object: CUuserObject, count: u32) = 11030;

    unsafe fn cuGraphAddEmptyNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
    ) = 10000;
    unsafe fn cuGraphAddKernelNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        launch: &CUDA_KERNEL_NODE_PARAMS,
    ) = 12000;
    unsafe fn cuGraphAddMemcpyNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        copy: &CUDA_MEMCPY3D, context: CUcontext,
    ) = 10000;
    unsafe fn cuGraphAddMemsetNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        fill: &CUDA_MEMSET_NODE_PARAMS, context: CUcontext,
    ) = 10000;
    unsafe fn cuGraphAddHostNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        call: &CUDA_HOST_NODE_PARAMS,
    ) = 10000;
    unsafe fn cuGraphAddEventRecordNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize, event: CUevent,
    ) = 11010;
    unsafe fn cuGraphAddEventWaitNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize, event: CUevent,
    ) = 11010;
    unsafe fn cuGraphAddChildGraphNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize, child: CUgraph,
    ) = 10000;
    unsafe fn cuGraphAddMemAllocNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        allocation: &mut CUDA_MEM_ALLOC_NODE_PARAMS,
    ) = 11040;
    unsafe fn cuGraphAddMemFreeNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize, address: u64,
    ) = 11040;

    unsafe fn cuGraphKernelNodeSetParams(node: CUgraphNode, launch: &CUDA_KERNEL_NODE_PARAMS) = 12000;
    unsafe fn cuGraphMemcpyNodeSetParams(node: CUgraphNode, copy: &CUDA_MEMCPY3D) = 10000;
    unsafe fn cuGraphMemsetNodeSetParams(node: CUgraphNode, fill: &CUDA_MEMSET_NODE_PARAMS) = 10000;
    unsafe fn cuGraphHostNodeSetParams(node: CUgraphNode, call: &CUDA_HOST_NODE_PARAMS) = 10000;
    unsafe fn cuGraphEventRecordNodeSetEvent(node: CUgraphNode, event: CUevent) = 11010;
    unsafe fn cuGraphEventWaitNodeSetEvent(node: CUgraphNode, event: CUevent) = 11010;
    unsafe fn cuGraphNodeSetParams(node: CUgraphNode, parameters: &mut CUgraphNodeParams) = 12020;

    unsafe fn cuGraphExecKernelNodeSetParams(
        exec: CUgraphExec, node: CUgraphNode, launch: &CUDA_KERNEL_NODE_PARAMS,
    ) = 12000;
    unsafe fn cuGraphExecMemcpyNodeSetParams(
        exec: CUgraphExec, node: CUgraphNode, copy: &CUDA_MEMCPY3D, context: CUcontext,
    ) = 10020;
    unsafe fn cuGraphExecMemsetNodeSetParams(
        exec: CUgraphExec, node: CUgraphNode, fill: &CUDA_MEMSET_NODE_PARAMS, context: CUcontext,
    ) = 10020;
    unsafe fn cuGraphExecHostNodeSetParams(exec: CUgraphExec, node: CUgraphNode, call: &CUDA_HOST_NODE_PARAMS) = 10020;
    unsafe fn cuGraphExecEventRecordNodeSetEvent(exec: CUgraphExec, node: CUgraphNode, event: CUevent) = 11010;
    unsafe fn cuGraphExecEventWaitNodeSetEvent(exec: CUgraphExec, node: CUgraphNode, event: CUevent) = 11010;
    unsafe fn cuGraphExecChildGraphNodeSetParams(exec: CUgraphExec, node: CUgraphNode, child: CUgraph) = 11010;
    unsafe fn cuGraphExecUpdate(exec: CUgraphExec, graph: CUgraph, info: &mut CUgraphExecUpdateResultInfo) = 12000;
    unsafe fn cuGraphNodeSetEnabled(exec: CUgraphExec, node: CUgraphNode, enabled: u32) = 11060;
    unsafe fn cuGraphNodeGetDependencies(node: CUgraphNode, nodes: *mut CUgraphNode, count: &mut usize) = 10000;
    unsafe fn cuGraphNodeGetDependencies_v2(
        node: CUgraphNode, nodes: *mut CUgraphNode, edges: *mut u64, count: &mut usize,
    ) = 12030;
    unsafe fn cuGraphConditionalHandleCreate(
        condition: &mut u64, graph: CUgraph, context: CUcontext, default: u32, flags: u32,
    ) = 12030;
    unsafe fn cuGraphAddNode(
        node: &mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        parameters: &mut CUgraphNodeParams,
    ) = 12020;
    unsafe fn cuStreamBeginCaptureToGraph(
        stream: CUstream, graph: CUgraph, after: *const CUgraphNode, edges: *const u64, count: usize, mode: i32,
    ) = 12030;
    unsafe fn cuStreamUpdateCaptureDependencies(stream: CUstream, nodes: &mut CUgraphNode, count: usize, flags: u32) = 11030;
    safe fn cuDeviceGraphMemTrim(device: i32) = 11040;
    unsafe fn cuGraphUpload(exec: CUgraphExec, stream: CUstream) = 11010;
}

constants! {
    CU_GRAPH_NODE_TYPE_KERNEL: i32 = 0;
    CU_GRAPH_NODE_TYPE_MEMCPY: i32 = 1;
    CU_GRAPH_NODE_TYPE_MEMSET: i32 = 2;
    CU_GRAPH_NODE_TYPE_HOST: i32 = 3;
    CU_GRAPH_NODE_TYPE_GRAPH: i32 = 4;
    CU_GRAPH_NODE_TYPE_EMPTY: i32 = 5;
    CU_GRAPH_NODE_TYPE_WAIT_EVENT: i32 = 6;
    CU_GRAPH_NODE_TYPE_EVENT_RECORD: i32 = 7;
    CU_GRAPH_NODE_TYPE_MEM_ALLOC: i32 = 10;
    CU_GRAPH_NODE_TYPE_MEM_FREE: i32 = 11;

    CU_GRAPH_NODE_TYPE_CONDITIONAL: i32 = 13;
    CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH: u32 = 1;
    CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH: u32 = 4;
    CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY: u32 = 8;
    CU_GRAPH_COND_TYPE_IF: i32 = 0;
    CU_GRAPH_COND_TYPE_WHILE: i32 = 1;
    CU_GRAPH_COND_TYPE_SWITCH: i32 = 2;
    CU_GRAPH_COND_ASSIGN_DEFAULT: u32 = 1;
    CU_STREAM_SET_CAPTURE_DEPENDENCIES: u32 = 1;
    CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED: i32 = 2;
    CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED: i32 = 3;
    CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED: i32 = 5;
}

structs! {
    CUDA_KERNEL_NODE_PARAMS {
        func: CUfunction,
        grid @ "gridDimX": [u32; 3],
        block @ "blockDimX": [u32; 3],
        sharedMemBytes: u32,
        kernelParams: *const *const c_void,
        extra: usize,
        kern: CUkernel,
        ctx: CUcontext,
    }
    CUDA_MEMSET_NODE_PARAMS {
        dst: u64,
        pitch: usize,
        value: u32,
        elementSize: u32,
        width: usize,
        height: usize,
    }
    CUDA_HOST_NODE_PARAMS {
        function @ "fn": Option<CUhostFn>,
        userData: *mut c_void,
    }
    CUDA_MEM_ALLOC_NODE_PARAMS {
        poolProps: CUmemPoolProps,
        accessDescs: usize,
        accessDescCount: usize,
        bytesize: usize,
        dptr: u64,
    }
    CUgraphNodeParams {
        kind @ "type": i32,
        reserved0: [i32; 3],
        childOrCondition @ "conditional.handle": u64,
        conditionalType @ "conditional.type": i32,
        bodyCount @ "conditional.size": u32,
        bodies @ "conditional.phGraph_out": *const CUgraph,
        context @ "conditional.ctx": CUcontext,
        rest @ "reserved1[4]": [i64; 26],
    }
    CUgraphExecUpdateResultInfo {
        result: i32,
        errorNode: CUgraphNode,
        errorFromNode: CUgraphNode,
    }
}
