//! Physical memory between processes.

use crate::core::imports::Import;
use crate::core::imports::import;
use crate::driver::{self, CUmemLocation};
use crate::families::virtual_memory::{Physical, PhysicalMemoryHandle, PhysicalMemoryOptions};
use crate::memory::access::place_of;
use crate::memory::sharing::{BY_FD, Sharing};
use crate::os::descriptor::{self as fds, BorrowedFd, OwnedFd};

use super::{IpcDescriptor, export_fd, import_fd, not_shareable};
use crate::{Kind, Result};

impl PhysicalMemoryHandle {
    /// Describes shareable memory to other processes, which need the file descriptor too. That closes on exec,
    /// and keeps the memory allocated while it is open, as each import does.
    pub fn export(&self) -> Result<(IpcDescriptor, OwnedFd)> {
        fds::check_supported()?;
        let Physical { raw, size, device, options, ref sharing, .. } = *self.0;
        let descriptor = IpcDescriptor::new(Kind::PHYSICAL_MEMORY, device)?;
        let descriptor =
            IpcDescriptor { pinned_host: options.pinned_host, size, id: sharing.export_id()?, ..descriptor };
        if !options.shareable {
            return Err(not_shareable("memory"));
        }
        // SAFETY: the memory is alive.
        Ok((descriptor, export_fd(|fd| unsafe { driver::cuMemExportToShareableHandle(fd, raw, BY_FD, 0) })?))
    }

    /// Memory that a process has exported. Importing it again gives the same handle. `fd` may be closed at once.
    pub fn import(descriptor: &IpcDescriptor, fd: BorrowedFd<'_>) -> Result<PhysicalMemoryHandle> {
        fds::check_supported()?;
        descriptor.expect(Kind::PHYSICAL_MEMORY)?;
        let device = descriptor.device()?;
        let place = place_of(device, descriptor.pinned_host)?;
        let memory = import(descriptor.export(), &ImportPhysical { descriptor, fd, device, place })?;
        if memory.size == descriptor.size {
            Ok(PhysicalMemoryHandle(memory))
        } else {
            Err(descriptor.false_size())
        }
    }
}

struct ImportPhysical<'a> {
    descriptor: &'a IpcDescriptor,
    fd: BorrowedFd<'a>,
    device: i32,
    place: CUmemLocation,
}

impl Import for ImportPhysical<'_> {
    type Resource = Physical;

    fn open(&self) -> Result<u64> {
        let mut raw = 0;
        // SAFETY: the file descriptor is open, and the driver checks what it is.
        import_fd(self.fd, |fd| unsafe { driver::cuMemImportFromShareableHandle(&mut raw, fd, BY_FD) })?;
        Ok(raw)
    }

    fn own(&self, raw: u64) -> Physical {
        let IpcDescriptor { size, pinned_host, id, .. } = *self.descriptor;
        let options = PhysicalMemoryOptions { pinned_host, shareable: false };
        Physical::new(raw, size, self.device, self.place, options).imported(Sharing::imported(id))
    }

    fn verify(&self, memory: &Physical) -> Result<()> {
        if memory.has_its_size()? { Ok(()) } else { Err(self.descriptor.false_size()) }
    }
}
