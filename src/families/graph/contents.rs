//! Our record of a graph and of every graph inside it: which parts exist, and what each holds.
//!
//! The driver reuses addresses, so a part is named by a path of numbers that are never reused: the root by the
//! empty path, a node by its graph's path and one more, a child graph by its node's and one more. A handle to
//! a removed part simply finds nothing. Copies of a graph keep the numbers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::c_void;
use std::ops::Bound;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::allocation::MemoryStep;
use super::held::Held;
use super::relatives::Relatives;
use crate::core::context::ContextHandle;
use crate::core::declare::Raw;
use crate::driver::{self, CUgraph, CUgraphNode};
use crate::{AnyHandle, Error, Result, Status};

pub(super) type Path = Vec<u64>;

/// A graph or a node.
pub(super) struct Part {
    raw: Raw<c_void>,
    /// What a node's present work needs.
    pub uses: Held,
    pub attached: Held,
    pub memory: Option<MemoryStep>,
    /// Whether it is a conditional node that we have added, whose graphs are its bodies.
    is_conditional: bool,
}

pub(super) struct Contents {
    pub context: ContextHandle,
    pub relatives: Relatives,
    parts: BTreeMap<Path, Part>,
    /// The nodes among the parts, by address.
    nodes: HashMap<usize, Path>,
    /// Whether other code has a raw value, with which it can make copies and edits that we do not see.
    exposed: bool,
    /// Whether a loan that exposure calls for could not be made.
    lacks_loans: bool,
    /// Whether it may have loans that we do not know of, as a capture that other code ended has.
    pub may_carry_loans: bool,
    /// Changes with every node and dependency. Two graphs that share it have the same node in the same place.
    shape: u64,
    /// The graph that each condition was created for.
    pub conditions: HashMap<u64, Path>,
    /// The graphs that the driver has destroyed, because a capture into them failed.
    pub lost: Vec<Path>,
    /// What an edit has let go of. A release can run user code, so these are dropped after the lock.
    pub displaced: Vec<Held>,
}

fn fresh_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

fn is_node(path: &[u64]) -> bool {
    path.len() % 2 == 1
}

/// The path of a node's graph, or of a graph itself.
pub(super) fn graph_of(path: &[u64]) -> &[u64] {
    &path[..path.len() & !1]
}

/// The entries at `path` and below it, each after its parent.
pub(super) fn within<'a, T>(
    map: &'a BTreeMap<Path, T>,
    path: &'a [u64],
) -> impl Iterator<Item = (&'a Path, &'a T)> {
    let onwards = map.range::<[u64], _>((Bound::Included(path), Bound::Unbounded));
    onwards.take_while(move |(found, _)| found.starts_with(path))
}

impl Part {
    fn new<T>(raw: *mut T) -> Part {
        Part {
            raw: Raw(raw.cast()),
            uses: Held::default(),
            attached: Held::default(),
            memory: None,
            is_conditional: false,
        }
    }

    pub fn handles(&self) -> impl Iterator<Item = &AnyHandle> {
        self.uses.handles().chain(self.attached.handles())
    }
}

impl Contents {
    pub fn new(root: CUgraph, context: &ContextHandle) -> Contents {
        Contents {
            context: context.clone(),
            relatives: Relatives::none_yet(),
            parts: BTreeMap::from([(Path::new(), Part::new(root))]),
            nodes: HashMap::new(),
            exposed: false,
            lacks_loans: false,
            may_carry_loans: false,
            shape: fresh_number(),
            conditions: HashMap::new(),
            lost: Vec::new(),
            displaced: Vec::new(),
        }
    }

    /// Whether it has lost a graph, after which the driver must not see any part of it again.
    pub fn is_spoilt(&self) -> bool {
        !self.lost.is_empty()
    }

    /// Whether the graph at `path` is neither removed nor lost.
    pub fn has_graph(&self, path: &[u64]) -> bool {
        self.parts.contains_key(path) && !self.lost.iter().any(|lost| path.starts_with(lost))
    }

    pub fn check(&self) -> Result<()> {
        match self.is_spoilt() {
            false => Ok(()),
            true => {
                let status = Status::from_code(driver::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
                Err(Error::new(
                    status,
                    "the graph was lost when a capture into it or into one of its bodies failed",
                ))
            }
        }
    }

    pub fn has_node(&self, raw: CUgraphNode) -> bool {
        self.nodes.contains_key(&raw.addr())
    }

    pub fn enter_bodies(&mut self, node: &[u64], bodies: &[CUgraph]) -> Result<()> {
        self.part(node)?.is_conditional = true;
        bodies.iter().for_each(|body| _ = self.enter(node, *body));
        Ok(())
    }

    pub fn body(&mut self, node: &[u64], index: usize) -> Result<Path> {
        if !self.part(node)?.is_conditional {
            return Err(Error::invalid(
                "the node is not a conditional node that was added through this library",
            ));
        }
        let body =
            self.parts(node).map(|(path, _)| path).filter(|path| path.len() == node.len() + 1).nth(index);
        body.cloned().ok_or_else(|| Error::invalid(format!("the node has no body {index}")))
    }

    /// The graph that takes the loans of the part at `path`: its own, or if that is a body, the one around it.
    fn lender(&self, path: &[u64]) -> Result<CUgraph> {
        let graph = graph_of(path);
        match graph.split_last() {
            Some((_, node)) if self.parts.get(node).is_some_and(|node| node.is_conditional) => {
                self.graph(path).and(self.lender(node))
            }
            _ => self.graph(path),
        }
    }

    pub fn part(&mut self, path: &[u64]) -> Result<&mut Part> {
        self.parts.get_mut(path).ok_or_else(|| removed(path))
    }

    pub fn parts<'a>(&'a self, path: &'a [u64]) -> impl Iterator<Item = (&'a Path, &'a Part)> {
        within(&self.parts, path)
    }

    fn paths(&self, path: &[u64]) -> Vec<Path> {
        self.parts(path).map(|(path, _)| path.clone()).collect()
    }

    /// The raw graph at `path`, or that of the node there.
    pub fn graph(&self, path: &[u64]) -> Result<CUgraph> {
        self.parts.get(graph_of(path)).map(|part| part.raw.0.cast()).ok_or_else(|| removed(path))
    }

    pub fn node(&self, path: &[u64]) -> Result<CUgraphNode> {
        self.parts.get(path).map(|part| part.raw.0.cast()).ok_or_else(|| removed(path))
    }

    pub fn is_exposed(&self) -> bool {
        self.exposed
    }

    /// `None` once other code may have changed it.
    pub fn shape(&self) -> Option<u64> {
        (!self.exposed).then_some(self.shape)
    }

    pub fn reshape(&mut self) {
        self.shape = fresh_number();
    }

    /// Enters a part that the driver has just made, or shown us, in the one at `parent`.
    pub fn enter<T>(&mut self, parent: &[u64], raw: *mut T) -> Path {
        let path = [parent, &[fresh_number()]].concat();
        self.insert(path.clone(), Part::new(raw));
        path
    }

    fn insert(&mut self, path: Path, part: Part) {
        if is_node(&path) {
            // Other code has removed that node, or the driver would not use its address again.
            if let Some(stale) = self.nodes.get(&part.raw.0.addr()).cloned() {
                self.forget(&stale);
            }
            self.nodes.insert(part.raw.0.addr(), path.clone());
        }
        self.parts.insert(path, part);
    }

    /// Forgets a part that the driver has destroyed, and all below it. Loans are left to the driver.
    pub fn forget(&mut self, path: &[u64]) {
        for path in self.paths(path) {
            let part = self.parts.remove(&path).expect("it was just listed");
            if is_node(&path) {
                self.nodes.remove(&part.raw.0.addr());
            }
            self.displaced.extend([part.uses, part.attached]);
        }
    }

    /// The driver's nodes of the graph at `path`, whoever added them.
    pub fn list_nodes(&mut self, path: &[u64]) -> Result<Vec<Path>> {
        let (graph, mut count) = (self.graph(path)?, 0);
        // SAFETY: a part that we have is alive.
        unsafe { driver::cuGraphGetNodes(graph, null_mut(), &mut count) }?;
        let mut nodes = vec![null_mut(); count];
        if count > 0 {
            // SAFETY: as above, and there is room for `count`.
            unsafe { driver::cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count) }?;
        }
        let path_of = |raw: CUgraphNode| match self.nodes.get(&raw.addr()) {
            Some(known) if graph_of(known) == path => known.clone(),
            _ => self.enter(path, raw),
        };
        Ok(nodes.into_iter().take(count).map(path_of).collect())
    }

    /// The child graph of the node at `path`, if we know of one.
    pub fn known_child(&self, path: &[u64]) -> Option<Path> {
        self.parts(path).nth(1).map(|(child, _)| child.clone())
    }

    /// The child graph of the child-graph node at `path`.
    pub fn child(&mut self, path: &[u64]) -> Result<Path> {
        match self.known_child(path) {
            Some(child) => Ok(child),
            None => self.raw_child(path).map(|raw| self.enter(path, raw)),
        }
    }

    fn raw_child(&self, path: &[u64]) -> Result<CUgraph> {
        let mut raw = null_mut();
        // SAFETY: a part that we have is alive.
        unsafe { driver::cuGraphChildGraphNodeGetGraph(self.node(path)?, &mut raw) }.map(|()| raw)
    }

    /// Makes the graph at `to`, which the driver has just copied from the one at `from` in `source`, hold the same.
    pub fn mirror(&mut self, to: &[u64], source: &mut Contents, from: &[u64]) -> Result<()> {
        self.may_carry_loans |= source.may_carry_loans;
        // Asked, since other code may have added and removed nodes.
        let mut present = HashSet::from([from.to_vec()]);
        for path in source.paths(from) {
            if present.contains(&path) && is_node(&path) {
                present.extend(source.known_child(&path));
            } else if present.contains(&path) {
                present.extend(source.list_nodes(&path)?);
            }
        }
        for (path, original) in source.parts(from).filter(|(path, _)| present.contains(*path)) {
            let path = [to, &path[from.len()..]].concat();
            let mut part = if path == to {
                Part::new(self.graph(to)?)
            } else if is_node(&path) {
                let mut raw = null_mut();
                // SAFETY: the driver has just listed the one, and made the other.
                unsafe {
                    driver::cuGraphNodeFindInClone(&mut raw, original.raw.0.cast(), self.graph(&path)?)
                }?;
                Part::new(raw)
            } else {
                Part::new(self.raw_child(&path[..path.len() - 1])?)
            };
            (part.uses, part.attached) =
                (Held::of(original.uses.handles()), Held::of(original.attached.handles()));
            self.insert(path, part);
        }
        if let Some(shape) = source.shape().filter(|_| from.is_empty() && to.is_empty()) {
            self.shape = shape;
        }
        self.lend(to)
    }

    /// Runs `change`, after which the part at `path` is to hold `handles`. What can fail is done first.
    pub fn prepare<'a, T>(
        &mut self,
        path: &[u64],
        handles: impl IntoIterator<Item = &'a AnyHandle>,
        change: impl FnOnce() -> Result<T>,
    ) -> Result<(Held, T)> {
        let (graph, mut held) = (self.lender(path)?, Held::of(handles));
        // SAFETY: a part that we have is alive.
        let lent = if self.exposed { unsafe { held.lend(graph, &self.context.0) } } else { Ok(()) };
        // SAFETY: as above.
        let value = lent.and_then(|()| change()).inspect_err(|_| unsafe { held.recall() })?;
        Ok((held, value))
    }

    /// Gives the node at `path` what its new work needs, in place of the old.
    pub fn set_uses(&mut self, path: &[u64], uses: Held) -> Result<()> {
        let mut old = std::mem::replace(&mut self.part(path)?.uses, uses);
        // SAFETY: the node's graph is alive.
        unsafe { old.recall() };
        self.displaced.push(old);
        Ok(())
    }

    pub fn attach(&mut self, path: &[u64], handles: &[&AnyHandle]) -> Result<()> {
        let attached = &self.part(path)?.attached;
        let new: Vec<_> = handles.iter().copied().filter(|handle| !attached.contains(handle)).collect();
        let (held, ()) = self.prepare(path, new, || Ok(()))?;
        self.part(path).map(|part| part.attached.merge(held))
    }

    /// Comes before other code gets a raw value.
    pub fn expose(&mut self) -> Result<()> {
        if self.exposed && !std::mem::take(&mut self.lacks_loans) {
            return Ok(());
        }
        self.may_carry_loans = true;
        self.relatives.join(Relatives::exposed());
        let was_exposed = std::mem::replace(&mut self.exposed, true);
        self.lend(&[]).inspect_err(|_| {
            if !was_exposed {
                self.exposed = false;
                self.paths(&[]).iter().for_each(|path| self.recall(path));
            }
        })
    }

    fn lend(&mut self, path: &[u64]) -> Result<()> {
        if !self.exposed {
            return Ok(());
        }
        for path in self.paths(path) {
            let (graph, context) = (self.lender(&path)?, self.context.clone());
            let Part { uses, attached, .. } = self.part(&path)?;
            // SAFETY: a part that we have is alive.
            unsafe { uses.lend(graph, &context.0).and_then(|()| attached.lend(graph, &context.0)) }
                .inspect_err(|_| self.lacks_loans = true)?;
        }
        Ok(())
    }

    /// Takes back the loans of the one part at `path`.
    pub fn recall(&mut self, path: &[u64]) {
        if let Some(part) = self.parts.get_mut(path) {
            // SAFETY: the graph of a part that we have is alive.
            [&mut part.uses, &mut part.attached].into_iter().for_each(|held| unsafe { held.recall() });
        }
    }

    /// Runs `copy`, which has the driver copy the graph at `path` for us. Such a copy has a record of its own,
    /// so it gets no loans: an executable could never give them up.
    pub fn without_loans<T>(
        &mut self,
        path: &[u64],
        copy: impl FnOnce(&mut Contents, CUgraph) -> Result<T>,
    ) -> Result<T> {
        if self.exposed {
            self.forget_removed_children(path)?;
        }
        let graph = self.graph(path)?;
        if self.exposed {
            self.paths(path).iter().for_each(|path| self.recall(path));
        }
        let copied = copy(self, graph);
        // Without its loans the raw graph is not safe to copy, which is worth a second try.
        let lent = self.lend(path).or_else(|_| self.lend(path));
        copied.and_then(|value| lent.map(|()| value))
    }

    /// Forgets the child graphs below `path` that other code has removed or replaced, whose raw values dangle.
    fn forget_removed_children(&mut self, path: &[u64]) -> Result<()> {
        let mut graphs = vec![path.to_vec()];
        while let Some(graph) = graphs.pop() {
            let is_child = |below: &&Path| below.len() == graph.len() + 2;
            let children: Vec<Path> =
                self.parts(&graph).map(|(below, _)| below).filter(is_child).cloned().collect();
            if children.is_empty() {
                continue;
            }
            let present: HashSet<Path> = self.list_nodes(&graph)?.into_iter().collect();
            for child in children {
                let node = &child[..child.len() - 1];
                if present.contains(node) && self.parts[node].is_conditional {
                    graphs.push(child);
                    continue;
                }
                // Another type of node may have the address by now, and then the driver refuses.
                let found = present.contains(node).then(|| match self.raw_child(node) {
                    Err(error) if error.is(driver::CUDA_ERROR_INVALID_VALUE) => Ok(null_mut()),
                    found => found,
                });
                if found
                    .transpose()?
                    .is_some_and(|found| self.graph(&child).is_ok_and(|known| known == found))
                {
                    graphs.push(child);
                } else {
                    self.forget(&child);
                }
            }
        }
        Ok(())
    }

    /// Leaves the raw graph to whatever other code has made of it.
    pub fn disclaim(&mut self) {
        for part in self.parts.values_mut() {
            part.uses.disclaim();
            part.attached.disclaim();
            part.memory.iter().for_each(MemoryStep::may_run_unseen);
        }
    }
}

fn removed(path: &[u64]) -> Error {
    let what = if is_node(path) { "the node" } else { "the child graph" };
    Error::new(Status::INVALID_HANDLE, format!("{what} was removed from its graph"))
}
