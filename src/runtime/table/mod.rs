//! The handle table: counted references to resources, in Rust and as checked values for C.

mod arena;
mod counts;
mod look;
mod resource;
mod slot;
mod value;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{self, Ordering::Relaxed};

pub(crate) use arena::{MAX_SLOTS, VacantSlots, slots};
use counts::Dropped;
pub(crate) use look::{looks, only_held};
pub(crate) use resource::{Description, Family, Glance, Lifecycle, Resource};
use slot::COUNTED;
pub(crate) use slot::{Parked, Retired, Slot, fits_in_slot};
pub(crate) use value::{lookup, release, retain, see};

use super::release::{By, Site};
use super::thread;
use crate::os::process;
use crate::runtime::diagnostics::notes;
use crate::{Error, Kind, Result, Status};

/// A handle of any kind. Every typed handle converts to one, and it keeps the resource alive just the same.
pub struct AnyHandle(&'static Slot);

impl AnyHandle {
    /// The family of the resource.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.0.kind().expect("a referenced slot is occupied")
    }

    #[inline]
    pub(crate) fn slot(&self) -> &'static Slot {
        self.0
    }

    pub(crate) fn resource(&self) -> &dyn Lifecycle {
        // SAFETY: our reference keeps it alive.
        unsafe { self.0.resource() }
    }

    pub(crate) fn describe(&self) -> Description {
        Description::of(self.resource())
    }

    #[inline]
    pub(crate) fn downcast_ref<T: Resource>(&self) -> Option<&T> {
        // SAFETY: a kind has one type, and our reference keeps the resource alive.
        (self.kind() == T::KIND).then(|| unsafe { &*self.0.get::<T>() })
    }

    #[inline]
    pub(crate) fn downcast<T: Resource>(self) -> Result<Shared<T>, AnyHandle> {
        if self.kind() == T::KIND { Ok(Shared(ManuallyDrop::new(self), PhantomData)) } else { Err(self) }
    }

    #[cold]
    pub(crate) fn wrong_kind(&self, expected: Kind) -> Error {
        Error::new(Status::WRONG_KIND, format!("a {} handle was given for a {expected} handle", self.kind()))
    }

    /// Makes a resource that began as the library's own count as a caller's.
    pub(crate) fn count_as_live(&self) {
        if self.0.standing.load(Relaxed) & COUNTED == 0 {
            self.0.standing.fetch_or(COUNTED, Relaxed);
            notes::created(self.0);
        }
    }

    /// Keeps the resource until exit. Its references are then free to copy and drop.
    pub(crate) fn make_permanent(&self) {
        self.0.counts.make_permanent();
    }

    pub(crate) fn is_permanent(&self) -> bool {
        self.0.is_permanent()
    }

    pub(crate) fn is_unique(&self) -> bool {
        self.0.counts.strong() == 1
    }

    /// How many references C has, and how many others there are besides this one.
    pub(crate) fn reference_counts(&self) -> (u32, u64) {
        let (callers, others) = self.0.reference_counts();
        (callers, others.saturating_sub(1))
    }

    /// Drops this reference, saying on whose behalf.
    #[inline]
    pub(crate) fn release(self, by: By) {
        // SAFETY: the handle is not dropped again.
        unsafe { ManuallyDrop::new(self).let_go(by) }
    }

    /// # Safety
    /// The handle is neither used nor dropped afterwards.
    #[inline(always)]
    unsafe fn let_go(&self, by: By) {
        let is_ours = match self.0.counts.drop_strong() {
            Dropped::OneOfSeveral => false,
            Dropped::Last => true,
            Dropped::LastDuringLook => self.0.outlast_looks(),
        };
        if is_ours {
            // SAFETY: that was the last reference, and no one is looking.
            unsafe { self.0.release(by) };
        }
    }
}

impl Clone for AnyHandle {
    #[inline]
    fn clone(&self) -> AnyHandle {
        self.0.counts.clone_strong();
        AnyHandle(self.0)
    }
}

impl Drop for AnyHandle {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the drop.
        unsafe { self.let_go(By::Library) }
    }
}

impl AsRef<AnyHandle> for AnyHandle {
    fn as_ref(&self) -> &AnyHandle {
        self
    }
}

impl PartialEq for AnyHandle {
    #[inline]
    fn eq(&self, other: &AnyHandle) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for AnyHandle {}

impl Ord for AnyHandle {
    fn cmp(&self, other: &AnyHandle) -> Ordering {
        self.0.index.cmp(&other.0.index)
    }
}

impl PartialOrd for AnyHandle {
    fn partial_cmp(&self, other: &AnyHandle) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for AnyHandle {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.index.hash(state);
    }
}

impl fmt::Debug for AnyHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}", self.kind(), self.0.index)
    }
}

/// A counted reference to a `T`: what each public handle type wraps.
pub(crate) struct Shared<T: Resource>(ManuallyDrop<AnyHandle>, PhantomData<T>);

/// A slot set aside before a resource is made, so that nothing can fail between making it and owning it.
pub(crate) struct Vacancy(&'static Slot, &'static thread::Local);

impl Vacancy {
    #[inline(always)]
    pub fn new() -> Result<Vacancy> {
        process::check()?;
        let local = thread::local();
        Ok(Vacancy(local.vacant_slots.take()?, local))
    }

    pub fn slot(&self) -> &'static Slot {
        self.0
    }

    /// This thread's state, which the vacancy has already looked up.
    #[inline(always)]
    pub fn local(&self) -> &'static thread::Local {
        self.1
    }

    /// Fills the slot with a resource of a caller's.
    #[inline(always)]
    pub fn fill<T: Resource>(self, resource: T) -> Shared<T> {
        self.fill_with(|| resource)
    }

    /// `fill`, for the fast paths: the resource is built in the slot. Copying a struct that was just written
    /// field by field stalls the processor.
    #[inline(always)]
    pub fn fill_with<T: Resource>(self, make: impl FnOnce() -> T) -> Shared<T> {
        let resource = self.occupy(make, true);
        notes::created(resource.as_any().slot());
        resource
    }

    /// Fills the slot with a resource of the library's own, which `live_count` leaves out.
    #[inline]
    pub fn fill_uncounted<T: Resource>(self, resource: T) -> Shared<T> {
        self.occupy(|| resource, false)
    }

    #[inline(always)]
    fn occupy<T: Resource>(self, make: impl FnOnce() -> T, counted: bool) -> Shared<T> {
        let slot = ManuallyDrop::new(self).0;
        slot.standing.store(if counted { COUNTED } else { 0 }, Relaxed);
        // SAFETY: the arena gave the slot to this vacancy alone.
        unsafe { slot.fill(make) };
        Shared(ManuallyDrop::new(AnyHandle(slot)), PhantomData)
    }
}

impl Drop for Vacancy {
    fn drop(&mut self) {
        self.1.vacant_slots.give_back(self.0);
    }
}

impl<T: Resource> Shared<T> {
    #[inline]
    pub fn as_any(&self) -> &AnyHandle {
        &self.0
    }

    #[inline]
    pub fn into_any(self) -> AnyHandle {
        AnyHandle(ManuallyDrop::new(self).0.0)
    }

    /// Drops this reference if it is the last and `shortcut`, which is like [`Lifecycle::recycle`], does the release.
    #[inline(always)]
    pub fn try_recycle(self, shortcut: impl FnOnce(&mut T, &Site) -> bool) -> Result<(), Self> {
        let (slot, this) = (self.0.0, ManuallyDrop::new(self));
        if slot.counts.drop_if_last() {
            // SAFETY: that was the last reference, and it was to a `T`.
            if unsafe { slot.recycle_as(By::Holder, shortcut) } {
                return Ok(());
            }
            slot.counts.occupy();
        }
        Err(ManuallyDrop::into_inner(this))
    }
}

impl<T: Resource> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the slot was filled with a `T` or checked to hold one, and our reference keeps it alive.
        unsafe { &*self.0.0.get::<T>() }
    }
}

impl<T: Resource> Clone for Shared<T> {
    #[inline]
    fn clone(&self) -> Self {
        Shared(self.0.clone(), PhantomData)
    }
}

impl<T: Resource> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the drop, and the inner handle has none of its own.
        unsafe { self.0.let_go(By::Holder) }
    }
}
