//! Kernels.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::LibraryHandle;
use crate::core::context::ContextHandle;
use crate::core::declare::{Raw, non_null};
use crate::core::device::check_device;
use crate::driver::{self, CUfunction, CUkern_st, CUkernel};
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::{AnyHandle, Error, Result, Status};

handle! {
    /// A kernel, which runs in the context of whichever stream it is launched on. It holds its library.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// # let library = unsafe { LibraryHandle::load_file("kernels.ptx") }?;
    /// let (kernel, buffer) = (library.kernel(c"clear")?, DevicePtrHandle::alloc(&stream, 1024)?);
    /// let (config, address) = (LaunchConfig::new(1, 256), buffer.address());
    /// // SAFETY: its one parameter is a pointer to 256 floats.
    /// unsafe { kernel.launch(&stream, &config, &[(&raw const address).cast()], &[buffer.as_ref()]) }?;
    /// # Ok::<(), Error>(())
    /// ```
    KernelHandle(Kernel) = KERNEL
}

pub(crate) struct Kernel {
    raw: Raw<CUkern_st>,
    /// For a module's function, which is a `CUfunction`.
    pub context: Option<ContextHandle>,
    parameter_sizes: OnceLock<Box<[usize]>>,
    /// Keeps the library or the module.
    ownership: Ownership,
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
        // SAFETY: the caller's promise.
        unsafe { KernelHandle::find(raw, None, keep_alive) }
    }

    /// # Safety
    /// As for `borrow`. With a `context`, `raw` is a `CUfunction` of that.
    pub(crate) unsafe fn find(
        raw: CUkernel,
        context: Option<&ContextHandle>,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<KernelHandle> {
        let key = context.map_or(Key::of(raw), |context| Key::within(context.0.root().id, raw));
        let (raw, context) = (non_null(raw)?, context.cloned());
        let kernel =
            Kernel { raw, context, parameter_sizes: OnceLock::new(), ownership: Ownership::default() };
        let kernel = registry::find_or_insert(key, |_| true, || Ok(Vacancy::new()?.fill(kernel)))?;
        kernel.as_any().keep_alive(keep_alive);
        Ok(KernelHandle(kernel))
    }

    /// The driver's handle, valid while this one is held. That of a module's kernel is really a `CUfunction`.
    pub fn raw(&self) -> CUkernel {
        self.0.raw.0
    }

    /// One of the driver's `CU_FUNC_ATTRIBUTE_` values, on `device`.
    pub fn attribute(&self, device: i32, attribute: i32) -> Result<i32> {
        check_device(device)?;
        let mut value = 0;
        // SAFETY: the kernel is alive.
        unsafe {
            self.as_function(device, |function| driver::cuFuncGetAttribute(&mut value, attribute, function))
                .unwrap_or_else(|| {
                    relaxed(|| driver::cuKernelGetAttribute(&mut value, attribute, self.raw(), device))
                })
        }?;
        Ok(value)
    }

    /// Sets a writable attribute on `device`, such as the limit of dynamic shared memory.
    pub fn set_attribute(&self, device: i32, attribute: i32, value: i32) -> Result<()> {
        check_device(device)?;
        // SAFETY: the kernel is alive.
        unsafe {
            self.as_function(device, |function| driver::cuFuncSetAttribute(function, attribute, value))
                .unwrap_or_else(|| {
                    relaxed(|| driver::cuKernelSetAttribute(attribute, value, self.raw(), device))
                })
        }
    }

    /// The size of each of the kernel's parameters. To tell, the driver loads it into `context`. It needs CUDA 12.4.
    pub fn parameter_sizes(&self, context: &ContextHandle) -> Result<&[usize]> {
        if let Some(sizes) = self.0.parameter_sizes.get() {
            return Ok(sizes);
        }
        let (raw, mut sizes) = (self.raw(), Vec::new());
        loop {
            let (index, mut offset, mut size) = (sizes.len(), 0, 0);
            // SAFETY: the kernel is alive, and is a function exactly if it has a context.
            let asked =
                relaxed(|| unsafe {
                    match &self.0.context {
                        None => context
                            .within(|| driver::cuKernelGetParamInfo(raw, index, &mut offset, &mut size)),
                        Some(own) => own
                            .within(|| driver::cuFuncGetParamInfo(raw.cast(), index, &mut offset, &mut size)),
                    }
                });
            match asked {
                // The driver has no other way to tell how many there are.
                Err(error) if error.is(driver::CUDA_ERROR_INVALID_VALUE) => break,
                outcome => outcome.map(|()| sizes.push(size))?,
            }
        }
        Ok(self.0.parameter_sizes.get_or_init(|| sizes.into()))
    }

    /// Runs `operation` on a module's function, which must be of `device`. `None` for a library's kernel.
    fn as_function(
        &self,
        device: i32,
        operation: impl FnOnce(CUfunction) -> Result<()>,
    ) -> Option<Result<()>> {
        let context = self.0.context.as_ref()?;
        Some(match context.device() {
            own if own == device => context.within(|| relaxed(|| operation(self.raw().cast()))),
            own => Err(Error::new(Status::WRONG_CONTEXT, format!("the kernel's module is on device {own}"))),
        })
    }
}

impl Lifecycle for Kernel {
    fn retire(&mut self, _: &Site) -> Result<(), Wait> {
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{:p}", self.raw.0)).holds(&self.context);
    }

    fn check(&self) -> Result<()> {
        self.context.as_ref().map_or(Ok(()), |context| context.0.check())
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
