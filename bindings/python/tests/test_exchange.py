"""DLPack and the CUDA array interface, with NumPy and with ourselves."""

import ctypes
import weakref

import cuhandle
import numpy
import pytest
from cuhandle import Buffer, Stream, Tensor, from_cuda_array_interface, from_dlpack
from support import held, pool_bytes_in_use, settle


def test_numpy_sees_pinned_memory_after_the_work_and_outlives_it(context, stream):
    buffer = Buffer.pinned(context, 24, stream=stream)
    buffer.write(numpy.arange(6, dtype=numpy.int32))
    buffer.fill(0, offset=20)
    array = numpy.from_dlpack(Tensor(buffer, numpy.int32, (3, 2), strides=(-1, 3), offset=8, read_only=True))
    assert array.ctypes.data == buffer.address + 8 and not array.flags.writeable
    del buffer
    settle()
    assert array.tolist() == [[2, 0], [1, 4], [0, 3]]


def test_numpy_lends_pinned_memory_until_the_work_is_done(context, stream):
    pinned = Buffer.pinned(context, 8)
    array = numpy.ctypeslib.as_array((ctypes.c_uint8 * 8).from_address(pinned.address))[::-2]
    tensor, watch = from_dlpack(array, stream), weakref.ref(array)
    assert (tensor.address, tensor.shape, tensor.strides) == (pinned.address + 7, (4,), (-2,))
    with held(stream):
        tensor.buffer.fill(3)
        del array, tensor
        with pytest.raises(TimeoutError):
            cuhandle.flush(0.02)
        assert watch() is not None
    settle()
    assert watch() is None and pinned.read(offset=1) == b"\3" * 7


def test_pageable_memory_is_refused_and_given_back():
    array = numpy.zeros(4)
    watch = weakref.ref(array)
    with pytest.raises(cuhandle.InvalidArgumentError, match="pinned"):
        from_dlpack(array)
    del array
    settle()
    assert watch() is None


class LegacyProducer:
    def __init__(self, tensor):
        self.__dlpack_device__ = tensor.__dlpack_device__
        self.__dlpack__ = lambda stream: tensor.__dlpack__(stream=stream)


ROUTES = [from_dlpack, from_cuda_array_interface, lambda tensor, on: from_dlpack(LegacyProducer(tensor), on)]


@pytest.mark.parametrize("borrow", ROUTES)
def test_the_consumer_follows_the_producer_and_outlives_it(context, stream, borrow):
    consumer, tensor = Stream(context), Tensor.empty(stream, "int16", (2, 3))
    with held(stream):
        tensor.buffer.fill(5)
        borrowed = borrow(tensor, consumer)
        assert not consumer.query()
    assert (borrowed.address, str(borrowed.dtype)) == (tensor.address, "int16")
    assert (borrowed.shape, borrowed.strides) == ((2, 3), (3, 1))
    del tensor
    assert pool_bytes_in_use() > 0
    assert borrowed.buffer.read() == b"\5" * 12
    del borrowed
    assert pool_bytes_in_use() == 0


@pytest.mark.parametrize("borrow", ROUTES)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_scalars_and_empty_tensors(stream, borrow, shape):
    assert borrow(Tensor.empty(stream, "float64", shape), stream).shape == shape


def test_the_array_interface_keeps_memory_from_reuse_under_an_unknown_consumer(context, stream):
    buffer, consumer = Buffer(stream, 64), Stream(context)
    interface = buffer.__cuda_array_interface__
    assert interface == {
        "version": 3,
        "shape": (64,),
        "typestr": "|u1",
        "data": (buffer.address, False),
        "strides": (1,),
        "stream": stream.raw,
    }
    Buffer(stream, 64).close()
    consumer.wait(stream)
    with held(consumer):
        del buffer
        assert cuhandle.Device().memory_usage().live == 64
    assert pool_bytes_in_use() == 0


@pytest.mark.parametrize("max_version", [None, (0, 8), (1, 0), (2, 0)])
def test_a_capsule_is_used_once_or_frees_its_tensor(stream, max_version):
    unused, capsule = (Buffer(stream, 4).__dlpack__(max_version=max_version) for _ in range(2))
    assert ("versioned" in repr(unused)) == (max_version in ((1, 0), (2, 0)))
    assert from_dlpack(capsule).shape == (4,)
    with pytest.raises(BufferError, match="used"):
        from_dlpack(capsule)
    assert pool_bytes_in_use() > 0
    del unused
    assert pool_bytes_in_use() == 0


def test_a_capsule_that_dies_under_an_exception_preserves_it(stream):
    with pytest.raises(ZeroDivisionError):
        print(Buffer(stream, 4).__dlpack__(), 1 // 0)


def test_a_capturing_consumer_gets_finished_contents(context, stream):
    source, result, consumer = Buffer(stream, 4), Buffer(stream, 4), Stream(context)
    source.fill(8)
    with consumer.capture() as capture:
        result.copy_from(from_dlpack(source, consumer).buffer, consumer)
    del source
    Buffer(stream, 4).fill(1)
    capture.graph.instantiate().launch(consumer)
    assert result.read(consumer) == b"\x08" * 4


def test_impossible_exports(stream):
    buffer = Buffer(stream, 8)
    for arguments in ({"copy": True}, {"dl_device": (1, 0)}):
        with pytest.raises(BufferError):
            buffer.__dlpack__(**arguments)
    with pytest.raises(ValueError, match="stream 0"):
        buffer.__dlpack__(stream=0)
    with pytest.raises(BufferError, match="read-only"):
        Tensor(buffer, "uint8", 8, read_only=True).__dlpack__()
    assert not hasattr(Tensor(buffer, "bfloat16", 4), "__cuda_array_interface__")
    for shape, strides in ((3, None), (2, (-1,)), (-1, None), (2, (1, 1))):
        with pytest.raises(cuhandle.InvalidArgumentError):
            Tensor(buffer, "int32", shape, strides=strides)


@pytest.mark.parametrize(
    "fault",
    [
        {"version": 4},
        {"mask": 1},
        {"stream": 0},
        {"typestr": ">i4"},
        {"strides": (3,)},
        {"data": (4096, False)},
    ],
)
def test_a_malformed_array_interface_is_refused(stream, fault):
    tensor = Tensor.empty(stream, "int32", 2)

    class Source:
        __cuda_array_interface__ = tensor.__cuda_array_interface__ | fault

    with pytest.raises(cuhandle.InvalidArgumentError):
        from_cuda_array_interface(Source())
