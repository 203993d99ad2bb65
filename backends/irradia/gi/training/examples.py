"""Renders generated scenes into training examples, one file for each scene."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation
from torch import Tensor

from ...scene.data import Camera, Limits, Scene, View
from .. import pitg
from ..arrays import DEVICE, ON_GPU
from ..exposure import Exposure
from ..film import ALIGN, CHANNELS, Film
from ..hoct import Tokens
from ..lens import Lens
from ..model import Architecture, Model, save_tensors
from ..patches import Patches, Sparse, gather_patches
from ..stage import Stage
from ..transport import Transport
from ..walks import walk
from . import looks, scenes, showpieces

# A GPU renders a larger crop in the time of a small one. Each training step takes a window of it.
CROP, TARGET_SAMPLES = (224, 512) if ON_GPU else (112, 256)
CROPS, _WINDOW = 2, 112
_SAMPLES, _VERSIONS = (1, 2, 4, 8, 8, 8, 8, 8, 32), 4
_REFERENCE_RECORDS, _CHECK_RECORDS = 2**19, 2**16


@dataclass
class Picture:
    film: Tensor  # [CROP, CROP, CHANNELS]
    target: Tensor  # [CROP, CROP, 3]
    exposure: Tensor  # []: brings the whole view to a middle grey

    def varied(self, random: np.random.Generator) -> Picture:
        """A window of it: mirrored, turned in space, and with its colours swapped and its exposure changed."""
        y, x = random.integers(max(len(self.film) - _WINDOW, 0) // ALIGN + 1, size=2) * ALIGN
        images = (image[y : y + _WINDOW, x : x + _WINDOW] for image in (self.film, self.target))
        axes, swapped = [axis for axis in (0, 1) if random.integers(2)], random.integers(2)
        film, target = ((image.transpose(0, 1) if swapped else image).flip(axes) for image in images)
        swap, turn = np.eye(3)[random.permutation(3)], Rotation.random(rng=random).as_matrix()
        # The film starts with seven colours, the normal and the position.
        mixing = torch.from_numpy(block_diag(*[swap] * 7, turn, turn, np.eye(CHANNELS - 27))).float()
        mixing = mixing.to(DEVICE, non_blocking=True)
        return Picture(film @ mixing, target @ mixing[:3, :3], self.exposure * 2 ** random.uniform(-1, 1.5))


@dataclass
class Measurement:
    patches: Patches  # what the networks see
    check: Patches  # from independent rays
    reference: Tensor  # [P, 3]: the radiance of `patches`, from many more rays and no tokens
    visits: Tensor  # [P, 1]: how many of those rays
    limits: Limits


def _pack(prefix: str, patches: Patches) -> dict[str, Tensor]:
    parts = vars(patches) | vars(patches.rays)
    return {f"{prefix}.{name}": value for name, value in parts.items() if name != "rays"}


def _unpack(prefix: str, tensors: dict[str, Tensor]) -> Patches:
    rays = Sparse(*(tensors[f"{prefix}.{field.name}"] for field in fields(Sparse)))
    return Patches(rays=rays, **{f.name: tensors[f"{prefix}.{f.name}"] for f in fields(Patches) if f.name != "rays"})


def _generate(seed: int) -> tuple[Scene, Camera]:
    kind = seed % 3
    return showpieces.generate(seed) if kind == 2 else scenes.generate(seed, (looks.opaque, looks.finished)[kind])


@torch.no_grad()
def render_example(seed: int, path: Path, with_transport: bool = True) -> None:
    scene, camera = _generate(seed)
    random = np.random.default_rng([seed, 1])
    (stage := Stage()).update(scene)
    transport = Transport(stage, Model(Architecture(0, 0, 0)), camera, 2**17)
    grid, lens = transport.grid, Lens(camera)

    def film(side: int, x: int, y: int, size: int, samples: int) -> Tensor:
        view = View(camera, (side, side), seed=int(random.integers(2**18)))
        return Exposure(stage, grid, transport.beacons, view).film(x, y, size, size, samples)

    # Targets read the same tokens as their inputs: a blend of samples can remove noise, but not bias.
    tensors: dict[str, Tensor] = {}
    overview = Film.split(film(32, 0, 0, 32, 16))
    lit = overview.radiance.mean(dim=2)[overview.coverage[..., 0] > 0]
    exposure = 0.2 / lit.clamp(min=1e-9).sqrt().mean().square()
    if len(lit) > 200 and exposure < 1e3 and len(transport.patches) > 100:
        for crop in range(CROPS):
            side = CROP + int(2 ** random.uniform(6, 9.5))
            x, y = random.integers(side - CROP, size=2).tolist()
            tensors[f"{crop}.target"] = Film.split(film(side, x, y, CROP, TARGET_SAMPLES)).radiance
            for version, samples in enumerate(random.choice(_SAMPLES, _VERSIONS).tolist()):
                tensors[f"{crop}.{version}.film"] = film(side, x, y, CROP, samples)
        tensors["exposure"] = exposure
    if tensors and with_transport:
        dense = gather_patches(walk(stage, grid, lens, _REFERENCE_RECORDS, 1), most_parts=2**20)
        alone = Sparse(*[torch.arange(len(dense), device=DEVICE)] * 2)
        reference = pitg.solve(dense, Tokens(alone, alone), None, scene.limits)
        check = gather_patches(walk(stage, grid, lens, _CHECK_RECORDS, 2))
        patches = gather_patches(walk(stage, grid, lens, int(2 ** random.uniform(14.5, 17)), 3))
        found = dense.find(patches.key)
        tensors |= _pack("patches", patches) | _pack("check", check)
        tensors |= {"reference": reference[found], "visits": dense.count[found] * (found >= 0)[:, None]}
        tensors["bounces"] = torch.tensor([scene.limits.diffuse, scene.limits.glossy])
    save_tensors(path, tensors)


def load_pictures(path: Path) -> list[Picture]:
    """None for a scene whose camera saw next to nothing."""
    tensors = load_file(path, str(DEVICE))
    names = [name.removesuffix(".film") for name in tensors if name.endswith(".film")]
    return [Picture(tensors[f"{name}.film"], tensors[f"{name[0]}.target"], tensors["exposure"]) for name in names]


def load_measurements(path: Path) -> list[Measurement]:
    tensors = load_file(path, str(DEVICE))
    if "bounces" not in tensors:
        return []
    limits = Limits(12, *tensors["bounces"].tolist())
    return [
        Measurement(
            _unpack("patches", tensors), _unpack("check", tensors), tensors["reference"], tensors["visits"], limits
        )
    ]
