//! What the simulator needs of Windows. `linux.rs` has the same items, and says what they are for.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, OnceLock};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExA,
};
use windows_sys::Win32::System::Memory::{
    CreateFileMappingA, FILE_MAP_WRITE, MEM_COMMIT, MEM_DECOMMIT, MEM_FREE, MEM_RESERVE,
    MEMORY_BASIC_INFORMATION, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFileEx, OpenFileMappingA, PAGE_NOACCESS,
    PAGE_READWRITE, UnmapViewOfFile, VirtualAlloc, VirtualFree, VirtualQuery,
};
use windows_sys::Win32::System::SystemServices::DLL_THREAD_DETACH;

use super::codes::*;
use super::lock;
use super::storage::FileName;

pub const HAS_FILE_DESCRIPTORS: bool = false;

// It is documented, but `windows-sys` lacks it.
#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

/// `ExitProcess` does that before it tells any DLL.
pub fn has_killed_other_threads() -> bool {
    RtlDllShutdownInProgress() != 0
}

/// A DLL's handlers run only once `has_killed_other_threads`, and from then on every call is refused anyway.
pub fn at_exit(_: extern "C" fn()) {}

pub fn at_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}

pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

#[used]
#[unsafe(link_section = ".CRT$XCU")]
static AT_LOAD: extern "C" fn() = stay_loaded;

/// Our threads and hooks outlive any `FreeLibrary`.
extern "C" fn stay_loaded() {
    let flags = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    // SAFETY: with these flags the name is an address in a module, and is not read.
    unsafe { GetModuleHandleExA(flags, stay_loaded as *const u8, &mut null_mut()) };
}

static THREAD_EXIT_HOOK: OnceLock<extern "C" fn(*mut c_void)> = OnceLock::new();

/// It comes before Rust's own callback, in `.CRT$XLB`, which ends the thread-locals.
#[used]
#[unsafe(link_section = ".CRT$XLAB")]
static TLS_CALLBACK: extern "system" fn(*mut c_void, u32, *mut c_void) = on_thread_event;

extern "system" fn on_thread_event(_: *mut c_void, reason: u32, _: *mut c_void) {
    if reason == DLL_THREAD_DETACH {
        THREAD_EXIT_HOOK.get().inspect(|hook| hook(null_mut()));
    }
}

/// There can be only one, and it runs for every thread.
pub struct ExitHook;

impl ExitHook {
    pub fn new(hook: extern "C" fn(*mut c_void)) -> ExitHook {
        THREAD_EXIT_HOOK.set(hook).expect("there is only one hook");
        ExitHook
    }

    pub fn arm(&self) {}
}

pub fn page_size() -> usize {
    4096
}

/// The run of like pages that `address` is in: its end, and whether it is free.
fn run_at(address: u64) -> Option<(u64, bool)> {
    let mut run = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: the address is not read, and the output has the size given.
    let is_known = unsafe { VirtualQuery(address as *const _, &mut run, size_of_val(&run)) } != 0;
    is_known.then(|| (run.BaseAddress as u64 + run.RegionSize as u64, run.State == MEM_FREE))
}

pub fn is_mapped(mut address: u64, size: usize) -> bool {
    let end = address.saturating_add(size as u64);
    while address < end {
        let Some((next, false)) = run_at(address) else { return false };
        address = next;
    }
    true
}

pub fn allocate(size: usize) -> Result<u64> {
    // SAFETY: the system chooses the address, so nothing is replaced.
    let address = unsafe { VirtualAlloc(null(), size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) };
    require(!address.is_null(), OUT_OF_MEMORY).map(|()| address as u64)
}

/// # Safety
/// As on Linux.
pub unsafe fn discard(address: u64, size: usize) {
    // SAFETY: the caller's promise.
    let again = unsafe {
        VirtualFree(address as *mut _, size, MEM_DECOMMIT);
        VirtualAlloc(address as *const _, size, MEM_COMMIT, PAGE_READWRITE)
    };
    assert!(!again.is_null(), "the system is out of memory");
}

/// What the addresses of views are multiples of.
const VIEW_ALIGNMENT: u64 = 64 << 10;
const ZONE: u64 = 8 << 40;

/// A view cannot be put into reserved addresses, short of placeholders, which Wine 8 lacks. So ours stay free as far as
/// the system knows, in a zone far from both ends of the address space, where it makes its own choices.
pub fn reserve(size: usize) -> Result<u64> {
    /// A page at its start keeps another copy of the simulator out.
    static START: LazyLock<Option<u64>> = LazyLock::new(|| {
        (4..12).map(|index| index * ZONE).find(|&start| {
            // SAFETY: it fails rather than replace anything.
            let claim = || unsafe { VirtualAlloc(start as *const _, 1, MEM_RESERVE, PAGE_NOACCESS) };
            run_at(start).is_some_and(|(end, is_free)| is_free && end >= start + ZONE) && !claim().is_null()
        })
    });
    static USED: AtomicU64 = AtomicU64::new(VIEW_ALIGNMENT);
    let grow = |used: u64| used.checked_add(size as u64)?.checked_next_multiple_of(VIEW_ALIGNMENT);
    let offset = USED.fetch_update(Relaxed, Relaxed, |used| grow(used).filter(|end| *end <= ZONE));
    START.zip(offset.ok()).map(|(start, offset)| start + offset).ok_or(OUT_OF_MEMORY)
}

/// # Safety
/// As on Linux.
pub unsafe fn overlay(address: u64, size: usize, part: Option<(&MemoryFile, u64)>) -> Result {
    match part {
        Some((file, offset)) => _ = file.map_at(address, offset, size)?,
        // SAFETY: the caller's promise.
        None => unsafe { unmap(address, size) },
    }
    Ok(())
}

/// # Safety
/// As on Linux.
pub unsafe fn unmap(address: u64, _: usize) {
    // SAFETY: the caller's promise. For what is only reserved it fails, and there is nothing to give back.
    unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: address as *mut _ }) };
}

/// A section of the paging file cannot grow, so each part is one.
pub struct MemoryFile {
    name: FileName,
    /// By offset, each with its size.
    parts: Mutex<BTreeMap<u64, (OwnedHandle, u64)>>,
}

/// With a NUL.
fn section_name(FileName { process, inode, .. }: FileName) -> String {
    format!("Local\\cuhandle-sim-{process}-{inode}\0")
}

/// # Safety
/// It is null, or a new handle that is nobody else's.
unsafe fn own(handle: HANDLE) -> Option<OwnedHandle> {
    // SAFETY: the caller's promise.
    (!handle.is_null()).then(|| unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn new_section(size: u64, name: Option<&str>) -> Result<OwnedHandle> {
    let (high, low, name) = ((size >> 32) as u32, size as u32, name.map_or(null(), str::as_ptr));
    // SAFETY: a name ends in NUL, and the handle is new.
    unsafe { own(CreateFileMappingA(INVALID_HANDLE_VALUE, null(), PAGE_READWRITE, high, low, name)) }
        .ok_or(OUT_OF_MEMORY)
}

impl MemoryFile {
    pub fn new(size: u64) -> Result<MemoryFile> {
        static FILES: AtomicU64 = AtomicU64::new(0);
        // The counter's address tells the copies of the simulator in a process apart.
        let inode = (FILES.as_ptr() as u64).rotate_left(32).wrapping_add(FILES.fetch_add(1, Relaxed));
        let name = FileName { inode, process: std::process::id(), fd: -1 };
        Ok(MemoryFile::of(name, new_section(size, Some(&section_name(name)))?, size))
    }

    fn of(name: FileName, section: OwnedHandle, size: u64) -> MemoryFile {
        MemoryFile { name, parts: Mutex::new([(0, (section, size))].into()) }
    }

    pub fn append(&self, offset: u64, size: usize) -> Result {
        lock(&self.parts).insert(offset, (new_section(size as u64, None)?, size as u64));
        Ok(())
    }

    pub fn discard(&self, offset: u64, _: usize) {
        lock(&self.parts).remove(&offset);
    }

    pub fn map(&self, offset: u64, size: usize) -> Result<u64> {
        self.map_at(0, offset, size)
    }

    /// At 0, the system chooses.
    fn map_at(&self, address: u64, offset: u64, size: usize) -> Result<u64> {
        let parts = lock(&self.parts);
        let section = parts.get(&offset).ok_or(INVALID_VALUE)?.0.as_raw_handle();
        // SAFETY: the section is open, and the call fails rather than replace anything.
        let view = unsafe { MapViewOfFileEx(section, FILE_MAP_WRITE, 0, 0, size, address as *const _) }.Value;
        require(!view.is_null(), OUT_OF_MEMORY).map(|()| view as u64)
    }

    pub fn size(&self) -> Result<u64> {
        Ok(lock(&self.parts).last_key_value().map_or(0, |(offset, (_, size))| offset + size))
    }

    pub fn name(&self) -> Result<FileName> {
        Ok(self.name)
    }

    pub fn open(name: FileName, size: usize) -> Result<MemoryFile> {
        // SAFETY: the name ends in NUL, and the handle is new.
        let section = unsafe { own(OpenFileMappingA(FILE_MAP_WRITE, 0, section_name(name).as_ptr())) };
        Ok(MemoryFile::of(name, section.ok_or(MAP_FAILED)?, size as u64))
    }

    pub fn export(&self, _: &[u8], _: bool) -> Result<i32> {
        Err(NOT_SUPPORTED)
    }

    pub fn import(_: i32, _: &mut [u8]) -> Result<MemoryFile> {
        Err(NOT_SUPPORTED)
    }
}
