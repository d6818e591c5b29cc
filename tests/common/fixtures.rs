//! Resources that most tests need, and questions to the driver that most tests ask.

use std::ptr::null_mut;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use cuhandle::raw::{CUcontext, CUgraph, CUmemoryPool, CUstream};
use cuhandle::{ContextHandle, PoolAttribute, PoolHandle, PoolOptions, StreamFlags, StreamHandle};

use super::{cu, cu_get, is_simulator, try_cu};

pub const CAPTURE_GLOBAL: i32 = 0;
pub const CAPTURE_THREAD_LOCAL: i32 = 1;
pub const CAPTURE_RELAXED: i32 = 2;

/// The primary context of device 0. It is not made current.
pub fn primary() -> ContextHandle {
    ContextHandle::primary(0).unwrap()
}

/// Another device's primary context on the simulator, and another context of device 0 on hardware.
pub fn second_context() -> ContextHandle {
    if is_simulator() {
        return ContextHandle::primary(1).unwrap();
    }
    static RAW: LazyLock<Sent<CUcontext>> = LazyLock::new(|| Sent(create_raw_context(0)));
    // SAFETY: it is never destroyed.
    unsafe { ContextHandle::borrow(RAW.get(), None) }.unwrap()
}

/// A context that is not a primary one. It is not made current.
pub fn create_raw_context(device: i32) -> CUcontext {
    cu!(cuInit(0));
    let context = cu_get!(cuCtxCreate_v2(_, 0, device));
    cu!(cuCtxPopCurrent_v2(&mut null_mut::<()>()));
    context
}

/// A non-blocking stream.
pub fn new_stream(context: &ContextHandle) -> StreamHandle {
    StreamHandle::create(context, StreamFlags::NON_BLOCKING, 0).unwrap()
}

/// Two non-blocking streams, a blocking one, `borrowed` with no keep-alive, the legacy and the per-thread stream.
///
/// # Safety
/// `borrowed` is a stream of `context`, and outlasts its handle and its buffers.
pub unsafe fn streams_of_every_kind(context: &ContextHandle, borrowed: CUstream) -> [StreamHandle; 6] {
    [
        new_stream(context),
        new_stream(context),
        StreamHandle::create(context, StreamFlags::empty(), 0).unwrap(),
        // SAFETY: the caller's promise.
        unsafe { StreamHandle::borrow(borrowed, None) }.unwrap(),
        StreamHandle::legacy(Some(context)).unwrap(),
        StreamHandle::per_thread(Some(context)).unwrap(),
    ]
}

pub fn new_pool() -> PoolHandle {
    pool_with(|_| {})
}

/// A pool of device 0.
pub fn pool_with(choose: impl FnOnce(&mut PoolOptions)) -> PoolHandle {
    let mut options = PoolOptions::default();
    choose(&mut options);
    PoolHandle::create(0, &options).unwrap()
}

/// The driver's current context, or null.
pub fn current_context() -> CUcontext {
    cu_get!(cuCtxGetCurrent(_))
}

/// Runs `body` with `context` pushed, behind the library's back.
pub fn with_current<T>(context: &ContextHandle, body: impl FnOnce() -> T) -> T {
    let raw = context.raw().unwrap();
    cu!(cuCtxPushCurrent_v2(raw));
    let value = body();
    let popped: CUcontext = cu_get!(cuCtxPopCurrent_v2(_));
    assert_eq!(popped, raw, "the current context was changed");
    value
}

/// This thread's `CAPTURE_` mode.
pub fn capture_mode() -> i32 {
    let mode = exchange_capture_mode(CAPTURE_RELAXED);
    exchange_capture_mode(mode);
    mode
}

pub fn exchange_capture_mode(mut mode: i32) -> i32 {
    cu!(cuThreadExchangeStreamCaptureMode(&mut mode));
    mode
}

/// Runs `body` during a capture of `stream` that other code began, and asserts that it is still valid after.
#[track_caller]
pub fn during_raw_capture<T>(stream: CUstream, mode: i32, body: impl FnOnce() -> T) -> T {
    cu!(cuStreamBeginCapture_v2(stream, mode));
    let value = body();
    let mut graph: CUgraph = null_mut();
    assert_eq!(try_cu!(cuStreamEndCapture(stream, &mut graph)), 0, "the capture was voided");
    cu!(cuGraphDestroy(graph));
    value
}

/// Copies memory out through the driver, after waiting for `stream`.
pub fn read_raw(stream: &StreamHandle, address: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0u8; size];
    with_current(&stream.context().unwrap(), || {
        cu!(cuStreamSynchronize(stream.raw().unwrap()));
        cu!(cuMemcpy(bytes.as_mut_ptr(), address, size));
    });
    bytes
}

/// The driver writes an `int` or a `cuuint64_t`, and the rest stays zero.
pub fn driver_attribute(pool: CUmemoryPool, attribute: PoolAttribute) -> u64 {
    cu_get!(cuMemPoolGetAttribute(pool, attribute.0, _))
}

/// `CU_MEMPOOL_ATTR_USED_MEM_CURRENT`, which counts cached blocks too.
pub fn pool_bytes_in_use(pool: CUmemoryPool) -> u64 {
    driver_attribute(pool, PoolAttribute(7))
}

/// What `pool` has out, once the heaps have given back all that they can. For the library's pool that includes the
/// paged heap, which taking its raw value would switch off.
pub fn bytes_in_use(pool: &PoolHandle) -> u64 {
    cuhandle::cache::trim(0).unwrap();
    pool.attribute(PoolAttribute::USED_MEM_CURRENT).unwrap()
}

/// [`bytes_in_use`] for everyday buffers. A heap counts each in units of 512 bytes.
pub fn everyday_bytes() -> u64 {
    bytes_in_use(&PoolHandle::library(0).unwrap())
}

/// Waits for the releases that have gone to the background.
#[track_caller]
pub fn flush() {
    cuhandle::flush(Some(Duration::from_secs(60))).unwrap();
}

/// Waits for something that another thread is about to bring about.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Runs `body` on a new thread, which has no context.
pub fn on_another_thread<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(body).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Marks memory that a test may leak on purpose, so that LeakSanitizer does not report it.
pub fn keep_reachable<T>(pointer: *mut T) -> *mut T {
    static KEPT: std::sync::Mutex<Vec<usize>> = std::sync::Mutex::new(Vec::new());
    KEPT.lock().unwrap().push(pointer.addr());
    pointer
}

/// Lets a raw value cross to another thread.
#[derive(Clone, Copy, Debug)]
pub struct Sent<T>(pub T);

// SAFETY: tests wrap only the driver's and the library's handles, which any thread may use.
unsafe impl<T> Send for Sent<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Sent<T> {}

impl<T: Copy> Sent<T> {
    pub fn get(&self) -> T {
        self.0
    }
}
