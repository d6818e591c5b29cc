//! Everything that crosses between C and Rust: statuses, panics, handles, outputs, text and options.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use smallvec::SmallVec;

use super::{cuh_handle, cuh_status};
use crate::core::declare::Handle;
use crate::os::process;
use crate::os::threads::Uncancellable;
use crate::runtime::table::{self, Family};
use crate::{AnyHandle, Error, Result, Status};

thread_local! {
    static LATEST_FAILURE: RefCell<Option<(&'static str, Error)>> = const { RefCell::new(None) };
}

/// The body of every exported function: no panic gets past it, and a failure leaves its message behind.
#[inline(always)]
pub(super) fn entry(name: &'static str, body: impl FnOnce() -> Result<()>) -> cuh_status {
    let _whole = Uncancellable::new();
    quick_entry(name, body)
}

/// `entry`, for a call whose usual path is too short to pay for being [`Uncancellable`], and has no cancellation
/// point. Its other paths guard themselves.
#[inline(always)]
pub(super) fn quick_entry(name: &'static str, body: impl FnOnce() -> Result<()>) -> cuh_status {
    entry_even_if_forked(name, || process::check().and_then(|()| body()))
}

#[inline(always)]
pub(super) fn entry_even_if_forked(name: &'static str, body: impl FnOnce() -> Result<()>) -> cuh_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => super::CUH_OK,
        Ok(Err(error)) => fail(name, error),
        Err(_) => fail(name, Error::new(Status::INTERNAL, "the library panicked")),
    }
}

/// `entry`, for a function with one output.
#[inline(always)]
pub(super) fn returning<T: Default>(
    name: &'static str,
    out: Option<&mut MaybeUninit<T>>,
    body: impl FnOnce() -> Result<T>,
) -> cuh_status {
    let _whole = Uncancellable::new();
    quickly_returning(name, out, body)
}

/// `quick_entry`, for a function with one output.
#[inline(always)]
pub(super) fn quickly_returning<T: Default>(
    name: &'static str,
    out: Option<&mut MaybeUninit<T>>,
    body: impl FnOnce() -> Result<T>,
) -> cuh_status {
    let out = zeroed(out);
    quick_entry(name, || {
        // Checked before the body runs, so that nothing is made for no one.
        let out = required(out, "the output")?;
        body().map(|value| *out = value)
    })
}

#[cold]
fn fail(name: &'static str, error: Error) -> cuh_status {
    let status = error.status().code();
    // During thread exit there is nowhere to keep it, and the status must do.
    let _ = LATEST_FAILURE.try_with(|latest| latest.replace(Some((name, error))));
    status
}

pub(super) fn message_for(status: Status) -> String {
    let latest = LATEST_FAILURE.try_with(|latest| latest.borrow().clone()).ok().flatten();
    match latest.filter(|(_, error)| error.status() == status) {
        Some((name, error)) => format!("{name}: {error}"),
        None => status.to_string(),
    }
}

/// Runs a caller's callback. If that passes on the status of a call of ours, the error keeps the call's message.
pub(super) fn call_back(what: &'static str, callback: impl FnOnce() -> cuh_status) -> Result<()> {
    let replace = |failure| LATEST_FAILURE.try_with(|latest| latest.replace(failure)).ok().flatten();
    let earlier = replace(None);
    let status = Status::from_code(callback());
    let inner = replace(earlier).filter(|(_, error)| error.status() == status);
    match inner {
        _ if status == Status::OK => Ok(()),
        Some((name, error)) => Err(error.within(format_args!("{what} failed: {name}"))),
        None => Err(Error::new(status, format!("{what} failed"))),
    }
}

/// Zeroes an output. It comes before anything that can fail.
#[inline(always)]
pub(super) fn zeroed<T: Default>(out: Option<&mut MaybeUninit<T>>) -> Option<&mut T> {
    out.map(|out| out.write(T::default()))
}

/// Sets an optional output.
pub(super) fn set<T>(out: Option<&mut T>, value: T) {
    if let Some(out) = out {
        *out = value;
    }
}

#[inline(always)]
pub(super) fn required<T>(pointer: Option<T>, what: &'static str) -> Result<T> {
    pointer.ok_or_else(|| is_null(what))
}

#[cold]
fn is_null(what: &str) -> Error {
    Error::invalid(format!("{what} is NULL"))
}

/// What a C handle type points to, in name only.
pub(super) trait Opaque {
    type Handle: Handle;
}

/// A reference that lasts for one call. If a racing release makes it the last, it is not taken for the caller's.
pub(super) struct Pinned<H: Handle>(ManuallyDrop<H>);

impl<H: Handle> Pinned<H> {
    #[inline(always)]
    pub fn into_inner(self) -> H {
        // SAFETY: `self` is never dropped or used again.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl<H: Handle> Deref for Pinned<H> {
    type Target = H;

    #[inline(always)]
    fn deref(&self) -> &H {
        &self.0
    }
}

impl<H: Handle> Drop for Pinned<H> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this is the drop.
        drop::<AnyHandle>(unsafe { ManuallyDrop::take(&mut self.0) }.into());
    }
}

/// The resource behind a handle argument.
#[inline(always)]
pub(super) fn get<O: Opaque>(value: *const O) -> Result<Pinned<O::Handle>> {
    match table::lookup(value as u64)?.downcast() {
        Ok(shared) => Ok(Pinned(ManuallyDrop::new(O::Handle::wrap(shared)))),
        Err(other) => Err(other.wrong_kind(<O::Handle as Handle>::Resource::KIND)),
    }
}

pub(super) fn get_optional<O: Opaque>(value: *const O) -> Result<Option<Pinned<O::Handle>>> {
    (!value.is_null()).then(|| get(value)).transpose()
}

/// A reference to the resource behind a C handle, which stays the C code's to release.
#[inline]
pub fn from_c(value: cuh_handle) -> Result<AnyHandle> {
    table::lookup(value as u64)
}

pub(super) fn from_c_optional(value: cuh_handle) -> Result<Option<AnyHandle>> {
    (!value.is_null()).then(|| from_c(value)).transpose()
}

/// The resources behind an array of handles.
///
/// # Safety
/// As for `slice`.
pub(super) unsafe fn from_c_array(
    handles: *const cuh_handle,
    count: usize,
) -> Result<SmallVec<[AnyHandle; 8]>> {
    // Every launch comes here, and collecting results is slower than this loop.
    let mut held = SmallVec::new();
    // SAFETY: the caller's promise.
    for handle in unsafe { slice(handles, count, "the array of handles") }? {
        held.push(from_c(*handle)?);
    }
    Ok(held)
}

/// Turns a Rust reference into one that C code releases with `cuh_release`.
pub fn into_c(handle: impl Into<AnyHandle>) -> Result<cuh_handle> {
    process::check()?;
    handle.into().publish().map(|value| std::ptr::without_provenance(value as usize))
}

/// A handle output.
pub(super) fn give<O: Opaque>(handle: O::Handle) -> Result<*const O> {
    into_c(handle).map(<*const c_void>::cast)
}

pub(super) fn give_optional<O: Opaque>(handle: Option<O::Handle>) -> Result<*const O> {
    handle.map_or(Ok(std::ptr::null()), give)
}

/// `give`, for the fast paths.
///
/// # Safety
/// The resource was just made, counts as a caller's, and no other thread can publish it.
#[inline(always)]
pub(super) unsafe fn give_new<O: Opaque>(handle: O::Handle) -> *const O {
    // SAFETY: the caller's promise.
    std::ptr::without_provenance(unsafe { handle.into().publish_new() } as usize)
}

/// The output of a `borrow`, for a family that may have permanent members. `keep_alive` is checked first.
pub(super) fn give_borrowed<O: Opaque>(
    keep_alive: cuh_handle,
    borrow: impl FnOnce() -> Result<O::Handle>,
) -> Result<*const O> {
    let keep_alive = from_c_optional(keep_alive)?;
    let handle: AnyHandle = borrow()?.into();
    let value = into_c(handle.clone())?;
    handle.keep_alive_for_callers(keep_alive.as_ref());
    Ok(value.cast())
}

/// A caller's pointer that goes back to its callbacks, on whichever thread.
#[derive(Clone, Copy)]
pub(super) struct UserData(pub *mut c_void);

// SAFETY: the header says on which threads each callback runs, and we never dereference the pointer.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    /// A method, so that a closure captures the wrapper and not its field.
    pub fn get(self) -> *mut c_void {
        self.0
    }
}

/// A negative number means no timeout.
pub(super) fn timeout(milliseconds: i64) -> Option<Duration> {
    u64::try_from(milliseconds).ok().map(Duration::from_millis)
}

/// # Safety
/// `pointer` is null, or has `count` elements that stay valid for `'a`.
#[inline]
pub(super) unsafe fn slice<'a, T>(pointer: *const T, count: usize, what: &'static str) -> Result<&'a [T]> {
    check_array(pointer, count, what)?;
    // SAFETY: the caller's promise.
    Ok(if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(pointer, count) } })
}

/// An array may be NULL only if it is empty.
#[inline]
pub(super) fn check_array<T>(pointer: *const T, count: usize, what: &'static str) -> Result<()> {
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(Error::invalid(format!("{what} cannot have {count} elements")));
    }
    if count > 0 && pointer.is_null() { Err(is_null(what)) } else { Ok(()) }
}

/// # Safety
/// `pointer` is null, or a string that stays valid for `'a`.
pub(super) unsafe fn string<'a>(pointer: *const c_char, what: &'static str) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    required((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }), what)
}

/// Copies out `text` as `snprintf` would, and returns its whole length.
///
/// # Safety
/// `buffer` is null, or has room for `size` bytes.
pub(super) unsafe fn copy_text(text: &[u8], buffer: *mut c_char, size: usize) -> usize {
    if !buffer.is_null() && size > 0 {
        let count = text.len().min(size - 1);
        // SAFETY: the caller's promise, and `count` is less than `size`.
        unsafe {
            buffer.copy_from_nonoverlapping(text.as_ptr().cast(), count);
            buffer.add(count).write(0);
        }
    }
    text.len()
}

/// `entry`, for a function whose output is text: as much as fits, and optionally its whole length.
///
/// # Safety
/// As for `copy_text`.
pub(super) unsafe fn returning_text<T: AsRef<[u8]>>(
    name: &'static str,
    (buffer, size, out_length): (*mut c_char, usize, Option<&mut MaybeUninit<usize>>),
    body: impl FnOnce() -> Result<T>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    let copy = |text: &[u8]| unsafe { copy_text(text, buffer, size) };
    copy(b"");
    let out_length = zeroed(out_length);
    entry(name, || {
        check_array(buffer, size, "the buffer")?;
        let length = copy(body()?.as_ref());
        set(out_length, length);
        Ok(())
    })
}

/// Reads a struct that begins with its size. What an older caller lacks is zero, as everything is for NULL.
/// What a newer caller adds must be zero, since we could not honour it.
///
/// # Safety
/// `pointer` is null, or points to as many bytes as its first `size_t` says. All zeros are a valid `T`, and a
/// `T` has no padding at its end.
pub(super) unsafe fn read_options<T: Copy>(pointer: *const T) -> Result<T> {
    const LARGEST: usize = 4096;
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise; no more bytes are copied than either side has.
    unsafe {
        if let Some(&size) = pointer.cast::<usize>().as_ref() {
            if !(size_of::<usize>()..=LARGEST).contains(&size) || !size.is_multiple_of(4) {
                return Err(Error::invalid(format!("struct_size is {size}; set it to the struct's sizeof")));
            }
            let (bytes, known) = (pointer.cast::<u8>(), size.min(size_of::<T>()));
            if (known..size).any(|index| *bytes.add(index) != 0) {
                return Err(Error::new(
                    Status::UNSUPPORTED,
                    "the struct sets a field that this version lacks",
                ));
            }
            value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes, known);
        }
        Ok(value.assume_init())
    }
}
