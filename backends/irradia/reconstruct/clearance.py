"""Keeps large splats off the cameras' path. Seen from within, one would veil the whole picture."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..gi.arrays import DEVICE
from ..raster.projection import Gaussians
from .clustering import nearest
from .views import View, one_of_each

_SHARE = 0.1  # a splat's largest standard deviation, over its distance from the path


class Clearance:
    def __init__(self, views: Sequence[View]) -> None:
        eyes = np.array([view.lens.position for view in one_of_each(views)])
        others = eyes[KDTree(eyes).query(eyes, range(1, min(len(eyes), 4) + 1))[1]]
        self._path = torch.tensor((0.6 * eyes[:, None] + 0.4 * others).reshape(-1, 3), device=DEVICE).float()

    def largest(self, positions: Tensor) -> Tensor:
        """[N, 1]: the scale that a splat may have there."""
        middle, positions = self._path.mean(0), positions.detach()
        closest = self._path[nearest(positions - middle, self._path - middle)]
        return _SHARE * (positions - closest).norm(dim=1, keepdim=True)

    def shrunk(self, gaussians: Gaussians) -> Gaussians:
        return replace(gaussians, scales=gaussians.scales.minimum(self.largest(gaussians.positions)))
