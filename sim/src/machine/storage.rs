//! The host memory that stands in for device memory. A device address is its host address.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::codes::*;
use super::lock;

const SMALLEST_BLOCK: usize = 512;
/// Smaller blocks are cut from slabs of this size. Larger ones give their pages back when they are freed.
const SLAB: usize = 2 << 20;

struct Heap {
    /// By the logarithm of their size. They are never unmapped, so a stale address is recognized and harmless.
    free_blocks: [Vec<u64>; 64],
    /// The start and end of everything that we have mapped.
    mapped: BTreeMap<u64, u64>,
}

static HEAP: Mutex<Heap> =
    Mutex::new(Heap { free_blocks: [const { Vec::new() }; 64], mapped: BTreeMap::new() });

/// Whether `address` is in the driver's address space, allocated or not.
pub fn is_ours(address: u64) -> bool {
    lock(&HEAP).mapped.range(..=address).next_back().is_some_and(|(_, end)| address < *end)
}

pub fn page_size() -> usize {
    // SAFETY: it has no precondition.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Whether the process has pages at all of a range.
pub fn is_mapped(address: u64, size: usize) -> bool {
    let offset = address as usize % page_size();
    // SAFETY: with this flag it only checks the range.
    unsafe {
        libc::msync((address as usize - offset) as *mut _, size.saturating_add(offset), libc::MS_ASYNC) == 0
    }
}

enum Source {
    Heap,
    Mapping,
    Part { file: Arc<SharedFile>, offset: u64 },
}

/// Addresses that are given back when it is dropped.
pub struct Storage {
    pub address: u64,
    size: usize,
    source: Source,
}

impl Storage {
    /// A private block. The last to be freed is the next to be given out, with its old contents.
    pub fn allocate(size: usize) -> Result<Storage> {
        let size = size.max(SMALLEST_BLOCK).checked_next_power_of_two().ok_or(OUT_OF_MEMORY)?;
        let class = size.ilog2() as usize;
        let heap = &mut *lock(&HEAP);
        if heap.free_blocks[class].is_empty() {
            let length = size.max(SLAB);
            let slab = heap.map(length, libc::PROT_READ | libc::PROT_WRITE, None)?;
            heap.free_blocks[class]
                .extend((0..length).step_by(size).rev().map(|offset| slab + offset as u64));
        }
        Ok(Storage {
            address: heap.free_blocks[class].pop().ok_or(OUT_OF_MEMORY)?,
            size,
            source: Source::Heap,
        })
    }

    /// Addresses with no memory behind them.
    pub fn reserve(size: usize) -> Result<Storage> {
        Ok(Storage { address: lock(&HEAP).map(size, libc::PROT_NONE, None)?, size, source: Source::Mapping })
    }

    /// A view of part of a file, which another process may have made.
    pub fn map(file: &File, offset: u64, size: usize) -> Result<Storage> {
        let address = lock(&HEAP).map(size, libc::PROT_READ | libc::PROT_WRITE, Some((file, offset)))?;
        Ok(Storage { address, size, source: Source::Mapping })
    }

    /// Puts part of a file behind some of these addresses, or with `None` takes it away.
    pub fn overlay(&self, address: u64, size: usize, part: Option<(&File, u64)>) -> Result {
        let end = address.checked_add(size as u64).ok_or(INVALID_VALUE)?;
        require(self.address <= address && end <= self.address + self.size as u64, INVALID_VALUE)?;
        let protection = if part.is_some() { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
        // SAFETY: the addresses are this storage's own.
        unsafe { map(address, size, protection, libc::MAP_FIXED, part) }.map(drop)
    }

    /// Where it lies in the `SharedFile` that it came from.
    pub fn place_in_file(&self) -> Option<(&File, u64)> {
        if let Source::Part { file, offset } = &self.source { Some((&file.file, *offset)) } else { None }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let heap = &mut *lock(&HEAP);
        if let Source::Heap = self.source {
            if self.size >= SLAB {
                // SAFETY: the block is ours, and its contents are no longer anyone's.
                unsafe { libc::madvise(self.address as *mut _, self.size, libc::MADV_DONTNEED) };
            }
            return heap.free_blocks[self.size.ilog2() as usize].push(self.address);
        }
        heap.mapped.remove(&self.address);
        // SAFETY: the mapping is ours, and no work runs on memory that has no region.
        unsafe { libc::munmap(self.address as *mut _, self.size) };
        if let Source::Part { file, offset } = &self.source {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: it takes no pointer.
            unsafe { libc::fallocate(file.file.as_raw_fd(), mode, *offset as i64, self.size as i64) };
        }
    }
}

impl Heap {
    fn map(&mut self, size: usize, protection: i32, part: Option<(&File, u64)>) -> Result<u64> {
        // SAFETY: the system chooses the address, so nothing is replaced.
        let address = unsafe { map(0, size, protection, 0, part) }?;
        self.mapped.insert(address, address + size as u64);
        Ok(address)
    }
}

/// # Safety
/// With `MAP_FIXED`, the range is the caller's to replace.
unsafe fn map(
    address: u64,
    size: usize,
    protection: i32,
    flags: i32,
    part: Option<(&File, u64)>,
) -> Result<u64> {
    let (sharing, descriptor, offset) = match part {
        Some((file, offset)) => (libc::MAP_SHARED, file.as_raw_fd(), offset as i64),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1, 0),
    };
    // SAFETY: the caller's promise.
    let mapped =
        unsafe { libc::mmap(address as *mut _, size, protection, flags | sharing, descriptor, offset) };
    require(mapped != libc::MAP_FAILED, OUT_OF_MEMORY).map(|()| mapped as u64)
}

/// An anonymous file of `size` zeros, whose descriptor can be sent to another process.
pub fn memory_file(size: u64) -> Result<File> {
    // SAFETY: the name ends in NUL.
    let descriptor = unsafe { libc::memfd_create(c"cuhandle-sim".as_ptr(), libc::MFD_CLOEXEC) };
    require(descriptor >= 0, OPERATING_SYSTEM)?;
    // SAFETY: the descriptor is new, and nobody else's.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(size).map_err(|_| OUT_OF_MEMORY).map(|()| file)
}

/// The memory of a shareable pool. Its first page is never allocated, so it can describe the pool to importers.
pub struct SharedFile {
    pub file: File,
    length: AtomicU64,
}

impl SharedFile {
    pub fn new() -> Result<Arc<SharedFile>> {
        let length = page_size() as u64;
        Ok(Arc::new(SharedFile { file: memory_file(length)?, length: length.into() }))
    }

    /// No offset is given out twice.
    pub fn allocate(self: &Arc<Self>, size: usize) -> Result<Storage> {
        let size = size.next_multiple_of(page_size());
        let offset = self.length.fetch_add(size as u64, Relaxed);
        self.file.set_len(offset + size as u64).map_err(|_| OUT_OF_MEMORY)?;
        let mut storage = Storage::map(&self.file, offset, size)?;
        storage.source = Source::Part { file: self.clone(), offset };
        Ok(storage)
    }
}
