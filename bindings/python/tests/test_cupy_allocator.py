"""CuPy's allocator, under a stand-in for a CuPy whose memory class has another layout."""

from types import SimpleNamespace

import pytest
from cuhandle._compiled import CupyAllocator
from support import is_in_our_pool, keeps_the_lock, pool_bytes_in_use


class BaseMemory:
    __slots__ = ("device_id", "extra", "ptr", "size")


class MemoryPointer:
    def __init__(self, memory, offset):
        self.mem, self.ptr = memory, memory.ptr + offset


@pytest.fixture(params=["null", "created"])
def malloc(request, stream):
    null = SimpleNamespace(ptr=0)
    current = null if request.param == "null" else SimpleNamespace(ptr=stream.raw)
    cuda = SimpleNamespace(
        runtime=SimpleNamespace(getDeviceCount=lambda: 1, getDevice=lambda: 0),
        get_current_stream=lambda _: current,
        BaseMemory=BaseMemory,
        MemoryPointer=MemoryPointer,
        memory=SimpleNamespace(OutOfMemoryError=MemoryError),
        Stream=SimpleNamespace(null=null),
    )
    cupy = SimpleNamespace(cuda=cuda, get_default_memory_pool=lambda: SimpleNamespace(get_limit=lambda: 0))
    return CupyAllocator(cupy, lambda _: None, lambda _: None).malloc


def test_its_fields_are_set_by_name(malloc):
    memory = malloc(100).mem
    assert (memory.device_id, memory.size, hasattr(memory, "extra")) == (0, 100, False)
    assert is_in_our_pool(memory.ptr)
    del memory
    assert pool_bytes_in_use() == 0


def test_a_steady_loop_keeps_the_interpreters_lock(malloc):
    assert keeps_the_lock(lambda: malloc(100))
