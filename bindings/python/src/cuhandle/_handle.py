"""What every class of handle shares."""

from __future__ import annotations

from functools import partial
from typing import ClassVar, NoReturn, Self

from . import native
from ._library import read_text

# Not 0, which an optional argument would take for "none". The library refuses it.
_CLOSED = 1


class Handle:
    """One reference to a resource. `close`, a `with` block or the garbage collector gives it up.

    That is safe on any thread at any time, and the resource lasts while anything else still needs it.
    Two handles are equal if they are for the same resource.
    """

    __slots__ = ("__weakref__", "_as_parameter_", "_value")

    KIND: ClassVar[int] = native.CUH_KIND_ANY
    # Reached through the class, since a module's names may be gone when the interpreter exits.
    _release = staticmethod(native._cuh_release)
    _closed_value = _CLOSED

    _as_parameter_: int
    _value: int

    def __init__(self) -> None:
        raise TypeError(f"a {type(self).__name__} comes from a class method, or from another handle")

    def _own(self, value: int) -> Self:
        self._as_parameter_ = self._value = value
        return self

    @classmethod
    def _take(cls, value: int) -> Self:
        return cls.__new__(cls)._own(value)

    @classmethod
    def _take_optional(cls, value: int) -> Self | None:
        return cls._take(value) if value else None

    @classmethod
    def from_native(cls, value: int) -> Self:
        """Takes over the reference that a function of `cuhandle.native` returned, unless this raises."""
        if (kind := native.cuh_handle_kind(value)) != cls.KIND and cls.KIND != native.CUH_KIND_ANY:
            raise TypeError(f"a handle of kind {kind} is no {cls.__name__}")
        return cls._take(value)

    @property
    def value(self) -> int:
        """The C handle, for other code that uses the same copy of the library. It carries no reference."""
        native.cuh_handle_kind(self)
        return self._value

    @property
    def closed(self) -> bool:
        """Whether this reference has been given up."""
        return self._as_parameter_ == _CLOSED

    def close(self) -> None:
        """Gives up this reference. It never waits for the GPU, and does nothing the second time."""
        try:
            # The interpreter switches no thread within this statement, so only one caller gets the value.
            value, self._as_parameter_ = self._as_parameter_, self._closed_value
        except AttributeError:
            return  # The constructor failed.
        if value != self._closed_value:
            self._release(value)

    __del__ = close

    @property
    def label(self) -> str:
        """The resource's name in reports and log messages."""
        return read_text(partial(native.cuh_handle_label, self))

    @label.setter
    def label(self, label: str) -> None:
        native.cuh_handle_set_label(self, label)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _retained(self) -> int:
        native.cuh_retain(self)
        return self._value

    def __copy__(self) -> Self:
        return self._take(self._retained())

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} means nothing outside this process")

    def __eq__(self, other: object) -> bool:
        return self._value == other._value if isinstance(other, Handle) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value)

    def __repr__(self) -> str:
        return f"<cuhandle.{type(self).__name__} {'closed' if self.closed else hex(self._value)}>"
