//! A stream's gate, and the proofs that a call has passed it and has found no capture.

use std::cell::Cell;
use std::ops::Deref;
use std::thread::LocalKey;
use std::time::{Duration, Instant};

use super::Capture;
use super::passes::{CLOSURE, Counted, Gate, PASS, QUEUING, Share};
use crate::core::stream::Stream;
use crate::runtime::gate::{DEFERRALS, Guard, NoUserCode};
use crate::runtime::release::{self, Site, Wait};
use crate::runtime::wait_until;
use crate::{Error, Result, Status};

/// A pass can last as long as the GPU's work. So a gate that does not empty in this time is opened again for as long.
const TURN: Duration = Duration::from_millis(1);

thread_local! {
    /// Whether this thread is running a caller's code with a pass, which it could never wait out.
    static IS_IN_CALLERS_WORK: Cell<bool> = const { Cell::new(false) };
    /// The stream of the call that this thread is in, if that is one which a full queue may hold up anyway.
    static WILLING_TO_WAIT_ON: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Whether this thread is in a call that may wait while a queue of the context is full.
pub(crate) fn is_willing_to_wait() -> bool {
    WILLING_TO_WAIT_ON.get().is_some()
}

fn with_value<V: Copy + 'static, T>(
    key: &'static LocalKey<Cell<V>>,
    value: V,
    code: impl FnOnce() -> T,
) -> T {
    struct Restore<V: Copy + 'static>(&'static LocalKey<Cell<V>>, V);
    impl<V: Copy> Drop for Restore<V> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    let _restore = Restore(key, key.replace(value));
    code()
}

/// A stream on which no capture begins or ends through us, for as long as this lasts.
pub(crate) struct Steady<'a> {
    stream: &'a Stream,
    share: Share,
    _queuing: Option<Counted<'a>>,
    _holds_deferrals_off: Option<Guard>,
    _no_user_code: NoUserCode,
}

/// A steady stream that has been found not to be capturing.
#[derive(Clone, Copy)]
pub(crate) struct Clear<'a>(&'a Stream);

impl Deref for Steady<'_> {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        self.stream
    }
}

impl Deref for Clear<'_> {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        self.0
    }
}

impl Drop for Steady<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.stream.gate().inspect(|gate| gate.leave(self.share));
    }
}

impl Steady<'_> {
    /// Runs a caller's code, which gets the raw stream.
    pub fn lend_to_caller<T>(&self, code: impl FnOnce() -> T) -> T {
        self.expose();
        with_value(&IS_IN_CALLERS_WORK, true, || self.willing_to_wait(code))
    }

    /// The capture status, and the proof if there is none.
    #[inline(always)]
    pub fn look(&self) -> Result<Result<Clear<'_>, Capture>> {
        let capture = if self.may_capture() { self.capture()? } else { Capture::None };
        Ok(if capture == Capture::None { Ok(Clear(self.stream)) } else { Err(capture) })
    }

    /// `look`, by [`Stream::is_surely_not_capturing`]. That tells nothing of what would make the legacy stream unusable.
    #[inline(always)]
    pub fn surely_clear(&self) -> Option<Clear<'_>> {
        (!self.is_legacy() && self.is_surely_not_capturing()).then_some(Clear(self.stream))
    }
}

impl Stream {
    /// No other thread can capture a thread's own stream, so that needs none.
    #[inline(always)]
    fn gate(&self) -> Option<&Gate> {
        match self.is_default() {
            false => Some(&self.captures.gate),
            true => self.is_legacy().then(|| &self.context().0.captures.legacy_gate),
        }
    }

    #[inline(always)]
    fn try_pass(&self, share: Share) -> Option<Steady<'_>> {
        self.gate().is_none_or(|gate| gate.try_pass(share)).then(|| self.as_passed(share))
    }

    #[inline(always)]
    fn as_passed(&self, share: Share) -> Steady<'_> {
        Steady {
            stream: self,
            share,
            _queuing: None,
            _holds_deferrals_off: None,
            _no_user_code: NoUserCode::new(),
        }
    }

    #[inline(always)]
    fn pass(&self, share: Share) -> Steady<'_> {
        loop {
            if let Some(steady) = self.try_pass(share) {
                return steady;
            }
            wait_until(|| self.gate().is_none_or(Gate::is_open));
        }
    }

    #[inline(always)]
    pub fn steady(&self) -> Steady<'_> {
        self.pass(PASS)
    }

    /// `steady`, unless the gate is closed.
    #[inline(always)]
    pub fn steady_at_once(&self) -> Option<Steady<'_>> {
        self.try_pass(PASS)
    }

    /// `steady`, for a call that queues work. A full queue can hold that up, and with it other calls in the context.
    #[inline(always)]
    pub fn steady_to_queue(&self) -> Steady<'_> {
        let mut steady = self.pass(QUEUING);
        steady._queuing = Some(self.context().0.root().queuing.count_in());
        steady
    }

    /// `steady`, for what no caller has asked for just now. It waits at no gate, and gives way to deferrals.
    #[inline(always)]
    pub fn try_steady(&self) -> Option<Steady<'_>> {
        let pass = DEFERRALS.try_pass().filter(|_| !release::is_deferred())?;
        let mut steady = self.steady_at_once()?;
        steady._holds_deferrals_off = Some(pass);
        Some(steady)
    }

    /// `try_steady`, for a release.
    #[inline(always)]
    pub fn steady_for(&self, site: &Site) -> Result<Steady<'_>, Wait> {
        site.permit()?;
        self.try_steady().ok_or(Wait::Poll)
    }

    /// Runs part of a call that queues work on it. Releases there need not avoid what a full queue holds up, which
    /// would cost them their stream if that is only borrowed.
    pub fn willing_to_wait<T>(&self, code: impl FnOnce() -> T) -> T {
        with_value(&WILLING_TO_WAIT_ON, Some(self.number), code)
    }

    /// Whether some thread is queuing work on it through us, and so may be waiting for room in its queue, which this
    /// thread must not. Any full queue of the context holds the legacy stream up (`full_default_streams` in the probe).
    #[inline(always)]
    pub fn is_queuing(&self) -> bool {
        match self.is_legacy() {
            true => self.context().0.is_queuing(),
            false => self.captures.gate.has_queuing_pass() && WILLING_TO_WAIT_ON.get() != Some(self.number),
        }
    }

    /// Closes its gate and those of `others`, once no call is inside any and `is_ready` holds.
    pub(super) fn close_gates<'a>(
        &'a self,
        others: &[&'a Stream],
        is_ready: impl Fn() -> bool,
    ) -> Result<(Steady<'a>, Vec<Steady<'a>>)> {
        if IS_IN_CALLERS_WORK.get() {
            return Err(Error::new(
                Status::WOULD_DEADLOCK,
                "submitted work cannot begin, join or end a capture",
            ));
        }
        let close = |stream: &'a Stream| {
            let was_open = stream.gate().is_none_or(Gate::try_close);
            was_open.then(|| stream.as_passed(CLOSURE))
        };
        loop {
            let closed: Option<Vec<_>> = others.iter().copied().chain([self]).map(close).collect();
            if let Some(mut closed) = closed {
                let is_empty = |steady: &Steady<'_>| steady.gate().is_none_or(Gate::is_empty);
                let (deadline, mut is_clear) = (Instant::now() + TURN, false);
                wait_until(|| {
                    is_clear = closed.iter().all(is_empty) && is_ready();
                    is_clear || Instant::now() >= deadline
                });
                if is_clear {
                    return Ok((closed.pop().expect("its own is the last"), closed));
                }
            }
            std::thread::sleep(TURN);
        }
    }
}
