"""Makes up the trace of a server with no paged cache: synthesize.py OUT.trace.xz

Requests of very different lengths come and go. Each has a cache for every layer, which grows by being copied.
Small results outlive their requests, between the large buffers.
"""

import itertools
import lzma
import random
import sys
from collections import deque
from dataclasses import dataclass
from typing import TextIO

STEPS, REQUESTS, LAYERS, RESULTS_KEPT = 250, 24, 4, 200
BYTES_PER_TOKEN, TOKENS_PER_STEP = 16384, 16


@dataclass
class Request:
    tokens: int
    steps_left: int
    caches: list[int]


class Server:
    """Writes what it allocates and releases."""

    def __init__(self, out: TextIO) -> None:
        self.out = out
        self.numbers = itertools.count()
        self.results: deque[int] = deque()

    def allocate(self, size: int) -> int:
        number = next(self.numbers)
        print("a", number, size, 0, 0, file=self.out)
        return number

    def release(self, *numbers: int) -> None:
        for number in numbers:
            print("f", number, file=self.out)

    def admit(self) -> Request:
        request = Request(int(2 ** random.uniform(6, 13.5)), random.randint(4, 60), [])
        for _ in range(LAYERS):
            scratch = self.allocate(3 * request.tokens * BYTES_PER_TOKEN)
            request.caches.append(self.allocate(request.tokens * BYTES_PER_TOKEN))
            self.release(scratch)
        return request

    def advance(self, request: Request) -> Request:
        """Take a step, and return the request or its successor."""
        request.tokens += TOKENS_PER_STEP
        request.steps_left -= 1
        for layer, old in enumerate(request.caches):
            request.caches[layer] = self.allocate(request.tokens * BYTES_PER_TOKEN)
            self.release(old)
        if request.steps_left > 0:
            return request
        self.results.append(self.allocate(request.tokens * 256))
        if len(self.results) > RESULTS_KEPT:
            self.release(self.results.popleft())
        self.release(*request.caches)
        return self.admit()


def main(path: str) -> None:
    random.seed(1)
    with lzma.open(path, "wt") as out:
        print("cuhandle-trace 1", file=out)
        server = Server(out)
        requests = [server.admit() for _ in range(REQUESTS)]
        for _ in range(STEPS):
            requests = [server.advance(request) for request in requests]


if __name__ == "__main__":
    main(*sys.argv[1:])
