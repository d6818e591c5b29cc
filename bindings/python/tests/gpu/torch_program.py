"""Trains a small model, on our allocator if the argument is "ours", and prints what happened as JSON."""

import json
import sys

import cuhandle
import cuhandle.torch
import torch
from support import is_in_our_pool
from torch import nn


def train(*, captured):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 1)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.005, momentum=0.9)
    inputs = torch.randn(512, 64, device="cuda")
    targets = inputs[:, :8].sum(1, keepdim=True)

    def step():
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return loss.detach()

    losses = [step() for _ in range(20)]
    if captured:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            loss = step()
        for _ in range(20):
            graph.replay()
            losses.append(loss.clone())
    return [loss.item() for loss in losses]


def record_stream_protects_later_work():
    side, source = torch.cuda.Stream(), torch.full((1 << 16,), 7, device="cuda")
    torch.cuda._sleep(1)
    source.clone()
    side.wait_stream(torch.cuda.current_stream())
    source.record_stream(side)
    with torch.cuda.stream(side):
        torch.cuda._sleep(100_000_000)
        result = source.clone()
    del source
    for _ in range(4):
        torch.full((1 << 16,), 1, device="cuda")
    side.synchronize()
    return bool(result.eq(7).all())


def main():
    if sys.argv[1] == "ours":
        cuhandle.torch.install()
    facts = {"losses": train(captured=False)}
    with torch.cuda.stream(torch.cuda.Stream()):
        facts["captured_losses"] = train(captured=True)
    facts["record_stream_protects"] = record_stream_protects_later_work()
    kept_until_exit.append(torch.zeros(4, device="cuda"))
    facts["in_our_pool"] = is_in_our_pool(kept_until_exit[0].data_ptr())
    facts["cache_hits"] = cuhandle.Device().cache_statistics().hits
    print(json.dumps(facts))


kept_until_exit = []
main()
