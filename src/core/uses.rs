//! The queued work that a resource must outlive.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::core::context::ContextHandle;
use crate::core::fence::Fence;
use crate::core::stream::{Stream, StreamHandle};
use crate::core::teardown::{Cost, Teardown};
use crate::runtime::diagnostics::log;
use crate::runtime::gate::{CAPTURES, STALLS};
use crate::runtime::release::{self, Site, Wait};
use crate::runtime::table::Description;
use crate::runtime::{Lock, thread};
use crate::{Result, driver};

/// From this length on, a list of uses is cleared of finished ones each time it doubles.
const PRUNE_FROM: usize = 8;

/// One particular stream: bound to its context and, if it is the per-thread stream, to its thread.
#[derive(Clone, PartialEq)]
pub(crate) struct StreamOnThread {
    pub stream: StreamHandle,
    pub thread: u64,
}

/// How a stream can be reached from here and now.
pub(crate) enum Reach<'a> {
    Through(Cow<'a, StreamHandle>),
    /// It was borrowed with no keep-alive, and may have been destroyed.
    Untouchable,
    /// A reset or a fault has ended its work.
    Dead,
}

impl StreamOnThread {
    /// `stream` is bound.
    #[inline(always)]
    pub fn here(stream: StreamHandle) -> StreamOnThread {
        StreamOnThread { thread: thread_of(&stream.0), stream }
    }

    pub fn is(&self, stream: &StreamHandle) -> bool {
        self.stream == *stream && self.thread == thread_of(&stream.0)
    }

    #[inline]
    pub fn context(&self) -> &ContextHandle {
        self.stream.0.context()
    }

    /// `caller_vouches` says that the stream's borrower is inside a call that needs it to exist.
    #[inline(always)]
    pub fn reach(&self, caller_vouches: bool) -> Result<Reach<'_>> {
        Ok(if self.context().0.is_dead()? {
            Reach::Dead
        } else if self.thread != thread_of(&self.stream.0) {
            // Another thread's default stream cannot be named, but the legacy stream waits for it.
            Reach::Through(Cow::Owned(StreamHandle::legacy_of(self.context())?))
        } else if caller_vouches || self.stream.0.is_assured() {
            Reach::Through(Cow::Borrowed(&self.stream))
        } else {
            Reach::Untouchable
        })
    }
}

#[inline]
fn thread_of(stream: &Stream) -> u64 {
    if stream.is_per_thread() { thread::local().id() } else { 0 }
}

/// Tells one stream from every other without keeping it alive: its context, its number and its thread.
type StreamKey = (u64, u64, u64);

fn key_of(stream: &Stream) -> StreamKey {
    (stream.context().0.id, stream.number, thread_of(stream))
}

enum Use {
    /// The work before a fence. A later use on the same stream moves the fence.
    Before(Fence, Option<StreamKey>),
    /// The work on a stream that could not be fenced yet.
    On(StreamOnThread),
    /// Any work in a context, for when the stream cannot be reached.
    In(ContextHandle),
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

    pub fn add_fence(&mut self, fence: Fence) {
        self.list().push(Use::Before(fence, None));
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

    /// Adds what `stream`, which is not capturing, has queued so far. Even after a failure that work is covered.
    /// No driver call is made under the lock, which a release may need.
    pub fn record<S: AsMut<Uses>>(shared: &Lock<S>, stream: &Stream) -> Result<()> {
        let key = Some(key_of(stream));
        let (earlier, count) = {
            let mut shared = shared.lock();
            let uses = shared.as_mut().list();
            let index = uses.iter().position(|known| matches!(known, Use::Before(_, on) if *on == key));
            (index.map(|index| uses.swap_remove(index)), uses.len())
        };
        let fence = match earlier {
            Some(Use::Before(fence, _)) => Ok(fence),
            _ => {
                if count >= PRUNE_FROM {
                    Uses::prune(shared);
                }
                Fence::new(stream.context())
            }
        };
        match fence.and_then(|fence| fence.record(stream).map(|()| fence)) {
            Ok(fence) => shared.lock().as_mut().list().push(Use::Before(fence, key)),
            Err(error) => {
                shared.lock().as_mut().add_context(stream.context());
                return Err(error);
            }
        }
        Ok(())
    }

    /// Adds what `on` has queued so far, whatever state it is in, on behalf of a caller who keeps it alive for now.
    pub fn record_or_remember<S: AsMut<Uses>>(shared: &Lock<S>, on: StreamOnThread) {
        let fence = || match on.reach(true)? {
            Reach::Through(stream) => {
                // This is part of a release, so it waits at no gate.
                let passes = CAPTURES.try_pass().zip(STALLS.try_pass());
                if passes.is_none() || release::is_deferred() {
                    return Ok(None);
                }
                Ok(Fence::unless_capturing(&stream.0)?.map(|fence| Use::Before(fence, None)))
            }
            _ => Ok(None),
        };
        let fenced = fence().unwrap_or_else(|error: crate::Error| {
            if !error.is(driver::CUDA_ERROR_NOT_PERMITTED) && !on.context().0.note_fault(&error) {
                log::failure("cannot record an event now, so the release will", &error);
            }
            None
        });
        let used = fenced.unwrap_or_else(|| Use::On(on.clone()));
        Uses::prune(shared);
        shared.lock().as_mut().list().push(used);
    }

    fn prune<S: AsMut<Uses>>(shared: &Lock<S>) {
        let mut guard = shared.lock();
        let uses = guard.as_mut().list();
        if uses.len() >= PRUNE_FROM && uses.len().is_power_of_two() {
            let mut taken = std::mem::take(uses);
            drop(guard);
            taken.retain(|used| !matches!(used, Use::Before(fence, _) if fence.is_done().unwrap_or(false)));
            shared.lock().as_mut().list().append(&mut taken);
        }
    }

    /// Succeeds once all the work is done. It makes no stream wait for another.
    #[inline]
    pub fn settle(&mut self, site: &Site) -> Result<(), Wait> {
        if self.is_empty() { Ok(()) } else { self.settle_pending(site) }
    }

    fn settle_pending(&mut self, site: &Site) -> Result<(), Wait> {
        site.permit()?;
        // Fences first, so that a wait for the whole context is as short as it can be.
        self.list().sort_by_key(|used| !matches!(used, Use::In(_)));
        while let Some(used) = self.list().last_mut() {
            match used {
                Use::Before(fence, _) if !fence.is_done()? => return Err(Wait::Poll),
                Use::Before(..) => {}
                Use::In(context) => wait_for_context(context, site)?,
                Use::On(on) => {
                    *used = match on.reach(false)? {
                        Reach::Through(stream) => Use::Before(fence_for_release(&stream.0, site)?, None),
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
                Use::Before(fence, _) => description.holds([&fence.0]),
                Use::On(on) => description.holds([&on.stream]),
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
    let _passes = (site.steady_captures()?, site.no_stall()?);
    Fence::unless_capturing(stream)?.ok_or(Wait::Capture)
}

/// Waits for every stream of `context`. `cuCtxSynchronize` would void any capture there, even in relaxed
/// mode; a free waits just as well and voids none (`free_as_barrier` in the probe).
fn wait_for_context(context: &ContextHandle, site: &Site) -> Result<(), Wait> {
    if context.0.is_dead()? || site.has_waited_for(context.0.id) {
        return Ok(());
    }
    let mut outcome = Ok(());
    Teardown::new(Cost::Waits).inside(&context.0).run(site, || {
        let mut address = 0;
        outcome = driver::cuMemAlloc(&mut address, 1);
        if outcome.is_err() {
            return Ok(());
        }
        // SAFETY: the allocation is the one just made.
        outcome = unsafe { driver::cuMemFree(address) };
        // Its failure leaks that byte, which the teardown reports.
        outcome.clone()
    })?;
    outcome
        .inspect(|()| site.note_wait_for(context.0.id))
        .or_else(|error| context.0.note_fault(&error).then_some(()).ok_or(Wait::Failed(error)))
}
