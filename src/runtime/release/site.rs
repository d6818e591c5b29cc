//! Where a release is being tried, and what it may do there.

use super::queue::Lane;
use super::{By, Wait, is_deferred};
use crate::os::process;
use crate::runtime::gate::{self, Guard};
use crate::runtime::scope;
use crate::runtime::thread::{self, Local};

pub(crate) struct Site {
    pub local: &'static Local,
    pub(super) by_caller: bool,
}

impl Site {
    /// Where `Lifecycle::recycle` runs, unless the process is past that.
    #[inline(always)]
    pub fn for_shortcut(by: By) -> Option<Site> {
        process::is_running().then(|| Site::of(thread::local(), by))
    }

    #[inline(always)]
    pub(super) fn of(local: &'static Local, by: By) -> Site {
        Site { local, by_caller: by == By::Caller || by == By::Holder && local.releases.depth.get() == 0 }
    }

    /// Whether the resource's own caller is still inside its release. Only then may a stream that
    /// was borrowed with no keep-alive be touched.
    #[inline]
    pub fn is_callers_release(&self) -> bool {
        self.by_caller
    }

    /// Refuses while releases must only queue.
    #[inline(always)]
    pub fn permit(&self) -> Result<(), Wait> {
        if self.local.releases.only_queue.get() || is_deferred() {
            return Err(Wait::Lane(Lane::Prompt));
        }
        Ok(())
    }

    /// `permit`, which also refuses inside a driver callback. A check of a context's health does as well.
    pub fn permit_driver(&self) -> Result<(), Wait> {
        self.permit()?;
        if scope::in_driver_callback() { Err(Wait::Lane(Lane::Prompt)) } else { Ok(()) }
    }

    /// Permits user code on the releasing thread, or on the one of ours that is meant for it.
    pub fn permit_user_code(&self) -> Result<(), Wait> {
        let elsewhere = || Wait::Lane(Lane::Callbacks);
        match self.local.releases.lane.get() {
            None | Some(Lane::Callbacks) if self.local.gate_guards.get() == 0 => {
                self.permit_driver().map_err(|_| elsewhere())
            }
            _ => Err(elsewhere()),
        }
    }

    /// Permits calls that wait for the GPU. Those close a gate, so a release that is nested in a pass must not.
    pub fn permit_waiting(&self) -> Result<(), Wait> {
        self.permit_blocking_on(Lane::Waiting)
    }

    /// Permits what can take long or close a gate, but stalls no context, and so is never confined.
    pub fn permit_slow(&self) -> Result<(), Wait> {
        self.permit_waiting().or_else(|_| self.permit_blocking_on(Lane::HeldUp))
    }

    fn permit_blocking_on(&self, lane: Lane) -> Result<(), Wait> {
        let is_free = self.local.gate_guards.get() == 0 && self.permit().is_ok();
        if is_free && self.local.releases.lane.get() == Some(lane) { Ok(()) } else { Err(Wait::Lane(lane)) }
    }

    /// Whether all the work of a context has been waited for since this release was queued.
    pub fn has_waited_for(&self, context: u64) -> bool {
        let releases = &self.local.releases;
        // A nested release may be younger than its batch.
        releases.depth.get() == 1 && releases.waited_for.borrow().contains(&context)
    }

    /// Notes such a wait, for the rest of the batch.
    pub fn note_wait_for(&self, context: u64) {
        if self.local.releases.lane.get().is_some() {
            self.local.releases.waited_for.borrow_mut().push(context);
        }
    }

    /// Permits a call that the driver may hold up for as long as another thread waits for room in a queue.
    pub fn permit_held_up(&self) -> Result<(), Wait> {
        match self.local.releases.lane.get() {
            Some(Lane::HeldUp | Lane::Waiting) => Ok(()),
            _ => Err(Wait::Lane(Lane::HeldUp)),
        }
    }

    /// Permits polling for a notification.
    pub fn permit_notice(&self) -> Result<(), Wait> {
        if self.local.releases.lane.get() == Some(Lane::Notices) {
            Ok(())
        } else {
            Err(Wait::Lane(Lane::Notices))
        }
    }

    /// While this lasts, no waiting free of ours holds up a driver call.
    #[inline]
    pub fn no_stall(&self) -> Result<Guard, Wait> {
        gate::STALLS.try_pass_as(self.local).ok_or(Wait::Poll)
    }
}
