//! The calls that take a node of any type, as `CUgraphNodeParams`.

use super::action::{self, Action, CopyParameters, FillParameters};
use super::conditional::Conditional;
use super::{check_plain_edges, destroy};
use crate::context;
use crate::machine::prelude::*;

/// `CUgraphNodeParams`, up to the union that its type selects from.
#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    node_type: i32,
    reserved: [i32; 3],
}

/// `CUDA_MEMCPY_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct CopyInContext {
    flags: u64,
    context: Raw,
    copy: CopyParameters,
}

/// `CUDA_MEMSET_NODE_PARAMS_v2`.
#[derive(Clone, Copy)]
#[repr(C)]
struct FillInContext {
    fill: FillParameters,
    context: Raw,
}

/// The action of a node for `graph`. Some types of node answer in their parameters.
fn read(state: &mut State, graph: Raw, header: Out<Header>) -> Result<Action> {
    let Header { node_type, reserved: [0, 0, 0] } = header.get()? else { return Err(INVALID_VALUE) };
    let rest = header.following::<u8>().input();
    match node_type {
        action::KERNEL => Action::kernel(state, rest.cast().get()?),
        action::COPY => {
            let CopyInContext { context, copy, .. } = rest.cast().get()?;
            context::check(state, context).and_then(|_| Action::copy(state, copy))
        }
        action::FILL => {
            let FillInContext { fill, context } = rest.cast().get()?;
            context::check(state, context).and_then(|_| Action::fill(state, fill))
        }
        action::HOST => Action::host(rest.cast().get()?),
        action::CHILD => Action::child(state, rest.cast().get()?),
        action::EMPTY => Ok(Action::Empty),
        action::WAIT => Action::wait(state, rest.cast().get()?),
        action::RECORD => Action::record(state, rest.cast().get()?),
        action::ALLOCATE => Action::allocation_node(state, graph, header.following()),
        action::FREE => Action::free_node(state, graph, rest.cast().get()?),
        action::CONDITIONAL => Conditional::create(state, graph, header.following()),
        8 | 9 | 12 => Err(NOT_SUPPORTED), // Semaphores and batches of memory operations.
        _ => Err(INVALID_VALUE),
    }
}

entry_points!(
    #[since(12020, PLAIN)]
    fn cuGraphAddNode(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        count: usize,
        parameters: Out<Header>,
    ) -> Result {
        node.set(action::add(sim, graph, after, count, |sim| read(sim, graph, parameters))?)
    }

    #[since(12030, PLAIN)]
    fn cuGraphAddNode_v2(
        sim: &mut Sim,
        node: Out<Raw>,
        graph: Raw,
        after: In<Raw>,
        edge_data: In<u64>,
        count: usize,
        parameters: Out<Header>,
    ) -> Result {
        check_plain_edges(edge_data, count)?;
        node.set(action::add(sim, graph, after, count, |sim| read(sim, graph, parameters))?)
    }

    #[since(12020, PLAIN)]
    fn cuGraphNodeSetParams(sim: &mut Sim, node: Raw, parameters: Out<Header>) -> Result {
        let (old, node_type) = (sim.graph.nodes.get(node)?.clone(), parameters.get()?.node_type);
        require(old.action.node_type() == node_type, INVALID_VALUE)?;
        require(!old.action.is_unique(), NOT_SUPPORTED)?;
        let action = read(sim, old.graph, parameters)?;
        action::set(sim, node, action)?;
        old.action.graphs().iter().try_for_each(|child| destroy(sim, *child))
    }
);
