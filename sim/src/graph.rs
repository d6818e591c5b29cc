//! Graphs, and their executables. A launch queues the nodes one after another, in an order that the edges allow.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use crate::machine::clock::Clock;
use crate::machine::lanes;
use crate::machine::prelude::*;
use crate::machine::regions::{self, Kind, Region};
use crate::machine::storage::Storage;
use crate::machine::work::{Op, Work};
use crate::stream::{self, Stream};
use crate::{capture, context, event, user_object};

pub const FAMILY: Family = Family {
    entries: ENTRIES,
    census: |state| vec![(c"graph", state.graph.graphs.len()), (c"graph_exec", state.graph.execs.len())],
    // The driver never lets go of a lost executable's user objects.
    context_ended: |state, context| drop(state.graph.execs.lose(|exec| exec.context == context)),
};

const MOVE: u32 = 1;
const AUTO_FREE_ON_LAUNCH: u64 = 1;

#[derive(Default)]
pub struct Own {
    graphs: Table<Graph>,
    nodes: Table<Node>,
    execs: Table<Exec>,
}

/// How many references there are to each user object.
type Objects = BTreeMap<Raw, u64>;

#[derive(Default)]
struct Graph {
    nodes: Vec<Raw>,
    objects: Objects,
}

#[derive(Clone)]
struct Node {
    action: Action,
    dependencies: Vec<Raw>,
}

#[derive(Clone)]
pub enum Action {
    Run(Work),
    Record(Raw),
    Wait(Raw),
    Allocate(Allocation),
    Free(u64),
}

/// Memory that has its address for as long as its node exists, but is allocated only by a launch.
#[derive(Clone)]
pub struct Allocation {
    storage: Arc<Storage>,
    size: usize,
    region: u64,
    device: usize,
}

struct Exec {
    context: Raw,
    flags: u64,
    /// Each with the node that it was copied from, and after its dependencies.
    nodes: Vec<(Raw, Node)>,
    objects: Objects,
    last_launch: Clock,
}

pub fn create(state: &mut State) -> Raw {
    state.graph.graphs.insert(Graph::default())
}

pub fn destroy(state: &mut State, raw: Raw) -> Result {
    let graph = state.graph.graphs.remove(raw)?;
    graph.nodes.iter().try_for_each(|node| state.graph.nodes.remove(*node).map(drop))?;
    release_all(state, &graph.objects)
}

pub fn add_node(state: &mut State, graph: Raw, action: Action, dependencies: Vec<Raw>) -> Result<Raw> {
    let Own { graphs, nodes, .. } = &mut state.graph;
    let graph = graphs.get_mut(graph)?;
    let node = nodes.insert(Node { action, dependencies });
    graph.nodes.push(node);
    Ok(node)
}

/// These nodes, and all that they depend on.
pub fn ancestors(state: &State, nodes: &[Raw]) -> BTreeSet<Raw> {
    let (mut reached, mut pending) = (BTreeSet::new(), nodes.to_vec());
    while let Some(raw) = pending.pop() {
        if let Some(node) = state.graph.nodes.find(raw).filter(|_| reached.insert(raw)) {
            pending.extend(&node.dependencies);
        }
    }
    reached
}

/// Copies of a graph's nodes, each after its dependencies. A cycle answers 1.
fn in_order(state: &State, graph: &Graph) -> Result<Vec<(Raw, Node)>> {
    let (mut ordered, mut placed, mut left) = (Vec::new(), BTreeSet::new(), graph.nodes.clone());
    while !left.is_empty() {
        let before = ordered.len();
        for raw in std::mem::take(&mut left) {
            let node = state.graph.nodes.get(raw)?;
            if node.dependencies.iter().all(|dependency| placed.contains(dependency)) {
                placed.insert(raw);
                ordered.push((raw, node.clone()));
            } else {
                left.push(raw);
            }
        }
        require(ordered.len() > before, INVALID_VALUE)?;
    }
    Ok(ordered)
}

/// What the nodes of all live graphs and executables do.
fn all_actions(state: &State) -> impl Iterator<Item = &Action> {
    let copies = state.graph.execs.iter().flat_map(|(_, exec)| &exec.nodes).map(|(_, node)| node);
    state.graph.nodes.iter().map(|(_, node)| node).chain(copies).map(|node| &node.action)
}

pub fn refers_to(state: &State, range: &Range<u64>) -> bool {
    all_actions(state).any(|action| matches!(action, Action::Run(work) if work.uses(range)))
}

/// The range and the region id of the memory that some node allocates around `address`.
pub fn planned_allocation(state: &State, address: u64) -> Option<(Range<u64>, u64)> {
    // Most addresses that get here are pageable memory, and there may be many nodes.
    crate::machine::storage::is_ours(address).then_some(())?;
    all_actions(state).find_map(|action| {
        let Action::Allocate(Allocation { storage, size, region, .. }) = action else { return None };
        Some((storage.address..storage.address + *size as u64, *region))
            .filter(|(range, _)| range.contains(&address))
    })
}

pub fn capture_allocation(state: &mut State, stream: Stream, size: usize) -> Result<u64> {
    require(size <= state.config.device_memory, OUT_OF_MEMORY)?;
    let storage = Arc::new(Storage::allocate(size)?);
    let address = storage.address;
    let allocation = Allocation { storage, size, region: state.new_id(), device: stream.context.device };
    capture::add(state, stream, Action::Allocate(allocation)).map(|()| address)
}

/// A graph can only free what a graph allocates.
pub fn capture_free(state: &mut State, stream: Stream, address: u64) -> Result {
    capture::member(state, stream)?;
    require(
        planned_allocation(state, address).is_some_and(|(range, _)| range.start == address),
        INVALID_VALUE,
    )?;
    capture::add(state, stream, Action::Free(address))
}

fn retain_all(state: &mut State, objects: &Objects) -> Result {
    objects.iter().try_for_each(|(object, count)| user_object::retain(state, *object, *count))
}

fn release_all(state: &mut State, objects: &Objects) -> Result {
    objects.iter().try_for_each(|(object, count)| user_object::release(state, *object, *count))
}

fn launch(state: &mut State, raw: Raw, stream: Stream) -> Result {
    let Exec { context, flags, nodes, objects, last_launch } = state.graph.execs.get(raw)?;
    context::check(state, *context)?;
    let unfreed = nodes.iter().filter_map(|(_, node)| match &node.action {
        Action::Allocate(allocation) => state.regions.find(allocation.storage.address),
        _ => None,
    });
    let frees: Vec<_> = unfreed.map(|region| Action::Free(region.address)).collect();
    require(frees.is_empty() || flags & AUTO_FREE_ON_LAUNCH != 0, INVALID_VALUE)?;
    let actions: Vec<_> =
        frees.into_iter().chain(nodes.iter().map(|(_, node)| node.action.clone())).collect();
    let (objects, last_launch) = (objects.clone(), last_launch.clone());

    lanes::wait_for(state, stream.lane, &last_launch);
    let outcome = actions.into_iter().try_for_each(|action| perform(state, action, stream));
    let end = state.lanes.end_of(stream.lane);
    retain_all(state, &objects)?;
    objects.keys().for_each(|object| user_object::note_launch(state, *object, &end));
    state.graph.execs.get_mut(raw)?.last_launch = end;
    lanes::submit(state, stream.lane, Op::bookkeeping(move |state| _ = release_all(state, &objects)).into());
    outcome
}

fn perform(state: &mut State, action: Action, stream: Stream) -> Result {
    match action {
        Action::Run(work) => _ = lanes::submit(state, stream.lane, work),
        Action::Record(event) => event::record_now(state, event, stream)?,
        Action::Wait(event) => event::wait_now(state, event, stream)?,
        Action::Allocate(Allocation { storage, size, region, device }) => {
            state.regions.insert(Region::over(region, Kind::Pooled, storage, size, device));
        }
        Action::Free(address) => {
            state.regions.to_free(address, &[Kind::Pooled])?;
            regions::free_on(state, address, stream.lane);
        }
    }
    Ok(())
}

entry_points!(
    #[since(10000, PLAIN)]
    fn cuGraphCreate(sim: &mut Sim, graph: Out<Raw>, flags: u32) -> Result {
        require(flags == 0, INVALID_VALUE)?;
        graph.set(create(sim))
    }

    #[since(10000, PLAIN)]
    fn cuGraphDestroy(sim: &mut Sim, graph: Raw) -> Result {
        require(!capture::is_building(sim, graph), ILLEGAL_STATE)?;
        destroy(sim, graph)
    }

    #[since(11030, PLAIN)]
    fn cuGraphRetainUserObject(sim: &mut Sim, graph: Raw, object: Raw, count: u32, flags: u32) -> Result {
        require(flags <= MOVE, INVALID_VALUE)?;
        let count = user_object::checked_count(count)?;
        sim.graph.graphs.get(graph)?;
        user_object::retain(sim, object, if flags == MOVE { 0 } else { count })?;
        *sim.graph.graphs.get_mut(graph)?.objects.entry(object).or_default() += count;
        Ok(())
    }

    #[since(11030, PLAIN)]
    fn cuGraphReleaseUserObject(sim: &mut Sim, graph: Raw, object: Raw, count: u32) -> Result {
        let count = user_object::checked_count(count)?;
        let objects = &mut sim.graph.graphs.get_mut(graph)?.objects;
        match objects.get(&object).and_then(|held| held.checked_sub(count)).ok_or(INVALID_VALUE)? {
            0 => objects.remove(&object),
            left => objects.insert(object, left),
        };
        user_object::release(sim, object, count)
    }

    #[since(11040, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuGraphInstantiateWithFlags(sim: &mut Sim, exec: Out<Raw>, graph: Raw, flags: u64) -> Result {
        require(flags < 16, INVALID_VALUE)?;
        let context = context::current(sim)?.root;
        let graph = sim.graph.graphs.get(graph)?;
        let (nodes, objects) = (in_order(sim, graph)?, graph.objects.clone());
        retain_all(sim, &objects)?;
        exec.set(sim.graph.execs.insert(Exec {
            context,
            flags,
            nodes,
            objects,
            last_launch: Clock::default(),
        }))
    }

    #[since(10000, UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuGraphExecDestroy(sim: &mut Sim, exec: Raw) -> Result {
        let exec = sim.graph.execs.remove(exec)?;
        release_all(sim, &exec.objects)
    }

    #[since(10000, HELD_UP)]
    fn cuGraphLaunch(sim: &mut Sim, exec: Raw, stream: Raw) -> Result {
        let stream = stream::resolve_uncaptured(sim, stream)?;
        launch(sim, exec, stream)
    }
);
