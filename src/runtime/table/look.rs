//! Looking at resources that are other threads' to release.
//!
//! A reference would make the owner's release not the last, so that it took effect later and elsewhere. A buffer that
//! is released in a capture would then miss its graph. A look takes no reference: the last release waits for it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;

use super::{Glance, Resource, Slot, slots};
use crate::os::process;
use crate::runtime::wait_until;

thread_local! {
    static LOOKS_OF_THIS_THREAD: Cell<u32> = const { Cell::new(0) };
}

/// Counts from before a look begins until after it has ended.
struct Looking(PhantomData<*const ()>);

impl Looking {
    fn new() -> Looking {
        LOOKS_OF_THIS_THREAD.set(LOOKS_OF_THIS_THREAD.get() + 1);
        Looking(PhantomData)
    }
}

impl Drop for Looking {
    fn drop(&mut self) {
        LOOKS_OF_THIS_THREAD.set(LOOKS_OF_THIS_THREAD.get() - 1);
    }
}

/// Keeps a resource in its slot. A release may be waiting, so during one, neither call the driver nor drop a handle.
pub(crate) struct Look(&'static Slot, Looking);

/// A look at each resource that has a reference, in turn.
pub(crate) fn looks() -> impl Iterator<Item = Look> {
    slots().filter_map(Slot::look)
}

/// What nothing keeps alive but one reference for each entry of `holds`, however indirectly.
pub(crate) fn only_held(mut holds: Vec<&'static Slot>) -> Vec<(&'static Slot, Glance)> {
    let (mut times_held, mut found) = (BTreeMap::<u32, u64>::new(), BTreeMap::new());
    while let Some(slot) = holds.pop() {
        let times = times_held.entry(slot.index).or_default();
        *times += 1;
        let Some(look) = slot.look().filter(|_| !found.contains_key(&slot.index)) else { continue };
        if !slot.is_permanent() && matches!(slot.reference_counts(), (0, others) if others <= *times) {
            let glance = look.glance();
            holds.extend(&glance.holds);
            found.insert(slot.index, (slot, glance));
        }
    }
    found.into_values().collect()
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
        let looking = Looking::new();
        // Lazily, since making the look would also end it.
        self.counts.begin_look().then(|| Look(self, looking))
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
    /// or after a fork, their threads may never go on. Nor does this thread's, if a signal handler has called `exit`.
    #[cold]
    pub(super) fn outlast_looks(&self) -> bool {
        let may_wait = || process::is_running() && LOOKS_OF_THIS_THREAD.get() == 0;
        wait_until(|| !self.counts.is_looked_at() || !may_wait());
        !self.counts.is_looked_at()
    }
}

/// No public call keeps a look open, so these are here.
#[cfg(test)]
mod tests {
    use std::sync::mpsc::{RecvTimeoutError, channel};
    use std::time::Duration;

    use crate::runtime::wait_until;
    use crate::{Kind, OwnerHandle};

    #[test]
    fn the_last_release_waits_for_a_look_and_then_happens_on_its_own_thread() {
        let (tell, released_on) = channel();
        let owner = OwnerHandle::new(None, move || tell.send(std::thread::current().id()).unwrap()).unwrap();
        let look = owner.as_ref().slot().look().unwrap();
        let releaser = std::thread::spawn(move || drop(owner));
        wait_until(|| look.slot().is_released());
        assert!(look.slot().pin().is_none() && look.slot().look().is_none());
        assert_eq!(released_on.recv_timeout(Duration::from_millis(50)), Err(RecvTimeoutError::Timeout));
        drop(look);
        assert_eq!(released_on.recv(), Ok(releaser.thread().id()));
    }

    #[test]
    fn a_release_that_interrupts_its_own_threads_look_leaks() {
        let owner = OwnerHandle::new(None, || {}).unwrap();
        let look = owner.as_ref().slot().look().unwrap();
        drop(owner);
        assert_eq!((look.slot().is_released(), look.slot().kind()), (true, Some(Kind::OWNER)));
    }
}
