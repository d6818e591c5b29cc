"""Which stream an export makes its consumer wait for."""

import threading

import cuhandle
import pytest
from cuhandle import Buffer, Context, Stream, Tensor
from support import ON_SIMULATOR, held


@pytest.mark.parametrize("named", [False, True])
def test_it_is_the_per_thread_stream_of_the_thread_that_allocated(context, stream, named):
    made, done, box = threading.Event(), threading.Event(), []

    def produce():
        own = Stream.per_thread(context)
        box.append(Tensor(Buffer(own, 64), "uint8", 64, stream=own if named else None))
        with held(own):
            box[0].buffer.fill(7)
            made.set()
            done.wait()
        own.synchronize()

    thread = threading.Thread(target=produce)
    thread.start()
    made.wait()
    box.append(box[0].__dlpack__(stream=stream.raw, max_version=(1, 1)))
    finished_early = stream.query()
    done.set()
    thread.join()
    assert not finished_early and box[0].__cuda_array_interface__["stream"] == 1


@pytest.mark.skipif(not ON_SIMULATOR, reason="it needs two devices")
@pytest.mark.parametrize("consumer_device", [None, 0, 1])
def test_managed_memory_of_another_device_orders_its_consumer(consumer_device):
    stream = Stream(Context.primary(1))
    buffer = Buffer.managed(stream.context, 64, stream=stream)
    consumer = None if consumer_device is None else Stream.legacy(Context.primary(consumer_device))
    with held(stream):
        buffer.fill(7)
        assert not cuhandle.from_dlpack(buffer, consumer).buffer.deallocation_stream.query()
