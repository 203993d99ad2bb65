"""Launches kernels again without tracing them, which takes longer than a GPU needs to run them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any, TypeVar

from ..errors import is_out_of_memory
from .arrays import Float, dr, free_memory

T = TypeVar("T")

_RECORDINGS = 256
_PLAIN = bool, int, float, str, type(None), CodeType
_current = threading.local()


class _Inputs:
    """All that a function can reach: the arrays, and the values that would be compiled in."""

    def __init__(self, reached: object) -> None:
        self.arrays: list[Any] = []
        self.values: list[object] = []
        self._seen: set[int] = set()
        self._add(reached)

    def _add(self, value: Any) -> None:
        if isinstance(value, _PLAIN):
            self.values.append(value)
        elif isinstance(value, tuple | list):
            self.values.append(len(value))
            for each in value:
                self._add(each)
        elif isinstance(value, FunctionType):
            self._add([value.__code__, *(cell.cell_contents for cell in value.__closure__ or ())])
        elif isinstance(value, MethodType):
            self._add([value.__func__, value.__self__])
        elif isinstance(value, partial):
            self._add([value.func, *value.args, *value.keywords.items()])
        elif not self._add_arrays(value):
            raise TypeError(f"A replayed kernel would not see a change in a {type(value).__name__}.")

    def _add_arrays(self, value: Any) -> bool:
        """Returns whether it is an array, or of a kind that holds them."""
        kind = type(value)
        if isinstance(value, dr.ArrayBase):
            self.arrays.append(value)
        elif kind is tuple or kind is SimpleNamespace or kind.__module__.startswith("irradia."):
            if id(value) not in self._seen:
                self._seen.add(id(value))
                for each in value if isinstance(value, tuple) else vars(value).values():
                    self._add_arrays(each)
        else:
            return False
        return True


@partial(dr.freeze, limit=_RECORDINGS, warn_after=2**31, backend=dr.backend_v(Float))
def _launch(values: frozenset[object], arrays: list[Any]) -> Any:
    return _current.function()


def replayed(function: Callable[[], T], *variant: object) -> T:
    """`function()`, which launches kernels and reads nothing back.

    It is traced once for each `variant` and set of plain values in its closure, which must settle the size of all that
    it makes. Of the objects there only the arrays count, so its kernels must not depend on their other attributes.
    """
    inputs, _current.function = _Inputs([function, variant]), function
    launch = partial(_launch, frozenset([tuple(inputs.values)]), inputs.arrays)  # a set is compared whole, and sooner
    try:
        try:
            return launch()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        free_memory()  # which Dr.Jit cannot do by itself while it records
        return launch()
    finally:
        del _current.function
