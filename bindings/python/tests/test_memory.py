"""Graph memory, limits, and sharing a copy of the library."""

import shutil

import cuhandle
import pytest
from cuhandle import Buffer
from support import in_a_cycle, run_python

MIB = 1 << 20


def test_a_capture_reuses_its_temporaries(stream):
    result, memory = Buffer(stream, 4), cuhandle.GraphMemory()
    with stream.capture(memory=memory) as capture:
        assert stream.graph_memory == memory
        for value in range(50):
            with Buffer(stream, 4 * MIB) as temporary:
                temporary.fill(value)
                result.copy_from(temporary.view(0, 4))
    assert stream.graph_memory is None
    assert cuhandle.Device().memory_statistics().in_graph_memory == 4 * MIB
    capture.graph.instantiate().launch(stream)
    assert result.read() == bytes([49] * 4)


def test_an_exception_cancels_a_capture_and_restores_the_graph_memory(stream):
    stream.graph_memory = before = cuhandle.GraphMemory()
    with pytest.raises(KeyError), stream.capture(memory=cuhandle.GraphMemory()):
        Buffer(stream, MIB).fill(1)
        raise KeyError
    assert (stream.is_capturing, stream.graph_memory) == (False, before)


def test_a_limit_is_kept(stream):
    device = cuhandle.Device()
    device.set_memory_limit(64 * MIB)
    try:
        device.reset_memory_peaks()
        with pytest.raises(cuhandle.OutOfMemoryError):
            Buffer(stream, 65 * MIB)
    finally:
        device.set_memory_limit(None)
    assert Buffer(stream, 65 * MIB).size <= device.memory_statistics().peak_reserved


def test_the_package_shares_a_copy_that_is_loaded_already(tmp_path):
    source = """
        import ctypes, sys
        theirs, context = ctypes.CDLL(sys.argv[1]), ctypes.c_uint64()
        assert theirs.cuh_context_primary(0, ctypes.byref(context)) == 0
        import cuhandle
        assert cuhandle.Context.from_native(context.value) == cuhandle.Context.primary()
    """
    run_python(source, shutil.copy(cuhandle._library.PATH, tmp_path))


@pytest.mark.parametrize("allocate", [Buffer, lambda stream, size: Buffer.synchronous(stream.context, size)])
def test_running_out_collects_cycles_first(stream, manual_collection, allocate):
    cuhandle.Device().set_memory_limit(256 * MIB)
    try:
        for _ in range(8):
            in_a_cycle(allocate(stream, 100 * MIB))
    finally:
        cuhandle.Device().set_memory_limit(None)
    assert cuhandle.live_count(Buffer) <= 3
