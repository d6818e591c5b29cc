//! Buffers whose memory comes straight from the driver, and that we free.

use std::ptr::null_mut;

use super::backing::InContext;
use super::{Buffer, DevicePtrHandle, Location, Origin, check_range};
use crate::core::capture::{Capture, Steady};
use crate::core::context::ContextHandle;
use crate::core::hold::Hold;
use crate::core::stream::{BoundStream, StreamHandle};
use crate::memory::pinned::PinnedHeap;
use crate::memory::pool::PoolHandle;
use crate::memory::resource::MemoryKind;
use crate::memory::shortage::Need;
use crate::memory::{ledger, pooled};
use crate::runtime::table::Vacancy;
use crate::{Error, Result, driver};

/// Which call made memory that is adopted, and so which frees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AllocatedBy {
    /// `cuMemAlloc`, `cuMemAllocPitch` or `cuMemAllocManaged`.
    MemAlloc,
    /// `cuMemAllocHost` or `cuMemHostAlloc`.
    MemAllocHost,
    /// `cuMemAllocAsync` or `cuMemAllocFromPoolAsync`, outside a capture.
    MemAllocAsync,
}

impl DevicePtrHandle {
    /// From the driver's `pool`, in the order of `stream`.
    #[inline(always)]
    pub(super) fn from_driver_pool(
        pool: &PoolHandle,
        stream: &BoundStream,
        size: usize,
    ) -> Result<DevicePtrHandle> {
        let (location, context, vacancy) = (pool.0.location, &stream.0.context().0, Vacancy::new()?);
        let mut made = None;
        let own = |address| {
            let origin = Origin::Pooled(Some(pool.clone()));
            made = Some(DevicePtrHandle(vacancy.fill(Buffer::direct(
                address,
                size,
                origin,
                location,
                stream.clone(),
            ))));
        };
        // SAFETY: the pool is alive.
        let allocate = || unsafe { pooled::allocate(pool.0.raw.0, size, Some(&stream.0), context, own) };
        let was_capturing = ledger::admit(location, size as u64, allocate)?;
        let buffer = made.expect("the allocation succeeded");
        if was_capturing { buffer.held_if_capturing(stream) } else { Ok(buffer) }
    }

    /// Device memory from `cuMemAlloc` in `context`. `stream` orders the free; `None` or any default stream means
    /// the legacy stream of `context`. The free runs in the background.
    pub fn alloc_sync(
        context: &ContextHandle,
        stream: Option<&StreamHandle>,
        size: usize,
    ) -> Result<DevicePtrHandle> {
        DevicePtrHandle::in_context(context, home_in(context, stream)?, size, MemoryKind::Device)
    }

    /// Like [`alloc_sync`](Self::alloc_sync), for pinned host memory. In a primary context, released memory is
    /// reused, and goes back to the driver at a [`flush`](crate::flush).
    pub fn alloc_pinned(
        context: &ContextHandle,
        stream: Option<&StreamHandle>,
        size: usize,
    ) -> Result<DevicePtrHandle> {
        DevicePtrHandle::in_context(context, home_in(context, stream)?, size, MemoryKind::Pinned)
    }

    /// Like [`alloc_sync`](Self::alloc_sync), for managed memory.
    pub fn alloc_managed(
        context: &ContextHandle,
        stream: Option<&StreamHandle>,
        size: usize,
    ) -> Result<DevicePtrHandle> {
        DevicePtrHandle::in_context(context, home_in(context, stream)?, size, MemoryKind::Managed)
    }

    pub(crate) fn in_context(
        context: &ContextHandle,
        home: BoundStream,
        size: usize,
        memory: MemoryKind,
    ) -> Result<DevicePtrHandle> {
        let location = memory.location(context.device());
        if size == 0 {
            return DevicePtrHandle::empty(location, home);
        }
        let allocate = |vacancy: Vacancy| {
            let (mut address, mut pointer) = (0, null_mut());
            match memory {
                MemoryKind::Device => driver::cuMemAlloc(&mut address, size),
                MemoryKind::Pinned => driver::cuMemAllocHost(&mut pointer, size),
                MemoryKind::Managed => {
                    driver::cuMemAllocManaged(&mut address, size, driver::CU_MEM_ATTACH_GLOBAL)
                }
            }?;
            let origin = Origin::Backed(Box::new(InContext { context: context.clone(), location }));
            Ok(DevicePtrHandle(vacancy.fill(Buffer::direct(
                address | pointer as u64,
                size,
                origin,
                location,
                home.clone(),
            ))))
        };
        let reused = if memory == MemoryKind::Pinned { PinnedHeap::of(context)? } else { None };
        let attempt = || match &reused {
            Some(heap) => DevicePtrHandle::from_pinned_heap(|size| heap.allocate(size), &home, size),
            None => ledger::admit(location, size as u64, || context.construct(allocate)),
        };
        Need::in_context(&context.0, location, size).meet(attempt)?.held_if_capturing(&home)
    }

    /// Takes over an allocation of `context`. `stream` is as in [`alloc_sync`](Self::alloc_sync). After a failure the
    /// memory is still the caller's.
    ///
    /// # Safety
    /// `address` is the start of an allocation of at least `size` bytes, made as `by` says, that no one else will free.
    pub unsafe fn adopt(
        context: &ContextHandle,
        stream: Option<&StreamHandle>,
        address: u64,
        size: usize,
        by: AllocatedBy,
    ) -> Result<DevicePtrHandle> {
        check_range(address, size)?;
        let home = home_in(context, stream)?;
        if address == 0 {
            return DevicePtrHandle::empty(Location::device_memory(context.device()), home);
        }
        let location = Location::ask_driver(address)?;
        let backed = || Origin::Backed(Box::new(InContext { context: context.clone(), location }));
        let origin = match by {
            AllocatedBy::MemAllocAsync => Origin::Pooled(None),
            AllocatedBy::MemAlloc if location.device() >= 0 => backed(),
            AllocatedBy::MemAllocHost if location.device() < 0 => backed(),
            _ => return Err(Error::invalid(format!("memory {location} was not allocated by {by:?}"))),
        };
        let vacancy = Vacancy::new()?;
        let buffer = DevicePtrHandle(vacancy.fill(Buffer::direct(address, size, origin, location, home)));
        buffer.0.exposure.note_caller();
        Ok(buffer)
    }

    pub(crate) fn empty(location: Location, home: BoundStream) -> Result<DevicePtrHandle> {
        Ok(DevicePtrHandle(Vacancy::new()?.fill(Buffer::new(
            0,
            0,
            Origin::Empty,
            Some(location),
            Some(home),
        ))))
    }

    /// The last step of an allocation on `home`.
    pub(crate) fn held_if_capturing(self, home: &BoundStream) -> Result<DevicePtrHandle> {
        let steady = home.0.steady();
        if matches!(steady.look()?, Err(Capture::Active)) {
            self.give_to_capture(&steady)?;
        }
        Ok(self)
    }

    /// Returns whether it is a temporary of the capture, which then notes the use and needs no hold.
    pub(super) fn give_to_capture(&self, stream: &Steady<'_>) -> Result<bool> {
        let is_temporary = stream.note_captured_use(&self.0.whole().order)?;
        if !is_temporary {
            Hold::of_capture(stream)?.inspect(|hold| hold.keep(self.as_ref()));
        }
        Ok(is_temporary)
    }
}

/// The deallocation stream for memory of `context`, checked.
pub(crate) fn home_in(context: &ContextHandle, stream: Option<&StreamHandle>) -> Result<BoundStream> {
    context.0.check()?;
    match stream.filter(|stream| !stream.is_default()) {
        Some(stream) => stream.clone().into_bound(),
        None => BoundStream::legacy(context),
    }
}
