"""Splats from a checkpoint's own Gaussian head, in place of Irradia's. It reads tokens, so the network runs again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..errors import IrradiaError
from ..splats.data import Splats
from ..splats.pruning import most_visible
from ..splats.transform import transform
from .adaptivesplat import cut_off
from .chunks import Chunks, Shot, aligning
from .feed_forward import Candidates
from .vggt import anysplat
from .vggt.framing import Framing
from .views import resize, size_of, unproject


def chunk_splats(chunks: Chunks, indices: Sequence[int], keeps: Sequence[Tensor]) -> tuple[Splats, Shot]:
    """Of the pixels that each photo `keeps` [H, W], in the chunk's own axes; and the first photo as it was seen."""
    head, (reading, shots) = chunks.network.gaussian_param_head, chunks.read(indices)
    assert head and isinstance(chunks.framing, Framing)
    masks = torch.zeros_like(reading.pictures[:, 0], dtype=torch.bool)
    for mask, index, keep in zip(masks, indices, keeps, strict=True):
        mask[chunks.framing.window(chunks.photos[index])] = keep
    rows = torch.cat(
        [head(tapped, pictures, masks[part]).movedim(1, 3)[masks[part]] for part, tapped, pictures in reading.batches()]
    )
    positions = torch.cat(
        [unproject(1 / shot.depth[0], shot.lens)[keep] for shot, keep in zip(shots, keeps, strict=True)]
    )
    if len(rows) and not chunks.network.shape.takes_mask:
        positions, rows = anysplat.merged(positions, rows)
    return anysplat.gaussians(positions, rows).splats(), shots[0]


def splats(chunks: Chunks, candidates: Candidates, budget: int, report: Callable[[float], None]) -> Splats:
    """`chunks` has the photos of the candidates' views. AdaptiveSplat's head gets a mask of the budget's survivors."""
    if not (chunks.network.gaussian_param_head and isinstance(framing := chunks.framing, Framing)):
        raise IrradiaError("This model has no Gaussian head of its own. Use Irradia's, or enable AnySplat.")
    everyone, found = range(len(chunks.photos)), list[Splats]()

    def ranks(index: int) -> Tensor:
        rows, columns = framing.window(chunks.photos[index])
        return candidates.ranks(
            index, candidates.views[index].picture((columns.stop - columns.start, rows.stop - rows.start))
        )

    limit = cut_off(map(ranks, everyone), budget) if chunks.network.shape.takes_mask else np.inf

    def work(indices: list[int]) -> None:
        keeps = [(ranks(index) < limit) & (index != chunks.anchor or not found) for index in indices]
        part, own = chunk_splats(chunks, indices, keeps)
        depth = 1 / resize(candidates.surface(chunks.anchor).nearness[None], size_of(own.depth))
        transform(part, aligning(own, Shot(candidates.views[chunks.anchor].pinhole, torch.cat([depth, own.depth[1:]]))))
        whole = Splats.joined([*found, part])
        found[:] = [whole[most_visible(whole, budget)]]

    for done in chunks.each(work, everyone, {index: view.pinhole for index, view in enumerate(candidates.views)}):
        report(done)
    return found[0]
