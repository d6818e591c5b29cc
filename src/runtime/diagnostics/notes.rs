//! Labels and creation sites. They lie beside the table, so that a handle without them pays nothing.

use std::backtrace::Backtrace;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::Result;
use crate::os::process;
use crate::runtime::table::{AnyHandle, Slot};
use crate::runtime::{lock, try_at_exit, try_lock};

static NOTES: Mutex<BTreeMap<u32, Note>> = Mutex::new(BTreeMap::new());
static RECORD_CREATION_SITES: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Default)]
pub(super) struct Note {
    pub label: String,
    pub created_at: Option<Arc<Backtrace>>,
}

pub(super) fn record_creation_sites() {
    RECORD_CREATION_SITES.store(true, Relaxed);
}

#[inline]
pub(super) fn records_creation_sites() -> bool {
    RECORD_CREATION_SITES.load(Relaxed)
}

#[inline]
pub(crate) fn created(slot: &Slot) {
    #[cold]
    fn record(slot: &Slot) {
        // Under our lock, so that `can_be_read_at_exit` also answers for the one that backtraces share.
        edit(slot, |note| note.created_at = Some(Arc::new(Backtrace::force_capture())));
    }
    if records_creation_sites() {
        record(slot);
    }
}

#[cold]
pub(crate) fn forget(slot: &Slot) {
    slot.set_noted(false);
    lock(&NOTES).remove(&slot.index());
}

pub(super) fn can_be_read_at_exit() -> bool {
    try_at_exit(|| try_lock(&NOTES)).is_some()
}

pub(super) fn get(slot: &Slot) -> Note {
    lock(&NOTES).get(&slot.index()).cloned().unwrap_or_default()
}

fn edit(slot: &Slot, change: impl FnOnce(&mut Note)) {
    change(lock(&NOTES).entry(slot.index()).or_default());
    slot.set_noted(true);
}

/// Empty if it has none.
pub(crate) fn label(slot: &Slot) -> String {
    if slot.is_noted() { get(slot).label } else { String::new() }
}

/// How messages and reports refer to the resource in `slot`.
pub(crate) fn name(slot: &Slot) -> String {
    let kind = slot.kind().map_or_else(|| "handle".into(), |kind| kind.to_string());
    match get(slot).label {
        label if label.is_empty() => format!("{kind} #{}", slot.index()),
        label => format!("{kind} #{} {label:?}", slot.index()),
    }
}

impl AnyHandle {
    /// Names the resource in reports and log messages. An empty label removes it.
    pub fn set_label(&self, label: &str) -> Result<()> {
        process::check()?;
        edit(self.slot(), |note| label.clone_into(&mut note.label));
        Ok(())
    }

    /// The resource's label, which is empty if it has none.
    pub fn label(&self) -> Result<String> {
        process::check()?;
        Ok(label(self.slot()))
    }
}
