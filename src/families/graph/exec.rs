//! Executables: making, launching and updating them.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard};

use super::allocation::MemoryStep;
use super::contents::{Contents, Path, graph_of, within};
use super::launches::Launches;
use super::relatives::Relatives;
use super::turns::Turns;
use super::{GraphHandle, GraphNodeHandle, NodeWork, check_holdable, is_link};
use crate::core::context::ContextHandle;
use crate::core::declare::{Raw, non_null};
use crate::core::hold::Hold;
use crate::core::stream::StreamHandle;
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUgraphExec, CUgraphExec_st};
use crate::memory::shortage::Need;
use crate::runtime::lock;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Loan, Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::{AnyHandle, Error, Result};

handle! {
    /// A graph made ready to launch. It holds what its graph held, and so does each launch until it is done.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// # let graph = GraphHandle::create(&context)?;
    /// let exec = graph.instantiate_with(InstantiateFlags::empty())?;
    /// drop(graph);
    /// exec.launch(&stream)?;
    /// # Ok::<(), Error>(())
    /// ```
    GraphExecHandle(GraphExec) = GRAPH_EXEC
}

pub(crate) struct GraphExec {
    raw: Raw<CUgraphExec_st>,
    context: ContextHandle,
    ownership: Ownership,
    relatives: Relatives,
    /// Whether other code has the raw value, and so may launch it.
    exposed: AtomicBool,
    /// Taken before a graph's contents.
    state: Mutex<State>,
}

struct State {
    /// What each node's work uses, by its path, and what is attached in each graph, by that one's.
    versions: BTreeMap<Path, Version>,
    /// The path that each raw node was last updated by. A graph that is borrowed anew has new paths.
    updated_as: BTreeMap<usize, Path>,
    /// Those that an update has just replaced.
    replaced: Vec<Version>,
    /// That of the graph that it was made of, whose nodes name its own.
    shape: Option<u64>,
    memory: Vec<MemoryStep>,
    /// Whether other code made it, or a graph that went into it.
    may_carry_loans: bool,
    launches: Launches,
    turns: Turns,
}

struct Version {
    handles: Vec<AnyHandle>,
    /// How many launches came before it.
    since: u64,
}

impl State {
    fn new() -> Result<State> {
        let (versions, updated_as, replaced, memory) = Default::default();
        Ok(State {
            versions,
            updated_as,
            replaced,
            shape: None,
            memory,
            may_carry_loans: false,
            launches: Launches::new()?,
            turns: Turns::default(),
        })
    }

    fn hold<'a>(&mut self, path: &[u64], handles: impl IntoIterator<Item = &'a AnyHandle>) {
        let mut handles = handles.into_iter().cloned().peekable();
        if handles.peek().is_some() {
            let version = Version { handles: Vec::new(), since: self.launches.count() };
            self.versions.entry(path.to_vec()).or_insert(version).handles.extend(handles);
        }
    }

    fn replace(&mut self, path: &[u64]) {
        let paths: Vec<Path> = within(&self.versions, path).map(|(path, _)| path.clone()).collect();
        self.replaced.extend(paths.iter().filter_map(|path| self.versions.remove(path)));
    }

    /// Holds what the graph at `path` does. Unless its nodes are `matched` with ours, we cannot tell which
    /// handles a later update of one node frees, and all stay until the next whole update.
    fn take_after(&mut self, contents: &Contents, path: &[u64], matched: bool) {
        self.replace(&[]);
        self.memory = contents.parts(path).filter_map(|(_, part)| part.memory.clone()).collect();
        self.may_carry_loans |= contents.may_carry_loans;
        for (path, part) in contents.parts(path) {
            let path = if matched { &path[..] } else { &[] };
            self.hold(path, part.uses.handles());
            self.hold(graph_of(path), part.attached.handles());
        }
    }

    fn handles(&self) -> impl Iterator<Item = &AnyHandle> {
        self.versions.values().flat_map(|version| &version.handles)
    }
}

impl GraphExec {
    fn new(
        raw: CUgraphExec,
        context: &ContextHandle,
        ownership: Ownership,
        relatives: &Relatives,
        state: State,
    ) -> GraphExec {
        let (exposed, state) = (AtomicBool::new(false), Mutex::new(state));
        GraphExec {
            raw: Raw(raw),
            context: context.clone(),
            ownership,
            relatives: relatives.clone(),
            exposed,
            state,
        }
    }

    /// Accounts for launches by other code, before handles are given up. The context has been checked.
    fn cover_unseen_launches(&self, state: &State) {
        // SAFETY: only an executable that is ours holds handles, and it has not been destroyed yet.
        unsafe { state.launches.add_unseen(self.raw.0, &self.context) };
    }
}

bitflags::bitflags! {
    /// The driver's `CUDA_GRAPH_INSTANTIATE_FLAG_` values.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct InstantiateFlags: u32 {
        /// A launch first frees what the allocation nodes have left from the one before.
        const AUTO_FREE_ON_LAUNCH = driver::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        /// Kernels can launch it.
        const DEVICE_LAUNCH = driver::CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
        /// Each kernel runs at its node's priority, and not at the stream's.
        const USE_NODE_PRIORITY = driver::CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
    }
}

impl GraphHandle {
    /// [`instantiate`](Self::instantiate), with typed flags.
    pub fn instantiate_with(&self, flags: InstantiateFlags) -> Result<GraphExecHandle> {
        self.instantiate(flags.bits())
    }

    /// Makes an executable in the graph's context. `flags` are the driver's `CUDA_GRAPH_INSTANTIATE_FLAG_` values.
    pub fn instantiate(&self, flags: u32) -> Result<GraphExecHandle> {
        Need::unsized_on(self.context().device()).meet(|| self.try_to_instantiate(flags))
    }

    fn try_to_instantiate(&self, flags: u32) -> Result<GraphExecHandle> {
        let (vacancy, mut state, mut made) = (Vacancy::new()?, State::new()?, None);
        self.edit(|contents| {
            contents.without_loans(self.path(), |contents, graph| {
                let (mut raw, context) = (null_mut(), self.context());
                state.turns = Turns::default()
                    .with(contents.parts(self.path()).flat_map(|(_, part)| part.handles()))?;
                // SAFETY: the graph is alive.
                unsafe { driver::cuGraphInstantiateWithFlags(&mut raw, graph, flags.into()) }?;
                state.shape = contents.shape();
                state.take_after(contents, self.path(), true);
                let exec = GraphExec::new(raw, context, Ownership::owned(), &contents.relatives, state);
                let exec = made.insert(vacancy.fill(exec));
                registry::insert(Key::within(context.0.id, raw), exec);
                Ok(())
            })
        })?;
        Ok(GraphExecHandle(made.expect("the edit succeeded")))
    }
}

impl GraphExecHandle {
    /// A handle that never destroys `raw`, and that holds `keep_alive`, as do its launches. If `raw` is known, it
    /// is the known handle. An executable that is only borrowed can be launched, but not updated.
    ///
    /// # Safety
    /// `raw` is an executable of `context`, and stays one for as long as this handle is used.
    pub unsafe fn borrow(
        context: &ContextHandle,
        raw: CUgraphExec,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<GraphExecHandle> {
        let key = Key::within(context.0.id, non_null(raw)?.0);
        context.0.check()?;
        let make = || {
            let state = State { may_carry_loans: true, ..State::new()? };
            Ok(Vacancy::new()?.fill(GraphExec::new(
                raw,
                context,
                Ownership::default(),
                Relatives::exposed(),
                state,
            )))
        };
        let exec = registry::find_or_insert(key, |_| true, make)?;
        exec.exposed.store(true, SeqCst);
        exec.as_any().keep_alive(keep_alive);
        Ok(GraphExecHandle(exec))
    }

    /// Takes over `raw`, which is destroyed with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `raw` is an executable of `context` that no one else will destroy.
    pub unsafe fn adopt(context: &ContextHandle, raw: CUgraphExec) -> Result<GraphExecHandle> {
        // SAFETY: the caller's promise.
        unsafe { GraphExecHandle::borrow(context, raw, None) }.inspect(|exec| exec.0.ownership.adopt())
    }

    /// The driver's handle, valid while this one is held. Launches by other code hold what it holds, like ours.
    pub fn raw(&self) -> Result<CUgraphExec> {
        self.0.context.0.check_unless_in_callback()?;
        self.0.exposed.store(true, SeqCst);
        Ok(self.0.raw.0)
    }

    /// The context that it was made in.
    pub fn context(&self) -> &ContextHandle {
        &self.0.context
    }

    /// Queues the graph's work on `stream`. It refuses a capturing stream.
    pub fn launch(&self, stream: &StreamHandle) -> Result<()> {
        // Allocation nodes get their memory before any of the work is queued.
        Need::unsized_on(self.0.context.device()).meet(|| self.try_to_launch(stream))
    }

    fn try_to_launch(&self, stream: &StreamHandle) -> Result<()> {
        self.0.context.0.check()?;
        let mut state = lock(&self.0.state);
        stream.enqueue([], |submission| {
            let stream = submission
                .clear
                .ok_or_else(|| Error::capturing("a graph cannot be launched into a capture"))?;
            let State { turns, may_carry_loans, memory, launches, .. } = &mut *state;
            turns.take(*may_carry_loans, stream, || {
                // SAFETY: both are alive, and what the work uses is held until it is done.
                let launched = unsafe { driver::cuGraphLaunch(self.0.raw.0, stream.raw.0) }
                    .inspect(|()| memory.iter().for_each(MemoryStep::was_launched));
                // After a failure too, since part of the work may have been queued.
                (launched, launches.add(stream))
            })
        })
    }

    /// Gives one node other work of the same type, for later launches. `node` is of the graph that this was made
    /// of, which does not change. What the old work used is let go once the launches that had it are done.
    pub fn update_node(&self, node: &GraphNodeHandle, work: &NodeWork<'_>) -> Result<()> {
        // A child's snapshot is held whole, since it may have loans, which only a whole update passes on.
        let uses: Vec<_> = work.own_uses().iter().chain(work.child().map(AsRef::as_ref)).cloned().collect();
        let context = self.0.context.raw()?;
        node.root().relate_to(work);
        let _linking = check_holdable(&uses, self.as_ref())?;
        let turns = lock(&self.0.state).turns.clone().with(&work.all_uses())?;
        self.change(node.root(), |state, contents| {
            let raw = contents.node(node.path())?;
            // SAFETY: all three are alive.
            unsafe { work.set_in(self.0.raw.0, raw, context) }?;
            // The driver takes only nodes that the executable was made of, so one address is one node.
            if let Some(earlier) = state.updated_as.insert(raw.addr(), node.path().to_vec()) {
                state.replace(&earlier);
            }
            state.replace(node.path());
            state.hold(node.path(), &uses);
            state.turns = turns;
            Ok(())
        })
    }

    /// Gives every node the work of its counterpart in `graph`, for later launches, and holds what that holds
    /// in place of what it held.
    ///
    /// # Errors
    /// `CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE` if the graphs differ too much. The message says how.
    pub fn update(&self, graph: &GraphHandle) -> Result<()> {
        while !self.try_to_update(graph)? {}
        Ok(())
    }

    /// Gives up if another thread has made `graph` hold a further graph or executable since the check for cycles.
    fn try_to_update(&self, graph: &GraphHandle) -> Result<bool> {
        let uses_in = |contents: &Contents| -> Vec<AnyHandle> {
            contents.parts(graph.path()).flat_map(|(_, part)| part.handles()).cloned().collect()
        };
        let checked = graph.with_contents(|contents| Ok(uses_in(contents)))?;
        let _linking = check_holdable(&checked, self.as_ref())?;
        let (mut uses, mut is_checked) = (Vec::new(), false);
        self.change(graph, |state, contents| {
            uses = uses_in(contents);
            is_checked = uses.iter().all(|handle| !is_link(handle) || checked.contains(handle));
            if !is_checked {
                return Ok(());
            }
            let turns = Turns::default().with(&uses)?;
            contents.without_loans(graph.path(), |contents, raw| {
                let mut info = driver::CUgraphExecUpdateResultInfo::default();
                // SAFETY: both are alive.
                unsafe { driver::cuGraphExecUpdate(self.0.raw.0, raw, &mut info) }
                    .map_err(|error| error.because(refusal(info.result)))?;
                let matched = state.shape.is_some() && state.shape == contents.shape();
                state.take_after(contents, graph.path(), matched);
                state.turns = turns;
                Ok(())
            })
        })?;
        Ok(is_checked)
    }

    /// Makes later launches run or skip a kernel, copy or fill node. A node that is skipped keeps its handles.
    pub fn set_node_enabled(&self, node: &GraphNodeHandle, enabled: bool) -> Result<()> {
        self.0.context.0.check()?;
        let _state = lock(&self.0.state);
        let contents = lock(node.root().0.contents());
        contents.check()?;
        let (node, _turn) = (contents.node(node.path())?, self.turn_with(&contents));
        self.0.context.0.enter(|| {
            // SAFETY: both are alive.
            relaxed(|| unsafe { driver::cuGraphNodeSetEnabled(self.0.raw.0, node, enabled.into()) })
        })
    }

    fn turn_with(&self, graph: &Contents) -> MutexGuard<'_, ()> {
        self.0.relatives.join(&graph.relatives);
        self.0.relatives.take_turn()
    }

    /// Runs `update`, and leaves the versions that it replaces to the launches that had them.
    fn change(
        &self,
        graph: &GraphHandle,
        update: impl FnOnce(&mut State, &mut Contents) -> Result<()>,
    ) -> Result<()> {
        self.0.context.0.check()?;
        if !self.0.ownership.is_owned() {
            return Err(Error::invalid(
                "a borrowed executable could outlive what an update gave it: adopt it",
            ));
        }
        let next_batch = Hold::new()?;
        let mut state = lock(&self.0.state);
        let is_exposed = self.0.exposed.load(SeqCst);
        if is_exposed {
            state.memory.iter().for_each(MemoryStep::may_run_unseen);
        }
        let mut contents = lock(graph.0.contents());
        let turn = self.turn_with(&contents);
        let outcome = self
            .0
            .context
            .0
            .enter(|| relaxed(|| contents.check().and_then(|()| update(&mut state, &mut contents))));
        drop(turn);
        let displaced = std::mem::take(&mut contents.displaced);
        drop(contents);

        let replaced = std::mem::take(&mut state.replaced);
        let launched = replaced.iter().filter(|version| is_exposed || version.since < state.launches.count());
        let kept =
            launched.flat_map(|version| &version.handles).map(|handle| state.launches.keep(handle)).count();
        if kept > 0 && is_exposed {
            self.0.cover_unseen_launches(&state);
        }
        let closed_batch = (kept > 0).then(|| state.launches.close(&next_batch));
        // A release can run user code, so it comes after the lock.
        drop(state);
        drop((replaced, closed_batch, displaced));
        outcome
    }
}

fn refusal(result: i32) -> String {
    match result {
        driver::CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED => {
            "the nodes or their dependencies differ".into()
        }
        driver::CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED => "a node is of another type".into(),
        driver::CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED => "a node's work differs too much".into(),
        other => format!("its CUgraphExecUpdateResult is {other}"),
    }
}

impl Lifecycle for GraphExec {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        let state = lock(&self.state);
        if self.ownership.is_owned() {
            site.permit()?;
            let is_dead = self.context.0.is_dead()?;
            if !is_dead && self.exposed.load(SeqCst) && !state.versions.is_empty() {
                let _pass = self.context.0.not_held_up(site)?;
                state.memory.iter().for_each(MemoryStep::may_run_unseen);
                self.cover_unseen_launches(&state);
            }
            let turn = self.relatives.turn_to_destroy(site)?;
            Teardown::new(Cost::HeldUp)
                .of(&self.context.0)
                // SAFETY: it is ours, and this is the last use.
                .run(site, || unsafe { driver::cuGraphExecDestroy(self.raw.0) })?;
            drop(turn);
            if is_dead {
                Hold::end_loans_of(&self.context.0);
            } else if state.may_carry_loans {
                Loan::expect_return();
            }
        }
        state.handles().chain(&self.ownership.kept()).for_each(|handle| state.launches.keep(handle));
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{:p}", self.raw.0)).holds([&self.context]);
        // A report must not wait for a launch, which the driver can hold up.
        match self.state.try_lock() {
            Ok(state) => description.holds(state.handles().chain([state.launches.batch()])),
            Err(_) => description.in_use(),
        };
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }

    fn check(&self) -> Result<()> {
        self.context.0.check()
    }
}
