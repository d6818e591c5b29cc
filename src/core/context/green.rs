//! Green contexts: views of a primary context whose kernels run on some of the device's multiprocessors.

use std::ptr::{null_mut, without_provenance_mut};

use super::owned::undo_on_error;
use super::{Context, ContextHandle};
use crate::core::declare::{Raw, non_null};
use crate::core::device::{check_device, device_attribute};
use crate::core::stream::{LEGACY, PER_THREAD, StreamHandle};
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUcontext, CUdevResource, CUgreenCtx, CUgreenCtx_st, CUstream};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::Vacancy;
use crate::{AnyHandle, Error, Result, Status};

/// What a green context has besides its `CUcontext`.
pub(crate) struct Green {
    pub raw: Raw<CUgreenCtx_st>,
    pub primary: ContextHandle,
}

/// Equal groups of a device's multiprocessors, of which no two share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SmPartitions {
    /// How many groups there are.
    pub count: u32,
    /// How many multiprocessors each has.
    pub sm_count: u32,
}

/// How `device` divides into partitions of at least `min_sm_count` multiprocessors. It needs CUDA 12.4.
pub fn sm_partitions(device: i32, min_sm_count: u32) -> Result<SmPartitions> {
    let groups = split(device, min_sm_count)?;
    Ok(SmPartitions { count: groups.len() as u32, sm_count: groups.first().map_or(0, |group| group.smCount) })
}

fn split(device: i32, min_sm_count: u32) -> Result<Vec<CUdevResource>> {
    check_device(device)?;
    let mut all = CUdevResource::default();
    driver::cuDeviceGetDevResource(device, &mut all, driver::CU_DEV_RESOURCE_TYPE_SM)?;
    if !(1..=all.smCount).contains(&min_sm_count) {
        let most = all.smCount;
        return Err(Error::invalid(format!(
            "a partition has 1 to {most} multiprocessors, not {min_sm_count}"
        )));
    }
    let mut count = all.smCount / min_sm_count;
    let mut groups = vec![CUdevResource::default(); count as usize];
    // SAFETY: there is room for `count` groups, and the rest is optional.
    unsafe {
        driver::cuDevSmResourceSplitByCount(
            groups.as_mut_ptr(),
            &mut count,
            &all,
            null_mut(),
            0,
            min_sm_count,
        )
    }?;
    groups.truncate(count as usize);
    Ok(groups)
}

impl ContextHandle {
    /// Creates a green context, whose kernels run on one of the [`sm_partitions`], counted from 0. It shares
    /// memory, arrays, textures and modules with the device's primary context. It is destroyed in the background,
    /// after its work. Its streams must be non-blocking, and it has no per-thread stream.
    pub fn create_green(device: i32, min_sm_count: u32, partition: u32) -> Result<ContextHandle> {
        let primary = ContextHandle::primary_uncounted(device)?;
        relaxed(|| {
            let mut groups = split(device, min_sm_count)?;
            let count = groups.len();
            let group = groups.get_mut(partition as usize).ok_or_else(|| {
                Error::invalid(format!(
                    "there is no partition {partition} among {count} of {min_sm_count} multiprocessors"
                ))
            })?;
            let (vacancy, mut description, mut raw) = (Vacancy::new()?, null_mut(), null_mut());
            // SAFETY: there is one group, and the description is the one made of it.
            unsafe {
                driver::cuDevResourceGenerateDesc(&mut description, group, 1)?;
                driver::cuGreenCtxCreate(&mut raw, description, device, driver::CU_GREEN_CTX_DEFAULT_STREAM)
            }?;
            let green = Some(Green { raw: Raw(raw), primary });
            // SAFETY: it was just made, and no one else has seen it.
            let context = unsafe {
                let context = view_of(raw).and_then(|view| Context::new(view, device, green));
                undo_on_error(context, || driver::cuGreenCtxDestroy(raw))
            }?;
            Ok(ContextHandle::own(vacancy, context))
        })
    }

    /// [`borrow`](Self::borrow), for a green context.
    ///
    /// # Safety
    /// `raw` is a green context, and stays one for as long as this handle is used.
    pub unsafe fn borrow_green(raw: CUgreenCtx, keep_alive: Option<&AnyHandle>) -> Result<ContextHandle> {
        // SAFETY: the caller's promise.
        unsafe { ContextHandle::borrow(view_of(raw)?, keep_alive) }
    }

    /// [`adopt`](Self::adopt), for a green context.
    ///
    /// # Safety
    /// `raw` is a green context that no one else will destroy.
    pub unsafe fn adopt_green(raw: CUgreenCtx) -> Result<ContextHandle> {
        // SAFETY: the caller's promise.
        unsafe { ContextHandle::adopt(view_of(raw)?) }
    }

    /// The driver's handle for a green context, valid while this one is held, or `None` for any other context.
    pub fn raw_green(&self) -> Result<Option<CUgreenCtx>> {
        self.0.check_unless_in_callback()?;
        Ok(self.0.green.as_ref().map(|green| green.raw.0))
    }

    /// How many multiprocessors this context's kernels run on.
    pub fn sm_count(&self) -> Result<u32> {
        let (raw, mut resource) = (self.raw()?, CUdevResource::default());
        // SAFETY: the context is alive.
        match unsafe { driver::cuCtxGetDevResource(raw, &mut resource, driver::CU_DEV_RESOURCE_TYPE_SM) } {
            // Such a driver has no green contexts.
            Err(error) if error.status() == Status::UNSUPPORTED => {
                Ok(device_attribute(self.device(), driver::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32)
            }
            outcome => outcome.map(|()| resource.smCount),
        }
    }
}

impl StreamHandle {
    /// How many multiprocessors this stream's kernels run on. An unbound default stream answers for the context
    /// that is current now.
    pub fn sm_count(&self) -> Result<u32> {
        self.bound()?.0.context().sm_count()
    }
}

impl Green {
    /// What makes the current context, which is of `device`, a green one.
    pub fn of_current_context(device: i32) -> Result<Option<Green>> {
        let ask = |stream: usize| {
            let mut raw = null_mut();
            // SAFETY: it is a default stream.
            unsafe { driver::cuStreamGetGreenCtx(without_provenance_mut(stream), &mut raw) }.map(|()| raw)
        };
        // Asking the legacy stream voids a blocking stream's capture, except in a green context, which has no
        // blocking streams, and no per-thread stream either (`green_captures` in the probe).
        let raw = match ask(PER_THREAD) {
            Err(error) if error.is(driver::CUDA_ERROR_INVALID_HANDLE) => ask(LEGACY)?,
            Err(error) if error.status() == Status::UNSUPPORTED => null_mut(),
            answer => answer?,
        };
        if raw.is_null() {
            return Ok(None);
        }
        Ok(Some(Green { raw: Raw(raw), primary: ContextHandle::primary_uncounted(device)? }))
    }

    /// `None` on CUDA 12.4, which can create one only in the current context.
    pub fn create_stream(&self, flags: u32, priority: i32) -> Result<Option<CUstream>> {
        let mut stream = null_mut();
        // SAFETY: the green context is alive.
        match unsafe { driver::cuGreenCtxStreamCreate(&mut stream, self.raw.0, flags, priority) } {
            Err(error) if error.status() == Status::UNSUPPORTED => Ok(None),
            outcome => outcome.map(|()| Some(stream)),
        }
    }

    /// The last step of the release of `context`, which is this one and is ours.
    pub fn destroy(&self, context: &Context, site: &Site) -> Result<(), Wait> {
        // The driver would not wait for the work of its destroyed streams. Synchronizing it waits for no other
        // context, holds up no one, and can void no capture but its own, which it no longer has (`green_waits`).
        site.permit_waiting()?;
        Teardown::new(Cost::Prompt).inside(context).run(site, driver::cuCtxSynchronize)?;
        // SAFETY: it is ours, and all our streams in it have gone, since they would hold it.
        Teardown::new(Cost::Prompt).of(context).run(site, || unsafe { driver::cuGreenCtxDestroy(self.raw.0) })
    }
}

/// # Safety
/// `raw` is null or a green context.
unsafe fn view_of(raw: CUgreenCtx) -> Result<CUcontext> {
    let mut view = null_mut();
    // SAFETY: the caller's promise.
    unsafe { driver::cuCtxFromGreenCtx(&mut view, non_null(raw)?.0) }?;
    Ok(view)
}
