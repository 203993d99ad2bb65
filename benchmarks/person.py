"""python -m benchmarks.person FOLDER ... [--quality Q] [--solve]

Each FOLDER is from `benchmarks.person_scenes`. Scores the splats from the cameras between the input ones, and from
those themselves. The low-resolution row has the same geometry, and a splat for each pixel of frames of 518
pixels, as the backbone has them. With --solve the calibration is withheld.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from irradia.files import PERSON_WEIGHTS
from irradia.gi.arrays import DEVICE_NAME
from irradia.raster.projection import Gaussians
from irradia.reconstruct import Job
from irradia.reconstruct.head import Head, gaussians_of
from irradia.reconstruct.person import splatting
from irradia.reconstruct.person.body import Body
from irradia.reconstruct.person.effort import EFFORTS
from irradia.reconstruct.person.matte import Cut
from irradia.reconstruct.person.moments import BUDGET
from irradia.reconstruct.person.sequence import Sequencer
from irradia.reconstruct.person.take import Take
from irradia.reconstruct.pinhole import Pinhole
from irradia.reconstruct.proof import rotation_errors
from irradia.reconstruct.scores import shot

from .person_rig import SCORED, cameras

_BACKBONE = 518


def _coarse(cut: Cut) -> Cut:
    return cut.reduced(max(cut.whole.size) / _BACKBONE)


def _blurred(cut: Cut) -> Cut:
    return replace(cut, picture=cv2.resize(_coarse(cut).picture, cut.pinhole.size))


def _aligned(true: list[Pinhole], take: Take) -> list[Pinhole]:
    """In the take's world, by the similarity that fits the input cameras' positions best."""
    right, own = (np.array([each.position for each in lenses]) for lenses in (true[::2], take.pinholes))
    turn = Rotation.align_vectors(own - own.mean(0), right - right.mean(0))[0].as_matrix()
    matrix = np.eye(4)
    matrix[:3, :3] = turn * np.sqrt(own.var(0).sum() / right.var(0).sum())
    matrix[:3, 3] = own.mean(0) - matrix[:3, :3] @ right.mean(0)
    return [each.moved(matrix) for each in true]


def scored(gaussians: Gaussians, pinhole: Pinhole, file: Path) -> list[float]:
    """IoU; and PSNR over black: of the union of the masks, and of the whole frame."""
    truth = np.asarray(Image.open(file), np.float32) / 255
    color, alpha = (each.cpu().numpy() for each in shot(gaussians, pinhole, 3))
    errors = ((color.transpose(1, 2, 0).clip(0, 1) - truth[..., :3] * truth[..., 3:]) ** 2).mean(2)
    both, either = (alpha > 0.5) & (truth[..., 3] > 0.5), (alpha > 0.5) | (truth[..., 3] > 0.5)
    return [both.sum() / either.sum(), *(-10 * np.log10([errors[either].mean(), errors.mean()]))]


@torch.no_grad()
def measure(folder: Path, quality: str, solve: bool, scratch: Path) -> None:
    inputs = [folder / "input"] + [folder / "transforms.json"] * (not solve)
    take, head = Sequencer(Job(inputs, scratch / "out", quality, mode="person")).take, Head.load(PERSON_WEIGHTS)
    take.run(scratch)
    true, rows, seconds, (_, step, reaches, steps) = _aligned(cameras(), take), defaultdict(list), [], EFFORTS[quality]
    for number in SCORED:
        started, moment = time.perf_counter(), take.time_of(np.array([number]))
        seen = take.cuts(moment[0], next(take.frames(moment)))
        assert seen
        shape = Body(cuts := list(filter(None, seen[1])), seen[0], step).fit(reaches)
        made = {"Irradia": splatting.gaussians(cuts, shape, head, BUDGET, steps)}
        seconds.append(time.perf_counter() - started)
        made["low-resolution attributes"] = splatting.gaussians(list(map(_coarse, cuts)), shape, head, BUDGET, steps)
        made["low-resolution colour alone"] = splatting.gaussians(list(map(_blurred, cuts)), shape, head, BUDGET, steps)
        made["no head"] = splatting.gaussians(cuts, shape, gaussians_of, BUDGET, steps)
        made["no stereo"] = splatting.gaussians(cuts, Body(cuts, seen[0], step).fit(()), head, BUDGET, steps)
        for name, gaussians in made.items():
            assert gaussians
            for index, pinhole in enumerate(true):
                rows[name, index % 2].append(scored(gaussians, pinhole, folder / f"truth/{number:04}-{index}.png"))
    errors = rotation_errors(take.pinholes, true[::2])
    print(
        f"\n{folder.name}, {quality}, {DEVICE_NAME}: {np.median(seconds):.1f} s a frame,",
        f"rotations within {errors.max():.2f}°",
    )
    print("| | Between: IoU | PSNR, union | PSNR, frame | Input: IoU | PSNR, union | PSNR, frame |")
    for name in made:
        print(
            f"| {name} |", *("{:.3f} | {:.2f} | {:.2f} |".format(*np.mean(rows[name, side], axis=0)) for side in (1, 0))
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--quality", choices=list(EFFORTS), default="draft")
    parser.add_argument("--solve", action="store_true")
    options = parser.parse_args()
    for each in options.folders:
        with tempfile.TemporaryDirectory() as temporary:
            measure(each, options.quality, options.solve, Path(temporary))
