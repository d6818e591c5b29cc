//! Tries the behaviours of the driver that the library relies on and NVIDIA does not document. `docs/lifetimes.md`
//! lists them. It calls the driver directly, since the library's own precautions would hide a change.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

use cuhandle::ffi::CUH_CUDA_ERROR_NOT_READY;
use cuhandle::{Error, Result, Status};
use libloading::Library;

type Check = (&'static str, fn() -> Result<bool>);

const CHECKS: [Check; 8] = [
    ("a free of pinned memory waits for every stream", host_free_waits),
    ("unloading a library waits for its kernels", unload_waits),
    ("a destroyed context can be told by its id", dead_context_answers),
    ("calls in a host function are refused", callback_is_refused),
    ("another thread can add to a graph in capture", capture_takes_an_object),
    ("plain memory can be freed in stream order", plain_memory_is_freed_in_order),
    ("a graph follows its addresses to other pages", graph_follows_pages),
    ("the legacy stream answers for blocking streams", legacy_query_covers),
];

const NON_BLOCKING: usize = 1;
const RELAXED: usize = 2;

static DRIVER: OnceLock<Library> = OnceLock::new();

/// Adds a line for each check on device 0, and fails if any does not hold.
pub fn run(lines: &mut Vec<String>) -> Result<()> {
    // SAFETY: the library has loaded this file already.
    let driver = unsafe { Library::new(cuhandle::driver_path()?) };
    let driver = driver.map_err(|error| Error::new(Status::NO_DRIVER, error.to_string()))?;
    DRIVER.get_or_init(|| driver);
    lines.push("\nBehaviour that cuhandle relies on:".into());
    let (context, mut all_hold) = (cuhandle::ContextHandle::primary(0)?, true);
    for (name, check) in CHECKS {
        let outcome = context.invoke(check);
        all_hold &= matches!(outcome, Ok(true));
        let answer = outcome
            .map_or_else(|error| format!("NO: {error}"), |holds| if holds { "yes" } else { "NO" }.into());
        lines.push(format!("  {name:<50}{answer}"));
    }
    all_hold
        .then_some(())
        .ok_or_else(|| Error::new(Status::UNSUPPORTED, "the driver does not behave as expected"))
}

/// Calls the driver with arguments that are each a number or an address, and gives its status.
macro_rules! ask {
    ($name:ident($($argument:expr),*)) => {{
        let arguments = [$($argument as usize),*];
        let argument = |index| arguments.get(index).copied().unwrap_or(0);
        type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize) -> i32;
        let driver = DRIVER.get().expect("it is open");
        // SAFETY: each call below follows `cuda.h`. On the 64-bit ABIs that we support, every argument takes a word,
        // and a function ignores those beyond its own.
        unsafe { driver.get::<Function>(stringify!($name).as_bytes()).map_or(Status::UNSUPPORTED.code(), |function| {
            let [a, b, c, d, e, f, g, h, i, j, k] = std::array::from_fn(argument);
            function(a, b, c, d, e, f, g, h, i, j, k)
        }) }
    }};
}

/// `ask`, for a call that must succeed.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        match ask!($name($($argument),*)) {
            0 => Ok(()),
            code => Err(Error::new(Status::from_code(code), concat!(stringify!($name), " failed"))),
        }?
    };
}

/// `call`, which gives the word that the call writes through its first argument.
macro_rules! make {
    ($name:ident($($argument:expr),*)) => {{
        let mut made = 0usize;
        call!($name(&raw mut made $(, $argument)*));
        made
    }};
}

static HAS_WOKEN: AtomicBool = AtomicBool::new(false);

/// A stream that is busy for a while, and then sets `HAS_WOKEN`.
fn busy_stream() -> Result<usize> {
    keep_busy(make!(cuStreamCreate(NON_BLOCKING)))
}

fn keep_busy(stream: usize) -> Result<usize> {
    extern "C" fn nap(_: *mut c_void) {
        std::thread::sleep(Duration::from_millis(200));
        HAS_WOKEN.store(true, SeqCst);
    }
    HAS_WOKEN.store(false, SeqCst);
    call!(cuLaunchHostFunc(stream, nap as *const (), 0));
    Ok(stream)
}

fn host_free_waits() -> Result<bool> {
    let byte = make!(cuMemAllocHost_v2(1));
    busy_stream()?;
    call!(cuMemFreeHost(byte));
    Ok(HAS_WOKEN.load(SeqCst))
}

fn unload_waits() -> Result<bool> {
    let code = c".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry nop() { ret; }";
    let library = make!(cuLibraryLoadData(code.as_ptr()));
    let kernel = make!(cuLibraryGetKernel(library, c"nop".as_ptr()));
    // Its first launch may wait too.
    call!(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1));
    call!(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, busy_stream()?));
    call!(cuLibraryUnload(library));
    Ok(HAS_WOKEN.load(SeqCst))
}

fn dead_context_answers() -> Result<bool> {
    const CONTEXT_IS_DESTROYED: i32 = 709;
    let (context, mut id) = (make!(cuCtxCreate_v2(0, 0)), 0u64);
    call!(cuCtxDestroy_v2(context));
    Ok(ask!(cuCtxGetId(context, &raw mut id)) == CONTEXT_IS_DESTROYED)
}

fn callback_is_refused() -> Result<bool> {
    const NOT_PERMITTED: i32 = 800;
    static ANSWER: AtomicI32 = AtomicI32::new(0);
    extern "C" fn ask_for_id(context: *mut c_void) {
        let mut id = 0u64;
        ANSWER.store(ask!(cuCtxGetId(context, &raw mut id)), SeqCst);
    }
    let stream = make!(cuStreamCreate(NON_BLOCKING));
    call!(cuLaunchHostFunc(stream, ask_for_id as *const (), make!(cuCtxGetCurrent())));
    call!(cuStreamSynchronize(stream));
    Ok(ANSWER.load(SeqCst) == NOT_PERMITTED)
}

fn capture_takes_an_object() -> Result<bool> {
    extern "C" fn destroy(_: *mut c_void) {}
    let (stream, object) =
        (make!(cuStreamCreate(NON_BLOCKING)), make!(cuUserObjectCreate(0, destroy as *const (), 1, 1)));
    let (mut status, mut graph) = (0i32, 0usize);
    call!(cuStreamBeginCapture_v2(stream, RELAXED));
    call!(cuStreamGetCaptureInfo_v2(stream, &raw mut status, 0, &raw mut graph));
    let added = std::thread::spawn(move || ask!(cuGraphRetainUserObject(graph, object, 1))).join();
    call!(cuStreamEndCapture(stream, &raw mut graph));
    Ok(added.is_ok_and(|status| status == 0))
}

fn plain_memory_is_freed_in_order() -> Result<bool> {
    let (memory, idle, busy) =
        (make!(cuMemAlloc_v2(4 << 20)), make!(cuStreamCreate(NON_BLOCKING)), busy_stream()?);
    call!(cuMemFreeAsync(memory, idle));
    call!(cuStreamSynchronize(idle));
    let has_waited = HAS_WOKEN.load(SeqCst);
    call!(cuStreamSynchronize(busy));
    Ok(!has_waited)
}

fn graph_follows_pages() -> Result<bool> {
    // A `CUmemAllocationProp` and a `CUmemAccessDesc` for device 0.
    let (properties, read_write) = ([1u32, 0, 1, 0, 0, 0, 0, 0], [1u32, 0, 3]);
    let size = make!(cuMemGetAllocationGranularity(properties.as_ptr()));
    let (address, stream) = (make!(cuMemAddressReserve(size)), make!(cuStreamCreate(NON_BLOCKING)));
    let map_new_page = || -> Result<()> {
        call!(cuMemMap(address, size, 0, make!(cuMemCreate(size, properties.as_ptr()))));
        call!(cuMemSetAccess(address, size, read_write.as_ptr(), 1));
        Ok(())
    };
    let (mut graph, mut byte) = (0usize, 0u8);
    map_new_page()?;
    call!(cuStreamBeginCapture_v2(stream, RELAXED));
    call!(cuMemsetD8Async(address, 7, 1, stream));
    call!(cuStreamEndCapture(stream, &raw mut graph));
    let executable = make!(cuGraphInstantiateWithFlags(graph));
    call!(cuMemUnmap(address, size));
    map_new_page()?;
    call!(cuMemsetD8Async(address, 0, 1, stream));
    call!(cuGraphLaunch(executable, stream));
    call!(cuStreamSynchronize(stream));
    call!(cuMemcpy(&raw mut byte, address, 1));
    Ok(byte == 7)
}

fn legacy_query_covers() -> Result<bool> {
    const LEGACY: usize = 1;
    let blocking = keep_busy(make!(cuStreamCreate(0)))?;
    let is_covered = ask!(cuStreamQuery(LEGACY)) == CUH_CUDA_ERROR_NOT_READY || HAS_WOKEN.load(SeqCst);
    call!(cuStreamSynchronize(blocking));
    Ok(is_covered)
}
