"""Argus's choice of the reference view: the centre of the graph of what views see in common."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from ..scene.data import Array


def observations(seen: list[Array], count: int) -> csr_array:
    """[views, count], from the indices of the points that each view observes."""
    columns = np.concatenate(seen)
    return csr_array((np.ones(len(columns)), columns, np.cumsum([0, *map(len, seen)])), (len(seen), count))


def overlaps(observes: csr_array) -> Array:
    """[views, views], from 0 to 1."""
    shared = (observes @ observes.T).toarray()
    return shared / np.sqrt(np.outer(shared.diagonal(), shared.diagonal())).clip(1)


def centre(overlap: Array) -> int:
    """The view with the shortest paths to all others, where a step costs 1 / overlap."""
    return int(shortest_path(1 / (overlap + 1e-5), directed=False).sum(axis=1).argmin())
