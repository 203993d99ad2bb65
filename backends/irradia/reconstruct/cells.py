"""What each survivor of a mask has to stand for: the candidates that are nearer to it than to any other."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor


def nearest_rows(mask: Tensor) -> Tensor:
    """[H, W]: for each pixel, the nearest of the mask's, counted in reading order."""
    holes = (~mask).cpu().numpy().astype(np.uint8)
    found = cv2.distanceTransformWithLabels(holes, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    return torch.from_numpy(found).to(mask.device).long() - 1


@dataclass
class Cells:
    """In pixels, for the survivors in reading order."""

    centre: Tensor  # [N, 2]
    covariance: Tensor  # [N, 3]: xx, xy, yy
    area: Tensor  # [N]
    color: Tensor  # [N, 3], the mean
    contrast: Tensor  # [N]: the standard deviation of its grey
    spacing: Tensor  # [H, W]: the logarithm of the side of each pixel's cell

    @staticmethod
    def of(survives: Tensor, is_candidate: Tensor, color: Tensor) -> Cells:
        """From [H, W] masks with at least one survivor, and [3, H, W]."""
        labels, own = nearest_rows(survives), survives.nonzero().flip(1)
        members = is_candidate.flatten().nonzero()[:, 0]
        label, width = labels.flatten()[members], survives.shape[1]
        x, y = (members % width - own[:, 0][label]).float(), (members // width - own[:, 1][label]).float()
        # An island with no survivor of its own must not stretch a distant one across the gap.
        weight = (x * x + y * y < 1.5 * label.bincount(minlength=len(own))[label] + 2).float()
        red, green, blue = color.flatten(1)[:, members]
        terms = x, y, x * x, x * y, y * y, red, green, blue, ((red + green + blue) / 3) ** 2
        area = label.bincount(weight, len(own))
        x, y, xx, xy, yy, red, green, blue, square = (label.bincount(term * weight, len(own)) / area for term in terms)
        covariance = torch.stack([xx - x * x + 1 / 12, xy - x * y, yy - y * y + 1 / 12], 1)
        contrast = (square - ((red + green + blue) / 3) ** 2).clamp(min=0).sqrt()
        centre, spacing = own + 0.5 + torch.stack([x, y], 1), (0.5 * area.log())[labels]
        return Cells(centre, covariance, area, torch.stack([red, green, blue], 1), contrast, spacing)
