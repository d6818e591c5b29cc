//! Device memory whose size only the driver knows, such as an array's. Its frees are counted in place of its bytes, so
//! that a call which runs out can wait for them.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::bytes::MAX_DEVICES;
use super::release::Wait;

static ENDED_FREES: AtomicU64 = AtomicU64::new(0);

/// Where a resource has such memory.
#[derive(Clone, Copy)]
pub(crate) enum Unmeasured {
    On(i32),
    OnAnyDevice,
}

impl Unmeasured {
    pub fn may_be_on(self, device: i32) -> bool {
        match self {
            Unmeasured::On(own) => own == device,
            Unmeasured::OnAnyDevice => device >= 0,
        }
    }

    fn pending_frees(self) -> &'static AtomicU64 {
        static ON: [AtomicU64; MAX_DEVICES] = [const { AtomicU64::new(0) }; MAX_DEVICES];
        static ON_ANY_DEVICE: AtomicU64 = AtomicU64::new(0);
        match self {
            Unmeasured::On(device) => &ON[device as usize],
            Unmeasured::OnAnyDevice => &ON_ANY_DEVICE,
        }
    }
}

/// A resource's field that counts its free as pending, from a try at its release until it is dropped.
#[derive(Default)]
pub(crate) struct UnmeasuredFree(Option<Unmeasured>);

impl UnmeasuredFree {
    pub fn begin(&mut self, memory: Option<Unmeasured>) {
        if let (None, Some(place)) = (self.0, memory) {
            place.pending_frees().fetch_add(1, SeqCst);
            self.0 = memory;
        }
    }

    /// A try that fails may be the last, and no call should wait for a resource that is leaked.
    pub fn end_if_failed(&mut self, wait: &Wait) {
        if matches!(wait, Wait::Failed(_)) {
            *self = UnmeasuredFree(None);
        }
    }

    /// How many may give back memory of `device`. For the host, -1, that is 0.
    pub fn count_on(device: i32) -> u64 {
        let count = |place: Unmeasured| place.pending_frees().load(SeqCst);
        if device < 0 { 0 } else { count(Unmeasured::On(device)) + count(Unmeasured::OnAnyDevice) }
    }

    /// How many have ended so far, on any device.
    pub fn ended() -> u64 {
        ENDED_FREES.load(SeqCst)
    }
}

impl Drop for UnmeasuredFree {
    fn drop(&mut self) {
        if let Some(place) = self.0 {
            ENDED_FREES.fetch_add(1, SeqCst);
            place.pending_frees().fetch_sub(1, SeqCst);
        }
    }
}
