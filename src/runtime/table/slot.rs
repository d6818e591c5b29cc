//! A slot: the counts of one resource and the resource itself, in two cache lines.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::{from_ref, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64};

use super::counts::Counts;
use super::{AnyHandle, Glance, Lifecycle, Resource};
use crate::Kind;
use crate::runtime::diagnostics::notes;
use crate::runtime::release::{self, By, Site, Wait};
use crate::runtime::thread::Local;
use crate::runtime::{Lock, lock_unless_stuck};

type Payload = MaybeUninit<[u64; 11]>;

/// In a slot's `standing`: a caller made the resource, as opposed to the library for its own needs.
pub(super) const COUNTED: u8 = 1;
/// The resource holds a reference to itself, which is no caller's.
const LINGERS: u8 = 2;
/// Diagnostics have a note on it.
const NOTED: u8 = 4;

#[repr(C, align(128))]
pub(crate) struct Slot {
    pub(super) counts: Counts,
    /// Null while the slot is vacant.
    class: AtomicPtr<Class>,
    pub(super) index: u32,
    pub(super) standing: AtomicU8,
    /// Whether a caller has read `shown`. One who races a release may set it for the next occupant.
    was_seen: AtomicBool,
    /// Whether the resource lies in the release queue, where holders of this lock may look at it.
    parked: Lock<bool>,
    /// The occupant's `Lifecycle::shown`, which can be read without a reference.
    shown: AtomicU64,
    payload: UnsafeCell<Payload>,
}

const _: () = assert!(size_of::<Slot>() == 128);

// SAFETY: the payload is a `Resource`, which is `Send` and `Sync`. It is written only while the slot has no
// strong reference, by the one thread that took it vacant or retired it, and read only through one or a look,
// which the release waits for.
unsafe impl Sync for Slot {}

/// What a slot needs to know about the type in it.
struct Class {
    kind: Kind,
    resource: unsafe fn(&Slot) -> *mut dyn Lifecycle,
    release: unsafe fn(&'static Slot, By),
    retire: unsafe fn(&Slot, &Site) -> Result<(), Wait>,
    drop: unsafe fn(&Slot),
}

/// Whether a `T` lies in the slot itself, which saves a heap allocation. Otherwise it is boxed.
pub(crate) const fn fits_in_slot<T>() -> bool {
    size_of::<T>() <= size_of::<Payload>() && align_of::<T>() <= align_of::<Payload>()
}

impl Slot {
    pub(super) fn new(index: u32) -> Slot {
        Slot {
            counts: Counts::default(),
            class: AtomicPtr::new(null_mut()),
            index,
            standing: AtomicU8::new(0),
            was_seen: AtomicBool::new(false),
            shown: AtomicU64::new(0),
            parked: Lock::new(false),
            payload: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// Puts in what `make` returns, with one strong reference.
    ///
    /// # Safety
    /// The slot is vacant, and the caller's alone.
    #[inline(always)]
    pub(super) unsafe fn fill<T: Resource>(&self, make: impl FnOnce() -> T) {
        let class: &'static Class = const {
            &Class {
                kind: T::KIND,
                // SAFETY: a class is only used on a slot that holds its type.
                resource: |slot| unsafe { slot.get::<T>() },
                release: Slot::release_as::<T>,
                // SAFETY: as above, and `Retired` has the slot to itself.
                retire: |slot, site| unsafe { (*slot.get::<T>()).retire(site) },
                // SAFETY: as above, and `Retired` drops once.
                drop: |slot| unsafe { slot.drop_payload::<T>() },
            }
        };
        // SAFETY: the caller's promise; the size and alignment are checked.
        unsafe {
            if fits_in_slot::<T>() {
                self.payload.get().cast::<T>().write(make());
            } else {
                self.payload.get().cast::<*mut T>().write(Box::into_raw(Box::new(make())));
            }
        }
        // SAFETY: it has just been written.
        self.shown.store(unsafe { (*self.get::<T>()).shown() }, Release);
        self.was_seen.store(false, Relaxed);
        self.class.store(from_ref(class).cast_mut(), Release);
        self.counts.occupy();
    }

    /// # Safety
    /// The slot holds a `T`.
    #[inline]
    pub(super) unsafe fn get<T>(&self) -> *mut T {
        // SAFETY: `fill` put the box's pointer there.
        if fits_in_slot::<T>() { self.payload.get().cast() } else { unsafe { *self.payload.get().cast() } }
    }

    /// # Safety
    /// The slot holds a `T`, which nothing uses again.
    #[inline(always)]
    unsafe fn drop_payload<T>(&self) {
        // SAFETY: the caller's promise; this undoes `fill`.
        unsafe {
            if fits_in_slot::<T>() {
                self.get::<T>().drop_in_place()
            } else {
                drop(Box::from_raw(self.get::<T>()))
            }
        }
    }

    /// Releases the occupant.
    ///
    /// # Safety
    /// The caller has just dropped the slot's last strong reference, and no look is left.
    #[inline(always)]
    pub(super) unsafe fn release(&'static self, by: By) {
        // SAFETY: the caller's promise, and the class is the slot's own.
        unsafe { (self.occupant().release)(self, by) }
    }

    /// `release`, compiled for each type so that its shortcut is one straight run of code.
    ///
    /// # Safety
    /// As for `release`, and the slot holds a `T`.
    unsafe fn release_as<T: Resource>(&'static self, by: By) {
        // SAFETY: the caller's promise.
        if !unsafe { self.recycle_as(by, T::recycle) } {
            release::begin(Retired(self), by);
        }
    }

    /// Gives the slot up if `shortcut` does the whole release, and says so.
    ///
    /// # Safety
    /// As for `release_as`.
    #[inline(always)]
    pub(super) unsafe fn recycle_as<T: Resource>(
        &'static self,
        by: By,
        shortcut: impl FnOnce(&mut T, &Site) -> bool,
    ) -> bool {
        // SAFETY: the caller's promise makes the slot ours alone.
        let resource = unsafe { &mut *self.get::<T>() };
        if self.was_seen() {
            resource.note_seen();
        }
        let Some(site) = Site::for_shortcut(by) else { return false };
        if !shortcut(resource, &site) {
            return false;
        }
        // SAFETY: as above, and the resource is not used again.
        unsafe { self.drop_payload::<T>() };
        self.give_up(site.local);
        true
    }

    /// The last step for a slot whose resource has been dropped.
    #[inline(always)]
    fn give_up(&'static self, local: &Local) {
        if self.is_noted() {
            notes::forget(self);
        }
        self.class.store(null_mut(), Release);
        local.vacant_slots.give_back(self);
    }

    #[inline]
    fn class(&self) -> Option<&'static Class> {
        // SAFETY: it is null, or `fill` stored a static.
        unsafe { self.class.load(Acquire).as_ref() }
    }

    #[inline]
    fn occupant(&self) -> &'static Class {
        self.class().expect("the slot is occupied")
    }

    /// `None` while the slot is vacant.
    #[inline]
    pub fn kind(&self) -> Option<Kind> {
        self.class().map(|class| class.kind)
    }

    /// What the occupant shows, if that is of `kind` and the callers of `generation` hold it. It costs no atomic update.
    #[inline(always)]
    pub(super) fn see(&self, generation: u32, kind: Kind) -> Option<u64> {
        let shown = (self.counts.is_held(generation) && self.kind() == Some(kind))
            .then(|| self.shown.load(Acquire))?;
        // A later occupant's value would come with a later generation.
        self.counts.is_held(generation).then(|| self.was_seen.store(true, Relaxed)).map(|()| shown)
    }

    #[inline(always)]
    pub fn was_seen(&self) -> bool {
        self.was_seen.load(Relaxed)
    }

    #[inline(always)]
    pub fn is_noted(&self) -> bool {
        self.standing.load(Relaxed) & NOTED != 0
    }

    pub fn set_noted(&self, is_noted: bool) {
        self.set_standing(NOTED, is_noted);
    }

    fn set_standing(&self, flag: u8, is_set: bool) {
        if is_set {
            self.standing.fetch_or(flag, Relaxed)
        } else {
            self.standing.fetch_and(!flag, Relaxed)
        };
    }

    pub fn index(&self) -> u32 {
        self.index
    }

    /// # Safety
    /// The slot stays occupied, and is not retired, while the result is in use.
    pub(super) unsafe fn resource(&self) -> &dyn Lifecycle {
        // SAFETY: the caller's promise.
        unsafe { &*(self.occupant().resource)(self) }
    }

    /// A reference to whatever is alive in the slot.
    #[inline]
    pub fn pin(&'static self) -> Option<AnyHandle> {
        // Lazily, since making the handle would also drop it.
        self.counts.pin().then(|| AnyHandle(self))
    }

    /// How many references C has, and how many others there are.
    pub fn reference_counts(&self) -> (u32, u64) {
        let callers = self.counts.callers().1;
        let strong = if self.is_permanent() { 0 } else { self.counts.strong() };
        (callers, strong.saturating_sub(u64::from(callers > 0)))
    }

    /// Whether the occupant lives until exit.
    pub fn is_permanent(&self) -> bool {
        self.counts.is_permanent()
    }

    /// Whether the occupant's last reference has gone.
    pub fn is_released(&self) -> bool {
        self.counts.strong() == 0
    }

    /// Whether the occupant is a caller's and not gone yet. A permanent one is gone once its callers are.
    pub fn counts_as_live(&self) -> bool {
        let standing = self.standing.load(Relaxed);
        let only_lingers = standing & LINGERS != 0 && self.counts.strong() <= 1;
        standing & COUNTED != 0 && !only_lingers && (!self.is_permanent() || self.counts.callers().1 > 0)
    }

    pub fn set_lingers(&self, lingers: bool) {
        self.set_standing(LINGERS, lingers);
    }

    /// Describes the occupant, if it lies in the release queue.
    pub fn glance_at_parked(&self) -> Option<Glance> {
        let parked = lock_unless_stuck(|| self.parked.try_lock())?;
        // SAFETY: a parked resource is not touched until `unpark` gets this lock.
        parked.then(|| Glance::of(unsafe { self.resource() }))
    }
}

/// A resource whose last reference has gone. Dropping this leaks it.
pub(crate) struct Retired(&'static Slot);

impl Retired {
    pub fn slot(&self) -> &'static Slot {
        self.0
    }

    #[inline]
    pub fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        // SAFETY: the class is the slot's own, and `self` has the slot to itself.
        unsafe { (self.0.occupant().retire)(self.0, site) }
    }

    /// Drops the resource, and with it its references to others, and gives up the slot.
    #[inline]
    pub fn vacate(self, local: &Local) {
        // SAFETY: as in `retire`, and `self` is consumed.
        unsafe { (self.0.occupant().drop)(self.0) };
        self.0.give_up(local);
    }

    /// Brings the resource back to life, with one reference.
    pub fn revive(self) -> AnyHandle {
        self.0.counts.occupy();
        AnyHandle(self.0)
    }

    pub fn park(self) -> Parked {
        *self.0.parked.lock() = true;
        Parked(self.0)
    }
}

/// A retired resource that diagnostics may look at while it waits.
pub(crate) struct Parked(&'static Slot);

impl Parked {
    pub fn slot(&self) -> &'static Slot {
        self.0
    }

    pub fn unpark(self) -> Retired {
        *self.0.parked.lock() = false;
        Retired(self.0)
    }
}
