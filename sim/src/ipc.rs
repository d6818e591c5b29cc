//! Sharing pools and events with other processes that run on the simulator. What is shared is an anonymous file.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::event::{self, DISABLE_TIMING, INTERPROCESS, Shared};
use crate::machine::arguments::Argument;
use crate::machine::prelude::*;
use crate::machine::regions::{Kind, Region};
use crate::machine::storage::{self, Storage};
use crate::pool::{self, FILE_DESCRIPTOR};
use crate::{context, device};

pub const FAMILY: Family = Family::of(ENTRIES);

const MAGIC: [u8; 8] = *b"cuhsim\0\x01";
/// In a header, in place of a device.
const HOST: u8 = u8::MAX;

#[derive(Default)]
pub struct Own {
    /// Imported pools by their file's inode: the handle and the id. An entry may have outlived its pool.
    pools: BTreeMap<u64, (Raw, u64)>,
}

/// A pool's part in sharing.
#[derive(Default)]
pub struct PoolSharing {
    is_exported: bool,
    /// The exporter's file, in an imported pool.
    source: Option<File>,
    /// Imported blocks by their offset in it: the address and the region's id.
    blocks: BTreeMap<u64, (u64, u64)>,
    /// Each takes a call to destroy it.
    pub further_imports: usize,
}

impl PoolSharing {
    /// Whether any imported block has not been freed.
    pub fn has_blocks(&self, state: &State) -> bool {
        self.blocks.values().any(|block| is_live(state, block))
    }
}

fn is_live(state: &State, (address, id): &(u64, u64)) -> bool {
    state.regions.find(*address).is_some_and(|region| region.id == *id)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    Pool,
    PhysicalMemory,
}

/// What an exported file begins with.
pub struct Header {
    pub holds: Holds,
    /// `None` on the host.
    pub device: Option<usize>,
}

impl Header {
    /// Writes it, and opens `file` again with `how`, a command of `fcntl`.
    pub fn export(self, file: &File, how: i32) -> Result<i32> {
        let rest = [self.holds as u8, self.device.map_or(HOST, |device| device as u8)];
        file.write_all_at(&[&MAGIC[..], &rest].concat(), 0).map_err(|_| OPERATING_SYSTEM)?;
        // SAFETY: it takes no pointer.
        let fd = unsafe { libc::fcntl(file.as_raw_fd(), how, 0) };
        require(fd >= 0, OPERATING_SYSTEM).map(|()| fd)
    }

    /// Our own copy of a caller's file descriptor, and its device.
    pub fn import(state: &State, fd: usize, handle_type: i32, holds: Holds) -> Result<(File, Option<usize>)> {
        require(handle_type == FILE_DESCRIPTOR, INVALID_VALUE)?;
        // SAFETY: it takes no pointer, and fails for a number that is not open.
        let copy = unsafe { libc::fcntl(fd as i32, libc::F_DUPFD_CLOEXEC, 0) };
        require(copy >= 0, UNKNOWN)?;
        // SAFETY: the copy is new, and nobody else's.
        let (file, mut bytes) = (unsafe { File::from_raw_fd(copy) }, [0; MAGIC.len() + 2]);
        require(file.read_exact_at(&mut bytes, 0).is_ok() && bytes.starts_with(&MAGIC), UNKNOWN)?;
        let [.., found, device] = bytes;
        require(found == holds as u8, NOT_SUPPORTED)?;
        Ok((file, (device != HOST).then(|| device::index(state, device.into())).transpose()?))
    }
}

pub fn metadata(file: &File) -> Result<Metadata> {
    file.metadata().map_err(|_| OPERATING_SYSTEM)
}

/// A `CUmemPoolPtrExportData`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct BlockData {
    magic: [u8; 8],
    inode: u64,
    offset: u64,
    size: usize,
    unused: [u64; 4],
}

/// A `CUipcEventHandle`. No file descriptor travels with it, so an importer opens the exporter's through /proc.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct EventData {
    magic: [u8; 8],
    inode: u64,
    process: u32,
    fd: i32,
    unused: [u64; 5],
}

impl Argument for EventData {}

/// An interprocess event's records, counted in a file.
struct SharedEvent {
    counts: Storage,
    /// `None` in an import.
    file: Option<File>,
}

/// The shared part of a new interprocess event.
pub fn share_event() -> Result<Arc<dyn Shared>> {
    let file = storage::memory_file(storage::page_size() as u64)?;
    Ok(Arc::new(SharedEvent { counts: Storage::map(&file, 0, storage::page_size())?, file: Some(file) }))
}

impl SharedEvent {
    /// The records begun, and the latest that has finished.
    fn counts(&self) -> &[AtomicU64; 2] {
        // SAFETY: the page is mapped for as long as `self` lives, and every process uses it only atomically.
        unsafe { &*(self.counts.address as *const _) }
    }
}

impl Shared for SharedEvent {
    fn begin_record(&self) -> u64 {
        self.counts()[0].fetch_add(1, SeqCst) + 1
    }

    fn finish_record(&self, number: u64) {
        self.counts()[1].fetch_max(number, SeqCst);
    }

    fn latest(&self) -> u64 {
        self.counts()[0].load(SeqCst)
    }

    fn has_finished(&self, number: u64) -> bool {
        self.counts()[1].load(SeqCst) >= number
    }
}

fn open_event(state: &mut State, data: EventData) -> Result<Raw> {
    require(data.magic == MAGIC, MAP_FAILED)?;
    require(data.process != std::process::id(), INVALID_CONTEXT)?;
    // The number may be another file's by now, which must not even be opened.
    let path = format!("/proc/{}/fd/{}", data.process, data.fd);
    let is_same = |found: Metadata| found.ino() == data.inode && found.len() == storage::page_size() as u64;
    require(std::fs::metadata(&path).is_ok_and(is_same), MAP_FAILED)?;
    let file = File::options().read(true).write(true).open(path).map_err(|_| MAP_FAILED)?;
    let shared = SharedEvent { counts: Storage::map(&file, 0, storage::page_size())?, file: None };
    let raw = event::create(state, DISABLE_TIMING)?;
    let event = state.event.get_mut(raw)?;
    event.flags |= INTERPROCESS;
    event.shared = Some(Arc::new(shared));
    Ok(raw)
}

fn import_block(state: &mut State, pool: Raw, data: BlockData) -> Result<u64> {
    let region_id = state.new_id();
    let known = pool::get(state, pool)?.sharing.blocks.get(&data.offset).copied();
    let known = known.filter(|block| is_live(state, block));
    let pool = pool::get(state, pool)?;
    let file = pool.sharing.source.as_ref().ok_or(INVALID_VALUE)?;
    let (found, end) = (metadata(file)?, data.offset.saturating_add(data.size as u64));
    require(data.magic == MAGIC && data.inode == found.ino() && end <= found.len(), INVALID_VALUE)?;
    if let Some((address, _)) = known {
        return require(pool.device.is_some(), ALREADY_MAPPED).map(|()| address);
    }
    let storage = Arc::new(Storage::map(file, data.offset, data.size).map_err(|_| INVALID_VALUE)?);
    let region = Region {
        pool: Some(pool.id),
        is_on_host: pool.device.is_none(),
        accessible_to: pool.accessible_to,
        ..Region::over(region_id, Kind::Pooled, storage, data.size, pool.device.unwrap_or(0))
    };
    pool.sharing.blocks.insert(data.offset, (region.address, region.id));
    Ok(state.regions.insert(region))
}

entry_points!(
    /// As in the real driver, the file descriptor does not close on exec.
    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolExportToShareableHandle(
        sim: &mut Sim,
        fd: Out<i32>,
        pool: Raw,
        handle_type: i32,
        flags: u64,
    ) -> Result {
        require(flags == 0 && handle_type == FILE_DESCRIPTOR, INVALID_VALUE)?;
        let pool = pool::get(sim, pool)?;
        let shared = pool.file.as_ref().ok_or(INVALID_VALUE)?;
        pool.sharing.is_exported = true;
        fd.set(Header { holds: Holds::Pool, device: pool.device }.export(&shared.file, libc::F_DUPFD)?)
    }

    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolImportFromShareableHandle(
        sim: &mut Sim,
        pool: Out<Raw>,
        fd: usize,
        handle_type: i32,
        flags: u64,
    ) -> Result {
        require(flags == 0, INVALID_VALUE)?;
        let (file, device) = Header::import(sim, fd, handle_type, Holds::Pool)?;
        let inode = metadata(&file)?.ino();
        if let Some(&(raw, id)) = sim.ipc.pools.get(&inode)
            && let Ok(known) = pool::by_id(sim, id)
        {
            known.sharing.further_imports += 1;
            return pool.set(raw);
        }
        let raw =
            pool::create(sim, device, |pool| (pool.is_imported, pool.sharing.source) = (true, Some(file)));
        let id = pool::get(sim, raw)?.id;
        sim.ipc.pools.insert(inode, (raw, id));
        pool.set(raw)
    }

    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolExportPointer(sim: &mut Sim, data: Out<BlockData>, address: u64) -> Result {
        let region =
            sim.regions.find(address).filter(|region| region.address == address).ok_or(INVALID_VALUE)?;
        let offset = region
            .storage
            .as_ref()
            .and_then(|storage| storage.place_in_file().map(|(_, offset)| offset))
            .ok_or(INVALID_VALUE)?;
        let (size, pool) = (region.size, region.pool.ok_or(INVALID_VALUE)?);
        let pool = pool::by_id(sim, pool)?;
        let shared = pool.file.as_ref().filter(|_| pool.sharing.is_exported).ok_or(INVALID_VALUE)?;
        data.set(BlockData {
            magic: MAGIC,
            inode: metadata(&shared.file)?.ino(),
            offset,
            size,
            ..Default::default()
        })
    }

    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolImportPointer(sim: &mut Sim, address: Out<u64>, pool: Raw, data: In<BlockData>) -> Result {
        address.set(import_block(sim, pool, data.get()?)?)
    }

    #[since(4010, CONTEXT)]
    fn cuIpcGetEventHandle(sim: &mut Sim, data: Out<EventData>, event: Raw) -> Result {
        let current = context::current(sim)?;
        let event = event::get(sim, event)?;
        let shared = event
            .shared
            .as_deref()
            .and_then(|shared| (shared as &dyn std::any::Any).downcast_ref::<SharedEvent>());
        let file = shared.and_then(|shared| shared.file.as_ref()).ok_or(INVALID_HANDLE)?;
        if event.context.root != current.root {
            violation::record(Violation::Crash, "the event's context is not current");
            return Err(INVALID_CONTEXT);
        }
        let (inode, process, fd) = (metadata(file)?.ino(), std::process::id(), file.as_raw_fd());
        data.set(EventData { magic: MAGIC, inode, process, fd, ..Default::default() })
    }

    #[since(4010, CONTEXT)]
    fn cuIpcOpenEventHandle(sim: &mut Sim, event: Out<Raw>, data: EventData) -> Result {
        event.set(open_event(sim, data)?)
    }
);
