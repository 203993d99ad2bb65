"""Lets another thread stop work that is no longer wanted, within milliseconds.

Small launches would do that too, but each costs as much to trace as a coarse frame does to render.
So long kernels poll a flag in memory.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from typing import TypeVar

import torch

from .arrays import DEVICE, Bool, Int32, UInt32, dr

T = TypeVar("T")

_shared = torch.zeros(16, dtype=torch.int32, device=DEVICE)
FLAG = Int32(_shared)
_shared = FLAG.torch()  # the kernels' own memory, whether or not the line above made a copy
_lock = threading.Lock()
_is_requested = _is_allowed = False


class _Interrupted(Exception):  # noqa: N818
    pass


def _set(requested: bool | None = None, allowed: bool | None = None) -> None:
    global _is_requested, _is_allowed
    with _lock:
        _is_requested = _is_requested if requested is None else requested
        _is_allowed = _is_allowed if allowed is None else allowed
        _shared.fill_(_is_requested and _is_allowed)


def request() -> None:
    """From any thread. It holds until `clear`."""
    _set(requested=True)


def clear() -> None:
    _set(requested=False)


def may_go_on(lane: UInt32) -> Bool:
    """For a kernel's loop condition. Follow the kernel with `check`, as its results may be incomplete."""
    return dr.gather(Int32, FLAG, lane & 15) == 0


def check() -> None:
    if _is_allowed:
        dr.sync_thread()
        if _is_requested:
            raise _Interrupted


def patiently(work: Callable[[], T]) -> Generator[None, None, T]:
    """Runs work that may be interrupted. It then yields, and starts that work again when resumed."""
    while True:
        _set(allowed=True)
        try:
            check()
            return work()
        except _Interrupted:
            pass
        finally:
            _set(allowed=False)
        yield
