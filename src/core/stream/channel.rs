//! Channels: the driver's own streams. A `Stream` is one channel, except the per-thread stream, which is one for
//! each thread.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::Stream;
use crate::core::timeline::Timeline;
use crate::runtime::release::{Site, Wait};
use crate::runtime::{Lock, lock};
use crate::{AnyHandle, Result};

#[derive(Default)]
pub(crate) struct Channel {
    pub timeline: Arc<Timeline>,
    pub tenant: OnceLock<Box<dyn Tenant>>,
    /// What its captures allocate from.
    pub graph_memory: Lock<Option<AnyHandle>>,
    /// How many capture guards have replaced that, and what it was before them.
    pub memory_loans: Mutex<Option<(usize, Option<AnyHandle>)>>,
    turn: Mutex<()>,
}

impl Channel {
    /// The driver can lose a stream's wait for an event if another thread launches a graph on that stream at the same
    /// moment (`race_lost_wait` in the probe). So those two take turns, and so does all the work of a capture.
    pub fn take_turn(&self) -> MutexGuard<'_, ()> {
        lock(&self.turn)
    }
}

/// What a higher layer keeps for each channel. It is dropped without `leave` when a thread ends, and during exit.
pub(crate) trait Tenant: Any + Send + Sync {
    /// Called at the stream's last release, when it is not capturing, and again after an error.
    fn leave(&self, stream: &Stream, site: &Site) -> Result<(), Wait>;
}

pub(crate) enum ChannelRef<'a> {
    Only(&'a Channel),
    OfThisThread(Rc<Channel>),
}

impl ChannelRef<'_> {
    /// Whether it is that of a thread that is ending, and goes with this reference.
    pub fn is_passing(&self) -> bool {
        matches!(self, ChannelRef::OfThisThread(channel) if Rc::strong_count(channel) == 1)
    }
}

impl Deref for ChannelRef<'_> {
    type Target = Channel;

    #[inline(always)]
    fn deref(&self) -> &Channel {
        match self {
            ChannelRef::Only(channel) => channel,
            ChannelRef::OfThisThread(channel) => channel,
        }
    }
}

thread_local! {
    /// By the id of the context.
    static PER_THREAD: RefCell<Vec<(u64, Rc<Channel>)>> = const { RefCell::new(Vec::new()) };
    /// Whether that has been touched. The first touch registers its destructor, under the dynamic loader's lock.
    static HAS_CHANNELS: Cell<bool> = const { Cell::new(false) };
}

impl Stream {
    /// The channel that this thread's work on it goes to.
    #[inline(always)]
    pub fn channel(&self) -> ChannelRef<'_> {
        match self.is_per_thread() {
            false => ChannelRef::Only(&self.channel),
            true => ChannelRef::OfThisThread(of_this_thread(self.context().0.id)),
        }
    }

    /// Whether this thread's channel has a tenant, which it gets at its first allocation.
    #[inline]
    pub(super) fn has_allocated_here(&self) -> bool {
        (!self.is_per_thread() || HAS_CHANNELS.get()) && self.channel().tenant.get().is_some()
    }
}

fn of_this_thread(context: u64) -> Rc<Channel> {
    HAS_CHANNELS.set(true);
    let find = |channels: &RefCell<Vec<(u64, Rc<Channel>)>>| {
        let mut channels = channels.borrow_mut();
        let index = channels.iter().position(|(id, _)| *id == context).unwrap_or_else(|| {
            channels.push((context, Rc::default()));
            channels.len() - 1
        });
        channels[index].1.clone()
    };
    // A thread that is ending gets a new one each time, which knows of no order.
    PER_THREAD.try_with(find).unwrap_or_default()
}
