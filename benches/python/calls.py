"""Prints what single calls cost from Python, beside cuda.core and CuPy.

It needs a GPU, those two and the wheel.
"""

import operator
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cuhandle
import cuhandle.cupy
import cupy
import numpy
from cuda import core

SOURCE = """
extern "C" __global__ void k(float *a, float *b, int n) { if (n < 0) a[0] = b[0]; }
extern "C" __global__ void spin() { for (auto end = clock64() + 10000000; clock64() < end;); }
"""
ONE = numpy.int32(1)
ROUNDS, CALLS = 301, 50
ROWS = [
    "allocate and release",
    "create and record an event",
    "launch a kernel",
    "`__dlpack__` to the same stream",
    "`__dlpack__` to another stream",
    "the same, from a busy stream",
    "six CuPy operations on small arrays",
    "the same, on two threads at once",
]
HELPER = ThreadPoolExecutor(1)


class Behind(NamedTuple):
    """A call that is timed while the work that `occupy` queues is running."""

    occupy: Callable[[], object]
    call: Callable[[], object]


class OnTwoThreads(NamedTuple):
    """A call that a second thread makes as often meanwhile."""

    call: Callable[[], object]


Case = Callable[[], object] | Behind | OnTwoThreads
Calls = list[Case | None]


def small_arrays() -> Callable[[], object]:
    """Return a loop that allocates at each operation."""
    x = cupy.ones(256, "f")

    def loop() -> object:
        y = x * 2 + 1
        return (cupy.sqrt(y) - y * y).sum()

    return loop


def of_cuhandle(cubin: bytes) -> Calls:
    """Return a call for each row."""
    context = cuhandle.Context.primary()
    stream, library = cuhandle.Stream(context), cuhandle.Library(cubin)
    kernel, spin = library.kernel("k"), library.kernel("spin")
    buffer = cuhandle.Buffer(stream, 4096)
    on_legacy = cuhandle.Tensor.empty(cuhandle.Stream.legacy(context), "float32", 1024)
    elsewhere = cuhandle.Tensor.empty(stream, "float32", 1024)
    return [
        lambda: cuhandle.Buffer(stream, 4096).close(),
        lambda: cuhandle.Event(context).record(stream),
        lambda: kernel.launch(stream, buffer, buffer, ONE, grid=1, block=32),
        lambda: on_legacy.__dlpack__(stream=1),
        lambda: elsewhere.__dlpack__(stream=1),
        Behind(lambda: spin.launch(stream), lambda: elsewhere.__dlpack__(stream=1)),
        small_arrays(),
        OnTwoThreads(small_arrays()),
    ]


def of_cuda_core(device: core.Device, code: core.ObjectCode) -> Calls:
    """Return a call for each row. Its `__dlpack__` makes no stream wait."""
    stream, kernel, config = device.create_stream(), code.get_kernel("k"), core.LaunchConfig(grid=1, block=32)
    buffer = device.allocate(4096, stream=stream)
    return [
        lambda: device.allocate(4096, stream=stream).close(),
        lambda: stream.record(),
        lambda: core.launch(stream, config, kernel, buffer, buffer, ONE),
        lambda: buffer.__dlpack__(stream=1),
        lambda: buffer.__dlpack__(stream=1),
        None,
        None,
        None,
    ]


def of_cupy() -> Calls:
    """Return a call for each row."""
    array, other = cupy.zeros(1024, "f"), cupy.cuda.Stream(non_blocking=True)
    kernel, spin = cupy.RawKernel(SOURCE, "k"), cupy.RawKernel(SOURCE, "spin")
    return [
        lambda: cupy.cuda.alloc(4096),
        lambda: cupy.cuda.Event(disable_timing=True).record(),
        lambda: kernel((1,), (32,), (array, array, ONE)),
        lambda: array.__dlpack__(stream=1),
        lambda: array.__dlpack__(stream=other.ptr),
        Behind(lambda: spin((1,), (1,), ()), lambda: array.__dlpack__(stream=other.ptr)),
        small_arrays(),
        OnTwoThreads(small_arrays()),
    ]


def repeat(case: Case) -> None:
    """Make the calls of one round."""
    if isinstance(case, OnTwoThreads):
        other = HELPER.submit(repeat, case.call)
        repeat(case.call)
        other.result()
    else:
        call = case.call if isinstance(case, Behind) else case
        for _ in range(CALLS):
            call()


def microseconds(case: Case) -> float:
    """Time one round, after one that warms up, from an idle device."""
    repeat(case)
    cupy.cuda.runtime.deviceSynchronize()
    cuhandle.flush()
    if isinstance(case, Behind):
        case.occupy()
    began = time.perf_counter()
    repeat(case)
    return 1e6 * (time.perf_counter() - began) / CALLS


def main() -> None:
    """Let the libraries take turns, and print the medians as a Markdown table."""
    device = core.Device()
    device.set_current()
    code = core.Program(SOURCE, "c++", core.ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin")
    columns = {"cuhandle": of_cuhandle(code.code), "cuda.core": of_cuda_core(device, code), "CuPy": of_cupy()}

    times = defaultdict(list)
    for _ in range(ROUNDS):
        for number, row in enumerate(ROWS):
            for name, calls in random.sample(list(columns.items()), len(columns)):
                pool = cuhandle.cupy if name == "cuhandle" else cupy.get_default_memory_pool()
                cupy.cuda.set_allocator(pool.malloc)
                if call := calls[number]:
                    times[row, name].append(microseconds(call))

    print("| µs |", " | ".join(columns), "| Ours over the faster |\n|---|" + "--:|" * (len(columns) + 1))
    for row in ROWS:
        cells = (f"{statistics.median(times[row, name]):.2f}" if times[row, name] else "" for name in columns)
        ours, *theirs = filter(None, (times[row, name] for name in columns))
        # The host's speed swings between rounds, which moves a ratio of medians by more than this.
        ratio = statistics.median(map(operator.truediv, ours, min(theirs, key=statistics.median)))
        print(f"| {row} |", " | ".join(cells), f"| {ratio:.3f} |")


if __name__ == "__main__":
    main()
