"""Built graphs, textures, green contexts, growable buffers and sharing."""

import ctypes
import os
import weakref

import cuhandle
import numpy
import pytest
from cuhandle import Array, Buffer, Event, Format, Graph, Stream
from kernels import add_one
from support import call, run_python, settle, settle_until


def test_a_built_graph_replays_after_its_inputs_are_gone(context, stream):
    def count():
        launches.append(1)

    launches, result, scratch, done = [], Buffer(stream, 4), Buffer(stream, 4), Event(context)
    graph, child, watch = Graph(context), Graph(context), weakref.ref(count)
    filled = graph.add_fill(scratch, 1)
    added = graph.add_kernel(add_one(), scratch, ctypes.c_uint32(1), after=[filled])
    child.add_copy(result, scratch)
    copied = graph.add_child_graph(child, after=[added])
    graph.add_event_record(done, after=[graph.add_host_function(count, after=[copied])])
    graph.add_fill(result, 9, after=[copied]).remove()
    executable = graph.clone().instantiate()
    del graph, child, filled, added, copied, scratch, count
    settle()

    for _ in range(2):
        executable.launch(stream)
    assert (result.read(), launches, done.query()) == (b"\2\1\1\1", [1, 1], True)
    del executable
    settle_until(lambda: watch() is None)


def test_an_update_replaces_the_work_and_an_attachment_lasts(context, stream):
    buffer, attached = Buffer(stream, 4), numpy.zeros(1)
    graphs, watch = [Graph(context), Graph(context)], weakref.ref(attached)
    for byte, graph in enumerate(graphs):
        graph.add_fill(buffer, byte)
    graph.attach(attached)
    executable = graphs[0].instantiate()
    executable.update(graph)
    del graphs, graph, attached
    settle()
    executable.launch(stream)
    assert buffer.read() == b"\1" * 4 and watch() is not None
    del executable
    settle_until(lambda: watch() is None)


def test_a_texture_and_a_surface_hold_their_arrays(context, stream):
    mipmap = cuhandle.MipmappedArray(context, Format.F32, (8, 4), 2, surface=True)
    level, values, read = mipmap.level(1), numpy.arange(8, dtype="f4"), numpy.zeros(8, "f4")
    level.write(values, stream)
    level.read_into(read, stream)
    assert level.extent == (4, 2, 0) and read.tolist() == values.tolist()

    array = Array(context, Format.U8, 16, channels=4)
    options = cuhandle.native.cuh_texture_options(filter=cuhandle.native.CUH_FILTER_LINEAR)
    users = [cuhandle.Texture(context, mipmap), cuhandle.Texture(context, array, options)]
    users.append(cuhandle.Surface(context, level))
    raws = [level.raw, array.raw]
    del mipmap, level, array
    settle()
    descriptor = (ctypes.c_size_t * 8)()
    with context.made_current():
        for raw, width in zip(raws, [4, 16]):
            call("cuArray3DGetDescriptor_v2", descriptor, raw)
            assert descriptor[0] == width
    del users
    settle()
    assert cuhandle.live_count(Array) == 0


def test_a_green_context_has_part_of_the_device(context):
    green = cuhandle.Context.green(0, 16)
    assert 16 <= green.sm_count < context.sm_count
    buffer = Buffer(Stream(green), 2)
    buffer.fill(4)
    assert buffer.read() == b"\4\4"


def test_a_buffer_grows_in_place(stream):
    small = Buffer.growable(stream, 4, capacity=1 << 24)
    small.write(b"kept")
    large = small.grow(1 << 23)
    assert (large.address, large.size, large.read(size=4)) == (small.address, 1 << 23, b"kept")


def test_another_process_shares_a_buffer_and_an_event(context, stream):
    pool, event = cuhandle.Pool(shareable=True), Event(context, shareable=True)
    buffer = Buffer(stream, 4, pool=pool)
    buffer.write(b"ping")
    event.record(stream)
    descriptor, fd = pool.export()
    source = """
        import sys, cuhandle
        pool, buffer, event = map(bytes.fromhex, sys.argv[2:])
        stream = cuhandle.Stream(cuhandle.Context.primary())
        stream.wait(cuhandle.Event.from_export(stream.context, event))
        pool = cuhandle.Pool.from_export(pool, int(sys.argv[1]))
        with cuhandle.Buffer.from_export(pool, stream, buffer) as shared:
            shared.write(shared.read().upper())
        cuhandle.flush()
    """
    run_python(source, str(fd), descriptor.hex(), buffer.export().hex(), event.export().hex(), fds=[fd])
    with pytest.raises(cuhandle.InvalidArgumentError):
        cuhandle.Pool.from_export(descriptor[:-1], fd)
    os.close(fd)
    assert buffer.read() == b"PING"
