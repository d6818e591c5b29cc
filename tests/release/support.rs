//! What the tests of releases share.

use std::ffi::c_void;
#[cfg(not(windows))]
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use cuhandle::ffi::{cuh_handle, into_c};
use cuhandle::raw::{CUgraph, CUstream};
use cuhandle::{
    AnyHandle, DevicePtrHandle, HostHandle, KernelHandle, OwnerHandle, PoolHandle, Status, StreamHandle,
};

use crate::common::*;

pub const NOT_READY: i32 = 600;
pub const FILLED_SIZE: usize = 4096;

/// An everyday buffer, whose filling is done.
pub fn filled(stream: &StreamHandle, value: u8) -> DevicePtrHandle {
    let buffer = DevicePtrHandle::alloc(stream, FILLED_SIZE).unwrap();
    buffer.fill(0, FILLED_SIZE, value, stream).unwrap();
    stream.synchronize().unwrap();
    buffer
}

/// Copies any kind of buffer out through the driver, after the work on `stream`.
pub fn contents(buffer: &DevicePtrHandle, stream: &StreamHandle) -> Vec<u8> {
    let (mut bytes, raw) = (vec![0u8; buffer.size()], stream.raw().unwrap());
    with_current(&stream.context().unwrap(), || {
        cu!(cuMemcpyAsync(bytes.as_mut_ptr(), buffer.address(), bytes.len(), raw));
        cu!(cuStreamSynchronize(raw));
    });
    bytes
}

pub fn cached_pool() -> PoolHandle {
    pool_with(|options| options.cached = true)
}

/// Tells other threads to stop, even if this one panics.
pub struct SetOnDrop<'a>(pub &'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// The library's threads, as the kernel lists them.
pub fn our_threads() -> Vec<String> {
    platform::thread_names().into_iter().filter(|name| name.starts_with("cuh-")).collect()
}

/// Counts clean-ups of the caller's that have been promised and have run.
#[derive(Clone, Default)]
pub struct Witness(Arc<[AtomicUsize; 2]>);

impl Witness {
    /// Promises a clean-up. The result must be called once.
    pub fn promise(&self) -> impl FnOnce() + Send + Sync + 'static + use<> {
        self.0[0].fetch_add(1, SeqCst);
        let counts = self.0.clone();
        move || {
            note_callback();
            counts[1].fetch_add(1, SeqCst);
        }
    }

    /// An owner to use as a keep-alive.
    pub fn owner(&self) -> AnyHandle {
        OwnerHandle::new(None, self.promise()).unwrap().into()
    }

    pub fn has_seen_none(&self) -> bool {
        self.0[1].load(SeqCst) == 0
    }

    pub fn has_seen_all(&self) -> bool {
        self.0[1].load(SeqCst) == self.0[0].load(SeqCst)
    }
}

/// A reference as C holds it.
pub struct Reference(Sent<cuh_handle>);

impl Reference {
    pub fn new(handle: impl Into<AnyHandle>) -> Reference {
        Reference(Sent(into_c(handle).unwrap()))
    }

    pub fn value(&self) -> cuh_handle {
        self.0.get()
    }

    /// Releases it, and asserts that the thread is left as it was.
    #[track_caller]
    pub fn release(self) {
        let before = (current_context(), capture_mode());
        self.release_without_looking();
        assert_eq!((current_context(), capture_mode()), before, "the thread's context or mode changed");
    }

    /// For where the test must not call the driver.
    #[track_caller]
    pub fn release_without_looking(self) {
        c!(cuh_release(self.value()));
    }
}

/// A stream of other code's, in the current context.
pub struct RawStream(pub CUstream);

impl RawStream {
    pub fn non_blocking() -> RawStream {
        RawStream(cu_get!(cuStreamCreate(_, 1)))
    }

    pub fn blocking() -> RawStream {
        RawStream(cu_get!(cuStreamCreate(_, 0)))
    }
}

impl Drop for RawStream {
    fn drop(&mut self) {
        cu!(cuStreamDestroy_v2(self.0));
    }
}

/// A capture that other code began. It is ended even if the test fails, so that later cases can run.
pub struct RawCapture(CUstream);

impl RawCapture {
    pub fn begin(stream: CUstream, mode: i32) -> RawCapture {
        cu!(cuStreamBeginCapture_v2(stream, mode));
        RawCapture(stream)
    }

    /// The graph is the caller's to destroy.
    #[track_caller]
    pub fn end(self) -> CUgraph {
        let (stream, mut graph) = (std::mem::ManuallyDrop::new(self).0, null_mut());
        assert_eq!(try_cu!(cuStreamEndCapture(stream, &mut graph)), 0, "the capture was voided");
        graph
    }
}

impl Drop for RawCapture {
    fn drop(&mut self) {
        let mut graph: CUgraph = null_mut();
        if try_cu!(cuStreamEndCapture(self.0, &mut graph)) == 0 {
            cu!(cuGraphDestroy(graph));
        }
    }
}

/// Voids the capture of `stream`, as careless code would.
pub fn void_capture(stream: CUstream) {
    assert_eq!(try_cu!(cuStreamQuery(stream)), 900);
}

/// Runs `body` while `stream` is held back, asserts that it did not wait for it, and then waits for it.
#[track_caller]
pub fn while_held_back<T>(stream: CUstream, body: impl FnOnce() -> T) -> T {
    let (gate, (finished, until_finished)) = (Gate::close_raw(stream), mpsc::channel::<()>());
    // A body that does wait is let through in the end, so that it fails rather than hangs.
    let keeper = std::thread::spawn(move || {
        let _ = until_finished.recv_timeout(Duration::from_secs(15));
        gate.open();
    });
    let value = body();
    assert_eq!(try_cu!(cuStreamQuery(stream)), NOT_READY, "something waited for a stream that is held back");
    drop(finished);
    keeper.join().unwrap();
    cu!(cuStreamSynchronize(stream));
    value
}

/// Gives our threads the time to do what they should not. Returns whether they finished everything.
pub fn let_the_background_run() -> bool {
    match cuhandle::flush(Some(Duration::from_millis(4))) {
        Err(error) if error.status() == Status::TIMEOUT => false,
        flushed => flushed.map(|()| true).unwrap(),
    }
}

/// Whether the driver has an allocation or a registration at `address`.
pub fn driver_knows(address: u64) -> bool {
    const MEMORY_TYPE: i32 = 2;
    try_cu!(cuPointerGetAttribute(&mut 0u32, MEMORY_TYPE, address)) == 0
}

pub type Callback = unsafe extern "C" fn(*mut c_void);

/// `body` as a C callback and its argument, to be called once.
pub fn callback<F: FnOnce() + Send + 'static>(body: F) -> (Callback, *mut c_void) {
    unsafe extern "C" fn call<F: FnOnce()>(body: *mut c_void) {
        // SAFETY: it is the box made below, and this runs once.
        let body = unsafe { Box::from_raw(body.cast::<F>()) };
        body();
    }
    // Some tests are about its never being called.
    (call::<F>, keep_reachable(Box::into_raw(Box::new(body))).cast())
}

/// Queues `body` as a host function, behind the library's back.
pub fn launch_raw_host_function(stream: CUstream, body: impl FnOnce() + Send + 'static) {
    let (function, user) = callback(body);
    cu!(cuLaunchHostFunc(stream, ByValue(function), user));
}

/// Runs `body` in a forked child, and asserts that it succeeds there.
#[cfg(not(windows))]
#[track_caller]
pub fn in_forked_child(body: impl FnOnce()) {
    // SAFETY: the child runs only `body`, and the alarm ends it if it meets a lock whose holder is gone.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(20);
            let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err();
            libc::_exit(failed.into());
        }
        let mut status = -1;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        assert_eq!(status, 0, "the child failed, crashed or hung");
    }
}

#[cfg(not(windows))]
pub fn is_readable(descriptor: BorrowedFd<'_>) -> bool {
    let mut request = libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one request.
    unsafe { libc::poll(&mut request, 1, 0) == 1 }
}

/// Whether tokens wait, as the host's descriptor says.
#[cfg(not(windows))]
pub fn has_tokens(host: &HostHandle) -> bool {
    is_readable(host.as_fd())
}

/// Whether tokens wait, as a report says: there is no descriptor, and a poll would take them.
#[cfg(windows)]
pub fn has_tokens(host: &HostHandle) -> bool {
    host.as_ref().set_label("asked").unwrap();
    let report = cuhandle::report(cuhandle::ReportFormat::Text).unwrap();
    host.as_ref().set_label("").unwrap();
    !report.split_once("\"asked\" (").unwrap().1.starts_with("0 token")
}

/// Releases synchronous `memory` while a stream that the library does not know is held back.
pub fn start_a_waiting_free(memory: DevicePtrHandle) {
    drop(memory);
    assert!(!let_the_background_run(), "the free did not wait");
    if is_simulator() {
        eventually("the free is inside the driver", || sim::waiting_threads() > 0);
    }
}

/// The kernel that traps, already loaded into the current context, so that its launch waits for no stream.
pub fn loaded_fault_kernel() -> KernelHandle {
    let kernel = kernels::kernel(c"fault");
    if !is_simulator() {
        let _: *mut c_void = cu_get!(cuKernelGetFunction(_, kernel.raw()));
    }
    kernel
}

thread_local!(static CALLBACKS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

pub fn note_callback() {
    CALLBACKS.set(CALLBACKS.get() + 1);
}

#[allow(dead_code, reason = "only the fault sweep asks")]
pub fn callbacks_on_this_thread() -> usize {
    CALLBACKS.get()
}
