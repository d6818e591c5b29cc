"""NVIDIA's cuda.core, unchanged, on the simulator, which the loader must find as libcuda.so.1.

Usage: cuda_core.py LIBRARY    LIBRARY is the libcuhandle.so to lend a stream to.
"""

import ctypes
import sys
import tempfile

from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    ObjectCode,
    Program,
    ProgramOptions,
    launch,
)

SIZE = 4096
PTX = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry nop() { ret; }\n"

simulator = ctypes.CDLL("libcuda.so.1")
device = Device(0)
device.set_current()
stream = device.create_stream()
host = LegacyPinnedMemoryResource().allocate(SIZE, stream=stream)
first, second = (device.allocate(SIZE, stream=stream) for _ in range(2))
one_thread = LaunchConfig(grid=1, block=1)


def holds_only(buffer, byte):
    buffer.copy_to(host, stream=stream)
    stream.sync()
    return ctypes.string_at(int(host.handle), SIZE) == bytes([byte]) * SIZE


ctypes.memset(int(host.handle), 1, SIZE)
first.copy_from(host, stream=stream)
second.copy_from(first, stream=stream)
assert holds_only(second, 1)

with tempfile.NamedTemporaryFile(suffix=".ptx") as file:
    file.write(PTX)
    file.flush()
    kernel = ObjectCode.from_ptx(file.name).get_kernel("nop")

builder = device.create_graph_builder().begin_building()
first.fill(2, stream=builder.stream)
launch(builder, one_thread, kernel)
second.copy_from(first, stream=builder.stream)
graph = builder.end_building().complete()
assert holds_only(second, 1)
graph.launch(stream)
assert holds_only(second, 2)

program = Program('extern "C" __global__ void empty() {}', "c++", ProgramOptions(arch="compute_90"))
launch(stream, one_thread, program.compile("ptx").get_kernel("empty"))
stream.record().sync()

cuhandle = ctypes.CDLL(sys.argv[1])


def call(library, function, *arguments):
    """Every argument that these calls take fits a 64-bit register."""
    words = (ctypes.c_uint64(a) if isinstance(a, int) else ctypes.byref(a) for a in arguments)
    status = getattr(library, function)(*words)
    assert status == 0, f"{function} gave {status}"


lent = device.create_stream()
raw_stream = int(lent.handle)
borrowed_stream, borrowed_buffer, hold = (ctypes.c_uint64() for _ in range(3))
call(cuhandle, "cuh_stream_borrow", raw_stream, 0, borrowed_stream)
call(cuhandle, "cuh_device_ptr_borrow", int(host.handle), SIZE, 0, borrowed_buffer)

# While the driver holds that stream back, the fill can have run only if it went elsewhere.
call(simulator, "cuhsim_stream_hold", raw_stream, hold)
call(cuhandle, "cuh_device_ptr_fill", borrowed_buffer.value, 0, SIZE, 3, borrowed_stream.value)
simulator.cuhsim_settle()
assert ctypes.string_at(int(host.handle), SIZE) == bytes([2]) * SIZE
call(simulator, "cuhsim_stream_resume", hold.value)
lent.sync()
assert ctypes.string_at(int(host.handle), SIZE) == bytes([3]) * SIZE

destroyed = simulator.cuhsim_call_count(b"cuStreamDestroy", 0)
call(cuhandle, "cuh_release", borrowed_buffer.value)
call(cuhandle, "cuh_release", borrowed_stream.value)
call(cuhandle, "cuh_flush", -1)
assert simulator.cuhsim_call_count(b"cuStreamDestroy", 0) == destroyed
first.copy_to(host, stream=lent)
lent.sync()
assert ctypes.string_at(int(host.handle), SIZE) == bytes([2]) * SIZE
lent.close()
assert simulator.cuhsim_call_count(b"cuStreamDestroy", 0) == destroyed + 1

assert simulator.cuhsim_violation_count(0) == 0
print("cuda.core allocates, copies, compiles, captures and lends a stream")
