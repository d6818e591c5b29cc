//! The operations that streams and graphs run, and the memory that each uses.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use super::arguments::Callback;
use super::clock::{Point, overlap};
use super::lanes::Item;
use super::prelude::*;
use super::regions::{REMAPPABLE, Region};
use super::{storage, thread};
use crate::launch::Launch;
use crate::{context, graph};

/// A function of the user's, with its argument.
#[derive(Clone, Copy)]
pub struct HostFunction {
    function: unsafe extern "C" fn(*mut c_void),
    user: usize,
}

impl HostFunction {
    pub fn new(function: Callback, user: usize) -> Result<HostFunction> {
        Ok(HostFunction { function: function.ok_or(INVALID_VALUE)?, user })
    }

    pub fn call(self, sim: &mut Sim) {
        // SAFETY: the user gave us this function to call with this argument.
        thread::call_back(sim, || unsafe { (self.function)(self.user as *mut c_void) });
    }
}

/// After a fault, a context runs nothing but `Bookkeeping`.
#[derive(Clone)]
pub enum Op {
    Nothing,
    /// It ends when the test lets it.
    Hold(u64),
    /// Work on memory, which is safe to touch meanwhile. It runs with the state locked.
    Memory(Arc<dyn Fn() + Send + Sync>),
    /// Like `Memory`, but another type of node in a graph.
    Fill(Arc<dyn Fn() + Send + Sync>),
    /// Like `Memory`, but the body of a conditional node cannot have it.
    PageableCopy(Arc<dyn Fn() + Send + Sync>),
    Host(HostFunction),
    Kernel(Arc<Launch>),
    /// A conditional node, with its bodies.
    Branch(Arc<graph::Branch>),
    /// It may block, so it runs unlocked, on a worker.
    Blocking(Arc<dyn Fn() + Send + Sync>),
    /// It must queue no work.
    Bookkeeping(Arc<dyn Fn(&mut State) + Send + Sync>),
}

impl Op {
    pub fn is_slow(&self) -> bool {
        matches!(self, Op::Host(_) | Op::Kernel(_) | Op::Branch(_) | Op::Blocking(_))
    }

    /// To run a kernel that is not is a violation.
    fn check_loaded(&self) -> bool {
        match self {
            Op::Kernel(launch) => launch.check_loaded(),
            Op::Branch(branch) => branch.bodies.iter().flatten().all(|work| work.op.check_loaded()),
            _ => true,
        }
    }

    pub fn bookkeeping(run: impl Fn(&mut State) + Send + Sync + 'static) -> Op {
        Op::Bookkeeping(Arc::new(run))
    }
}

/// Part of one region. The region's id tells it from a later one at the same address.
#[derive(Clone)]
pub struct Span {
    pub range: Range<u64>,
    region: u64,
}

impl Span {
    /// The spans of a range of the driver's memory: more than one if it crosses from one mapping into the next.
    /// There are none if the range does not begin in such memory.
    pub fn cover(state: &State, address: u64, size: usize) -> Result<Vec<Span>> {
        let end = address.checked_add(size as u64).ok_or(INVALID_VALUE)?;
        let (mut spans, mut next) = (Vec::new(), address);
        while let Some((range, region)) = Span::region_at(state, next) {
            require(spans.is_empty() || region == REMAPPABLE, INVALID_VALUE)?;
            let has_no_access = |mapping: &Region| mapping.accessible_to == 0;
            require(
                region != REMAPPABLE || !state.regions.find(next).is_some_and(has_no_access),
                INVALID_VALUE,
            )?;
            spans.push(Span { range: next..end.min(range.end), region });
            if end <= range.end {
                return Ok(spans);
            }
            require(region == REMAPPABLE, INVALID_VALUE)?;
            next = range.end;
        }
        require(spans.is_empty(), INVALID_VALUE)?;
        if storage::is_ours(address) {
            violation::record(Violation::UseAfterFree, format_args!("{address:#x} is not allocated"));
            return Err(INVALID_VALUE);
        }
        Ok(spans)
    }

    /// Like `cover`, for a range that cannot be pageable memory.
    pub fn cover_device(state: &State, address: u64, size: usize) -> Result<Vec<Span>> {
        Some(Span::cover(state, address, size)?).filter(|spans| !spans.is_empty()).ok_or(INVALID_VALUE)
    }

    /// Its parts in the regions that are there now. Those of a mapping may have been replaced by others of any size.
    fn pieces<'a>(&self, find: impl Fn(u64) -> Option<&'a Region>) -> Option<Vec<Range<u64>>> {
        let (mut pieces, mut next) = (Vec::new(), self.range.start);
        loop {
            let end = find(next)?.range().end.min(self.range.end);
            pieces.push(next..end);
            if end == self.range.end {
                return Some(pieces);
            }
            next = end;
        }
    }

    fn region_at(state: &State, address: u64) -> Option<(Range<u64>, u64)> {
        let live = state.regions.find(address).map(|region| (region.range(), region.id));
        live.or_else(|| graph::planned_allocation(state, address))
    }
}

#[derive(Clone)]
pub struct Work {
    pub op: Op,
    pub spans: Vec<Span>,
}

impl From<Op> for Work {
    fn from(op: Op) -> Work {
        Work { op, spans: Vec::new() }
    }
}

impl Work {
    pub fn uses(&self, range: &Range<u64>) -> bool {
        self.spans.iter().any(|span| overlap(&span.range, range))
    }

    /// Tells the ordering checker of the work. A graph's work may have outlived what it uses; it is then skipped.
    pub(super) fn note_uses(&mut self, state: &mut State, point: Point) {
        for span in &self.spans {
            let is_same = |region: &&Region| {
                region.id == span.region && (region.id != REMAPPABLE || region.accessible_to != 0)
            };
            let Some(pieces) = span.pieces(|address| state.regions.find(address).filter(is_same)) else {
                violation::record(
                    Violation::UseAfterFree,
                    format_args!("{:#x} has been freed", span.range.start),
                );
                self.op = Op::Nothing;
                continue;
            };
            for piece in pieces {
                if let Some(region) = state.regions.find_mut(piece.start) {
                    region.history.add(&state.lanes, point, piece);
                }
            }
        }
        if !self.op.check_loaded() {
            self.op = Op::Nothing;
        }
    }
}

impl Item {
    /// Memory can only be gone after a free that has been reported as unordered.
    fn can_run(&self, state: &State) -> bool {
        let exists = |span: &Span| span.pieces(|address| state.regions.find_even_freed(address)).is_some();
        context::check(state, self.context).is_ok() && self.work.spans.iter().all(exists)
    }

    /// Runs `work` as a part of this item.
    pub fn run_inside(&self, sim: &mut Sim, work: &Work) {
        let part = Item { work: work.clone(), before: self.before.clone(), ..*self };
        if work.op.is_slow() { part.run_slowly(sim) } else { part.run_quickly(sim) }
    }

    pub(super) fn run_quickly(&self, state: &mut State) {
        match &self.work.op {
            Op::Bookkeeping(run) => run(state),
            Op::Memory(run) | Op::Fill(run) | Op::PageableCopy(run) if self.can_run(state) => run(),
            _ => {}
        }
    }

    pub(super) fn run_slowly(&self, sim: &mut Sim) {
        match &self.work.op {
            _ if !self.can_run(sim) => {}
            Op::Host(function) => {
                sim.lanes.observe(&self.before);
                function.call(sim);
            }
            Op::Kernel(launch) => launch.run(sim, self),
            Op::Branch(branch) => branch.run(sim, self),
            Op::Blocking(run) => sim.unlocked(|| run()),
            _ => {}
        }
    }
}
