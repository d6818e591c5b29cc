//! The handles that one part of a graph holds.

use std::collections::BTreeMap;

use crate::core::context::Context;
use crate::core::hold::Hold;
use crate::driver::CUgraph;
use crate::runtime::diagnostics::log;
use crate::runtime::release::NotDue;
use crate::runtime::table::Shared;
use crate::{AnyHandle, Result};

/// Our own references cover every copy and launch that is made through us. Once other code has the raw graph,
/// each handle is also lent to the driver, which carries it into the copies that we cannot see.
#[derive(Default)]
pub(super) struct Held(BTreeMap<AnyHandle, Option<Claim>>);

/// A loan that its graph still has.
struct Claim {
    hold: Shared<Hold>,
    _not_due: NotDue,
}

impl Held {
    pub fn of<'a>(handles: impl IntoIterator<Item = &'a AnyHandle>) -> Held {
        Held(handles.into_iter().map(|handle| (handle.clone(), None)).collect())
    }

    pub fn handles(&self) -> impl Iterator<Item = &AnyHandle> {
        self.0.keys()
    }

    pub fn loans(&self) -> impl Iterator<Item = &AnyHandle> {
        self.0.values().flatten().map(|claim| claim.hold.as_any())
    }

    pub fn contains(&self, handle: &AnyHandle) -> bool {
        self.0.contains_key(handle)
    }

    /// `other` has none of these handles.
    pub fn merge(&mut self, other: Held) {
        self.0.extend(other.0);
    }

    /// Lends each handle that is not lent yet.
    ///
    /// # Safety
    /// `graph` is alive.
    pub unsafe fn lend(&mut self, graph: CUgraph, context: &Context) -> Result<()> {
        for (handle, claim) in self.0.iter_mut().filter(|(_, claim)| claim.is_none()) {
            // SAFETY: the caller's promise.
            let hold = unsafe { Hold::lend(graph, context) }?;
            hold.keep(handle);
            *claim = Some(Claim { hold, _not_due: NotDue::new() });
        }
        Ok(())
    }

    /// Takes the loans back. One that the driver keeps only lives longer, so that is no failure.
    ///
    /// # Safety
    /// The graph that they were lent to is alive.
    pub unsafe fn recall(&mut self) {
        for claim in self.0.values_mut().filter_map(Option::take) {
            // SAFETY: the caller's promise, and the claim ends here.
            unsafe { claim.hold.recall() }
                .unwrap_or_else(|error| log::failure("a handle stays with its graph to the end", &error));
        }
    }

    /// Leaves the loans to the driver, when the graph is about to be destroyed or forgotten.
    pub fn disclaim(&mut self) {
        self.0.values_mut().for_each(|claim| *claim = None);
    }
}
