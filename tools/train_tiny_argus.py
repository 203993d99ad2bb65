"""python tools/train_tiny_argus.py FOLDER

Trains tests/tiny_argus.safetensors: Argus's architecture, tiny, with Argus's losses. It knows only generated rooms,
and serves only to test those losses and the route from a checkpoint to splats. It resumes from FOLDER.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from irradia.gi.arrays import DEVICE
from irradia.gi.training.fit import fit
from irradia.reconstruct.pinhole import pixel_centres
from irradia.reconstruct.rooms import Room
from irradia.reconstruct.sphere import Sphere
from irradia.reconstruct.training.argus import WEIGHTS, Truth, losses
from irradia.reconstruct.vggt import checkpoints
from irradia.reconstruct.vggt.architecture import Architecture
from irradia.reconstruct.vggt.argus import Argus
from irradia.reconstruct.vggt.framing import Band

TINY = Architecture(84, 8, 4, 48, 3, 1, 1, (0, 1, 2, 3), 1, 16, (16, 16, 16, 16), reference_depth=1)
ROOMS, VIEWS, STEPS, MOST_DEGREES = 600, 6, 1200, 45
_FRAMES, _BAND = 12, Band(TINY.side)


def example(seed: int) -> tuple[Tensor, Tensor, np.ndarray, np.ndarray]:
    """Pictures [V, 3, H, W], depths [V, 1, H, W], world_from_camera [V, 4, 4] and overlaps [V, V]."""
    spheres = (room := Room(seed, 2 + seed // 50)).cameras(VIEWS, TINY.side, MOST_DEGREES)
    pictures = np.array([np.asarray(room.photo(each))[_BAND.rows] for each in spheres]).transpose(0, 3, 1, 2) / 255
    depths, overlaps = np.array([room.trace(each)[1] for each in spheres]), np.zeros((VIEWS, VIEWS))
    for one, other in np.ndindex(VIEWS, VIEWS):
        points = spheres[one].position + spheres[one].rays(pixel_centres(spheres[one].size)) * depths[one, ..., None]
        pixels, far = spheres[other].project(points)
        is_seen = abs(depths[other, *pixels.astype(int).T[::-1]].T - far) < 0.1 * far
        overlaps[one, other] = (is_seen * np.minimum(far / depths[one], depths[one] / far)).mean()
    tensors = [
        torch.tensor(each, dtype=torch.float32, device=DEVICE) for each in (pictures, depths[:, None, _BAND.rows])
    ]
    return tensors[0], tensors[1], np.array([each.world_from_camera for each in spheres]), (overlaps + overlaps.T) / 2


def main(folder: Path) -> None:
    torch.manual_seed(0)
    examples, network = (
        [example(seed) for seed in range(100, 100 + ROOMS)],
        Argus(TINY).to(DEVICE),
    )  # tests use lower seeds
    sphere = Sphere.unposed((TINY.side, TINY.side // 2))
    rays = examples[0][0].new_tensor(sphere.rays(pixel_centres(sphere.size))[_BAND.rows]).permute(2, 0, 1)
    network.camera_head.pose_branch.fc2.weight.data *= 0.05
    network.camera_head.pose_branch.fc2.bias.data[:7] = torch.eye(7)[6] / 4
    network.depth_head.get_parameter("scratch.output_conv2.2.bias").data[0] = -1.5
    for name, value in network.named_parameters():
        value.data *= 0.3 if name.endswith("gamma") else 1

    def loss(random: np.random.Generator) -> Tensor:
        count, sets = int(random.choice([2, 2, 3, 4, 6])), []
        for pictures, depths, matrices, overlaps in (
            examples[i] for i in random.integers(ROOMS, size=_FRAMES // count)
        ):
            chosen = random.permutation(VIEWS)[:count]
            sets.append((pictures[chosen], depths[chosen], matrices[chosen], overlaps[np.ix_(chosen, chosen)]))
        columns = list(zip(*sets, strict=True))
        truth = Truth(rays, torch.stack(columns[1]), np.array(columns[2]), np.array(columns[3]))
        return torch.stack(
            [WEIGHTS[name] * each for name, each in losses(network(torch.stack(columns[0])), truth).items()]
        ).sum()

    fit(network, loss, STEPS, 1.5e-3, folder / "argus.checkpoint")
    checkpoints.save(network, Path(__file__).parents[1] / "tests/tiny_argus.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
