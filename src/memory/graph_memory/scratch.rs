//! The pages that the graphs of one graph memory share, and those graphs' arenas.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use super::ancestors::Ancestors;
use super::arena::Arena;
use super::{GraphMemoryHandle, GraphPages};
use crate::core::capture::{Active, Capture, Steady};
use crate::core::context::ContextHandle;
use crate::core::fence::Fence;
use crate::core::hold::Hold;
use crate::core::stream::Stream;
use crate::core::uses::wait_for_context_now;
use crate::memory::access::Access;
use crate::memory::heap::{Page, Paging};
use crate::memory::ledger;
use crate::memory::usage::amount;
use crate::runtime::diagnostics::log;
use crate::runtime::registry::{self, Key};
use crate::runtime::table::Vacancy;
use crate::runtime::{lock, try_lock};
use crate::{Error, Result};

/// For a request this large, it is worth asking first whether the device has room.
const LARGE: u64 = 64 << 20;

pub(crate) struct Scratch {
    pub device: i32,
    /// Held across driver calls, but none that waits.
    state: Mutex<State>,
    /// The end of the latest launch through us, held during the next one.
    pub last_launch: Mutex<Option<Fence>>,
}

struct State {
    paging: Paging,
    shared: Vec<Page>,
    /// By the id of their capture.
    arenas: BTreeMap<u64, (Arena, Phase)>,
}

enum Phase {
    /// As far as we know.
    Capturing(Box<Capturing>),
    InGraph,
    /// Only buffers that have outlived the graph are left.
    AfterGraph,
}

struct Capturing {
    context: ContextHandle,
    /// A stream of the capture, which stays in that until it ends, by its key and its timeline.
    witness: (Key, u64),
    /// Whether nothing else that uses the shared pages can run within a launch of its graph.
    may_share: bool,
    /// By timeline.
    ancestors: BTreeMap<u64, Ancestors>,
}

fn shares((arena, phase): &(Arena, Phase)) -> bool {
    arena.shared_pages() > 0 || matches!(phase, Phase::Capturing(capturing) if capturing.may_share)
}

static ALL: Mutex<Vec<Weak<Scratch>>> = Mutex::new(Vec::new());

impl Scratch {
    pub(super) fn new(paging: Paging) -> Arc<Scratch> {
        let (device, state) = (paging.device, State { paging, shared: Vec::new(), arenas: BTreeMap::new() });
        let scratch = Arc::new(Scratch { device, state: Mutex::new(state), last_launch: Mutex::new(None) });
        let mut all = lock(&ALL);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&scratch));
        scratch
    }

    /// Oldest first.
    pub fn all(device: i32) -> Vec<Arc<Scratch>> {
        let all: Vec<_> = lock(&ALL).iter().filter_map(Weak::upgrade).collect();
        all.into_iter().filter(|scratch| scratch.device == device).collect()
    }

    pub(super) fn has_arena(&self, capture: u64) -> bool {
        lock(&self.state).arenas.contains_key(&capture)
    }

    /// Whether any graph uses the shared pages, or may come to.
    pub fn is_shared(&self) -> bool {
        lock(&self.state).arenas.values().any(shares)
    }

    /// Whether the graph of `capture` does.
    pub fn is_shared_by(&self, capture: u64) -> bool {
        lock(&self.state).arenas.get(&capture).is_some_and(shares)
    }

    /// `None` while another thread is using it.
    pub(super) fn try_own_bytes(&self, capture: u64) -> Option<u64> {
        Some(try_lock(&self.state)?.arenas.get(&capture).map_or(0, |(arena, _)| arena.own_bytes()))
    }

    /// The bytes in shared pages, and in graphs' own.
    pub fn bytes(&self) -> (u64, u64) {
        lock(&self.state).bytes()
    }

    pub fn summary(&self) -> String {
        lock(&self.state).summary()
    }

    /// `None` while another thread is using it.
    pub(super) fn try_summary(&self) -> Option<String> {
        Some(try_lock(&self.state)?.summary())
    }

    pub fn set_access(&self, peer: i32, access: Access) -> Result<()> {
        let State { paging, arenas, .. } = &*lock(&self.state);
        paging.set_access(peer, access, arenas.values().flat_map(|(arena, _)| arena.mapped(paging.granule)))
    }

    /// `None` if `capture` is no longer the stream's active one.
    pub(super) fn allocate(
        self: &Arc<Self>,
        stream: &Steady<'_>,
        capture: u64,
        size: u64,
    ) -> Result<Option<Range<u64>>> {
        if stream.capture_id()? != Some(capture) {
            return Ok(None);
        }
        if !self.has_arena(capture) {
            self.open_arena(stream, capture)?;
        }
        let room = if size < LARGE { u64::MAX } else { ledger::room(&stream.context().0)? };
        stream.with_active_capture(|active| self.allocate_after(stream, &active, size, room))
    }

    fn allocate_after(&self, stream: &Stream, active: &Active, size: u64, room: u64) -> Result<Range<u64>> {
        let State { paging, arenas, .. } = &mut *lock(&self.state);
        let Some((arena, Phase::Capturing(capturing))) = arenas.get_mut(&active.id) else {
            return Err(Error::capturing("the capture has ended"));
        };
        // The driver would fill the device before it refused.
        if size > room.saturating_add(arena.own_bytes()) {
            return Err(Error::out_of_memory("the graph memory cannot grow"));
        }
        let ancestors = capturing.ancestors.entry(stream.channel().timeline.id).or_default();
        ancestors.update(active)?;
        arena.allocate(size, ancestors, paging)
    }

    fn open_arena(self: &Arc<Self>, stream: &Steady<'_>, capture: u64) -> Result<()> {
        let vacancy = Vacancy::new()?;
        let hold = Hold::of_capture(stream)?.ok_or_else(|| Error::capturing("the capture has ended"))?;
        let is_whole_graph = Stream::is_whole_graph(capture);
        let has_neighbour =
            is_whole_graph.is_none() && GraphMemoryHandle::is_set_in_another_capture(self, stream, capture)?;
        let mut state = lock(&self.state);
        if state.arenas.contains_key(&capture) {
            return Ok(());
        }
        // A capture that other code begins during another may be the body of a conditional node in that one.
        let is_alone = || {
            !has_neighbour && !state.arenas.values().any(|(_, phase)| matches!(phase, Phase::Capturing(_)))
        };
        let may_share = is_whole_graph.unwrap_or_else(is_alone);
        let (context, witness) = (stream.context().clone(), (stream.key(), stream.channel().timeline.id));
        let capturing = Capturing { context, witness, may_share, ancestors: BTreeMap::new() };
        state.arenas.insert(capture, (Arena::default(), Phase::Capturing(Box::new(capturing))));
        drop(state);
        hold.keep(vacancy.fill_uncounted(GraphPages { scratch: self.clone(), capture }).as_any());
        Ok(())
    }

    pub(super) fn recycle(&self, capture: u64, range: Range<u64>, after: &[usize]) {
        lock(&self.state).arena(capture).0.free(range, Some(after), self.device);
    }

    /// Ends a buffer whose work is done, and that its capture cannot reuse.
    pub(super) fn end_buffer(&self, capture: u64, range: Range<u64>) {
        let mut state = lock(&self.state);
        state.arena(capture).0.free(range, None, self.device);
        let outcome = state.shrink(capture);
        drop(state);
        outcome.unwrap_or_else(|error| log::failure("graph memory has leaked", &error));
    }

    /// Notes that the graph of `capture` has gone, with all its copies and launches.
    pub(super) fn end_graph(&self, capture: u64) -> Result<()> {
        let mut state = lock(&self.state);
        let _ended = std::mem::replace(&mut state.arena(capture).1, Phase::AfterGraph);
        let (outcome, is_last) = (state.shrink(capture), state.shared.is_empty());
        drop(state);
        // Its event holds its context. A launch that has the lock is of another graph, and replaces it.
        let _last_launch =
            self.last_launch.try_lock().ok().filter(|_| is_last).and_then(|mut last| last.take());
        outcome
    }

    /// Lets the graph of a capture that has ended, and that is not running, share its pages. If that fails, it keeps
    /// its own.
    pub fn settle(&self, capture: u64) {
        let mut state = lock(&self.state);
        let State { paging, shared, arenas } = &mut *state;
        let Some((arena, phase @ Phase::Capturing(_))) = arenas.get_mut(&capture) else { return };
        let ended = std::mem::replace(phase, Phase::InGraph);
        let may_share = matches!(&ended, Phase::Capturing(capturing) if capturing.may_share);
        let outcome = if may_share { arena.share(shared, paging) } else { Ok(()) };
        drop(state);
        outcome.unwrap_or_else(|error| log::failure("a graph cannot share its memory", &error));
    }

    /// Notes that a capture has ended, unless `settle` has, and leaves its graph its own pages.
    pub fn keep_apart(&self, capture: u64) {
        let mut state = lock(&self.state);
        if let Some((_, phase @ Phase::Capturing(_))) = state.arenas.get_mut(&capture) {
            let _ended = std::mem::replace(phase, Phase::InGraph);
            drop(state);
        }
    }

    /// `settle`, for the captures that other code has ended. `at_hand` is a stream that the caller vouches for.
    pub(super) fn settle_unseen_ends(&self, at_hand: &Stream) -> Result<()> {
        let open = |(id, (_, phase)): (&u64, &(Arena, Phase))| match phase {
            Phase::Capturing(capturing) => Some((*id, capturing.context.clone(), capturing.witness)),
            _ => None,
        };
        let open: Vec<_> = lock(&self.state).arenas.iter().filter_map(open).collect();
        for (capture, context, (key, timeline)) in open {
            if context.0.is_dead()? {
                continue;
            }
            let found =
                registry::find::<Stream>(key).filter(|stream| stream.channel().timeline.id == timeline);
            let has_ended = match found {
                Some(stream) if stream.is_assured() || stream.number == at_hand.number => {
                    stream.capture()? != Capture::Voided && stream.capture_id()? != Some(capture)
                }
                // We cannot ask, and not sharing is always safe.
                _ => false,
            };
            if has_ended {
                // Its graph may have been launched since, and must not be again until its pages have changed.
                let _no_launch = lock(&self.last_launch);
                wait_for_context_now(&context)?;
                self.settle(capture);
            }
        }
        Ok(())
    }
}

impl State {
    fn summary(&self) -> String {
        let graphs = self.arenas.values().filter(|(_, phase)| !matches!(phase, Phase::AfterGraph)).count();
        let (device, (shared, own)) = (self.paging.device, self.bytes());
        format!(
            "on device {device}, {graphs} graph(s) share {} and have {} of their own",
            amount(shared),
            amount(own)
        )
    }

    fn bytes(&self) -> (u64, u64) {
        (
            self.shared.iter().map(|page| page.size).sum(),
            self.arenas.values().map(|(arena, _)| arena.own_bytes()).sum(),
        )
    }

    fn arena(&mut self, capture: u64) -> &mut (Arena, Phase) {
        self.arenas.get_mut(&capture).expect("an arena lasts as long as its graph and its buffers")
    }

    /// Gives up what the arena of `capture` no longer needs, if its graph has gone.
    fn shrink(&mut self, capture: u64) -> Result<()> {
        let Some((arena, Phase::AfterGraph)) = self.arenas.get_mut(&capture) else { return Ok(()) };
        arena.shrink(&self.paging)?;
        if !arena.has_buffers() {
            self.arenas.remove(&capture);
        }
        let needed = self.arenas.values().map(|(arena, _)| arena.shared_pages()).max().unwrap_or(0);
        // SAFETY: no arena has these mapped any more.
        self.shared.drain(needed..).for_each(|page| unsafe { self.paging.release(page) });
        Ok(())
    }
}
