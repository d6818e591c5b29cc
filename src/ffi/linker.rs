//! Linker states.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::boundary::{Opaque, entry, get, give, give_borrowed, required, returning, slice, string, zeroed};
use super::library::with_compiler_log;
use super::{cuh_context, cuh_handle, cuh_status};
use crate::raw::CUlinkState_st;
use crate::{Error, LinkInput, LinkerHandle, Result};

/// What a `cuh_linker` points to, in name only.
pub struct cuh_linker_s(());
/// A link of device code in progress, and then its result. It holds its context.
pub type cuh_linker = *const cuh_linker_s;

impl Opaque for cuh_linker_s {
    type Handle = LinkerHandle;
}

/// The code is a relocatable cubin.
pub const CUH_LINK_CUBIN: i32 = 0;
/// The code is PTX, which need not end in NUL.
pub const CUH_LINK_PTX: i32 = 1;
/// The code is a fatbin.
pub const CUH_LINK_FATBIN: i32 = 2;
/// The code is a host object file with device code in it.
pub const CUH_LINK_OBJECT: i32 = 3;
/// The code is an archive of such object files.
pub const CUH_LINK_ARCHIVE: i32 = 4;

fn link_input(code: i32) -> Result<LinkInput> {
    match code {
        CUH_LINK_CUBIN => Ok(LinkInput::Cubin),
        CUH_LINK_PTX => Ok(LinkInput::Ptx),
        CUH_LINK_FATBIN => Ok(LinkInput::Fatbin),
        CUH_LINK_OBJECT => Ok(LinkInput::Object),
        CUH_LINK_ARCHIVE => Ok(LinkInput::Archive),
        _ => Err(Error::invalid(format!("unknown kind of input {code}"))),
    }
}

/// Begins a link for the device of `context`. It may be used and released on any thread, since it has one of
/// its own for the driver's calls.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Fails: CUH_ERROR_SYSTEM if no thread can be started.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_linker_create(
    context: cuh_context,
    out: Option<&mut MaybeUninit<cuh_linker>>,
) -> cuh_status {
    returning("cuh_linker_create", out, || give(LinkerHandle::create(&*get(context)?)?))
}

/// A handle that never destroys `raw`, a linker state of `context`. If `raw` is known, it is the known
/// handle, with the keep-alive added.
/// Call this on the thread that made `raw`: the driver allows no other, so elsewhere the handle's calls fail.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_linker_borrow(
    context: cuh_context,
    raw: *mut CUlinkState_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_linker>>,
) -> cuh_status {
    returning("cuh_linker_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { LinkerHandle::borrow(&*get(context)?, raw, None) })
    })
}

/// A handle that destroys `raw`, a linker state of `context`, after its last release. If `raw` is known,
/// the known handle becomes owning.
/// Call this on the thread that made `raw`, and use the handle there: the driver allows no other. Unless
/// cuh_linker_complete has succeeded, a last release on another thread is a reported leak.
///
/// Owns: `out` carries a reference, holds `context`, and takes `raw` over. After a failure `raw` is still
/// the caller's.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_linker_adopt(
    context: cuh_context,
    raw: *mut CUlinkState_st,
    out: Option<&mut MaybeUninit<cuh_linker>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_linker_adopt", out, || give(unsafe { LinkerHandle::adopt(&*get(context)?, raw) }?))
}

/// The driver's CUlinkState.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_linker_raw(
    linker: cuh_linker,
    out: Option<&mut MaybeUninit<*mut CUlinkState_st>>,
) -> cuh_status {
    returning("cuh_linker_raw", out, || get(linker)?.raw())
}

/// The context that the linker state belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_linker_context(
    linker: cuh_linker,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_linker_context", out, || give(get(linker)?.context().clone()))
}

/// Adds code of the kind `input`, a CUH_LINK_ value, which messages call `name`. If the code is rejected
/// and we created the state, the compiler's log is copied to `log` as by snprintf, and is in the error
/// message too.
///
/// Optional: `name`, `log`.
/// Owns: nothing. The code is copied.
/// Waits: no, but compiling takes a while.
/// Fails: with the driver's status for code that it rejects. CUH_ERROR_INVALID_ARGUMENT for an unknown
/// `input`, or once the link is complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_linker_add(
    linker: cuh_linker,
    input: i32,
    code: *const c_void,
    size: usize,
    name: *const c_char,
    log: *mut c_char,
    log_size: usize,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        let add = with_compiler_log(log, log_size, || {
            let name = if name.is_null() { c"input" } else { string(name, "the name")? };
            get(linker)?.add(link_input(input)?, slice(code.cast(), size, "the code")?, name)
        });
        entry("cuh_linker_add", add)
    }
}

/// Links what was added, and gives the cubin, for cuh_library_load or cuh_module_load. Later calls give the
/// same one. `log` is as in cuh_linker_add.
///
/// Optional: `log`.
/// Owns: nothing: the cubin is valid while the handle is held.
/// Waits: no, but linking takes a while.
/// Fails: with the driver's status if the code does not link.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_linker_complete(
    linker: cuh_linker,
    log: *mut c_char,
    log_size: usize,
    out_code: Option<&mut MaybeUninit<*const c_void>>,
    out_size: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    let (out_code, out_size) = (zeroed(out_code), zeroed(out_size));
    let complete = || {
        let (out_code, out_size) = (required(out_code, "the output")?, required(out_size, "the output")?);
        let linker = get(linker)?;
        linker.complete().map(|cubin| (*out_code, *out_size) = (cubin.as_ptr().cast(), cubin.len()))
    };
    // SAFETY: the caller's promise.
    entry("cuh_linker_complete", unsafe { with_compiler_log(log, log_size, complete) })
}
