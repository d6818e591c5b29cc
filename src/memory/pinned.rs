//! Pinned host memory for reuse. To free it stalls the whole context, so that is left to calls that may wait anyway.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use crate::core::context::ContextHandle;
use crate::core::teardown::{Cost, Teardown};
use crate::core::uses::UNORDERED;
use crate::memory::buffer::Backing;
use crate::memory::heap::{Extents, Segments, untinted};
use crate::runtime::gate::STALLS;
use crate::runtime::release::{Site, Wait, errand, hurry};
use crate::runtime::scope::relaxed;
use crate::runtime::table::Description;
use crate::runtime::{lock, settings};
use crate::{Result, driver};

/// Smaller requests share segments of this size.
const SMALLEST_SEGMENT: u64 = 64 << 10;
/// An allocation that finds no fit among this many unused bytes frees them.
const MOST_UNUSED: u64 = 256 << 20;

/// That of one primary context. Any other context would be held up by its idle memory, so it has none.
pub(crate) struct PinnedHeap {
    context: ContextHandle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    segments: Segments,
    /// No work is pending on these.
    idle: Extents,
}

static HEAPS: Mutex<Vec<Arc<PinnedHeap>>> = Mutex::new(Vec::new());

impl PinnedHeap {
    /// `context` has been checked.
    pub fn of(context: &ContextHandle) -> Result<Option<Arc<PinnedHeap>>> {
        if !settings::reuses() || !context.as_ref().is_permanent() {
            return Ok(None);
        }
        let mut heaps = lock(&HEAPS);
        if let Some(known) = heaps.iter().find(|heap| heap.context == *context) {
            return Ok(Some(known.clone()));
        }
        // One for the same device has died in a reset, with its memory.
        heaps.retain(|heap| heap.context.device() != context.device());
        heaps.push(Arc::new(PinnedHeap { context: context.clone(), state: Mutex::default() }));
        Ok(heaps.last().cloned())
    }

    /// For a call that may wait, and so can keep the unused memory in bounds.
    pub fn allocate(self: &Arc<Self>, size: u64) -> Result<Piece> {
        if let Some(piece) = self.reuse(size) {
            return Ok(piece);
        }
        if lock(&self.state).idle.bytes() > MOST_UNUSED {
            let _stall = STALLS.close();
            self.context.within(|| relaxed(|| self.free_unused()))?;
        }
        self.grow(size, size)
    }

    /// For a call that must not stall. It frees nothing, so it rounds segments up for later requests to fit.
    pub fn allocate_promptly(self: &Arc<Self>, size: u64) -> Result<Piece> {
        self.reuse(size).map_or_else(|| self.grow(size, size.next_power_of_two()), Ok)
    }

    fn reuse(self: &Arc<Self>, size: u64) -> Option<Piece> {
        let take =
            || lock(&self.state).idle.take(size, size).map(|range| Piece { heap: self.clone(), range });
        take().or_else(|| hurry(Some(UNORDERED)).then(take)?)
    }

    fn grow(self: &Arc<Self>, size: u64, segment_size: u64) -> Result<Piece> {
        let (whole, mut pointer) = (segment_size.max(SMALLEST_SEGMENT), null_mut());
        self.context.within(|| {
            relaxed(|| {
                driver::cuMemAllocHost(&mut pointer, whole as usize)?;
                let mut state = lock(&self.state);
                let segment = state.segments.add(pointer as u64, whole);
                state.idle.insert(segment.start + size..segment.end);
                Ok(Piece { heap: self.clone(), range: segment.start..segment.start + size })
            })
        })
    }

    fn has_unused_segments(&self) -> bool {
        let state = lock(&self.state);
        state.idle.iter().any(|range| state.segments.is_whole(&range))
    }

    /// The caller is in the context and in relaxed mode, and has closed `STALLS`.
    fn free_unused(&self) -> Result<()> {
        let whole = {
            let State { segments, idle } = &mut *lock(&self.state);
            segments.take_whole(idle)
        };
        // SAFETY: each is a whole allocation of ours, with no work pending.
        let free = |range: Range<u64>| unsafe { driver::cuMemFreeHost(untinted(range.start) as *mut c_void) };
        whole.into_iter().map(free).fold(Ok(()), Result::and)
    }
}

/// Has the background free the segments that no buffer uses. Returns whether there are any.
pub(crate) fn release_unused() -> Result<bool> {
    let heaps: Vec<_> = lock(&HEAPS).iter().filter(|heap| heap.has_unused_segments()).cloned().collect();
    let mut has_any = false;
    for heap in heaps {
        if heap.context.0.was_lost() {
            continue;
        }
        has_any = true;
        errand("to free pinned memory", move |site| {
            Teardown::new(Cost::Waits).inside(&heap.context.0).run(site, || heap.free_unused())
        })?;
    }
    Ok(has_any)
}

/// Part of a segment, which goes back when this is dropped.
pub(crate) struct Piece {
    heap: Arc<PinnedHeap>,
    range: Range<u64>,
}

impl Piece {
    pub fn address(&self) -> u64 {
        untinted(self.range.start)
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        lock(&self.heap.state).idle.insert(self.range.clone());
    }
}

impl Backing for Piece {
    fn free(&mut self, _: u64, _: usize, _: &Site) -> Result<(), Wait> {
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.holds([&self.heap.context]);
    }

    fn check(&self) -> Result<()> {
        self.heap.context.0.check()
    }
}
