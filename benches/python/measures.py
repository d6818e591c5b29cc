"""What `training.py` measures in one allocator's process.

Memory is the device's use in MiB, as the driver has it.
"""

import functools
import gc
import random
import statistics
import time
from collections.abc import Callable

import models
import torch
from models import Step

Figures = dict[str, float]


def used() -> int:
    """Return the whole device's use, once its work is done."""
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return int(total - free) >> 20


def emptied() -> int:
    """Return the use after the allocator has given back what it can."""
    gc.collect()
    torch.cuda.empty_cache()
    return used()


def warm_up() -> Figures:
    """Load the libraries and their kernels, so that they count against no program."""
    for step in models.gpt2_steps([64]) + models.resnet_steps(1):
        step()
    return {}


def peak(name: str, make_steps: Callable[[], list[Step]]) -> Figures:
    """Train, and look at the memory after each step."""
    before, most = emptied(), 0
    for step in make_steps():
        step()
        most = max(most, used())
    return {f"{name}: peak, MiB": most - before, f"{name}: after empty_cache(), MiB": emptied() - before}


def last_loss(name: str, make_steps: Callable[[], list[Step]]) -> Figures:
    """Train with deterministic kernels, so that any difference is the allocator's doing."""
    torch.use_deterministic_algorithms(True)
    losses = [step().item() for step in make_steps()]
    return {f"{name}: last loss": losses[-1]}


def graphs(name: str, make_steps: Callable[[], list[Step]]) -> Figures:
    """Capture each step into one pool, and see what the graphs hold."""
    steps, side, pool = make_steps(), torch.cuda.Stream(), torch.cuda.graph_pool_handle()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for step in steps:
            step()
    before, captured = emptied(), [torch.cuda.CUDAGraph() for _ in steps]
    for graph, step in zip(captured, steps):
        with torch.cuda.graph(graph, pool=pool, stream=side):
            result = step()
    for graph in captured:
        graph.replay()
    return {f"{name}, MiB": emptied() - before, f"{name}: result": result.float().abs().mean().item()}


@functools.cache
def timed_programs() -> dict[str, list[Step]]:
    """Return the programs that stay in memory while the allocators take turns."""
    return {"GPT-2": models.gpt2_steps([768, 256, 640, 384]), "ResNet-50": models.resnet_steps(3)}


def milliseconds(step: Step) -> float:
    """Time one step."""
    torch.cuda.synchronize()
    began = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - began)


def step_times() -> Figures:
    """Time a few steps of each program."""
    programs = timed_programs().items()
    return {f"{name}: step, ms": statistics.mean(map(milliseconds, steps)) for name, steps in programs}


_LENGTHS = random.Random(0).choices(range(64, models.LONGEST + 1), k=30)
_GPT2 = "GPT-2", lambda: models.gpt2_steps(2 * _LENGTHS)
_RESNET = "ResNet-50", lambda: models.resnet_steps(16)

MEASURES: dict[str, Callable[[], Figures]] = {
    "warm_up": warm_up,
    "gpt2": lambda: peak(*_GPT2),
    "resnet": lambda: peak(*_RESNET),
    "gpt2_loss": lambda: last_loss(*_GPT2),
    "resnet_loss": lambda: last_loss(*_RESNET),
    "training_graph": lambda: graphs("a training step as a graph", models.training_graph),
    "prefill_graphs": lambda: graphs("8 prefill graphs", models.prefill_graphs),
    "decode_graphs": lambda: graphs("16 decode graphs", models.decode_graphs),
    "step_times": step_times,
}
