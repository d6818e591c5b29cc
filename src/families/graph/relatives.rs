//! The driver links a graph to its clones and executables, and guards those links with no lock: destroying one
//! while another thread edits or copies a relative crashes it (`race_clone_destroy` and
//! `race_exec_destroy` in the probe). So our calls on relatives take turns. Others do not wait for them, since a
//! full launch queue can block a call in its turn.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};

use crate::runtime::release::{Site, Wait};
use crate::runtime::{lock, try_lock};

/// Graphs and executables that the driver may have linked.
#[derive(Clone)]
pub(super) struct Relatives(Arc<Group>);

struct Group {
    number: u64,
    /// Taken after a graph's or an executable's own lock.
    turn: Mutex<()>,
    /// The older group whose turn has replaced this one's. It is set only in this one's turn.
    joined: OnceLock<Relatives>,
}

impl Relatives {
    pub fn none_yet() -> Relatives {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Relatives::numbered(NEXT.fetch_add(1, Relaxed))
    }

    /// All that other code knows, and so may have linked unseen. It is the oldest, so joining it never waits for it.
    pub fn exposed() -> &'static Relatives {
        static ALL: LazyLock<Relatives> = LazyLock::new(|| Relatives::numbered(0));
        &ALL
    }

    fn numbered(number: u64) -> Relatives {
        Relatives(Arc::new(Group { number, turn: Mutex::new(()), joined: OnceLock::new() }))
    }

    fn oldest(&self) -> &Relatives {
        std::iter::successors(Some(self), |each| each.0.joined.get()).last().unwrap_or(self)
    }

    /// Makes the two take turns from now on. This thread must be in no turn.
    pub fn join(&self, other: &Relatives) {
        loop {
            let mut pair = [self.oldest(), other.oldest()];
            pair.sort_by_key(|each| each.0.number);
            let [older, younger] = pair;
            if older.0.number == younger.0.number {
                return;
            }
            let _turn = lock(&younger.0.turn);
            if younger.0.joined.set(older.clone()).is_ok() {
                return;
            }
        }
    }

    pub fn take_turn(&self) -> MutexGuard<'_, ()> {
        loop {
            let group = &self.oldest().0;
            let turn = lock(&group.turn);
            if group.joined.get().is_none() {
                return turn;
            }
        }
    }

    /// For a release, which waits for its turn only on a thread that is meant for that.
    pub fn turn_to_destroy(&self, site: &Site) -> Result<MutexGuard<'_, ()>, Wait> {
        let group = &self.oldest().0;
        match try_lock(&group.turn).filter(|_| group.joined.get().is_none()) {
            Some(turn) => Ok(turn),
            None => site.permit_slow().map(|()| self.take_turn()),
        }
    }
}
