"""Picks the few values, or vectors, that stand for many."""

from __future__ import annotations

import numpy as np

from ..scene.data import Array
from ..splats.data import in_chunks

_BINS, _STEPS, _BRANCHES = 2**14, 5, 256


def scalar_codebook(values: Array) -> tuple[Array, Array]:
    """256 levels, and each value's index. Levels as dense as the cube root of the values err least."""
    low, span = float(values.min()), max(float(np.ptp(values)), 1e-20)
    bins = ((values - low) * ((_BINS - 1) / span) + 0.5).astype(np.uint16)
    counts, centres = np.bincount(bins.reshape(-1), minlength=_BINS), np.linspace(low, low + span, _BINS)
    # A histogram this fine is ragged, and its cube root would starve the tails.
    weight = np.cbrt(np.convolve(counts, np.ones(65), "same"))
    levels = np.interp((np.arange(256) + 0.5) / 256, (weight.cumsum() - weight / 2) / weight.sum(), centres)
    for _ in range(_STEPS):
        nearest = np.searchsorted((levels[1:] + levels[:-1]) / 2, centres)
        members = np.bincount(nearest, counts, 256)
        levels = np.where(members > 0, np.bincount(nearest, counts * centres, 256) / np.maximum(members, 1), levels)
    return levels, nearest.astype(np.uint8).take(bins)


def _nearest(vectors: Array, centres: Array) -> Array:
    lengths, labels = np.einsum("ki,ki->k", centres, centres) / 2, np.empty(len(vectors), np.intp)
    for start in range(0, len(vectors), 2048):
        scores = vectors[start : start + 2048] @ centres.T
        labels[start : start + 2048] = np.subtract(scores, lengths, out=scores).argmax(axis=1)
    return labels


def _k_means(vectors: Array, count: int) -> tuple[Array, Array]:
    if count >= len(vectors):
        return vectors, np.arange(len(vectors))
    sample = vectors[np.random.default_rng(0).permutation(len(vectors))[: 128 * count]]
    centres = sample[:count].copy()
    for _ in range(_STEPS if len(sample) < len(vectors) else 3):
        labels = _nearest(sample, centres)
        order, sizes = labels.argsort(), np.bincount(labels, minlength=count)
        centres[sizes > 0] = (
            np.add.reduceat(sample[order], (sizes.cumsum() - sizes)[sizes > 0]) / sizes[sizes > 0, None]
        )
    return centres, _nearest(vectors, centres)


def vector_codebook(vectors: Array, most: int) -> tuple[Array, Array]:
    """At most so many rows, and each vector's index. Two levels of k-means cost the square root of one."""
    if len(vectors) <= 4096 or most >= len(vectors):
        return _k_means(vectors, most)
    _, branches = _k_means(vectors, min(_BRANCHES, round(most**0.5)))
    sizes = np.bincount(branches)
    groups = [
        group for group in np.split(branches.astype(np.uint8).argsort(kind="stable"), sizes.cumsum()) if len(group)
    ]

    def split(which: slice) -> tuple[Array, Array]:
        group = groups[which.start]
        share = 1 + (most - len(groups)) * len(group) // len(vectors)
        members = vectors.take(group, axis=0)
        return _k_means(members, share if np.ptp(members, axis=0).any() else 1)

    results, labels, start = in_chunks(split, len(groups), 1), np.empty(len(vectors), np.intp), 0
    for group, (centres, own) in zip(groups, results, strict=True):
        labels[group], start = own + start, start + len(centres)
    return np.concatenate([centres for centres, _ in results]), labels
