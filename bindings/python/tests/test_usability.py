"""What a newcomer meets: reprs, errors, docstrings, waits, pickles and launches."""

import asyncio
import contextlib
import copy
import ctypes
import inspect
import multiprocessing
import os
import pickle
import signal
import threading
import time
import weakref

import cuhandle
import numpy
import pytest
from cuhandle import Buffer, Event, Pool, Stream, Tensor
from kernels import add_one, store_words
from support import eventually, held, run_python, settle, settle_until


def test_a_repr_shows_size_device_and_label(context, stream):
    buffer = Buffer(stream, 4096)
    buffer.label = "weights"
    assert repr(buffer) == "<cuhandle.Buffer of 4096 bytes on device 0 'weights'>"
    assert repr(Tensor(buffer, "int8", 2)).endswith(
        "int8 (2,) in Buffer of 4096 bytes on device 0 'weights'>"
    )
    assert "on the host" in repr(Buffer.pinned(context, 1)) and "on device 0" in repr(stream)
    buffer.close()
    assert repr(buffer) == "<cuhandle.Buffer closed>"


def test_a_stand_in_for_a_handle_is_taken(stream):
    assert Buffer(weakref.proxy(stream), 4).deallocation_stream == stream


def test_errors_name_the_mistake(stream):
    with Buffer(stream, 4) as closed:
        pass
    for attempt in (lambda: closed.size, lambda: closed.record_use(stream), closed.__dlpack__):
        with pytest.raises(cuhandle.InvalidHandleError, match="the Buffer is closed"):
            attempt()
    with pytest.raises(TypeError, match="the stream must be a handle of cuhandle's, not a list"):
        Buffer([], 4)
    with pytest.raises(TypeError, match=r"stream cannot be a builtins\.list"):
        Buffer(stream, 4).record_use([])


def test_every_public_member_has_a_docstring():
    exported = {name: getattr(cuhandle, name) for name in cuhandle.__all__}
    members = {
        f"{name}.{member}": getattr(value, member)
        for name, value in exported.items()
        if inspect.isclass(value)
        for member, found in vars(value).items()
        if not member.startswith("_")
        and (isinstance(found, property | classmethod) or inspect.isfunction(found))
    }
    assert len(members) > 100
    assert [name for name, value in (exported | members).items() if not value.__doc__] == []


def test_an_event_can_be_awaited_while_the_loop_goes_on(context, stream):
    async def wait():
        await event

    async def main():
        with held(stream):
            event.record(stream)
            waiting, cancelled = asyncio.create_task(wait()), asyncio.create_task(wait())
            await asyncio.sleep(0.02)
            assert not waiting.done() and cancelled.cancel()
        await asyncio.wait_for(waiting, 30)
        assert event.query()

    event = Event(context)
    asyncio.run(main())


def test_awaiting_faulted_work_raises():
    source = """
        import asyncio, threading, cuhandle, support
        cuhandle.set_log_level("off")
        stream = cuhandle.Stream(cuhandle.Context.primary())
        library = cuhandle.Library.from_file(support.REPOSITORY / "tests/common/kernels.ptx")
        fault, event, gate = library.kernel("fault"), cuhandle.Event(stream.context), threading.Event()
        library.kernel("nop").launch(stream)
        fault.attribute(0, 0)
        async def main():
            stream.launch_host_function(lambda: gate.wait(5))
            fault.launch(stream)
            event.record(stream)
            asyncio.get_running_loop().call_later(0.05, gate.set)
            try:
                await event
            except cuhandle.DriverError as error:
                print(error.status)
        asyncio.run(main())
    """
    assert int(run_python(source)) in (715, 719)


@pytest.mark.parametrize("wait", ["stream", "event", "context", "read", "flush"])
def test_ctrl_c_interrupts_a_wait(context, stream, wait):
    # A process that was started in the background ignores it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    event, buffer = Event(context), Buffer(stream, 4)
    waits = {"stream": stream.synchronize, "event": event.synchronize, "context": context.synchronize}
    waits |= {"read": buffer.read, "flush": cuhandle.flush}
    with held(stream), pytest.raises(KeyboardInterrupt):
        stream.hold([])
        event.record(stream)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        waits[wait]()
    stream.synchronize()


def test_shareable_handles_pickle(context, stream):
    pool, event = Pool(shareable=True), Event(context, shareable=True)
    buffer = Buffer(stream, 4, pool=pool)
    buffer.write_async(b"ping")
    source = """
        import multiprocessing, pickle, sys, cuhandle
        multiprocessing.current_process().authkey = bytes.fromhex(sys.argv[2])
        buffer, event = pickle.loads(bytes.fromhex(sys.argv[1]))
        event.synchronize()
        print(buffer.read().decode())
        buffer.write(b"pong")
        buffer.close()
        cuhandle.flush()
    """
    key = multiprocessing.current_process().authkey
    assert run_python(source, pickle.dumps((buffer, event)).hex(), key.hex()) == "ping\n"
    assert buffer.read() == b"pong"
    private = Pool()
    for unshareable in (private, Buffer(stream, 4, pool=private), Event(context), stream):
        with pytest.raises(TypeError):
            pickle.dumps(unshareable)


def test_a_launch_checks_its_arguments_and_an_empty_grid_does_nothing(stream):
    kernel, buffer, one = add_one(), Buffer(stream, 4), ctypes.c_uint32(1)
    buffer.fill(0)
    assert kernel.parameter_sizes(stream.context) == (8, 4)
    with pytest.raises(ValueError, match=r"takes 2 argument\(s\), not 1"):
        kernel.launch(stream, buffer)
    with pytest.raises(ValueError, match="argument 2, a float64, has 8 bytes, and the kernel takes 4"):
        kernel.launch(stream, buffer, numpy.float64(2))
    with pytest.raises(cuhandle.DriverError, match="COOPERATIVE_LAUNCH_TOO_LARGE"):
        kernel.launch(stream, buffer, one, grid=10**6, cooperative=True)
    with pytest.raises(cuhandle.DriverError, match="CLUSTER"):
        kernel.launch(stream, buffer, one, grid=3, cluster=2)
    kernel.launch(stream, buffer, one, grid=(4, 0))
    assert buffer.read() == bytes(4)


# Up to 16 arguments are packed on the stack, and fewer if there are uses.
@pytest.mark.parametrize(("count", "uses"), [(15, 0), (15, 1), (16, 0), (1, 100), (200, 200)])
def test_a_launch_takes_any_number_of_arguments_and_uses(context, stream, count, uses):
    kernel, words, graph = (
        store_words(count),
        numpy.arange(7, 7 + count, dtype="uint32"),
        cuhandle.Graph(context),
    )
    direct, from_graph = Buffer(stream, words.nbytes), Buffer(stream, words.nbytes)
    kernel.launch(stream, direct, *words, uses=[Buffer(stream, 4) for _ in range(uses)])
    graph.add_kernel(kernel, from_graph, *words, uses=(Buffer(stream, 4) for _ in range(uses)))
    graph.instantiate().launch(stream)
    assert direct.read() == from_graph.read() == words.tobytes()
    settle()
    settle_until(lambda: cuhandle.live_count(Buffer) == 2 + uses)


def test_a_launch_takes_another_librarys_array_and_follows_its_work(context, stream):
    class Foreign:
        def __init__(self, buffer):
            self.__dlpack__, self.__dlpack_device__ = buffer.__dlpack__, buffer.__dlpack_device__

    kernel, theirs, one = add_one(), Stream(context), ctypes.c_uint32(1)
    buffer = Buffer(theirs, 4)
    kernel.launch(theirs, buffer, one)
    with held(theirs):
        buffer.fill(0)
        kernel.launch(stream, Foreign(buffer), one)
        assert not stream.query()
    with stream.capture() as capture:
        kernel.launch(stream, Foreign(buffer), one)
    capture.graph.instantiate().launch(stream)
    assert buffer.read(stream) == b"\2\0\0\0"


def test_transfers_wait_for_nothing(stream):
    buffer, staging = Buffer(stream, 4), Buffer.staging(stream, 2)
    with held(stream):
        buffer.write_async(b"abcd")
        staging.memory[:] = b"xy"
        buffer.copy_from(staging, offset=1)
        reply = buffer.read_async().memory
    stream.synchronize()
    assert reply == b"axyd"
    with pytest.raises(ValueError, match="host cannot access"):
        buffer.memory  # noqa: B018


def test_a_librarys_variable_is_a_buffer(context, stream):
    library = cuhandle.Library(".version 7.0\n.target sm_52\n.address_size 64\n.visible .global .u32 total;")
    library.variable(context, "total").write(b"abcd", stream)
    assert library.variable(context, "total").read(stream) == b"abcd"


def test_threads_that_close_one_object_release_it_once(stream):
    kept = [Buffer(stream, 1) for _ in range(20_000)]
    shared = [copy.copy(buffer) for buffer in kept]
    threads = [threading.Thread(target=lambda: [each.close() for each in shared]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(buffer.address for buffer in kept)


def test_recording_an_event_again_does_not_prolong_a_wait_for_it(context, stream):
    event, other, returned = Event(context), Stream(context), threading.Event()
    first = contextlib.ExitStack()
    first.enter_context(held(stream))
    event.record(stream)
    in_time = []

    def record_again():
        eventually(lambda: any(each.name == "cuhandle-wait" for each in threading.enumerate()))
        time.sleep(0.2)
        with held(other):
            event.record(other)
            first.close()
            in_time.append(returned.wait(10))

    thread = threading.Thread(target=record_again)
    thread.start()
    event.synchronize()
    returned.set()
    thread.join()
    assert in_time == [True]
