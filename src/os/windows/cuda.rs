//! The driver's opaque types that `cuda-driver-sys` has. That crate cannot be built on Windows without a toolkit.

macro_rules! opaque {
    ($($pointer:ident => $target:ident,)*) => {$(
        #[doc = concat!("What a [`", stringify!($pointer), "`] points to.")]
        #[derive(Clone, Copy, Debug)]
        #[repr(C)]
        pub struct $target([u8; 0]);
        #[doc = concat!("The driver's `", stringify!($pointer), "`.")]
        pub type $pointer = *mut $target;
    )*};
}

opaque! {
    CUarray => CUarray_st,
    CUcontext => CUctx_st,
    CUevent => CUevent_st,
    CUfunction => CUfunc_st,
    CUgraph => CUgraph_st,
    CUgraphExec => CUgraphExec_st,
    CUgraphNode => CUgraphNode_st,
    CUgraphicsResource => CUgraphicsResource_st,
    CUlinkState => CUlinkState_st,
    CUmipmappedArray => CUmipmappedArray_st,
    CUmodule => CUmod_st,
    CUstream => CUstream_st,
}
