"""Renders views of a scene, keeping what the next view can reuse."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import torch

from ..scene.data import Progress, Quality, Scene, Tile, View
from .decoder import MARGIN
from .film import Exposure, Film
from .model import Model
from .stage import Stage
from .transport import Transport

TILE = 1024  # pixels on a side, at most


@dataclass(frozen=True)
class Budget:
    samples: int  # for each pixel; a power of two
    records: int  # along the walks; with 0 there are no tokens, and every path is traced to its end


BUDGETS: dict[Quality, Budget] = {
    "DRAFT": Budget(1, 2**15),
    "STANDARD": Budget(8, 2**16),
    "HIGH": Budget(32, 2**19),
}


def _spans(length: int) -> list[tuple[int, int]]:
    return list(pairwise(np.linspace(0, length, -(-length // TILE) + 1).astype(int).tolist()))


class Renderer:
    def __init__(self, model: Model) -> None:
        self.model, self.stage = model, Stage()
        self.transport: Transport | None = None

    @torch.inference_mode()
    def render(self, scene: Scene, view: View, budget: Budget | None = None) -> Iterator[Progress | Tile]:
        """The caller may stop at any yield, and render something else afterwards."""
        budget = budget or BUDGETS[view.quality]
        yield Progress(0.0, "Updating the scene")
        if self.stage.update(scene):
            self.transport = None
        yield Progress(0.05, "Solving light transport")
        transport = self.transport
        if not (transport and transport.budget == budget.records and transport.follow(view.camera)):
            transport = self.transport = Transport(self.stage, self.model, view.camera, budget.records, view.seed)
        yield Progress(0.15, "Sampling")

        exposure = Exposure(self.stage, transport.grid, transport.beacons, view)
        width, height = view.size
        tiles = list(product(_spans(height), _spans(width)))
        for index, ((bottom, top), (left, right)) in enumerate(tiles):
            x, y = max(left - MARGIN, 0), max(bottom - MARGIN, 0)
            size = min(right + MARGIN, width) - x, min(top + MARGIN, height) - y
            for result in exposure.batches(x, y, *size, budget.samples):
                if isinstance(result, float):
                    yield Progress(0.15 + 0.85 * (index + 0.9 * result) / len(tiles), "Sampling")
                else:
                    inner = slice(bottom - y, top - y), slice(left - x, right - x)
                    passes = {k: exposure.pixel_filter.finish(v) for k, v in self._develop(result, view).items()}
                    if "depth" in view.passes:
                        passes["depth"] = exposure.depth_m(x, y, *size)
                    yield Tile(
                        left, bottom, {name: image[inner].contiguous().cpu().numpy() for name, image in passes.items()}
                    )

    def _develop(self, channels: torch.Tensor, view: View) -> dict[str, torch.Tensor]:
        film, color = Film.split(channels), self.model.decoder(channels[None])[0] * view.exposure
        extras = {"normal": film.normal, "albedo": film.diffuse_albedo}
        return {"color": torch.cat([color, film.alpha.clamp(0, 1)], dim=2)} | {
            k: v for k, v in extras.items() if k in view.passes
        }
