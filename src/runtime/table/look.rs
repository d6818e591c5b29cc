//! Looking at resources that are other threads' to release.
//!
//! A reference would make the owner's release not the last, so that it took effect later and elsewhere. A buffer that
//! is released in a capture would then miss its graph. A look takes no reference: the last release waits for it.

use std::collections::BTreeSet;

use super::{Glance, Resource, Slot, slots};
use crate::os::process;
use crate::runtime::wait_until;

/// Keeps a resource in its slot. A release may be waiting, so during one, neither call the driver nor drop a handle.
pub(crate) struct Look(&'static Slot);

/// A look at each resource that has a reference, in turn.
pub(crate) fn looks() -> impl Iterator<Item = Look> {
    slots().filter_map(Slot::look)
}

impl Look {
    pub fn slot(&self) -> &'static Slot {
        self.0
    }

    pub fn downcast_ref<T: Resource>(&self) -> Option<&T> {
        // SAFETY: a kind has one type, and the release does not begin until the look ends.
        (self.0.kind() == Some(T::KIND)).then(|| unsafe { &*self.0.get::<T>() })
    }

    pub fn glance(&self) -> Glance {
        // SAFETY: the release does not begin until the look ends.
        Glance::of(unsafe { self.0.resource() })
    }
}

impl Drop for Look {
    fn drop(&mut self) {
        self.0.counts.end_look();
    }
}

impl Slot {
    /// `None` unless the occupant has a reference.
    pub fn look(&'static self) -> Option<Look> {
        // Lazily, since making the look would also end it.
        self.counts.begin_look().then(|| Look(self))
    }

    /// Whether the occupant holds `target`, however indirectly. It waits for graphs that are in use.
    /// Unlike `leads_to`, it can be wrong about what other threads change meanwhile.
    pub fn is_seen_to_hold(&'static self, target: &Slot) -> bool {
        let (mut seen, mut next) = (BTreeSet::new(), vec![self]);
        while let Some(slot) = next.pop() {
            if slot.index == target.index {
                return true;
            }
            if seen.insert(slot.index) {
                wait_until(|| {
                    let Some(glance) = slot.look().map(|look| look.glance()) else { return true };
                    next.extend(glance.holds);
                    !glance.is_partial
                });
            }
        }
        false
    }

    /// Waits for the looks that began before the last reference went, and says whether they have ended. During exit
    /// or after a fork, their threads may never go on.
    #[cold]
    pub(super) fn outlast_looks(&self) -> bool {
        wait_until(|| !self.counts.is_looked_at() || !process::is_running());
        !self.counts.is_looked_at()
    }
}
