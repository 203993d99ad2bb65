"""python -m benchmarks.budget CAPTURES WORK [NAME ...]

Held-out PSNR of the feed-forward stage as splats are removed, with each of its parts taken away in turn.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from irradia.files import HEAD_WEIGHTS
from irradia.raster.projection import Gaussians
from irradia.reconstruct.feed_forward import Candidates
from irradia.reconstruct.head import Evidence, Head, gaussians_of
from irradia.reconstruct.scores import score
from irradia.reconstruct.views import resize, size_of

from .reconstruct import stages

_KEPT = (0.2, 0.05)


class WithoutSideBranch(Candidates):
    """The head sees the photo only at the depth map's size."""

    def picture(self, index: int) -> Tensor:
        view = self.views[index]
        return resize(view.picture(size_of(self.surface(index).nearness)), view.pinhole.size)


class AtRandom(Candidates):
    def ranks(self, index: int, picture: Tensor) -> Tensor:
        ranks = super().ranks(index, picture)
        noise = torch.rand(ranks.shape, generator=torch.Generator().manual_seed(index)).to(ranks.device)
        return torch.where(ranks.isfinite(), noise, ranks)


@torch.no_grad()
def table(photos: Path, folder: Path) -> None:
    done, head = stages(photos, folder), Head.load(HEAD_WEIGHTS)
    candidates = Candidates(done.views, done.maps)
    count, behind = candidates.count(), candidates.backdrop(300)

    def made(kind: type[Candidates], predict: Callable[[Evidence], Gaussians]) -> Callable[[int], Gaussians]:
        return lambda budget: kind(done.views, done.maps).gaussians(predict, budget, lambda done: None)

    whole = Gaussians.joined([candidates.clearance.shrunk(head(each)) for each in candidates.evidence(count)])
    ranks = torch.cat([candidates.ranks(i, view.picture()).flatten() for i, view in enumerate(candidates.views)])
    ranks = ranks[ranks.isfinite()]

    def pruned(order: Tensor) -> Callable[[int], Gaussians]:
        def keep(budget: int) -> Gaussians:
            kept = order.topk(budget, largest=False, sorted=False).indices
            return Gaussians.joined(
                [behind, replace(whole, **{name: each[kept] for name, each in vars(whole).items()})]
            )

        return keep

    def psnr(gaussians: Gaussians) -> str:
        return f"{score(gaussians, done.truths(), done.views.distance)['psnr']:.2f}"

    print(f"{photos.name}: {psnr(Gaussians.joined([behind, whole]))} dB with all {count:,}; then keeping {_KEPT}")
    rows = {
        "Irradia": made(Candidates, head),
        "No side branch": made(WithoutSideBranch, head),
        "Cells filled by rule, with no network": made(Candidates, gaussians_of),
        "A random mask, with the head": made(AtRandom, head),
        "The same mask, without the head": pruned(ranks),
        "Random pruning": pruned(torch.rand_like(ranks)),
        "Opacity pruning": pruned(-whole.opacities),
    }
    for name, make in rows.items():
        print(f"| {name} |", " | ".join(psnr(make(int(share * count))) for share in _KEPT), "|", flush=True)


if __name__ == "__main__":
    for name in sys.argv[3:] or ["banana", "flowerpot", "lund"]:
        table(Path(sys.argv[1], name), Path(sys.argv[2], name))
