"""python -m irradia.reconstruct.training.person FOLDER

Films generated figures, runs the real geometry on them, and trains the head further as HiReFF does: against cameras
between the input ones. All work is kept in FOLDER, so running it again does only what is missing.
"""

from __future__ import annotations

import argparse
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from ...files import HEAD_WEIGHTS
from ...gi.arrays import DEVICE
from ...gi.model import save_tensors
from ...raster.projection import Gaussians
from ..head import Evidence, Head, gaussians_of
from ..person.body import Body
from ..person.effort import EFFORTS
from ..person.moments import BUDGET
from ..person.splatting import Survivors
from ..pinhole import Pinhole
from ..scores import block_ssim, shot
from .figures import Figure
from .fitting import fit_head

_CAMERAS, _FOCAL = 4, 2250  # of the input; and in pixels
_REDUCTIONS = 1, 1, 2, 1, 4, 1.4  # of the input, by turns. A small picture's splats are also looked at closely
_JOINT_M = 0.018  # how far BlazePose is off
_CROP, _BATCH = 224, 1024  # pixels on a side; and splats, by whose multiples kernels can be replayed
_ROWS = [each.name for each in fields(Evidence)][2:]


def _packed(pinhole: Pinhole) -> Tensor:
    return torch.tensor([*pinhole.camera_from_world.ravel(), *pinhole.focal, *pinhole.centre, *pinhole.size])


def _unpacked(packed: Tensor) -> Pinhole:
    pose, focal, centre, size = np.split(packed.cpu().numpy(), [12, 14, 16])
    return Pinhole(pose.reshape(3, 4), focal, centre, (int(size[0]), int(size[1])))


@torch.no_grad()
def make_example(seed: int, path: Path) -> None:
    random, effort = np.random.default_rng(seed), EFFORTS["draft"]
    figure, reduction = Figure(random), _REDUCTIONS[seed % len(_REDUCTIONS)]
    turns = (np.arange(2 * _CAMERAS) + random.uniform(-0.25, 0.25, 2 * _CAMERAS)) * np.pi / _CAMERAS
    cameras = [figure.camera(turn, _FOCAL) for turn in turns]
    pictures = list(map(figure.picture, cameras))
    cuts = [cut.reduced(reduction) for cut in map(figure.cut, cameras[::2], pictures[::2])]
    shape = Body(cuts, random.normal(figure.joints, _JOINT_M), effort.voxel_m).fit(effort.reaches_m)
    survivors = Survivors.of(cuts, shape, BUDGET if seed % 7 else BUDGET // 4)
    assert survivors
    tensors = {f"unseen.{name}": value for name, value in vars(survivors.unseen).items()}
    for index, (pinhole, picture) in enumerate(zip(cameras, pictures, strict=True)):
        tensors |= {
            f"camera.{index}": _packed(pinhole),
            f"truth.{index}": torch.from_numpy(255 * picture).round().byte(),
        }
    for index, evidence in enumerate(survivors.evidence):
        own = vars(evidence) | {"pinhole": _packed(evidence.pinhole), "patch": evidence.patch.half()}
        tensors |= {f"{index}.{name}": value for name, value in own.items()}
    save_tensors(path, tensors)


class Example:
    def __init__(self, path: Path) -> None:
        stored = load_file(path, str(DEVICE))
        self._targets = [(_unpacked(stored[f"camera.{i}"]), stored[f"truth.{i}"]) for i in range(2 * _CAMERAS)]
        self._unseen = Gaussians(*(stored[f"unseen.{each.name}"] for each in fields(Gaussians)))
        self._evidence = [
            Evidence(_unpacked(stored[f"{i}.pinhole"]), *(stored[f"{i}.{name}"] for name in ("context", *_ROWS)))
            for i in range(_CAMERAS)
        ]
        self._places = [gaussians_of(each).positions for each in self._evidence]

    def loss(self, head: Head, random: np.random.Generator) -> Tensor:
        """Of one crop, from an input camera a third of the time."""
        whole, picture = self._targets[2 * random.integers(_CAMERAS) + (random.random() > 1 / 3)]
        shown = picture[::4, ::4, 3].nonzero()
        corner = (4 * shown[random.integers(len(shown))].flip(0).cpu().numpy() - _CROP // 2).clip(0)
        truth = picture[corner[1] :, corner[0] :][:_CROP, :_CROP].permute(2, 0, 1) / 255
        crop = Pinhole(whole.camera_from_world, whole.focal, whole.centre - corner, (truth.shape[2], truth.shape[1]))

        def within(places: Tensor) -> Tensor:
            pixels = places.new_tensor(crop.project(places.cpu().numpy())[0])
            reaches = (pixels - _CROP / 2).abs().amax(1)
            count = -(-int((reaches < _CROP / 2 + 10).sum()) // _BATCH) * _BATCH
            return reaches.topk(min(count, len(places)), largest=False, sorted=False).indices

        chosen = within(self._unseen.positions)
        parts = [Gaussians(*(each[chosen] for each in vars(self._unseen).values()))]
        for evidence, places in zip(self._evidence, self._places, strict=True):
            if len(chosen := within(places)):
                parts.append(
                    head(replace(evidence, **{name: getattr(evidence, name)[chosen].float() for name in _ROWS}))
                )
        color, alpha = shot(Gaussians.joined(parts), crop, 3)
        # Over a new colour each time, only the right alpha gives the right picture.
        background = color.new_tensor(random.random((3, 1, 1)))
        color, truth = color + background * (1 - alpha), truth[:3] + background * (1 - truth[3])
        # Squared error would hedge between cameras that disagree, and so leave ghosts.
        return (color - truth).abs().mean() + 0.1 * (1 - block_ssim(color, truth).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--figures", type=int, default=30)
    parser.add_argument("--steps", type=int, default=2000)
    arguments = parser.parse_args()
    files = [arguments.folder / f"figure-{seed:03}.safetensors" for seed in range(arguments.figures)]
    for seed, file in enumerate(files):
        if not file.exists():
            make_example(seed, file)
            print(f"figure {seed + 1} of {len(files)}", flush=True)
    examples, head = list(map(Example, files)), Head.load(HEAD_WEIGHTS).requires_grad_()
    fit_head(head, [each.loss for each in examples], arguments.steps, 1.5e-3, arguments.folder / "person.safetensors")


if __name__ == "__main__":
    main()
