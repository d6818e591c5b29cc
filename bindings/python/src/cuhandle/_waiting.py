"""Waits that Ctrl-C can interrupt. Python handles signals only on the main thread, and only between calls."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

_SPIN_SECONDS = 0.002
_LONGEST_SLEEP_SECONDS = 0.002


def handles_signals() -> bool:
    main = threading.main_thread()
    return threading.get_ident() == main.ident and main.is_alive()


def poll(is_done: Callable[[], bool]) -> None:
    """A sleep is a small part of the wait so far, and so adds little to it."""
    started = time.monotonic()
    while not is_done():
        if (waited := time.monotonic() - started) > _SPIN_SECONDS:
            time.sleep(min(waited / 200, _LONGEST_SLEEP_SECONDS))


def call(wait: Callable[[], None]) -> None:
    """For what cannot be polled. After an interrupt, the wait goes on in the background."""
    if not handles_signals():
        return wait()
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            outcome.set_result(wait())
        except Exception as error:  # noqa: BLE001 - The caller gets it.
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="cuhandle-wait", daemon=True)
    thread.start()
    thread.join()
    return outcome.result()
