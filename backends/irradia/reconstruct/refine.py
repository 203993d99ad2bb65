"""Refines splats against the photos. Their number never changes: idle ones move to where more are needed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, normalize, pad

from ..gi.arrays import DEVICE, ON_GPU
from ..raster.projection import Gaussians
from ..splats.harmonics import C0
from ..splats.transform import matrices
from .clearance import Clearance
from .filling import blur
from .maps import Maps
from .photos import fitted
from .scores import block_ssim, shot
from .views import View, Views, one_of_each, resize, size_of

BANDS = 9  # of the spherical harmonics: degree 2
# Positions move in units of each splat's own first size, so near and far ones settle alike.
_RATES = {"offsets": 0.12, "log_scales": 0.018, "rotations": 0.02, "logits": 0.045, "color": 0.011, "sheen": 0.007}
_DECAYS = {"sheen": 1.0}  # so that it stays only where the photos keep asking for it
_RANGE = 0.55  # of a splat's mean colour, around middle grey
_USUAL_STEPS = 700  # for which those rates hold
_LAST_RATE = 0.08  # as a share of the first
_SSIM_WEIGHT = 0.2
_RECYCLINGS, _RECYCLED = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6), 0.08  # when, as shares of the run; and of the splats, at most
_NEAR = 4  # a photo's exposure counts against so many around it. What they share is how the scene looks from there
_COARSE = 0.45, 0.78  # a first run has photos at a quarter of their size until the one, and at half until the other
_COARSE_SIDE = 250  # but none smaller than this
_SMALL = 0.004  # of the typical distance: no splat of this size veils a camera
_LOOSE = 2  # times the size that the clearance allows at first
_BLOCK = 8  # pixels on a side, over which a photo is judged to disagree


@torch.no_grad()
def adam_step(value: Tensor, mean: Tensor, square: Tensor, step: Tensor, rate: float, decay: float = 0) -> None:
    """Adam's own kernel, which uses the gradient up. Its optimiser class takes as long to import as twenty steps."""
    assert value.grad is not None
    step = step.float().to(DEVICE, non_blocking=True)
    parts = [value], [value.grad.nan_to_num_(0, 0, 0)], [mean], [square], list[Tensor](), [step]
    torch._fused_adamw_(
        *parts, lr=rate, beta1=0.85, beta2=0.99, weight_decay=decay, eps=1e-15, amsgrad=False, maximize=False
    )
    value.grad = None


class Refinement:
    """One run of `steps` steps, after `before` in earlier ones. `state` and `resume` carry it across processes."""

    def __init__(self, start: Gaussians, views: Views, maps: Maps, steps: int, before: int = 0) -> None:
        self._views, self._maps, self._distance = views.views, maps, views.distance
        self._steps, self._before = steps, before
        stations = views.stations
        eyes = torch.tensor(np.array([view.lens.position for view in one_of_each(self._views)]))
        near = torch.cdist(eyes, eyes).topk(min(_NEAR, len(eyes)), largest=False).indices.tolist()
        self._own = [own for own in stations for _ in own]  # a panorama's faces share one exposure
        self._near = [
            [i for each in row for i in stations[each]] for own, row in zip(stations, near, strict=True) for _ in own
        ]
        self._clearance = Clearance(self._views)
        # Reading a photo takes as long as a GPU's whole step.
        room = torch.cuda.mem_get_info()[0] // 4 // (16 * math.prod(self._views[0].pinhole.size)) if ON_GPU else 0
        self._photo = lru_cache(room)(View.picture)
        sh = pad(start.sh, (0, 0, 0, BANDS - start.sh.shape[1]))
        values = [torch.zeros_like(start.positions), start.scales.clamp(min=1e-12).log(), normalize(start.rotations)]
        values += [start.opacities.logit(0.02), sh[:, :1], sh[:, 1:]]
        self._free = {
            name: value.clone().contiguous().requires_grad_() for name, value in zip(_RATES, values, strict=True)
        }
        self._fixed = {"anchors": start.positions.clone(), "units": start.scales.median(1, keepdim=True).values}
        self._fixed |= {"gains": torch.zeros(len(self._views), 3, device=DEVICE), "step": torch.tensor(0)}
        self._means, self._squares = ({name: torch.zeros_like(each) for name, each in self._free.items()} for _ in "ab")

    def gaussians(self) -> Gaussians:
        offsets, log_scales, rotations, logits, color, sheen = self._free.values()
        positions = torch.addcmul(self._fixed["anchors"], offsets, self._fixed["units"])
        return Gaussians(positions, log_scales.exp(), rotations, logits.sigmoid(), torch.cat([color, sheen], 1))

    def state(self) -> dict[str, Tensor]:
        moments = {f"{name}/mean": each for name, each in self._means.items()}
        return self._free | self._fixed | moments | {f"{name}/square": each for name, each in self._squares.items()}

    def resume(self, state: dict[str, Tensor]) -> None:
        for name, value in self.state().items():
            value.detach().copy_(state[name])

    def _descend(self, pace: float) -> None:
        step = self._fixed["step"].add_(1)
        for name, value in self._free.items():
            adam_step(value, self._means[name], self._squares[name], step, _RATES[name] * pace, _DECAYS.get(name, 0))

    @torch.no_grad()
    def _judge(self, index: int, color: Tensor, alpha: Tensor, photo: Tensor) -> tuple[Tensor, Tensor]:
        """The photo's exposure [3, 1, 1], and how far to believe each of its blocks [h, w]."""
        shown, taken, covered = (avg_pool2d(each, _BLOCK, ceil_mode=True) for each in (color, photo[:3], alpha[None]))
        gains = self._fixed["gains"]
        error = blur((shown * gains[index].exp()[:, None, None] - taken).abs().mean(0), 1)
        # What stereo confirmed holds still, and what has no splats yet needs them.
        excused = torch.maximum(
            adaptive_avg_pool2d(self._maps.get("depth", index)[1:], size_of(error)[::-1])[0], 1 - covered[0]
        )
        trust = (1 / (1 + (error / (3 * error.median() + 0.06)) ** 4)).lerp(torch.ones_like(error), excused)
        weight = trust * (covered[0] > 0.9) * (taken.amax(0) < 0.98)
        ratio = ((taken * weight).sum((1, 2)) + 1) / ((shown * weight).sum((1, 2)) + 1)
        gains[index] = ratio.log().clamp(-1, 1)
        return (gains[self._own[index]].mean(0) - gains[self._near[index]].mean(0)).exp()[:, None, None], trust

    def _loss(self, index: int, background: Tensor, shrink: int) -> Tensor:
        view = self._views[index]
        size = fitted(view.pinhole.size, max(max(view.pinhole.size) // shrink, _COARSE_SIDE))
        photo, shrunk = self._photo(view, size), max(view.pinhole.size) / max(size)
        color, alpha = shot(self.gaussians(), view.pinhole.resized(size), self._distance, shrunk)
        exposure, trust = self._judge(index, color, alpha, photo)
        # Over a new colour each time, only the right alpha gives the right picture.
        picture = torch.addcmul(color * exposure, background, 1 - alpha)
        truth = torch.addcmul(photo[:3], background, 1 - photo[3])
        picture = torch.where((truth > 0.99) & (picture > 1), truth, picture)  # the photo's white may be any brighter
        likeness = block_ssim(picture, truth)
        loss = ((picture - truth).abs() * resize(trust[None], size)).mean()
        return loss + _SSIM_WEIGHT * ((1 - likeness) * resize(trust[None], size_of(likeness))).mean()

    @torch.no_grad()
    def _recycle(self) -> None:
        """Splits the splats that are pulled about the most, into the places of those that hardly show."""
        whole = self.gaussians()
        use, pull = (self._squares[name].flatten(1).sum(1).sqrt() for name in ("color", "offsets"))
        pull *= whole.scales.amax(1) / self._fixed["units"][:, 0]
        count = min(int((use < 0.2 * use.mean()).sum()), int(_RECYCLED * len(use)))
        idle = use.topk(count, largest=False).indices
        busy = pull.index_fill(0, idle, -1).topk(count).indices
        longest, axis = whole.scales[busy].max(1)
        frames = torch.from_numpy(matrices(normalize(whole.rotations[busy]).cpu().numpy())).to(DEVICE)
        apart = frames[torch.arange(count), :, axis] * longest[:, None] * 0.6
        self._free["log_scales"][busy, axis] -= math.log(1.4)
        self._free["logits"][busy] = (1 - (1 - whole.opacities[busy]) ** 0.75).logit(0.005)
        self._fixed["units"][busy] *= 0.85
        self._free["offsets"][busy] = 0
        for value in (self._fixed["units"], *self._free.values()):
            value[idle] = value[busy]
        for mean, square in zip(self._means.values(), self._squares.values(), strict=True):
            mean[busy] = mean[idle] = 0
            square[busy] = square[idle] = square[busy] / 3
        self._fixed["anchors"][busy] = whole.positions[busy] + apart
        self._fixed["anchors"][idle] = whole.positions[busy] - apart

    @torch.no_grad()
    def _restrain(self) -> None:
        whole = self.gaussians()
        self._free["color"].clamp_(-_RANGE / C0, _RANGE / C0)
        is_large = whole.scales.amax(1) > _SMALL * self._distance
        limit = self._clearance.largest(whole.positions[is_large]).mul(_LOOSE).log()
        self._free["log_scales"][is_large] = self._free["log_scales"][is_large].minimum(limit)

    def run(self) -> Iterator[float]:
        """Yields the share that is done, after each step."""
        count, recyclings = len(self._views), {int(share * self._steps) for share in _RECYCLINGS}
        # Splats that travel far fit the photos at the cost of other views, so a longer run takes smaller steps.
        # And a short run after a long one must not undo it.
        haste = min(max((_USUAL_STEPS * self._steps) ** 0.5 / (self._steps + self._before), 0.05), 2)
        while (step := int(self._fixed["step"])) < self._steps:
            if step in recyclings and step >= count:
                self._recycle()
            done = step / self._steps
            pace = min((step + 1) / 10, _LAST_RATE + (1 - _LAST_RATE) * (0.5 + 0.5 * math.cos(math.pi * done)))
            index = int(np.random.default_rng([self._before, step // count]).permutation(count)[step % count])
            background = torch.from_numpy(np.random.default_rng(step).random((3, 1, 1), np.float32))
            background = background.to(DEVICE, non_blocking=True)
            self._loss(index, background, 1 if self._before else 2 ** sum(done < share for share in _COARSE)).backward()
            self._descend(pace * haste)
            if step % 10 == 9:
                self._restrain()
            yield (step + 1) / self._steps
