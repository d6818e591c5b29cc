//! Buffers over host memory that we have pinned for its owner.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

use super::alloc::home_in;
use super::backing::Backing;
use super::{Buffer, DevicePtrHandle, Location, Origin, check_range};
use crate::core::context::ContextHandle;
use crate::core::declare::Raw;
use crate::core::stream::StreamHandle;
use crate::core::teardown::{Cost, Teardown};
use crate::error::check_flags;
use crate::memory::shortage::memory_patience;
use crate::os::process;
use crate::runtime::release::{self, Site, Wait};
use crate::runtime::table::{Description, Slot, Vacancy};
use crate::runtime::{lock, wait_until};
use crate::{AnyHandle, Result, driver};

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

/// The host's addresses of each such buffer, by the index of its slot.
static PINNED: Mutex<BTreeMap<u32, (&'static Slot, Range<usize>)>> = Mutex::new(BTreeMap::new());

struct Registered {
    context: ContextHandle,
    pointer: Raw<c_void>,
    keep_alive: Option<AnyHandle>,
    /// Its key in `PINNED`.
    index: u32,
}

impl DevicePtrHandle {
    /// Pins `size` bytes of the caller's at `pointer` for `context`, until the buffer is released and its uses
    /// are done; then it lets go of `keep_alive`. If a released buffer still has some of them pinned, it waits for
    /// that, within the [`memory_patience`]. `stream` is as in [`alloc_sync`](Self::alloc_sync).
    ///
    /// # Safety
    /// The memory is valid for as long as `keep_alive` lives, or with none until [`flush`](crate::flush) has
    /// returned after the release, with no graph holding it. No Rust reference to it exists while queued work uses it.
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
        let range = pointer.addr()..pointer.addr() + size;
        wait_for_unpinning(&range);
        let register = |vacancy: Vacancy| {
            // SAFETY: the caller's promise.
            unsafe { driver::cuMemHostRegister(pointer, size, (flags | RegisterFlags::DEVICE_MAP).bits()) }?;
            let mut address = 0;
            let mapped = driver::cuMemHostGetDevicePointer(&mut address, pointer, 0);
            let (context, keep_alive, slot) = (context.clone(), keep_alive.cloned(), vacancy.slot());
            let backing = Registered { context, pointer: Raw(pointer), keep_alive, index: slot.index() };
            let location = Location::new(-1, true, address == pointer as u64).ok();
            let buffer =
                Buffer::new(address, size, Origin::Backed(Box::new(backing)), location, Some(home.clone()));
            let buffer = DevicePtrHandle(vacancy.fill(buffer));
            lock(&PINNED).insert(slot.index(), (slot, range));
            mapped.map(|()| buffer)
        };
        context.construct(register)?.held_if_capturing(&home)
    }
}

/// The driver refuses to pin memory twice.
fn wait_for_unpinning(wanted: &Range<usize>) {
    let is_pending = || {
        let overlaps = |range: &Range<usize>| range.start < wanted.end && wanted.start < range.end;
        lock(&PINNED).values().any(|(slot, range)| overlaps(range) && slot.is_released())
    };
    if is_pending() && release::may_wait_for_releases() {
        let (deadline, _waiting) = (Instant::now().checked_add(memory_patience()), release::waiting_caller());
        wait_until(|| !is_pending() || deadline.is_some_and(|deadline| Instant::now() >= deadline));
    }
}

impl Backing for Registered {
    fn free(&mut self, _: u64, _: usize, site: &Site) -> Result<(), Wait> {
        // SAFETY: we have pinned it. A failure keeps the keep-alive, which may free the memory.
        let unpin = || unsafe { driver::cuMemHostUnregister(self.pointer.0) };
        Teardown::new(Cost::Waits).inside(self.context.0.root()).run_or_retry(site, unpin)
    }

    fn describe(&self, description: &mut Description) {
        description.holds([&self.context]).holds(&self.keep_alive);
    }

    fn check(&self) -> Result<()> {
        self.context.0.check()
    }

    fn is_awaited_by_flush(&self) -> bool {
        true
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        if !process::is_forked() {
            lock(&PINNED).remove(&self.index);
        }
    }
}
