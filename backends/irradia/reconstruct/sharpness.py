"""Finds the photos that are clearly softer than those around them."""

from __future__ import annotations

import numpy as np
import pywt

from ..scene.data import Array
from .neighbours import neighbours
from .photos import fitted
from .views import View, Views

_SIDE = 512
_SOFT = 0.6  # of the neighbours' sharpness


def sharpness(view: View) -> Array:
    """[2], across and down: fine contrast over coarser contrast."""
    grey = view.picture(fitted(view.pinhole.size, _SIDE))[1].cpu().numpy()
    _, coarse, _, fine = pywt.wavedec2(grey, "haar", level=3)
    return np.array([fine[axis].std() / (coarse[axis].std() + 1e-6) for axis in (0, 1)])


def blurred(views: Views) -> list[str]:
    """At most half of them."""
    own = np.array([sharpness(view) for view in views.views])
    usual = [np.percentile(own[[index, *each.others]], 65, axis=0) for index, each in enumerate(neighbours(views))]
    ratio = (own / (np.array(usual) + 1e-9)).min(axis=1)
    return sorted(views.views[i].name for i in np.argsort(ratio)[: (len(ratio) - 1) // 2] if ratio[i] < _SOFT)
