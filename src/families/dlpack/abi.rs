//! The structs of DLPack 1.x, as `dlpack.h` lays them out.

use std::ffi::c_void;

use crate::{Error, Result, Status};

/// The version that we write. Any minor version of the same major can be read.
pub const VERSION: DLPackVersion = DLPackVersion { major: 1, minor: 1 };

pub(super) const READ_ONLY: u64 = 1;
pub(super) const PADDED: u64 = 4;

/// A version of DLPack.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DLPackVersion {
    /// Changes with the layout of the structs.
    pub major: u32,
    /// Changes when codes are added.
    pub minor: u32,
}

/// Where a tensor's memory is.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DLDevice {
    /// One of the constants here, or another of DLPack's.
    pub device_type: i32,
    /// The device's number for [`CUDA`](Self::CUDA), and otherwise 0.
    pub device_id: i32,
}

impl DLDevice {
    /// Host memory.
    pub const CPU: i32 = 1;
    /// Device memory.
    pub const CUDA: i32 = 2;
    /// Pinned host memory.
    pub const CUDA_HOST: i32 = 3;
    /// Managed memory.
    pub const CUDA_MANAGED: i32 = 13;
}

/// The type of a tensor's elements.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DLDataType {
    /// DLPack's code: 0 signed, 1 unsigned, 2 float, 4 bfloat, 5 complex, 6 bool, and so on.
    pub code: u8,
    /// The bits in one lane.
    pub bits: u8,
    /// The lanes in one element, which is 1 but for vector types.
    pub lanes: u16,
}

/// A tensor, without its ownership.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DLTensor {
    /// The memory, or null if there is no element.
    pub data: *mut c_void,
    /// Where it is.
    pub device: DLDevice,
    /// How many dimensions there are.
    pub ndim: i32,
    /// The type of the elements.
    pub dtype: DLDataType,
    /// The length of each dimension.
    pub shape: *mut i64,
    /// The step along each dimension, in elements. Null means row-major.
    pub strides: *mut i64,
    /// How far from `data` the element with all indices 0 is.
    pub byte_offset: u64,
}

/// A tensor on loan from its producer, until the consumer calls the deleter.
#[repr(C)]
#[derive(Debug)]
pub struct DLManagedTensorVersioned {
    /// With another major version, only the deleter may be used.
    pub version: DLPackVersion,
    /// The producer's own.
    pub manager_ctx: *mut c_void,
    /// Ends the loan, and frees this struct.
    pub deleter: Option<unsafe extern "C" fn(*mut DLManagedTensorVersioned)>,
    /// 1 for read-only, 2 for a copy, 4 for sub-byte types that are padded to a byte.
    pub flags: u64,
    /// The tensor.
    pub dl_tensor: DLTensor,
}

/// The struct of DLPack before 1.0, which has no version and no flags.
#[repr(C)]
#[derive(Debug)]
pub struct DLManagedTensor {
    /// The tensor.
    pub dl_tensor: DLTensor,
    /// The producer's own.
    pub manager_ctx: *mut c_void,
    /// Ends the loan, and frees this struct.
    pub deleter: Option<unsafe extern "C" fn(*mut DLManagedTensor)>,
}

/// [`DLManagedTensorVersioned`] or [`DLManagedTensor`].
pub trait ManagedTensor: sealed::Managed {}

impl ManagedTensor for DLManagedTensorVersioned {}
impl ManagedTensor for DLManagedTensor {}

pub(super) mod sealed {
    use super::*;

    pub type Deleter<M> = unsafe extern "C" fn(*mut M);

    pub trait Managed: Sized + 'static {
        fn new(tensor: DLTensor, flags: u64, deleter: Deleter<Self>) -> Result<Self>;

        /// The tensor and its flags.
        ///
        /// # Safety
        /// `this` is such a struct, of any version.
        unsafe fn contents(this: *const Self) -> Result<(DLTensor, u64)>;

        /// # Safety
        /// As for `contents`.
        unsafe fn deleter(this: *const Self) -> Option<Deleter<Self>>;
    }

    impl Managed for DLManagedTensorVersioned {
        fn new(dl_tensor: DLTensor, flags: u64, deleter: Deleter<Self>) -> Result<Self> {
            let manager_ctx = std::ptr::null_mut();
            Ok(Self { version: VERSION, manager_ctx, deleter: Some(deleter), flags, dl_tensor })
        }

        unsafe fn contents(this: *const Self) -> Result<(DLTensor, u64)> {
            // SAFETY: every version begins with its number.
            let DLPackVersion { major, minor } = unsafe { (*this).version };
            if major != VERSION.major {
                let cause = format!("the tensor is of DLPack version {major}.{minor}, and only 1.x is known");
                return Err(Error::new(Status::UNSUPPORTED, cause));
            }
            // SAFETY: it has our layout.
            Ok(unsafe { ((*this).dl_tensor, (*this).flags) })
        }

        unsafe fn deleter(this: *const Self) -> Option<Deleter<Self>> {
            // SAFETY: every version has it in this place.
            unsafe { (*this).deleter }
        }
    }

    impl Managed for DLManagedTensor {
        fn new(dl_tensor: DLTensor, flags: u64, deleter: Deleter<Self>) -> Result<Self> {
            if flags != 0 {
                return Err(Error::invalid("a legacy DLPack tensor cannot be read-only or padded"));
            }
            Ok(Self { dl_tensor, manager_ctx: std::ptr::null_mut(), deleter: Some(deleter) })
        }

        unsafe fn contents(this: *const Self) -> Result<(DLTensor, u64)> {
            // SAFETY: the caller's promise.
            Ok((unsafe { (*this).dl_tensor }, 0))
        }

        unsafe fn deleter(this: *const Self) -> Option<Deleter<Self>> {
            // SAFETY: the caller's promise.
            unsafe { (*this).deleter }
        }
    }
}
