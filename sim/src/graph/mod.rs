//! Graphs: their nodes, edges, copies and user objects.

mod action;
mod any_node;
mod conditional;
mod edges;
mod exec;
mod reserve;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

pub use action::{Action, capture_allocation, capture_free};
pub use conditional::{Branch, set_condition};
pub use reserve::trim as trim_reserve;

use crate::context::About;
use crate::machine::prelude::*;
use crate::{capture, user_object};

pub const FAMILY: Family = Family {
    entries: joined![
        ENTRIES,
        action::ENTRIES,
        any_node::ENTRIES,
        conditional::ENTRIES,
        edges::ENTRIES,
        exec::ENTRIES,
        reserve::ENTRIES
    ],
    census: |state| vec![(c"graph", state.graph.graphs.len()), (c"graph_exec", state.graph.execs.len())],
    // The driver never lets go of a lost executable's user objects.
    context_ended: |state, context| drop(state.graph.execs.lose(|exec| exec.context == context)),
};

const MOVE: u32 = 1;

#[derive(Default)]
pub struct Own {
    graphs: Table<Graph>,
    nodes: Table<Node>,
    execs: Table<exec::Exec>,
    conditions: conditional::Conditions,
    reserves: reserve::Reserves,
}

/// How many references there are to each user object.
type Objects = BTreeMap<Raw, u64>;

#[derive(Default)]
struct Graph {
    nodes: Vec<Raw>,
    objects: Objects,
    conditions: Vec<Arc<conditional::Condition>>,
    place: Place,
}

/// Any graph but one at the top goes with its node.
#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Top,
    Child,
    Body {
        parent: Raw,
    },
    /// A failed capture has destroyed it, and its node does not know.
    Dangling,
}

#[derive(Clone)]
struct Node {
    /// Unlike its handle, this is never reused.
    id: u64,
    copied_from: Option<u64>,
    graph: Raw,
    action: Action,
    dependencies: Vec<Raw>,
    /// The green context of the stream that it was captured on.
    green: Option<About>,
}

impl Graph {
    fn check_intact(&self) -> Result {
        require(self.place != Place::Dangling, INVALID_VALUE).inspect_err(|_| {
            violation::record(Violation::Crash, "a failed capture has destroyed the body of one of its nodes")
        })
    }

    fn has_unused_condition(&self) -> bool {
        !self.conditions.iter().all(|condition| condition.has_node())
    }

    fn is_body(&self) -> bool {
        matches!(self.place, Place::Body { .. })
    }
}

pub fn create(state: &mut State) -> Raw {
    state.graph.graphs.insert(Graph::default())
}

pub fn destroy(state: &mut State, raw: Raw) -> Result {
    let graph = state.graph.graphs.remove(raw)?;
    capture::graph_destroyed(state, raw);
    let _ = graph.check_intact();
    destroy_contents(state, graph)
}

/// Destroys a graph without telling the node that it may belong to.
pub fn discard(state: &mut State, raw: Raw) -> Result {
    let graph = state.graph.graphs.get_mut(raw)?;
    if graph.place == Place::Top {
        return destroy(state, raw);
    }
    let graph = std::mem::replace(graph, Graph { place: Place::Dangling, ..Graph::default() });
    destroy_contents(state, graph)
}

fn destroy_contents(state: &mut State, graph: Graph) -> Result {
    graph.nodes.iter().try_for_each(|node| destroy_node(state, *node))?;
    release_all(state, &graph.objects)
}

fn destroy_node(state: &mut State, raw: Raw) -> Result {
    state.graph.nodes.remove(raw)?.action.graphs().iter().try_for_each(|graph| destroy(state, *graph))
}

pub fn add_node(state: &mut State, graph: Raw, action: Action, dependencies: Vec<Raw>) -> Result<Raw> {
    let id = state.new_id();
    let Own { graphs, nodes, .. } = &mut state.graph;
    let members = &mut graphs.get_mut(graph)?.nodes;
    let node = nodes.insert(Node { id, copied_from: None, graph, action, dependencies, green: None });
    members.push(node);
    Ok(node)
}

pub fn note_captured_in(state: &mut State, node: Raw, context: About) -> Result {
    state.graph.nodes.get_mut(node).map(|node| node.green = context.is_green().then_some(context))
}

/// Fails unless the nodes are distinct, and all of `graph`.
pub fn check_members(state: &State, graph: Raw, nodes: &[Raw]) -> Result {
    state.graph.graphs.get(graph)?;
    require(BTreeSet::from_iter(nodes).len() == nodes.len(), INVALID_VALUE)?;
    nodes.iter().try_for_each(|node| require(state.graph.nodes.get(*node)?.graph == graph, INVALID_VALUE))
}

/// Each `CUgraphEdgeData` must be the default, which is zeros: ports and programmatic edges are not simulated.
pub fn check_plain_edges(edge_data: In<u64>, count: usize) -> Result {
    require(edge_data.is_null() || edge_data.to_vec(count)?.iter().all(|edge| *edge == 0), NOT_SUPPORTED)
}

fn nodes_of(state: &State, graph: Raw) -> Result<impl Iterator<Item = &Node>> {
    Ok(state.graph.graphs.get(graph)?.nodes.iter().filter_map(|node| state.graph.nodes.find(*node)))
}

/// The driver removes no node or edge of such a graph.
fn has_memory_nodes(state: &State, graph: Raw) -> Result<bool> {
    Ok(nodes_of(state, graph)?.any(|node| matches!(node.action, Action::Allocate(_) | Action::Free(_))))
}

fn copy(state: &mut State, original: Raw, place: Place) -> Result<Raw> {
    require(!state.graph.graphs.get(original)?.is_body(), NOT_SUPPORTED)?;
    require(!nodes_of(state, original)?.any(|node| node.action.is_unique()), NOT_SUPPORTED)?;
    let Graph { nodes, objects, .. } = state.graph.graphs.get(original)?;
    let (originals, objects) = (nodes.clone(), objects.clone());
    retain_all(state, &objects)?;
    let graph = state.graph.graphs.insert(Graph { objects, place, ..Graph::default() });
    let mut twins = BTreeMap::new();
    for raw in originals {
        let Node { id, mut action, dependencies, green, .. } = state.graph.nodes.get(raw)?.clone();
        if let Action::Child(child) = &mut action {
            *child = copy(state, *child, Place::Child)?;
        }
        let twin = add_node(state, graph, action, dependencies)?;
        let node = state.graph.nodes.get_mut(twin)?;
        (node.copied_from, node.green) = (Some(id), green);
        twins.insert(raw, twin);
    }
    for twin in twins.values() {
        state.graph.nodes.get_mut(*twin)?.dependencies.iter_mut().for_each(|node| *node = twins[node]);
    }
    Ok(graph)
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

/// What the nodes of all live graphs and executables do.
fn all_actions(state: &State) -> impl Iterator<Item = &Action> {
    let copies = state.graph.execs.iter().flat_map(|(_, exec)| &exec.steps).map(|step| &step.action);
    state.graph.nodes.iter().map(|(_, node)| &node.action).chain(copies)
}

pub fn refers_to(state: &State, range: &Range<u64>) -> bool {
    all_actions(state).any(|action| matches!(action, Action::Run(work) if work.uses(range)))
}

/// The range and the region id of the memory that some node allocates around `address`.
pub fn planned_allocation(state: &State, address: u64) -> Option<(Range<u64>, u64)> {
    // Most addresses that get here are pageable memory, and there may be many nodes.
    crate::machine::storage::is_ours(address).then_some(())?;
    all_actions(state).filter_map(Action::allocates).find(|(range, _)| range.contains(&address))
}

fn retain_all(state: &mut State, objects: &Objects) -> Result {
    objects.iter().try_for_each(|(object, count)| user_object::retain(state, *object, *count))
}

fn release_all(state: &mut State, objects: &Objects) -> Result {
    objects.iter().try_for_each(|(object, count)| user_object::release(state, *object, *count))
}

/// Adds edges, or removes them.
fn set_edges(state: &mut State, graph: Raw, from: In<Raw>, to: In<Raw>, count: usize, add: bool) -> Result {
    require(add || !has_memory_nodes(state, graph)?, NOT_SUPPORTED)?;
    for (from, to) in from.to_vec(count)?.into_iter().zip(to.to_vec(count)?) {
        check_members(state, graph, &[from, to])?;
        let dependencies = &mut state.graph.nodes.get_mut(to)?.dependencies;
        require(dependencies.contains(&from) != add, INVALID_VALUE)?;
        dependencies.retain(|node| *node != from);
        dependencies.extend(add.then_some(from));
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
        require(sim.graph.graphs.get_to_destroy(graph)?.place == Place::Top, INVALID_VALUE)?;
        destroy(sim, graph)
    }

    #[since(10000, PLAIN)]
    fn cuGraphClone(sim: &mut Sim, clone: Out<Raw>, graph: Raw) -> Result {
        clone.set(copy(sim, graph, Place::Top)?)
    }

    #[since(10000, PLAIN)]
    fn cuGraphGetNodes(sim: &mut Sim, graph: Raw, nodes: MaybeOut<Raw>, count: Out<usize>) -> Result {
        edges::list(&sim.graph.graphs.get(graph)?.nodes, nodes, count)
    }

    #[since(10000, PLAIN)]
    fn cuGraphNodeFindInClone(sim: &mut Sim, found: Out<Raw>, original: Raw, clone: Raw) -> Result {
        let Own { graphs, nodes, .. } = &sim.graph;
        let id = nodes.get(original)?.id;
        let is_twin = |raw: &&Raw| nodes.find(**raw).is_some_and(|node| node.copied_from == Some(id));
        found.set(*graphs.get(clone)?.nodes.iter().find(is_twin).ok_or(INVALID_VALUE)?)
    }

    #[since(10000, PLAIN)]
    fn cuGraphNodeGetType(sim: &mut Sim, node: Raw, kind: Out<i32>) -> Result {
        kind.set(sim.graph.nodes.get(node)?.action.node_type())
    }

    #[since(10000, PLAIN)]
    fn cuGraphChildGraphNodeGetGraph(sim: &mut Sim, node: Raw, graph: Out<Raw>) -> Result {
        let Action::Child(child) = sim.graph.nodes.get(node)?.action else { return Err(INVALID_VALUE) };
        graph.set(child)
    }

    #[since(10000, PLAIN)]
    fn cuGraphDestroyNode(sim: &mut Sim, node: Raw) -> Result {
        let graph = sim.graph.nodes.get_to_destroy(node)?.graph;
        require(!has_memory_nodes(sim, graph)?, NOT_SUPPORTED)?;
        let Own { graphs, nodes, .. } = &mut sim.graph;
        let members = &mut graphs.get_mut(graph)?.nodes;
        members.retain(|member| *member != node);
        for member in members {
            nodes.get_mut(*member)?.dependencies.retain(|dependency| *dependency != node);
        }
        destroy_node(sim, node)
    }

    #[since(10000, PLAIN)]
    fn cuGraphAddDependencies(sim: &mut Sim, graph: Raw, from: In<Raw>, to: In<Raw>, count: usize) -> Result {
        set_edges(sim, graph, from, to, count, true)
    }

    #[since(12030, PLAIN)]
    fn cuGraphAddDependencies_v2(
        sim: &mut Sim,
        graph: Raw,
        from: In<Raw>,
        to: In<Raw>,
        edge_data: In<u64>,
        count: usize,
    ) -> Result {
        check_plain_edges(edge_data, count)?;
        set_edges(sim, graph, from, to, count, true)
    }

    #[since(10000, PLAIN)]
    fn cuGraphRemoveDependencies(
        sim: &mut Sim,
        graph: Raw,
        from: In<Raw>,
        to: In<Raw>,
        count: usize,
    ) -> Result {
        set_edges(sim, graph, from, to, count, false)
    }

    #[since(12030, PLAIN)]
    fn cuGraphRemoveDependencies_v2(
        sim: &mut Sim,
        graph: Raw,
        from: In<Raw>,
        to: In<Raw>,
        edge_data: In<u64>,
        count: usize,
    ) -> Result {
        check_plain_edges(edge_data, count)?;
        set_edges(sim, graph, from, to, count, false)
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
);
