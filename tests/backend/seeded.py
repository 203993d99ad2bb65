"""Seeded weights and pictures, with which our networks and the published code must give the same numbers."""

import hashlib
import json
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from irradia.reconstruct.photos import examine
from irradia.reconstruct.vggt.architecture import Architecture

# What VGGT's, AnySplat's, Argus's and HiReFF's own code gives for the weights and pictures below.
PUBLISHED = json.loads(Path(__file__).with_name("published_outputs.json").read_bytes())
SMALL = Architecture(
    width=64, heads=2, encoder_depth=2, taps=(0, 2, 3, 4), trunk_depth=2, features=64, channels=(16, 16, 32, 32)
)
SMALL_ANYSPLAT = replace(SMALL, side=112, features=256, has_point_head=False, gaussian_degree=4)
SMALL_ARGUS = replace(SMALL, side=560, reference_depth=2)
SMALL_HIREFF = replace(SMALL, side=112, features=256, has_point_head=False, side_width=32)
SIZES = {"square": (300, 300), "landscape": (640, 427), "portrait": (450, 800)}


def weights(shapes):
    """By name, so that the order of the parameters does not matter. None is so small that a block could hide."""
    state = {}
    for name, shape in shapes.items():
        values = torch.randn(shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))
        if name.endswith("weight") and len(shape) > 1:
            is_last = name.endswith(("output_conv2.2.weight", "pose_branch.fc2.weight"))
            state[name] = values.mul_((0.1 if is_last else 1) / np.prod(shape[1:]) ** 0.5)
        else:
            state[name] = values.mul_(0.1).add_({"weight": 1, "gamma": 0.4}.get(name.rpartition(".")[2], 0))
    state["camera_head.pose_branch.fc2.bias"][6:] = 0.25  # a camera with a real field of view
    return state


def shapes_of(module):
    return {name: tuple(value.shape) for name, value in module.state_dict().items()}


def fingerprint(shapes):
    return [len(shapes), hashlib.sha256(repr(sorted(shapes.items())).encode()).hexdigest()]


def photos(folder, size, count=2):
    paths = [folder / f"{index}.png" for index in range(count)]
    for index, path in enumerate(paths):
        noise = np.random.default_rng(index).integers(256, size=(23, 31, 3), dtype=np.uint8)
        Image.fromarray(noise).resize(size, Image.Resampling.BILINEAR).save(path)
    return [examine(path.name, path) for path in paths]


def two_sizes(folder):
    """For a backbone and its side branch."""
    large = torch.tensor(np.array([Image.open(each.path) for each in photos(folder, (448, 448))])).movedim(3, 1) / 255
    return torch.nn.functional.interpolate(large, (112, 112), mode="bilinear"), large


def sample(values):
    flat = torch.as_tensor(values).flatten()
    return flat[np.random.default_rng(0).integers(len(flat), size=24)].tolist()


def agrees(outputs, name):
    return all(sample(outputs[key]) == pytest.approx(values, 1e-4, 1e-4) for key, values in PUBLISHED[name].items())
