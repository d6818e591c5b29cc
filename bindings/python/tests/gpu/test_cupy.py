import gc

import cuhandle
import cuhandle.cupy
import cupy
import numpy
import pytest
from cuhandle import Buffer, Stream, Tensor, native
from kernels import add_one
from support import in_a_cycle, is_in_our_pool, keeps_the_lock, pool_bytes_in_use, settle

COUNT = 1 << 16
SPIN = 'extern "C" __global__ void spin() { for (auto end = clock64() + 100000000; clock64() < end;); }'
spin = cupy.RawKernel(SPIN, "spin")


def delay(stream=None):
    """Long enough that the host gets far ahead, so that a missing order would show."""
    spin((1,), (1,), (), stream=stream and cupy.cuda.Stream.from_external(stream))


@pytest.fixture(params=["default", "side"])
def cupy_stream(request):
    with cupy.cuda.Stream(non_blocking=True) if request.param == "side" else cupy.cuda.Stream.null as stream:
        # A kernel's first launch waits for the whole context.
        delay()
        cupy.full(COUNT, 7, "uint8").copy()
        stream.synchronize()
        yield stream
    cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)


@pytest.mark.parametrize("borrow", [cupy.from_dlpack, cupy.asarray])
def test_cupy_follows_our_work_and_our_free_follows_its_work(stream, cupy_stream, borrow):
    buffer = Buffer(stream, COUNT)
    delay(stream)
    buffer.fill(7)
    array = borrow(buffer)
    assert array.data.ptr == buffer.address
    del buffer
    delay()
    result = array.copy()
    del array
    for _ in range(4):
        Buffer(stream, COUNT).fill(1)
    assert (result.get() == 7).all()
    assert pool_bytes_in_use() == 0


@pytest.mark.parametrize("borrow", [cuhandle.from_dlpack, cuhandle.from_cuda_array_interface])
def test_we_follow_cupy_and_its_free_follows_our_work(stream, cupy_stream, borrow):
    result, pool = Buffer(stream, COUNT), cupy.get_default_memory_pool()
    delay()
    source = cupy.full(COUNT, 9, "uint8")
    tensor, used = borrow(source, stream), pool.used_bytes()
    assert tensor.address == source.data.ptr
    del source
    delay(stream)
    result.copy_from(tensor.buffer)
    del tensor
    cupy.full(COUNT, 1, "uint8")
    assert result.read() == b"\x09" * COUNT
    settle()
    assert pool.used_bytes() == used - COUNT


def test_a_reversed_view_goes_there_and_back():
    view = cupy.asarray(numpy.arange(24.0).reshape(4, 6))[::-1, ::2]
    back = cupy.from_dlpack(cuhandle.from_dlpack(view))
    assert (back.data.ptr, back.strides) == (view.data.ptr, view.strides)
    assert back.tolist() == view.tolist()


def test_managed_memory_goes_there_and_back(context):
    ours = Tensor(Buffer.managed(context, 16), "int32", 4)
    assert cuhandle.from_dlpack(cupy.from_dlpack(ours)).address == ours.address


def compute():
    matrix = numpy.random.default_rng(0).random((64, 64))
    array = cupy.asarray(matrix)
    for _ in range(10):
        array = array @ array.T / 64 + 0.1
        matrix = matrix @ matrix.T / 64 + 0.1
    numpy.testing.assert_allclose(array.get(), matrix)
    return array


def test_a_computation_runs_on_our_allocator(cupy_stream):
    cuhandle.cupy.install()
    hits = cuhandle.Device().cache_statistics().hits
    assert is_in_our_pool(compute().data.ptr)
    assert cuhandle.Device().cache_statistics().hits > hits
    assert cupy.empty(0).size == 0
    cuhandle.set_log_level("off")
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(1 << 40)
    cuhandle.set_log_level("warn")
    assert pool_bytes_in_use() == 0


def test_an_array_outlives_the_stream_that_it_was_made_on(cupy_stream):
    cuhandle.cupy.install()
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.full(COUNT, 7, "uint8")
    settle()
    cupy.cuda.Device().synchronize()
    assert (array.get() == 7).all()


def test_the_plain_entry_points_back_a_cupy_pool(cupy_stream):
    addresses = [cuhandle.address_of(name) for name in ("cuh_cupy_alloc", "cuh_cupy_free")]
    pool = cupy.cuda.MemoryPool(cupy.cuda.memory.CFunctionAllocator(0, *addresses, None).malloc)
    with cupy.cuda.using_allocator(pool.malloc):
        compute()
    assert native.cuh_device_memory_usage(0)[0] == pool.total_bytes() > 0
    pool.free_all_blocks()


def test_a_stream_that_it_only_wraps_is_not_kept(context):
    ours = Stream(context)
    ours.label = "only wrapped"
    with cupy.cuda.Stream.from_external(ours):
        cupy.from_dlpack(Buffer(ours, 4))
    del ours
    settle()
    assert "only wrapped" not in cuhandle.report()


def test_streams_are_borrowed_and_lent(stream, cupy_stream):
    assert Stream.borrow(cupy_stream).raw == cuhandle.cupy.current_stream().raw == (cupy_stream.ptr or 1)
    assert cupy.cuda.Stream.from_external(stream).ptr == stream.raw


def test_a_dropped_stream_keeps_nothing(cupy_stream):
    cuhandle.cupy.install()
    settle()
    before = cuhandle.live_count(Stream)
    for _ in range(20):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            cupy.ones(1 << 24, "uint8")
            cupy.from_dlpack(Buffer(cuhandle.cupy.current_stream(), 4))
        stream.synchronize()
    del stream
    settle()
    assert cuhandle.live_count(Stream) == before
    assert cuhandle.Device().cache_statistics().bytes < 1 << 24


def test_its_memory_limit_is_honoured(cupy_stream):
    cuhandle.cupy.install()
    cupy.get_default_memory_pool().set_limit(size=10 << 20)
    try:
        kept = cupy.empty(6 << 20, "uint8")
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError, match="limit"):
            cupy.empty(6 << 20, "uint8")
        del kept
        kept = cupy.empty(6 << 20, "uint8")
        assert is_in_our_pool(kept.data.ptr)
    finally:
        cupy.get_default_memory_pool().set_limit(size=0)


def test_small_arrays_stop_at_the_limit(cupy_stream):
    cuhandle.cupy.install()
    kept = [cupy.empty(1024, "uint8") for _ in range(4096)]
    kept.clear()
    cupy.get_default_memory_pool().set_limit(size=100 * 1024)
    try:
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError, match="limit"):
            kept.extend(cupy.empty(1024, "uint8") for _ in range(200))
        assert len(kept) == 100
        kept.pop()
        assert is_in_our_pool(cupy.empty(1024, "uint8").data.ptr)
    finally:
        cupy.get_default_memory_pool().set_limit(size=0)


def test_malloc_gives_what_cupys_own_does(cupy_stream):
    pointer = cuhandle.cupy.malloc(size=100)
    assert (pointer.device_id, pointer.mem.size, pointer.mem.ptr) == (0, 100, pointer.ptr)
    assert isinstance(pointer.mem, cupy.cuda.BaseMemory)
    assert ((pointer + 8).ptr, (pointer + 8).mem) == (pointer.ptr + 8, pointer.mem)
    pointer.memset(7, 100)
    assert cupy.ndarray(100, "uint8", pointer).tolist() == [7] * 100
    assert is_in_our_pool(pointer.ptr)
    assert cuhandle.cupy.malloc(0).ptr == 0
    with pytest.raises(ValueError, match="size"):
        cuhandle.cupy.malloc(-1)
    del pointer
    assert pool_bytes_in_use() == 0


def test_a_steady_loop_keeps_the_interpreters_lock(cupy_stream):
    assert keeps_the_lock(lambda: cuhandle.cupy.malloc(100))


def test_a_launch_takes_an_array_and_follows_its_work(stream, cupy_stream):
    kernel = add_one()
    kernel.launch(stream, Buffer(stream, 4), numpy.uint32(0))
    delay()
    array = cupy.full(4, 7, "uint8").view("uint32")
    kernel.launch(stream, array, numpy.uint32(1))
    stream.synchronize()
    assert array.view("uint8").tolist() == [8, 7, 7, 7]


def test_an_arrays_stream_outlasts_it_in_a_cycle():
    cuhandle.cupy.install()
    owner, in_use_at_its_end = cupy.cuda.Stream(), []

    class Foreign:
        def __cuda_stream__(self):
            return 0, owner.ptr

        def __del__(self):
            in_use_at_its_end.append(cuhandle.Device().memory_statistics().live)

    before = cuhandle.Device().memory_statistics().live
    with cupy.cuda.Stream.from_external(Foreign()):
        in_a_cycle(cupy.empty(1 << 20, "uint8"))
    gc.collect()
    gc.collect()
    assert in_use_at_its_end == [before]
