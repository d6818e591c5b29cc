import copy
import ctypes
import json
import pickle
import threading
import weakref

import cuhandle
import numpy
import pytest
from cuhandle import Buffer, Context, Event, Stream, native
from kernels import add_one
from support import (
    REPOSITORY,
    call,
    eventually,
    held,
    pool_bytes_in_use,
    settle,
)


class Kept:
    pass


def test_native_has_the_whole_description():
    api = json.loads((REPOSITORY / "include/cuhandle.json").read_text())
    assert cuhandle.__version__ == api["version"]
    assert all(callable(getattr(native, function["name"])) for function in api["functions"])
    assert all(getattr(native, each["name"]) == each["value"] for each in api["constants"])
    for struct in api["structs"]:
        ours = getattr(native, struct["name"])
        assert ctypes.sizeof(ours) == struct["size"]
        assert [getattr(ours, name).offset for name, _ in ours._fields_] == [
            f["offset"] for f in struct["fields"]
        ]


def test_native_handles_and_classes_mix(context):
    with Stream.from_native(native.cuh_stream_create(context, 0, 0)) as stream:
        assert native.cuh_stream_raw(stream.value) == stream.raw
        with pytest.raises(TypeError):
            Event.from_native(stream.value)


def test_a_buffer_outlives_its_stream_and_returns_to_the_pool(context):
    with Stream(context) as stream:
        buffer = Buffer(stream, 8)
    buffer.fill(7)
    buffer.write(b"ab", offset=1)
    assert buffer.view(1, 4).read() == b"ab\x07\x07"
    assert pool_bytes_in_use() > 0
    del buffer
    assert pool_bytes_in_use() == 0


@pytest.mark.parametrize(
    ("allocate", "device", "on_host"),
    [
        (Buffer.synchronous, 0, False),
        (Buffer.pinned, None, True),
        (Buffer.managed, 0, True),
        (lambda context, size: Buffer.register(context, bytearray(size)), None, True),
        (lambda context, size: Buffer(Stream(context), size, pool=cuhandle.Pool()), 0, False),
        (lambda context, size: cuhandle.MemoryResource.for_context(context).allocate(size), 0, False),
    ],
)
def test_each_kind_of_memory(context, stream, allocate, device, on_host):
    buffer, source = allocate(context, 4), Buffer(stream, 4)
    assert (buffer.size, buffer.device, buffer.is_host_accessible) == (4, device, on_host)
    source.write(numpy.array([1, 0, 2, 0], numpy.uint16)[::2])
    stream.wait(buffer.deallocation_stream)
    buffer.copy_from(source, stream)
    assert buffer.read(stream) == b"\1\0\2\0"


def test_each_object_is_one_reference(stream):
    buffer = Buffer(stream, 4)
    other = copy.copy(buffer)
    assert other == buffer and hash(other) == hash(buffer)
    buffer.close()
    buffer.close()
    assert buffer.closed and other.size == 4
    with pytest.raises(cuhandle.InvalidHandleError):
        buffer.fill(0, stream, size=4)
    with pytest.raises(TypeError):
        pickle.dumps(other)


def test_a_closed_handle_is_not_taken_for_none():
    context = Context.primary()
    context.close()
    with pytest.raises(cuhandle.InvalidHandleError):
        Stream.legacy(context)


@pytest.mark.parametrize(
    ("attempt", "error", "text"),
    [
        (lambda stream: Buffer(stream, -1), cuhandle.InvalidArgumentError, "size"),
        (lambda stream: Buffer(stream, 2**64 + 8), cuhandle.InvalidArgumentError, "size"),
        (lambda stream: Buffer(stream, 2**50), MemoryError, "cuh_device_ptr_alloc"),
        (lambda stream: Buffer(stream, 4).fill(256), ValueError, "256"),
        (lambda stream: Buffer(stream, 4).read(offset=5), ValueError, "offset 5"),
        (lambda stream: Buffer(stream.context, 4), cuhandle.InvalidHandleError, "stream"),
        (lambda stream: Context.primary(63), cuhandle.DriverError, "63"),
        (lambda stream: cuhandle.Pool(max_size=-1), ValueError, "max_size"),
        (lambda stream: setattr(stream, "label", "a\0b"), ValueError, "NUL"),
        (lambda stream: cuhandle.Library("no PTX"), cuhandle.DriverError, "cuh_library_load"),
        (lambda stream: cuhandle.Graph(), TypeError, "Graph"),
    ],
)
def test_bad_input_is_explained(stream, attempt, error, text):
    with pytest.raises(error, match=text):
        attempt(stream)


def test_made_current_restores_none(context):
    def body():
        with context.made_current():
            seen.append(Context.current() == context)
        raw = ctypes.c_void_p()
        call("cuCtxGetCurrent", ctypes.byref(raw))
        seen.append(raw.value)

    seen = []
    thread = threading.Thread(target=body)
    thread.start()
    thread.join()
    assert seen == [True, None]


def test_events_and_host_functions_follow_the_stream(context, stream):
    start, end, ran = Event(context, timing=True), Event(context, timing=True), []
    start.record(stream)
    with held(stream):
        stream.launch_host_function(lambda: ran.append(1))
        end.record(stream)
        assert not end.query() and not stream.query() and not ran
    end.synchronize()
    assert ran == [1] and end.milliseconds_since(start) >= 0


def test_a_held_object_goes_by_itself_after_the_work(stream):
    kept = Kept()
    watch = weakref.ref(kept)
    with held(stream):
        stream.hold(kept)
        del kept
        with pytest.raises(TimeoutError):
            cuhandle.flush(0.02)
        assert watch() is not None
    eventually(lambda: watch() is None)


def test_a_foreign_stream_is_kept_while_a_buffer_needs_it(stream):
    class Foreign:
        def __cuda_stream__(self):
            return self.version, self.raw

    foreign, raw = Foreign(), ctypes.c_void_p()
    with stream.context.made_current():
        call("cuStreamCreate", ctypes.byref(raw), 1)
    destroyed = weakref.finalize(foreign, call, "cuStreamDestroy_v2", raw)
    foreign.version, foreign.raw = 1, raw.value
    with pytest.raises(ValueError, match="version 1"):
        Stream.borrow(foreign)
    foreign.version = 0
    buffer = Buffer(Stream.borrow(foreign), 4)
    assert buffer.deallocation_stream.__cuda_stream__() == (0, raw.value)
    del foreign
    settle()
    assert destroyed.alive
    del buffer
    settle()
    assert not destroyed.alive


def test_reports_name_labels(stream):
    stream.label = "x" * 300
    assert stream.label == "x" * 300 and stream.label in cuhandle.report()
    assert cuhandle.report(graphviz=True).startswith("digraph")


def test_device_agrees_with_the_driver():
    device, name, total = cuhandle.Device(0), ctypes.create_string_buffer(256), ctypes.c_size_t()
    assert cuhandle.device_count() > 0
    call("cuDeviceGetName", name, 256, 0)
    call("cuDeviceTotalMem_v2", ctypes.byref(total), 0)
    assert (device.name, device.total_memory) == (name.value.decode(), total.value)


def test_a_kernel_runs_on_a_tensor(stream):
    kernel = add_one()
    tensor, values = cuhandle.Tensor.empty(stream, "uint32", 3), numpy.array([1, 2, 3], numpy.uint32)
    tensor.buffer.write(values)
    kernel.launch(stream, tensor, numpy.uint32(3), block=3)
    kernel.launch(stream, tensor.buffer, ctypes.c_uint32(2), block=(3, 1))
    tensor.buffer.read_into(values)
    assert values.tolist() == [3, 4, 4]
    with pytest.raises(TypeError, match="no size"):
        kernel.launch(stream, tensor, 3)
    for grid in (-1, 2**32 + 1, (1, 1, 1, 1)):
        with pytest.raises(ValueError, match="grid"):
            kernel.launch(stream, tensor, numpy.uint32(3), grid=grid)
