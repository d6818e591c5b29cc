"""The shared library, and what the generated layer needs to call it.

Importing the package loads no driver, so a forked child can still use the library.
"""

from __future__ import annotations

import contextlib
import ctypes
import operator
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from ._errors import BY_STATUS_NAME, DriverError, Error

PATH = Path(__file__).with_name("libcuhandle.so")
_SONAME = "libcuhandle.so.0"
_INVALID_ARGUMENT, _INVALID_HANDLE = -1, -2


def _choose_copy() -> tuple[str, ctypes.CDLL]:
    """The copy that the process has loaded already if that is new enough, or else the wheel's.

    CDLL lets go of the interpreter's lock during each call, so a call that waits blocks no callback.
    """
    copies = []
    with contextlib.suppress(OSError):
        copies.append((_SONAME, ctypes.CDLL(_SONAME, mode=os.RTLD_NOLOAD)))
    copies.append((str(PATH), ctypes.CDLL(str(PATH))))
    return max(copies, key=lambda copy: int(copy[1].cuh_version()))


# What other code gives `dlopen` to get the same copy.
NAME, _library = _choose_copy()


class _StandsForHandle(Protocol):
    @property
    def _as_parameter_(self) -> int: ...


Shape: TypeAlias = int | Sequence[int]
HandleLike: TypeAlias = int | _StandsForHandle


class Struct(ctypes.Structure):
    """A struct that refuses a number which ctypes would cut short."""

    def __setattr__(self, name: str, value: object) -> None:
        if not hasattr(type(self), name):
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        super().__setattr__(name, value)
        stored = getattr(self, name)
        if isinstance(value, int) and isinstance(stored, int) and stored != value:
            raise out_of_range(type(self).__name__, name, value)
        if isinstance(value, tuple) and any(isinstance(a, int) and a != b for a, b in zip(stored, value)):
            raise out_of_range(type(self).__name__, name, value)


class Options(Struct):
    """A struct that begins with its own size."""

    def __init__(self, **fields: object) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


def bind(name: str, result: Any, *arguments: Any) -> Any:
    function = _library[name]
    function.restype, function.argtypes = result, arguments
    return function


def address_of(name: str) -> int:
    """The address of an exported function."""
    return ctypes.cast(_library[name], ctypes.c_void_p).value or 0


def encode(text: str | bytes | None) -> bytes | None:
    encoded = None if text is None else os.fsencode(text)
    if encoded is not None and b"\0" in encoded:
        raise invalid(f"{text!r} contains a NUL character")
    return encoded


def read_text(copy: Callable[[Any, int], int]) -> str:
    """The whole text from a function that copies it as snprintf does, and returns its length."""
    buffer = ctypes.create_string_buffer(256)
    while (length := copy(buffer, len(buffer))) >= len(buffer):
        buffer = ctypes.create_string_buffer(length + 1)
    return buffer.value.decode(errors="replace")


def writable_bytes(memory: Any) -> ctypes.Array[ctypes.c_char]:
    """A bytes-like object's own memory, as an argument."""
    view = memoryview(memory)
    return (ctypes.c_char * view.nbytes).from_buffer(view)


def readable_bytes(data: Any) -> bytes | ctypes.Array[ctypes.c_char]:
    """A bytes-like object as an argument, copied only if ctypes could not point at it."""
    if isinstance(data, bytes):
        return data
    view = memoryview(data)
    return view.tobytes() if view.readonly or not view.c_contiguous else writable_bytes(view)


def handle_array(handles: Sequence[_StandsForHandle]) -> tuple[Any, int]:
    """An array argument and its count. The caller keeps the handles until the call is over."""
    return (ctypes.c_void_p * len(handles))(*(each._as_parameter_ for each in handles)), len(handles)


def integers(values: Any) -> tuple[int, ...]:
    """An integer or a sequence of them, as a tuple."""
    return tuple(map(operator.index, values if hasattr(values, "__len__") else [values]))


_status_name = bind("cuh_status_name", ctypes.c_char_p, ctypes.c_int32)
_message = bind("cuh_error_message", ctypes.c_size_t, ctypes.c_int32, ctypes.c_char_p, ctypes.c_size_t)


def failure(status: int, *handles: object) -> Error:
    """The exception for the call that has just failed on this thread, and was given `handles`."""
    message = read_text(lambda buffer, size: int(_message(status, buffer, size)))
    closed = next((each for each in handles if getattr(each, "closed", False)), None)
    if status == _INVALID_HANDLE and closed is not None:
        message = f"{message.partition(':')[0]}: the {type(closed).__name__} is closed"
    return error_for(status, message)


def error_for(status: int, message: str) -> Error:
    error = BY_STATUS_NAME.get(status_name(status), DriverError if status > 0 else Error)(message)
    error.status = status
    return error


def status_name(status: int) -> str:
    return str(_status_name(status).decode())


class _WrongTypeError(TypeError, ctypes.ArgumentError):
    pass


def wrong_type(function: str, error: ctypes.ArgumentError, arguments: dict[str, object]) -> TypeError:
    """Says by name what ctypes says by number."""
    name, value = list(arguments.items())[int(re.findall(r"\d+", str(error))[0]) - 1]
    return _WrongTypeError(f"{function}: {name} cannot be a {type(value).__module__}.{type(value).__name__}")


def invalid(message: str) -> Error:
    return error_for(_INVALID_ARGUMENT, message)


def out_of_range(owner: str, name: str, value: object) -> Error:
    return invalid(f"{owner}: {name} is out of range: {value}")
