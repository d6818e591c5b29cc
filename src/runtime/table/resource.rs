//! What a family provides for its resources to live in the table.

use std::any::Any;
use std::fmt::{self, Write};

use super::{AnyHandle, Slot};
use crate::runtime::ownership::Ownership;
use crate::runtime::release::{Site, Wait};
use crate::runtime::unmeasured::Unmeasured;
use crate::{Kind, Result};

/// The kind of a resource type, apart from [`Resource`] so that that can be a trait object.
pub(crate) trait Family {
    /// No two types have the same kind: a checked downcast relies on it.
    const KIND: Kind;
}

/// The state behind a handle.
///
/// Its `Drop` must call neither the driver nor user code: during exit it runs without `retire`.
pub(crate) trait Lifecycle: Send + Sync + 'static {
    /// Gives the resource back to the driver, or says what to wait for. In that case it is called again,
    /// so a step that is done must be remembered.
    fn retire(&mut self, site: &Site) -> Result<(), Wait>;

    /// A shortcut for `retire` that must be as fast as an allocation: whether it has done the job.
    /// It runs no user code, and holds no chain of its own kind.
    #[inline(always)]
    fn recycle(&mut self, _site: &Site) -> bool {
        false
    }

    /// A value that never changes, and that C asks for too often to take a reference each time.
    #[inline(always)]
    fn shown(&self) -> u64 {
        0
    }

    /// Comes before its release if a caller has had that value.
    #[inline(always)]
    fn note_seen(&mut self) {}

    /// Says what this is and what it holds. A release may be waiting for it, so it neither calls the driver, nor waits
    /// for a thread that does, nor drops a handle.
    fn describe(&self, description: &mut Description);

    /// Present in every family that can be borrowed or adopted.
    fn ownership(&self) -> Option<&Ownership> {
        None
    }

    /// Where it notes its uses by queued work, if it does so itself and needs no hold for them.
    fn order(&self) -> Option<&dyn Any> {
        None
    }

    /// Fails if the resource has died under us, as in a reset of its context. Asked before queued work uses it.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

pub(crate) trait Resource: Family + Lifecycle {}
impl<T: Family + Lifecycle> Resource for T {}

#[derive(Default)]
pub(crate) struct Description {
    pub detail: String,
    pub holds: Vec<AnyHandle>,
    /// The device, and how much of its memory the resource gives back when it goes.
    pub memory: Option<(i32, u64)>,
    /// Where it gives back memory whose size is not known.
    pub unmeasured: Option<Unmeasured>,
    /// Whether it may hold more, but was in use.
    pub is_partial: bool,
    /// For a [`Glance`], this takes the place of `holds`.
    held_slots: Option<Vec<&'static Slot>>,
}

/// A description that keeps nothing alive.
pub(crate) struct Glance {
    pub detail: String,
    /// These may have other occupants by now.
    pub holds: Vec<&'static Slot>,
    pub memory: Option<(i32, u64)>,
    pub unmeasured: Option<Unmeasured>,
    pub is_partial: bool,
}

impl Glance {
    pub(super) fn of(resource: &dyn Lifecycle) -> Glance {
        let Description { detail, held_slots, memory, unmeasured, is_partial, .. } =
            Description { held_slots: Some(Vec::new()), ..Description::default() }.filled_by(resource);
        Glance { detail, holds: held_slots.unwrap_or_default(), memory, unmeasured, is_partial }
    }
}

impl Description {
    pub(super) fn of(resource: &dyn Lifecycle) -> Description {
        Description::default().filled_by(resource)
    }

    fn filled_by(mut self, resource: &dyn Lifecycle) -> Description {
        resource.describe(&mut self);
        resource.ownership().inspect(|ownership| ownership.describe(&mut self));
        self
    }

    pub fn detail(&mut self, detail: fmt::Arguments<'_>) -> &mut Self {
        // Writing to a string cannot fail.
        let _ = self.detail.write_fmt(detail);
        self
    }

    pub fn in_use(&mut self) -> &mut Self {
        self.is_partial = true;
        self.detail(format_args!(", in use"))
    }

    pub fn holds<'a, H: AsRef<AnyHandle> + 'a>(
        &mut self,
        handles: impl IntoIterator<Item = &'a H>,
    ) -> &mut Self {
        let handles = handles.into_iter().map(AsRef::as_ref);
        match &mut self.held_slots {
            Some(slots) => slots.extend(handles.map(AnyHandle::slot)),
            None => self.holds.extend(handles.cloned()),
        }
        self
    }
}
