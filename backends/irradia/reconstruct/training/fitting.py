"""Fits a Gaussian head to examples, and saves its weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from numpy.random import Generator
from torch import Tensor

from ...gi.model import save_tensors
from ...gi.training.fit import fit
from ..head import Head


def fit_head(
    head: Head, losses: Sequence[Callable[[Head, Generator], Tensor]], steps: int, rate: float, weights: Path
) -> None:
    """Each step takes one example's loss. The checkpoint lies beside the `weights`."""

    def loss(random: Generator) -> Tensor:
        return losses[random.integers(len(losses))](head, random)

    fit(head, loss, steps, rate, weights.with_suffix(".checkpoint"))
    save_tensors(weights, head.state_dict())
    print(f"To ship them, copy {weights} to assets/{weights.name}.")
