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
    Host(HostFunction),
    Kernel(Arc<Launch>),
    /// It may block, so it runs unlocked, on a worker.
    Blocking(Arc<dyn Fn() + Send + Sync>),
    /// It must queue no work.
    Bookkeeping(Arc<dyn Fn(&mut State) + Send + Sync>),
}

impl Op {
    pub fn is_slow(&self) -> bool {
        matches!(self, Op::Host(_) | Op::Kernel(_) | Op::Blocking(_))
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
        for Span { range, region: id } in &self.spans {
            match state.regions.find_mut(range.start).filter(|region| region.id == *id) {
                Some(region) => region.history.add(&state.lanes, point, range.clone()),
                None => {
                    violation::record(
                        Violation::UseAfterFree,
                        format_args!("{:#x} has been freed", range.start),
                    );
                    self.op = Op::Nothing;
                }
            }
        }
        if matches!(&self.op, Op::Kernel(launch) if !launch.check_loaded()) {
            self.op = Op::Nothing;
        }
    }
}

impl Item {
    /// Memory can only be gone after a free that has been reported as unordered.
    fn can_run(&self, state: &State) -> bool {
        let exists = |span: &Span| state.regions.find_even_freed(span.range.start).is_some();
        context::check(state, self.context).is_ok() && self.work.spans.iter().all(exists)
    }

    pub(super) fn run_quickly(&self, state: &mut State) {
        match &self.work.op {
            Op::Bookkeeping(run) => run(state),
            Op::Memory(run) | Op::Fill(run) if self.can_run(state) => run(),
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
            Op::Blocking(run) => sim.unlocked(|| run()),
            _ => {}
        }
    }
}
