//! Holds: what keeps handles alive for queued work, or for a graph.

use std::ffi::c_void;
use std::panic::catch_unwind;
use std::ptr::null_mut;

use super::{Description, Key, Lifecycle, Ownership, Site, Uses, Vacancy, Wait, registry};
use crate::diagnostics::log;
use crate::driver::{self, CUgraph};
use crate::handle::{Context, Stream};
use crate::runtime::table::{Family, Shared};
use crate::runtime::{Lock, release};
use crate::{AnyHandle, Kind, Result};

/// Lets go of its handles once nothing refers to it and its uses are done.
#[derive(Default)]
pub(crate) struct Hold {
    handles: Ownership,
    pub(super) uses: Lock<Uses>,
}

impl Family for Hold {
    const KIND: Kind = Kind::HOLD;
}

impl Hold {
    pub fn new() -> Result<Shared<Hold>> {
        Ok(Vacancy::new()?.fill_uncounted(Hold::default()))
    }

    /// A hold that lasts until `stream`, which is not capturing, has done the work queued so far.
    pub fn until_done(stream: &Stream) -> Result<Shared<Hold>> {
        let hold = Hold::new()?;
        Uses::record(&hold.uses, stream).map(|()| hold)
    }

    pub fn keep(&self, handle: &AnyHandle) {
        self.handles.keep(handle.clone());
    }

    /// The hold of the graph that `stream` is capturing into, or `None` if the capture is not active.
    /// The caller holds a pass through `CAPTURES`.
    pub fn of_capture(stream: &Stream) -> Result<Option<Shared<Hold>>> {
        let Some((id, graph)) = stream.active_capture()? else { return Ok(None) };
        let key = Key { scope: stream.context().0.id, raw: id };
        let attach = || {
            let hold = Hold::new()?;
            // SAFETY: the graph lives until its capture ends, which the pass prevents.
            unsafe { Hold::give_to_graph(&hold, graph) }.map(|_| hold)
        };
        registry::find_or_insert(key, |_| true, attach).map(Some)
    }

    /// Gives `graph` a reference to `hold`, which the driver passes on to its clones, executables and launches.
    /// Returns the user object that carries it, of which the graph has the only reference.
    ///
    /// # Safety
    /// `graph` is alive.
    pub unsafe fn give_to_graph(hold: &Shared<Hold>, graph: CUgraph) -> Result<driver::CUuserObject> {
        let reference = Box::into_raw(Box::new(hold.as_any().clone())).cast();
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
        Ok(object)
    }

    /// Empties the holds of the captures made in a lost context. Its executables can no longer be destroyed,
    /// so the driver will never let go of them.
    pub fn end_captures_of(context: &Context) {
        registry::all::<Hold>(Some(context.id)).iter().for_each(|hold| hold.handles.clear());
    }
}

/// # Safety
/// `reference` is the box from `give_to_graph`, and is not used again.
unsafe extern "C" fn let_go(reference: *mut c_void) {
    // SAFETY: the caller's promise.
    let reference = unsafe { Box::from_raw(reference.cast::<AnyHandle>()) };
    let _ = catch_unwind(std::panic::AssertUnwindSafe(|| release::only_queue(|| drop(reference))));
}

impl Lifecycle for Hold {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        site.permit()?;
        self.uses.get_mut().settle(site)
    }

    fn describe(&self, description: &mut Description) {
        let uses = self.uses.lock();
        uses.describe(
            description
                .detail(format_args!("for {}", if uses.is_empty() { "a graph" } else { "queued work" })),
        );
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.handles)
    }
}
