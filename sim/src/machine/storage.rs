//! The host memory that stands in for device memory. A device address is its host address.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::codes::*;
use super::lock;
use super::platform::{self, MemoryFile};
pub use super::platform::{is_mapped, page_size};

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

/// How another process finds a `MemoryFile` that no file descriptor came with.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct FileName {
    pub inode: u64,
    pub process: u32,
    /// Its file descriptor in that process, if it has one.
    pub fd: i32,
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
            let slab = heap.note(platform::allocate(length)?, length);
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
        Ok(Storage {
            address: lock(&HEAP).note(platform::reserve(size)?, size),
            size,
            source: Source::Mapping,
        })
    }

    /// A view of part of a file, which another process may have made.
    pub fn map(file: &MemoryFile, offset: u64, size: usize) -> Result<Storage> {
        let address = lock(&HEAP).note(file.map(offset, size)?, size);
        Ok(Storage { address, size, source: Source::Mapping })
    }

    /// Puts part of a file behind some of these addresses, or with `None` takes one such part away.
    pub fn overlay(&self, address: u64, size: usize, part: Option<(&MemoryFile, u64)>) -> Result {
        let end = address.checked_add(size as u64).ok_or(INVALID_VALUE)?;
        require(self.address <= address && end <= self.address + self.size as u64, INVALID_VALUE)?;
        // SAFETY: the addresses are this storage's own.
        unsafe { platform::overlay(address, size, part) }
    }

    /// Where it lies in the `SharedFile` that it came from.
    pub fn place_in_file(&self) -> Option<(&MemoryFile, u64)> {
        if let Source::Part { file, offset } = &self.source { Some((&file.file, *offset)) } else { None }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let heap = &mut *lock(&HEAP);
        if let Source::Heap = self.source {
            if self.size >= SLAB {
                // SAFETY: the block is ours, and its contents are no longer anyone's.
                unsafe { platform::discard(self.address, self.size) };
            }
            return heap.free_blocks[self.size.ilog2() as usize].push(self.address);
        }
        heap.mapped.remove(&self.address);
        // SAFETY: the mapping is ours, and no work runs on memory that has no region.
        unsafe { platform::unmap(self.address, self.size) };
        if let Source::Part { file, offset } = &self.source {
            file.file.discard(*offset, self.size);
        }
    }
}

impl Heap {
    fn note(&mut self, address: u64, size: usize) -> u64 {
        self.mapped.insert(address, address + size as u64);
        address
    }
}

/// The memory of a shareable pool. Its first page is never allocated, so it can describe the pool to importers.
pub struct SharedFile {
    pub file: MemoryFile,
    length: AtomicU64,
}

impl SharedFile {
    pub fn new() -> Result<Arc<SharedFile>> {
        let length = page_size() as u64;
        Ok(Arc::new(SharedFile { file: MemoryFile::new(length)?, length: length.into() }))
    }

    /// No offset is given out twice.
    pub fn allocate(self: &Arc<Self>, size: usize) -> Result<Storage> {
        let size = size.next_multiple_of(page_size());
        let offset = self.length.fetch_add(size as u64, Relaxed);
        self.file.append(offset, size)?;
        let mut storage = Storage::map(&self.file, offset, size)?;
        storage.source = Source::Part { file: self.clone(), offset };
        Ok(storage)
    }
}
