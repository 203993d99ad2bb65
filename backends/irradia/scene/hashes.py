"""Bob Jenkins' lookup3 hash, seeded as Cycles seeds it. It runs on NumPy's and Dr.Jit's unsigned integers alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .data import Array

TO_UNIT = 1 / 0xFFFFFFFF


def _turned(word: Any, bits: int) -> Any:
    return (word << bits) | (word >> (32 - bits))


def begin(words: Sequence[Any], count: Any) -> list[Any]:
    """The state for a key of `count` words, from its first three; those that it lacks are zero."""
    return [word + (count * 4 + 0xDEADBEFC) for word in words[:3]]


def extend(state: list[Any], fourth: Any) -> list[Any]:
    a, b, c = state
    for bits in (4, 6, 8, 16, 19, 4):
        a, b, c = b, c + b, (a - c) ^ _turned(c, bits)
    return [a + fourth, b, c]


def finish(state: list[Any]) -> Any:
    a, b, c = state
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, (c ^ b) - _turned(b, bits), a
    return b


def share(keys: Array) -> Array:
    """From [N, 1..3] of any 32-bit type, [N] numbers from 0 to 1."""
    words = np.pad(keys.view(np.uint32), ((0, 0), (0, 2))).T
    return finish(begin(list(words), keys.shape[1])) * TO_UNIT
