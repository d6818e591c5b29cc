//! Full queues. A call that finds its stream's queue full waits inside the driver, and so holds up other calls on
//! that stream, and those that need the whole context to themselves.

use std::collections::{BTreeMap, VecDeque};

use super::lanes::LaneId;
use super::prelude::*;

#[derive(Default)]
pub struct Congestion {
    /// The first tick of each call's work. A graph's launch takes one place, however many nodes it has.
    admitted: BTreeMap<LaneId, VecDeque<u64>>,
    blocked: Vec<Blocked>,
}

/// A call that waits for room.
struct Blocked {
    id: u64,
    lane: LaneId,
    root: Raw,
}

fn is_full(state: &State, lane: LaneId) -> bool {
    let Some(ticks) = state.congestion.admitted.get(&lane) else { return false };
    let (done, queued) = state.lanes.progress(lane);
    let calls_up_to = |last| ticks.partition_point(|tick| *tick <= last);
    calls_up_to(queued) - calls_up_to(done) >= state.config.queue_depth
}

impl Sim {
    /// Takes a place in the queue of a lane of the context `root`, for work that the caller is about to submit.
    pub fn wait_for_room(&mut self, lane: LaneId, root: Raw) {
        if is_full(self, lane) {
            let id = self.new_id();
            self.congestion.blocked.push(Blocked { id, lane, root });
            self.wait_until(|state| !is_full(state, lane));
            self.congestion.blocked.retain(|call| call.id != id);
            self.announce();
        }
        let (done, queued) = self.lanes.progress(lane);
        let ticks = self.congestion.admitted.entry(lane).or_default();
        ticks.drain(..ticks.partition_point(|tick| *tick <= done));
        // The last call may have failed, and queued nothing.
        if ticks.back() != Some(&(queued + 1)) {
            ticks.push_back(queued + 1);
        }
    }

    pub fn wait_out_launches_on(&mut self, lane: LaneId) {
        self.wait_out_launches(|call| call.lane == lane);
    }

    /// With no context, there is nothing to wait for.
    pub fn wait_out_launches_in(&mut self, root: Option<Raw>) {
        self.wait_out_launches(|call| Some(call.root) == root);
    }

    /// Only those that are blocked now count, so that a thread that keeps its queue full starves no other.
    fn wait_out_launches(&mut self, chosen: impl Fn(&Blocked) -> bool) {
        let Some(last) = self.congestion.blocked.iter().rfind(|call| chosen(call)).map(|call| call.id) else {
            return;
        };
        self.wait_until(|state| !state.congestion.blocked.iter().any(|call| call.id <= last && chosen(call)));
    }
}
