//! What the simulator needs of Linux. `windows.rs` has the same items.

use std::ffi::c_void;
use std::fs::{File, Metadata};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};

use super::codes::*;
use super::storage::FileName;

pub const HAS_FILE_DESCRIPTORS: bool = true;

/// Threads run until the process is gone.
pub fn has_killed_other_threads() -> bool {
    false
}

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler is a function of a library that is never unloaded.
    unsafe { libc::atexit(handler) };
}

pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the handlers are functions of a library that is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// For starting a thread that takes none of the application's signals.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are plain data, filled before they are read, and the mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&mut all, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    }
}

/// A function that runs when a thread ends.
pub struct ExitHook(libc::pthread_key_t);

impl ExitHook {
    pub fn new(hook: extern "C" fn(*mut c_void)) -> ExitHook {
        let mut key = 0;
        // SAFETY: the destructor is a function of a library that is never unloaded.
        let failure = unsafe { libc::pthread_key_create(&mut key, Some(hook)) };
        assert_eq!(failure, 0, "no thread-specific key is left");
        ExitHook(key)
    }

    /// Makes it run for this thread.
    pub fn arm(&self) {
        // SAFETY: the key exists, and its value is never read: it only has to be other than null.
        unsafe { libc::pthread_setspecific(self.0, std::ptr::dangling()) };
    }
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

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// Private zeros, which are never unmapped.
pub fn allocate(size: usize) -> Result<u64> {
    // SAFETY: the system chooses the address, so nothing is replaced.
    unsafe { map(None, size, READ_WRITE, None) }
}

/// Gives the pages back, and keeps the addresses.
///
/// # Safety
/// The range is from `allocate`, and its contents are no longer anyone's.
pub unsafe fn discard(address: u64, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(address as *mut _, size, libc::MADV_DONTNEED) };
}

/// Addresses with no memory behind them.
pub fn reserve(size: usize) -> Result<u64> {
    // SAFETY: the system chooses the address, so nothing is replaced.
    unsafe { map(None, size, libc::PROT_NONE, None) }
}

/// Puts part of a file behind reserved addresses, or with `None` takes one such part away.
///
/// # Safety
/// The range is the caller's to replace.
pub unsafe fn overlay(address: u64, size: usize, part: Option<(&MemoryFile, u64)>) -> Result {
    let protection = if part.is_some() { READ_WRITE } else { libc::PROT_NONE };
    // SAFETY: the caller's promise.
    unsafe { map(Some(address), size, protection, part) }.map(drop)
}

/// # Safety
/// The range is from `reserve` or `MemoryFile::map`, and is no longer in use.
pub unsafe fn unmap(address: u64, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(address as *mut _, size) };
}

/// # Safety
/// With an address, the range is the caller's to replace.
unsafe fn map(
    address: Option<u64>,
    size: usize,
    protection: i32,
    part: Option<(&MemoryFile, u64)>,
) -> Result<u64> {
    let (address, placement) = address.map_or((0, 0), |address| (address, libc::MAP_FIXED));
    let (sharing, descriptor, offset) = match part {
        Some((file, offset)) => (libc::MAP_SHARED, file.0.as_raw_fd(), offset as i64),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1, 0),
    };
    // SAFETY: the caller's promise.
    let mapped =
        unsafe { libc::mmap(address as *mut _, size, protection, placement | sharing, descriptor, offset) };
    require(mapped != libc::MAP_FAILED, OUT_OF_MEMORY).map(|()| mapped as u64)
}

/// An anonymous file, which can be mapped at several addresses and in several processes.
pub struct MemoryFile(File);

impl MemoryFile {
    /// It has `size` zeros.
    pub fn new(size: u64) -> Result<MemoryFile> {
        // SAFETY: the name ends in NUL. It is a system call, since glibc has the function only from 2.27 on.
        let descriptor =
            unsafe { libc::syscall(libc::SYS_memfd_create, c"cuhandle-sim".as_ptr(), libc::MFD_CLOEXEC) }
                as i32;
        require(descriptor >= 0, OPERATING_SYSTEM)?;
        // SAFETY: the descriptor is new, and nobody else's.
        let file = unsafe { File::from_raw_fd(descriptor) };
        file.set_len(size).map_err(|_| OUT_OF_MEMORY).map(|()| MemoryFile(file))
    }

    /// Adds a part at `offset`, which is the end.
    pub fn append(&self, offset: u64, size: usize) -> Result {
        self.0.set_len(offset + size as u64).map_err(|_| OUT_OF_MEMORY)
    }

    /// Gives the pages of a part back.
    pub fn discard(&self, offset: u64, size: usize) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: it takes no pointer.
        unsafe { libc::fallocate(self.0.as_raw_fd(), mode, offset as i64, size as i64) };
    }

    /// The address of a new view of a part.
    pub fn map(&self, offset: u64, size: usize) -> Result<u64> {
        // SAFETY: the system chooses the address, so nothing is replaced.
        unsafe { map(None, size, READ_WRITE, Some((self, offset))) }
    }

    pub fn size(&self) -> Result<u64> {
        self.metadata().map(|found| found.len())
    }

    pub fn name(&self) -> Result<FileName> {
        Ok(FileName { inode: self.metadata()?.ino(), process: std::process::id(), fd: self.0.as_raw_fd() })
    }

    /// Another process's file, which must have this size.
    pub fn open(name: FileName, size: usize) -> Result<MemoryFile> {
        // The number may be another file's by now, which must not even be opened.
        let path = format!("/proc/{}/fd/{}", name.process, name.fd);
        let is_same = |found: Metadata| found.ino() == name.inode && found.len() == size as u64;
        require(std::fs::metadata(&path).is_ok_and(is_same), MAP_FAILED)?;
        File::options().read(true).write(true).open(path).map(MemoryFile).map_err(|_| MAP_FAILED)
    }

    /// Writes `header` at the start, and returns a new file descriptor.
    pub fn export(&self, header: &[u8], closes_on_exec: bool) -> Result<i32> {
        self.0.write_all_at(header, 0).map_err(|_| OPERATING_SYSTEM)?;
        let how = if closes_on_exec { libc::F_DUPFD_CLOEXEC } else { libc::F_DUPFD };
        // SAFETY: it takes no pointer.
        let fd = unsafe { libc::fcntl(self.0.as_raw_fd(), how, 0) };
        require(fd >= 0, OPERATING_SYSTEM).map(|()| fd)
    }

    /// Copies a file descriptor, and reads `header` from the start.
    pub fn import(fd: i32, header: &mut [u8]) -> Result<MemoryFile> {
        // SAFETY: it takes no pointer, and fails for a number that is not open.
        let copy = unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 0) };
        require(copy >= 0, UNKNOWN)?;
        // SAFETY: the copy is new, and nobody else's.
        let file = unsafe { File::from_raw_fd(copy) };
        file.read_exact_at(header, 0).map_err(|_| UNKNOWN).map(|()| MemoryFile(file))
    }

    fn metadata(&self) -> Result<Metadata> {
        self.0.metadata().map_err(|_| OPERATING_SYSTEM)
    }
}
