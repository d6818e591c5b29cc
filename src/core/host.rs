//! Hosts: language runtimes that cannot be called on just any thread, or at just any time.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::core::context::ContextHandle;
use crate::core::fence::Fence;
use crate::core::owner::{Owner, OwnerHandle};
use crate::core::stream::StreamHandle;
use crate::os::descriptor::{AsFd, BorrowedFd, Readiness};
use crate::os::process;
use crate::runtime::release::{Lane, Site, Wait, errand};
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::runtime::{lock, lock_unless_stuck, thread, try_lock};
use crate::{Error, Result, Status};

handle! {
    /// A garbage-collected runtime. It gets tokens back through a queue that it polls, and its callbacks can be cut
    /// off before it dies.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let context = ContextHandle::primary(0)?;
    /// # let stream = StreamHandle::create(&context, StreamFlags::NON_BLOCKING, 0)?;
    /// let host = HostHandle::new()?;
    /// host.notify(&stream, 7)?;
    /// assert_eq!(host.wait(None)?, (7, Status::OK));
    /// # Ok::<(), Error>(())
    /// ```
    HostHandle(Host) = HOST
}

pub(crate) struct Host {
    state: Mutex<State>,
    callback_ended: Condvar,
    token_came: Condvar,
    /// Set exactly while there are tokens. It changes only under the lock.
    pub signal: Readiness,
}

#[derive(Default)]
struct State {
    tokens: VecDeque<(u64, Status)>,
    detached: bool,
    /// The thread of each callback in progress.
    in_callback: Vec<u64>,
}

impl HostHandle {
    /// Creates a host. It needs no driver.
    pub fn new() -> Result<HostHandle> {
        let (vacancy, signal) = (Vacancy::new()?, Readiness::new()?);
        Ok(HostHandle(vacancy.fill(Host {
            state: Mutex::default(),
            callback_ended: Condvar::new(),
            token_came: Condvar::new(),
            signal,
        })))
    }

    /// An owner that calls nothing: after its last release, `token` comes out of [`poll`](Self::poll).
    pub fn token_owner(&self, token: u64) -> Result<OwnerHandle> {
        Ok(OwnerHandle(Vacancy::new()?.fill(Owner::Token(self.clone(), token))))
    }

    /// Like [`OwnerHandle::new`], but once this host is detached `destroy` is leaked instead of run.
    pub fn owner(
        &self,
        context: Option<&ContextHandle>,
        destroy: impl FnOnce() + Send + 'static,
    ) -> Result<OwnerHandle> {
        Ok(OwnerHandle(Vacancy::new()?.fill(Owner::callback(Some(self), context, destroy))))
    }

    /// Hands `token` back when `stream` has done the work queued so far, or a fault or reset has ended that work.
    /// It refuses a capturing stream. After a failure the token does not come.
    pub fn notify(&self, stream: &StreamHandle, token: u64) -> Result<()> {
        let fence = stream.enqueue([], |submission| match submission.clear {
            Some(clear) => Fence::record(clear),
            None => Err(Error::capturing("a capturing stream never gets anywhere")),
        })?;
        let host = self.clone();
        errand("to notify a host", move |site| {
            site.permit_notice()?;
            let status = fence.outcome()?.ok_or(Wait::Lane(Lane::Notices))?;
            host.0.hand_back(token, status);
            Ok(())
        })
    }

    /// Takes the oldest token, waiting for one if need be. The status is how a notification's work has ended: with
    /// a kernel's fault, with [`Status::CONTEXT_LOST`], or well.
    ///
    /// # Errors
    /// [`Status::TIMEOUT`].
    pub fn wait(&self, timeout: Option<Duration>) -> Result<(u64, Status)> {
        process::check()?;
        let (timeout, has_none) =
            (timeout.unwrap_or(Duration::MAX), |state: &mut State| state.tokens.is_empty());
        let waited = self.0.token_came.wait_timeout_while(lock(&self.0.state), timeout, has_none);
        let taken = self.0.take(&mut waited.unwrap_or_else(PoisonError::into_inner).0, 1).pop();
        taken.ok_or_else(|| Error::new(Status::TIMEOUT, "no token has come"))
    }

    /// Moves waiting tokens into `tokens`, oldest first, and returns how many. It does not block.
    pub fn poll(&self, tokens: &mut [u64]) -> Result<usize> {
        let taken = self.take_tokens(tokens.len())?;
        tokens[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }

    pub(crate) fn take_tokens(&self, most: usize) -> Result<Vec<u64>> {
        process::check()?;
        Ok(self.0.take(&mut lock(&self.0.state), most).into_iter().map(|(token, _)| token).collect())
    }

    /// Runs `callback` on this thread, unless the host is detached. [`detach`](Self::detach) waits for it.
    pub fn run<T>(&self, callback: impl FnOnce() -> T) -> Option<T> {
        struct InProgress<'a>(&'a Host, u64);
        impl Drop for InProgress<'_> {
            fn drop(&mut self) {
                let mut state = lock(&self.0.state);
                let index = state.in_callback.iter().position(|thread| *thread == self.1);
                index.map(|index| state.in_callback.swap_remove(index));
                self.0.callback_ended.notify_all();
            }
        }

        process::check().ok()?;
        let this_thread = thread::local().id();
        Some(lock(&self.0.state)).filter(|state| !state.detached)?.in_callback.push(this_thread);
        let _in_progress = InProgress(&self.0, this_thread);
        Some(callback())
    }

    /// `run`, where a callback need not have a host.
    pub(crate) fn run_for<T>(host: Option<&HostHandle>, callback: impl FnOnce() -> T) -> Option<T> {
        match host {
            Some(host) => host.run(callback),
            None => Some(callback()),
        }
    }

    /// Stops this host's callbacks for good, and waits for those in progress. Tokens still come.
    ///
    /// # Errors
    /// [`Status::TIMEOUT`], or [`Status::WOULD_DEADLOCK`] inside one of its callbacks. Either way no new one starts.
    pub fn detach(&self, timeout: Option<Duration>) -> Result<()> {
        process::check()?;
        let this_thread = thread::local().id();
        let mut state = lock(&self.0.state);
        state.detached = true;
        if state.in_callback.contains(&this_thread) {
            return Err(Error::new(Status::WOULD_DEADLOCK, "a callback cannot wait for itself"));
        }
        let busy = |state: &mut State| !state.in_callback.is_empty();
        let waited = self.0.callback_ended.wait_timeout_while(state, timeout.unwrap_or(Duration::MAX), busy);
        if waited.unwrap_or_else(PoisonError::into_inner).1.timed_out() {
            return Err(Error::new(Status::TIMEOUT, "a callback is still running"));
        }
        Ok(())
    }
}

/// A descriptor that is readable while tokens wait. Only wait on it: [`HostHandle::poll`] clears it.
impl AsFd for HostHandle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.signal.as_fd()
    }
}

impl Host {
    fn take(&self, state: &mut State, most: usize) -> Vec<(u64, Status)> {
        let taken = state.tokens.drain(..most.min(state.tokens.len())).collect();
        if state.tokens.is_empty() {
            self.signal.clear();
        }
        taken
    }

    pub fn hand_back(&self, token: u64, status: Status) {
        let mut state = lock(&self.state);
        state.tokens.push_back((token, status));
        self.token_came.notify_one();
        if state.tokens.len() == 1 {
            self.signal.set();
        }
    }
}

impl Lifecycle for Host {
    fn retire(&mut self, _: &Site) -> Result<(), Wait> {
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        if let Some(state) = lock_unless_stuck(|| try_lock(&self.state)) {
            description.detail(format_args!("{} token(s) to poll", state.tokens.len()));
        }
    }
}
