"""NVIDIA's cuda.core, unchanged, on the simulator, which the loader must find as libcuda.so.1."""

import ctypes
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

assert simulator.cuhsim_violation_count(0) == 0
print("cuda.core allocates, copies, compiles and captures")
