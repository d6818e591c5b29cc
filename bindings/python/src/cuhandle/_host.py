"""This interpreter, as the library sees it: Python objects that handles keep alive, and callbacks.

A kept object goes back as a token that a thread of ours polls for, so a release never runs Python code.
Callbacks and that thread's drops are cut off before the interpreter dies.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import select
import threading
from collections.abc import Callable
from typing import Any

from . import native
from ._errors import Error, TimedOutError
from ._handle import Handle

_EXIT_PATIENCE_MS = 5000

_kept: dict[int, Any] = {}
_notified: dict[int, Callable[[int], None]] = {}
_dropped = 0
_tokens = itertools.count(1)
_starting = threading.RLock()
_polling = threading.RLock()
_host: Handle | None = None
_is_exiting = False


def host() -> Handle:
    global _host
    if _host is None:
        with _starting:
            if _host is None:
                _host = Handle._take(native.cuh_host_create())
                waits_on = (native.cuh_host_fd(_host),)
                threading.Thread(target=_watch, args=waits_on, name="cuhandle", daemon=True).start()
    return _host


def is_started() -> bool:
    return _host is not None


def _new_token() -> int:
    with _starting:
        return next(_tokens)


def keep(value: object) -> tuple[int, Handle]:
    """A token for `value`, and an owner that keeps it alive."""
    token = _new_token()
    owner = Handle._take(native.cuh_host_token_owner(host(), token))
    _kept[token] = value
    return token, owner


def owner_of(value: object) -> Handle | None:
    """`value` as a keep-alive argument. A handle is held as a resource, so closing it changes nothing."""
    return value if value is None or isinstance(value, Handle) else keep(value)[1]


def notify(stream: Handle, done: Callable[[int], None]) -> None:
    """Has `done` called with the status of the work that `stream` has queued so far, once that has ended."""
    with _polling:
        native.cuh_host_notify(host(), stream, token := _new_token())
        _notified[token] = done


def let_go() -> int:
    """Drops the objects whose owners are gone. Returns how many any thread has dropped so far."""
    global _dropped
    with _polling, contextlib.suppress(TimedOutError):
        while _host is not None:
            token, status = native.cuh_host_wait(_host, 0)
            _dropped += 1
            # Python ends a daemon thread wherever it next takes the GIL, and in a C++ destructor that aborts.
            if not (_is_exiting and threading.current_thread().daemon):
                _kept.pop(token, None)
            if done := _notified.pop(token, None):
                done(status)
    return _dropped


def _watch(descriptor: int) -> None:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    while poller.poll():
        let_go()


_call_kept = native.cuh_callback(lambda token: _kept[token]())


def callback(function: Callable[[], object]) -> tuple[Handle, object, int, Handle]:
    """The host, the function, the user data and the keep-alive that a host function takes."""
    if not callable(function):
        raise TypeError(f"a {type(function).__name__} cannot be called")
    return host(), _call_kept, *keep(function)


@atexit.register
def _detach() -> None:
    global _is_exiting
    _is_exiting = True
    if _host is not None:
        # After a timeout or in a forked child, no new callback starts all the same.
        with contextlib.suppress(Error):
            native.cuh_host_detach(_host, _EXIT_PATIENCE_MS)
            # An object that is being dropped gets to finish.
            if _polling.acquire(timeout=_EXIT_PATIENCE_MS / 1000):
                _polling.release()
