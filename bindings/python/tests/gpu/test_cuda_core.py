import cuhandle
from cuda.core import Device
from cuhandle import Buffer, Stream
from support import held, pool_bytes_in_use, settle


def current_device():
    device = Device(0)
    device.set_current()
    return device


def test_its_stream_is_borrowed_used_and_kept():
    theirs = current_device().create_stream()
    borrowed = Stream.borrow(theirs)
    assert borrowed.raw == int(theirs.handle)
    buffer = Buffer(borrowed, 4)
    with held(borrowed):
        buffer.fill(5)
        event = theirs.record()
        assert not event.is_done
    event.sync()
    del theirs, borrowed, event
    settle()
    assert buffer.read() == b"\5" * 4
    del buffer
    assert pool_bytes_in_use() == 0


def test_it_borrows_our_stream_and_lends_a_buffer(stream):
    device = current_device()
    theirs = device.create_stream(stream)
    assert int(theirs.handle) == stream.raw
    memory = device.allocate(8, stream=theirs)
    memory.fill(6, stream=theirs)
    tensor = cuhandle.from_dlpack(memory, stream)
    assert tensor.address == int(memory.handle) and tensor.buffer.read() == b"\6" * 8
    del memory, tensor
    settle()


def test_its_buffers_come_from_our_heap():
    import cuhandle.cuda_core
    from cuda.core import Device
    from support import is_in_our_pool, pool_bytes_in_use

    device = Device(0)
    device.set_current()
    stream = device.create_stream()
    buffer = cuhandle.cuda_core.MemoryResource(0).allocate(4096, stream=stream)
    buffer.fill(7, stream=stream)
    stream.sync()
    assert (buffer.device_id, buffer.is_device_accessible) == (0, True) and is_in_our_pool(int(buffer.handle))
    assert cuhandle.from_dlpack(buffer).buffer.read() == bytes([7]) * 4096
    buffer.close()
    assert pool_bytes_in_use() == 0
