//! The ways to get a buffer that we free.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::backing::{Free, InContext};
use super::{Buffer, DevicePtrHandle, Location, Origin, check_range};
use crate::core::context::ContextHandle;
use crate::core::declare::Raw;
use crate::core::hold::Hold;
use crate::core::stream::{Capture, StreamHandle};
use crate::core::uses::StreamOnThread;
use crate::error::check_flags;
use crate::memory::cache::{SizeClass, retry_when_out_of_memory};
use crate::memory::pool::PoolHandle;
use crate::memory::resource::MemoryKind;
use crate::runtime::bytes::Tally;
use crate::runtime::gate::CAPTURES;
use crate::runtime::scope::relaxed;
use crate::runtime::table::Vacancy;
use crate::{AnyHandle, Error, Result, driver};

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

bitflags::bitflags! {
    /// The driver's `CU_MEMHOSTREGISTER_` flags.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct RegisterFlags: u32 {
        /// The memory is pinned for every context.
        const PORTABLE = driver::CU_MEMHOSTREGISTER_PORTABLE;
        /// The memory is mapped for the device, which we always ask for.
        const DEVICE_MAP = driver::CU_MEMHOSTREGISTER_DEVICEMAP;
        /// The memory belongs to another PCIe device.
        const IO_MEMORY = driver::CU_MEMHOSTREGISTER_IOMEMORY;
        /// The device only reads it.
        const READ_ONLY = driver::CU_MEMHOSTREGISTER_READ_ONLY;
    }
}

impl DevicePtrHandle {
    /// The everyday allocator: stream-ordered, from the library's own pool, through the stream's cache. On a device
    /// without pools it is [`alloc_sync`](Self::alloc_sync).
    ///
    /// Work queued on `stream` from now on may use the buffer; another stream must first wait for this one.
    /// On a capturing stream the memory is allocated outside the capture, and the graph holds it.
    pub fn alloc(stream: &StreamHandle, size: usize) -> Result<DevicePtrHandle> {
        DevicePtrHandle::alloc_on(stream.clone(), size)
    }

    /// `alloc`, with a reference that the buffer can keep.
    #[inline(always)]
    pub(crate) fn alloc_on(stream: StreamHandle, size: usize) -> Result<DevicePtrHandle> {
        if let Some(shortcut) = stream.0.cache.shortcut.get()
            && shortcut.is_clear(&stream.0)
            && let Some(pool) = PoolHandle::for_alloc_if_made(shortcut.device)
            && let Some(class) = SizeClass::of(size)
        {
            let vacancy = Vacancy::new()?;
            if let Some(address) = stream.0.cache.take(pool.0.number, class) {
                return Ok(own_pooled(vacancy, pool.clone(), stream, address, size, Some(class)));
            }
        }
        DevicePtrHandle::alloc_without_shortcut(stream, size)
    }

    #[inline(never)]
    fn alloc_without_shortcut(stream: StreamHandle, size: usize) -> Result<DevicePtrHandle> {
        let stream = stream.into_bound()?;
        match PoolHandle::for_alloc(stream.0.context().device())? {
            Some(pool) => DevicePtrHandle::pooled(pool, stream, size),
            None => DevicePtrHandle::in_context(stream.0.context(), stream.clone(), size, MemoryKind::Device),
        }
    }

    /// Like [`alloc`](Self::alloc), from `pool`, and with no cache unless the pool was created with one.
    pub fn alloc_from_pool(pool: &PoolHandle, stream: &StreamHandle, size: usize) -> Result<DevicePtrHandle> {
        DevicePtrHandle::alloc_from_pool_on(pool.clone(), stream.clone(), size)
    }

    /// `alloc_from_pool`, with references that the buffer can keep.
    #[inline(always)]
    pub(crate) fn alloc_from_pool_on(
        pool: PoolHandle,
        stream: StreamHandle,
        size: usize,
    ) -> Result<DevicePtrHandle> {
        if let Some(shortcut) = stream.0.cache.shortcut.get().filter(|_| !pool.0.cached && size != 0) {
            let (vacancy, mut address) = (Vacancy::new()?, 0);
            if let Some(pass) = CAPTURES.try_pass_as(vacancy.local())
                && shortcut.is_clear(&stream.0)
            {
                let mut allocated = false;
                let (from, on) = (pool.raw(), stream.0.raw.0);
                let outcome = relaxed(
                    #[inline(always)]
                    || {
                        // SAFETY: the pool and the stream are alive.
                        unsafe { driver::cuMemAllocFromPoolAsync(&mut address, size, from, on) }?;
                        allocated = true;
                        Ok(())
                    },
                );
                drop(pass);
                if allocated {
                    let buffer = own_pooled(vacancy, pool, stream, address, size, None);
                    return outcome.map(|()| buffer);
                }
                outcome
                    .or_else(|error| error.is(driver::CUDA_ERROR_OUT_OF_MEMORY).then_some(()).ok_or(error))?;
            }
        }
        DevicePtrHandle::pooled(&pool, stream.into_bound()?, size)
    }

    #[inline(never)]
    fn pooled(pool: &PoolHandle, stream: StreamHandle, size: usize) -> Result<DevicePtrHandle> {
        stream.0.open_shortcut();
        let class = stream
            .0
            .caches(&pool.0)
            .then(|| SizeClass::of(size))
            .flatten()
            .filter(|class| class.is_within_limit());
        // No gate is needed: if a capture begins after this look, the allocation simply came before it.
        if let Some(class) = class
            && stream.0.capture()? == Capture::None
        {
            let vacancy = Vacancy::new()?;
            if let Some(address) = stream.0.cache.take(pool.0.number, class) {
                return Ok(own_pooled(vacancy, pool.clone(), stream, address, size, Some(class)));
            }
            stream.0.cache.count_miss();
        }
        from_driver_pool(pool, &stream, size, class)
    }

    /// Device memory from `cuMemAlloc` in `context`. `stream` orders the free; `None` or any default stream means
    /// the legacy stream of `context`. The free runs in the background, but stalls the context: prefer pools.
    pub fn alloc_sync(
        context: &ContextHandle,
        stream: Option<&StreamHandle>,
        size: usize,
    ) -> Result<DevicePtrHandle> {
        DevicePtrHandle::in_context(context, home_in(context, stream)?, size, MemoryKind::Device)
    }

    /// Like [`alloc_sync`](Self::alloc_sync), for pinned host memory.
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
        home: StreamHandle,
        size: usize,
        memory: MemoryKind,
    ) -> Result<DevicePtrHandle> {
        let location = memory.location(context.device());
        if size == 0 {
            return DevicePtrHandle::empty(location, home);
        }
        let allocate = |vacancy: Vacancy| {
            let (mut address, mut pointer) = (0, null_mut());
            let free = match memory {
                MemoryKind::Device => driver::cuMemAlloc(&mut address, size).map(|()| Free::Device),
                MemoryKind::Pinned => driver::cuMemAllocHost(&mut pointer, size).map(|()| Free::Host),
                MemoryKind::Managed => {
                    driver::cuMemAllocManaged(&mut address, size, driver::CU_MEM_ATTACH_GLOBAL)
                        .map(|()| Free::Device)
                }
            }?;
            let origin = Origin::Backed(Box::new(InContext { context: context.clone(), free }));
            let buffer = Buffer::owning(address | pointer as u64, size, origin, location, Some(home.clone()));
            Ok(DevicePtrHandle(vacancy.fill(buffer)))
        };
        retry_when_out_of_memory(|| context.construct(allocate))?.held_if_capturing(&home)
    }

    /// Pins `size` bytes of the caller's at `pointer` for `context`, until the buffer is released and its uses
    /// are done; then it lets go of `keep_alive`. `stream` is as in [`alloc_sync`](Self::alloc_sync).
    ///
    /// # Safety
    /// The memory is valid for as long as `keep_alive` lives, or with none until [`flush`](crate::flush) has
    /// returned after the release. No Rust reference to it exists while queued work uses it.
    pub unsafe fn register_host(
        context: &ContextHandle,
        stream: Option<&StreamHandle>,
        pointer: *mut c_void,
        size: usize,
        flags: RegisterFlags,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<DevicePtrHandle> {
        check_flags(flags.bits(), RegisterFlags::all().bits())?;
        check_range(pointer as u64, size)?;
        let home = home_in(context, stream)?;
        if size == 0 {
            return DevicePtrHandle::empty(Location::PINNED, home);
        }
        let register = |vacancy: Vacancy| {
            // SAFETY: the caller's promise.
            unsafe { driver::cuMemHostRegister(pointer, size, (flags | RegisterFlags::DEVICE_MAP).bits()) }?;
            let mut address = 0;
            let mapped = driver::cuMemHostGetDevicePointer(&mut address, pointer, 0);
            let free = Free::Unregister(Raw(pointer), keep_alive.cloned());
            let origin = Origin::Backed(Box::new(InContext { context: context.clone(), free }));
            let location = Location::new(-1, true, address == pointer as u64).ok();
            let buffer = DevicePtrHandle(vacancy.fill(Buffer::new(
                address,
                size,
                origin,
                location,
                Some(home.clone()),
            )));
            mapped.map(|()| buffer)
        };
        context.construct(register)?.held_if_capturing(&home)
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
        let backed = |free| Origin::Backed(Box::new(InContext { context: context.clone(), free }));
        let origin = match by {
            AllocatedBy::MemAllocAsync => Origin::Pooled { pool: None, class: None },
            AllocatedBy::MemAlloc if location.device() >= 0 => backed(Free::Device),
            AllocatedBy::MemAllocHost if location.device() < 0 => backed(Free::Host),
            _ => return Err(Error::invalid(format!("memory {location} was not allocated by {by:?}"))),
        };
        let vacancy = Vacancy::new()?;
        Ok(DevicePtrHandle(vacancy.fill(Buffer::owning(address, size, origin, location, Some(home)))))
    }

    pub(crate) fn empty(location: Location, home: StreamHandle) -> Result<DevicePtrHandle> {
        Ok(DevicePtrHandle(Vacancy::new()?.fill(Buffer::new(
            0,
            0,
            Origin::Empty,
            Some(location),
            Some(home),
        ))))
    }

    /// The last step of an allocation on `home`, a bound stream that is checked.
    pub(crate) fn held_if_capturing(self, home: &StreamHandle) -> Result<DevicePtrHandle> {
        let _pass = CAPTURES.pass();
        if home.0.capture()? == Capture::Active {
            self.give_to_capture(home)?;
        }
        Ok(self)
    }

    /// The caller holds a pass through `CAPTURES`.
    pub(super) fn give_to_capture(&self, stream: &StreamHandle) -> Result<()> {
        Hold::of_capture(&stream.0)?.inspect(|hold| hold.keep(self.as_ref()));
        Ok(())
    }
}

/// The deallocation stream for memory of `context`, checked.
pub(crate) fn home_in(context: &ContextHandle, stream: Option<&StreamHandle>) -> Result<StreamHandle> {
    context.0.check()?;
    match stream.filter(|stream| !stream.0.is_default()) {
        Some(stream) => stream.clone().into_bound(),
        None => StreamHandle::legacy_of(context),
    }
}

#[inline(always)]
fn own_pooled(
    vacancy: Vacancy,
    pool: PoolHandle,
    home: StreamHandle,
    address: u64,
    size: usize,
    class: Option<SizeClass>,
) -> DevicePtrHandle {
    let (location, home, pool) = (pool.0.location, StreamOnThread::here(home), Some(pool));
    vacancy.local().counters.bytes.add(location.device(), Tally::Live, size);
    DevicePtrHandle(vacancy.fill_with(
        #[inline(always)]
        move || {
            Buffer::with(
                address,
                size,
                Origin::Pooled { pool, class },
                Some(location),
                Some(home),
                Some(Tally::Live),
            )
        },
    ))
}

#[inline(never)]
fn from_driver_pool(
    pool: &PoolHandle,
    stream: &StreamHandle,
    size: usize,
    class: Option<SizeClass>,
) -> Result<DevicePtrHandle> {
    if size == 0 {
        return DevicePtrHandle::empty(pool.0.location, stream.clone());
    }
    // The second try asks for the exact size, which may fit where its class does not.
    let mut class = class;
    retry_when_out_of_memory(|| {
        let (class, vacancy, _pass) = (class.take(), Vacancy::new()?, CAPTURES.pass());
        let allocate = |on| {
            let mut address = 0;
            // SAFETY: the pool and the stream are alive.
            unsafe {
                driver::cuMemAllocFromPoolAsync(
                    &mut address,
                    class.map_or(size, SizeClass::bytes),
                    pool.raw(),
                    on,
                )
            }?;
            Ok(own_pooled(vacancy, pool.clone(), stream.clone(), address, size, class))
        };
        stream.0.enter(|| match stream.0.capture()? {
            Capture::None => relaxed(|| allocate(stream.0.raw.0)),
            // On the stream itself this would be a node, whose memory a graph cannot launch twice with.
            capture => relaxed(|| {
                let side = stream.0.context().0.side_stream()?;
                let buffer = allocate(side)?;
                // SAFETY: the side stream lives as long as its context.
                unsafe { driver::cuStreamSynchronize(side) }
                    .inspect_err(|_| buffer.0.order.lock().uses.add_context(stream.0.context()))?;
                if capture == Capture::Active {
                    buffer.give_to_capture(stream)?;
                }
                Ok(buffer)
            }),
        })
    })
}
