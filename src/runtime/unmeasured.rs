//! Device memory whose size only the driver knows, such as an array's. Its frees are counted in place of its bytes, so
//! that a call which runs out can wait for them.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::bytes::MAX_DEVICES;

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

/// A resource's field that counts its free as pending, from the first try at its release until it is dropped.
#[derive(Default)]
pub(crate) struct PendingFree(Option<Unmeasured>);

impl PendingFree {
    pub fn begin(&mut self, memory: Option<Unmeasured>) {
        if let (None, Some(place)) = (self.0, memory) {
            place.pending_frees().fetch_add(1, SeqCst);
            self.0 = memory;
        }
    }

    /// How many may give back memory of `device`. None does for the host, -1.
    pub fn count_on(device: i32) -> u64 {
        let count = |place: Unmeasured| place.pending_frees().load(SeqCst);
        if device < 0 { 0 } else { count(Unmeasured::On(device)) + count(Unmeasured::OnAnyDevice) }
    }
}

impl Drop for PendingFree {
    fn drop(&mut self) {
        self.0.inspect(|place| _ = place.pending_frees().fetch_sub(1, SeqCst));
    }
}
