//! The driver's own handle types, for passing resources to and from other CUDA code.
//!
//! Those that `cuda-driver-sys` has are its types; the newer ones are declared here.

pub use cuda_driver_sys::{
    CUarray, CUarray_st, CUcontext, CUctx_st, CUevent, CUevent_st, CUfunc_st, CUfunction, CUgraph,
    CUgraph_st, CUgraphExec, CUgraphExec_st, CUgraphNode, CUgraphNode_st, CUgraphicsResource,
    CUgraphicsResource_st, CUlinkState, CUlinkState_st, CUmipmappedArray, CUmipmappedArray_st, CUmod_st,
    CUmodule, CUstream, CUstream_st,
};

macro_rules! opaque {
    ($($pointer:ident => $target:ident,)*) => {$(
        #[doc = concat!("What a [`", stringify!($pointer), "`] points to.")]
        #[repr(C)]
        pub struct $target([u8; 0]);
        #[doc = concat!("The driver's `", stringify!($pointer), "`.")]
        pub type $pointer = *mut $target;
    )*};
}

opaque! {
    CUmemoryPool => CUmemPoolHandle_st,
    CUlibrary => CUlib_st,
    CUkernel => CUkern_st,
    CUgreenCtx => CUgreenCtx_st,
}
