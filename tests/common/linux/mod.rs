//! What the tests ask of Linux. `windows` has the same items.

pub mod stacks;

/// Shareable pools and physical memory need them.
pub const HAS_FILE_DESCRIPTORS: bool = true;
pub const REAL_DRIVER: &str = "libcuda.so.1";
/// A library that every system has.
pub const SYSTEM_LIBRARY: &str = "libm.so.6";

/// Whether a library with `name` in its path is loaded.
pub fn is_loaded(name: &str) -> bool {
    std::fs::read_to_string("/proc/self/maps").unwrap().contains(name)
}

/// The name of each thread of this process, as the kernel lists them.
pub fn thread_names() -> Vec<String> {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().map(|thread| thread.unwrap().path());
    let name = |thread: std::path::PathBuf| std::fs::read_to_string(thread.join("comm")).unwrap_or_default();
    threads.map(|thread| name(thread).trim_end().into()).collect()
}

pub fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}

/// A page that faults when it is read.
pub fn forbidden_page() -> *const u8 {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the system chooses the address, so nothing is replaced.
    unsafe { libc::mmap(std::ptr::null_mut(), 1, libc::PROT_NONE, flags, -1, 0).cast() }
}

/// Ends the process as a return from `main` does, through the exit handlers.
pub fn exit() -> ! {
    std::process::exit(0)
}
