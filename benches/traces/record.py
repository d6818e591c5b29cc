"""Records what a PyTorch workload asks its allocator for: record.py WORKLOAD OUT.trace.xz

It needs a GPU. Weights are random, so nothing is downloaded.
"""

import lzma
import random
import sys
from collections.abc import Callable

import torch


def train(model: torch.nn.Module, loss_of: Callable[[], torch.Tensor], steps: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    for _ in range(steps):
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        del loss


def tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(0, 30000, (batch, length), device="cuda")


def gpt2_train() -> None:
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config())
    train(model, lambda: model(ids := tokens(16, random.randint(128, 1024)), labels=ids).loss, 24)


def resnet_train() -> None:
    from torchvision.models import resnet50

    model = resnet50()
    train(model, lambda: model(torch.randn(128, 3, 224, 224)).float().square().mean(), 12)


def llama_decode() -> None:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        hidden_size=2048, intermediate_size=5632, num_hidden_layers=12, num_attention_heads=32
    )
    model = LlamaForCausalLM(config).to(torch.bfloat16).eval()
    with torch.no_grad():
        for _ in range(4):
            ids, cache = tokens(random.randint(4, 32), random.randint(200, 1500)), None
            for _ in range(24):
                out = model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
                ids, cache = out.logits[:, -1:].argmax(-1), out.past_key_values
                del out


class Experts(torch.nn.Module):
    """Sends each token to two of 16 experts, so every expert's tensors have a size of their own."""

    def __init__(self, width: int) -> None:
        super().__init__()
        nn = torch.nn
        self.norm, self.router = nn.LayerNorm(width), nn.Linear(width, 16)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
            for _ in range(16)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = self.norm(x)
        weights, chosen = self.router(normed).softmax(-1).topk(2)
        for number, expert in enumerate(self.experts):
            rows, places = torch.where(chosen == number)
            x = x.index_add(0, rows, (expert(normed[rows]) * weights[rows, places, None]).float())
        return x


def moe_train() -> None:
    layers = [Experts(512) for _ in range(4)]
    model = torch.nn.Sequential(torch.nn.Embedding(30000, 512), *layers, torch.nn.Linear(512, 30000))

    def loss() -> torch.Tensor:
        ids = tokens(1, random.randint(2048, 32768))[0]
        return torch.nn.functional.cross_entropy(model(ids), ids)

    train(model, loss, 12)


def main(workload: str, path: str) -> None:
    random.seed(1)
    torch.manual_seed(1)
    torch.cuda.memory._record_memory_history(context=None, max_entries=5_000_000)
    with torch.device("cuda"):
        globals()[workload]()
    live: dict[int, int] = {}
    allocations = 0
    with lzma.open(path, "wt") as out:
        print("cuhandle-trace 1", file=out)
        for entry in torch.cuda.memory._snapshot()["device_traces"][0]:
            if entry["action"] == "alloc":
                print("a", allocations, entry["size"], 0, entry["stream"], file=out)
                live[entry["addr"]] = allocations
                allocations += 1
            elif entry["action"] == "free_requested" and entry["addr"] in live:
                print("f", live.pop(entry["addr"]), file=out)


if __name__ == "__main__":
    main(*sys.argv[1:])
