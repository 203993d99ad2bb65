"""Diversity-aware view partitioning: chunks of equal size, in each of which the views differ as much as they can."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ..scene.data import Array

_ROUNDS = 5
_SHARPNESS = 0.001  # the temperature at which positions spread
_CLOSENESS = 0.005  # what it costs two views to stand in one place


def split(worth: Array, most: int) -> list[Array]:
    """Indices, in the fewest chunks of at most `most`. Swaps raise the sum of the symmetric `worth` within chunks."""
    count, worth = len(worth), worth - np.diag(np.diag(worth))
    chunks, everyone = -(-count // most), np.arange(count)
    label = everyone % max(chunks, 1)
    pull = np.eye(chunks)[label].T @ worth  # [chunks, views]: each view's worth to each chunk
    for _ in range(_ROUNDS if chunks > 1 else 0):
        before = label.copy()
        for one in range(count):
            home = label[one]
            gains = pull[label, one] - pull[home, one] + pull[home] - pull[label, everyone] - 2 * worth[one]
            gains[label == home] = 0
            if gains[other := gains.argmax()] > 1e-9:
                pull[home] += (change := worth[other] - worth[one])
                pull[label[other]] -= change
                label[one], label[other] = label[other], home
        if (label == before).all():
            break
    return [np.flatnonzero(label == chunk) for chunk in range(chunks)]


def by_looks(similarity: Array) -> Array:
    return 1 - similarity


def by_looks_and_places(similarity: Array, to_placed: Array, positions: Array) -> Array:
    """Each view is taken to stand where the placed ones that it resembles do. `to_placed` is [views, placed]."""
    guessed = softmax(to_placed / _SHARPNESS, axis=1) @ positions
    distances = cdist(guessed, guessed)
    typical = np.median(distances[distances > 0]) if distances.any() else 1
    return by_looks(similarity) - _CLOSENESS * np.exp(-distances / typical)


def keyframes(similarity: Array, count: int) -> list[int]:
    """In order. Each next one is the view that those chosen so far resemble least."""
    chosen, likeness = [0], similarity[0].astype(float)
    while len(chosen) < min(count, len(similarity)):
        likeness[chosen] = np.inf
        chosen.append(int(likeness.argmin()))
        likeness = np.maximum(likeness, similarity[chosen[-1]])
    return sorted(chosen)
