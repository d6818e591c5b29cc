//! Graphs, their nodes and their executables.
//!
//! We keep our own record of what each holds, so that a handle goes at a known moment. The driver's user
//! objects serve only where other code can make copies that we do not see.

mod allocation;
mod capture;
mod conditional;
mod contents;
mod exec;
mod held;
mod launches;
mod node;
mod relatives;
mod turns;
mod work;

use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard};

pub use capture::CaptureGuard;
pub use conditional::{Condition, Conditional};
use contents::{Contents, Path};
pub use exec::{GraphExecHandle, InstantiateFlags};
pub use node::{GraphNodeHandle, NodeKind};
pub use work::NodeWork;

use self::relatives::Relatives;
use crate::core::context::ContextHandle;
use crate::core::declare::{Raw, non_null};
use crate::core::hold::Hold;
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUgraph, CUgraph_st};
use crate::os::process;
use crate::runtime::diagnostics::log;
use crate::runtime::gate::NoUserCode;
use crate::runtime::lock;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{self, Loan, Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Lifecycle, Shared, Vacancy};
use crate::{AnyHandle, Error, Kind, Result};

handle! {
    /// A CUDA graph. It holds every handle that its work uses. Calls on one graph may come from any thread, and
    /// take turns.
    ///
    /// A child graph holds the outermost graph that it is in. Once it has been removed from that, calls on it fail
    /// with [`Status::INVALID_HANDLE`](crate::Status::INVALID_HANDLE).
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// let capture = stream.capture(CaptureMode::Global, None)?;
    /// // The graph holds this buffer.
    /// DevicePtrHandle::alloc(&stream, 256)?.fill(0, 256, 7, &stream)?;
    /// let graph: GraphHandle = capture.end()?;
    /// # Ok::<(), Error>(())
    /// ```
    GraphHandle(Graph) = GRAPH
}

pub(crate) struct Graph {
    /// A child's is valid only while its root's contents have it.
    raw: Raw<CUgraph_st>,
    context: ContextHandle,
    ownership: Ownership,
    nesting: Nesting,
}

enum Nesting {
    Root(Mutex<Contents>),
    Child(Place),
}

/// Where a node or a child graph is.
#[derive(PartialEq)]
struct Place {
    root: GraphHandle,
    path: Path,
}

impl Graph {
    fn root(raw: CUgraph, context: &ContextHandle, ownership: Ownership) -> Graph {
        let nesting = Nesting::Root(Mutex::new(Contents::new(raw, context)));
        Graph { raw: Raw(raw), context: context.clone(), ownership, nesting }
    }

    fn place(&self) -> Option<&Place> {
        if let Nesting::Child(place) = &self.nesting { Some(place) } else { None }
    }

    fn path(&self) -> &[u64] {
        self.place().map_or(&[], |place| &place.path)
    }

    /// Whether the driver still has it. If not, its address may be another graph's by now.
    fn exists(&self) -> bool {
        lock(self.contents()).has_graph(self.path())
    }

    /// The root's.
    fn contents(&self) -> &Mutex<Contents> {
        match &self.nesting {
            Nesting::Root(contents) => contents,
            Nesting::Child(place) => place.root.0.contents(),
        }
    }
}

impl GraphHandle {
    /// An empty graph, whose work will run in `context`.
    pub fn create(context: &ContextHandle) -> Result<GraphHandle> {
        context.construct(|vacancy| {
            let mut raw = null_mut();
            driver::cuGraphCreate(&mut raw, 0).map(|()| GraphHandle::captured(vacancy, raw, context))
        })
    }

    /// Takes a graph that the driver has just made for us.
    pub(crate) fn captured(vacancy: Vacancy, raw: CUgraph, context: &ContextHandle) -> GraphHandle {
        let graph = vacancy.fill(Graph::root(raw, context, Ownership::owned()));
        registry::insert(Key::of(raw), &graph);
        GraphHandle(graph)
    }

    /// The handle that already stands for `raw`, as when other code began a capture into a graph that we know.
    fn known(raw: CUgraph) -> Option<GraphHandle> {
        registry::find::<Graph>(Key::of(raw)).filter(|graph| graph.exists()).map(GraphHandle)
    }

    /// The handle that already answers for destroying `raw`.
    pub(crate) fn owner_of(raw: CUgraph) -> Option<GraphHandle> {
        GraphHandle::known(raw).filter(|GraphHandle(graph)| {
            graph.place().is_some() || graph.ownership.is_owned() || lock(graph.contents()).is_spoilt()
        })
    }

    /// Takes over from the driver the hold of the capture that has just ended in this graph.
    pub(crate) fn inheriting(self, hold: Option<Shared<Hold>>) -> GraphHandle {
        if let Some(hold) = hold {
            let attached = lock(self.0.contents()).attach(&[], &[hold.as_any()]);
            // SAFETY: the hold was lent to this graph, and a capture ends once.
            attached
                .and_then(|()| unsafe { hold.recall() })
                .unwrap_or_else(|error| log::failure("a capture's handles stay with the driver", &error));
        }
        self
    }

    /// A handle that never destroys `raw`, and that holds `keep_alive`. If `raw` is known, it is the known handle.
    /// What is added through this handle stays with the raw graph after the handle is gone.
    ///
    /// # Safety
    /// `raw` is a graph, and stays one for as long as this handle lives. Other code does not use it during a
    /// call of ours on it, and removes none of the nodes or child graphs that we have handles to.
    pub unsafe fn borrow(
        context: &ContextHandle,
        raw: CUgraph,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<GraphHandle> {
        let key = Key::of(non_null(raw)?.0);
        context.0.check()?;
        let graph = GraphHandle(match registry::find::<Graph>(key) {
            Some(known) if known.exists() => known,
            gone => {
                let is_new = |rival: &Graph| gone.as_deref().is_none_or(|gone| !std::ptr::eq(gone, rival));
                let make = || Ok(Vacancy::new()?.fill(Graph::root(raw, context, Ownership::default())));
                registry::find_or_insert(key, is_new, make)?
            }
        });
        lock(graph.0.contents()).expose()?;
        graph.as_ref().keep_alive(keep_alive);
        Ok(graph)
    }

    /// Takes over `raw`, which is destroyed with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// As for [`borrow`](Self::borrow), and no one else will destroy `raw`.
    pub unsafe fn adopt(context: &ContextHandle, raw: CUgraph) -> Result<GraphHandle> {
        // SAFETY: the caller's promise.
        let graph = unsafe { GraphHandle::borrow(context, raw, None) }?;
        if graph.0.place().is_some() {
            return Err(Error::invalid("a child graph belongs to its node, and cannot be adopted"));
        }
        graph.0.ownership.adopt();
        Ok(graph)
    }

    /// The driver's handle, valid while this one is held. Clones and executables that other code makes of it
    /// hold what it holds.
    pub fn raw(&self) -> Result<CUgraph> {
        self.with_contents(|contents| {
            contents.graph(self.path()).and_then(|raw| contents.expose().map(|()| raw))
        })
    }

    /// The context that the graph's work runs in.
    pub fn context(&self) -> &ContextHandle {
        &self.0.context
    }

    /// A new graph with the same nodes, which holds the same handles. The two then change independently.
    /// The driver refuses a graph with allocation or free nodes.
    pub fn duplicate(&self) -> Result<GraphHandle> {
        let copy = self.snapshot()?;
        registry::insert(Key::of(copy.0.raw.0), &copy.0);
        copy.as_ref().count_as_live();
        Ok(copy)
    }

    /// A duplicate of the library's own.
    fn snapshot(&self) -> Result<GraphHandle> {
        let (vacancy, mut made) = (Vacancy::new()?, None);
        self.edit(|contents| {
            contents.without_loans(self.path(), |contents, graph| {
                let mut raw = null_mut();
                // SAFETY: the graph is alive.
                unsafe { driver::cuGraphClone(&mut raw, graph) }?;
                let copy =
                    made.insert(vacancy.fill_uncounted(Graph::root(raw, self.context(), Ownership::owned())));
                let mut copied = lock(copy.contents());
                copied.relatives = contents.relatives.clone();
                copied.mirror(&[], contents, self.path())
            })
        })?;
        Ok(GraphHandle(made.expect("the edit succeeded")))
    }

    /// Holds `handles` for as long as this graph lives, or a copy, an executable or a launch made of it from now on.
    ///
    /// # Errors
    /// [`Status::INVALID_ARGUMENT`](crate::Status::INVALID_ARGUMENT) for a handle that holds this graph.
    pub fn attach(&self, handles: &[&AnyHandle]) -> Result<()> {
        self.attach_at(self.path(), handles)
    }

    fn attach_at(&self, path: &[u64], handles: &[&AnyHandle]) -> Result<()> {
        let _linking = check_holdable(handles.iter().copied(), self.root().as_ref())?;
        self.edit(|contents| contents.attach(path, handles))
    }

    fn root(&self) -> &GraphHandle {
        self.0.place().map_or(self, |place| &place.root)
    }

    fn relatives(&self) -> Relatives {
        lock(self.0.contents()).relatives.clone()
    }

    /// Comes before the driver embeds a copy of `work`'s child graph, if it has one, in this or its executable.
    fn relate_to(&self, work: &NodeWork<'_>) {
        work.child().inspect(|child| self.relatives().join(&child.relatives()));
    }

    fn path(&self) -> &[u64] {
        self.0.path()
    }

    /// The handle for the child graph at `path` of the same root.
    fn child_at(&self, path: &[u64]) -> Result<GraphHandle> {
        let place = || Place { root: self.root().clone(), path: path.to_vec() };
        let (wanted, context, ownership) = (place(), self.context().clone(), Ownership::default());
        // Under the lock: once the child has been removed, its address may be another graph's.
        self.with_contents(|contents| {
            let raw = contents.graph(path)?;
            let child = Graph { raw: Raw(raw), context, ownership, nesting: Nesting::Child(place()) };
            let is_same = |known: &Graph| known.place() == Some(&wanted);
            let make = || Ok(Vacancy::new()?.fill(child));
            release::only_queue(|| registry::find_or_insert(Key::of(raw), is_same, make)).map(GraphHandle)
        })
    }

    /// Runs `operation` on the root's contents, which also keeps our other calls off the raw graph.
    fn with_contents<T>(&self, operation: impl FnOnce(&mut Contents) -> Result<T>) -> Result<T> {
        process::check()?;
        let mut contents = lock(self.0.contents());
        let outcome = contents.check().and_then(|()| operation(&mut contents));
        let displaced = std::mem::take(&mut contents.displaced);
        drop(contents);
        drop(displaced);
        outcome
    }

    /// `with_contents`, in the graph's context. `operation` records a change as soon as the driver has made it,
    /// so the record is right even if the thread cannot be restored afterwards.
    fn edit<T>(&self, operation: impl FnOnce(&mut Contents) -> Result<T>) -> Result<T> {
        // First, so that a host function is refused before it can wait for the lock.
        self.context().0.check()?;
        self.with_contents(|contents| {
            let relatives = contents.relatives.clone();
            let _turn = relatives.take_turn();
            self.context().0.enter(|| relaxed(|| operation(contents)))
        })
    }
}

/// Whether holding it can be part of a cycle.
fn is_link(handle: &AnyHandle) -> bool {
    [Kind::GRAPH, Kind::GRAPH_EXEC, Kind::GRAPH_NODE].contains(&handle.kind())
}

/// Refuses what has died, and what holds `holder`, since neither of the two would ever go. The result must be kept
/// until `holder` holds them, so that two graphs cannot come to hold each other at once.
fn check_holdable<'a>(
    handles: impl IntoIterator<Item = &'a AnyHandle> + Clone,
    holder: &AnyHandle,
) -> Result<Option<(MutexGuard<'static, ()>, NoUserCode)>> {
    static LINKING: Mutex<()> = Mutex::new(());
    process::check()?;
    let turn = handles.clone().into_iter().any(is_link).then(|| (lock(&LINKING), NoUserCode::new()));
    for handle in handles {
        if handle.leads_to(holder) {
            return Err(Error::invalid(format!(
                "a {} cannot hold {handle:?}, which holds it",
                holder.kind()
            )));
        }
        handle.resource().check()?;
    }
    Ok(turn)
}

impl Lifecycle for Graph {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        let Nesting::Root(contents) = &self.nesting else { return Ok(()) };
        let mut contents = lock(contents);
        if contents.is_exposed() {
            contents.disclaim();
            site.permit()?;
            if self.context.0.is_dead()? {
                Hold::end_loans_of(&self.context.0);
            } else if self.ownership.is_owned() {
                Loan::expect_return();
            }
        }
        if self.ownership.is_owned() && !contents.is_spoilt() {
            let _turn = contents.relatives.turn_to_destroy(site)?;
            // SAFETY: it is ours, and this is the last use. A graph outlives a reset of its context.
            Teardown::new(Cost::Prompt).run(site, || unsafe { driver::cuGraphDestroy(self.raw.0) })?;
        }
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{:p}", self.raw.0)).holds([&self.context]);
        match &self.nesting {
            Nesting::Child(place) => _ = description.detail(format_args!(", a child")).holds([&place.root]),
            // A report must not wait for an edit, which the driver can hold up.
            Nesting::Root(contents) => match contents.try_lock() {
                Ok(contents) => {
                    description.holds([&contents.context]);
                    for (_, part) in contents.parts(&[]) {
                        description
                            .holds(part.handles().chain(part.uses.loans()).chain(part.attached.loans()));
                    }
                }
                Err(_) => _ = description.in_use(),
            },
        }
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
