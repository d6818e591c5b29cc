//! Stream capture, and the calls that void one.

use crate::graph::{self, Action};
use crate::machine::lanes::Role;
use crate::machine::prelude::*;
use crate::machine::thread;
use crate::stream::{self, Stream};

pub const FAMILY: Family = Family::of(ENTRIES);

const GLOBAL: i32 = 0;
const RELAXED: i32 = 2;

const SET_DEPENDENCIES: u32 = 1;

const NONE: i32 = 0;
const ACTIVE: i32 = 1;
const INVALIDATED: i32 = 2;

pub type Own = Vec<Capture>;

pub struct Capture {
    id: u64,
    /// 0 once it has been destroyed with the graph around it.
    graph: Raw,
    mode: i32,
    thread: u64,
    is_void: bool,
    /// The first began the capture.
    members: Vec<Member>,
}

pub struct Member {
    stream: Stream,
    /// The nodes that the stream's next one depends on.
    pub frontier: Vec<Raw>,
    /// A default `CUgraphEdgeData` for each of them, for the caller who last asked.
    edge_data: Vec<u64>,
}

impl Member {
    fn new(stream: Stream, frontier: Vec<Raw>) -> Member {
        Member { stream, frontier, edge_data: Vec::new() }
    }

    fn depend_on(&mut self, nodes: &[Raw]) {
        self.frontier.retain(|node| !nodes.contains(node));
        self.frontier.extend(nodes);
    }
}

/// What an event remembers of a capture.
#[derive(Clone)]
pub struct Mark {
    capture: u64,
    frontier: Vec<Raw>,
}

impl Capture {
    fn has(&self, wanted: impl Fn(&Stream) -> bool) -> bool {
        self.members.iter().any(|member| wanted(&member.stream))
    }

    fn blocks(&self, stream: Stream) -> bool {
        self.has(|member| member.role == Role::Blocking { legacy: stream.lane })
    }
}

/// The indexes of the stream's capture, and of the stream among its members.
fn place_of(state: &State, stream: Stream) -> Option<(usize, usize)> {
    state.capture.iter().enumerate().find_map(|(index, capture)| {
        Some((index, capture.members.iter().position(|member| member.stream.lane == stream.lane)?))
    })
}

/// A capturing stream's graph and its place in it, unless the capture is void.
pub fn member(state: &mut State, stream: Stream) -> Result<(Raw, &mut Member)> {
    let (index, member) = place_of(state, stream).ok_or(ILLEGAL_STATE)?;
    let capture = &mut state.capture[index];
    require(!capture.is_void, STREAM_CAPTURE_INVALIDATED)?;
    Ok((capture.graph, &mut capture.members[member]))
}

/// It is, even if the capture is void.
pub fn is_capturing(state: &State, stream: Stream) -> bool {
    place_of(state, stream).is_some()
}

pub fn is_building(state: &State, graph: Raw) -> bool {
    state.capture.iter().any(|capture| capture.graph == graph)
}

pub fn graph_destroyed(state: &mut State, graph: Raw) {
    for capture in state.capture.iter_mut().filter(|capture| capture.graph == graph) {
        (capture.graph, capture.is_void) = (0, true);
    }
}

/// A failed capture destroys its graph, even one that it was given.
fn discard(state: &mut State, graph: Raw) {
    if graph::discard(state, graph).is_err() {
        violation::record(Violation::Crash, "the graph that it captures into has been destroyed");
    }
}

/// Voids the captures that `spoils` picks, and fails with `code` if there are any.
fn refuse(state: &mut State, code: Code, spoils: impl Fn(&Capture) -> bool) -> Result {
    let mut outcome = Ok(());
    for capture in state.capture.iter_mut().filter(|capture| spoils(capture)) {
        (capture.is_void, outcome) = (true, Err(code));
    }
    outcome
}

pub fn refuse_unsafe_call(state: &mut State) -> Result {
    let (mode, thread) = (state.threads.current().capture_mode, thread::id());
    refuse(state, STREAM_CAPTURE_UNSUPPORTED, |capture| match capture.thread == thread {
        true => mode != RELAXED && capture.mode != RELAXED,
        false => mode == GLOBAL && capture.mode == GLOBAL,
    })
}

pub fn refuse_legacy(state: &mut State, stream: Stream) -> Result {
    refuse(state, STREAM_CAPTURE_IMPLICIT, |capture| capture.blocks(stream))
}

pub fn refuse_on_stream(state: &mut State, stream: Stream) -> Result {
    refuse(state, STREAM_CAPTURE_UNSUPPORTED, |capture| capture.has(|member| member.lane == stream.lane))
}

pub fn refuse_in_context(state: &mut State, context: Raw) -> Result {
    let is_inside = |stream: &Stream| stream.context.raw == context;
    refuse(state, STREAM_CAPTURE_UNSUPPORTED, |capture| capture.has(is_inside))
}

/// Fails a question about an event whose capture has not ended.
pub fn refuse_mark(state: &mut State, mark: &Mark) -> Result {
    refuse(state, CAPTURED_EVENT, |capture| capture.id == mark.capture)
}

/// Fails a wait by a capturing stream for work outside its capture.
pub fn refuse_outside_work(state: &mut State, stream: Stream) -> Result {
    member(state, stream)?;
    refuse_on_stream(state, stream).map_err(|_| STREAM_CAPTURE_ISOLATION)
}

/// Adds a node at the end of a capturing stream.
pub fn add(state: &mut State, stream: Stream, action: Action) -> Result {
    let (graph, Member { frontier, .. }) = member(state, stream)?;
    let dependencies = frontier.clone();
    let node = graph::add_node(state, graph, action, dependencies)?;
    graph::note_captured_in(state, node, stream.context)?;
    member(state, stream)?.1.frontier = vec![node];
    Ok(())
}

pub fn mark(state: &mut State, stream: Stream) -> Result<Mark> {
    let frontier = member(state, stream)?.1.frontier.clone();
    let (index, _) = place_of(state, stream).ok_or(ILLEGAL_STATE)?;
    Ok(Mark { capture: state.capture[index].id, frontier })
}

/// Makes `stream` wait for a mark, and so join its capture.
pub fn join(state: &mut State, stream: Stream, mark: &Mark) -> Result {
    let index = state.capture.iter().position(|capture| capture.id == mark.capture).ok_or(INVALID_VALUE)?;
    require(!state.capture[index].is_void, STREAM_CAPTURE_INVALIDATED)?;
    match place_of(state, stream) {
        Some((own, _)) if own == index => {}
        Some((own, _)) => {
            let own = state.capture[own].id;
            return refuse(state, STREAM_CAPTURE_MERGE, |capture| [own, mark.capture].contains(&capture.id));
        }
        None if stream.role == Role::Legacy => {
            return refuse(state, STREAM_CAPTURE_IMPLICIT, |capture| capture.id == mark.capture);
        }
        None => state.capture[index].members.push(Member::new(stream, Vec::new())),
    }
    member(state, stream).map(|(_, member)| member.depend_on(&mark.frontier))
}

fn update_dependencies(state: &mut State, stream: Raw, nodes: Vec<Raw>, flags: u32) -> Result {
    require(flags <= SET_DEPENDENCIES, INVALID_VALUE)?;
    let stream = stream::find(state, stream)?;
    let (graph, _) = member(state, stream)?;
    graph::check_members(state, graph, &nodes)?;
    let (_, member) = member(state, stream)?;
    if flags == SET_DEPENDENCIES {
        member.frontier.clear();
    }
    member.depend_on(&nodes);
    Ok(())
}

/// Begins a capture into a graph after some of its nodes, or else into a new one.
fn begin(state: &mut State, stream: Raw, mode: i32, graph: Option<(Raw, Vec<Raw>)>) -> Result {
    require((GLOBAL..=RELAXED).contains(&mode), INVALID_VALUE)?;
    let stream = stream::find(state, stream)?;
    require(stream.role != Role::Legacy, STREAM_CAPTURE_UNSUPPORTED)?;
    require(!is_capturing(state, stream), ILLEGAL_STATE)?;
    let (graph, frontier) = graph.unwrap_or_else(|| (graph::create(state), Vec::new()));
    let (id, members) = (state.new_id(), vec![Member::new(stream, frontier)]);
    state.capture.push(Capture { id, graph, mode, thread: thread::id(), is_void: false, members });
    Ok(())
}

fn end(state: &mut State, stream: Stream) -> Result<Raw> {
    let (index, member) = place_of(state, stream).ok_or(ILLEGAL_STATE)?;
    if member != 0 {
        state.capture[index].is_void = true;
        return Err(STREAM_CAPTURE_UNMATCHED);
    }
    let Capture { graph, mode, thread, is_void, members, .. } = state.capture.remove(index);
    let is_joined = || {
        let reached = graph::ancestors(state, &members[0].frontier);
        members.iter().flat_map(|member| &member.frontier).all(|node| reached.contains(node))
    };
    let outcome = require(mode == RELAXED || thread == thread::id(), STREAM_CAPTURE_WRONG_THREAD)
        .and(require(!is_void, STREAM_CAPTURE_INVALIDATED))
        .and(require(members.len() == 1 || is_joined(), STREAM_CAPTURE_UNJOINED));
    outcome.map(|()| graph).inspect_err(|_| discard(state, graph))
}

/// A capture ends with the stream that began it. Any other member just leaves.
pub fn stream_ended(state: &mut State, stream: Stream) {
    match place_of(state, stream) {
        Some((index, 0)) => {
            let graph = state.capture.remove(index).graph;
            discard(state, graph);
        }
        Some((index, member)) => drop(state.capture[index].members.remove(member)),
        None => {}
    }
}

/// The stream's status, and its capture if that is active.
fn look(state: &mut State, stream: Raw) -> Result<(i32, Option<(&mut Capture, usize)>)> {
    let stream = stream::find(state, stream)?;
    require(!state.capture.iter().any(|capture| capture.blocks(stream)), STREAM_CAPTURE_IMPLICIT)?;
    Ok(match place_of(state, stream).map(|(index, member)| (&mut state.capture[index], member)) {
        None => (NONE, None),
        Some((capture, _)) if capture.is_void => (INVALIDATED, None),
        active => (ACTIVE, active),
    })
}

struct Info {
    status: Out<i32>,
    id: MaybeOut<u64>,
    graph: MaybeOut<Raw>,
    dependencies: MaybeOut<*const Raw>,
    edge_data: Option<MaybeOut<*const u64>>,
    count: MaybeOut<usize>,
}

fn describe(state: &mut State, stream: Raw, out: Info) -> Result {
    let (status, active) = look(state, stream)?;
    if let Some((capture, member)) = active {
        out.id.set(capture.id);
        out.graph.set(capture.graph);
        let member = &mut capture.members[member];
        out.dependencies.set(member.frontier.as_ptr());
        if let Some(edge_data) = out.edge_data {
            member.edge_data.resize(member.frontier.len(), 0);
            edge_data.set(member.edge_data.as_ptr());
        }
        out.count.set(member.frontier.len());
    }
    out.status.set(status)
}

entry_points!(
    #[since(10010, WORKS_IN_CALLBACK)]
    fn cuThreadExchangeStreamCaptureMode(sim: &mut Sim, mode: Out<i32>) -> Result {
        let next = mode.get()?;
        require((GLOBAL..=RELAXED).contains(&next), INVALID_VALUE)?;
        mode.set(std::mem::replace(&mut sim.threads.current().capture_mode, next))
    }

    #[since(10010, PLAIN)]
    fn cuStreamBeginCapture_v2(sim: &mut Sim, stream: Raw, mode: i32) -> Result {
        stream::wait_for_context(sim, stream);
        begin(sim, stream, mode, None)
    }

    #[since(12030, PLAIN)]
    fn cuStreamBeginCaptureToGraph(
        sim: &mut Sim,
        stream: Raw,
        graph: Raw,
        dependencies: In<Raw>,
        edge_data: In<u64>,
        count: usize,
        mode: i32,
    ) -> Result {
        stream::wait_for_context(sim, stream);
        let dependencies = dependencies.to_vec(count)?;
        graph::check_plain_edges(edge_data, count)?;
        graph::check_members(sim, graph, &dependencies)?;
        require(!is_building(sim, graph), ILLEGAL_STATE)?;
        begin(sim, stream, mode, Some((graph, dependencies)))
    }

    #[since(11030, PLAIN)]
    fn cuStreamUpdateCaptureDependencies(
        sim: &mut Sim,
        stream: Raw,
        nodes: In<Raw>,
        count: usize,
        flags: u32,
    ) -> Result {
        update_dependencies(sim, stream, nodes.to_vec(count)?, flags)
    }

    #[since(12030, PLAIN)]
    fn cuStreamUpdateCaptureDependencies_v2(
        sim: &mut Sim,
        stream: Raw,
        nodes: In<Raw>,
        edge_data: In<u64>,
        count: usize,
        flags: u32,
    ) -> Result {
        graph::check_plain_edges(edge_data, count)?;
        update_dependencies(sim, stream, nodes.to_vec(count)?, flags)
    }

    #[since(10000, PLAIN)]
    fn cuStreamEndCapture(sim: &mut Sim, stream: Raw, graph: MaybeOut<Raw>) -> Result {
        graph.set(0);
        let stream = stream::find(sim, stream)?;
        end(sim, stream).map(|captured| graph.set(captured))
    }

    #[since(10000, PLAIN)]
    fn cuStreamIsCapturing(sim: &mut Sim, stream: Raw, status: Out<i32>) -> Result {
        status.set(look(sim, stream)?.0)
    }

    #[since(11030, PLAIN)]
    fn cuStreamGetCaptureInfo_v2(
        sim: &mut Sim,
        stream: Raw,
        status: Out<i32>,
        id: MaybeOut<u64>,
        graph: MaybeOut<Raw>,
        dependencies: MaybeOut<*const Raw>,
        count: MaybeOut<usize>,
    ) -> Result {
        describe(sim, stream, Info { status, id, graph, dependencies, edge_data: None, count })
    }

    #[since(12030, PLAIN)]
    fn cuStreamGetCaptureInfo_v3(
        sim: &mut Sim,
        stream: Raw,
        status: Out<i32>,
        id: MaybeOut<u64>,
        graph: MaybeOut<Raw>,
        dependencies: MaybeOut<*const Raw>,
        edge_data: MaybeOut<*const u64>,
        count: MaybeOut<usize>,
    ) -> Result {
        describe(sim, stream, Info { status, id, graph, dependencies, edge_data: Some(edge_data), count })
    }
);
