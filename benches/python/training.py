"""Prints the step times and the memory of PyTorch programs under each allocator.

It needs a GPU with about 64 GiB, PyTorch, torchvision and the wheel. Each allocator has a process. They
take turns, so that the host's noise falls on all alike and only one changes the device's memory at a time.
The steps are then timed again in new processes, and the losses are compared in others.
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
LOSSES = ["gpt2_loss", "resnet_loss"]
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
    digits = 9 if name.endswith("loss") else 5  # Nine tell any two 32-bit floats apart.
    print(f"| {name} |", " | ".join(f"{figure:,.{digits}g}" for figure in figures), "|")


def main() -> None:
    """Measure, and print a Markdown table."""
    random.seed(0)
    timed = ["step_times"] * TIMED_ROUNDS
    runs = [run_processes(names) for names in [ONCE + timed] + [timed] * (PROCESSES - 1)]
    # Deterministic kernels need this. It slows GPT-2's step, so the timed processes do without it.
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    runs.append(run_processes(LOSSES))

    medians = defaultdict(list)
    for rows in runs:
        for row, values in rows.items():
            medians[row].append([statistics.median(values[each]) for each in ALLOCATORS])

    print("| |", " | ".join(ALLOCATORS), "|\n|---|" + "--:|" * len(ALLOCATORS))
    for row, processes in medians.items():
        print_row(row, map(statistics.mean, zip(*processes)))
        if len(processes) > 1:
            for number, figures in enumerate(processes, 1):
                print_row(f"… in process {number}", figures)


if __name__ == "__main__":
    main()
