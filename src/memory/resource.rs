//! Memory resources: one interface to every source of buffers.

use crate::runtime::scope::relaxed;
use std::mem::ManuallyDrop;

use crate::core::context::ContextHandle;
use crate::core::device::device_index;
use crate::core::stream::{BoundStream, StreamHandle};
use crate::core::teardown::run_user_code;
use crate::memory::buffer::{Backing, Buffer, DevicePtrHandle, Location, Origin, home_in};
use crate::memory::ledger;
use crate::memory::pool::PoolHandle;
use crate::memory::shortage::Need;
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::{Error, Result, Status, driver};

handle! {
    /// A source of buffers, for code that should not care which.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// let resource = MemoryResourceHandle::for_device(0, MemoryKind::Pinned)?;
    /// assert!(resource.alloc(Some(&stream), 4096)?.location()?.is_host_accessible());
    /// # Ok::<(), Error>(())
    /// ```
    MemoryResourceHandle(MemoryResource) = MEMORY_RESOURCE
}

/// The kinds of memory that the driver allocates synchronously.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// As [`DevicePtrHandle::alloc_sync`] gives.
    Device,
    /// As [`DevicePtrHandle::alloc_pinned`] gives.
    Pinned,
    /// As [`DevicePtrHandle::alloc_managed`] gives.
    Managed,
}

impl MemoryKind {
    pub(crate) fn location(self, device: i32) -> Location {
        match self {
            MemoryKind::Device => Location::device_memory(device),
            MemoryKind::Pinned => Location::PINNED,
            MemoryKind::Managed => Location::managed(device),
        }
    }
}

/// A caller's own allocator. Both calls run with the resource's context current, in relaxed capture mode.
///
/// # Safety
/// `allocate` returns `size` bytes that the driver knows, usable at once on any stream, and valid until `free`.
pub unsafe trait Allocator: Send + Sync + 'static {
    /// Returns the address of `size` bytes, which is not 0.
    fn allocate(&self, size: usize) -> Result<u64>;

    /// Frees them once all their uses are done. It runs where an [owner](crate::OwnerHandle)'s callback would.
    ///
    /// # Safety
    /// The arguments are those of one `allocate`, and are not given again.
    unsafe fn free(&self, address: u64, size: usize);
}

pub(crate) struct MemoryResource {
    source: Source,
    location: Location,
}

enum Source {
    Primary(i32, MemoryKind),
    Context(ContextHandle, MemoryKind),
    Pool(PoolHandle),
    /// The allocator is dropped in `retire` alone, since that is user code.
    Custom(ContextHandle, ManuallyDrop<Option<Box<dyn Allocator>>>),
}

impl MemoryResourceHandle {
    /// Synchronous memory in the primary context of `device`. This does no CUDA work: the first allocation
    /// retains the context, or finds that there is no such device.
    pub fn for_device(device: i32, kind: MemoryKind) -> Result<MemoryResourceHandle> {
        device_index(device)?;
        Ok(Self::new(Vacancy::new()?, Source::Primary(device, kind), kind.location(device)))
    }

    /// Synchronous memory in `context`.
    pub fn for_context(context: &ContextHandle, kind: MemoryKind) -> Result<MemoryResourceHandle> {
        Ok(Self::new(
            Vacancy::new()?,
            Source::Context(context.clone(), kind),
            kind.location(context.device()),
        ))
    }

    /// Stream-ordered memory from `pool`.
    pub fn for_pool(pool: &PoolHandle) -> Result<MemoryResourceHandle> {
        Ok(Self::new(Vacancy::new()?, Source::Pool(pool.clone()), pool.location()))
    }

    /// Memory at `location` from the caller's `allocator`, which is dropped after its last buffer is freed.
    pub fn custom(
        context: &ContextHandle,
        location: Location,
        allocator: impl Allocator,
    ) -> Result<MemoryResourceHandle> {
        let vacancy = Vacancy::new()?;
        Ok(Self::new(
            vacancy,
            Source::Custom(context.clone(), ManuallyDrop::new(Some(Box::new(allocator)))),
            location,
        ))
    }

    fn new(vacancy: Vacancy, source: Source, location: Location) -> MemoryResourceHandle {
        MemoryResourceHandle(vacancy.fill(MemoryResource { source, location }))
    }

    /// Where its memory is, and who can access it.
    pub fn location(&self) -> Location {
        self.0.location
    }

    /// Allocates, whichever context is current. `stream` becomes the deallocation stream. `None` means the legacy
    /// stream of the resource's context, as any default stream does for memory that is not a pool's.
    pub fn alloc(&self, stream: Option<&StreamHandle>, size: usize) -> Result<DevicePtrHandle> {
        let synchronous =
            |context: &_, kind| DevicePtrHandle::in_context(context, home_in(context, stream)?, size, kind);
        match (&self.0.source, stream) {
            (Source::Primary(device, kind), _) => {
                synchronous(&ContextHandle::primary_uncounted(*device)?, *kind)
            }
            (Source::Context(context, kind), _) => synchronous(context, *kind),
            (Source::Pool(pool), Some(stream)) => DevicePtrHandle::alloc_from_pool(pool, stream, size),
            (Source::Pool(pool), None) => {
                let legacy = BoundStream::legacy(&ContextHandle::primary_uncounted(pool.0.device)?)?;
                DevicePtrHandle::alloc_from_pool(pool, &legacy, size)
            }
            (Source::Custom(context, _), _) => self.alloc_custom(context, home_in(context, stream)?, size),
        }
    }

    fn alloc_custom(
        &self,
        context: &ContextHandle,
        home: BoundStream,
        size: usize,
    ) -> Result<DevicePtrHandle> {
        if size == 0 {
            return DevicePtrHandle::empty(self.0.location, home);
        }
        let allocate = |vacancy: Vacancy| match self.0.custom().1.allocate(size)? {
            0 => Err(Error::new(
                Status::from_code(driver::CUDA_ERROR_OUT_OF_MEMORY),
                "the allocator returned address 0",
            )),
            address => {
                let origin = Origin::Backed(Box::new(FromAllocator(self.clone())));
                Ok(DevicePtrHandle(vacancy.fill(Buffer::direct(
                    address,
                    size,
                    origin,
                    self.0.location,
                    home.clone(),
                ))))
            }
        };
        Need::in_context(&context.0, self.0.location, size)
            .meet(|| {
                ledger::admit(self.0.location, size as u64, || {
                    context.invoke(|| relaxed(|| allocate(Vacancy::new()?)))
                })
            })?
            .held_if_capturing(&home)
    }
}

impl MemoryResource {
    fn custom(&self) -> (&ContextHandle, &dyn Allocator) {
        match &self.source {
            Source::Custom(context, allocator) => (context, allocator.as_deref().expect("it is not retired")),
            _ => unreachable!("only a custom resource has an allocator"),
        }
    }
}

struct FromAllocator(MemoryResourceHandle);

impl Backing for FromAllocator {
    fn free(&mut self, address: u64, size: usize, site: &Site) -> Result<(), Wait> {
        let (context, allocator) = self.0.0.custom();
        // SAFETY: the buffer came from this allocator, and this runs once.
        run_user_code(site, Some(&context.0), || unsafe { allocator.free(address, size) })
    }

    fn describe(&self, description: &mut Description) {
        description.holds([&self.0]);
    }
}

impl Lifecycle for MemoryResource {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        match &mut self.source {
            Source::Custom(context, allocator) => {
                run_user_code(site, Some(&context.0), || drop(allocator.take()))
            }
            _ => Ok(()),
        }
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("memory {}", self.location));
        match &self.source {
            Source::Primary(..) => description,
            Source::Context(context, _) | Source::Custom(context, _) => description.holds([context]),
            Source::Pool(pool) => description.holds([pool]),
        };
    }
}
