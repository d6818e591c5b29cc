//! What we remember of the captures that were begun through us, for when the driver cannot be asked.

use std::sync::{Arc, Mutex};

use super::begin::Target;
use crate::AnyHandle;
use crate::core::context::ContextHandle;
use crate::core::hold::Hold;
use crate::core::stream::Stream;
use crate::core::uses::thread_of;
use crate::driver::CUstream;
use crate::runtime::lock;
use crate::runtime::registry::{self, Key};
use crate::runtime::table::Shared;

/// One of the driver's streams. An unbound stream's handle is made anew for each call, so this names no handle.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Participant {
    pub key: Key,
    pub thread: u64,
}

impl Participant {
    pub fn of(stream: &Stream) -> Participant {
        Participant { key: stream.key(), thread: thread_of(stream) }
    }
}

#[derive(Clone)]
pub(super) struct Open {
    /// `None` until the driver has said, which it never does of a capture that is voided first.
    pub id: Option<u64>,
    pub origin: Participant,
    pub joined: Vec<Participant>,
    /// The only thread that can end it.
    pub thread: Option<u64>,
    /// The graph that it goes into, unless it makes a new one.
    pub target: Option<Target>,
    /// Whether a capture into a graph inside that has failed.
    pub has_lost_a_body: bool,
    /// Held to end it, and to read its nodes, which the end may destroy. Gates are not enough: an end closes none of a
    /// thread's own stream, of one that is just joining, or of one that other code has joined.
    pub nodes: Arc<Mutex<()>>,
}

impl Open {
    fn has(&self, member: Participant) -> bool {
        self.origin == member || self.joined.contains(&member)
    }
}

/// An entry stays behind if other code ends its capture, until its stream captures again or goes.
static OPEN: Mutex<Vec<Open>> = Mutex::new(Vec::new());

fn find(is_it: impl Fn(&Open) -> bool) -> Option<Open> {
    lock(&OPEN).iter().find(|open| is_it(open)).cloned()
}

fn with_id(id: u64) -> Option<Open> {
    find(|open| open.id == Some(id))
}

pub(super) fn nodes_of(id: u64) -> Option<Arc<Mutex<()>>> {
    lock(&OPEN).iter().find(|open| open.id == Some(id)).map(|open| open.nodes.clone())
}

pub(super) fn began_on(stream: &Stream) -> Option<Open> {
    let member = Participant::of(stream);
    find(|open| open.origin == member)
}

pub(super) fn note_begin(open: Open) {
    lock(&OPEN).push(open);
}

pub(super) fn note_id(stream: &Stream, id: u64) {
    let origin = Participant::of(stream);
    lock(&OPEN).iter_mut().filter(|open| open.origin == origin).for_each(|open| open.id = Some(id));
}

pub(super) fn has_one_inside(outer: &Target) -> bool {
    lock(&OPEN).iter().filter_map(|open| open.target.as_ref()).any(|target| target.is_inside(outer))
}

pub(super) fn note_lost_body(body: &Target) {
    for open in &mut *lock(&OPEN) {
        open.has_lost_a_body |= open.target.as_ref().is_some_and(|outer| body.is_inside(outer));
    }
}

/// Notes that the stream is in capture `id`, if that was begun through us.
pub(super) fn note_member(stream: &Stream, id: u64) {
    let member = Participant::of(stream);
    if find(|open| open.id == Some(id) && open.has(member)).is_none() {
        let _stale = forget(stream);
        lock(&OPEN).iter_mut().filter(|open| open.id == Some(id)).for_each(|open| open.joined.push(member));
    }
}

/// Notes that the stream is in no capture. Returns the one that had begun on it.
pub(super) fn forget(stream: &Stream) -> Option<Open> {
    let (member, mut all) = (Participant::of(stream), lock(&OPEN));
    all.iter_mut().for_each(|open| open.joined.retain(|joined| *joined != member));
    let index = all.iter().position(|open| open.origin == member)?;
    Some(all.swap_remove(index))
}

impl Stream {
    /// The hold of the capture that the stream of `thread` is in, if that was begun through us. It needs no driver,
    /// so it serves a release that cannot look now, and would find the capture over by the time it could.
    pub fn hold_of_open_capture(&self, thread: u64) -> Option<Shared<Hold>> {
        let member = self.may_capture().then(|| Participant { key: self.key(), thread })?;
        let id = lock(&OPEN).iter().filter(|open| open.has(member)).find_map(|open| open.id)?;
        Hold::find_by_capture_id(self, id)
    }

    /// The graph that capture `id` was begun into through us, if any.
    pub fn target_of_capture(id: u64) -> Option<AnyHandle> {
        Some(with_id(id)?.target?.graph)
    }

    /// The key of the stream that capture `id` was begun on through us, if any.
    pub fn origin_of_capture(id: u64) -> Option<Key> {
        lock(&OPEN).iter().find(|open| open.id == Some(id)).map(|open| open.origin.key)
    }

    /// Whether capture `id` is all that its graph has, if it was begun through us.
    pub fn is_whole_graph(id: u64) -> Option<bool> {
        Some(with_id(id)?.target.is_none_or(|target| target.is_whole_graph))
    }

    /// The context of the stream `raw`, if a capture was begun on that through us.
    pub fn context_of_capturing(raw: CUstream) -> Option<ContextHandle> {
        let id = find(|open| open.origin.key.raw == raw as u64)?.origin.key.scope;
        registry::all(Some(id)).pop().map(ContextHandle)
    }

    /// The id of the capture that last began on it through us, unless that has ended through us.
    pub fn capture_begun(&self) -> Option<u64> {
        began_on(self)?.id
    }

    /// For the stream's last release. If it `lives_on`, its next borrower may have to end a capture into a graph.
    pub fn forget_captures(&self, lives_on: bool) {
        let is_needed = || lives_on && began_on(self).is_some_and(|open| open.target.is_some());
        if self.may_capture() && !self.is_default() && !is_needed() {
            forget(self);
        }
    }
}
