"""Prints the step times and the memory of PyTorch programs under each allocator.

It needs a GPU with about 64 GiB, PyTorch, torchvision and the wheel. Each allocator has a process. They
take turns, so that the host's noise falls on all alike and only one changes the device's memory at a time.
The steps are then timed again in new processes.
"""

import multiprocessing
import os
import random
import statistics
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor

# The second run of PyTorch's own shows the noise.
ALLOCATORS = ["PyTorch", "PyTorch again", "Expandable segments", "install()"]
ONCE = ["gpt2", "resnet", "training_graph", "prefill_graphs", "decode_graphs"]
# Two rounds of one process differ by about 4%, and two processes keep differing by 1% or more.
TIMED_ROUNDS, PROCESSES = 41, 3


def choose(allocator: str) -> None:
    """Begin a process."""
    if allocator == "Expandable segments":
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    elif allocator == "install()":
        import cuhandle.torch

        cuhandle.torch.install()


def measure(name: str) -> dict[str, float]:
    """Take one measure in an allocator's process, and leave nothing of it behind."""
    import measures

    figures = measures.MEASURES[name]()
    if name != "step_times":
        measures.emptied()
    return figures


def run_processes(names: list[str]) -> dict[str, dict[str, list[float]]]:
    """Take the measures in a new process for each allocator, and return the figures of each row."""
    spawn = multiprocessing.get_context("spawn")
    workers = {name: ProcessPoolExecutor(1, spawn, choose, (name,)) for name in ALLOCATORS}
    for warming in [worker.submit(measure, "warm_up") for worker in workers.values()]:
        warming.result()

    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        for allocator in random.sample(ALLOCATORS, len(ALLOCATORS)):
            for row, value in workers[allocator].submit(measure, name).result().items():
                rows[row][allocator].append(value)
    for worker in workers.values():
        worker.shutdown()
    return rows


def print_row(name: str, figures: Iterable[float]) -> None:
    """Print a figure for each allocator."""
    print(f"| {name} |", " | ".join(f"{figure:,.5g}" for figure in figures), "|")


def main() -> None:
    """Measure, and print a Markdown table."""
    random.seed(0)
    medians = defaultdict(list)
    for names in [ONCE] + [[]] * (PROCESSES - 1):
        for row, values in run_processes(names + ["step_times"] * TIMED_ROUNDS).items():
            medians[row].append([statistics.median(values[each]) for each in ALLOCATORS])

    print("| |", " | ".join(ALLOCATORS), "|\n|---|" + "--:|" * len(ALLOCATORS))
    for row, processes in medians.items():
        print_row(row, map(statistics.mean, zip(*processes)))
        if len(processes) > 1:
            for number, figures in enumerate(processes, 1):
                print_row(f"… in process {number}", figures)


if __name__ == "__main__":
    main()
