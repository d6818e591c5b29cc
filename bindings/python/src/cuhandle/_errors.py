"""An exception for each status that a program may want to tell apart."""

import builtins


class Error(Exception):
    """A failure. A positive `status` is the driver's CUresult, and a negative one is the library's own."""

    status = 0


class DriverError(Error):
    """The driver refused."""


class OutOfMemoryError(DriverError, MemoryError):
    """There is no memory, even after emptying the caches."""


class InvalidArgumentError(Error, ValueError):
    """An argument is out of range."""


class InvalidHandleError(Error, ValueError):
    """A handle is closed, or of the wrong kind."""


class WrongContextError(Error):
    """A resource belongs to another context or device than the call needs."""


class ContextLostError(Error):
    """Someone reset or destroyed the context."""


class NoDriverError(Error):
    """The driver is missing, a stub, or older than CUDA 12.0."""


class ForkedError(Error):
    """The process was forked from one that had used the library."""


class TimedOutError(Error, builtins.TimeoutError):
    """The time ran out."""


class CapturingError(Error):
    """The call would spoil a stream capture. It was refused, and the capture is unharmed."""


class UnsupportedError(Error):
    """The driver, the device or the library lacks what the call needs."""


BY_STATUS_NAME: dict[str, type[Error]] = {
    "CUDA_ERROR_OUT_OF_MEMORY": OutOfMemoryError,
    "CUH_ERROR_INVALID_ARGUMENT": InvalidArgumentError,
    "CUH_ERROR_INVALID_HANDLE": InvalidHandleError,
    "CUH_ERROR_WRONG_KIND": InvalidHandleError,
    "CUH_ERROR_WRONG_CONTEXT": WrongContextError,
    "CUH_ERROR_CONTEXT_LOST": ContextLostError,
    "CUH_ERROR_NO_DRIVER": NoDriverError,
    "CUH_ERROR_FORKED": ForkedError,
    "CUH_ERROR_TIMEOUT": TimedOutError,
    "CUH_ERROR_CAPTURING": CapturingError,
    "CUH_ERROR_UNSUPPORTED": UnsupportedError,
}
