//! The global variables of device code.

use std::ffi::CStr;

use super::LibraryHandle;
use crate::core::context::ContextHandle;
use crate::memory::buffer::{Backing, Buffer, DevicePtrHandle, Origin};
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::Description;
use crate::{AnyHandle, Result, driver};

impl LibraryHandle {
    /// A buffer over the global variable of this name, of which each context has its own. It holds both.
    pub fn global(&self, context: &ContextHandle, name: &CStr) -> Result<DevicePtrHandle> {
        // SAFETY: the library is alive, and the name ends in NUL.
        let get = |address: &mut _, size: &mut _| unsafe {
            driver::cuLibraryGetGlobal(address, size, self.raw(), name.as_ptr())
        };
        buffer_over(name, self.as_ref(), context, get)
    }
}

/// `get` gives the address and the size of the variable, which lasts as long as `code` and `context`.
pub(crate) fn buffer_over(
    name: &CStr,
    code: &AnyHandle,
    context: &ContextHandle,
    get: impl FnOnce(&mut u64, &mut usize) -> Result<()>,
) -> Result<DevicePtrHandle> {
    context.construct(|vacancy| {
        let (mut address, mut size) = (0, 0);
        get(&mut address, &mut size).map_err(|error| error.because(format_args!("for {name:?}")))?;
        let origin = Origin::Backed(Box::new(Global { code: code.clone(), context: context.clone() }));
        Ok(DevicePtrHandle(vacancy.fill(Buffer::new(address, size, origin, None, None))))
    })
}

struct Global {
    code: AnyHandle,
    context: ContextHandle,
}

impl Backing for Global {
    fn free(&mut self, _: u64, _: usize, _: &Site) -> Result<(), Wait> {
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.holds([&self.code]).holds([&self.context]);
    }

    fn check(&self) -> Result<()> {
        self.context.0.check()
    }
}
