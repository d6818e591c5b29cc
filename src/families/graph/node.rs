//! Nodes: adding, finding, connecting, updating and removing them.

use std::ptr::from_ref;

use super::contents::{Contents, Path, graph_of};
use super::{GraphHandle, NodeWork, Place, check_holdable};
use crate::driver::{self, CUgraph, CUgraphNode};
use crate::runtime::diagnostics::log;
use crate::runtime::lock;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::{AnyHandle, Error, Result};

handle! {
    /// A node. It holds the outermost graph that it is in. Once it has been removed, by itself or with a child
    /// graph around it, calls on it fail with [`Status::INVALID_HANDLE`](crate::Status::INVALID_HANDLE).
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// let graph = GraphHandle::create(&context)?;
    /// let first = graph.add(&[], &NodeWork::empty())?;
    /// let second = graph.add(&[&first], &NodeWork::host_function(|| println!("done"))?)?;
    /// assert_eq!(second.node_kind()?, NodeKind::HostFunction);
    /// # Ok::<(), Error>(())
    /// ```
    GraphNodeHandle(Node) = GRAPH_NODE
}

pub(crate) struct Node {
    place: Place,
    ownership: Ownership,
}

/// What a node does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeKind {
    /// A launch of a kernel.
    Kernel,
    /// A copy.
    Copy,
    /// A fill.
    Fill,
    /// A call of a host function.
    HostFunction,
    /// A graph of its own.
    ChildGraph,
    /// Nothing.
    Empty,
    /// A wait for an event.
    WaitEvent,
    /// A record of an event.
    RecordEvent,
    /// An allocation.
    Allocation,
    /// The free of an allocation.
    Free,
    /// A branch or a loop.
    Conditional,
    /// Work that only other code can add. [`GraphNodeHandle::node_type`] tells which.
    Other,
}

impl GraphHandle {
    /// Adds a node that does `work` after the nodes `after`, which are of this graph.
    pub fn add(&self, after: &[&GraphNodeHandle], work: &NodeWork<'_>) -> Result<GraphNodeHandle> {
        let (uses, context) = (work.all_uses(), self.context().raw()?);
        self.relate_to(work);
        // SAFETY: `add_node` gives a live graph and its nodes, and has checked the context.
        let add = |graph, after: &[_]| unsafe { work.add(graph, after, context) };
        self.add_node(after, &uses, add, |contents, path| mirror_child(contents, path, work))
    }

    /// Adds the node that `add` has the driver make, and that holds `uses`. `finish` completes its record.
    pub(super) fn add_node(
        &self,
        after: &[&GraphNodeHandle],
        uses: &[AnyHandle],
        add: impl FnOnce(CUgraph, &[CUgraphNode]) -> Result<CUgraphNode>,
        finish: impl FnOnce(&mut Contents, &[u64]) -> Result<()>,
    ) -> Result<GraphNodeHandle> {
        let _linking = check_holdable(uses, self.root().as_ref())?;
        let (vacancy, mut added) = (Vacancy::new()?, None);
        let outcome = self.edit(|contents| {
            let graph = contents.graph(self.path())?;
            let after = after.iter().map(|node| node.raw_in(self.root(), self.path(), contents));
            let after = after.collect::<Result<Vec<_>>>()?;
            let (held, raw) = contents.prepare(self.path(), uses, || add(graph, &after))?;
            let path = added.insert(contents.enter(self.path(), raw));
            contents.reshape();
            contents.set_uses(path, held)?;
            finish(contents, path)
        });
        if let (Err(_), Some(path)) = (&outcome, &added) {
            self.with_contents(|contents| remove(contents, path))
                .unwrap_or_else(|error| log::failure("a node that failed stays in its graph", &error));
        }
        outcome.and_then(|()| self.node_at(added.expect("the edit succeeded"), vacancy))
    }

    /// The graph's nodes, whoever added them, without those of its child graphs.
    pub fn nodes(&self) -> Result<Vec<GraphNodeHandle>> {
        let paths = self.edit(|contents| contents.list_nodes(self.path()))?;
        paths.into_iter().map(|path| self.node_at(path, Vacancy::new()?)).collect()
    }

    /// The handle for `raw`, which is refused unless it is a node of this graph.
    pub fn borrow_node(&self, raw: CUgraphNode) -> Result<GraphNodeHandle> {
        let found = self.edit(|contents| {
            let paths = contents.list_nodes(self.path())?;
            Ok(paths.into_iter().find(|path| contents.node(path).is_ok_and(|node| node == raw)))
        })?;
        self.node_at(found.ok_or_else(|| Error::invalid("the graph has no such node"))?, Vacancy::new()?)
    }

    /// The node of this graph that was copied from `original`, when its graph was duplicated or made a child.
    pub fn find_copy_of(&self, original: &GraphNodeHandle) -> Result<GraphNodeHandle> {
        let path = [self.path(), &[original.number()]].concat();
        self.with_contents(|contents| {
            contents.graph(self.path())?;
            contents.node(&path).map_err(|_| Error::invalid("the graph has no copy of the node"))
        })?;
        self.node_at(path, Vacancy::new()?)
    }

    fn node_at(&self, path: Path, vacancy: Vacancy) -> Result<GraphNodeHandle> {
        let place = || Place { root: self.root().clone(), path: path.clone() };
        let (wanted, node) = (place(), Node { place: place(), ownership: Ownership::default() });
        // Two children of one root can be copies of the same graph, so the key has the graph's number too.
        let root = from_ref(self.root().as_ref().slot()) as u64;
        let key = Key {
            scope: graph_of(&path).last().map_or(root, |graph| !graph ^ root),
            raw: path[path.len() - 1],
        };
        registry::find_or_insert(key, |known: &Node| known.place == wanted, || Ok(vacancy.fill(node)))
            .map(GraphNodeHandle)
    }
}

impl GraphNodeHandle {
    /// The driver's handle, valid while this one is held and the node is not removed.
    pub fn raw(&self) -> Result<CUgraphNode> {
        // A raw node leads to a raw child graph.
        let expose = |contents: &mut Contents| {
            contents.node(self.path()).and_then(|raw| contents.expose().map(|()| raw))
        };
        self.root().with_contents(expose)
    }

    /// The graph that the node is directly in.
    pub fn graph(&self) -> Result<GraphHandle> {
        let (root, path) = (self.root(), graph_of(self.path()));
        root.with_contents(|contents| contents.node(self.path()))?;
        if path.is_empty() { Ok(root.clone()) } else { root.child_at(path) }
    }

    /// One of the driver's `CU_GRAPH_NODE_TYPE_` values.
    pub fn node_type(&self) -> Result<i32> {
        self.root().edit(|contents| type_of(contents, self.path()))
    }

    /// [`node_type`](Self::node_type), typed.
    pub fn node_kind(&self) -> Result<NodeKind> {
        Ok(match self.node_type()? {
            driver::CU_GRAPH_NODE_TYPE_KERNEL => NodeKind::Kernel,
            driver::CU_GRAPH_NODE_TYPE_MEMCPY => NodeKind::Copy,
            driver::CU_GRAPH_NODE_TYPE_MEMSET => NodeKind::Fill,
            driver::CU_GRAPH_NODE_TYPE_HOST => NodeKind::HostFunction,
            driver::CU_GRAPH_NODE_TYPE_GRAPH => NodeKind::ChildGraph,
            driver::CU_GRAPH_NODE_TYPE_EMPTY => NodeKind::Empty,
            driver::CU_GRAPH_NODE_TYPE_WAIT_EVENT => NodeKind::WaitEvent,
            driver::CU_GRAPH_NODE_TYPE_EVENT_RECORD => NodeKind::RecordEvent,
            driver::CU_GRAPH_NODE_TYPE_MEM_ALLOC => NodeKind::Allocation,
            driver::CU_GRAPH_NODE_TYPE_MEM_FREE => NodeKind::Free,
            driver::CU_GRAPH_NODE_TYPE_CONDITIONAL => NodeKind::Conditional,
            _ => NodeKind::Other,
        })
    }

    /// The graph inside a child-graph node. Changing it changes the node.
    pub fn child_graph(&self) -> Result<GraphHandle> {
        let path = self.root().edit(|contents| {
            if type_of(contents, self.path())? != driver::CU_GRAPH_NODE_TYPE_GRAPH {
                return Err(Error::invalid("the node is not a child-graph node"));
            }
            contents.child(self.path())
        })?;
        self.root().child_at(&path)
    }

    /// Makes this node run after `other`, which is of the same graph.
    pub fn add_dependency(&self, other: &GraphNodeHandle) -> Result<()> {
        self.change_dependency(other, driver::cuGraphAddDependencies)
    }

    /// Undoes a dependency of this node on `other`. The driver refuses this in a graph with allocation or free nodes.
    pub fn remove_dependency(&self, other: &GraphNodeHandle) -> Result<()> {
        self.change_dependency(other, driver::cuGraphRemoveDependencies)
    }

    fn change_dependency(
        &self,
        other: &GraphNodeHandle,
        change: unsafe fn(CUgraph, &CUgraphNode, &CUgraphNode, usize) -> Result<()>,
    ) -> Result<()> {
        self.root().edit(|contents| {
            let (to, graph) = (contents.node(self.path())?, graph_of(self.path()));
            let from = other.raw_in(self.root(), graph, contents)?;
            // SAFETY: all three are alive.
            unsafe { change(contents.graph(graph)?, &from, &to, 1) }.map(|()| contents.reshape())
        })
    }

    /// Holds `handles` as [`GraphHandle::attach`] does, but only in the graphs that still have this node.
    /// They stay through updates of the node.
    pub fn attach(&self, handles: &[&AnyHandle]) -> Result<()> {
        self.root().attach_at(self.path(), handles)
    }

    /// Replaces the node's work with `work` of the same type, and lets go of what the old work used. Copies and
    /// executables made earlier are not affected. Replacing a child graph removes the old one and its nodes.
    pub fn update(&self, work: &NodeWork<'_>) -> Result<()> {
        let (root, path) = (self.root(), self.path());
        let (uses, context) = (work.all_uses(), root.context().raw()?);
        root.relate_to(work);
        let _linking = check_holdable(&uses, root.as_ref())?;
        root.edit(|contents| {
            let raw = contents.node(path)?;
            // SAFETY: both are alive.
            let (held, ()) = contents.prepare(path, &uses, || unsafe { work.set(raw, context) })?;
            if let Some(child) = contents.known_child(path) {
                contents.forget(&child);
            }
            if work.child().is_some() {
                contents.reshape();
            }
            contents.set_uses(path, held)?;
            // The node already holds all that it needs, so the update stands.
            if let Err(error) = mirror_child(contents, path, work) {
                log::failure("a child graph's handles stay until its node changes", &error);
            }
            Ok(())
        })
    }

    /// Removes the node and its dependencies, and lets go of what it holds. The driver refuses this in a graph
    /// with allocation or free nodes.
    pub fn remove(&self) -> Result<()> {
        self.root().edit(|contents| remove(contents, self.path()))
    }

    pub(super) fn root(&self) -> &GraphHandle {
        &self.0.place.root
    }

    pub(super) fn path(&self) -> &[u64] {
        &self.0.place.path
    }

    /// What it shares with its copies.
    fn number(&self) -> u64 {
        *self.path().last().expect("a node's path is not empty")
    }

    /// The raw node, which must be directly in the graph at `graph` of `root`.
    pub(super) fn raw_in(
        &self,
        root: &GraphHandle,
        graph: &[u64],
        contents: &Contents,
    ) -> Result<CUgraphNode> {
        let raw = (self.root() == root).then(|| contents.node(self.path())).transpose()?;
        raw.filter(|_| graph_of(self.path()) == graph)
            .ok_or_else(|| Error::invalid("a dependency is a node of another graph"))
    }
}

fn type_of(contents: &Contents, path: &[u64]) -> Result<i32> {
    let mut found = 0;
    // SAFETY: the node is alive.
    unsafe { driver::cuGraphNodeGetType(contents.node(path)?, &mut found) }.map(|()| found)
}

fn remove(contents: &mut Contents, path: &[u64]) -> Result<()> {
    // SAFETY: the node is alive, and forgotten below.
    unsafe { driver::cuGraphDestroyNode(contents.node(path)?) }?;
    contents.recall(path);
    contents.forget(path);
    contents.reshape();
    Ok(())
}

/// The driver makes a child graph's nodes only when it embeds it, so its node first holds everything. This
/// moves each handle on to the part inside that needs it.
fn mirror_child(contents: &mut Contents, path: &[u64], work: &NodeWork<'_>) -> Result<()> {
    let Some(original) = work.child() else { return Ok(()) };
    let child = contents.child(path)?;
    contents.mirror(&child, &mut lock(original.0.contents()), &[])?;
    let (own, ()) = contents.prepare(path, work.own_uses(), || Ok(()))?;
    contents.set_uses(path, own)
}

impl Lifecycle for Node {
    fn retire(&mut self, _: &Site) -> Result<(), Wait> {
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("in {:?}", self.place.root)).holds([&self.place.root]);
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
