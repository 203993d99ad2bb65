"""Encodings that several formats share."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

import numpy as np

from ..scene.data import Array
from ..splats.data import CHUNK, Splats, in_chunks
from ..tasks import THREADS

_OTHERS = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])
_PLACES = np.array([[3, 0, 1, 2], [0, 3, 1, 2], [0, 1, 3, 2], [0, 1, 2, 3]])
_SPREAD = sum(((np.arange(2**12, dtype=np.int64) >> bit) & 1) << (3 * bit) for bit in range(12))


def quantised(shares: Array, most: Any = 255, dtype: Any = np.uint8) -> Array:
    """From 0..1 to the nearest of 0..most."""
    return (shares * np.float32(most) + np.float32(0.5)).clip(0, np.float32(most)).astype(dtype)


def log_scales(splats: Splats, least: float = -20, most: float = 20) -> Array:
    return np.log(np.maximum(splats.scales, np.float32(1e-38))).clip(least, most)


def smallest_three(quaternions: Array) -> tuple[Array, Array]:
    """The index of each one's largest part, which is made positive; and the other three, stretched to -1..1."""
    largest, rows = abs(quaternions).argmax(axis=1), 4 * np.arange(len(quaternions))
    factor = np.copysign(np.float32(2**0.5), quaternions.take(rows + largest))
    return largest, quaternions.take(rows[:, None] + _OTHERS.take(largest, axis=0)) * factor[:, None]


def from_smallest_three(largest: Array, others: Array) -> Array:
    parts = np.empty((len(others), 4), np.float32)
    parts[:, :3] = others * np.float32(0.5**0.5)
    parts[:, 3] = np.sqrt((1 - 0.5 * np.einsum("ni,ni->n", others, others)).clip(0))
    return parts.take(4 * np.arange(len(parts))[:, None] + _PLACES.take(largest, axis=0))


def morton_order(positions: Array) -> Array:
    """Indices that put neighbours together. Far outliers share the outermost cells."""
    low, high = np.percentile(positions[:: len(positions) // 20_000 + 1], [0.1, 99.9], axis=0).astype(np.float32)
    side = np.float32(max(float((high - low).max()), 1e-20))

    def codes(rows: slice) -> Array:
        x, y, z = np.take(_SPREAD, quantised((positions[rows] - low) / side, 4095, np.intp)).T
        return (x | y << 1 | z << 2) << 27 | np.arange(rows.start, rows.stop)  # sorting values beats sorting indices

    return np.sort(np.concatenate(in_chunks(codes, len(positions)))) & (2**27 - 1)


def set_higher_harmonics(splats: Splats, by_channel: Array) -> None:
    """From [N, 3 * (K - 1)] as PLY orders them: all of red, then green, then blue."""
    count = len(splats.sh) - 1
    for channel in range(3):
        splats.sh[1:, :, channel] = by_channel[:, channel * count : (channel + 1) * count].T


def higher_harmonics(sh: Array, target: Array) -> None:
    """The other way: from [K - 1, N, 3] into `target`."""
    for channel in range(3):
        target[:, channel * len(sh) : (channel + 1) * len(sh)] = sh[:, :, channel].T


def stream(file: IO[bytes], encode: Callable[[slice], Any], count: int) -> None:
    """Writes while other threads encode, with only a few chunks in memory at a time."""
    pending: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, count, CHUNK):
            pending.append(pool.submit(encode, slice(start, min(start + CHUNK, count))))
            if len(pending) > THREADS:
                file.write(pending.popleft().result())
        file.writelines(each.result() for each in pending)
