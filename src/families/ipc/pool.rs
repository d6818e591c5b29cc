//! Pools, and the buffers from them, between processes.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use super::{IpcDescriptor, export_fd, import_fd, not_shareable};
use crate::core::context::ContextHandle;
use crate::core::imports::{Import, give_up, import};
use crate::core::stream::{BoundStream, StreamHandle};
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUmemPoolPtrExportData, CUmemoryPool};
use crate::memory::access::Access;
use crate::memory::buffer::{Backing, Buffer, DevicePtrHandle, Location, Origin};
use crate::memory::pool::{Pool, PoolHandle};
use crate::memory::sharing::{BY_FD, Sharing};
use crate::os::descriptor::{self as fds, BorrowedFd, OwnedFd};
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::Key;
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::Description;
use crate::{Error, Kind, Result};

impl PoolHandle {
    /// Describes a shareable pool to other processes, which need the file descriptor too. That closes on exec.
    pub fn export(&self) -> Result<(IpcDescriptor, OwnedFd)> {
        fds::check_supported()?;
        let descriptor = self.descriptor(Kind::POOL)?;
        // SAFETY: the pool is alive.
        let fd =
            export_fd(|fd| unsafe { driver::cuMemPoolExportToShareableHandle(fd, self.0.raw.0, BY_FD, 0) })?;
        Ok((descriptor, fd))
    }

    fn descriptor(&self, kind: Kind) -> Result<IpcDescriptor> {
        if self.0.shareable == Some(false) {
            return Err(not_shareable("pool"));
        }
        let (id, pinned_host) = (self.0.sharing.export_id()?, self.0.location == Location::PINNED);
        Ok(IpcDescriptor { id, pinned_host, ..IpcDescriptor::new(kind, self.0.device)? })
    }

    /// Another process's pool, for [importing its buffers](DevicePtrHandle::import); it cannot allocate.
    /// Importing it again gives the same handle. `fd` may be closed at once.
    pub fn import(descriptor: &IpcDescriptor, fd: BorrowedFd<'_>) -> Result<PoolHandle> {
        fds::check_supported()?;
        descriptor.expect(Kind::POOL)?;
        import(descriptor.export(), &ImportPool { descriptor, fd, device: descriptor.device()? })
            .map(PoolHandle)
    }
}

struct ImportPool<'a> {
    descriptor: &'a IpcDescriptor,
    fd: BorrowedFd<'a>,
    device: i32,
}

impl Import for ImportPool<'_> {
    type Resource = Pool;

    fn open(&self) -> Result<u64> {
        let mut raw = null_mut();
        // SAFETY: the file descriptor is open, and the driver checks what it is.
        import_fd(self.fd, |fd| unsafe {
            driver::cuMemPoolImportFromShareableHandle(&mut raw, fd, BY_FD, 0)
        })?;
        Ok(raw as u64)
    }

    /// Its buffers are checked against its id, so it cannot have two.
    fn check_opened_again(&self) -> Result<()> {
        Err(Error::invalid("the file descriptor is of a pool that was imported with another descriptor"))
    }

    fn own(&self, raw: u64) -> Pool {
        let pool = Pool::new(
            raw as CUmemoryPool,
            self.device,
            Location::of(self.device, self.descriptor.pinned_host),
        );
        Pool { sharing: Sharing::imported(self.descriptor.id), ownership: Ownership::owned(), ..pool }
    }

    fn verify(&self, pool: &Pool) -> Result<()> {
        if self.descriptor.pinned_host { pool.set_access(self.device, Access::ReadWrite) } else { Ok(()) }
    }
}

impl DevicePtrHandle {
    /// Describes a buffer from a shareable pool to processes that have imported the pool. They may use it once
    /// its allocation has completed, and must have released it before it is released here.
    pub fn export(&self) -> Result<IpcDescriptor> {
        fds::check_supported()?;
        let pool = self.0.pool().ok_or_else(|| {
            Error::invalid(
                "the buffer is empty, a view, an import, or was not allocated from a pool that is shareable",
            )
        })?;
        if pool.0.shareable != Some(false) && pool.0.sharing.id.get().is_none() {
            return Err(Error::invalid("the buffer's pool must be exported first"));
        }
        let (descriptor, mut data) = (pool.descriptor(Kind::DEVICE_PTR)?, CUmemPoolPtrExportData::default());
        // SAFETY: the block is allocated.
        relaxed(|| unsafe { driver::cuMemPoolExportPointer(&mut data, self.address()) })?;
        Ok(IpcDescriptor { size: self.size(), driver_data: data.reserved, ..descriptor })
    }

    /// Another process's buffer, from its imported `pool`, with `stream` as its deallocation stream. Importing it
    /// again gives the same handle, whose free then follows both streams. Its deallocation stream stays, unless
    /// that was borrowed with no keep-alive: then it has none, and the free follows the whole context.
    pub fn import(
        pool: &PoolHandle,
        stream: &StreamHandle,
        descriptor: &IpcDescriptor,
    ) -> Result<DevicePtrHandle> {
        fds::check_supported()?;
        descriptor.expect(Kind::DEVICE_PTR)?;
        if !pool.0.sharing.is_imported() {
            return Err(Error::invalid("the pool was not imported"));
        }
        if pool.0.sharing.id.get() != Some(&descriptor.id) {
            return Err(Error::invalid("the buffer is from another pool"));
        }
        let home = stream.bound()?;
        let steps = ImportBlock { descriptor, pool, home: &home };
        let buffer = DevicePtrHandle(import(descriptor.export(), &steps)?);
        if buffer.size() != descriptor.size {
            return Err(descriptor.false_size());
        }
        buffer.add_home(&home);
        buffer.held_if_capturing(&home)
    }
}

struct ImportBlock<'a> {
    descriptor: &'a IpcDescriptor,
    pool: &'a PoolHandle,
    home: &'a BoundStream,
}

impl Import for ImportBlock<'_> {
    type Resource = Buffer;

    fn open(&self) -> Result<u64> {
        let (mut address, mut data) = (0, CUmemPoolPtrExportData { reserved: self.descriptor.driver_data });
        // SAFETY: the pool is alive, and the data is of one of its blocks.
        unsafe { driver::cuMemPoolImportPointer(&mut address, self.pool.0.raw.0, &mut data) }?;
        Ok(address)
    }

    fn own(&self, address: u64) -> Buffer {
        let (pool, context) = (self.pool.clone(), self.home.0.context().clone());
        let origin = Origin::Backed(Box::new(ImportedBlock { pool, context, ownership: Ownership::owned() }));
        Buffer::new(
            address,
            self.descriptor.size,
            origin,
            Some(self.pool.location()),
            Some(self.home.clone()),
        )
    }

    /// The block may be larger than its buffer, since an earlier version rounded sizes up.
    fn verify(&self, buffer: &Buffer) -> Result<()> {
        let (attribute, mut block_size) = (driver::CU_POINTER_ATTRIBUTE_RANGE_SIZE, 0usize);
        // SAFETY: there is one attribute, and its value is a size.
        unsafe {
            driver::cuPointerGetAttributes(
                1,
                &attribute,
                &(&raw mut block_size).cast(),
                buffer.span(0, 0)?.exposed(),
            )
        }?;
        if (1..=block_size).contains(&self.descriptor.size) {
            Ok(())
        } else {
            Err(self.descriptor.false_size())
        }
    }
}

/// A share of another process's block.
struct ImportedBlock {
    pool: PoolHandle,
    /// Where it is freed.
    context: ContextHandle,
    ownership: Ownership,
}

impl Backing for ImportedBlock {
    /// The free is complete when this returns: the exporter may rely on that, and so may the next import.
    fn free(&mut self, address: u64, _: usize, site: &Site) -> Result<(), Wait> {
        site.permit_slow()?;
        give_up::<Buffer>(Key::at(address), || {
            // Pool memory outlives a reset.
            if self.context.0.is_lost()? {
                self.context = ContextHandle::primary_uncounted(self.context.device())?;
            }
            let context = &self.context.0;
            if !context.is_dead()? {
                let stream = context.side_stream().inspect_err(|error| _ = context.note_fault(error))?;
                let _pass = site.no_stall()?;
                // SAFETY: the stream is alive, and no one here uses the block any more.
                Teardown::new(Cost::Prompt).of(context).call(|| unsafe {
                    driver::cuMemFreeAsync(address, stream).and_then(|()| driver::cuStreamSynchronize(stream))
                })?;
            }
            // Asked again, since the free may have been the first to meet the fault.
            self.pool.0.sharing.stranded.fetch_or(context.is_dead().unwrap_or(false), Relaxed);
            Ok(())
        })
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!(", imported")).holds([&self.pool]).holds([&self.context]);
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
