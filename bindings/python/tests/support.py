"""Questions to the driver, behind the library's back, and ways to hold work up."""

import contextlib
import ctypes
import gc
import os
import re
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import cuhandle
import pytest

REPOSITORY = Path(__file__).parents[3]
driver = ctypes.CDLL(os.environ.get("CUHANDLE_DRIVER") or "libcuda.so.1")
ON_SIMULATOR = hasattr(driver, "cuhsim_violation_count")


def call(name, *arguments):
    widened = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
    assert getattr(driver, name)(*widened) == 0, name


def pool_bytes_in_use():
    """In the library's heap, once all that can be given back has been."""
    settle()
    cuhandle.native.cuh_cache_trim(0)
    return cuhandle.Pool.library().attribute(cuhandle.PoolAttribute.USED_MEM_CURRENT)


def is_in_our_pool(address):
    """Whether it is in a buffer of ours, over virtual memory."""
    page, buffer = ctypes.c_uint64(), cuhandle.native.cuh_address_find(address)
    cuhandle.native.cuh_release(buffer)
    if buffer:
        call("cuMemRetainAllocationHandle", ctypes.byref(page), address)
        call("cuMemRelease", page)
    return buffer != 0


def settle():
    gc.collect()
    cuhandle.flush(30)


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline, cuhandle.report()
        time.sleep(0.001)


def settle_until(condition):
    """For what a graph held: the driver lets go of that in its own time."""
    eventually(lambda: settle() or condition())


@contextlib.contextmanager
def held(stream):
    """Work queued on `stream` inside the block starts after it."""
    gate = threading.Event()
    stream.launch_host_function(gate.wait)
    try:
        yield
    finally:
        gate.set()


def in_a_cycle(*values):
    """Leaves `values` to the cyclic collector."""
    cycle = list(values)
    cycle.append(cycle)


def run_python(source, *arguments, fds=(), **environment):
    """Runs a program that must succeed and print no error. Returns what it printed."""
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(source), *arguments]
    environment = os.environ | {"PYTHONPATH": path} | environment
    ended = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=120, pass_fds=fds, check=False
    )
    assert (ended.returncode, ended.stderr) == (0, ""), ended.stderr
    return ended.stdout


def manual_samples(*, with_frameworks):
    pages = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]
    text = "\n".join(page.read_text() for page in sorted(pages))
    samples = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    framework = re.compile(r"^(import|from) (torch|cupy|cuda|numba)\b", re.MULTILINE)
    chosen = [sample for sample in samples if bool(framework.search(sample)) == with_frameworks]
    assert chosen
    return chosen


def keeps_the_lock(call):
    """Whether another thread goes without the interpreter's lock while `call` is repeated, once warm."""
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        pytest.skip("the interpreter has no lock")
    turns, is_over, interval = [], threading.Event(), sys.getswitchinterval()

    def take_turns():
        while not is_over.wait(0.0001):
            turns.append(None)

    settle()
    for _ in range(100):
        call()
    other = threading.Thread(target=take_turns)
    sys.setswitchinterval(1000)
    other.start()
    try:
        before = len(turns)
        for _ in range(20_000):
            call()
        return len(turns) == before
    finally:
        is_over.set()
        other.join()
        sys.setswitchinterval(interval)
