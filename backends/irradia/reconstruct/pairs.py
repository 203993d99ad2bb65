"""Chooses the pairs of photos to match: a bounded number for each, so that long captures stay linear."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch.nn.functional import normalize

from ..scene.data import Array
from .clustering import k_means, nearest
from .features import Features, match

Pair = tuple[int, int]  # the lower index first
_WORDS, _SHORTLIST, _GLANCE = 32, 32, 768
BEST, _WELL_TIED, _RESCUES = 6, 4, 4
_FIRM = 30  # verified matches


def similarities(features: Sequence[Features]) -> Array:
    """[N, N], of VLAD descriptors over words that are learned from this capture."""
    sample = torch.cat([each.vectors()[:: len(features) // 4 + 1] for each in features])
    if len(sample) < _WORDS:
        return np.zeros((len(features),) * 2)
    words, described = k_means(sample, _WORDS), []
    for each in features:
        word = nearest(vectors := each.vectors(), words)
        described.append(normalize(torch.zeros_like(words).index_add(0, word, vectors - words[word])).flatten())
    whole = normalize(torch.stack(described))
    return (whole @ whole.T).cpu().numpy()


def components(count: int, pairs: Sequence[Pair]) -> Array:
    """[count] labels."""
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(len(rows)), (rows, columns)), (count, count)), directed=False)[1]


def _pair(one: int, other: int) -> Pair:
    return int(min(one, other)), int(max(one, other))


def explore(
    features: Sequence[Features], similarity: Array, verify: Callable[[list[Pair]], list[int]], best: int = BEST
) -> None:
    """`verify` matches pairs in full, and returns how many of each one's matches hold. Each photo tries its `best`."""
    count, glances, ranked = len(features), {}, []
    for one, row in enumerate(similarity):
        others = [other for other in np.argsort(-row, kind="stable")[: _SHORTLIST + 1] if other != one]
        for pair in (_pair(one, other) for other in others):
            if pair not in glances:  # at the most prominent features alone
                glances[pair] = len(match(*(features[index].vectors(_GLANCE) for index in pair)))
        ranked.append(sorted((_pair(one, other) for other in others), key=lambda pair: -glances[pair]))

    tried: dict[Pair, int] = {}

    def attempt(pairs: list[Pair]) -> None:
        fresh = sorted(set(pairs) - set(tried))
        tried.update(zip(fresh, verify(fresh), strict=True))

    in_sequence = [(one, one + step) for step in (1, 2) for one in range(count - step)]
    attempt(in_sequence + [pair for pairs in ranked for pair in pairs[:best]])
    for _ in range(_RESCUES):
        firm = [pair for pair, matches in tried.items() if matches >= _FIRM]
        label, ties = components(count, firm), np.bincount(np.array(firm, int).ravel(), minlength=count)
        wanted = []
        for one, pairs in enumerate(ranked):
            wanted += [pair for pair in pairs if pair not in tried][: 3 * (ties[one] < _WELL_TIED)]
            apart = (_pair(one, other) for other in np.argsort(-similarity[one]) if label[other] != label[one])
            is_main = label[one] == np.bincount(label).argmax()
            wanted += [] if is_main else [pair for pair in apart if pair not in tried][:2]
        attempt(wanted)
