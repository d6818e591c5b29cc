//! Conditional nodes. A launch queues one as a single piece of work, which picks its body when it runs.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Weak};

use super::{Action, Graph, Place};
use crate::context;
use crate::machine::lanes::Item;
use crate::machine::prelude::*;
use crate::machine::work::{Op, Work};

const IF: i32 = 0;
const WHILE: i32 = 1;
const SWITCH: i32 = 2;
const ASSIGN_DEFAULT: u32 = 1;

/// By handle. A condition lasts as long as its graph, or an executable or a launch of that.
pub type Conditions = BTreeMap<u64, Weak<Condition>>;

pub struct Condition {
    handle: u64,
    context: Raw,
    default: Option<u32>,
    value: AtomicU32,
    has_node: AtomicBool,
}

#[derive(Clone)]
pub struct Conditional {
    condition: Arc<Condition>,
    kind: i32,
    /// A node owns these graphs, and the caller of `cuGraphAddNode` keeps a pointer to the list.
    pub bodies: Arc<[Raw]>,
}

/// `CUDA_CONDITIONAL_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Parameters {
    handle: u64,
    kind: i32,
    size: u32,
    bodies: *const Raw,
    context: Raw,
}

/// A conditional node in a launch.
#[derive(Clone)]
pub struct Branch {
    node: Conditional,
    pub bodies: Vec<Vec<Work>>,
}

fn find(state: &State, handle: u64) -> Result<Arc<Condition>> {
    state.graph.conditions.get(&handle).and_then(Weak::upgrade).ok_or(INVALID_VALUE)
}

/// Whether the handle was made for this graph, or for one that it is a body of.
fn is_in_scope(state: &State, graph: Raw, handle: u64) -> bool {
    let Some(Graph { conditions, place, .. }) = state.graph.graphs.find(graph) else { return false };
    conditions.iter().any(|condition| condition.handle == handle)
        || matches!(place, Place::Body { parent } if is_in_scope(state, *parent, handle))
}

/// What a kernel of `context` does with `cudaGraphSetConditional`.
pub fn set_condition(state: &State, context: Raw, handle: u64, value: u32) -> Result {
    let condition = find(state, handle)?;
    require(condition.context == context, INVALID_VALUE).map(|()| condition.value.store(value, Relaxed))
}

impl Condition {
    pub fn has_node(&self) -> bool {
        self.has_node.load(Relaxed)
    }
}

impl Conditional {
    /// Makes the bodies, and tells the caller of them.
    pub fn create(state: &mut State, parent: Raw, out: Out<Parameters>) -> Result<Action> {
        let parameters @ Parameters { handle, kind, size, context, .. } = out.get()?;
        let has_more_kinds = state.config.driver_version >= 12080;
        let most = match kind {
            IF if has_more_kinds => 2,
            SWITCH if has_more_kinds => u32::MAX,
            IF | WHILE => 1,
            _ => 0,
        };
        require((1..=most).contains(&size), INVALID_VALUE)?;
        let condition = find(state, handle)?;
        require(context::check(state, context)?.root == condition.context, INVALID_VALUE)?;
        require(is_in_scope(state, parent, handle), INVALID_VALUE)?;
        require(!condition.has_node.swap(true, Relaxed), INVALID_VALUE)?;
        let body = |_| state.graph.graphs.insert(Graph { place: Place::Body { parent }, ..Graph::default() });
        let bodies: Arc<[Raw]> = (0..size).map(body).collect();
        out.set(Parameters { bodies: bodies.as_ptr(), ..parameters })?;
        Ok(Action::Conditional(Conditional { condition, kind, bodies }))
    }

    /// What a launch does before its first node.
    pub fn reset(&self) -> Option<Work> {
        let (condition, default) = (self.condition.clone(), self.condition.default?);
        Some(Op::bookkeeping(move |_| condition.value.store(default, Relaxed)).into())
    }

    /// It counts as using what any of its bodies does.
    pub fn work(&self, bodies: Vec<Vec<Work>>) -> Work {
        let spans = bodies.iter().flatten().flat_map(|work| work.spans.clone()).collect();
        Work { op: Op::Branch(Arc::new(Branch { node: self.clone(), bodies })), spans }
    }
}

impl Branch {
    pub fn run(&self, sim: &mut Sim, item: &Item) {
        let Conditional { condition, kind, .. } = &self.node;
        loop {
            let value = condition.value.load(Relaxed);
            let chosen = if *kind == SWITCH { value as usize } else { usize::from(value == 0) };
            let Some(body) = self.bodies.get(chosen) else { return };
            body.iter().for_each(|work| item.run_inside(sim, work));
            if *kind != WHILE || context::check(sim, item.context).is_err() {
                return;
            }
            // A loop with no kernel in it would otherwise keep the lock for ever.
            sim.unlocked(std::thread::yield_now);
        }
    }
}

entry_points!(
    #[since(12030, PLAIN)]
    fn cuGraphConditionalHandleCreate(
        sim: &mut Sim,
        out: Out<u64>,
        graph: Raw,
        context: Raw,
        default: u32,
        flags: u32,
    ) -> Result {
        require(flags <= ASSIGN_DEFAULT, INVALID_VALUE)?;
        let condition = Arc::new(Condition {
            handle: sim.new_id(),
            context: context::check(sim, context)?.root,
            default: (flags == ASSIGN_DEFAULT).then_some(default),
            value: 0.into(),
            has_node: false.into(),
        });
        sim.graph.graphs.get_mut(graph)?.conditions.push(condition.clone());
        sim.graph.conditions.retain(|_, known| known.strong_count() > 0);
        sim.graph.conditions.insert(condition.handle, Arc::downgrade(&condition));
        out.set(condition.handle)
    }
);
