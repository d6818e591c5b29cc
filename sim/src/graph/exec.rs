//! Executables. A launch queues the nodes one after another, in an order that the edges allow.

use std::collections::{BTreeMap, BTreeSet};

use super::action::{self, Action, CopyParameters, FillParameters, HostParameters, KernelParameters};
use super::{Graph, Objects, release_all, reserve, retain_all};
use crate::machine::clock::Clock;
use crate::machine::lanes;
use crate::machine::prelude::*;
use crate::machine::work::{Op, Work};
use crate::stream::{self, Stream};
use crate::{context, user_object};

const AUTO_FREE_ON_LAUNCH: u64 = 1;
const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;

const INSTANTIATE_ERROR: i32 = 1;
const HANDLE_UNUSED: i32 = 5;

const TOPOLOGY_CHANGED: i32 = 2;
const NODE_TYPE_CHANGED: i32 = 3;

pub struct Exec {
    pub context: Raw,
    flags: u64,
    pub steps: Vec<Step>,
    objects: Objects,
    /// The end of its latest launch or upload, which the next one follows.
    last_use: Clock,
}

/// A copy of a node. It comes after its dependencies, and a child graph's steps come straight after its own.
/// A conditional node is followed by each of its bodies, as if that were a child graph.
pub struct Step {
    /// The id of the node that it was instantiated from.
    node: u64,
    pub action: Action,
    /// The places of its dependencies in its own graph's order.
    after: BTreeSet<usize>,
    /// How many steps its child graph has, at any depth.
    inside: usize,
    is_enabled: bool,
    green: Option<context::About>,
}

/// A graph's steps, with the user objects of it and of all its children.
#[derive(Default)]
struct Plan {
    steps: Vec<Step>,
    objects: Objects,
}

impl Plan {
    fn of(state: &State, graph: Raw) -> Result<Plan> {
        let mut plan = Plan::default();
        plan.add(state, graph).map(|()| plan)
    }

    /// A cycle answers 1.
    fn add(&mut self, state: &State, graph: Raw) -> Result {
        let graph = state.graph.graphs.get(graph)?;
        graph.check_intact()?;
        require(!graph.has_unused_condition(), INVALID_VALUE)?;
        graph.objects.iter().for_each(|(object, count)| *self.objects.entry(*object).or_default() += count);
        let (mut places, mut left) = (BTreeMap::new(), graph.nodes.clone());
        while !left.is_empty() {
            let before = places.len();
            for raw in std::mem::take(&mut left) {
                let node = state.graph.nodes.get(raw)?;
                let Some(after) = node.dependencies.iter().map(|node| places.get(node).copied()).collect()
                else {
                    left.push(raw);
                    continue;
                };
                places.insert(raw, places.len());
                let index = self.steps.len();
                self.add_step(state, node.id, &node.action, after)?;
                self.steps[index].green = node.green;
            }
            require(places.len() > before, INVALID_VALUE)?;
        }
        Ok(())
    }

    fn add_step(&mut self, state: &State, node: u64, action: &Action, after: BTreeSet<usize>) -> Result {
        let index = self.steps.len();
        self.steps.push(Step {
            node,
            action: action.clone(),
            after,
            inside: 0,
            is_enabled: true,
            green: None,
        });
        match action {
            Action::Child(child) => self.add(state, *child)?,
            Action::Conditional(conditional) => {
                for body in conditional.bodies.iter() {
                    self.add_step(state, node, &Action::Child(*body), BTreeSet::new())?;
                }
                require(self.steps[index..].iter().all(Step::can_be_in_a_body), INVALID_VALUE)?;
            }
            _ => {}
        }
        self.steps[index].inside = self.steps.len() - index - 1;
        Ok(())
    }
}

impl Step {
    fn can_be_in_a_body(&self) -> bool {
        use action::{CHILD, CONDITIONAL, COPY, EMPTY, FILL, KERNEL};
        !matches!(self.action, Action::Run(Work { op: Op::PageableCopy(_), .. }))
            && matches!(self.action.node_type(), KERNEL | COPY | FILL | CHILD | EMPTY | CONDITIONAL)
    }
}

/// The steps of one graph, each with those inside it.
fn outermost(mut steps: &[Step]) -> impl Iterator<Item = (&Step, &[Step])> {
    std::iter::from_fn(move || {
        let (step, later) = steps.split_first()?;
        let inside;
        (inside, steps) = later.split_at(step.inside);
        Some((step, inside))
    })
}

/// What the steps queue, with each conditional node as one piece of work.
fn actions_of(steps: &[Step]) -> Vec<Action> {
    let work = |action| if let Action::Run(work) = action { Some(work) } else { None };
    let body = |(_, steps)| actions_of(steps).into_iter().filter_map(work).collect::<Vec<Work>>();
    let mut actions = Vec::new();
    for (step, inside) in outermost(steps).filter(|(step, _)| step.is_enabled) {
        match &step.action {
            Action::Child(_) => actions.extend(actions_of(inside)),
            Action::Conditional(node) => {
                actions.push(Action::Run(node.work(outermost(inside).map(body).collect())))
            }
            action => actions.push(action.clone()),
        }
    }
    actions
}

/// Gives each step the action of the one in its place, or else says why not as a `CUgraphExecUpdateResult`.
fn update(steps: &mut [Step], next: Vec<Step>) -> std::result::Result<(), i32> {
    if !steps
        .iter()
        .map(|step| (&step.after, step.inside))
        .eq(next.iter().map(|step| (&step.after, step.inside)))
    {
        return Err(TOPOLOGY_CHANGED);
    }
    if steps.iter().zip(&next).any(|(step, next)| step.action.node_type() != next.action.node_type()) {
        return Err(NODE_TYPE_CHANGED);
    }
    steps.iter_mut().zip(next).for_each(|(step, next)| (step.action, step.green) = (next.action, next.green));
    Ok(())
}

/// The step that was made of `node`, and those inside it.
fn steps_of(state: &mut State, exec: Raw, node: Raw) -> Result<(&mut Step, &mut [Step])> {
    let id = state.graph.nodes.get(node)?.id;
    context::check(state, state.graph.execs.get(exec)?.context)?;
    let steps = &mut state.graph.execs.get_mut(exec)?.steps;
    let index = steps.iter().position(|step| step.node == id).ok_or(INVALID_VALUE)?;
    let (step, later) = steps[index..].split_first_mut().ok_or(INVALID_VALUE)?;
    let inside = &mut later[..step.inside];
    Ok((step, inside))
}

fn set(state: &mut State, exec: Raw, node: Raw, action: Action) -> Result {
    let (step, _) = steps_of(state, exec, node)?;
    require(step.action.node_type() == action.node_type(), INVALID_VALUE).map(|()| step.action = action)
}

/// Queues `actions` after the executable's earlier uses, and returns their end.
fn take_turn(state: &mut State, raw: Raw, stream: Stream, actions: Vec<Action>) -> Result<Clock> {
    let exec = state.graph.execs.get(raw)?;
    context::check(state, exec.context)?;
    let last_use = exec.last_use.clone();
    lanes::wait_for(state, stream.lane, &last_use);
    actions.into_iter().try_for_each(|action| action.perform(state, stream))?;
    let end = state.lanes.end_of(stream.lane);
    state.graph.execs.get_mut(raw)?.last_use = end.clone();
    Ok(end)
}

/// Stricter than hardware, which survives a launch of some kinds of node, and of a graph that it has uploaded before.
fn check_contexts(state: &State, steps: &[Step]) -> Result {
    let is_alive =
        |green: context::About| context::alive(state, green.raw).is_ok_and(|now| now.id == green.id);
    require(steps.iter().filter_map(|step| step.green).all(is_alive), INVALID_VALUE).inspect_err(|_| {
        violation::record(Violation::Crash, "the graph has work of a green context that has been destroyed")
    })
}

fn instantiate(state: &mut State, graph: Raw, flags: u64) -> Result<Raw> {
    const AT_ODDS: u64 = AUTO_FREE_ON_LAUNCH | DEVICE_LAUNCH;
    require(flags < 16 && flags & AT_ODDS != AT_ODDS, INVALID_VALUE)?;
    require(!state.graph.graphs.get(graph)?.is_body(), NOT_SUPPORTED)?;
    let (context, Plan { steps, objects }) = (context::current(state)?.root, Plan::of(state, graph)?);
    check_contexts(state, &steps)?;
    if let Some(step) = steps.iter().find(|step| step.action.is_unique()) {
        let mut others = state.graph.execs.iter().flat_map(|(_, exec)| &exec.steps);
        require(!others.any(|other| other.node == step.node), NOT_SUPPORTED)?;
    }
    retain_all(state, &objects)?;
    Ok(state.graph.execs.insert(Exec { context, flags, steps, objects, last_use: Clock::default() }))
}

fn destroy(state: &mut State, raw: Raw) -> Result {
    let exec = state.graph.execs.remove(raw)?;
    release_all(state, &exec.objects)
}

fn upload(state: &mut State, raw: Raw, stream: Stream) -> Result {
    let steps = &state.graph.execs.get(raw)?.steps;
    check_contexts(state, steps)?;
    let actions = actions_of(steps);
    reserve::provide_for(state, &actions)?;
    take_turn(state, raw, stream, Vec::new()).map(drop)
}

fn launch(state: &mut State, raw: Raw, stream: Stream) -> Result {
    let Exec { flags, steps, objects, .. } = state.graph.execs.get(raw)?;
    check_contexts(state, steps)?;
    let unfreed = steps.iter().filter_map(|step| state.regions.find(step.action.allocates()?.0.start));
    let mut actions: Vec<_> = unfreed.map(|region| Action::Free(region.address)).collect();
    require(actions.is_empty() || flags & AUTO_FREE_ON_LAUNCH != 0, INVALID_VALUE)?;
    for step in steps {
        if let Action::Conditional(node) = &step.action {
            actions.extend(node.reset().map(Action::Run));
        }
    }
    actions.extend(actions_of(steps));
    let objects = objects.clone();

    reserve::provide_for(state, &actions)?;
    let end = take_turn(state, raw, stream, actions)?;
    retain_all(state, &objects)?;
    objects.keys().for_each(|object| user_object::note_launch(state, *object, &end));
    lanes::submit(state, stream.lane, Op::bookkeeping(move |state| _ = release_all(state, &objects)).into());
    Ok(())
}

/// `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct InstantiateParameters {
    flags: u64,
    upload_stream: Raw,
    error_node: Raw,
    result: i32,
}

/// `CUgraphExecUpdateResultInfo`.
#[derive(Clone, Copy)]
#[repr(C)]
struct UpdateInfo {
    result: i32,
    nodes: [Raw; 2],
}

entry_points!(
    #[since(11040, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuGraphInstantiateWithFlags(sim: &mut Sim, exec: Out<Raw>, graph: Raw, flags: u64) -> Result {
        require(flags & UPLOAD == 0, INVALID_VALUE)?;
        exec.set(instantiate(sim, graph, flags)?)
    }

    #[since(12000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuGraphInstantiateWithParams(
        sim: &mut Sim,
        exec: Out<Raw>,
        graph: Raw,
        out: Out<InstantiateParameters>,
    ) -> Result {
        let parameters @ InstantiateParameters { flags, upload_stream, .. } = out.get()?;
        let answer = |result| out.set(InstantiateParameters { error_node: 0, result, ..parameters });
        let has_unused_handle = sim.graph.graphs.find(graph).is_some_and(Graph::has_unused_condition);
        answer(if has_unused_handle { HANDLE_UNUSED } else { INSTANTIATE_ERROR })?;
        let stream =
            (flags & UPLOAD != 0).then(|| stream::resolve_uncaptured(sim, upload_stream)).transpose()?;
        let raw = instantiate(sim, graph, flags)?;
        if let Some(stream) = stream {
            upload(sim, raw, stream).or_else(|code| destroy(sim, raw).and(Err(code)))?;
        }
        answer(0).and(exec.set(raw))
    }

    #[since(10000, UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuGraphExecDestroy(sim: &mut Sim, exec: Raw) -> Result {
        let root = sim.graph.execs.find(exec).map(|exec| exec.context);
        sim.wait_out_launches_in(root);
        destroy(sim, exec)
    }

    #[since(10000, HELD_UP)]
    fn cuGraphLaunch(sim: &mut Sim, exec: Raw, stream: Raw) -> Result {
        stream::wait_for_room(sim, stream)?;
        let stream = stream::resolve_uncaptured(sim, stream)?;
        launch(sim, exec, stream)
    }

    #[since(11010, HELD_UP)]
    fn cuGraphUpload(sim: &mut Sim, exec: Raw, stream: Raw) -> Result {
        stream::wait_for_room(sim, stream)?;
        let stream = stream::resolve_uncaptured(sim, stream)?;
        upload(sim, exec, stream)
    }

    #[since(12000, PLAIN)]
    fn cuGraphExecUpdate_v2(sim: &mut Sim, exec: Raw, graph: Raw, info: Out<UpdateInfo>) -> Result {
        context::check(sim, sim.graph.execs.get(exec)?.context)?;
        let Plan { steps, objects } = Plan::of(sim, graph)?;
        let outcome = update(&mut sim.graph.execs.get_mut(exec)?.steps, steps);
        info.set(UpdateInfo { result: outcome.err().unwrap_or(0), nodes: [0; 2] })?;
        outcome.map_err(|_| GRAPH_EXEC_UPDATE_FAILURE)?;
        retain_all(sim, &objects)?;
        let old = std::mem::replace(&mut sim.graph.execs.get_mut(exec)?.objects, objects);
        release_all(sim, &old)
    }

    #[since(11060, PLAIN)]
    fn cuGraphNodeSetEnabled(sim: &mut Sim, exec: Raw, node: Raw, enabled: u32) -> Result {
        let (step, _) = steps_of(sim, exec, node)?;
        let can_be_skipped = matches!(&step.action, Action::Run(work) if !matches!(work.op, Op::Host(_)));
        require(can_be_skipped, INVALID_VALUE).map(|()| step.is_enabled = enabled != 0)
    }

    #[since(12000, PLAIN)]
    fn cuGraphExecKernelNodeSetParams_v2(
        sim: &mut Sim,
        exec: Raw,
        node: Raw,
        launch: In<KernelParameters>,
    ) -> Result {
        let action = Action::kernel(sim, launch.get()?)?;
        set(sim, exec, node, action)
    }

    #[since(10020, PLAIN)]
    fn cuGraphExecMemcpyNodeSetParams(
        sim: &mut Sim,
        exec: Raw,
        node: Raw,
        copy: In<CopyParameters>,
        context: Raw,
    ) -> Result {
        context::check(sim, context)?;
        let action = Action::copy(sim, copy.get()?)?;
        set(sim, exec, node, action)
    }

    #[since(10020, PLAIN)]
    fn cuGraphExecMemsetNodeSetParams(
        sim: &mut Sim,
        exec: Raw,
        node: Raw,
        fill: In<FillParameters>,
        context: Raw,
    ) -> Result {
        context::check(sim, context)?;
        let action = Action::fill(sim, fill.get()?)?;
        set(sim, exec, node, action)
    }

    #[since(10020, PLAIN)]
    fn cuGraphExecHostNodeSetParams(sim: &mut Sim, exec: Raw, node: Raw, call: In<HostParameters>) -> Result {
        let action = Action::host(call.get()?)?;
        set(sim, exec, node, action)
    }

    #[since(11010, PLAIN)]
    fn cuGraphExecEventRecordNodeSetEvent(sim: &mut Sim, exec: Raw, node: Raw, event: Raw) -> Result {
        let action = Action::record(sim, event)?;
        set(sim, exec, node, action)
    }

    #[since(11010, PLAIN)]
    fn cuGraphExecEventWaitNodeSetEvent(sim: &mut Sim, exec: Raw, node: Raw, event: Raw) -> Result {
        let action = Action::wait(sim, event)?;
        set(sim, exec, node, action)
    }

    #[since(11010, PLAIN)]
    fn cuGraphExecChildGraphNodeSetParams(sim: &mut Sim, exec: Raw, node: Raw, child: Raw) -> Result {
        let next = Plan::of(sim, child)?.steps;
        let (step, inside) = steps_of(sim, exec, node)?;
        require(matches!(step.action, Action::Child(_)), INVALID_VALUE)?;
        update(inside, next).map_err(|_| GRAPH_EXEC_UPDATE_FAILURE)
    }
);
