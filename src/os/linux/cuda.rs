//! The driver's opaque types that `cuda-driver-sys` has.

pub use cuda_driver_sys::{
    CUarray, CUarray_st, CUcontext, CUctx_st, CUevent, CUevent_st, CUfunc_st, CUfunction, CUgraph,
    CUgraph_st, CUgraphExec, CUgraphExec_st, CUgraphNode, CUgraphNode_st, CUgraphicsResource,
    CUgraphicsResource_st, CUlinkState, CUlinkState_st, CUmipmappedArray, CUmipmappedArray_st, CUmod_st,
    CUmodule, CUstream, CUstream_st,
};
