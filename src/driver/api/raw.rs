//! The driver's own handle types, for passing resources to and from other CUDA code.
//!
//! On Linux, those that `cuda-driver-sys` has are its types. The newer ones are declared here.

pub use crate::os::cuda::*;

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
