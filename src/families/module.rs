//! Modules: device code that is loaded into one context.

use std::ffi::CStr;
use std::ptr::null_mut;

use crate::Result;
use crate::core::context::{ContextHandle, Member, MemberKind, member_methods};
use crate::core::teardown::Cost;
use crate::driver::{self, CUfunction, CUmod_st, CUmodule};
use crate::families::library::{CompilerLog, KernelHandle, global, image};
use crate::memory::buffer::DevicePtrHandle;
use crate::memory::shortage::Need;

handle! {
    /// Device code in one context, which it holds. Unloading it waits for the GPU, so that happens in the
    /// background. New code is better off with a [`LibraryHandle`](crate::LibraryHandle).
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let ptx = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry nop() { ret; }";
    /// // SAFETY: it is PTX.
    /// let kernel = unsafe { ModuleHandle::load(&context, ptx) }?.kernel(c"nop")?;
    /// # Ok::<(), Error>(())
    /// ```
    ModuleHandle(Member<Module>) = MODULE
}

member_methods!(ModuleHandle(CUmodule), adopt);

#[derive(Default)]
pub(crate) struct Module {
    /// The driver keeps its address.
    _log: Option<CompilerLog>,
}

impl ModuleHandle {
    /// Loads PTX, a cubin or a fatbin into `context`. PTX need not end in NUL. If it does not compile, the error
    /// has the [`compiler_log`](crate::Error::compiler_log).
    ///
    /// # Safety
    /// The driver trusts the inside of a cubin or a fatbin, so it must be what a compiler wrote.
    pub unsafe fn load(context: &ContextHandle, code: &[u8]) -> Result<ModuleHandle> {
        let (code, log) = (image::prepare(code)?, CompilerLog::new());
        let load = || {
            let (mut raw, (options, values, count)) = (null_mut(), log.options());
            // SAFETY: the caller's promise; the code ends in NUL, and the log outlives the module.
            unsafe { driver::cuModuleLoadDataEx(&mut raw, code.as_ptr().cast(), count, options, values) }?;
            Ok((raw, Module { _log: Some(log.clone()) }))
        };
        let module =
            Need::unsized_on(context.device()).meet(|| Member::create(context, None, load)).map(ModuleHandle);
        // SAFETY: the load is over.
        module.map_err(|error| error.with_compiler_log(unsafe { log.text() }))
    }

    /// The driver's function of this name, as the compiler mangled it, valid while this handle is held.
    pub fn raw_function(&self, name: &CStr) -> Result<CUfunction> {
        let mut function = null_mut();
        // SAFETY: the module is alive, and the name ends in NUL.
        let get = |raw| unsafe { driver::cuModuleGetFunction(&mut function, raw, name.as_ptr()) };
        self.0.with_raw(get).map_err(|error| error.because(format_args!("for {name:?}")))?;
        Ok(function)
    }

    /// The kernel of this name, as the compiler mangled it, for the streams of this context. It holds the module.
    pub fn kernel(&self, name: &CStr) -> Result<KernelHandle> {
        // SAFETY: the function is of that context, and lives as long as its module.
        unsafe {
            KernelHandle::find(self.raw_function(name)?.cast(), Some(&self.0.context), Some(self.as_ref()))
        }
    }

    /// A buffer over the global variable of this name. It holds the module.
    pub fn global(&self, name: &CStr) -> Result<DevicePtrHandle> {
        // SAFETY: the module is alive, and the name ends in NUL.
        let get = |address: &mut _, size: &mut _| unsafe {
            driver::cuModuleGetGlobal(address, size, self.0.raw.0, name.as_ptr())
        };
        global::buffer_over(name, self.as_ref(), &self.0.context, get)
    }
}

impl MemberKind for Module {
    type Target = CUmod_st;
    const COST: Cost = Cost::Waits;
    const HAS_MEMORY: bool = true;

    unsafe fn destroy(&self, raw: CUmodule) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { driver::cuModuleUnload(raw) }
    }
}
