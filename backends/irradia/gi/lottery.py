"""Picks from a discrete distribution with one table look-up."""

from __future__ import annotations

import numpy as np

from ..scene.data import Array
from .arrays import Float, UInt32, dr, integers


def deal(weights: Array, tickets: int, at_least: int = 0) -> Array:
    """How many of about `tickets` each entry holds. Any weight above zero gets `at_least`."""
    total = np.cumsum(weights, dtype=np.float64)
    if not len(total) or total[-1] <= 0:
        return np.zeros(len(weights), int)
    return np.maximum(np.diff(np.round(total * (tickets / total[-1])), prepend=0), at_least * (weights > 0)).astype(int)


class Lottery:
    """An entry's probability is exactly its share of the tickets, so rounding them adds no bias."""

    def __init__(self, tickets: Array) -> None:
        self._holders = integers(np.repeat(np.arange(len(tickets), dtype=np.uint32), tickets))

    def draw(self, first: Float, count: Float, u: Float) -> UInt32:
        """The holder of one of the `count` tickets from `first` on."""
        ticket = UInt32(first) + dr.minimum(UInt32(u * count), UInt32(dr.maximum(count, 1)) - 1)
        return dr.gather(UInt32, self._holders, ticket)
