"""python tools/train_tiny_network.py FOLDER

Trains tests/tiny_network.safetensors: VGGT's architecture at a two-thousandth of its size, with AdaptiveSplat's head.
It knows only still lifes, and serves only to test the route from a checkpoint to splats. It resumes from FOLDER.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import softplus

from irradia.gi.arrays import DEVICE
from irradia.gi.training.fit import fit
from irradia.reconstruct.still_life import StillLife, camera
from irradia.reconstruct.vggt import checkpoints
from irradia.reconstruct.vggt.architecture import Architecture
from irradia.reconstruct.vggt.network import Network
from irradia.splats.harmonics import C0

TINY = Architecture(56, 12, 4, 48, 3, 1, 1, (0, 1, 2, 3), 1, 16, (16, 16, 16, 16), False, 0, True)
SIZE, SCENES, VIEWS, STEPS = (56, 42), 250, 16, 3000
_FRAMES = 48  # in a step


def example(seed: int) -> tuple[Tensor, Tensor, np.ndarray]:
    """Pictures [V, 3, H, W], depths [V, H, W] and world_from_camera [V, 4, 4]. The tests' own scene has seed 0."""
    random = np.random.default_rng(seed)
    radii = random.uniform((0.3, 0.15, 0.15), (0.5, 0.3, 0.3))
    places = random.uniform(-1, 1, (3, 2)) * [[0.15], [0.85], [0.85]]
    scene = StillLife(2 + seed // 10, [((*place, radius), radius) for place, radius in zip(places, radii, strict=True)])
    pinholes = [camera(random.uniform(-55, 55), SIZE, *random.uniform((1.2, 1.9), (1.9, 2.6))) for _ in range(VIEWS)]
    pictures = np.array([scene.photo(each.resized((2 * SIZE[0], 2 * SIZE[1]))).resize(SIZE) for each in pinholes]) / 255
    depths = np.array([scene.trace(each)[1] for each in pinholes])
    tensors = (
        torch.tensor(each, dtype=torch.float32, device=DEVICE) for each in (pictures.transpose(0, 3, 1, 2), depths)
    )
    return next(tensors), next(tensors), np.array([each.world_from_camera for each in pinholes])


def main(folder: Path) -> None:
    torch.manual_seed(0)
    examples, network, lens = (
        [example(seed) for seed in range(1, SCENES + 1)],
        Network(TINY).to(DEVICE),
        camera(0, SIZE),
    )
    fields = 2 * np.arctan(lens.centre / lens.focal)[::-1]
    network.camera_head.pose_branch.fc2.weight.data *= 0.05
    network.camera_head.pose_branch.fc2.bias.data[6:] = 0.22
    for name, value in network.named_parameters():
        value.data *= 0.3 if name.endswith("gamma") else 1

    def loss(random: np.random.Generator) -> Tensor:
        count, sets = int(random.choice([2, 2, 3, 4, 6, 12])), []
        for index in random.integers(SCENES, size=_FRAMES // count):
            chosen = random.permutation(VIEWS)[:count]
            all_pictures, all_depths, all_matrices = examples[index]
            pictures, depths, matrices = all_pictures[chosen], all_depths[chosen], all_matrices[chosen]
            relative, scale = np.linalg.inv(matrices) @ matrices[0], float(depths[0].mean())
            turns = Rotation.from_matrix(relative[:, :3, :3]).as_quat(canonical=True)
            rows = np.column_stack([relative[:, :3, 3] / scale, turns, np.tile(fields, (count, 1))])
            sets.append((pictures, depths / scale, depths.new_tensor(rows)))
        pictures, depths, poses = map(torch.stack, zip(*sets, strict=True))
        tapped = network.aggregator(pictures)
        total = 8 * (network.camera_head(tapped[-1][:, :, 0]) - poses).abs().mean()

        some = random.permutation(_FRAMES)[:12]
        tapped, pictures, depths = (
            [each.flatten(0, 1)[some] for each in tapped],
            pictures.flatten(0, 1)[some],
            depths.flatten(0, 1)[some],
        )
        level, sureness = network.depth_head(tapped, pictures).unbind(1)
        error, confidence = (level - depths.log()).abs(), 1 + sureness.exp()
        total += 3 * error.mean() + 0.1 * (error.detach() * confidence - 0.2 * confidence.log()).mean()

        assert network.gaussian_param_head
        kept = pictures.new_tensor(random.uniform(0.2, 1.3, (3, 1, 1))).clamp(max=1)
        raw = network.gaussian_param_head(
            [each[:3] for each in tapped], pictures[:3], torch.rand_like(depths[:3]) < kept
        )
        size = 0.55 * depths[:3] / float(lens.focal[0]) / kept.sqrt()
        terms = [raw[:, 0] - 3, (0.001 * softplus(raw[:, 1:4]) / size[:, None]).log(), raw[:, 4:8] - 0.5]
        return (
            total
            + 0.1 * sum(term.abs().mean() for term in terms)
            + (raw[:, 8:11] * C0 + 0.5 - pictures[:3]).abs().mean()
        )

    assert network.gaussian_param_head
    network.gaussian_param_head.get_parameter("scratch.output_conv2.2.bias").data[:4] = torch.tensor([3.0, 9, 9, 9])
    fit(network, loss, STEPS, 1.5e-3, folder / "tiny.checkpoint")
    checkpoints.save(network, Path(__file__).parents[1] / "tests/tiny_network.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
