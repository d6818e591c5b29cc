//! The ordering checker: vector clocks over lanes, and the history of a resource's uses.

use std::ops::Range;

use super::entry::Name;
use super::lanes::{LaneId, Lanes};
use super::thread;
use super::violation::{self, Violation};

/// A history keeps this many ranges for each lane. The latest is always among them, so only a check of part
/// of a resource can miss a use.
const RANGES_PER_LANE: usize = 256;

/// The end of the `tick`th piece of work on a lane.
#[derive(Clone, Copy)]
pub struct Point {
    pub lane: LaneId,
    pub tick: u64,
}

/// All the work up to some points, at most one for each lane.
#[derive(Clone, Default)]
pub struct Clock(pub(super) Vec<Point>);

impl Clock {
    pub fn add(&mut self, point: Point) {
        match self.0.iter_mut().find(|known| known.lane == point.lane) {
            Some(known) => known.tick = known.tick.max(point.tick),
            None => self.0.push(point),
        }
    }

    pub fn join(&mut self, other: &Clock) {
        other.0.iter().for_each(|point| self.add(*point));
    }

    pub fn points(&self) -> impl Iterator<Item = Point> {
        self.0.iter().copied()
    }

    pub fn covers(&self, point: Point) -> bool {
        self.0.iter().any(|known| known.lane == point.lane && known.tick >= point.tick)
    }
}

struct Access {
    point: Point,
    range: Range<u64>,
    by: Option<Name>,
}

/// The uses of a resource that the host does not know to be complete.
#[derive(Default)]
pub struct History(Vec<Access>);

/// The range of a resource that has no parts.
pub const WHOLE: Range<u64> = 0..u64::MAX;

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl History {
    pub fn add(&mut self, lanes: &Lanes, point: Point, range: Range<u64>) {
        let earlier = |old: &Access| old.point.lane == point.lane && old.point.tick <= point.tick;
        let covered =
            |old: &Access| earlier(old) && range.start <= old.range.start && old.range.end <= range.end;
        self.0.retain(|old| !lanes.is_harmless(old.point) && !covered(old));
        if self.0.iter().filter(|old| earlier(old)).count() >= RANGES_PER_LANE
            && let Some(oldest) = self.0.iter().position(earlier)
        {
            self.0.remove(oldest);
        }
        self.0.push(Access { point, range, by: thread::CALL.get() });
    }

    /// Records a violation unless every use of `range` is covered by `clock`, or known to be complete.
    /// `what` says what happens to the resource.
    pub fn check(&self, lanes: &Lanes, clock: &Clock, range: &Range<u64>, what: impl std::fmt::Display) {
        let is_ordered = |point| clock.covers(point) || lanes.is_harmless(point);
        if let Some(access) = self.0.iter().find(|old| overlap(&old.range, range) && !is_ordered(old.point)) {
            let by = access.by.map_or("a kernel".into(), |name| name.text().to_string_lossy());
            let stream = lanes.stream_id(access.point.lane);
            violation::record(
                Violation::Unordered,
                format_args!("{what}, but not after its use by {by} on the stream with id {stream}"),
            );
        }
    }
}
