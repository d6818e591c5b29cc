//! What the tests ask of Windows. `linux` has the same items, and says what they are for.

pub mod stacks;

use std::io::Write;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::LibraryLoader::GetModuleHandleA;
use windows_sys::Win32::System::Memory::{MEM_RESERVE, PAGE_NOACCESS, VirtualAlloc};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetThreadDescription, OpenThread, THREAD_QUERY_LIMITED_INFORMATION,
};

pub const HAS_FILE_DESCRIPTORS: bool = false;
pub const REAL_DRIVER: &str = "nvcuda.dll";
pub const SYSTEM_LIBRARY: &str = "kernel32.dll";

/// Here `name` must be the whole of the file's name.
pub fn is_loaded(name: &str) -> bool {
    // SAFETY: the name ends in NUL.
    !unsafe { GetModuleHandleA(format!("{name}\0").as_ptr()) }.is_null()
}

pub fn thread_names() -> Vec<String> {
    let mut thread = THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    let mut names = Vec::new();
    // SAFETY: the snapshot is ours, and the entry gives its own size.
    unsafe {
        let snapshot = OwnedHandle::from_raw_handle(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0));
        let mut found = Thread32First(snapshot.as_raw_handle(), &mut thread);
        while found != 0 {
            if thread.th32OwnerProcessID == std::process::id() {
                names.push(name_of(thread.th32ThreadID).unwrap_or_default());
            }
            found = Thread32Next(snapshot.as_raw_handle(), &mut thread);
        }
    }
    names
}

fn name_of(thread: u32) -> Option<String> {
    let mut text = null_mut();
    // SAFETY: the handle is ours, and so is the text, which ends in NUL.
    unsafe {
        let thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, 0, thread);
        let thread = (!thread.is_null()).then(|| OwnedHandle::from_raw_handle(thread))?;
        (GetThreadDescription(thread.as_raw_handle(), &mut text) >= 0).then(|| {
            let name = String::from_utf16_lossy(std::slice::from_raw_parts(text, libc::wcslen(text)));
            LocalFree(text.cast());
            name
        })
    }
}

pub fn resident_bytes() -> usize {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the output has the size given.
    let found =
        unsafe { K32GetProcessMemoryInfo(GetCurrentProcess(), &mut counters, size_of_val(&counters) as u32) };
    assert_ne!(found, 0);
    counters.WorkingSetSize
}

pub fn forbidden_page() -> *const u8 {
    // SAFETY: the system chooses the address, so nothing is replaced.
    unsafe { VirtualAlloc(null(), 1, MEM_RESERVE, PAGE_NOACCESS).cast() }
}

/// `std::process::exit` would skip the handlers.
pub fn exit() -> ! {
    std::io::stdout().flush().unwrap();
    // SAFETY: only this thread exits.
    unsafe { libc::exit(0) }
}
