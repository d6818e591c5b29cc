"""What every class of handle shares."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar, Self

from . import native
from ._compiled import Reference
from ._errors import Error
from ._library import read_text


class Handle(Reference):
    """One reference to a resource. `close`, a `with` block or the garbage collector gives it up.

    That is safe on any thread at any time, and the resource lasts while anything else still needs it.
    Two handles are equal if they are for the same resource.
    """

    __slots__ = ()

    KIND: ClassVar[int] = native.CUH_KIND_ANY

    def __init__(self) -> None:
        raise TypeError(f"a {type(self).__name__} comes from a class method, or from another handle")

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

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"a {type(self).__name__} means nothing outside this process")

    def __eq__(self, other: object) -> bool:
        return self._value == other._value if isinstance(other, Handle) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value)

    def _facts(self) -> str:
        """For the repr."""
        return hex(self._value)

    def __repr__(self) -> str:
        try:
            facts = f"{self._facts()} {label!r}" if (label := self.label) else self._facts()
        except Error:
            facts = "closed" if self.closed else "unusable"
        return f"<cuhandle.{type(self).__name__} {facts}>"
