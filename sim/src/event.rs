//! Events.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::capture::{self, Mark};
use crate::context::{self, About};
use crate::graph::Action;
use crate::machine::clock::Clock;
use crate::machine::lanes;
use crate::machine::prelude::*;
use crate::machine::work::Op;
use crate::pool;
use crate::stream::{self, Stream};

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| vec![(c"event", state.event.len())],
    context_ended: |state, context| drop(state.event.lose(|event| event.context.raw == context)),
};

const BLOCKING_SYNC: u32 = 1;
pub const DISABLE_TIMING: u32 = 2;
pub const INTERPROCESS: u32 = 4;
/// In a capture, the record or the wait becomes a node of its own.
const EXTERNAL: u32 = 1;

/// How often a wait for another process looks.
const POLL: Duration = Duration::from_micros(200);

pub type Own = Table<Event>;

pub struct Event {
    pub context: About,
    pub flags: u32,
    pub shared: Option<Arc<dyn Shared>>,
    last: Record,
}

/// The part of an interprocess event that other processes see.
pub trait Shared: Send + Sync + std::any::Any {
    /// Counts a new record, and returns its number.
    fn begin_record(&self) -> u64;
    fn finish_record(&self, number: u64);
    /// The number of the latest record by any process.
    fn latest(&self) -> u64;
    fn has_finished(&self, number: u64) -> bool;
}

#[derive(Clone)]
enum Record {
    Never,
    Queued { clock: Clock, time: Option<Arc<OnceLock<Instant>>> },
    Captured(Mark),
}

/// What an event stands for just now.
struct Awaited {
    context: Raw,
    clock: Clock,
    elsewhere: Option<(Arc<dyn Shared>, u64)>,
}

impl Awaited {
    /// An operation that waits for the record by another process, if that has not finished.
    fn wait_elsewhere(&self) -> Option<Arc<dyn Fn() + Send + Sync>> {
        let (shared, number) =
            self.elsewhere.clone().filter(|(shared, number)| !shared.has_finished(*number))?;
        Some(Arc::new(move || {
            while !shared.has_finished(number) {
                std::thread::sleep(POLL);
            }
        }))
    }
}

pub fn create(state: &mut State, flags: u32) -> Result<Raw> {
    require(flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS) == 0, INVALID_VALUE)?;
    require(flags & (DISABLE_TIMING | INTERPROCESS) != INTERPROCESS, INVALID_VALUE)?;
    // One made in a green context belongs to the primary one.
    let root = context::current(state)?.root;
    let context = context::check(state, root)?;
    let shared = (flags & INTERPROCESS != 0).then(crate::ipc::share_event).transpose()?;
    Ok(state.event.insert(Event { context, flags, shared, last: Record::Never }))
}

/// An event whose context is usable.
pub fn get(state: &State, raw: Raw) -> Result<&Event> {
    let event = state.event.get(raw)?;
    context::check(state, event.context.raw).map(|_| event)
}

fn awaited(state: &mut State, raw: Raw) -> Result<Awaited> {
    let event = get(state, raw)?;
    let elsewhere = event.shared.clone().map(|shared| (shared.clone(), shared.latest()));
    let context = event.context.raw;
    match event.last.clone() {
        Record::Never => Ok(Awaited { context, clock: Clock::default(), elsewhere }),
        Record::Queued { clock, .. } => Ok(Awaited { context, clock, elsewhere }),
        Record::Captured(mark) => capture::refuse_mark(state, &mark).and(Err(INVALID_VALUE)),
    }
}

/// Records on a stream that is not capturing, whatever its context.
pub fn record_now(state: &mut State, raw: Raw, stream: Stream) -> Result {
    let event = get(state, raw)?;
    let time = (event.flags & DISABLE_TIMING == 0).then(Arc::<OnceLock<Instant>>::default);
    let op = match (time.clone(), event.shared.clone()) {
        (Some(time), _) => Op::bookkeeping(move |_| _ = time.set(Instant::now())),
        (None, Some(shared)) => {
            let number = shared.begin_record();
            Op::bookkeeping(move |_| shared.finish_record(number))
        }
        (None, None) => Op::Nothing,
    };
    lanes::submit(state, stream.lane, op.into());
    state.event.get_mut(raw)?.last = Record::Queued { clock: state.lanes.end_of(stream.lane), time };
    Ok(())
}

/// Makes a stream that is not capturing wait.
pub fn wait_now(state: &mut State, raw: Raw, stream: Stream) -> Result {
    let awaited = awaited(state, raw)?;
    lanes::wait_for(state, stream.lane, &awaited.clock);
    if let Some(wait) = awaited.wait_elsewhere() {
        lanes::submit(state, stream.lane, Op::Blocking(wait).into());
    }
    Ok(())
}

fn record(sim: &mut Sim, raw: Raw, stream: Raw, flags: u32) -> Result {
    stream::wait_for_room(sim, stream)?;
    let state = &mut **sim;
    require(flags <= EXTERNAL, INVALID_VALUE)?;
    let root = get(state, raw)?.context.root;
    let stream = stream::resolve(state, stream)?;
    require(stream.context.root == root, INVALID_HANDLE)?;
    match (capture::is_capturing(state, stream), flags) {
        (false, EXTERNAL) => Err(ILLEGAL_STATE),
        (false, _) => record_now(state, raw, stream),
        (true, EXTERNAL) => capture::add(state, stream, Action::Record(raw)),
        (true, _) => {
            state.event.get_mut(raw)?.last = Record::Captured(capture::mark(state, stream)?);
            Ok(())
        }
    }
}

/// To ask about an event is unsafe in a capture, but one that is part of a capture says that first.
fn refuse_in_capture(state: &mut State, raw: Raw) -> Result {
    if let Some(Record::Captured(mark)) = state.event.find(raw).map(|event| event.last.clone()) {
        capture::refuse_mark(state, &mark)?;
    }
    capture::refuse_unsafe_call(state)
}

fn query(state: &mut State, raw: Raw) -> Result {
    let awaited = awaited(state, raw)?;
    require(state.lanes.has_passed(&awaited.clock) && awaited.wait_elsewhere().is_none(), NOT_READY)?;
    state.lanes.observe(&awaited.clock);
    Ok(())
}

fn elapsed(state: &mut State, milliseconds: Out<f32>, start: Raw, end: Raw) -> Result {
    let time_of = |raw| match &get(state, raw)?.last {
        Record::Queued { time: Some(time), .. } => Ok(time.get().copied()),
        _ => Err(INVALID_HANDLE),
    };
    let times = time_of(start)?.zip(time_of(end)?);
    require(get(state, start)?.context.root == get(state, end)?.context.root, INVALID_HANDLE)?;
    let (from, to) = times.ok_or(NOT_READY)?;
    query(state, start).and(query(state, end))?;
    milliseconds.set(1000.0 * ((to - from).as_secs_f32() - (from - to).as_secs_f32()))
}

entry_points!(
    #[since(2000, CONTEXT | HELD_UP | EXCLUSIVE)]
    fn cuEventCreate(sim: &mut Sim, event: Out<Raw>, flags: u32) -> Result {
        event.set(create(sim, flags)?)
    }

    #[since(4000, HELD_UP)]
    fn cuEventDestroy_v2(sim: &mut Sim, event: Raw) -> Result {
        let root = sim.event.find(event).map(|event| event.context.root);
        sim.wait_out_launches_in(root);
        context::check(sim, sim.event.get_to_destroy(event)?.context.raw)?;
        sim.event.remove(event).map(drop)
    }

    #[since(2000, HELD_UP)]
    fn cuEventRecord(sim: &mut Sim, event: Raw, stream: Raw) -> Result {
        record(sim, event, stream, 0)
    }

    #[since(11010, HELD_UP)]
    fn cuEventRecordWithFlags(sim: &mut Sim, event: Raw, stream: Raw, flags: u32) -> Result {
        record(sim, event, stream, flags)
    }

    #[since(3020, PLAIN)]
    fn cuStreamWaitEvent(sim: &mut Sim, stream: Raw, event: Raw, flags: u32) -> Result {
        require(flags <= EXTERNAL, INVALID_VALUE)?;
        stream::wait_for_room(sim, stream)?;
        let stream = stream::resolve(sim, stream)?;
        match (get(sim, event)?.last.clone(), capture::is_capturing(sim, stream)) {
            (_, true) if flags == EXTERNAL => capture::add(sim, stream, Action::Wait(event)),
            (_, false) if flags == EXTERNAL => Err(ILLEGAL_STATE),
            (Record::Captured(mark), _) => capture::join(sim, stream, &mark),
            (_, false) => wait_now(sim, event, stream),
            (Record::Never, true) => capture::member(sim, stream).map(drop),
            (Record::Queued { .. }, true) => capture::refuse_outside_work(sim, stream),
        }
    }

    #[since(2000, PLAIN)]
    fn cuEventQuery(sim: &mut Sim, event: Raw) -> Result {
        refuse_in_capture(sim, event)?;
        query(sim, event)
    }

    #[since(2000, PLAIN)]
    fn cuEventSynchronize(sim: &mut Sim, event: Raw) -> Result {
        refuse_in_capture(sim, event)?;
        let awaited = awaited(sim, event)?;
        sim.synchronize(&awaited.clock);
        if let Some(wait) = awaited.wait_elsewhere() {
            sim.unlocked(|| wait());
        }
        pool::trim_to_thresholds(sim);
        context::check(sim, awaited.context).map(drop)
    }

    #[since(2000, UNSAFE_IN_CAPTURE)]
    fn cuEventElapsedTime(sim: &mut Sim, milliseconds: Out<f32>, start: Raw, end: Raw) -> Result {
        elapsed(sim, milliseconds, start, end)
    }

    #[since(12080, UNSAFE_IN_CAPTURE)]
    fn cuEventElapsedTime_v2(sim: &mut Sim, milliseconds: Out<f32>, start: Raw, end: Raw) -> Result {
        elapsed(sim, milliseconds, start, end)
    }
);
