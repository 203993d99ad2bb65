"""Runs a network over any number of photos, a chunk at a time, and joins the chunks through a photo that all share.

The paper aligns chunks rigidly and leaves their scales to luck. Here each one's scale comes from the anchor's depth.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from .. import cluster
from ..errors import IrradiaError, is_out_of_memory
from ..gi.arrays import DEVICE, ON_GPU, free_memory
from ..scene.data import Array
from ..tasks import in_parallel
from . import partition
from .photos import Photo
from .sphere import Lens
from .vggt import checkpoints
from .vggt.architecture import PATCH
from .vggt.framing import Band, Framing
from .vggt.network import Network, Reading

_COPIES = 26  # of a frame's tokens, in single precision, that the aggregator holds at its peak


@dataclass
class Shot:
    """One photo, as a chunk saw it."""

    lens: Lens
    depth: Tensor  # [2, H, W] over the photo: depth, and the network's confidence


def aligning(own: Shot, settled: Shot) -> Array:
    """[4, 4]: the similarity that takes a chunk's world to the one in which its anchor is `settled`."""
    weight = own.depth[1].minimum(settled.depth[1]).flatten()
    ratios, order = (settled.depth[0] / own.depth[0]).flatten().sort()
    scale = float(ratios[(weight[order].cumsum(0) < weight.sum() / 2).sum()])  # the weighted median
    return (
        settled.lens.world_from_camera @ np.diag([scale, scale, scale, 1]) @ np.linalg.inv(own.lens.world_from_camera)
    )


def moved(shot: Shot, matrix: Array) -> Shot:
    scale = shot.depth.new_tensor([np.linalg.norm(matrix[:3, 0]), 1])
    return Shot(shot.lens.moved(matrix), shot.depth * scale[:, None, None])


_Pictured = tuple[list[Photo], Tensor]


def _inferred(
    network: Network, framing: Framing | Band, photos: list[Photo], pictures: Tensor
) -> tuple[Reading, list[Shot]]:
    reading = network.read(pictures.to(DEVICE) / 255)
    poses, depths = network.poses(reading).double().cpu().numpy(), network.depths(reading)
    if not (np.isfinite(poses).all() and depths.isfinite().all() and poses[:, 3:7].any(axis=1).all()):
        raise IrradiaError("The network gave values that are not finite. Use the built-in geometry.")
    return reading, [Shot(*framing.unframed(*each)) for each in zip(photos, poses, depths, strict=True)]


def _on_a_node(checkpoint: list[Path], framing: Framing | Band) -> Callable[[_Pictured], list[Shot]]:
    network = checkpoints.load(checkpoint)
    assert isinstance(network, Network)
    infer = torch.inference_mode()(partial(_inferred, network.for_inference(DEVICE), framing))
    return lambda pictured: [Shot(shot.lens, shot.depth.cpu()) for shot in infer(*pictured)[1]]


class Chunks:
    def __init__(self, network: Network, photos: Sequence[Photo], similarity: Array) -> None:
        self.network, self.photos, self._similarity = network, photos, similarity
        self.framing = Band(network.shape.side) if photos[0].band else Framing(photos, network.shape.side)
        self.anchor = int(similarity.sum(axis=1).argmax())  # the one that most others resemble
        free = torch.cuda.mem_get_info()[0] if ON_GPU else psutil.virtual_memory().available
        each = _COPIES * 4 * network.shape.width * np.prod(self.framing.size) / PATCH**2
        self.most = int(np.clip(0.7 * free / each, 2, network.shape.most_views))

    def _pictured(self, indices: Sequence[int]) -> _Pictured:
        photos = [self.photos[index] for index in indices]
        return photos, torch.stack(list(in_parallel(self.framing.picture, photos)))

    def read(self, indices: Sequence[int]) -> tuple[Reading, list[Shot]]:
        """In axes and at a scale of its own."""
        return _inferred(self.network, self.framing, *self._pictured(indices))

    def on_cluster(self, address: str, checkpoint: list[str], plan: list[list[int]]) -> Iterator[list[Shot]]:
        """As `read`, for each of the plan's chunks."""
        prepare = partial(_on_a_node, cluster.carried(checkpoint), self.framing)
        for shots in cluster.spread(address, prepare, map(self._pictured, plan)):
            yield [Shot(shot.lens, shot.depth.to(DEVICE)) for shot in shots]

    def plan(self, wanted: list[int], placed: dict[int, Lens]) -> list[list[int]]:
        """By looks alone at first, and by places too once some photos have them."""
        own = self._similarity[np.ix_(wanted, wanted)]
        to_placed, positions = (
            self._similarity[np.ix_(wanted, list(placed))],
            [each.position for each in placed.values()],
        )
        worth = (
            partition.by_looks_and_places(own, to_placed, np.array(positions)) if placed else partition.by_looks(own)
        )
        return [[wanted[row] for row in rows] for rows in partition.split(worth, self.most - 1)]

    def each(
        self, work: Callable[[list[int]], None], wanted: Sequence[int], placed: dict[int, Lens]
    ) -> Iterator[float]:
        """Hands `work` each chunk, with the anchor first. It may add to `placed`. Yields the share that is done."""
        left, plan = [index for index in wanted if index != self.anchor], list[list[int]]()
        while left:
            chunk, was_blind = (plan := plan or self.plan(left, placed)).pop(0), not placed
            try:
                with torch.inference_mode():
                    work([self.anchor, *chunk])
            except (RuntimeError, MemoryError) as error:
                if len(chunk) == 1 or not is_out_of_memory(error):
                    raise
                self.most, plan, chunk = max((len(chunk) + 1) // 2, 2), [], []
            if not chunk:
                free_memory()  # only now is the error gone, which held the tensors
            left, plan = sorted(set(left) - set(chunk)), [] if was_blind and placed else plan
            yield 1 - len(left) / len(wanted)
