//! Lanes: the queues behind streams. A lane outlives its stream until its work is done.
//!
//! Work that is quick runs as soon as nothing holds it back, on whichever thread finds that out. Kernels and
//! host functions run on workers.

use std::collections::VecDeque;

use super::clock::{Clock, Point};
use super::prelude::*;
use super::work::{Op, Work};
use super::workers;

pub type LaneId = usize;

/// How many closed lanes may wait for the host to learn that they are done. Beyond that, it is taken to know.
const REMEMBERED: usize = 128;

/// How a lane is ordered against the legacy stream of its context.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    Legacy,
    Blocking {
        legacy: LaneId,
    },
    #[default]
    NonBlocking,
}

#[derive(Clone, Copy, Default)]
pub struct Owner {
    pub stream_id: u64,
    pub context: Raw,
    /// The primary context if `context` is a green one, or else the same.
    pub root: Raw,
    pub role: Role,
}

/// Queued work, with everything that comes before it.
pub struct Item {
    pub work: Work,
    pub before: Clock,
    pub point: Point,
    /// Never a green one, whose work outlives it.
    pub context: Raw,
}

/// Ticks go on counting when a lane is reused, so old points stay true.
#[derive(Default)]
struct Lane {
    owner: Owner,
    /// What comes before the next work.
    clock: Clock,
    queue: VecDeque<Item>,
    queued: u64,
    done: u64,
    known: u64,
    /// Work up to here will touch no memory, because its context has faulted.
    abandoned: u64,
}

#[derive(Default)]
pub struct Lanes {
    all: Vec<Lane>,
    closed: VecDeque<LaneId>,
    /// Those with a queue.
    busy: Vec<LaneId>,
    /// The holds that tests have placed, each with its context.
    holds: Vec<(u64, Raw)>,
}

impl Lanes {
    pub fn open(&mut self, owner: Owner) -> LaneId {
        let is_crowded = self.closed.len() >= REMEMBERED;
        let closed = || self.closed.iter().map(|id| &self.all[*id]);
        let reusable = (closed().position(|lane| lane.known == lane.queued))
            .or_else(|| closed().position(|lane| is_crowded && lane.done == lane.queued));
        let id = reusable.and_then(|index| self.closed.remove(index)).unwrap_or_else(|| {
            self.all.push(Lane::default());
            self.all.len() - 1
        });
        let lane = &mut self.all[id];
        lane.clock.0.clear();
        (lane.owner, lane.known) = (owner, lane.queued);
        id
    }

    pub fn close(&mut self, lane: LaneId) {
        self.closed.push_back(lane);
    }

    pub fn stream_id(&self, lane: LaneId) -> u64 {
        self.all[lane].owner.stream_id
    }

    /// The ticks of the last work that has ended, and of the last that was queued.
    pub fn progress(&self, lane: LaneId) -> (u64, u64) {
        (self.all[lane].done, self.all[lane].queued)
    }

    /// Whether the host has been told that `point` has passed.
    pub fn is_known(&self, point: Point) -> bool {
        self.all[point.lane].known >= point.tick
    }

    /// Whether a free need not be ordered after `point`.
    pub fn is_harmless(&self, point: Point) -> bool {
        self.is_known(point) || self.all[point.lane].abandoned >= point.tick
    }

    /// Notes that a context has faulted. What its streams wait for in other contexts is not affected.
    pub fn abandon(&mut self, root: Raw) {
        let lanes = self.all.iter_mut().filter(|lane| lane.owner.root == root);
        lanes.for_each(|lane| lane.abandoned = lane.queued);
    }

    pub fn has_passed(&self, clock: &Clock) -> bool {
        clock.0.iter().all(|point| self.all[point.lane].done >= point.tick)
    }

    /// Notes that the host has been told that `clock` has passed.
    pub fn observe(&mut self, clock: &Clock) {
        for point in &clock.0 {
            let lane = &mut self.all[point.lane];
            lane.known = lane.known.max(point.tick);
        }
    }

    /// What a query of the lane asks about.
    pub fn end_of(&self, id: LaneId) -> Clock {
        let lane = &self.all[id];
        if lane.owner.role == Role::Legacy { self.before_next(id) } else { lane.clock.clone() }
    }

    pub fn end_of_context(&self, context: Raw) -> Clock {
        self.end_of_all(|owner| owner.context == context || owner.root == context)
    }

    /// What would come before work that was queued on the lane now.
    pub fn before_next(&self, id: LaneId) -> Clock {
        let mut clock = match self.all[id].owner.role {
            Role::Legacy => self.end_of_all(|owner| owner.role == Role::Blocking { legacy: id }),
            Role::Blocking { legacy } => self.all[legacy].clock.clone(),
            Role::NonBlocking => Clock::default(),
        };
        clock.join(&self.all[id].clock);
        clock.0.retain(|point| !self.is_known(*point));
        clock
    }

    fn end_of_all(&self, wanted: impl Fn(&Owner) -> bool) -> Clock {
        let mut clock = Clock::default();
        let lanes = self.all.iter().filter(|lane| lane.known < lane.queued && wanted(&lane.owner));
        lanes.for_each(|lane| clock.join(&lane.clock));
        clock
    }

    /// Takes the lane's next item, if it can start.
    fn take_ready(&mut self, id: LaneId) -> Option<Item> {
        let item = self.all[id].queue.front()?;
        let is_held =
            matches!(item.work.op, Op::Hold(hold) if self.holds.iter().any(|(held, _)| *held == hold));
        if is_held || !self.has_passed(&item.before) { None } else { self.all[id].queue.pop_front() }
    }
}

/// Queues `work`, whatever the state of any capture, and returns the point at which it ends.
pub fn submit(state: &mut State, id: LaneId, mut work: Work) -> Point {
    let before = state.lanes.before_next(id);
    let point = Point { lane: id, tick: state.lanes.all[id].queued + 1 };
    work.note_uses(state, point);
    let lane = &mut state.lanes.all[id];
    lane.queued = point.tick;
    lane.clock.0.clone_from(&before.0);
    lane.clock.add(point);
    lane.queue.push_back(Item { work, before, point, context: lane.owner.root });
    // Nothing can be waiting for this item yet, so no other lane is affected.
    advance(state, id);
    if !state.lanes.all[id].queue.is_empty() && !state.lanes.busy.contains(&id) {
        state.lanes.busy.push(id);
    }
    point
}

/// Orders the lane's later work after `clock`.
pub fn wait_for(state: &mut State, id: LaneId, clock: &Clock) {
    state.lanes.all[id].clock.join(clock);
    submit(state, id, Op::Nothing.into());
}

pub fn hold(state: &mut State, id: LaneId) -> u64 {
    let hold = state.new_id();
    state.lanes.holds.push((hold, state.lanes.all[id].owner.context));
    submit(state, id, Op::Hold(hold).into());
    hold
}

/// Ends the holds that `chosen` picks by number and context, and says whether there were any.
pub fn resume(state: &mut State, chosen: impl Fn(u64, Raw) -> bool) -> bool {
    let count = state.lanes.holds.len();
    state.lanes.holds.retain(|(hold, context)| !chosen(*hold, *context));
    advance_all(state);
    state.lanes.holds.len() < count
}

/// Runs or starts what the lane can, and says whether anything ended.
fn advance(state: &mut State, id: LaneId) -> bool {
    let done = state.lanes.all[id].done;
    while let Some(item) = state.lanes.take_ready(id) {
        if item.work.op.is_slow() {
            workers::spawn(state, move |sim| {
                item.run_slowly(sim);
                sim.lanes.all[id].done = item.point.tick;
                advance_all(sim);
            });
        } else {
            item.run_quickly(state);
            state.lanes.all[id].done = item.point.tick;
        }
    }
    state.lanes.all[id].done > done
}

fn advance_all(state: &mut State) {
    let mut busy = std::mem::take(&mut state.lanes.busy);
    while busy.iter().filter(|id| advance(state, **id)).count() > 0 {}
    busy.retain(|id| !state.lanes.all[*id].queue.is_empty());
    state.lanes.busy = busy;
    state.announce();
}
