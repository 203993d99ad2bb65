"""python tools/train_tiny_hireff.py FOLDER

Trains tests/tiny_hireff.safetensors: HiReFF's architecture, tiny, with HiReFF's training step. It knows only the
mannequin, and serves only to test that step and the route from a checkpoint to frames. It resumes from FOLDER.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate, pad

from irradia.gi.arrays import DEVICE
from irradia.gi.training.fit import fit
from irradia.reconstruct.mannequin import Mannequin, rig
from irradia.reconstruct.photos import Photo
from irradia.reconstruct.training.hireff import WEIGHTS, Sample, encoded, losses
from irradia.reconstruct.vggt import checkpoints
from irradia.reconstruct.vggt.architecture import Architecture
from irradia.reconstruct.vggt.framing import Framing
from irradia.reconstruct.vggt.hireff import Hireff

TINY = Architecture(56, 8, 4, 48, 3, 1, 1, (0, 1, 2, 3), 1, 16, (16, 16, 16, 16), False, side_width=8)
MOMENTS, STEPS, SIZE, UNIT_M = 200, 900, (168, 224), 5.0


def example(seed: int) -> Sample:
    """Four cameras as the input, and two between those."""
    figure, photo = Mannequin(0, seed), Photo("", "", SIZE)
    framing, cameras = Framing([photo], TINY.side), [*rig(SIZE, 4, seed), *rig(SIZE, 8, seed)[1 + seed % 2 * 2 :: 4]]
    colors, depths, masks = zip(*map(figure.trace, cameras), strict=True)
    large = torch.stack([framing.framed(photo, Image.fromarray(each.astype(np.uint8)), 4) for each in colors]) / 255
    planes = pad(torch.tensor(np.stack([masks, depths], 1), dtype=torch.float32), ((SIZE[1] - SIZE[0]) // 2,) * 2)
    truths = interpolate(torch.cat([large, planes[:, :1]], 1), scale_factor=0.5, mode="area")
    share, total = interpolate(planes * planes[:, :1], framing.size, mode="area")[:4].split(1, 1)
    return Sample(
        interpolate(large[:4], framing.size, mode="bilinear").to(DEVICE),
        large[:4].to(DEVICE),
        [framing.pinhole(photo, each).resized((2 * TINY.side,) * 2) for each in cameras],
        truths.to(DEVICE),
        (total / (share + 1e-6)).to(DEVICE),
    )


def main(folder: Path) -> None:
    torch.manual_seed(0)
    examples, network = (
        [example(seed) for seed in range(100, 100 + MOMENTS)],
        Hireff(TINY).to(DEVICE),
    )  # tests use lower seeds
    network.depth_head.requires_grad_(False)
    network.camera_head.pose_branch.fc2.weight.data *= 0.05
    network.camera_head.pose_branch.fc2.bias.data[:] = torch.tensor([0, 0, 0.5, 0, 0.5, 0, 0.5, 0.85, 0.85]) / 4
    network.activate_depth_head.get_parameter("scratch.output_conv2.2.bias").data[0] = -0.5
    network.gs_para_head.get_parameter("scale_head.2.weight").data *= 0.003
    network.gs_para_head.get_parameter("scale_head.2.bias").data[:] = -0.01
    for name, value in network.named_parameters():
        value.data *= 0.3 if name.endswith("gamma") else 1

    def loss(random: np.random.Generator) -> Tensor:
        sample = examples[random.integers(MOMENTS)]
        terms = losses(network, sample)
        # The published network starts from VGGT, which has its cameras and a scale already. This one must learn them.
        matrix = np.diag([*[1 / UNIT_M] * 3, 1]) @ np.linalg.inv(sample.cameras[0].world_from_camera)
        poses = sample.small.new_tensor(encoded([each.moved(matrix) for each in sample.cameras[:4]]))
        poses[2, 3:7] *= poses[2, 4].sign()
        terms["cameras"] = (network.poses(network.read(sample.small)) - poses).abs().mean() / 20
        return torch.stack([WEIGHTS[name] * each for name, each in terms.items()]).sum() + 2 * terms["masks"]

    fit(network, loss, STEPS, 2e-3, folder / "hireff.checkpoint")
    checkpoints.save(network, Path(__file__).parents[1] / "tests/tiny_hireff.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
