//! What the modules of this binary share.

use std::fmt::Debug;
use std::mem::MaybeUninit;
pub use std::ptr::{null, null_mut};
pub use std::sync::atomic::Ordering::SeqCst;
pub use std::sync::atomic::{AtomicBool, AtomicUsize};
pub use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use cuhandle::ffi::*;
pub use cuhandle::raw::*;
pub use cuhandle::*;

// Both globs have a `flush`.
pub use crate::common::flush;
pub use crate::common::*;

pub const MIB: usize = 1 << 20;

pub const INVALID_VALUE: i32 = 1;
pub const OUT_OF_MEMORY: i32 = 2;
pub const INVALID_DEVICE: i32 = 101;
pub const INVALID_CONTEXT: i32 = 201;
pub const INVALID_RAW_HANDLE: i32 = 400;
pub const NOT_READY: i32 = 600;
/// `CUDA_ERROR_UNKNOWN`, which the library has no way round.
pub const INJECTED: i32 = 999;

/// [`tidy`], for a test of the cache.
pub fn with_cache(body: impl FnOnce()) {
    if cache::is_enabled() { tidy(body) } else { skip("the cache") }
}

pub fn simulated_with_cache(body: impl FnOnce()) {
    Process::new().simulator_only().without_env("CUHANDLE_CACHE").run(body);
}

pub fn status_of<T: Debug>(outcome: Result<T>) -> i32 {
    outcome.expect_err("the call succeeded").status().code()
}

/// A caller's reference in the C API, released on drop.
pub struct CHandle(cuh_handle);

impl CHandle {
    pub fn new(handle: &impl AsRef<AnyHandle>) -> CHandle {
        CHandle(into_c(handle.as_ref().clone()).unwrap())
    }

    pub fn get<T>(&self) -> *const T {
        self.0.cast()
    }
}

impl Drop for CHandle {
    fn drop(&mut self) {
        c!(cuh_release(self.0));
    }
}

/// Hands a reference over to C.
pub fn give<T>(handle: impl Into<AnyHandle>) -> *const T {
    into_c(handle).unwrap().cast()
}

/// Takes a reference over from C.
pub fn take<H: TryFrom<AnyHandle, Error = Error>>(value: *const impl Sized) -> H {
    let handle = from_c(value.cast()).unwrap().try_into().unwrap();
    release(value);
    handle
}

#[track_caller]
pub fn release<T>(value: *const T) {
    c!(cuh_release(value.cast()));
}

/// Tells whether an owner has been destroyed.
pub struct Witness(Arc<AtomicUsize>);

impl Witness {
    pub fn new() -> (OwnerHandle, Witness) {
        let runs = Arc::new(AtomicUsize::new(0));
        let witness = Witness(runs.clone());
        (OwnerHandle::new(None, move || _ = runs.fetch_add(1, SeqCst)).unwrap(), witness)
    }

    /// Gives the background a chance to be wrong first.
    #[track_caller]
    pub fn assert_held(&self) {
        give_the_background_a_chance();
        assert_eq!(self.0.load(SeqCst), 0, "it was let go of too early");
    }

    #[track_caller]
    pub fn assert_gone(&self) {
        flush();
        assert_eq!(self.0.load(SeqCst), 1, "it must be destroyed exactly once");
    }
}

/// A flush that may well time out, because a gate is closed.
pub fn give_the_background_a_chance() {
    let _ = cuhandle::flush(Some(Duration::from_millis(50)));
}

/// A buffer over `memory`, and a witness that sees when it would be freed.
pub fn watched(memory: &DevicePtrHandle) -> (DevicePtrHandle, Witness) {
    let (owner, witness) = Witness::new();
    let borrowed =
        c_get!(cuh_device_ptr_borrow(memory.address(), memory.size(), CHandle::new(&owner).get(), _));
    (take(borrowed), witness)
}

pub fn new_event(context: &ContextHandle) -> EventHandle {
    EventHandle::create(context, EventFlags::empty()).unwrap()
}

pub fn alloc(stream: &StreamHandle, size: usize) -> DevicePtrHandle {
    DevicePtrHandle::alloc(stream, size).unwrap()
}

pub fn raw(stream: &StreamHandle) -> CUstream {
    stream.raw().unwrap()
}

pub fn create_raw_stream(context: &ContextHandle) -> CUstream {
    with_current(context, || cu_get!(cuStreamCreate(_, 1)))
}

/// Without a keep-alive.
pub fn borrow_stream(raw: CUstream) -> StreamHandle {
    take(c_get!(cuh_stream_borrow(raw, null(), _)))
}

/// Queues a fill of the whole buffer that the library knows nothing of.
pub fn fill_raw(buffer: &DevicePtrHandle, value: u8, stream: &StreamHandle) {
    cu!(cuMemsetD8Async(buffer.address(), value, buffer.size(), raw(stream)));
}

pub fn contents(buffer: &DevicePtrHandle, stream: &StreamHandle) -> Vec<u8> {
    read_raw(stream, buffer.address(), buffer.size())
}

#[track_caller]
pub fn assert_filled(buffer: &DevicePtrHandle, value: u8, stream: &StreamHandle) {
    let stray = contents(buffer, stream).into_iter().enumerate().find(|(_, byte)| *byte != value);
    assert_eq!(stray, None, "the offset and value of a byte that is not {value}");
}

pub fn is_busy(stream: &StreamHandle) -> bool {
    match try_cu!(cuStreamQuery(raw(stream))) {
        0 => false,
        NOT_READY => true,
        code => panic!("cuStreamQuery answered {code}"),
    }
}

pub const HOST_MEMORY: u32 = 1;
pub const DEVICE_MEMORY: u32 = 2;

/// `None` once memory that is not a pool's has been freed.
pub fn memory_type(address: u64) -> Option<u32> {
    let mut memory_type = 0u32;
    (try_cu!(cuPointerGetAttribute(&mut memory_type, 2, address)) == 0).then_some(memory_type)
}

pub fn context_of_memory(address: u64) -> CUcontext {
    cu_get!(cuPointerGetAttribute(_, 1, address))
}

/// The thread's contexts, from the top.
pub fn context_stack() -> Vec<CUcontext> {
    let pop = || (!current_context().is_null()).then(|| cu_get!(cuCtxPopCurrent_v2(_)));
    let stack: Vec<CUcontext> = std::iter::from_fn(pop).collect();
    stack.iter().rev().for_each(|context| cu!(cuCtxPushCurrent_v2(*context)));
    stack
}

/// Runs `body` under each arrangement of the two contexts on the thread's stack, and in each capture mode.
/// It must leave both as it finds them.
pub fn in_every_ambience(own: &ContextHandle, other: &ContextHandle, mut body: impl FnMut()) {
    let (own, other) = (own.raw().unwrap(), other.raw().unwrap());
    let stacks: [&[CUcontext]; 5] = [&[], &[own], &[other], &[own, other], &[other, own]];
    let modes = [CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED].into_iter().cycle();
    for (stack, mode) in stacks.into_iter().zip(modes) {
        stack.iter().rev().for_each(|context| cu!(cuCtxPushCurrent_v2(*context)));
        exchange_capture_mode(mode);
        body();
        assert_eq!(context_stack(), stack, "the context stack was changed");
        assert_eq!(exchange_capture_mode(CAPTURE_GLOBAL), mode, "the capture mode was changed");
        stack.iter().for_each(|_| cu!(cuCtxPopCurrent_v2(&mut null_mut::<()>())));
    }
}

/// Asserts that `wait` does not return until the gate has been opened.
#[track_caller]
pub fn assert_waits_for(gate: Gate, wait: impl FnOnce()) {
    let opening = AtomicBool::new(false);
    let was_open = std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(30));
            opening.store(true, SeqCst);
            gate.open();
        });
        wait();
        opening.load(SeqCst)
    });
    assert!(was_open, "it did not wait");
}

/// Makes a call of the C API that must fail and zero its output, which is marked `_`. Returns the status.
macro_rules! refused {
    ($name:ident($($arguments:tt)*)) => {{
        let mut out = $crate::support::poisoned();
        let status = $crate::common::with_output!(try_c $name (Some(&mut out)) [] $($arguments)*);
        $crate::support::assert_refusal(stringify!($name), status, &out);
        status
    }};
}
pub(crate) use refused;

pub fn poisoned<T>() -> MaybeUninit<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: it writes one `T`'s worth of bytes.
    unsafe { value.as_mut_ptr().write_bytes(0xAB, 1) };
    value
}

#[track_caller]
pub fn assert_refusal<T>(call: &str, status: i32, out: &MaybeUninit<T>) {
    assert_ne!(status, CUH_OK, "{call} succeeded");
    let message = error_message(status);
    assert!(message.starts_with(&format!("{call}: ")), "the message does not name {call}: {message}");
    // SAFETY: every byte was poisoned, or written since.
    let bytes = unsafe { std::slice::from_raw_parts(out.as_ptr().cast::<u8>(), size_of::<T>()) };
    assert!(bytes.iter().all(|byte| *byte == 0), "{call} did not zero its output");
}

/// Reads a host-accessible buffer with the processor. No queued work may be using it.
pub fn host_bytes(buffer: &DevicePtrHandle) -> Vec<u8> {
    assert!(buffer.location().unwrap().is_host_accessible());
    // SAFETY: the buffer is alive, and the host can access it.
    unsafe { std::slice::from_raw_parts(buffer.address() as *const u8, buffer.size()) }.to_vec()
}
