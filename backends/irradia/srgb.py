"""sRGB's transfer curve."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .scene.data import Array


def to_linear(encoded: Any, where: Callable[..., Any] = np.where) -> Any:
    """For a tensor, pass `torch.where`."""
    return where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)


def from_linear(linear: Array) -> Array:
    return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, linear * 12.92)
