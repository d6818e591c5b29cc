//! The simulator's control API, as `cuhandle_sim.h` describes it. Calls are named without `_v2`.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};

use cuhandle::raw::CUstream;

use super::{ByValue, call_export, cu, cu_get, try_cu};

const THIS_THREAD: u32 = 1;

/// As a count of failures: until [`clear_faults`].
pub const FOREVER: u64 = u64::MAX;

/// Changes a setting. Most must be changed before the first use of the driver.
pub fn configure(setting: &str, value: &str) {
    cu!(cuhsim_configure(&*c_string(setting), &*c_string(value)));
}

/// Makes this thread's next `call` answer `result`.
pub fn fail_next(call: &str, result: i32) {
    fail(Some(call), 0, 1, result);
}

/// On this thread, lets `skip` calls pass and makes the next `count` answer `result`. `None` is any call.
pub fn fail(call: Option<&str>, skip: u64, count: u64, result: i32) {
    with_name(call, |call| cu!(cuhsim_fault_inject(call, skip, count, result, THIS_THREAD)));
}

/// [`fail`], counting the calls of every thread.
pub fn fail_anywhere(call: Option<&str>, skip: u64, count: u64, result: i32) {
    with_name(call, |call| cu!(cuhsim_fault_inject(call, skip, count, result, 0)));
}

/// Disarms every fault, and returns how many calls were made to fail.
pub fn clear_faults() -> u64 {
    call_export!(cuhsim_faults_clear() -> u64)
}

/// How often any thread has made `call`, or with `None` any call.
pub fn call_count(call: Option<&str>) -> u64 {
    with_name(call, |call| call_export!(cuhsim_call_count(call, 0) -> u64))
}

/// How often an injected fault has answered `call`.
pub fn refusals_of(call: &str) -> u64 {
    with_name(Some(call), |call| call_export!(cuhsim_call_count(call, 2) -> u64))
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub name: &'static str,
    pub thread: u64,
    /// -1 while it has not returned.
    pub result: i32,
    pub injected: bool,
}

/// The calls of all threads, from number `first` on.
pub fn calls_since(first: u64) -> Vec<Call> {
    #[repr(C)]
    struct Logged(*const c_char, u64, i32, u32);
    let get = |index| {
        let Logged(name, thread, result, injected) = cu_get!(cuhsim_call_get(index, _));
        // SAFETY: the name is valid for ever.
        let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
        Call { name, thread, result, injected: injected != 0 }
    };
    (first..call_count(None)).map(get).collect()
}

/// The names of the driver calls that `body` makes on this thread.
pub fn calls_during<T>(body: impl FnOnce() -> T) -> (T, Vec<&'static str>) {
    let (first, thread) = (call_count(None), thread_id());
    let value = body();
    (value, calls_since(first).iter().filter(|call| call.thread == thread).map(|call| call.name).collect())
}

pub fn thread_id() -> u64 {
    call_export!(cuhsim_thread_id() -> u64)
}

/// How many resources of `kind` the driver has.
pub fn live(kind: &str) -> u64 {
    let count = call_export!(cuhsim_live_count(&*c_string(kind)) -> i64);
    count.try_into().unwrap_or_else(|_| panic!("the simulator knows no kind {kind:?}"))
}

pub fn kinds() -> Vec<&'static str> {
    let names = (0u32..).map(|index| call_export!(cuhsim_kind_name(index) -> *const c_char));
    // SAFETY: each name is valid for ever.
    names
        .take_while(|name| !name.is_null())
        .map(|name| unsafe { CStr::from_ptr(name) }.to_str().unwrap())
        .collect()
}

/// Removes and returns the violations so far.
pub fn take_violations() -> Vec<String> {
    let describe = |index: u64| {
        let mut text = [0u8; 1024];
        let status = try_cu!(cuhsim_violation_get(index, null_mut::<u32>(), text.as_mut_ptr(), text.len()));
        (status == 0).then(|| CStr::from_bytes_until_nul(&text).unwrap().to_string_lossy().into_owned())
    };
    let violations = (0..).map_while(describe).collect();
    call_export!(cuhsim_violations_clear() -> ());
    violations
}

/// Records a violation unless the range may be given to a new owner, who will use it on `stream`.
pub fn new_owner(address: u64, size: usize, stream: CUstream) {
    cu!(cuhsim_memory_new_owner(address, size, stream));
}

/// Holds a stream back until it is dropped. Unlike a `Gate`, it occupies no thread.
#[must_use]
pub struct Hold(u64);

pub fn hold(stream: CUstream) -> Hold {
    Hold(cu_get!(cuhsim_stream_hold(stream, _)))
}

impl Drop for Hold {
    fn drop(&mut self) {
        cu!(cuhsim_stream_resume(self.0));
    }
}

/// Waits until all work that can run has run.
pub fn settle() {
    call_export!(cuhsim_settle() -> ());
}

/// How many threads are waiting inside a driver call.
pub fn waiting_threads() -> u32 {
    call_export!(cuhsim_waiting_threads() -> u32)
}

/// One launch of a registered kernel.
#[repr(C)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    parameter_count: u32,
    parameters: *const *const c_void,
    user: *mut c_void,
}

impl Launch {
    /// # Safety
    /// The parameter has this type.
    pub unsafe fn parameter<T: Copy>(&self, index: u32) -> T {
        assert!(index < self.parameter_count);
        // SAFETY: the caller's promise.
        unsafe { *(*self.parameters.add(index as usize)).cast() }
    }

    /// `count` values at a device address, unless the kernel may not use them.
    pub fn memory<T>(&self, address: u64, count: usize) -> Option<*mut [T]> {
        let start = call_export!(cuhsim_kernel_memory(self, address, count * size_of::<T>()) -> *mut T);
        (!start.is_null()).then(|| std::ptr::slice_from_raw_parts_mut(start, count))
    }
}

/// Makes `function` the code of every PTX entry called `name`. It returns 0, or the code of a fault.
pub fn register_kernel(name: &CStr, function: extern "C" fn(&Launch) -> i32, parameter_sizes: &[usize]) {
    let (sizes, count) = (parameter_sizes.as_ptr(), parameter_sizes.len());
    cu!(cuhsim_kernel_register(name, ByValue(function), null::<c_void>(), sizes, count));
}

fn c_string(text: &str) -> CString {
    CString::new(text).unwrap()
}

fn with_name<T>(name: Option<&str>, call: impl FnOnce(*const c_char) -> T) -> T {
    call(name.map(c_string).as_deref().map_or(null(), CStr::as_ptr))
}
