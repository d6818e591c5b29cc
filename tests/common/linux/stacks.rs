//! Prints stacks when a test crashes or hangs, since a debugger's timing can hide a race on hardware.
//! `addr2line -Cfe BINARY OFFSET` names a frame.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::time::Duration;

const FAULTS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// Asks a thread for its stack. The library's threads leave it unblocked.
const REQUEST: c_int = libc::SIGTRAP;

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// The handlers that Rust or a sanitizer had for the faults.
static DISPLACED: OnceLock<[Option<Handler>; FAULTS.len()]> = OnceLock::new();

/// From now on, a thread that faults prints its stack before the process dies.
pub fn print_at_crash() {
    DISPLACED.get_or_init(|| {
        // The first backtrace loads the unwinder, which a handler must not do.
        // SAFETY: there is room for one frame.
        unsafe { libc::backtrace(&mut std::ptr::null_mut(), 1) };
        FAULTS.map(|fault| install(fault, first_fault, libc::SA_ONSTACK))
    });
}

/// Makes each thread print its stack, unless it blocks the request.
pub fn print_all() {
    install(REQUEST, print_stack, 0);
    for thread in std::fs::read_dir("/proc/self/task").unwrap() {
        let thread: libc::pid_t = thread.unwrap().file_name().to_str().unwrap().parse().unwrap();
        // SAFETY: the signal goes to a thread of this process, which has a handler for it.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, REQUEST) };
        // Keeps the stacks apart.
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Returns the previous handler.
fn install(signal: c_int, handler: Handler, flags: c_int) -> Option<Handler> {
    // SAFETY: the structs are plain data, and `SA_SIGINFO` says that a handler has this signature.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, flags | libc::SA_SIGINFO);
        libc::sigaction(signal, &action, &mut previous);
        let has_handler = previous.sa_flags & libc::SA_SIGINFO != 0;
        std::mem::transmute::<usize, Option<Handler>>(if has_handler { previous.sa_sigaction } else { 0 })
    }
}

/// Lets Rust report a stack overflow, or a sanitizer any fault. The alternate stack is too small to unwind on, so
/// the printing is left to the instruction's second fault, and its third ends the process.
extern "C" fn first_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let index = FAULTS.iter().position(|fault| *fault == signal);
    if let Some(displaced) = index.and_then(|index| DISPLACED.get()?[index]) {
        displaced(signal, info, context);
    }
    install(signal, print_stack, libc::SA_RESETHAND);
}

/// It allocates nothing, since the heap may be what is broken.
extern "C" fn print_stack(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    let (mut name, mut frames) = ([0u8; 16], [std::ptr::null_mut(); 64]);
    // SAFETY: each buffer has the size that its call is told, or that a thread's name can have.
    unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        for text in [b"stack of thread ", name.split(|byte| *byte == 0).next().unwrap_or_default(), b":\n"] {
            libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len());
        }
        let count = libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int);
        libc::backtrace_symbols_fd(frames.as_ptr(), count, libc::STDERR_FILENO);
    }
}
