//! Streams: the handles of lanes, and the default streams of each context.

use crate::context::{self, About};
use crate::machine::arguments::Callback;
use crate::machine::lanes::{self, LaneId, Role};
use crate::machine::prelude::*;
use crate::machine::thread;
use crate::machine::work::{HostFunction, Op, Work};
use crate::{capture, documented, graph, green, pool};

pub const FAMILY: Family =
    Family { entries: ENTRIES, census: |state| vec![(c"stream", state.stream.table.len())], context_ended };

pub const LEGACY: Raw = 1;
const PER_THREAD: Raw = 2;
pub const NON_BLOCKING: u32 = 1;
pub const GREATEST_PRIORITY: i32 = -5;

#[derive(Default)]
pub struct Own {
    table: Table<Stream>,
    /// Made on first use. A per-thread stream has its thread's id.
    defaults: Vec<(Option<u64>, Stream)>,
}

#[derive(Clone, Copy)]
pub struct Stream {
    pub lane: LaneId,
    pub context: About,
    pub role: Role,
    id: u64,
    priority: i32,
}

fn open(state: &mut State, context: About, role: Role, priority: i32) -> Stream {
    let id = state.new_id();
    Stream { lane: state.lanes.open(context.owner(id, role)), context, role, id, priority }
}

fn close(state: &mut State, stream: Stream) {
    capture::stream_ended(state, stream);
    state.lanes.close(stream.lane);
}

fn close_defaults(state: &mut State, has_ended: impl Fn(Option<u64>, &Stream) -> bool) {
    let ended: Vec<_> =
        state.stream.defaults.extract_if(.., |(thread, stream)| has_ended(*thread, stream)).collect();
    ended.into_iter().for_each(|(_, stream)| close(state, stream));
}

fn context_ended(state: &mut State, context: Raw) {
    let lost = state.stream.table.lose(|stream| stream.context.raw == context);
    lost.into_iter().for_each(|stream| close(state, stream));
    close_defaults(state, |_, stream| stream.context.raw == context);
}

pub fn thread_ended(state: &mut State, id: u64) {
    close_defaults(state, |thread, _| thread == Some(id));
}

fn blocking_role(state: &mut State, context: About) -> Role {
    Role::Blocking { legacy: default_stream(state, context, None).lane }
}

fn default_stream(state: &mut State, context: About, thread: Option<u64>) -> Stream {
    let mut defaults = state.stream.defaults.iter();
    if let Some((_, stream)) =
        defaults.find(|(of, stream)| *of == thread && stream.context.raw == context.raw)
    {
        return *stream;
    }
    let role = if thread.is_some() { blocking_role(state, context) } else { Role::Legacy };
    let stream = open(state, context, role, 0);
    state.stream.defaults.push((thread, stream));
    stream
}

pub fn create(state: &mut State, context: About, flags: u32, priority: i32) -> Result<Raw> {
    require(flags <= NON_BLOCKING, INVALID_VALUE)?;
    let is_blocking = flags != NON_BLOCKING && !context.is_green();
    let role = if is_blocking { blocking_role(state, context) } else { Role::NonBlocking };
    let stream = open(state, context, role, priority.clamp(GREATEST_PRIORITY, 0));
    Ok(state.stream.table.insert(stream))
}

pub fn is_default(raw: Raw) -> bool {
    raw <= PER_THREAD
}

/// The stream that a caller means, whose context must be usable. It disturbs no capture.
pub fn find(state: &mut State, raw: Raw) -> Result<Stream> {
    if is_default(raw) {
        let context = context::current(state)?;
        require(raw != PER_THREAD || !context.is_green(), INVALID_HANDLE)?;
        state.process.has_used_per_thread_stream |= raw == PER_THREAD;
        return Ok(default_stream(state, context, (raw == PER_THREAD).then(thread::id)));
    }
    let stream = *state.stream.table.get(raw)?;
    context::check(state, stream.context.raw).map(|_| stream)
}

/// Like `find`, for a call that uses it: to use the legacy stream voids the capture of a blocking stream.
pub fn resolve(state: &mut State, raw: Raw) -> Result<Stream> {
    let stream = find(state, raw)?;
    capture::refuse_legacy(state, stream).map(|()| stream)
}

/// Like `resolve`, for a call that cannot be captured.
pub fn resolve_uncaptured(state: &mut State, raw: Raw) -> Result<Stream> {
    let stream = resolve(state, raw)?;
    capture::refuse_on_stream(state, stream).map(|()| stream)
}

/// What a call that queues work does first, if queues have a limit.
pub fn wait_for_room(sim: &mut Sim, raw: Raw) -> Result {
    if sim.config.queue_depth > 0 {
        let stream = find(sim, raw)?;
        if !capture::is_capturing(sim, stream) {
            if is_default(raw) && raw != PER_THREAD {
                sim.wait_out_launches_in(Some(stream.context.root));
            }
            sim.wait_for_room(stream.lane, stream.context.root);
        }
    }
    Ok(())
}

/// What a call does first if it needs the stream's context to itself.
pub fn wait_for_context(sim: &mut Sim, raw: Raw) {
    let root = match is_default(raw) {
        true => context::current(sim).ok().map(|context| context.root),
        false => sim.stream.table.find(raw).map(|stream| stream.context.root),
    };
    sim.wait_out_launches_in(root);
}

/// Queues `work`, or adds it to the graph that the stream is capturing.
pub fn enqueue(state: &mut State, stream: Stream, work: Work) -> Result {
    documented::check_copy(state, &work, stream.context)?;
    if capture::is_capturing(state, stream) {
        return capture::add(state, stream, graph::Action::Run(work));
    }
    lanes::submit(state, stream.lane, work);
    Ok(())
}

/// Waits for what the stream has queued, and answers with any fault in it.
pub fn synchronize(sim: &mut Sim, stream: Stream) -> Result {
    let clock = sim.lanes.end_of(stream.lane);
    sim.synchronize(&clock);
    context::check(sim, stream.context.raw).map(drop)
}

entry_points!(
    #[since(2000, CONTEXT | HELD_UP | EXCLUSIVE)]
    fn cuStreamCreate(sim: &mut Sim, stream: Out<Raw>, flags: u32) -> Result {
        let context = context::current(sim)?;
        stream.set(create(sim, context, flags, 0)?)
    }

    #[since(5050, CONTEXT | HELD_UP | EXCLUSIVE)]
    fn cuStreamCreateWithPriority(sim: &mut Sim, stream: Out<Raw>, flags: u32, priority: i32) -> Result {
        let context = context::current(sim)?;
        stream.set(create(sim, context, flags, priority)?)
    }

    #[since(4000, HELD_UP)]
    fn cuStreamDestroy_v2(sim: &mut Sim, stream: Raw) -> Result {
        require(!is_default(stream), INVALID_HANDLE)?;
        wait_for_context(sim, stream);
        context::check(sim, sim.stream.table.get_to_destroy(stream)?.context.raw)?;
        let stream = sim.stream.table.remove(stream)?;
        close(sim, stream);
        Ok(())
    }

    #[since(9020, PLAIN)]
    fn cuStreamGetCtx(sim: &mut Sim, stream: Raw, context: Out<Raw>) -> Result {
        let resolved = resolve(sim, stream)?;
        if capture::is_capturing(sim, resolved) {
            capture::member(sim, resolved)?;
        }
        let about = resolved.context;
        if !is_default(stream) {
            documented::check_stream_context(sim, about)?;
        }
        context.set(about.raw)
    }

    #[since(12050, PLAIN)]
    fn cuStreamGetCtx_v2(sim: &mut Sim, stream: Raw, context: MaybeOut<Raw>, green: MaybeOut<Raw>) -> Result {
        let about = resolve(sim, stream)?.context;
        context.set(about.root);
        green.set(green::with_view(sim, about.raw).unwrap_or(0));
        Ok(())
    }

    #[since(12080, PLAIN)]
    fn cuStreamGetDevice(sim: &mut Sim, stream: Raw, device: Out<i32>) -> Result {
        device.set(resolve_uncaptured(sim, stream)?.context.device as i32)
    }

    #[since(12000, PLAIN)]
    fn cuStreamGetId(sim: &mut Sim, stream: Raw, id: Out<u64>) -> Result {
        id.set(resolve_uncaptured(sim, stream)?.id)
    }

    #[since(5050, PLAIN)]
    fn cuStreamGetFlags(sim: &mut Sim, stream: Raw, flags: Out<u32>) -> Result {
        flags.set(if resolve_uncaptured(sim, stream)?.role == Role::NonBlocking { NON_BLOCKING } else { 0 })
    }

    #[since(5050, PLAIN)]
    fn cuStreamGetPriority(sim: &mut Sim, stream: Raw, priority: Out<i32>) -> Result {
        priority.set(resolve(sim, stream)?.priority)
    }

    #[since(2000, UNSAFE_IN_CAPTURE)]
    fn cuStreamQuery(sim: &mut Sim, stream: Raw) -> Result {
        let lane = resolve_uncaptured(sim, stream)?.lane;
        sim.wait_out_launches_on(lane);
        let clock = sim.lanes.end_of(lane);
        require(sim.lanes.has_passed(&clock), NOT_READY)?;
        sim.lanes.observe(&clock);
        Ok(())
    }

    #[since(2000, UNSAFE_IN_CAPTURE)]
    fn cuStreamSynchronize(sim: &mut Sim, stream: Raw) -> Result {
        let stream = resolve_uncaptured(sim, stream)?;
        synchronize(sim, stream).inspect(|()| pool::trim_to_thresholds(sim))
    }

    #[since(10000, HELD_UP)]
    fn cuLaunchHostFunc(sim: &mut Sim, stream: Raw, function: Callback, user: usize) -> Result {
        let function = HostFunction::new(function, user)?;
        wait_for_context(sim, stream);
        wait_for_room(sim, stream)?;
        let stream = resolve(sim, stream)?;
        enqueue(sim, stream, Op::Host(function).into())
    }
);
