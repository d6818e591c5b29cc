//! Kernels, and launching them.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use super::LibraryHandle;
use crate::core::declare::{Raw, non_null};
use crate::core::device::check_device;
use crate::core::stream::StreamHandle;
use crate::driver::{self, CUkern_st, CUkernel};
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::{AnyHandle, Result};

handle! {
    /// A kernel, which runs in the context of whichever stream it is launched on. It holds its library.
    KernelHandle(Kernel) = KERNEL
}

pub(crate) struct Kernel {
    raw: Raw<CUkern_st>,
    /// Keeps the library.
    ownership: Ownership,
}

/// The shape of a launch. Start from [`new`](Self::new) and set fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchConfig {
    /// The number of blocks along x, y and z.
    pub grid: [u32; 3],
    /// The number of threads in a block along x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_memory_bytes: u32,
}

impl LaunchConfig {
    /// A launch in one dimension, with no dynamic shared memory.
    pub fn new(blocks: u32, threads_per_block: u32) -> LaunchConfig {
        LaunchConfig { grid: [blocks, 1, 1], block: [threads_per_block, 1, 1], shared_memory_bytes: 0 }
    }
}

impl LibraryHandle {
    /// The kernel of this name, as the compiler mangled it.
    pub fn kernel(&self, name: &CStr) -> Result<KernelHandle> {
        let mut raw = null_mut();
        // SAFETY: the library is alive, and the name ends in NUL.
        relaxed(|| unsafe { driver::cuLibraryGetKernel(&mut raw, self.raw(), name.as_ptr()) })
            .map_err(|error| error.because(format_args!("for {name:?}")))?;
        // SAFETY: the kernel lives as long as its library.
        unsafe { KernelHandle::borrow(raw, Some(self.as_ref())) }
    }
}

impl KernelHandle {
    /// A handle for `raw` that holds `keep_alive`. If `raw` is known, it is the known handle. A kernel is never
    /// destroyed by itself, so there is nothing to adopt.
    ///
    /// # Safety
    /// `raw` is a kernel, and stays one for as long as this handle is used.
    pub unsafe fn borrow(raw: CUkernel, keep_alive: Option<&AnyHandle>) -> Result<KernelHandle> {
        let kernel = Kernel { raw: non_null(raw)?, ownership: Ownership::default() };
        let kernel = registry::find_or_insert(Key::of(raw), |_| true, || Ok(Vacancy::new()?.fill(kernel)))?;
        kernel.as_any().keep_alive(keep_alive);
        Ok(KernelHandle(kernel))
    }

    /// The driver's handle, valid while this one is held.
    pub fn raw(&self) -> CUkernel {
        self.0.raw.0
    }

    /// One of the driver's `CU_FUNC_ATTRIBUTE_` values, on `device`.
    pub fn attribute(&self, device: i32, attribute: i32) -> Result<i32> {
        check_device(device)?;
        let mut value = 0;
        // SAFETY: the kernel is alive.
        relaxed(|| unsafe { driver::cuKernelGetAttribute(&mut value, attribute, self.raw(), device) })?;
        Ok(value)
    }

    /// Sets a writable attribute on `device`, such as the limit of dynamic shared memory.
    pub fn set_attribute(&self, device: i32, attribute: i32, value: i32) -> Result<()> {
        check_device(device)?;
        // SAFETY: the kernel is alive.
        relaxed(|| unsafe { driver::cuKernelSetAttribute(attribute, value, self.raw(), device) })
    }

    /// Queues the kernel on `stream`. Each of `uses`, of any kind, then outlives it; in a capture, the graph.
    ///
    /// # Safety
    /// `parameters` points to one value of the right type for each of the kernel's parameters, and the kernel
    /// touches only memory that is valid while it runs.
    pub unsafe fn launch(
        &self,
        stream: &StreamHandle,
        config: &LaunchConfig,
        parameters: &[*const c_void],
        uses: &[&AnyHandle],
    ) -> Result<()> {
        let parameters = if parameters.is_empty() { std::ptr::null() } else { parameters.as_ptr() };
        // SAFETY: the caller's promise.
        unsafe { self.launch_raw(stream, config, parameters, uses.iter().copied()) }
    }

    /// # Safety
    /// As for `launch`.
    pub(crate) unsafe fn launch_raw<'h>(
        &self,
        stream: &StreamHandle,
        config: &LaunchConfig,
        parameters: *const *const c_void,
        uses: impl Iterator<Item = &'h AnyHandle> + Clone,
    ) -> Result<()> {
        let LaunchConfig { grid: [gx, gy, gz], block: [bx, by, bz], shared_memory_bytes } = *config;
        stream.submit(uses, |submission| {
            // Outside a capture the kernel needs no hold, because unloading its library waits for it.
            submission.hold_if_capturing(self.as_ref())?;
            let (function, parameters) = (self.raw().cast(), parameters.cast_mut().cast());
            // SAFETY: the caller's promise. The driver takes a kernel in place of a function, and only reads the parameters.
            unsafe {
                driver::cuLaunchKernel(
                    function,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared_memory_bytes,
                    submission.raw(),
                    parameters,
                    null_mut(),
                )
            }
        })
    }
}

impl Lifecycle for Kernel {
    fn retire(&mut self, _: &Site) -> Result<(), Wait> {
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{:p}", self.raw.0));
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
