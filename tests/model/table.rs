//! A slot whose payload loom watches: a use that is not ordered before its destruction fails the model.

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;

use crate::counts::{Counts, Dropped, Refusal};

#[derive(Default)]
struct Slot {
    counts: Counts,
    payload: UnsafeCell<Option<u32>>,
    destructions: UnsafeCell<u32>,
}

// SAFETY: that the counts make this sound is what the models check.
unsafe impl Sync for Slot {}

impl Slot {
    /// A slot with one caller, and that caller's generation.
    fn published(value: u32) -> (Arc<Slot>, u32) {
        let slot = Arc::new(Slot::default());
        let generation = slot.create(value);
        (slot, generation)
    }

    fn fill(&self, value: u32) {
        // SAFETY: loom checks the access.
        self.payload.with_mut(|payload| unsafe { *payload = Some(value) });
        self.counts.occupy();
    }

    fn create(&self, value: u32) -> u32 {
        self.fill(value);
        self.counts.publish_new()
    }

    fn read(&self) -> u32 {
        // SAFETY: loom checks the access.
        self.payload.with(|payload| unsafe { *payload }).expect("used after its destruction")
    }

    /// Whether that destroyed it.
    fn drop_strong(&self) -> bool {
        let dropped = self.counts.drop_strong();
        while dropped == Dropped::LastDuringLook && self.counts.is_looked_at() {
            thread::yield_now();
        }
        let last = dropped != Dropped::OneOfSeveral;
        if last {
            // SAFETY: loom checks the accesses.
            self.payload.with_mut(|payload| unsafe { (*payload).take() }).expect("destroyed twice");
            // SAFETY: as above.
            self.destructions.with_mut(|count| unsafe { *count += 1 });
        }
        last
    }

    fn release(&self, generation: u32) -> Result<bool, Refusal> {
        Ok(self.counts.release(generation)? && self.drop_strong())
    }

    /// What a call does with a handle argument.
    fn call(&self, generation: u32) -> Option<u32> {
        if !self.counts.is_held(generation) || !self.counts.pin() {
            return None;
        }
        let value = self.counts.is_held(generation).then(|| self.read());
        self.drop_strong();
        value
    }

    fn look(&self) -> Option<u32> {
        let value = self.counts.begin_look().then(|| self.read());
        value.inspect(|_| self.counts.end_look())
    }

    fn destructions(&self) -> u32 {
        // SAFETY: loom checks the access.
        self.destructions.with(|count| unsafe { *count })
    }
}

fn spawn<T: Send + 'static>(
    slot: &Arc<Slot>,
    body: impl FnOnce(&Slot) -> T + Send + 'static,
) -> thread::JoinHandle<T> {
    let slot = slot.clone();
    thread::spawn(move || body(&slot))
}

#[test]
fn a_call_that_races_the_last_release_gets_a_live_resource_or_nothing() {
    loom::model(|| {
        let (slot, generation) = Slot::published(1);
        let caller = spawn(&slot, move |slot| slot.call(generation));
        slot.release(generation).unwrap();
        assert!(matches!(caller.join().unwrap(), None | Some(1)));
        assert_eq!(slot.destructions(), 1);
    });
}

#[test]
fn a_release_that_is_tried_and_undone_is_alone_meanwhile_and_loses_no_reference() {
    loom::model(|| {
        let slot = Arc::new(Slot::default());
        slot.fill(1);
        let finder = spawn(&slot, |slot| slot.counts.pin().then(|| (slot.read(), slot.drop_strong())));
        if slot.counts.drop_if_last() {
            slot.fill(2);
        }
        assert_eq!(slot.destructions(), 0);
        slot.drop_strong();
        finder.join().unwrap();
        assert_eq!(slot.destructions(), 1);
    });
}

#[test]
fn looks_see_a_live_resource_or_nothing_and_leave_the_release_to_its_owner() {
    loom::model(|| {
        let (slot, generation) = Slot::published(1);
        let lookers = [(); 2].map(|()| spawn(&slot, Slot::look));
        assert_eq!((slot.release(generation), slot.destructions()), (Ok(true), 1));
        assert!(lookers.into_iter().all(|looker| matches!(looker.join().unwrap(), None | Some(1))));
    });
}

#[test]
fn a_look_cannot_bring_back_a_resource_whose_last_reference_has_gone() {
    loom::model(|| {
        let (slot, generation) = Slot::published(1);
        let finder = spawn(&slot, |slot| {
            let is_found = slot.counts.begin_look() && (slot.counts.pin(), slot.counts.end_look()).0;
            is_found.then(|| (slot.read(), slot.drop_strong()))
        });
        slot.release(generation).unwrap();
        finder.join().unwrap();
        assert_eq!(slot.destructions(), 1);
    });
}

#[test]
fn a_release_that_is_tried_and_undone_is_not_looked_at_meanwhile() {
    loom::model(|| {
        let slot = Arc::new(Slot::default());
        slot.fill(1);
        let looker = spawn(&slot, Slot::look);
        if slot.counts.drop_if_last() {
            slot.fill(2);
        }
        assert!(slot.drop_strong());
        looker.join().unwrap();
        assert!(!slot.counts.is_looked_at());
    });
}

#[test]
fn a_stale_value_never_reaches_the_next_occupant() {
    loom::model(|| {
        let (slot, generation) = Slot::published(1);
        let caller = spawn(&slot, move |slot| slot.call(generation));
        let reused = slot.release(generation).unwrap();
        if reused {
            let next = slot.create(2);
            slot.release(next).unwrap();
        }
        assert_ne!(caller.join().unwrap(), Some(2));
        assert_eq!(slot.destructions(), 1 + u32::from(reused));
    });
}

#[test]
fn of_two_releases_of_one_reference_one_is_refused_and_dependents_keep_theirs() {
    loom::model(|| {
        let (slot, generation) = Slot::published(1);
        slot.counts.clone_strong();
        let other = spawn(&slot, move |slot| slot.release(generation));
        let outcomes = [slot.release(generation), other.join().unwrap()];
        assert!(outcomes.contains(&Ok(false)) && outcomes.contains(&Err(Refusal::Stale)));
        assert_eq!(slot.read(), 1);
        assert!(slot.drop_strong());
    });
}

#[test]
fn a_retain_that_races_the_last_release_keeps_the_resource_or_is_refused() {
    loom::model(|| {
        let (slot, generation) = Slot::published(1);
        let retainer = spawn(&slot, move |slot| {
            if slot.counts.retain(generation).is_ok() {
                assert_eq!(slot.call(generation), Some(1));
                slot.release(generation).unwrap();
            }
        });
        slot.release(generation).unwrap();
        retainer.join().unwrap();
        assert_eq!(slot.destructions(), 1);
    });
}

#[test]
fn a_resource_handed_out_again_during_its_last_release_is_usable() {
    loom::model(|| {
        let (slot, generation) = Slot::published(1);
        // As the registry does for a borrow.
        let borrower = spawn(&slot, |slot| {
            if slot.counts.pin() {
                let (generation, taken) = slot.counts.publish().unwrap();
                if !taken {
                    slot.drop_strong();
                }
                assert_eq!(slot.call(generation), Some(1));
                slot.release(generation).unwrap();
            }
        });
        slot.release(generation).unwrap();
        borrower.join().unwrap();
        assert_eq!(slot.destructions(), 1);
    });
}

#[test]
fn a_resource_made_permanent_while_others_count_is_never_destroyed() {
    loom::model(|| {
        let (slot, generation) = Slot::published(1);
        slot.counts.clone_strong();
        let other = spawn(&slot, move |slot| (slot.call(generation), slot.release(generation)));
        slot.counts.make_permanent();
        assert!(!slot.drop_strong());
        assert_eq!(other.join().unwrap(), (Some(1), Ok(false)));
        assert!(slot.counts.is_permanent());
    });
}
