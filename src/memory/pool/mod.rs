//! Memory pools.

mod attribute;
mod frees;
mod release;
mod spares;

use std::collections::BTreeSet;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

pub use attribute::PoolAttribute;
pub(crate) use frees::PendingFrees;
use release::Leaving;
use spares::Recipe;

use crate::core::declare::{Raw, non_null};
use crate::core::device::{check_device, device_attribute, device_index};
use crate::driver::{self, CUmemPoolHandle_st, CUmemPoolProps, CUmemoryPool};
use crate::memory::access::{Access, on_device, place_of};
use crate::memory::buffer::Location;
use crate::memory::graph_memory::Scratch;
use crate::memory::heap::Heap;
use crate::memory::pooled;
use crate::memory::sharing::{Sharing, handle_types};
use crate::memory::shortage::Need;
use crate::runtime::bytes::MAX_DEVICES;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::runtime::{Lock, settings};
use crate::{AnyHandle, Error, Result, Status};

handle! {
    /// A pool for stream-ordered allocation. It belongs to a device, not to a context. All its calls are safe
    /// during a capture.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// let pool = PoolHandle::create(0, &PoolOptions::default())?;
    /// let buffer = DevicePtrHandle::alloc_from_pool(&pool, &stream, 1 << 20)?;
    /// # Ok::<(), Error>(())
    /// ```
    PoolHandle(Pool) = POOL
}

pub(crate) struct Pool {
    pub raw: Raw<CUmemPoolHandle_st>,
    /// Unlike the address, this is never given to another pool.
    pub number: u64,
    /// The device that it was made for, even if its memory is the host's.
    pub device: i32,
    pub location: Location,
    /// That of a cached pool.
    pub heap: Option<Arc<Heap>>,
    /// Whether other code can free into it, on streams that we would not know of.
    pub is_exposed: AtomicBool,
    /// The streams that we have freed into it on.
    pub streams: Lock<BTreeSet<Key>>,
    /// Known only for a pool that we created.
    pub shareable: Option<bool>,
    pub sharing: Sharing,
    pub ownership: Ownership,
    /// Set if it may become a spare.
    pub recipe: Option<Recipe>,
    pub leaving: Leaving,
}

/// How to create a pool. Start from the default and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolOptions {
    /// Pinned host memory that the device can access, rather than the device's own. It needs CUDA 12.2.
    pub pinned_host: bool,
    /// Whether it can be exported to other processes.
    pub shareable: bool,
    /// Whether a heap cuts its memory up, which is much faster than the driver. A shareable pool has none.
    pub cached: bool,
    /// The most that it may grow to, or 0 for the driver's limit.
    pub max_size: usize,
}

/// `None` for a device without pools.
static LIBRARY_POOLS: [OnceLock<Option<PoolHandle>>; MAX_DEVICES] = [const { OnceLock::new() }; MAX_DEVICES];

impl PoolHandle {
    /// Creates a pool for `device`. It keeps its memory until it is trimmed or released.
    pub fn create(device: i32, options: &PoolOptions) -> Result<PoolHandle> {
        check_has_pools(device)?;
        let create = || PoolHandle::create_uncounted(device, options);
        Need::unsized_on(device).meet(create).inspect(|pool| pool.as_ref().count_as_live())
    }

    fn create_uncounted(device: i32, options: &PoolOptions) -> Result<PoolHandle> {
        if options.max_size != 0 && driver::load()?.version < 12020 {
            return Err(Error::new(Status::UNSUPPORTED, "a limit on a pool's size needs CUDA 12.2"));
        }
        let properties = CUmemPoolProps {
            allocType: driver::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: handle_types(options.shareable)?,
            location: place_of(device, options.pinned_host)?,
            maxSize: options.max_size,
            ..Default::default()
        };
        relaxed(|| {
            let (vacancy, recipe) = (Vacancy::new()?, Recipe::of(device, options));
            let mut raw = recipe.map_or(Ok(None), spares::take)?.unwrap_or(null_mut());
            if raw.is_null() {
                driver::cuMemPoolCreate(&mut raw, &properties)?;
            }
            // The driver exports only whole allocations.
            let is_cached = options.cached && !options.shareable && settings::reuses();
            let pool = Pool {
                recipe,
                // SAFETY: the pool's release dissolves the heap first.
                heap: is_cached.then(|| unsafe {
                    Heap::over_pool(Raw(raw), device, Location::of(device, options.pinned_host))
                }),
                is_exposed: AtomicBool::new(false),
                shareable: Some(options.shareable),
                ownership: Ownership::owned(),
                ..Pool::new(raw, device, Location::of(device, options.pinned_host))
            };
            let pool = PoolHandle(vacancy.fill_uncounted(pool));
            registry::insert(Key::of(raw), &pool.0);
            for (attribute, value) in PoolAttribute::WHEN_NEW {
                pool.set_attribute(attribute, value)?;
            }
            pool.0.revoke_peer_access()?;
            if options.pinned_host {
                pool.set_access(device, Access::ReadWrite)?;
            }
            Ok(pool)
        })
    }

    /// The driver's default pool of `device`, borrowed.
    pub fn device_default(device: i32) -> Result<PoolHandle> {
        PoolHandle::of_device(device, driver::cuDeviceGetDefaultMemPool)
    }

    /// The pool that `cuMemAllocAsync` now uses on `device`, borrowed.
    pub fn device_current(device: i32) -> Result<PoolHandle> {
        PoolHandle::of_device(device, driver::cuDeviceGetMemPool)
    }

    fn of_device(device: i32, ask: fn(&mut CUmemoryPool, i32) -> Result<()>) -> Result<PoolHandle> {
        check_has_pools(device)?;
        let mut raw = null_mut();
        relaxed(|| ask(&mut raw, device))?;
        // SAFETY: the driver has just given it to us as a pool of this device.
        unsafe { PoolHandle::borrow(device, raw, false, None) }
    }

    /// The library's own pool, which lives until exit. Its attributes, trim and access also answer for the heap
    /// of [`DevicePtrHandle::alloc`](crate::DevicePtrHandle::alloc). Once its raw value is taken or its release
    /// threshold is lowered, that call gets its memory from this pool.
    pub fn library(device: i32) -> Result<PoolHandle> {
        check_has_pools(device)?;
        let pool = PoolHandle::for_alloc(device)?.ok_or_else(|| no_pools(device))?;
        Heap::paged(device)?;
        pool.as_ref().count_as_live();
        Ok(pool.clone())
    }

    /// The library's own pool on a device that exists, if it has pools.
    pub(crate) fn for_alloc(device: i32) -> Result<Option<&'static PoolHandle>> {
        let known = &LIBRARY_POOLS[device_index(device)?];
        if let Some(pool) = known.get() {
            return Ok(pool.as_ref());
        }
        let options = PoolOptions { cached: true, ..Default::default() };
        let made = has_pools(device)?.then(|| PoolHandle::create_uncounted(device, &options)).transpose()?;
        Ok(known.get_or_init(|| made.clone().inspect(|pool| pool.as_ref().make_permanent())).as_ref())
    }

    /// A handle that never destroys `raw`, and that holds `keep_alive`. If `raw` is known, it is the known handle.
    /// The driver cannot say where a pool's memory is, so `device` and `pinned_host` do.
    ///
    /// # Safety
    /// `raw` is such a pool, and stays one for as long as this handle is used.
    pub unsafe fn borrow(
        device: i32,
        raw: CUmemoryPool,
        pinned_host: bool,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<PoolHandle> {
        non_null(raw)?;
        check_device(device)?;
        let location = Location::of(device, pinned_host);
        let is_same = |known: &Pool| {
            known.ownership.is_assured() || (known.device, known.location) == (device, location)
        };
        let make = || Ok(Vacancy::new()?.fill(Pool::new(raw, device, location)));
        let pool = registry::find_or_insert(Key::of(raw), is_same, make)?;
        pool.as_any().keep_alive(keep_alive);
        Ok(PoolHandle(pool))
    }

    /// Takes over `raw`, which is destroyed with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `raw` is such a pool as the other arguments say, and no one else will destroy it.
    pub unsafe fn adopt(device: i32, raw: CUmemoryPool, pinned_host: bool) -> Result<PoolHandle> {
        let mut default = null_mut();
        check_device(device)?;
        relaxed(|| driver::cuDeviceGetDefaultMemPool(&mut default, device))?;
        if raw == default {
            return Err(Error::invalid("a device's default pool cannot be adopted"));
        }
        // SAFETY: the caller's promise.
        unsafe { PoolHandle::borrow(device, raw, pinned_host, None) }.inspect(|pool| pool.0.ownership.adopt())
    }

    /// The driver's handle, valid while this one is held.
    pub fn raw(&self) -> CUmemoryPool {
        self.0.is_exposed.store(true, Relaxed);
        self.0.bypass_paged_heap();
        self.0.raw.0
    }

    /// Where the pool's memory is.
    pub fn location(&self) -> Location {
        self.0.location
    }

    /// Reads an attribute, widened to 64 bits.
    pub fn attribute(&self, attribute: PoolAttribute) -> Result<u64> {
        // SAFETY: the pool is alive.
        let own = relaxed(|| unsafe { attribute.read(self.0.raw.0) })?;
        Ok(own + self.0.paged_heap()?.map_or(0, |heap| attribute.share_of(heap)))
    }

    /// Sets a writable attribute.
    pub fn set_attribute(&self, attribute: PoolAttribute, value: u64) -> Result<()> {
        // SAFETY: the pool is alive.
        relaxed(|| unsafe { attribute.write(self.0.raw.0, value) })?;
        match (attribute, self.0.paged_heap()?) {
            (PoolAttribute::RELEASE_THRESHOLD, Some(heap)) if value != u64::MAX => heap.bypass(),
            (PoolAttribute::RESERVED_MEM_HIGH, Some(heap)) => heap.reserved.reset_peak(),
            (PoolAttribute::USED_MEM_HIGH, Some(heap)) => heap.lent.reset_peak(),
            _ => {}
        }
        Ok(())
    }

    /// Raises a release threshold of 0, the driver's default, to the maximum, so that the pool stops giving its
    /// memory back at each synchronization. Any other threshold is someone's choice, and stays.
    pub fn keep_memory(&self) -> Result<()> {
        match self.attribute(PoolAttribute::RELEASE_THRESHOLD)? {
            0 => self.set_attribute(PoolAttribute::RELEASE_THRESHOLD, u64::MAX),
            _ => Ok(()),
        }
    }

    /// Gives unused memory back to the system, down to `bytes_to_keep`. Memory that queued work may still use is
    /// not unused yet.
    pub fn trim(&self, bytes_to_keep: usize) -> Result<()> {
        let mut keep = bytes_to_keep as u64;
        if let Some(heap) = self.0.paged_heap()? {
            heap.trim(keep)?;
            keep = keep.saturating_sub(heap.reserved.now());
        }
        if self.0.is_librarys() {
            pooled::trim_allocation_nodes(self.0.device)?;
        }
        self.0.heap.as_ref().map_or(Ok(()), |heap| heap.trim(0))?;
        if self.0.heap.is_some() {
            // The heap has just freed its segments on its streams.
            PendingFrees::of(&self.0, false).see_done()?;
        }
        self.0.trim_own(keep as usize)
    }

    /// What `device` may do with the pool's memory.
    pub fn access(&self, device: i32) -> Result<Access> {
        check_device(device)?;
        let mut flags = 0;
        // SAFETY: the pool is alive.
        relaxed(|| unsafe { driver::cuMemPoolGetAccess(&mut flags, self.0.raw.0, &on_device(device)) })?;
        Access::from_flags(flags)
    }

    /// Grants or revokes a peer device's access to the pool's memory, present and future.
    pub fn set_access(&self, device: i32, access: Access) -> Result<()> {
        check_device(device)?;
        relaxed(|| self.0.set_access(device, access))?;
        self.0.paged_heap()?.map_or(Ok(()), |heap| heap.set_access(device, access))?;
        let graph_memories = if self.0.is_librarys() { Scratch::all(self.0.device) } else { Vec::new() };
        graph_memories.iter().try_for_each(|scratch| scratch.set_access(device, access))
    }
}

pub(crate) fn has_pools(device: i32) -> Result<bool> {
    Ok(device_attribute(device, driver::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0)
}

fn check_has_pools(device: i32) -> Result<()> {
    if has_pools(device)? { Ok(()) } else { Err(no_pools(device)) }
}

fn no_pools(device: i32) -> Error {
    Error::new(Status::UNSUPPORTED, format!("device {device} has no memory pools"))
}

impl Pool {
    /// A borrowed pool with no heap.
    pub fn new(raw: CUmemoryPool, device: i32, location: Location) -> Pool {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let number = NUMBERS.fetch_add(1, Relaxed);
        let (sharing, ownership, leaving) = Default::default();
        Pool {
            raw: Raw(raw),
            number,
            device,
            location,
            heap: None,
            is_exposed: AtomicBool::new(true),
            streams: Lock::default(),
            shareable: None,
            sharing,
            ownership,
            recipe: None,
            leaving,
        }
    }

    pub fn is_librarys(&self) -> bool {
        matches!(LIBRARY_POOLS[self.device as usize].get(), Some(Some(own)) if own.0.number == self.number)
    }

    /// The heap over virtual memory that the library's own pool answers for.
    fn paged_heap(&self) -> Result<Option<&'static Arc<Heap>>> {
        if self.is_librarys() { Heap::paged(self.device) } else { Ok(None) }
    }

    fn bypass_paged_heap(&self) {
        // `library` has made the heap, so this asks no driver.
        if let Ok(Some(heap)) = self.paged_heap() {
            heap.bypass();
        }
    }

    /// Trims the driver's pool, and no heap.
    pub fn trim_own(&self, bytes_to_keep: usize) -> Result<()> {
        pooled::synchronize_side_streams()?;
        // SAFETY: the pool is alive.
        relaxed(|| unsafe { driver::cuMemPoolTrimTo(self.raw.0, bytes_to_keep) })
    }

    /// What the driver's pool has reserved and not given out.
    pub fn unused_bytes(&self) -> Result<u64> {
        // SAFETY: the pool is alive.
        let read = |attribute: PoolAttribute| relaxed(|| unsafe { attribute.read(self.raw.0) });
        Ok(read(PoolAttribute::RESERVED_MEM_CURRENT)?.saturating_sub(read(PoolAttribute::USED_MEM_CURRENT)?))
    }

    /// The caller is in relaxed mode.
    pub fn set_access(&self, device: i32, access: Access) -> Result<()> {
        let access = access.for_device(device);
        // SAFETY: the pool is alive, and there is one descriptor.
        unsafe { driver::cuMemPoolSetAccess(self.raw.0, &access, 1) }
    }
}

impl Lifecycle for Pool {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        if self.ownership.is_owned() { self.release(site) } else { Ok(()) }
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{:p} {}", self.raw.0, self.location));
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
