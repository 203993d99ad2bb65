"""Makes the splats of one moment of a take, here or on another machine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from ...files import PERSON_WEIGHTS
from ...gi.arrays import DEVICE
from ...scene.data import Array
from ...splats.data import Splats
from ...splats.transform import transform
from .. import scores
from ..head import Head
from ..job import Job
from . import splatting
from .body import Body
from .predictor import Predictor
from .take import Take

BUDGET = 200_000
Moment = tuple[float, Sequence[Array]]  # a time, and each camera's picture
Made = tuple[Splats, dict[str, float]] | None  # with scores if videos are held out; None if nobody is there


class Moments:
    def __init__(self, job: Job, take: Take, predictor: Predictor | None, held_out: list[str]) -> None:
        self._job, self._take, self._predictor, self._held_out = job, take, predictor, held_out
        self._head = Head.load(PERSON_WEIGHTS)

    @staticmethod
    def on_a_node(job: Job, take: Take, checkpoint: list[Path], held_out: list[str]) -> Callable[[Moment | None], Made]:
        return Moments(job, take, Predictor.of(checkpoint, job.longest) if checkpoint else None, held_out).made

    @torch.no_grad()
    def made(self, moment: Moment | None) -> Made:
        """In the outputs' world."""
        if not (moment and (found := self._predicted(moment[1]) if self._predictor else self._measured(*moment))):
            return None
        transform(splats := found[0].without_invalid(), self._take.model_from_take)
        return Splats.of_points(splats.positions, splats.colors) if self._job.points else splats, found[1]

    def _predicted(self, frames: Sequence[Array]) -> Made:
        assert self._predictor
        found = self._predictor.splats(self._take.cameras, frames, self._job.budget)
        return (found, {}) if len(found) else None

    def _measured(self, time: float, frames: Sequence[Array]) -> Made:
        take, budget = self._take, self._job.budget or BUDGET
        if not (seen := take.cuts(time, frames)):
            return None
        cuts = {name: cut for name, cut in zip(take.names, seen[1], strict=True) if cut}
        unused = [cuts.pop(name) for name in self._held_out if name in cuts]
        if len(used := list(cuts.values())) < 2:
            return None
        shape = Body(used, seen[0], take.effort.voxel_m).fit(take.effort.reaches_m)
        if not (made := splatting.gaussians(used, shape, self._head, budget, take.effort.steps)):
            return None
        truths = (
            torch.from_numpy(cut.picture * cut.mask[..., None]).to(DEVICE).permute(2, 0, 1) / 255 for cut in unused
        )
        pairs = list(zip((scores.shot(made, cut.pinhole, 3)[0].clamp(0, 1) for cut in unused), truths, strict=True))
        return made.splats(), scores.compared(pairs) if pairs else {}
