//! Finds the handle that already stands for a raw value. Entries hold no reference.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::lock;
use super::table::{Resource, Shared, Slot};
use crate::os::process;
use crate::{Kind, Result};

/// Sorted, so that the resources of one kind and scope are neighbours.
static ENTRIES: Mutex<BTreeMap<(Kind, Key), &'static Slot>> = Mutex::new(BTreeMap::new());

/// Names a resource among those of its kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    /// The id of the context, where the raw value means nothing without it; otherwise 0.
    pub scope: u64,
    pub raw: u64,
}

impl Key {
    pub fn of<R>(raw: *mut R) -> Key {
        Key::within(0, raw)
    }

    /// For a raw value that is a number, such as an address on the device.
    pub fn at(raw: u64) -> Key {
        Key { scope: 0, raw }
    }

    pub fn within<R>(scope: u64, raw: *mut R) -> Key {
        Key { scope, raw: raw as u64 }
    }
}

/// Lives in a resource, and erases its entry before its slot can be reused.
pub(crate) struct Registration {
    key: (Kind, Key),
    slot: &'static Slot,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut entries = lock(&ENTRIES);
        // The driver reuses addresses, so the entry may be a successor's by now.
        if entries.get(&self.key).is_some_and(|slot| std::ptr::eq(*slot, self.slot)) {
            entries.remove(&self.key);
        }
    }
}

/// The live resource under `key`.
pub(crate) fn find<T: Resource>(key: Key) -> Option<Shared<T>> {
    let pinned = lock(&ENTRIES).get(&(T::KIND, key))?.pin()?;
    pinned.downcast().ok()
}

/// The live resources of one kind, in one scope or in all.
pub(crate) fn all<T: Resource>(scope: Option<u64>) -> Vec<Shared<T>> {
    let first = (T::KIND, Key { scope: scope.unwrap_or(0), raw: 0 });
    let last = (T::KIND, Key { scope: scope.unwrap_or(u64::MAX), raw: u64::MAX });
    let pinned: Vec<_> = lock(&ENTRIES).range(first..=last).filter_map(|(_, slot)| slot.pin()).collect();
    pinned.into_iter().filter_map(|handle| handle.downcast().ok()).collect()
}

/// Enters a resource that we made, in place of whatever had its address before. Does nothing the second time.
pub(crate) fn insert<T: Resource>(key: Key, resource: &Shared<T>) {
    if !process::is_forked() {
        enter(&mut lock(&ENTRIES), key, resource);
    }
}

/// The resource under `key` if `is_same` accepts it, else the one from `make`, which must not own anything
/// yet: when two threads race, both get the winner's.
pub(crate) fn find_or_insert<T: Resource>(
    key: Key,
    is_same: impl Fn(&T) -> bool,
    make: impl FnOnce() -> Result<Shared<T>>,
) -> Result<Shared<T>> {
    process::check()?;
    if let Some(known) = find::<T>(key).filter(|known| is_same(known)) {
        return Ok(known);
    }
    let made = make()?;
    let mut entries = lock(&ENTRIES);
    let rival = entries.get(&(T::KIND, key)).and_then(|slot| slot.pin()?.downcast::<T>().ok());
    let lost = rival.as_ref().is_some_and(|rival| is_same(rival));
    if !lost {
        enter(&mut entries, key, &made);
    }
    // Before either handle is dropped, which may need the lock.
    drop(entries);
    Ok(rival.filter(|_| lost).unwrap_or(made))
}

fn enter<T: Resource>(entries: &mut BTreeMap<(Kind, Key), &'static Slot>, key: Key, resource: &Shared<T>) {
    let ownership = resource.ownership().expect("a registered resource has an `Ownership`");
    let (key, slot) = ((T::KIND, key), resource.as_any().slot());
    ownership.registration.get_or_init(|| {
        entries.insert(key, slot);
        Box::new(Registration { key, slot })
    });
}
