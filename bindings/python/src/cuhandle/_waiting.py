"""Waits that Ctrl-C can interrupt. Python handles signals only on the main thread, and only between calls."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

_SPIN_SECONDS = 0.002
_SECONDS_BETWEEN_LOOKS = 0.1


def handles_signals() -> bool:
    main = threading.main_thread()
    return threading.get_ident() == main.ident and main.is_alive()


def ends_soon(is_done: Callable[[], bool]) -> bool:
    """Spares a short wait the thread that `call` starts."""
    deadline = time.monotonic() + _SPIN_SECONDS
    while not (has_ended := is_done()) and time.monotonic() < deadline:
        pass
    return has_ended


def call(wait: Callable[[], None]) -> None:
    """After an interrupt, the wait goes on in the background."""
    if not handles_signals():
        return wait()
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            wait()
            outcome.set_result(None)
        except Exception as error:  # noqa: BLE001 - The caller gets it.
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="cuhandle-wait", daemon=True)
    thread.start()
    # A signal that another thread has received does not wake this one.
    while thread.is_alive():
        thread.join(_SECONDS_BETWEEN_LOOKS)
    return outcome.result()
