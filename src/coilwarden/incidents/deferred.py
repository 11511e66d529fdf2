"""Records whose fields are worked out when they are first read. Most of a flood's events never are."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

Fields = dict[str, Any]


class Deferrable:
    """For a dataclass with slots. Reading a slot that is still empty is what calls `__getattr__`."""

    __slots__ = ("_all_fields",)

    @classmethod
    def deferred(cls, all_fields: Callable[[], Fields], known: Fields) -> Self:
        """It is like any other of its class, but `all_fields` is called only for a field that `known` lacks."""
        record = object.__new__(cls)
        object.__setattr__(record, "_all_fields", all_fields)
        for name, value in known.items():
            object.__setattr__(record, name, value)
        return record

    if not TYPE_CHECKING:  # or every misspelled field would pass

        def __getattr__(self, name):
            if name in self.__dataclass_fields__ and (all_fields := self._all_fields):
                self.__init__(**all_fields())
                object.__setattr__(self, "_all_fields", None)
            return object.__getattribute__(self, name)
