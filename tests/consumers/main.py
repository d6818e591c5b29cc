"""A program outside the project, for an installed wheel. It crosses the compiled module both ways."""

import threading

import cuhandle

stream = cuhandle.Stream(cuhandle.Context.primary())
result = cuhandle.Buffer(stream, 4)
with stream.capture() as capture:
    scratch = cuhandle.Buffer(stream, 4)
    scratch.fill(9)
    result.copy_from(scratch)
    del scratch
capture.graph.instantiate().launch(stream)
assert result.read() == b"\x09" * 4

called = threading.Event()
stream.launch_host_function(called.set)
assert called.wait(60)

assert cuhandle.from_dlpack(result, stream).shape == (4,)

try:
    cuhandle.Buffer(stream, 1 << 50)
except cuhandle.OutOfMemoryError:
    pass
else:
    raise AssertionError("a petabyte was allocated")
