//! Holds: what keeps handles alive for queued work, or for a graph that other code can copy.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::{Description, Key, Lifecycle, Ownership, Raw, Site, Uses, Vacancy, Wait, registry};
use crate::diagnostics::log;
use crate::driver::{self, CUgraph, CUgraph_st};
use crate::handle::{Context, ContextHandle, Stream};
use crate::runtime::table::{Family, Shared, fits_in_slot};
use crate::runtime::{Lock, release};
use crate::{AnyHandle, Kind, Result};

/// How long a flush waits for the driver to return a loan that may be due. It cannot be asked whether it is.
const GRACE: Duration = Duration::from_millis(100);

/// Lets go of its handles once nothing refers to it and its uses are done.
#[derive(Default)]
pub(crate) struct Hold {
    handles: Ownership,
    pub(super) uses: Lock<Uses>,
    /// `None` in a hold for queued work.
    role: Option<Box<Role>>,
}

const _: () = assert!(fits_in_slot::<Hold>());

enum Role {
    Loan(Arc<Loan>),
    /// It lingers, so that a flush waits for these loans.
    Grace {
        due: Vec<Shared<Hold>>,
        until: Option<Instant>,
    },
}

/// A reference to a hold that a graph has in a user object. The driver passes it on to the graph's clones,
/// executables and launches, and returns it when the last is gone: after a launch, late and on its own thread.
struct Loan {
    graph: Raw<CUgraph_st>,
    object: OnceLock<Raw<c_void>>,
    /// Whether a graph handle knows that its graph has the loan, which is therefore not due.
    claimed: AtomicBool,
    returned: AtomicBool,
}

impl Family for Hold {
    const KIND: Kind = Kind::HOLD;
}

impl Hold {
    pub fn new() -> Result<Shared<Hold>> {
        Ok(Vacancy::new()?.fill_uncounted(Hold::default()))
    }

    fn with_role(role: Role) -> Result<Shared<Hold>> {
        Ok(Vacancy::new()?.fill_uncounted(Hold { role: Some(Box::new(role)), ..Hold::default() }))
    }

    /// A hold that lasts until `stream`, which is not capturing, has done the work queued so far.
    pub fn until_done(stream: &Stream) -> Result<Shared<Hold>> {
        let hold = Hold::new()?;
        hold.outlast(stream).map(|()| hold)
    }

    pub fn keep(&self, handle: &AnyHandle) {
        self.handles.keep(handle.clone());
    }

    /// Makes it last until `stream`, which is not capturing, has done the work queued so far, even on failure.
    pub fn outlast(&self, stream: &Stream) -> Result<()> {
        Uses::record(&self.uses, stream)
    }

    /// Makes it last until every stream of `context` has caught up.
    pub fn outlast_context(&self, context: &ContextHandle) {
        self.uses.lock().add_context(context);
    }

    /// The hold of the graph that `stream` is capturing into, or `None` if the capture is not active.
    /// The caller holds a pass through `CAPTURES`.
    pub fn of_capture(stream: &Stream) -> Result<Option<Shared<Hold>>> {
        let Some((id, graph)) = stream.active_capture()? else { return Ok(None) };
        // SAFETY: the graph lives until its capture ends, which the pass prevents.
        let lend = || unsafe { Hold::new_loan(graph) };
        registry::find_or_insert(capture_key(stream, id), |_| true, lend).map(Some)
    }

    /// `of_capture`, if the capture has a hold so far and the driver will name it.
    pub fn find_of_capture(stream: &Stream) -> Option<Shared<Hold>> {
        registry::find(capture_key(stream, stream.active_capture().ok()??.0))
    }

    /// A claimed loan to `graph`, which is of `context`.
    ///
    /// # Safety
    /// `graph` is alive.
    pub unsafe fn lend(graph: CUgraph, context: &Context) -> Result<Shared<Hold>> {
        // SAFETY: the caller's promise.
        let hold = unsafe { Hold::new_loan(graph) }?;
        hold.set_claimed(true);
        // Counted down from the top, clear of the ids of captures.
        let raw = u64::MAX - u64::from(hold.as_any().slot().index());
        registry::insert(Key { scope: context.id, raw }, &hold);
        Ok(hold)
    }

    /// # Safety
    /// `graph` is alive.
    unsafe fn new_loan(graph: CUgraph) -> Result<Shared<Hold>> {
        let (claimed, returned) = Default::default();
        let loan = Arc::new(Loan { graph: Raw(graph), object: OnceLock::new(), claimed, returned });
        let hold = Hold::with_role(Role::Loan(loan.clone()))?;
        let reference = Box::<Lent>::into_raw(Box::new((hold.as_any().clone(), loan.clone()))).cast();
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
        loan.object.get_or_init(|| Raw(object));
        Ok(hold)
    }

    fn loan(&self) -> Option<&Loan> {
        if let Some(Role::Loan(loan)) = self.role.as_deref() { Some(loan) } else { None }
    }

    fn is_lent(&self) -> bool {
        self.loan().is_some_and(|loan| !loan.returned.load(Acquire))
    }

    pub fn set_claimed(&self, claimed: bool) {
        self.loan().inspect(|loan| loan.claimed.store(claimed, Relaxed));
    }

    /// Takes a loan back from its graph. Copies of the graph keep theirs.
    ///
    /// # Safety
    /// The graph is alive, and this has not succeeded before.
    pub unsafe fn recall(&self) -> Result<()> {
        let loan = self.loan().expect("only a loan is recalled");
        let object = loan.object.get().expect("a loan that was made has an object");
        // SAFETY: the caller's promise, so the graph still has its reference to the object.
        unsafe { driver::cuGraphReleaseUserObject(loan.graph.0, object.0, 1) }
    }

    /// For just before a graph or an executable that may carry unclaimed loans is destroyed. Once the result
    /// is dropped, a flush waits a little for them to come back.
    pub fn grace(context: &Context) -> Result<Option<Shared<Hold>>> {
        let mut due = registry::all::<Hold>(Some(context.id));
        due.retain(|hold| hold.is_lent() && hold.loan().is_some_and(|loan| !loan.claimed.load(Relaxed)));
        (!due.is_empty()).then(|| Hold::with_role(Role::Grace { due, until: None })).transpose()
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
type Lent = (AnyHandle, Arc<Loan>);

/// # Safety
/// `reference` is the box from `new_loan`, and is not used again.
unsafe extern "C" fn let_go(reference: *mut c_void) {
    // SAFETY: the caller's promise.
    let (hold, loan) = *unsafe { Box::from_raw(reference.cast::<Lent>()) };
    let _ = catch_unwind(AssertUnwindSafe(|| release::only_queue(|| drop(hold))));
    // Only now, so that a grace has the last reference, and the release counts towards the flush that waits for it.
    loan.returned.store(true, Release);
}

impl Lifecycle for Hold {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        site.permit()?;
        if let Some(Role::Grace { due, until }) = self.role.as_deref_mut() {
            let is_over = Instant::now() >= *until.get_or_insert_with(|| Instant::now() + GRACE);
            if !is_over && due.iter().any(|hold| hold.is_lent()) {
                return Err(Wait::Poll);
            }
        }
        self.uses.get_mut().settle(site)
    }

    fn describe(&self, description: &mut Description) {
        match self.role.as_deref() {
            None => description.detail(format_args!("for queued work")),
            Some(Role::Loan(loan)) => description.detail(format_args!("for graph {:p}", loan.graph.0)),
            Some(Role::Grace { due, .. }) => description
                .holds(due.iter().map(Shared::as_any))
                .detail(format_args!("until the driver lets go")),
        };
        self.uses.lock().describe(description);
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.handles)
    }
}
