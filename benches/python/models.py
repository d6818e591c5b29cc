"""The programs that `training.py` measures. Import it once the allocator is chosen."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

Step = Callable[[], Tensor]
LAYERS, WIDTH, HEADS, VOCABULARY, LONGEST = 12, 768, 12, 50304, 1024

# It would build a plan for every new length.
torch.backends.cuda.enable_cudnn_sdp(False)


class Block(nn.Module):
    """A layer of GPT-2."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)])
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor, cache: Tensor | None) -> Tensor:
        """With a cache it decodes one token, into the cache's last slot."""
        batch, length, _ = x.shape
        q, k, v = self.qkv(self.norms[0](x)).view(batch, length, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        if cache is not None:
            cache[0][:batch, :, -1:], cache[1][:batch, :, -1:] = k, v
            k, v = cache[0][:batch], cache[1][:batch]
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=cache is None)
        x = x + self.out(y.transpose(1, 2).reshape(batch, length, WIDTH))
        return x + self.down(functional.gelu(self.up(self.norms[1](x))))


class Gpt2(nn.Module):
    """GPT-2 small, with the same weights each time."""

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        with torch.device("cuda"):
            self.tokens, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LONGEST, WIDTH)
            self.blocks, self.norm = nn.ModuleList(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH)
        for embedding in self.tokens, self.places:
            nn.init.normal_(embedding.weight, std=0.02)

    def forward(self, ids: Tensor, cache: Tensor | None = None, last_only: bool = False) -> Tensor:
        """Return the logits."""
        x = self.tokens(ids) + self.places.weight[: ids.shape[1]]
        for layer, block in enumerate(self.blocks):
            x = block(x, None if cache is None else cache[layer])
        return functional.linear(self.norm(x[:, -1:] if last_only else x), self.tokens.weight)


def tokens(*shape: int) -> Tensor:
    """Return random input."""
    return torch.randint(VOCABULARY, shape, device="cuda")


def train(model: nn.Module, optimizer: Any, x: Tensor, y: Tensor) -> Tensor:
    """Take one step in bfloat16, and return the loss."""
    with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
        loss = functional.cross_entropy(model(x).flatten(0, -2), y.flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    return loss.detach()


def gpt2_steps(lengths: list[int]) -> list[Step]:
    """Return a step for each length, with a batch of 16."""
    model = Gpt2()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step(length: int) -> Step:
        return lambda: train(model, optimizer, x := tokens(16, length), x)

    return [step(length) for length in lengths]


def resnet_steps(count: int) -> list[Step]:
    """Return steps of ResNet-50, with a batch of 128."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = torchvision.models.resnet50().to(memory_format=torch.channels_last)
        images = torch.randn(128, 3, 224, 224).to(memory_format=torch.channels_last)
    optimizer, labels = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9), tokens(128) % 1000
    return [lambda: train(model, optimizer, images, labels)] * count


def training_graph() -> list[Step]:
    """Return one whole step of GPT-2, on 8 sequences of 512."""
    model, x = Gpt2(), tokens(8, 512)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True, capturable=True)
    return [lambda: train(model, optimizer, x, x)]


def prefill_graphs() -> list[Step]:
    """Return 8 prefills of 16 sequences, from 1,024 tokens down to 128."""
    model, x = Gpt2().bfloat16().requires_grad_(False), tokens(16, LONGEST)

    def step(length: int) -> Step:
        return lambda: model(x[:, :length], last_only=True)

    return [step(length) for length in range(LONGEST, 0, -128)]


def decode_graphs() -> list[Step]:
    """Return 16 decodes, with batches from 256 down to 16."""
    model, x = Gpt2().bfloat16().requires_grad_(False), tokens(256, 1)
    cache = torch.zeros(LAYERS, 2, 256, HEADS, 256, WIDTH // HEADS, device="cuda", dtype=torch.bfloat16)

    def step(batch: int) -> Step:
        return lambda: model(x[:batch], cache)

    return [step(batch) for batch in range(256, 0, -16)]
