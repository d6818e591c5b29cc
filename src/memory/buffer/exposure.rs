//! Who has had a buffer's address, which tells whether a capture can use it without our knowledge.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

static IS_EVERY_USE_RECORDED: AtomicBool = AtomicBool::new(false);

/// Promises that this process [records](crate::DevicePtrHandle::record_use) every use of a buffer's address in a
/// capture, even on its deallocation stream. A buffer that is released during a capture then stays with the graph
/// only if the capture has used it. It is for a binding whose collector finalizes buffers at any time.
///
/// It cannot be taken back. Memory that is allocated by address or exchanged through DLPack is not affected.
pub fn promise_every_use_recorded() {
    IS_EVERY_USE_RECORDED.store(true, Relaxed);
}

#[derive(Default)]
pub(super) struct Exposure {
    /// A caller has had it through the handle.
    to_callers: AtomicBool,
    /// Code has had it that cannot record its uses.
    to_anyone: AtomicBool,
}

impl Exposure {
    #[inline(always)]
    pub fn to_anyone() -> Exposure {
        Exposure { to_callers: AtomicBool::new(true), to_anyone: AtomicBool::new(true) }
    }

    #[inline(always)]
    pub fn note_caller(&self) {
        self.to_callers.store(true, Release);
    }

    #[inline(always)]
    pub fn note_anyone(&self) {
        self.to_anyone.store(true, Relaxed);
        self.note_caller();
    }

    pub fn is_known(&self) -> bool {
        self.to_callers.load(Acquire)
    }

    /// Whether the capture of its deallocation stream may use it, and not hold it.
    #[inline(always)]
    pub fn may_be_in_a_graph(&self) -> bool {
        self.to_callers.load(Relaxed)
            && (!IS_EVERY_USE_RECORDED.load(Relaxed) || self.to_anyone.load(Relaxed))
    }
}
