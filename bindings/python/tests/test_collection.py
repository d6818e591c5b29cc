"""The garbage collector at awkward times, and the end of the interpreter."""

import gc
import threading

import cuhandle
import pytest
from cuhandle import Buffer, CaptureMode, Event, Stream
from support import in_a_cycle, pool_bytes_in_use, run_python, settle, settle_until


@pytest.mark.parametrize("mode", CaptureMode)
@pytest.mark.parametrize("on_another_thread", [False, True])
def test_collection_during_a_capture(context, stream, manual_collection, mode, on_another_thread):
    other, result = Stream(context), Buffer(stream, 4)
    in_a_cycle(Buffer(other, 64), Buffer(stream, 64), Buffer.pinned(context, 64), Event(context), other)
    in_a_cycle(Buffer.synchronous(context, 64), cuhandle.Pool())
    del other
    with stream.capture(mode) as capture:
        scratch = Buffer(stream, 4)
        scratch.fill(9)
        result.copy_from(scratch)
        in_a_cycle(scratch)
        del scratch
        if on_another_thread:
            collector = threading.Thread(target=gc.collect)
            collector.start()
            collector.join()
        else:
            gc.collect()
    executable = capture.graph.instantiate()
    del capture
    settle()
    # The graph keeps its scratch, but not the garbage of its stream, whose address no one has had.
    assert cuhandle.live_count(Buffer) == 2, cuhandle.report()

    newcomer = Buffer(stream, 4)
    newcomer.fill(1)
    executable.launch(stream)
    assert (result.read(), newcomer.read()) == (b"\x09" * 4, b"\x01" * 4)
    del executable, result, newcomer
    settle_until(lambda: pool_bytes_in_use() == 0)


def test_an_exception_ends_the_capture(stream):
    with pytest.raises(cuhandle.CapturingError), stream.capture() as capture:
        stream.synchronize()
    assert not stream.is_capturing
    with pytest.raises(RuntimeError):
        capture.graph.instantiate()


def test_collection_inside_a_host_function(context, stream, manual_collection):
    in_a_cycle(Buffer(stream, 64), Buffer.pinned(context, 64), Stream(context))
    stream.launch_host_function(gc.collect)
    stream.synchronize()
    cuhandle.flush(30)
    assert cuhandle.live_count(Buffer) == 0


def test_deferred_releases_wait_for_the_block(stream):
    with cuhandle.deferred_releases():
        Buffer(stream, 64).close()
        assert cuhandle.Device().memory_usage() == (0, 64)
    assert pool_bytes_in_use() == 0


def test_exit_with_live_handles_and_callbacks_queued():
    printed = run_python("""
        import atexit, time
        # Registered first, so that it runs after the package has detached.
        atexit.register(lambda: (stream.launch_host_function(lambda: print("late")), stream.synchronize()))
        import cuhandle, support

        context = cuhandle.Context.primary()
        stream, capturing = cuhandle.Stream(context), cuhandle.Stream(context)
        buffer = cuhandle.Buffer(stream, 64)
        capsule = buffer.__dlpack__(max_version=(1, 0))
        imported = cuhandle.from_dlpack(buffer, stream)
        support.in_a_cycle(cuhandle.Buffer.register(context, bytearray(64)), cuhandle.Event(context))
        capturing.begin_capture(cuhandle.CaptureMode.RELAXED)
        buffer.fill(1, capturing)

        started = []
        stream.launch_host_function(lambda: (started.append(1), time.sleep(0.2), print("finished")))
        support.eventually(lambda: started)
    """)
    assert printed == "finished\n"


def test_exit_waits_for_an_object_that_is_being_dropped_and_drops_no_more():
    printed = run_python("""
        import atexit, threading, time

        class Kept:
            def __init__(self, name):
                self.name = name

            def __del__(self):
                if threading.current_thread().daemon:
                    started.set()
                    time.sleep(0.2)
                    print(self.name)

        # Registered first, so that it runs after the package has detached.
        atexit.register(lambda: (print("detached"), stream.hold(kept.pop()), time.sleep(0.5)))
        import cuhandle

        stream, started = cuhandle.Stream(cuhandle.Context.primary()), threading.Event()
        # A free-threaded Python leaves an object's end to the thread that made it, while that lives.
        kept = []
        maker = threading.Thread(target=lambda: kept.extend([Kept("late"), Kept("finished")]))
        maker.start()
        maker.join()
        stream.hold(kept.pop())
        started.wait()
    """)
    assert printed == "finished\ndetached\n"


def test_a_child_forked_after_the_import_alone_can_use_the_library():
    printed = run_python("""
        import os, cuhandle
        if os.fork() == 0:
            print(cuhandle.Context.primary().device, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert printed == "0\n"


def test_a_child_forked_later_gets_an_error_and_exits_cleanly():
    printed = run_python("""
        import os, cuhandle
        stream = cuhandle.Stream(cuhandle.Context.primary())
        buffer = cuhandle.Buffer(stream, 2)
        stream.hold(object())
        if os.fork() == 0:
            try:
                buffer.fill(1)
            except cuhandle.ForkedError:
                print("refused")
        else:
            buffer.fill(65)
            print(os.wait()[1], buffer.read().decode())
    """)
    assert printed == "refused\n0 AA\n"


def test_a_missing_driver_is_explained():
    source = """
        import cuhandle
        try:
            cuhandle.device_count()
        except cuhandle.NoDriverError as error:
            print(error)
    """
    assert "missing.so" in run_python(source, CUHANDLE_DRIVER="./missing.so")
