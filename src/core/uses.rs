//! The queued work that a resource must outlive.

use std::borrow::Cow;
use std::ptr::null_mut;

use smallvec::SmallVec;

use crate::core::context::ContextHandle;
use crate::core::fence::Fence;
use crate::core::stream::{BoundStream, LEGACY, Stream};
use crate::core::teardown::{Cost, Teardown};
use crate::core::timeline::Timeline;
use crate::runtime::diagnostics::log;
use crate::runtime::gate::STALLS;
use crate::runtime::release::{Line, Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::Description;
use crate::runtime::{Lock, thread};
use crate::status::driver_codes;
use crate::{Result, driver};

/// From this length on, a list of uses is cleared of finished ones each time it doubles.
const PRUNE_FROM: usize = 8;

/// The group of the releases that need their work to be done. Any other is the id of a timeline.
pub(crate) const UNORDERED: u64 = 0;

/// One particular stream: bound to its context and, if it is the per-thread stream, to its thread.
#[derive(Clone, PartialEq)]
pub(crate) struct StreamOnThread {
    pub stream: BoundStream,
    pub thread: u64,
}

/// How a stream can be reached from here and now.
pub(crate) enum Reach<'a> {
    Through(Cow<'a, BoundStream>),
    /// It was borrowed with no keep-alive, and may have been destroyed.
    Untouchable,
    /// A reset or a fault has ended its work.
    Dead,
}

impl StreamOnThread {
    #[inline(always)]
    pub fn here(stream: BoundStream) -> StreamOnThread {
        StreamOnThread { thread: thread_of(&stream.0), stream }
    }

    #[inline(always)]
    pub fn is(&self, stream: &BoundStream) -> bool {
        self.stream == *stream && self.thread == thread_of(&stream.0)
    }

    /// Whether it is the stream that this thread knows as `raw`.
    #[inline(always)]
    pub fn is_known_as(&self, raw: driver::CUstream) -> bool {
        self.stream.0.raw.0.addr() == raw.addr().max(LEGACY) && self.is_at_hand(true)
    }

    #[inline]
    pub fn context(&self) -> &ContextHandle {
        self.stream.0.context()
    }

    /// Whether this thread may make driver calls on it. `caller_vouches` is as in `reach`.
    #[inline(always)]
    pub fn is_at_hand(&self, caller_vouches: bool) -> bool {
        self.thread == thread_of(&self.stream.0) && (caller_vouches || self.stream.0.is_assured())
    }

    /// `caller_vouches` says that the stream's borrower is inside a call that needs it to exist.
    #[inline(always)]
    pub fn reach(&self, caller_vouches: bool) -> Result<Reach<'_>> {
        Ok(if self.context().0.is_dead()? {
            Reach::Dead
        } else if self.thread != thread_of(&self.stream.0) {
            // Another thread's default stream cannot be named, but the legacy stream waits for it.
            Reach::Through(Cow::Owned(BoundStream::legacy(self.context())?))
        } else if caller_vouches || self.stream.0.is_assured() {
            Reach::Through(Cow::Borrowed(&self.stream))
        } else {
            Reach::Untouchable
        })
    }
}

#[inline]
pub(crate) fn thread_of(stream: &Stream) -> u64 {
    if stream.is_per_thread() { thread::local().id() } else { 0 }
}

/// What the free of memory must come after.
pub(crate) struct Order {
    /// The deallocation stream, whose uses need no record.
    pub home: Option<StreamOnThread>,
    pub uses: Uses,
}

impl AsMut<Uses> for Order {
    fn as_mut(&mut self) -> &mut Uses {
        &mut self.uses
    }
}

enum Use {
    /// The work before a fence. A later fence on the same timeline replaces it.
    Before(Fence),
    /// The work on a stream that could not be fenced yet.
    On(StreamOnThread),
    /// Nodes of the capture with this id, which the memory is a temporary of. That capture orders its reuse, and its
    /// graph need not hold it.
    Captured(u64, Vec<usize>),
    /// Any work in a context, for when the stream cannot be reached.
    In(ContextHandle),
}

impl Use {
    fn is_before(&self, timeline: &Timeline) -> bool {
        matches!(self, Use::Before(fence) if timeline.follows(fence.position()))
    }
}

type List = SmallVec<[Use; 1]>;

/// Boxed, so that a resource with none, which is most, is quick to make and to drop.
#[derive(Default)]
pub(crate) struct Uses(Option<Box<List>>);

impl Uses {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(|uses| uses.is_empty())
    }

    fn list(&mut self) -> &mut List {
        self.0.get_or_insert_default()
    }

    /// Returns the fence that this makes needless, to be dropped outside any lock.
    pub fn add_fence(&mut self, fence: Fence) -> Option<Fence> {
        let position = fence.position();
        let earlier = self.list().iter_mut().find_map(|known| match known {
            Use::Before(known) if known.position().timeline == position.timeline => Some(known),
            _ => None,
        });
        match earlier {
            Some(known) if known.position().number < position.number => Some(std::mem::replace(known, fence)),
            Some(_) => Some(fence),
            None => {
                self.list().push(Use::Before(fence));
                None
            }
        }
    }

    /// Makes it a temporary of capture `id`.
    pub fn belong_to_capture(&mut self, id: u64) {
        self.list().push(Use::Captured(id, Vec::new()));
    }

    /// The nodes that use it, if it is a temporary of capture `id`.
    pub fn nodes_in(&mut self, id: u64) -> Option<&mut Vec<usize>> {
        self.0.as_mut()?.iter_mut().find_map(|used| match used {
            Use::Captured(own, nodes) if *own == id => Some(nodes),
            _ => None,
        })
    }

    pub fn is_temporary(&self) -> bool {
        self.0.iter().flat_map(|uses| uses.iter()).any(|used| matches!(used, Use::Captured(..)))
    }

    /// Whether any work outside a capture uses it.
    pub fn has_queued_work(&self) -> bool {
        self.0.iter().flat_map(|uses| uses.iter()).any(|used| !matches!(used, Use::Captured(..)))
    }

    /// Adds all that `on` will have queued by the release.
    pub fn add_stream(&mut self, on: &StreamOnThread) {
        if !self.list().iter().any(|known| matches!(known, Use::On(known) if known == on)) {
            self.list().push(Use::On(on.clone()));
        }
    }

    pub fn add_context(&mut self, context: &ContextHandle) {
        if !self.list().iter().any(|known| matches!(known, Use::In(known) if known == context)) {
            self.list().push(Use::In(context.clone()));
        }
    }

    pub fn widen_streams_to_contexts(&mut self) {
        for used in self.list() {
            if let Use::On(on) = used {
                *used = Use::In(on.context().clone());
            }
        }
    }

    /// Adds the work that `fence` was to follow, which is of `context`. If there is no fence, that is all its work.
    /// No driver call is made under the lock, which a release may need.
    pub fn add<S: AsMut<Uses>>(shared: &Lock<S>, fence: Option<&Fence>, context: &ContextHandle) {
        let mut guard = shared.lock();
        let Some(fence) = fence else { return guard.as_mut().add_context(context) };
        let replaced = guard.as_mut().add_fence(fence.clone());
        let has_grown_long = replaced.is_none() && guard.as_mut().list().len() >= PRUNE_FROM;
        drop(guard);
        if has_grown_long {
            Uses::prune(shared);
        }
    }

    /// Adds what `on` has queued so far, whatever state it is in, on behalf of a caller who keeps it alive for now.
    pub fn record_or_remember<S: AsMut<Uses>>(shared: &Lock<S>, on: StreamOnThread) {
        let fence = || match on.reach(true)? {
            Reach::Through(stream) => {
                // This is part of a release, so it waits at no gate.
                let steady = stream.0.try_steady_to_fence();
                steady.map_or(Ok(None), |(steady, _pass)| Fence::unless_capturing(&steady))
            }
            _ => Ok(None),
        };
        let fenced = fence().unwrap_or_else(|error: crate::Error| {
            if !error.is(driver::CUDA_ERROR_NOT_PERMITTED) && !on.context().0.note_fault(&error) {
                log::failure("cannot record an event now, so the release will", &error);
            }
            None
        });
        match fenced {
            Some(fence) => Uses::add(shared, Some(&fence), on.context()),
            None => shared.lock().as_mut().add_stream(&on),
        }
    }

    fn prune<S: AsMut<Uses>>(shared: &Lock<S>) {
        let mut guard = shared.lock();
        let uses = guard.as_mut().list();
        if uses.len() >= PRUNE_FROM && uses.len().is_power_of_two() {
            let mut taken = std::mem::take(uses);
            drop(guard);
            taken.retain(|used| !matches!(used, Use::Before(fence) if fence.is_done().unwrap_or(false)));
            shared.lock().as_mut().list().append(&mut taken);
        }
    }

    /// Whether the end of `timeline` is ordered after all the work.
    pub fn are_all_before(&self, timeline: &Timeline) -> bool {
        self.0.iter().flat_map(|uses| uses.iter()).all(|used| used.is_before(timeline))
    }

    /// Succeeds once all the work is done. It makes no stream wait for another.
    #[inline]
    pub fn settle(&mut self, site: &Site) -> Result<(), Wait> {
        self.settle_before(None, site)
    }

    /// `settle`, for which work need not be done if the end of `timeline` is ordered after it.
    #[inline]
    pub fn settle_before(&mut self, timeline: Option<&Timeline>, site: &Site) -> Result<(), Wait> {
        if self.is_empty() { Ok(()) } else { self.settle_pending(timeline, site) }
    }

    fn settle_pending(&mut self, timeline: Option<&Timeline>, site: &Site) -> Result<(), Wait> {
        site.permit()?;
        timeline.inspect(|timeline| self.list().retain(|used| !used.is_before(timeline)));
        // Fences first, so that a wait for the whole context is as short as it can be.
        self.list().sort_by_key(|used| !matches!(used, Use::In(_)));
        while let Some(used) = self.list().last_mut() {
            match used {
                Use::Before(fence) => {
                    let position = fence.position();
                    if !fence.is_done()? {
                        let group = timeline.map_or(UNORDERED, |timeline| timeline.id);
                        return Err(Wait::Behind(
                            Line { group, timeline: position.timeline },
                            position.number,
                        ));
                    }
                }
                Use::Captured(..) => {}
                Use::In(context) => wait_for_context(context, site)?,
                Use::On(on) => {
                    *used = match on.reach(false)? {
                        Reach::Through(stream) => Use::Before(fence_for_release(&stream.0, site)?),
                        Reach::Untouchable | Reach::Dead => Use::In(on.context().clone()),
                    };
                    continue;
                }
            }
            self.list().pop();
        }
        Ok(())
    }

    pub fn describe(&self, description: &mut Description) {
        for used in self.0.iter().flat_map(|uses| uses.iter()) {
            match used {
                Use::Before(fence) => description.holds([fence.event()]),
                Use::On(on) => description.holds([&on.stream]),
                Use::Captured(..) => description,
                Use::In(context) => description.holds([context]),
            };
        }
    }
}

impl AsMut<Uses> for Uses {
    fn as_mut(&mut self) -> &mut Uses {
        self
    }
}

fn fence_for_release(stream: &Stream, site: &Site) -> Result<Fence, Wait> {
    Fence::for_release(&stream.steady_for(site)?, site)?.ok_or(Wait::Capture)
}

/// Waits for every stream of `context`. `cuCtxSynchronize` would void any capture there, even in relaxed mode. A
/// free waits just as well and voids none, and one of host memory works on a full device (`host_free_as_barrier` in
/// the probe).
pub(crate) fn wait_for_context(context: &ContextHandle, site: &Site) -> Result<(), Wait> {
    if context.0.is_dead()? || site.has_waited_for(context.0.id) {
        return Ok(());
    }
    let mut outcome = Ok(());
    Teardown::new(Cost::Waits).inside(context.0.root()).run(site, || {
        outcome = free_a_pinned_byte();
        Ok(())
    })?;
    outcome
        .inspect(|()| site.note_wait_for(context.0.id))
        .or_else(|error| Ok(context.0.if_fault(error, ())?))
}

/// `wait_for_context`, on a caller's thread. The context has been checked.
pub(crate) fn wait_for_context_now(context: &ContextHandle) -> Result<()> {
    let _stall = STALLS.close();
    context.0.enter(|| relaxed(free_a_pinned_byte))
}

fn free_a_pinned_byte() -> Result<()> {
    let mut byte = null_mut();
    driver::cuMemAllocHost(&mut byte, 1)?;
    // SAFETY: the allocation is the one just made.
    unsafe { driver::cuMemFreeHost(byte) }.inspect_err(|error| {
        if !driver_codes::is_sticky(error.status().code()) {
            log::failure("a byte has leaked", error);
        }
    })
}
