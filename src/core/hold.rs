//! Holds: what keeps handles alive for queued work, or for a graph that other code can copy.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::core::capture::{Clear, Steady};
use crate::core::context::{Context, ContextHandle};
use crate::core::declare::Raw;
use crate::core::fence::Fence;
use crate::core::stream::Stream;
use crate::core::uses::Uses;
use crate::driver::{self, CUgraph, CUgraph_st};
use crate::runtime::diagnostics::log;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{self, Loan, Site, Wait};
use crate::runtime::table::{Description, Family, Lifecycle, Shared, Vacancy, fits_in_slot};
use crate::runtime::{Lock, lock_unless_stuck};
use crate::{AnyHandle, Kind, Result};

/// Lets go of its handles once nothing refers to it and its uses are done.
#[derive(Default)]
pub(crate) struct Hold {
    handles: Ownership,
    pub(super) uses: Lock<Uses>,
    /// `None` in a hold for queued work.
    lent: Option<Box<Lent>>,
}

const _: () = assert!(fits_in_slot::<Hold>());

/// The graph that has a reference to a hold, in a user object. The driver passes it on to the graph's clones,
/// executables and launches, and returns it when the last is gone: after a launch, late and on its own thread.
struct Lent {
    graph: Raw<CUgraph_st>,
    object: OnceLock<Raw<c_void>>,
}

impl Family for Hold {
    const KIND: Kind = Kind::HOLD;
}

impl Hold {
    pub fn new() -> Result<Shared<Hold>> {
        Ok(Vacancy::new()?.fill_uncounted(Hold::default()))
    }

    pub fn keep(&self, handle: &AnyHandle) {
        self.handles.keep(handle.clone());
    }

    /// Makes it last until `stream` has done the work queued so far, even on failure.
    pub fn outlast(&self, stream: Clear<'_>) -> Result<Fence> {
        let fence = Fence::record(stream);
        Uses::add(&self.uses, fence.as_ref().ok(), stream.context());
        fence
    }

    /// Makes it last until every stream of `context` has caught up.
    pub fn outlast_context(&self, context: &ContextHandle) {
        self.uses.lock().add_context(context);
    }

    /// The hold of the graph that `stream` is capturing into, or `None` if the capture is not active.
    pub fn of_capture(stream: &Steady<'_>) -> Result<Option<Shared<Hold>>> {
        // A node refers to the context of the stream that it was captured on, and the driver crashes if that has gone
        // (the probe's `green_gone_` rows).
        Ok(Hold::find_or_lend(stream)?.inspect(|hold| hold.keep(stream.context().as_ref())))
    }

    fn find_or_lend(stream: &Steady<'_>) -> Result<Option<Shared<Hold>>> {
        let Some((id, graph)) = stream.capture_graph()? else { return Ok(None) };
        if let Some(hold) = Hold::find_by_capture_id(stream, id) {
            return Ok(Some(hold));
        }
        // A stream that has only joined may not keep the capture from ending, which takes the hold and the graph.
        if stream.capture_id()? != Some(id) {
            return Ok(None);
        }
        // SAFETY: the graph lives until its capture ends. One that we begin has a hold until then, so this is its
        // beginning, with the gate closed, or other code began it and answers for its end.
        let lend = || unsafe { Hold::new_loan(graph) };
        registry::find_or_insert(capture_key(stream, id), |_| true, lend).map(Some)
    }

    /// Makes `hold` that of capture `id`, whose graph keeps it in some other way than a loan.
    pub fn assign(hold: &Shared<Hold>, stream: &Stream, id: u64) {
        registry::insert(capture_key(stream, id), hold);
    }

    /// The hold of capture `id`, if it has one that serves `stream`. It needs no driver.
    ///
    /// A capture that we began has one for all its streams: the graph may be gone before one of another context
    /// could lend it a second.
    pub fn find_by_capture_id(stream: &Stream, id: u64) -> Option<Shared<Hold>> {
        registry::find(capture_key(stream, id))
            .or_else(|| registry::find(Key { scope: Stream::origin_of_capture(id)?.scope, raw: id }))
    }

    /// A hold that is lent to `graph`, which is of `context`.
    ///
    /// # Safety
    /// `graph` is alive.
    pub unsafe fn lend(graph: CUgraph, context: &Context) -> Result<Shared<Hold>> {
        // SAFETY: the caller's promise.
        let hold = unsafe { Hold::new_loan(graph) }?;
        // Counted down from the top, clear of the ids of captures.
        let raw = u64::MAX - u64::from(hold.as_any().slot().index());
        registry::insert(Key { scope: context.id, raw }, &hold);
        Ok(hold)
    }

    /// # Safety
    /// `graph` is alive.
    unsafe fn new_loan(graph: CUgraph) -> Result<Shared<Hold>> {
        let lent = Some(Box::new(Lent { graph: Raw(graph), object: OnceLock::new() }));
        let hold = Vacancy::new()?.fill_uncounted(Hold { lent, ..Hold::default() });
        let reference = Box::<Reference>::into_raw(Box::new((hold.as_any().clone(), Loan::new()))).cast();
        let mut object = null_mut();
        let flags = driver::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC;
        // SAFETY: `let_go` takes the box back exactly once: here if the object is not made, else from the driver.
        unsafe {
            driver::cuUserObjectCreate(&mut object, reference, let_go, 1, flags)
                .inspect_err(|_| let_go(reference))
        }?;
        // SAFETY: the caller's promise; our one reference to the object moves to the graph, or is released.
        unsafe {
            driver::cuGraphRetainUserObject(graph, object, 1, driver::CU_GRAPH_USER_OBJECT_MOVE)
                .inspect_err(|_| {
                    driver::cuUserObjectRelease(object, 1)
                        .unwrap_or_else(|error| log::failure("a leak", &error));
                })?;
        }
        hold.lent().object.get_or_init(|| Raw(object));
        Ok(hold)
    }

    fn lent(&self) -> &Lent {
        self.lent.as_ref().expect("the hold was made for a graph")
    }

    /// Takes a loan back from its graph. Copies of the graph keep theirs.
    ///
    /// # Safety
    /// The graph is alive, and this has not succeeded before.
    pub unsafe fn recall(&self) -> Result<()> {
        let object = self.lent().object.get().expect("a loan that was made has an object");
        // SAFETY: the caller's promise, so the graph still has its reference to the object.
        unsafe { driver::cuGraphReleaseUserObject(self.lent().graph.0, object.0, 1) }
    }

    /// Empties the loans to the graphs of a context that can run nothing any more. Its executables cannot
    /// always be destroyed, so the driver may never return them.
    pub fn end_loans_of(context: &Context) {
        registry::all::<Hold>(Some(context.id)).iter().for_each(|hold| hold.handles.clear());
    }
}

fn capture_key(stream: &Stream, id: u64) -> Key {
    Key { scope: stream.context().0.id, raw: id }
}

/// What a user object has.
type Reference = (AnyHandle, Loan);

/// # Safety
/// `reference` is the box from `new_loan`, and is not used again.
unsafe extern "C" fn let_go(reference: *mut c_void) {
    // SAFETY: the caller's promise.
    let reference = unsafe { Box::from_raw(reference.cast::<Reference>()) };
    let _ = catch_unwind(AssertUnwindSafe(|| release::only_queue(|| drop(reference))));
}

impl Lifecycle for Hold {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        site.permit()?;
        self.uses.get_mut().settle(site)
    }

    fn describe(&self, description: &mut Description) {
        match &self.lent {
            None => description.detail(format_args!("for queued work")),
            Some(lent) => description.detail(format_args!("for graph {:p}", lent.graph.0)),
        };
        lock_unless_stuck(|| self.uses.try_lock()).inspect(|uses| uses.describe(description));
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.handles)
    }
}
