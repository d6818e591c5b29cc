//! Timelines: which queued work is ordered before what. They know numbers only.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use smallvec::SmallVec;

use crate::runtime::Lock;

/// A timeline remembers this many others that it has waited for. Forgetting one only delays a reuse.
const REMEMBERED: usize = 64;

/// The work that one stream had queued at some moment.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) struct Position {
    pub timeline: u64,
    pub number: u64,
}

/// The positions that an event comes after.
#[derive(Clone)]
pub(crate) struct Past(Arc<SmallVec<[Position; 4]>>);

impl Past {
    /// Whether both are of the same record.
    pub fn is(&self, other: &Past) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The order of one stream's work. A per-thread stream has one for each thread.
pub(crate) struct Timeline {
    /// Never 0, and never given to another.
    pub id: u64,
    /// The number of its last position.
    latest: AtomicU64,
    /// The latest position of each other timeline that it has waited for, the newest wait last.
    waited_for: Lock<SmallVec<[Position; 4]>>,
}

impl Default for Timeline {
    fn default() -> Timeline {
        static IDS: AtomicU64 = AtomicU64::new(1);
        Timeline { id: IDS.fetch_add(1, Relaxed), latest: AtomicU64::new(0), waited_for: Lock::default() }
    }
}

impl Timeline {
    /// Numbers the work queued so far. Since that comes after the work, an event that is recorded after a number
    /// was given out covers all lower numbers, whichever threads share the stream.
    pub fn advance(&self) -> Position {
        Position { timeline: self.id, number: self.latest.fetch_add(1, AcqRel) + 1 }
    }

    /// What an event that is recorded from now on comes after, if anything.
    pub fn past(&self) -> Option<Past> {
        let (number, mut positions) = (self.latest.load(Acquire), self.waited_for.lock().clone());
        positions.extend((number > 0).then_some(Position { timeline: self.id, number }));
        (!positions.is_empty()).then(|| Past(Arc::new(positions)))
    }

    /// Notes that the stream has been made to wait for an event with this past.
    pub fn join(&self, past: &Past) {
        let mut waited_for = self.waited_for.lock();
        for &(mut position) in past.0.iter().filter(|position| position.timeline != self.id) {
            match waited_for.iter().position(|known| known.timeline == position.timeline) {
                Some(index) => position.number = position.number.max(waited_for.remove(index).number),
                None if waited_for.len() == REMEMBERED => _ = waited_for.remove(0),
                None => {}
            }
            waited_for.push(position);
        }
    }

    /// Whether work that is queued on the stream from now on comes after `position`.
    pub fn follows(&self, position: Position) -> bool {
        let covers =
            |known: &Position| known.timeline == position.timeline && known.number >= position.number;
        position.timeline == self.id || self.waited_for.lock().iter().any(covers)
    }
}
