//! How much memory a device has, where it is, and how much the library may take.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use crate::core::context::context_on;
use crate::core::device::check_device;
use crate::memory::graph_memory::Scratch;
use crate::memory::heap::Heap;
use crate::memory::ledger;
use crate::runtime::bytes::{self, Tally};
use crate::runtime::diagnostics::notes;
use crate::runtime::release;
use crate::runtime::table;
use crate::{Kind, Result};

/// How many labels an out-of-memory message names.
const LARGEST_HOLDERS: usize = 5;

/// The state of a device's memory, in bytes. Managed memory counts only as live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStatistics {
    /// What the device has left for anyone, by the driver's account.
    pub free: u64,
    /// In buffers that a handle or a graph holds, as their callers sized them.
    pub live: u64,
    /// What the library has taken for its heaps, buffers and physical memory.
    pub reserved: u64,
    /// The part of that which the heaps have, and is in no buffer.
    pub idle: u64,
    /// The part of it that graph memories have.
    pub in_graph_memory: u64,
    /// The most that has been in buffers. If several streams allocate, it may count their peaks as simultaneous.
    pub peak_live: u64,
    /// The most that has been reserved.
    pub peak_reserved: u64,
    /// The most that may be reserved, or `u64::MAX`.
    pub limit: u64,
}

/// The state of the memory of `device`. If the library knows no context of it, this makes the primary one.
pub fn memory_statistics(device: i32) -> Result<MemoryStatistics> {
    check_device(device)?;
    let free = ledger::free_memory(&context_on(device)?.0)?;
    Ok(MemoryStatistics { free, ..own_statistics(device) })
}

/// All but the free memory, which takes the driver.
pub(crate) fn own_statistics(device: i32) -> MemoryStatistics {
    let (ledger, live) = (ledger::of(device), bytes::total(device, Tally::Live));
    MemoryStatistics {
        free: 0,
        live,
        reserved: ledger.reserved(),
        idle: device_heaps(device).map(|heap| heap.census().unused()).sum(),
        in_graph_memory: Scratch::all(device)
            .iter()
            .map(|scratch| scratch.bytes())
            .map(|(shared, own)| shared + own)
            .sum(),
        peak_live: ledger.peak_live().max(live),
        peak_reserved: ledger.peak_reserved(),
        limit: ledger.limit(),
    }
}

fn device_heaps(device: i32) -> impl Iterator<Item = Arc<Heap>> {
    Heap::all(device).into_iter().filter(move |heap| heap.location.device() == device)
}

/// Lowers the peaks of `device` to the present figures.
pub fn reset_memory_peaks(device: i32) -> Result<()> {
    check_device(device)?;
    device_heaps(device).flat_map(|heap| heap.streams()).for_each(|stream| stream.reset_peak());
    ledger::of(device).reset_peaks();
    Ok(())
}

/// Sets the most that the library may reserve on `device`, or with `u64::MAX` removes the limit. At the limit, an
/// allocation behaves as on a full device. Idle memory above it is given back, and live memory stays.
pub fn set_memory_limit(device: i32, bytes: u64) -> Result<()> {
    check_device(device)?;
    let ledger = ledger::of(device);
    ledger.set_limit(bytes);
    for heap in device_heaps(device).filter(|_| ledger.reserved() > bytes) {
        heap.trim(heap.reserved.now().saturating_sub(ledger.reserved().saturating_sub(bytes)))?;
    }
    Ok(())
}

/// The memory of `device` that only queued releases hold, as a stream's hold on a released buffer does: its bytes,
/// and the number of such resources whose size is not known.
pub(super) fn held_by_releases(device: i32) -> (u64, u64) {
    let count = |held_while_waiting: &dyn Fn() -> Vec<&'static table::Slot>| {
        let (mut holds, mut memory) = (Vec::new(), Vec::new());
        for slot in table::slots().filter(|slot| slot.kind().is_some()) {
            let Some(waiting) = slot.glance_at_parked() else { continue };
            holds.extend(waiting.holds);
            // A buffer's own bytes count as awaiting release, but it may be a view or a loan of another.
            memory.push(waiting.memory.filter(|_| slot.kind() != Some(Kind::DEVICE_PTR)));
        }
        holds.extend(held_while_waiting());
        let held = table::only_held(holds);
        memory.extend(held.iter().map(|(_, held)| held.memory));
        let bytes = memory.into_iter().flatten().filter(|(at, _)| *at == device).map(|(_, bytes)| bytes);
        let unmeasured = held.iter().filter_map(|(_, held)| held.unmeasured);
        (bytes.sum(), unmeasured.filter(|place| place.may_be_on(device)).count() as u64)
    };
    release::with_jobs_parked(count)
}

/// The figures of `device`, or with -1 of the host, and its largest labelled holders, for a message.
pub(super) fn summary(device: i32, free: Option<u64>) -> String {
    let mut figures = vec![("free", free), ("live", Some(bytes::total(device, Tally::Live)))];
    if device >= 0 {
        let own = own_statistics(device);
        let limit = Some(own.limit).filter(|limit| *limit != u64::MAX);
        figures.extend([
            ("reserved", Some(own.reserved)),
            ("idle", Some(own.idle)),
            ("in graph memory", Some(own.in_graph_memory).filter(|bytes| *bytes > 0)),
            ("the limit", limit),
        ]);
    }
    let figures = figures.into_iter().filter_map(|(name, bytes)| Some(format!("{name} {}", amount(bytes?))));
    let mut text = figures.collect::<Vec<_>>().join(", ");
    for (rank, (label, bytes)) in labelled_holders(device).into_iter().take(LARGEST_HOLDERS).enumerate() {
        let lead = if rank == 0 { "; the largest holders are" } else { "," };
        // Writing to a string cannot fail.
        let _ = write!(text, "{lead} {label:?} with {}", amount(bytes));
    }
    text
}

/// The bytes under each label, the most first. A buffer with no label goes by that of its stream or its pool.
fn labelled_holders(device: i32) -> Vec<(String, u64)> {
    let mut totals = BTreeMap::<String, u64>::new();
    for look in table::looks() {
        let glance = look.glance();
        let Some((_, bytes)) = glance.memory.filter(|(at, _)| *at == device) else { continue };
        let mut labels = std::iter::once(look.slot()).chain(glance.holds).map(notes::label);
        if let Some(label) = labels.find(|label| !label.is_empty()) {
            *totals.entry(label).or_default() += bytes;
        }
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    totals
}

/// A number of bytes, for people.
pub(crate) fn amount(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}
