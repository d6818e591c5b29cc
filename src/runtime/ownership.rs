//! What "created", "borrowed" and "adopted" mean, for every family.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Lock;
use super::registry::Registration;
use super::table::{AnyHandle, Description};

const OWNED: u8 = 1;
const KEPT: u8 = 2;

/// Whether a resource is ours to destroy, and what keeps it valid if it is not. The default is borrowed.
#[derive(Default)]
pub(crate) struct Ownership {
    flags: AtomicU8,
    pub(super) registration: OnceLock<Box<Registration>>,
    // Boxed, because most resources keep nothing, and even an empty set is slow to drop.
    #[allow(clippy::box_collection)]
    kept: Lock<Option<Box<BTreeSet<AnyHandle>>>>,
}

impl Ownership {
    pub fn owned() -> Ownership {
        Ownership { flags: AtomicU8::new(OWNED), ..Ownership::default() }
    }

    pub fn adopt(&self) {
        self.flags.fetch_or(OWNED, Release);
    }

    pub fn is_owned(&self) -> bool {
        self.flags.load(Acquire) & OWNED != 0
    }

    /// Whether the raw value stays valid for as long as our resource lives, whatever its callers do.
    #[inline]
    pub fn is_assured(&self) -> bool {
        self.flags.load(Acquire) != 0
    }

    /// Whether a caller can know the raw value, and so may have used it without us.
    pub fn is_registered(&self) -> bool {
        self.registration.get().is_some()
    }

    /// Holds `handle` until the resource is gone.
    pub fn keep(&self, handle: AnyHandle) {
        let duplicate = self.kept.lock().get_or_insert_default().replace(handle);
        self.flags.fetch_or(KEPT, Release);
        drop(duplicate);
    }

    pub fn kept(&self) -> Vec<AnyHandle> {
        self.kept.lock().iter().flat_map(|kept| kept.iter()).cloned().collect()
    }

    pub(super) fn describe(&self, description: &mut Description) {
        description.holds(self.kept.lock().iter().flat_map(|kept| kept.iter()));
    }

    /// Lets go of everything kept.
    pub fn clear(&self) {
        let kept = std::mem::take(&mut *self.kept.lock());
        drop(kept);
    }
}

impl AnyHandle {
    /// Adds a borrower's keep-alive. A permanent resource needs none, and would never let it go.
    pub(crate) fn keep_alive(&self, keep_alive: Option<&AnyHandle>) {
        if !self.is_permanent() {
            self.keep_alive_for_callers(keep_alive);
        }
    }

    /// The same, for a handle about to be given to C: a permanent resource lets go when its callers do.
    pub(crate) fn keep_alive_for_callers(&self, keep_alive: Option<&AnyHandle>) {
        if let (Some(keep_alive), Some(ownership)) = (keep_alive, self.resource().ownership()) {
            // What holds this resource cannot also be held by it, or neither would ever go.
            if !keep_alive.leads_to(self) {
                ownership.keep(keep_alive.clone());
            }
        }
    }

    /// Whether this is `target`, or holds it however indirectly. It waits for graphs that are in use.
    pub(crate) fn leads_to(&self, target: &AnyHandle) -> bool {
        if target.is_unique() {
            return self == target;
        }
        let (mut seen, mut next) = (BTreeSet::new(), vec![self.clone()]);
        while let Some(handle) = next.pop() {
            if handle == *target {
                return true;
            }
            if seen.insert(handle.clone()) {
                super::wait_until(|| {
                    let description = handle.describe();
                    next.extend(description.holds);
                    !description.is_partial
                });
            }
        }
        false
    }
}
