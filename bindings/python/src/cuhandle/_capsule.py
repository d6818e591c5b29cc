"""DLPack's capsules, through capsule.c."""

import ctypes

from ._library import PATH

# PyDLL keeps the interpreter's lock, which these need.
_helper = ctypes.PyDLL(str(PATH.with_name("libcapsule.so")))
_helper.capsule_wrap.argtypes = (ctypes.c_void_p, ctypes.c_int32)
_helper.capsule_wrap.restype = ctypes.py_object
_helper.capsule_take.argtypes = (ctypes.py_object, ctypes.c_int32)
_helper.capsule_take.restype = ctypes.c_size_t


def wrap(tensor: int, *, versioned: bool) -> object:
    """A capsule that calls the tensor's deleter, unless a consumer takes it."""
    return _helper.capsule_wrap(tensor, versioned)


def take(capsule: object) -> tuple[int, bool]:
    """The tensor, which is now the caller's, and whether it is the versioned struct."""
    for versioned in (True, False):
        if tensor := _helper.capsule_take(capsule, versioned):
            return tensor, versioned
    raise BufferError(f"{capsule!r} is no DLPack capsule, or has been used")
