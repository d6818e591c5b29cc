//! Contexts that we destroy.

use std::collections::BTreeSet;
use std::ptr::null_mut;
use std::sync::Mutex;

use super::{Context, ContextHandle};
use crate::core::device::check_device;
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUcontext};
use crate::error::check_flags;
use crate::runtime::diagnostics::log;
use crate::runtime::lock;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::Vacancy;
use crate::runtime::unmeasured::Unmeasured;
use crate::{Error, Result};

bitflags::bitflags! {
    /// The driver's `CU_CTX_` flags. With none of the three for scheduling, the driver chooses.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ContextFlags: u32 {
        /// A thread that waits for the GPU spins.
        const SCHED_SPIN = driver::CU_CTX_SCHED_SPIN;
        /// A thread that waits for the GPU yields.
        const SCHED_YIELD = driver::CU_CTX_SCHED_YIELD;
        /// A thread that waits for the GPU sleeps.
        const SCHED_BLOCKING_SYNC = driver::CU_CTX_SCHED_BLOCKING_SYNC;
        /// Local memory does not shrink after a launch.
        const LMEM_RESIZE_TO_MAX = driver::CU_CTX_LMEM_RESIZE_TO_MAX;
        /// Synchronous memory operations always wait. It needs CUDA 12.1.
        const SYNC_MEMOPS = driver::CU_CTX_SYNC_MEMOPS;
    }
}

/// The ids of the contexts that we will destroy. Once the last handle of one has gone, there must be no new one.
static OWNED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

pub(super) fn is_owned(id: u64) -> bool {
    lock(&OWNED).contains(&id)
}

impl ContextHandle {
    /// Creates a context of its own on `device`, and does not make it current. It is destroyed in the background
    /// once nothing holds it, with whatever other code has made in it.
    pub fn create(device: i32, flags: ContextFlags) -> Result<ContextHandle> {
        check_flags(flags.bits(), ContextFlags::all().bits())?;
        let scheduling =
            ContextFlags::SCHED_SPIN | ContextFlags::SCHED_YIELD | ContextFlags::SCHED_BLOCKING_SYNC;
        if (flags & scheduling).bits().count_ones() > 1 {
            return Err(Error::invalid("a context has one way to wait for the GPU"));
        }
        check_device(device)?;
        relaxed(|| {
            let (vacancy, mut raw) = (Vacancy::new()?, null_mut());
            driver::cuCtxCreate(&mut raw, flags.bits(), device)?;
            // The driver has pushed it, and pops it again if it is destroyed here.
            let popped = || driver::cuCtxPopCurrent(&mut null_mut()).map(|()| raw);
            // SAFETY: no one else has seen it.
            let undo = || unsafe { driver::cuCtxDestroy(raw) };
            // SAFETY: it was just made.
            let context = popped().and_then(|raw| unsafe { Context::new(raw, device, None) });
            Ok(ContextHandle::own(vacancy, undo_on_error(context, undo)?))
        })
    }

    /// Takes over `raw`, or the green context that it stands for. After a failure it is still the caller's.
    ///
    /// # Errors
    /// [`Status::INVALID_ARGUMENT`](crate::Status::INVALID_ARGUMENT) for a primary context.
    ///
    /// # Safety
    /// `raw` is a context that no one else will destroy.
    pub unsafe fn adopt(raw: CUcontext) -> Result<ContextHandle> {
        // SAFETY: the caller's promise.
        let context = unsafe { ContextHandle::borrow(raw, None) }?;
        if is_primary(raw, context.device())? {
            return Err(Error::invalid("a primary context cannot be adopted"));
        }
        lock(&OWNED).insert(context.0.id);
        context.0.ownership.adopt();
        Ok(context)
    }

    /// The handle for a context that we have just made.
    pub(crate) fn own(vacancy: Vacancy, context: Context) -> ContextHandle {
        let context = vacancy.fill(Context { ownership: Ownership::owned(), ..context });
        registry::insert(Key::within(context.id, context.raw.0), &context);
        lock(&OWNED).insert(context.id);
        ContextHandle(context)
    }
}

/// For the steps between making a context and having a handle for it, which needs its id.
pub(crate) fn undo_on_error<T>(outcome: Result<T>, undo: impl FnOnce() -> Result<()>) -> Result<T> {
    outcome.inspect_err(|_| undo().unwrap_or_else(|error| log::failure("a new context is leaked", &error)))
}

pub(super) fn is_primary(raw: CUcontext, device: i32) -> Result<bool> {
    let (mut active, mut primary) = (0, null_mut());
    driver::cuDevicePrimaryCtxGetState(device, &mut 0, &mut active)?;
    // Retaining one that is not active would make it.
    if active != 0 {
        relaxed(|| {
            driver::cuDevicePrimaryCtxRetain(&mut primary, device)?;
            // SAFETY: it gives back the reference just taken.
            unsafe { driver::cuDevicePrimaryCtxRelease(device) }
        })?;
    }
    Ok(primary == raw)
}

impl Context {
    /// The memory that its release gives back. A green context's belongs to the primary one.
    pub(super) fn memory(&self) -> Option<Unmeasured> {
        (self.ownership.is_owned() && self.green.is_none()).then_some(Unmeasured::On(self.device))
    }

    /// The last step of an owned context's release.
    pub(super) fn destroy(&self, site: &Site) -> Result<(), Wait> {
        self.have_driver_destroy(site).inspect(|()| _ = lock(&OWNED).remove(&self.id))
    }

    fn have_driver_destroy(&self, site: &Site) -> Result<(), Wait> {
        if let Some(green) = &self.green {
            return green.destroy(self, site);
        }
        site.permit()?;
        if self.is_lost()? {
            return Ok(());
        }
        // It waits for the streams of other contexts too (`context_destroy` in the probe), so the teardown is
        // not of this one, and its wait for those is long enough for someone to destroy it.
        Teardown::new(Cost::Waits).run(site, || match self.is_lost()? {
            true => Ok(()),
            // SAFETY: it is ours, and everything of ours in it has gone, since that would hold it.
            false => unsafe { driver::cuCtxDestroy(self.raw.0) },
        })
    }
}
