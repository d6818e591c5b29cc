//! Closures that the driver calls, from a stream or from a graph.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::panic::catch_unwind;
use std::ptr::without_provenance_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use ::log::Level;

use crate::Result;
use crate::core::owner::OwnerHandle;
use crate::runtime::diagnostics::log;
use crate::runtime::{lock, release};

/// The driver gets a number rather than a pointer: after a fault we must let go of a function without knowing
/// whether it is still running, or yet to run.
static HOST_FUNCTIONS: Mutex<BTreeMap<usize, Arc<dyn Fn() + Send + Sync>>> = Mutex::new(BTreeMap::new());

/// An owner of `function`, and the argument with which `call_host_function` runs it while that owner lives.
pub(crate) fn host_function(
    function: impl Fn() + Send + Sync + 'static,
) -> Result<(OwnerHandle, *mut c_void)> {
    static NUMBERS: AtomicUsize = AtomicUsize::new(0);
    let number = NUMBERS.fetch_add(1, Relaxed);
    let owner = OwnerHandle::uncounted(move || {
        let function = lock(&HOST_FUNCTIONS).remove(&number);
        drop(function);
    })?;
    lock(&HOST_FUNCTIONS).insert(number, Arc::new(function));
    Ok((owner, without_provenance_mut(number)))
}

pub(crate) extern "C" fn call_host_function(number: *mut c_void) {
    let call = || {
        let function = lock(&HOST_FUNCTIONS).get(&number.addr()).cloned();
        function.into_iter().for_each(|function| function());
    };
    if catch_unwind(|| release::only_queue(call)).is_err() {
        log::emit(Level::Error, format_args!("a host function panicked"));
    }
}
