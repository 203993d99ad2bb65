"""Picks among many sources of light by their power and their nearness."""

from __future__ import annotations

import numpy as np

from ..scene.data import Array
from .arrays import Float, Table, UInt32, Vec3, dr, uniform


class LightTree:
    """A balanced binary tree. Node 1 is the root, and the children of node n are 2n and 2n + 1."""

    def __init__(self, low: Array, high: Array, power: Array, payload: Array) -> None:
        """For N sources: the corners of their boxes [N, 3], their power [N], and what `draw` returns [N, 2]."""
        depth = max(len(power) - 1, 0).bit_length()
        # Spare leaves have no power. They stand beside real ones, so that they widen no box.
        order = np.arange(2**depth) * len(power) // 2**depth if len(power) else np.zeros(0, int)
        powers = np.where(np.diff(order, prepend=-1) > 0, power[order], 0)
        leaves = np.arange(len(order))
        for level in range(depth):
            middles = (low + high)[order[leaves]].reshape(2**level, -1, 3)
            along = middles[np.arange(2**level), :, np.ptp(middles, axis=1).argmax(axis=1)]
            leaves = np.take_along_axis(leaves.reshape(2**level, -1), along.argsort(axis=1), axis=1).ravel()
        order, power = order[leaves], powers[leaves]
        low, high, levels = low[order], high[order], []
        for _ in range(depth):
            square = ((high - low) ** 2).sum(axis=1) / 4 + 1e-12
            levels.append(np.column_stack([(low + high) / 2, square, power]).reshape(-1, 10))
            low, high = low.reshape(-1, 2, 3).min(axis=1), high.reshape(-1, 2, 3).max(axis=1)
            power = power.reshape(-1, 2).sum(axis=1)
        self._nodes = Table(np.concatenate([np.zeros((1, 10)), *levels[::-1]]))
        self._leaves, self._first_leaf = Table(payload[order]), uniform(2**depth, UInt32)

    def draw(self, position: Vec3, u: Float) -> tuple[Float, Float, Float, Float]:
        """A source's payload, its chance, and `u` made uniform again."""

        def descend(node: UInt32, chance: Float, u: Float) -> tuple[UInt32, Float, Float]:
            row = self._nodes.row(node)
            left, right = (row[i + 4] / (dr.squared_norm(Vec3(row[i : i + 3]) - position) + row[i + 3]) for i in (0, 5))
            odds = left / dr.maximum(left + right, 1e-36)
            is_left = u < odds
            share = dr.select(is_left, odds, 1 - odds)
            u = dr.minimum(dr.select(is_left, u, u - odds) / share, 0.9999999)
            return 2 * node + dr.select(is_left, UInt32(0), 1), chance * share, u

        state = UInt32(1), Float(1), u
        node, chance, u = dr.while_loop(state, lambda node, *_: node < self._first_leaf, descend, mode="symbolic")
        first, count, *_ = self._leaves.row(node - self._first_leaf)
        return first, count, chance, u
