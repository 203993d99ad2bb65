"""python -m irradia.reconstruct.training FOLDER

Photographs generated scenes, runs the real stereo on them, and trains the head to draw their other views at random
budgets. All work is kept in FOLDER, so running it again does only what is missing.
"""

from __future__ import annotations

import argparse
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...files import WEIGHTS
from ...gi.model import Model
from ...gi.renderer import Renderer
from ...raster.projection import Gaussians
from ..feed_forward import Candidates
from ..head import Head
from ..maps import Maps
from ..neighbours import neighbours
from ..scores import block_ssim, shot
from ..stereo import Stereo
from ..views import View, Views
from .captures import photograph
from .fitting import fit_head

_VIEWS, _LONGEST = 12, 256
_SHARES = 0.015, 0.8  # of the candidates
_TARGETS = 2


def _split(views: Views) -> tuple[Views, list[View]]:
    """The inputs, and the views that they must predict."""
    targets = views.views[1::3]
    return views.without([view.name for view in targets]), targets


def make_example(renderer: Renderer, seed: int, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if views := photograph(renderer, seed, _VIEWS, _LONGEST, folder):
        inputs, maps = _split(views)[0], Maps(folder)
        Stereo(inputs, around := neighbours(inputs), maps, _LONGEST // (1 + (seed % 3 > 0))).run(lambda done: None)
        Candidates.prepare(inputs, around, maps, lambda done: None)
        views.save(folder)
    (folder / "done").touch()


@dataclass
class Example:
    folder: Path

    def __post_init__(self) -> None:
        self._inputs, self._targets = _split(Views.load(self.folder))
        candidates = Candidates(self._inputs, Maps(self.folder))
        self._count, self._backdrop = candidates.count(), candidates.backdrop(100)

    def loss(self, head: Head, random: np.random.Generator) -> Tensor:
        candidates = Candidates(self._inputs, Maps(self.folder))
        budget = max(int(self._count * np.exp(random.uniform(*np.log(_SHARES)))), 100)
        gaussians = candidates.clearance.shrunk(Gaussians.joined([head(each) for each in candidates.evidence(budget)]))
        gaussians = Gaussians.joined([self._backdrop, gaussians])
        terms = []
        for index in random.permutation(len(self._targets))[:_TARGETS]:
            view = self._targets[index]
            picture, truth = shot(gaussians, view.pinhole, self._inputs.distance)[0], view.picture()[:3]
            error = picture - truth
            terms.append(
                error.abs().mean() + 0.5 * error.square().mean().sqrt() + 0.15 * (1 - block_ssim(picture, truth).mean())
            )
        return torch.stack(terms).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=int, default=70)
    parser.add_argument("--steps", type=int, default=2400)
    arguments = parser.parse_args()
    folders, renderer = [arguments.folder / "examples" / f"{seed:05}" for seed in range(arguments.scenes)], None
    for seed, folder in enumerate(folders):
        if not (folder / "done").exists():
            make_example(renderer := renderer or Renderer(Model.load(WEIGHTS)), seed, folder)
            print(f"scene {seed + 1} of {len(folders)}", flush=True)
    examples = [Example(folder) for folder in folders if (folder / "views.json").exists()]
    torch.manual_seed(0)
    head = Head()
    fit_head(head, [each.loss for each in examples], arguments.steps, 3e-3, arguments.folder / "head.safetensors")


if __name__ == "__main__":
    main()
