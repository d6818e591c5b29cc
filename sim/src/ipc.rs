//! Sharing pools and events with other processes that run on the simulator. What is shared is an anonymous file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::event::{self, DISABLE_TIMING, INTERPROCESS, Shared};
use crate::machine::arguments::Argument;
use crate::machine::platform::MemoryFile;
use crate::machine::prelude::*;
use crate::machine::regions::{Kind, Region};
use crate::machine::storage::{self, FileName, Storage};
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
    source: Option<MemoryFile>,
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
    /// Writes it, and opens `file` again for the caller.
    pub fn export(self, file: &MemoryFile, closes_on_exec: bool) -> Result<i32> {
        let rest = [self.holds as u8, self.device.map_or(HOST, |device| device as u8)];
        file.export(&[&MAGIC[..], &rest].concat(), closes_on_exec)
    }

    /// Our own copy of a caller's file descriptor, and its device.
    pub fn import(
        state: &State,
        fd: usize,
        handle_type: i32,
        holds: Holds,
    ) -> Result<(MemoryFile, Option<usize>)> {
        require(handle_type == FILE_DESCRIPTOR, INVALID_VALUE)?;
        let mut bytes = [0; MAGIC.len() + 2];
        let file = MemoryFile::import(fd as i32, &mut bytes)?;
        require(bytes.starts_with(&MAGIC), UNKNOWN)?;
        let [.., found, device] = bytes;
        require(found == holds as u8, NOT_SUPPORTED)?;
        Ok((file, (device != HOST).then(|| device::index(state, device.into())).transpose()?))
    }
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

/// A `CUipcEventHandle`. No file descriptor travels with it, so an importer opens the exporter's file by name.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct EventData {
    magic: [u8; 8],
    file: FileName,
    unused: [u64; 5],
}

impl Argument for EventData {}

/// An interprocess event's records, counted in a file.
struct SharedEvent {
    counts: Storage,
    /// `None` in an import.
    file: Option<MemoryFile>,
}

/// The shared part of a new interprocess event.
pub fn share_event() -> Result<Arc<dyn Shared>> {
    let file = MemoryFile::new(storage::page_size() as u64)?;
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
    require(data.file.process != std::process::id(), INVALID_CONTEXT)?;
    let file = MemoryFile::open(data.file, storage::page_size())?;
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
    let end = data.offset.saturating_add(data.size as u64);
    require(data.magic == MAGIC && data.inode == file.name()?.inode && end <= file.size()?, INVALID_VALUE)?;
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
        fd.set(Header { holds: Holds::Pool, device: pool.device }.export(&shared.file, false)?)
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
        let inode = file.name()?.inode;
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
            inode: shared.file.name()?.inode,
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
        data.set(EventData { magic: MAGIC, file: file.name()?, ..Default::default() })
    }

    #[since(4010, CONTEXT)]
    fn cuIpcOpenEventHandle(sim: &mut Sim, event: Out<Raw>, data: EventData) -> Result {
        event.set(open_event(sim, data)?)
    }
);
