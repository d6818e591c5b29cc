//! A context's released events, kept for reuse: creating one takes a process-wide lock in the driver.

use std::sync::OnceLock;

use crossbeam_utils::CachePadded;

use super::{EventFlags, Recorded, State, destroy};
use crate::Result;
use crate::core::context::Context;
use crate::runtime::release::{Site, Wait};
use crate::runtime::thread::{self, Local, SHARDS};
use crate::runtime::{Lock, settings};

/// For each shard and set of flags.
const LIMIT: usize = 512;

/// By flags. Interprocess events, whose flag is the next bit, are not reused.
type Shard = CachePadded<Lock<[Vec<State>; 4]>>;

#[derive(Default)]
pub(crate) struct SpareEvents(OnceLock<Box<[Shard; SHARDS]>>);

impl SpareEvents {
    #[inline(always)]
    pub(super) fn take(&self, flags: EventFlags) -> Option<State> {
        let (shards, class) = (self.0.get()?, flags.bits() as usize);
        let mine = &shards[thread::local().shard];
        let spare = mine.lock().get_mut(class)?.pop();
        spare.or_else(|| take_from_others(&shards[..], mine, class))
    }

    /// Whether this thread could take one now.
    pub fn has(&self, flags: EventFlags) -> bool {
        let has_any = |shard: &Shard| {
            shard.try_lock().is_some_and(|classes| !classes[flags.bits() as usize].is_empty())
        };
        self.0
            .get()
            .is_some_and(|shards| has_any(&shards[thread::local().shard]) || shards.iter().any(has_any))
    }

    /// Whether the event was taken.
    #[inline(always)]
    pub(super) fn put(&self, flags: EventFlags, mut state: State, local: &Local) -> bool {
        if !settings::reuses() {
            return false;
        }
        if state.recorded != Recorded::Never {
            state.recorded = Recorded::ByPreviousUser;
        }
        let mut shard = self.0.get_or_init(Box::default)[local.shard].lock();
        let spares = shard.get_mut(flags.bits() as usize).filter(|spares| spares.len() < LIMIT);
        spares.map(|spares| spares.push(state)).is_some()
    }

    /// Destroys them all, for the last release of `context`.
    pub fn destroy(&self, context: &Context, site: &Site) -> Result<(), Wait> {
        for shard in self.0.get().into_iter().flat_map(|shards| shards.iter()) {
            let mut classes = std::mem::take(&mut *shard.lock());
            let outcome = classes.iter_mut().try_for_each(|spares| {
                while let Some(spare) = spares.last() {
                    destroy(spare.raw, context, site)?;
                    spares.pop();
                }
                Ok::<(), Wait>(())
            });
            *shard.lock() = classes;
            outcome?;
        }
        Ok(())
    }
}

/// Events are often made on one thread and released on another, so a thread with none takes another's.
#[cold]
fn take_from_others(shards: &[Shard], mine: &Shard, class: usize) -> Option<State> {
    let take_all =
        |shard: &Shard| Some(std::mem::take(&mut shard.try_lock()?[class])).filter(|all| !all.is_empty());
    let mut taken = shards.iter().find_map(take_all)?;
    let spare = taken.pop();
    mine.lock()[class].append(&mut taken);
    spare
}
