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
from concurrent.futures import ProcessPoolExecutor

# The second run of PyTorch's own shows the noise.
ALLOCATORS = ["PyTorch", "PyTorch again", "Expandable segments", "install()"]
ONCE = ["gpt2", "resnet", "training_graph", "prefill_graphs", "decode_graphs"]
# Two rounds of one process differ by about 4%, and two processes keep differing by about 1%.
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


def main() -> None:
    """Measure, and print each process's medians as a Markdown table."""
    random.seed(0)
    print("| |", " | ".join(ALLOCATORS), "|\n|---|" + "--:|" * len(ALLOCATORS))
    for names in [ONCE] + [[]] * (PROCESSES - 1):
        for row, values in run_processes(names + ["step_times"] * TIMED_ROUNDS).items():
            medians = (f"{statistics.median(values[each]):,.5g}" for each in ALLOCATORS)
            print(f"| {row} |", " | ".join(medians), "|")


if __name__ == "__main__":
    main()
