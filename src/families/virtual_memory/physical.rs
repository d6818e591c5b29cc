//! Physical allocations.

use super::{ReservationHandle, round_up};
use crate::core::device::{check_device, device_total_memory};
use crate::core::imports;
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUmemAllocationProp, CUmemLocation};
use crate::memory::access::place_of;
use crate::memory::buffer::Location;
use crate::memory::heap::{granularity_of, has_virtual_memory, no_virtual_memory};
use crate::memory::ledger;
use crate::memory::sharing::{BY_FD, Sharing, handle_types};
use crate::memory::shortage::Need;
use crate::runtime::bytes::Tally;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::runtime::thread;
use crate::{AnyHandle, Error, Result, Status};

handle! {
    /// Memory that has no address until it is mapped. It may be mapped at several.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// let memory = PhysicalMemoryHandle::create(0, 2 << 20, &PhysicalMemoryOptions::default())?;
    /// // A ring: the second half is the first again.
    /// let ring = DevicePtrHandle::from_physical_memory(&[memory.clone(), memory], &stream)?;
    /// # Ok::<(), Error>(())
    /// ```
    PhysicalMemoryHandle(Physical) = PHYSICAL_MEMORY
}

pub(crate) struct Physical {
    pub raw: u64,
    pub size: usize,
    /// The device that it was made for, even if its memory is the host's.
    pub device: i32,
    pub place: CUmemLocation,
    pub options: PhysicalMemoryOptions,
    pub sharing: Sharing,
    /// Whether its bytes count as live, which they do if we created it.
    tallied: bool,
    pub ownership: Ownership,
}

/// What kind of physical memory to allocate. Start from the default and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PhysicalMemoryOptions {
    /// Pinned host memory that the device can access, rather than the device's own. It needs CUDA 12.2.
    pub pinned_host: bool,
    /// Whether it can be exported to other processes.
    pub shareable: bool,
}

impl PhysicalMemoryOptions {
    pub(super) fn location(&self, device: i32) -> Location {
        Location::of(device, self.pinned_host)
    }

    fn properties(&self, device: i32) -> Result<CUmemAllocationProp> {
        if !has_virtual_memory(device)? {
            return Err(no_virtual_memory(device));
        }
        Ok(CUmemAllocationProp {
            kind: driver::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: handle_types(self.shareable)?,
            location: place_of(device, self.pinned_host)?,
            ..Default::default()
        })
    }
}

/// What the sizes and the addresses of such memory are multiples of.
pub fn virtual_memory_granularity(device: i32, options: &PhysicalMemoryOptions) -> Result<usize> {
    granularity_of(&options.properties(device)?)
}

impl PhysicalMemoryHandle {
    /// Allocates `size` bytes for `device`, rounded up to the [granularity](virtual_memory_granularity).
    pub fn create(device: i32, size: usize, options: &PhysicalMemoryOptions) -> Result<PhysicalMemoryHandle> {
        let properties = options.properties(device)?;
        let size = round_up(size, granularity_of(&properties)?)?;
        // The driver may fill the device before it refuses.
        if !options.pinned_host && size > device_total_memory(device)? {
            let cause = format!("{size} bytes are more than device {device} has");
            return Err(Error::new(Status::from_code(driver::CUDA_ERROR_OUT_OF_MEMORY), cause));
        }
        let create = || {
            let (vacancy, mut raw) = (Vacancy::new()?, 0);
            driver::cuMemCreate(&mut raw, size, &properties, 0)?;
            thread::local().counters.bytes.add(options.location(device).device(), Tally::Live, size);
            ledger::at(options.location(device)).inspect(|ledger| ledger.add_direct(size as u64));
            let memory = Physical::new(raw, size, device, properties.location, *options);
            let memory = vacancy.fill(Physical { tallied: true, ownership: Ownership::owned(), ..memory });
            registry::insert(Key::at(raw), &memory);
            Ok(PhysicalMemoryHandle(memory))
        };
        let location = options.location(device);
        Need::on(device, location, size).meet(|| ledger::admit(location, size as u64, || relaxed(create)))
    }

    /// A handle that never releases `raw`, and that holds `keep_alive`. If `raw` is known, it is the known handle.
    /// The driver cannot say how large an allocation is, nor which device host memory is for.
    ///
    /// # Safety
    /// `raw` is an allocation of exactly `size` bytes, and stays one for as long as this handle is used.
    pub unsafe fn borrow(
        device: i32,
        raw: u64,
        size: usize,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<PhysicalMemoryHandle> {
        if raw == 0 {
            return Err(Error::invalid("the raw value is 0"));
        }
        check_device(device)?;
        let mut properties = CUmemAllocationProp::default();
        // SAFETY: the caller's promise.
        relaxed(|| unsafe { driver::cuMemGetAllocationPropertiesFromHandle(&mut properties, raw) })?;
        let place = properties.location;
        let options = PhysicalMemoryOptions {
            pinned_host: place.kind != driver::CU_MEM_LOCATION_TYPE_DEVICE,
            shareable: properties.requestedHandleTypes & BY_FD != 0,
        };
        if !options.pinned_host && place.id != device {
            let cause = format!("the memory is on device {}, not on device {device}", place.id);
            return Err(Error::new(Status::WRONG_CONTEXT, cause));
        }
        let is_same = |known: &Physical| {
            known.ownership.is_assured()
                || (known.size, known.device, known.options) == (size, device, options)
        };
        let make = || {
            let granularity = virtual_memory_granularity(device, &options)?;
            if round_up(size, granularity)? != size {
                return Err(Error::invalid(format!("{size} bytes are no multiple of {granularity}")));
            }
            Ok(Vacancy::new()?.fill(Physical::new(raw, size, device, place, options)))
        };
        let memory = registry::find_or_insert(Key::at(raw), is_same, make)?;
        if memory.size != size {
            return Err(Error::invalid(format!("the allocation has {} bytes, not {size}", memory.size)));
        }
        memory.as_any().keep_alive(keep_alive);
        Ok(PhysicalMemoryHandle(memory))
    }

    /// Takes over `raw`, which is released once, with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `raw` is an allocation of exactly `size` bytes, and the caller gives up one reference to it.
    pub unsafe fn adopt(device: i32, raw: u64, size: usize) -> Result<PhysicalMemoryHandle> {
        // SAFETY: the caller's promise.
        unsafe { PhysicalMemoryHandle::borrow(device, raw, size, None) }
            .inspect(|memory| memory.0.ownership.adopt())
    }

    /// The driver's `CUmemGenericAllocationHandle`, valid while this handle is held.
    pub fn raw(&self) -> u64 {
        self.0.raw
    }

    /// The size in bytes, after rounding.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Where the memory is.
    pub fn location(&self) -> Location {
        self.0.options.location(self.0.device)
    }
}

impl Physical {
    /// A borrowed allocation.
    pub fn new(
        raw: u64,
        size: usize,
        device: i32,
        place: CUmemLocation,
        options: PhysicalMemoryOptions,
    ) -> Physical {
        let (sharing, ownership) = Default::default();
        Physical { raw, size, device, place, options, sharing, tallied: false, ownership }
    }

    pub fn granularity(&self) -> Result<usize> {
        virtual_memory_granularity(self.device, &self.options)
    }

    /// The same, owning a share of an import.
    pub fn imported(self, sharing: Sharing) -> Physical {
        Physical { sharing, ownership: Ownership::owned(), ..self }
    }

    /// Checks a size that another process gave. The driver tells no size, but maps only the right one.
    /// The caller is in relaxed mode.
    pub fn has_its_size(&self) -> Result<bool> {
        let largest =
            if self.options.pinned_host { isize::MAX as usize } else { device_total_memory(self.device)? };
        if !(1..=largest).contains(&self.size) || !self.size.is_multiple_of(self.granularity()?) {
            return Ok(false);
        }
        let reservation = ReservationHandle::reserve(self.size, 0, 0, false)?;
        // SAFETY: the memory is alive, and no one else knows the addresses.
        match unsafe { driver::cuMemMap(reservation.address(), self.size, 0, self.raw, 0) } {
            // SAFETY: it was just mapped, and nothing has used it.
            Ok(()) => unsafe { driver::cuMemUnmap(reservation.address(), self.size) }.map(|()| true),
            Err(error)
                if error.is(driver::CUDA_ERROR_INVALID_VALUE)
                    || error.is(driver::CUDA_ERROR_NOT_SUPPORTED) =>
            {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }
}

impl Lifecycle for Physical {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        // SAFETY: the reference is ours, and this is its last use.
        let release = || Teardown::new(Cost::Prompt).run(site, || unsafe { driver::cuMemRelease(self.raw) });
        if self.sharing.is_imported() {
            imports::give_up::<Physical>(Key::at(self.raw), release)?;
        } else if self.ownership.is_owned() {
            release()?;
        }
        if self.tallied {
            ledger::at(self.options.location(self.device))
                .inspect(|ledger| ledger.subtract_direct(self.size as u64));
            site.local.counters.bytes.subtract(
                self.options.location(self.device).device(),
                Tally::Live,
                self.size,
            );
        }
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.memory =
            self.tallied.then(|| (self.options.location(self.device).device(), self.size as u64));
        description.detail(format_args!("{} bytes {}", self.size, self.options.location(self.device)));
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
