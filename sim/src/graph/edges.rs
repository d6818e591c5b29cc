//! The calls that read a graph's edges.

use super::{Node, nodes_of};
use crate::machine::prelude::*;

/// Answers with as many of `all` as the caller has room for, and nulls after them. With no array, it only counts.
pub fn list(all: &[Raw], out: MaybeOut<Raw>, count: Out<usize>) -> Result {
    let room = if out.is_null() { all.len() } else { count.get()? };
    (0..room).for_each(|index| out.set_at(index, all.get(index).copied().unwrap_or(0)));
    count.set(room.min(all.len()))
}

/// Like `list`, with a default `CUgraphEdgeData` for each.
fn list_with_data(all: &[Raw], out: MaybeOut<Raw>, data: MaybeOut<u64>, count: Out<usize>) -> Result {
    require(data.is_null() || !out.is_null(), INVALID_VALUE)?;
    list(all, out, count)?;
    (0..count.get()?).for_each(|index| data.set_at(index, 0));
    Ok(())
}

fn nodes_that(state: &State, graph: Raw, wanted: impl Fn(&Node) -> bool) -> Result<Vec<Raw>> {
    let members = state.graph.graphs.get(graph)?.nodes.iter().zip(nodes_of(state, graph)?);
    Ok(members.filter(|(_, node)| wanted(node)).map(|(raw, _)| *raw).collect())
}

fn dependents(state: &State, raw: Raw) -> Result<Vec<Raw>> {
    nodes_that(state, state.graph.nodes.get(raw)?.graph, |node| node.dependencies.contains(&raw))
}

fn list_edges(
    state: &State,
    graph: Raw,
    [from, to]: [MaybeOut<Raw>; 2],
    data: MaybeOut<u64>,
    count: Out<usize>,
) -> Result {
    require(from.is_null() == to.is_null(), INVALID_VALUE)?;
    let members = state.graph.graphs.get(graph)?.nodes.iter().zip(nodes_of(state, graph)?);
    let (starts, ends): (Vec<Raw>, Vec<Raw>) =
        members.flat_map(|(end, node)| node.dependencies.iter().map(|start| (*start, *end))).unzip();
    let room = count.get()?;
    list(&starts, from, count)?;
    count.set(room)?;
    list_with_data(&ends, to, data, count)
}

entry_points!(
    #[since(10000, PLAIN)]
    fn cuGraphGetRootNodes(sim: &mut Sim, graph: Raw, nodes: MaybeOut<Raw>, count: Out<usize>) -> Result {
        list(&nodes_that(sim, graph, |node| node.dependencies.is_empty())?, nodes, count)
    }

    #[since(10000, PLAIN)]
    fn cuGraphNodeGetDependencies(
        sim: &mut Sim,
        node: Raw,
        nodes: MaybeOut<Raw>,
        count: Out<usize>,
    ) -> Result {
        list(&sim.graph.nodes.get(node)?.dependencies, nodes, count)
    }

    #[since(12030, PLAIN)]
    fn cuGraphNodeGetDependencies_v2(
        sim: &mut Sim,
        node: Raw,
        nodes: MaybeOut<Raw>,
        data: MaybeOut<u64>,
        count: Out<usize>,
    ) -> Result {
        list_with_data(&sim.graph.nodes.get(node)?.dependencies, nodes, data, count)
    }

    #[since(10000, PLAIN)]
    fn cuGraphNodeGetDependentNodes(
        sim: &mut Sim,
        node: Raw,
        nodes: MaybeOut<Raw>,
        count: Out<usize>,
    ) -> Result {
        list(&dependents(sim, node)?, nodes, count)
    }

    #[since(12030, PLAIN)]
    fn cuGraphNodeGetDependentNodes_v2(
        sim: &mut Sim,
        node: Raw,
        nodes: MaybeOut<Raw>,
        data: MaybeOut<u64>,
        count: Out<usize>,
    ) -> Result {
        list_with_data(&dependents(sim, node)?, nodes, data, count)
    }

    #[since(10000, PLAIN)]
    fn cuGraphGetEdges(
        sim: &mut Sim,
        graph: Raw,
        from: MaybeOut<Raw>,
        to: MaybeOut<Raw>,
        count: Out<usize>,
    ) -> Result {
        list_edges(sim, graph, [from, to], MaybeOut::NULL, count)
    }

    #[since(12030, PLAIN)]
    fn cuGraphGetEdges_v2(
        sim: &mut Sim,
        graph: Raw,
        from: MaybeOut<Raw>,
        to: MaybeOut<Raw>,
        data: MaybeOut<u64>,
        count: Out<usize>,
    ) -> Result {
        list_edges(sim, graph, [from, to], data, count)
    }
);
