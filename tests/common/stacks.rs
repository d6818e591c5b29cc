//! Prints stacks when a test crashes or hangs, since a debugger's timing can hide a race on hardware.
//! `addr2line -Cfe BINARY OFFSET` names a frame.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::time::Duration;

const FAULTS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// Asks a thread for its stack. The library's threads leave it unblocked.
const REQUEST: c_int = libc::SIGTRAP;

/// The handlers that Rust or a sanitizer had for the faults.
static DISPLACED: OnceLock<[libc::sigaction; FAULTS.len()]> = OnceLock::new();

/// From now on, a thread that faults prints its stack before the process dies.
pub fn print_at_crash() {
    DISPLACED.get_or_init(|| FAULTS.map(handle));
}

/// Makes each thread print its stack, unless it blocks the request.
pub fn print_all() {
    handle(REQUEST);
    for thread in std::fs::read_dir("/proc/self/task").unwrap() {
        let thread: libc::pid_t = thread.unwrap().file_name().to_str().unwrap().parse().unwrap();
        // SAFETY: the signal goes to a thread of this process, which has a handler for it.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, REQUEST) };
        // Keeps the stacks apart.
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Returns the previous handler.
fn handle(signal: c_int) -> libc::sigaction {
    // SAFETY: the structs are plain data, and the handler has the signature for no `SA_SIGINFO`.
    unsafe {
        // The first backtrace loads the unwinder, which a handler must not do.
        libc::backtrace(&mut std::ptr::null_mut(), 1);
        let (mut action, mut previous): (libc::sigaction, _) = std::mem::zeroed();
        action.sa_sigaction = print_stack as extern "C" fn(c_int) as usize;
        libc::sigaction(signal, &action, &mut previous);
        previous
    }
}

/// It allocates nothing, since the heap may be what is broken.
extern "C" fn print_stack(signal: c_int) {
    let (mut name, mut frames) = ([0u8; 16], [std::ptr::null_mut(); 64]);
    // SAFETY: each buffer has the size that its call is told, or that a thread's name can have.
    unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        for text in [b"stack of thread ", name.split(|byte| *byte == 0).next().unwrap_or_default(), b":\n"] {
            libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len());
        }
        let count = libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int);
        libc::backtrace_symbols_fd(frames.as_ptr(), count, libc::STDERR_FILENO);
        // The instruction faults again, and that ends the process as it would have ended.
        if let Some((index, displaced)) =
            FAULTS.iter().position(|fault| *fault == signal).zip(DISPLACED.get())
        {
            libc::sigaction(signal, &displaced[index], std::ptr::null_mut());
        }
    }
}
