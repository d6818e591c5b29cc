"""Who takes part in which parts of the benchmark."""

from dataclasses import dataclass, field

PARTS = ["traces", "tight", "buffers", "streams", "costs", "scale", "graphs"]
REPLAYS = ["traces", "tight"]
STREAM_COUNTS = ["500", "5000"]


@dataclass
class Contender:
    """One variant of a program that build.py builds."""

    name: str
    title: str
    program: str
    parts: list[str]
    variant: str = "default"
    environment: dict[str, str] = field(default_factory=dict)


PEERS = [
    Contender("driver", "driver's pool", "driver", [*REPLAYS, "buffers", "graphs"]),
    Contender("cuda-core", "cuda.core", "cuda_core", ["buffers"]),
    Contender("rmm-pool", "RMM pool", "rmm", [*REPLAYS, "buffers"], "pool"),
    Contender("rmm-arena", "RMM arena", "rmm", [*REPLAYS, "buffers"], "arena"),
    Contender("rmm-binning", "RMM binning", "rmm", [*REPLAYS, "buffers"], "binning"),
    Contender("torch", "PyTorch", "torch", [*REPLAYS, "buffers", "graphs"]),
    Contender(
        "torch-expandable",
        "PyTorch expandable",
        "torch",
        [*REPLAYS, "buffers", "graphs"],
        "expandable",
        {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    ),
]
US = Contender("cuhandle", "cuhandle", "cuhandle", PARTS)
PLAIN_GRAPHS = Contender("cuhandle-plain", "cuhandle with no graph memory", "cuhandle", ["graphs"], "plain")
# Another build of the library. It runs only the parts whose calls every release has.
BASELINE = Contender("baseline", "baseline", "baseline", ["buffers", "scale", "graphs"], "plain")
CONTENDERS = [US, PLAIN_GRAPHS, BASELINE, *PEERS]
