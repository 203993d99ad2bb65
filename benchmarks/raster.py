"""Times a forward and a backward pass of the rasteriser, from the splats' tensors to their gradients.

    python -m benchmarks.raster [FILE ...] [--peer LIBRARY]

Each splat FILE is measured beside made-up scenes. LIBRARY is another rasteriser, which registers
`torch.ops.peer.render(positions, scales, rotations, opacities, sh, view, focal, width, height)`, with
a [4, 4] view matrix that looks along +Z with Y down, and returns the [H, W, 3] picture over black.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import torch

from benchmarks.splat_scene import captured_room
from irradia import formats
from irradia.gi.arrays import DEVICE_NAME
from irradia.raster.projection import Gaussians
from irradia.raster.render import render
from irradia.scene.data import Camera
from irradia.splats.data import Splats


def seconds(draw: Callable[[], torch.Tensor], gaussians: Gaussians) -> tuple[float, torch.Tensor]:
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 2 and len(times) < 15):
        started, picture = time.perf_counter(), draw()
        gradients = torch.autograd.grad(picture.square().mean(), list(vars(gaussians).values()))
        gradients[0].sum().item()
        times.append(time.perf_counter() - started)
    return median(times[1:]), picture.detach().cpu()


def measure(name: str, splats: Splats, size: tuple[int, int], has_peer: bool) -> None:
    centre = np.median(splats.positions, axis=0)
    view, focal = np.eye(4), 0.9 * size[0]
    view[:3, 3] = (0, 0, 2.2 * np.percentile(np.linalg.norm(splats.positions - centre, axis=1), 80)) - centre
    x, y = size[0] / focal / 2, size[1] / focal / 2
    camera, gaussians = Camera(np.linalg.inv(view) @ np.diag([1, -1, -1, 1]), (-x, x, -y, y)), Gaussians.of(splats)
    tensors = [tensor.requires_grad_() for tensor in vars(gaussians).values()]
    ours, picture = seconds(lambda: render(gaussians, camera, size).color, gaussians)
    line = f"{name}, {len(splats):,} splats, {size[0]} x {size[1]}: {1000 * ours:.0f} ms"
    if has_peer:
        theirs, other = seconds(
            lambda: torch.ops.peer.render(*tensors, torch.tensor(view).float(), focal, *size), gaussians
        )
        agreement = -10 * (picture.flip(0) - other).square().mean().log10()
        line += f" | peer {1000 * theirs:.0f} ms | {theirs / ours:.1f}x | pictures agree to {agreement:.0f} dB"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--peer", type=Path)
    options = parser.parse_args()
    if options.peer:
        torch.ops.load_library(options.peer)
    print(DEVICE_NAME)
    for size in ((256, 192), (1024, 768)):
        for path in options.files:
            measure(path.name, formats.read(path)[0], size, bool(options.peer))
        for count in (30_000, 300_000):
            measure("made up", captured_room(count), size, bool(options.peer))


if __name__ == "__main__":
    main()
