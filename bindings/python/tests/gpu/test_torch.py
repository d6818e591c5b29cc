import ctypes
import gc

import cuhandle
import cuhandle.torch
import kernels
import pytest
import torch
from cuhandle import Buffer, Stream, Tensor
from support import in_a_cycle, is_in_our_pool, pool_bytes_in_use, settle

# Long enough that the host gets far ahead, so that a missing order would show.
DELAY_CYCLES = 100_000_000
COUNT = 1 << 16


@pytest.fixture(params=["default", "side"])
def torch_stream(request):
    with torch.cuda.stream(torch.cuda.Stream() if request.param == "side" else None):
        # A kernel's first launch waits for the whole context.
        torch.cuda._sleep(1)
        torch.ones(COUNT, dtype=torch.uint8, device="cuda").clone()
        yield torch.cuda.current_stream()


def delay(stream):
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.raw)):
        torch.cuda._sleep(DELAY_CYCLES)


def test_torch_follows_our_work_and_our_free_follows_its_work(stream, torch_stream):
    buffer = Buffer(stream, COUNT)
    delay(stream)
    buffer.fill(7)
    tensor = torch.from_dlpack(buffer)
    assert tensor.data_ptr() == buffer.address
    del buffer
    torch.cuda._sleep(DELAY_CYCLES)
    result = tensor.clone()
    del tensor
    for _ in range(4):
        Buffer(stream, COUNT).fill(1)
    assert result.eq(7).all()
    assert pool_bytes_in_use() == 0


def test_we_follow_torch_and_its_free_follows_our_work(stream, torch_stream):
    result = Buffer(stream, COUNT)
    torch.cuda._sleep(DELAY_CYCLES)
    source = torch.full((COUNT,), 7, dtype=torch.uint8, device="cuda")
    tensor = cuhandle.from_dlpack(source, stream)
    assert tensor.address == source.data_ptr()
    allocated = torch.cuda.memory_allocated()
    del source
    delay(stream)
    result.copy_from(tensor.buffer)
    del tensor
    torch.ones(COUNT, dtype=torch.uint8, device="cuda")
    assert result.read() == b"\7" * COUNT
    settle()
    assert torch.cuda.memory_allocated() == allocated - COUNT


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.bfloat16, torch.float32, torch.complex64])
def test_a_strided_view_goes_there_and_back(dtype):
    view = torch.arange(24, device="cuda").to(dtype).reshape(4, 6)[1:, ::2].T
    ours = cuhandle.from_dlpack(view)
    assert (ours.dtype, ours.shape, ours.strides) == (cuhandle.DType.of(dtype), (3, 3), (2, 6))
    back = torch.from_dlpack(ours)
    assert back.data_ptr() == view.data_ptr() and torch.equal(back, view)


def test_pinned_tensors_come_in_and_pageable_ones_do_not():
    pinned = torch.arange(4, dtype=torch.uint8).pin_memory()
    assert cuhandle.from_dlpack(pinned).buffer.read() == bytes(range(4))
    with pytest.raises(cuhandle.InvalidArgumentError):
        cuhandle.from_dlpack(torch.zeros(4))


def test_the_array_interface_both_ways(stream):
    ours = Tensor.empty(stream, torch.float32, (2, 3))
    stream.synchronize()
    theirs = torch.as_tensor(ours, device="cuda").fill_(2)
    back = cuhandle.from_cuda_array_interface(theirs)
    assert theirs.data_ptr() == ours.address == back.address
    del ours, theirs
    settle()
    assert torch.from_dlpack(back).sum() == 12


def test_a_stream_that_it_only_wraps_is_not_kept(context):
    ours = Stream(context)
    ours.label = "only wrapped"
    with torch.cuda.stream(torch.cuda.ExternalStream(ours.raw)):
        torch.from_dlpack(Buffer(ours, 4))
    del ours
    settle()
    assert "only wrapped" not in cuhandle.report()


def test_streams_are_borrowed_and_lent(stream, torch_stream):
    assert cuhandle.torch.current_stream().raw == (torch_stream.cuda_stream or 1)
    buffer = Buffer(Stream.borrow(torch_stream), 4)
    buffer.fill(3)
    assert torch.from_dlpack(buffer).tolist() == [3] * 4


def test_releases_leave_a_torch_capture_valid(context, stream, manual_collection):
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    garbage = [Buffer(on, 4096) for on in (stream, Stream.legacy(context), Stream.borrow(side))]
    garbage += [Buffer.pinned(context, 4096), Buffer.synchronous(context, 4096), Stream(context)]
    garbage += [torch.from_dlpack(Buffer(stream, 4096)), cuhandle.from_dlpack(torch.ones(4, device="cuda"))]
    garbage += [Buffer(stream, 4096, pool=cuhandle.Pool()), cuhandle.Event(context)]
    values = torch.zeros(4, dtype=torch.uint8, device="cuda")
    values.add_(values)

    with torch.cuda.graph(graph, stream=side):
        step = Buffer(cuhandle.torch.current_stream(), 4)
        step.fill(2)
        values.add_(torch.from_dlpack(step))
        in_a_cycle(step, *garbage)
        del step, garbage
        gc.collect()
        # So that the background's part falls inside the capture too.
        cuhandle.flush(30)
    for _ in range(3):
        Buffer(Stream.borrow(side), 4).fill(100)
        graph.replay()
    assert values.tolist() == [6] * 4
    del graph
    torch.cuda.synchronize()


def test_a_mem_pool_draws_on_our_pool():
    pool = cuhandle.torch.mem_pool()
    with torch.cuda.use_mem_pool(pool):
        values = torch.arange(1000, device="cuda")
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(1 << 40, device="cuda")
    assert is_in_our_pool(values.data_ptr()) and values.sum() == 499500
    del values, pool
    torch.cuda.empty_cache()
    assert pool_bytes_in_use() == 0


@pytest.fixture(autouse=True)
def expected_log(request, leaves_nothing_behind):
    """An allocator has only the log to say that memory has run out."""
    cuhandle.set_log_level("off" if "mem_pool" in request.node.name else "warn")
    yield
    cuhandle.set_log_level("warn")


def test_a_launch_takes_a_tensor(stream):
    tensor = torch.zeros(4, dtype=torch.int32, device="cuda")
    kernels.add_one().launch(stream, tensor[1:], ctypes.c_uint32(2), block=2)
    stream.synchronize()
    assert tensor.tolist() == [0, 1, 1, 0]
