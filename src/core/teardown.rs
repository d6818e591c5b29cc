//! The one way a resource is given back to the driver, or to its caller's code.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use ::log::Level;

use crate::core::context::Context;
use crate::core::fence::{streams_that_can_be_fenced, wait_for_streams};
use crate::core::stream::Stream;
use crate::os::process;
use crate::runtime::diagnostics::log;
use crate::runtime::gate::STALLS;
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::status::driver_codes;
use crate::{Result, driver};

/// How long a driver call can take. The probe in `tests/driver-facts` tells which is which.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cost {
    /// It always returns promptly.
    Prompt,
    /// It is held up while another thread is in a call that waits, or waits for room in a queue.
    HeldUp,
    /// It returns promptly, but is not safe while another thread synchronizes or destroys a stream.
    Alone,
    /// It waits for every stream of its context, and holds others up meanwhile.
    Waits,
}

/// Describes a call that destroys something. It is made at most once, in relaxed capture mode, on a
/// thread and at a time that suit its cost. Its failure is reported, and the release goes on.
#[must_use]
pub(crate) struct Teardown<'a> {
    cost: Cost,
    context: Option<&'a Context>,
    enter: bool,
}

impl<'a> Teardown<'a> {
    pub fn new(cost: Cost) -> Self {
        Teardown { cost, context: None, enter: false }
    }

    /// The resource dies with `context`, so the call is skipped if that is lost.
    pub fn of(self, context: &'a Context) -> Self {
        Teardown { context: Some(context), ..self }
    }

    /// Like `of`, and the call needs the context to be current.
    pub fn inside(self, context: &'a Context) -> Self {
        Teardown { enter: true, ..self.of(context) }
    }

    pub fn run(self, site: &Site, call: impl FnOnce() -> Result<()>) -> Result<(), Wait> {
        if self.cost == Cost::Waits {
            site.permit_waiting()?;
        }
        match self.context {
            Some(context) => {
                site.permit()?;
                if context.is_lost()? {
                    return Ok(());
                }
            }
            None => site.permit_driver()?,
        }
        let _guard = match self.cost {
            Cost::Prompt => None,
            Cost::HeldUp => {
                Some(self.context.map_or_else(|| site.no_stall(), |context| context.not_held_up(site))?)
            }
            Cost::Alone => Some(STALLS.try_close().ok_or(Wait::Poll)?),
            Cost::Waits => {
                self.let_streams_catch_up(site);
                // That took a while, and after a reset the resource's address may be someone else's.
                if !process::is_running() || self.context.map_or(Ok(false), Context::is_lost)? {
                    return Ok(());
                }
                site.permit_waiting()?;
                Some(STALLS.close())
            }
        };
        self.call(call)
    }

    /// `run`, for a call that must succeed before what the resource holds may go. If it fails, the release is
    /// tried again, and in the end is leaked with all that it holds.
    pub fn run_or_retry(self, site: &Site, call: impl FnOnce() -> Result<()>) -> Result<(), Wait> {
        let mut outcome = Ok(());
        self.run(site, || match call() {
            Err(error) if !driver_codes::is_sticky(error.status().code()) => {
                outcome = Err(Wait::Failed(error));
                Ok(())
            }
            final_outcome => final_outcome,
        })?;
        outcome
    }

    /// The last step of `run`, for a caller that has made its checks and holds the passes.
    #[inline(always)]
    pub fn call(self, call: impl FnOnce() -> Result<()>) -> Result<(), Wait> {
        let mut made = false;
        let attempt = || {
            relaxed(|| {
                made = true;
                call()
            })
        };
        let outcome = match self.context.filter(|_| self.enter) {
            Some(context) => context.enter_itself(attempt),
            None => attempt(),
        };
        match outcome {
            Ok(()) => {}
            Err(error) if !made => return Err(Wait::Failed(error)),
            Err(error) if self.context.is_some_and(|context| context.note_fault(&error)) => {}
            Err(error) => log::failure("a release failed, and may have leaked", &error),
        }
        Ok(())
    }

    /// Waits outside the driver, where it holds up no one, for as much as we can see of what the call will
    /// wait for. Once for a batch is enough.
    fn let_streams_catch_up(&self, site: &Site) {
        let batch = site.local.releases.batch.get();
        // A primary context and its green contexts wait for each other's streams.
        let root = self.context.map(Context::root);
        if root.is_none_or(|root| root.caught_up_in_batch.swap(batch, Relaxed) != batch) {
            let related = |stream: &Stream| root.is_none_or(|root| stream.context().0.root().id == root.id);
            wait_for_streams(streams_that_can_be_fenced(related), None);
        }
    }
}

/// Runs a caller's clean-up once: in `context` if that is still alive, and in relaxed capture mode, since it
/// may well free something. After an error it has not run.
pub(crate) fn run_user_code(site: &Site, context: Option<&Context>, code: impl FnOnce()) -> Result<(), Wait> {
    site.permit_user_code()?;
    let guarded = || {
        if catch_unwind(AssertUnwindSafe(code)).is_err() {
            log::emit(Level::Error, format_args!("a release callback panicked"));
        }
        Ok(())
    };
    match context {
        Some(context) if !context.is_lost()? => Teardown::new(Cost::Prompt).inside(context).call(guarded),
        _ if driver::is_loaded() => Teardown::new(Cost::Prompt).call(guarded),
        _ => Ok(guarded()?),
    }
}
