"""PyTorch takes another allocator only before it first uses CUDA, so each run is a process of its own."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import run_python


def test_a_model_trains_to_the_same_losses():
    program = Path(__file__).with_name("torch_program.py").read_text()
    with ThreadPoolExecutor() as threads:
        own, ours = threads.map(lambda which: json.loads(run_python(program, which)), ["own", "ours"])
    assert ours["in_our_pool"] and not own["in_our_pool"]
    assert ours["losses"] == own["losses"] and ours["losses"][-1] < ours["losses"][0] / 2
    assert ours["captured_losses"] == own["captured_losses"]
    assert ours["record_stream_protects"]
    assert ours["cache_hits"] > 100
