"""Tries a model on a few renders whose cameras are known, so that a wrong or untrained one never reaches a scene."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from ..errors import IrradiaError
from ..gi.arrays import DEVICE
from ..lookdev.metrics import psnr
from ..raster.projection import Gaussians
from . import descriptors, scores
from .checkpoint_head import chunk_splats
from .chunks import Chunks
from .mannequin import Mannequin, rig
from .person.predictor import Predictor
from .person.rig import Camera
from .photos import Photo, examine
from .pinhole import Posed
from .rooms import Room
from .sphere import WHOLE
from .still_life import StillLife, camera
from .vggt.argus import Argus
from .vggt.checkpoints import load
from .vggt.dinov2 import Dinov2
from .vggt.hireff import Hireff
from .vggt.network import Network
from .views import size_of

_DEGREES, _SIZE = (0, -24, 18, 40), (560, 420)
_UPRIGHT_SIZE, _LEAST_OVERLAP = (420, 560), 0.35
_MOST_DEGREES, _MOST_DEPTH_ERROR, _LEAST_DECIBELS = 12.0, 0.15, 16.0  # a camera that never moved would be 27° off


def rotation_errors(found: Sequence[Posed], true: Sequence[Posed]) -> np.ndarray:
    """In degrees, for each camera after the first and relative to it."""
    own, right = (
        np.array([each.rotation @ cameras[0].rotation.T for each in cameras[1:]]) for cameras in (found, true)
    )
    return np.degrees(Rotation.from_matrix(own @ right.transpose(0, 2, 1)).magnitude())


def _photos(folder: str, images: Iterable[Image.Image]) -> list[Photo]:
    photos = []
    for index, image in enumerate(images):
        image.save(path := Path(folder, f"{index}.png"), compress_level=0)
        photos.append(examine(path.name, path))
    return photos


def _try_network(network: Network, folder: str) -> tuple[bool, str]:
    scene: Any = Room() if isinstance(network, Argus) else StillLife()
    true = scene.cameras(4, _SIZE[0], 40) if isinstance(scene, Room) else [camera(each, _SIZE) for each in _DEGREES]
    photos = _photos(folder, map(scene.photo, true))
    photos = [replace(photo, band=WHOLE) for photo in photos] if isinstance(scene, Room) else photos
    shots = (chunks := Chunks(network.for_inference(DEVICE), photos, np.eye(4))).read(range(4))[1]
    degrees, small = rotation_errors([each.lens for each in shots], true).mean(), size_of(shots[0].depth)
    found = torch.stack([each.depth for each in shots]).cpu().numpy()
    ratios = (found[:, 0] / [scene.trace(lens.resized(small))[1] for lens in true])[found[:, 1] > 0]
    error = np.median(abs(ratios / np.median(ratios) - 1))
    passes = degrees < _MOST_DEGREES and error < _MOST_DEPTH_ERROR
    text = f"cameras off by {degrees:.1f}°, depth by {error:.1%}"
    if passes and network.gaussian_param_head:
        splats, first = chunk_splats(
            chunks, range(4), [torch.ones_like(each.depth[0], dtype=torch.bool) for each in shots]
        )
        picture = scores.shot(Gaussians.of(splats), first.lens.resized(small), float(first.depth[0].median()))[0]
        decibels = psnr(np.asarray(scene.photo(true[0].resized(small))) / 255, picture.permute(1, 2, 0).cpu().numpy())
        passes, text = decibels > _LEAST_DECIBELS, f"{text}, splats at {decibels:.1f} dB"
    return passes, text


def _try_hireff(network: Hireff, folder: str) -> tuple[bool, str]:
    figure, true = Mannequin(), rig(_UPRIGHT_SIZE)
    predictor, frames = Predictor(network, 2 * network.shape.side), [np.asarray(figure.photo(each)) for each in true]
    degrees = rotation_errors(predictor.cameras([frames]), true).mean()
    splats = Gaussians.of(predictor.splats(list(map(Camera, true)), frames, None))
    found = np.array([scores.shot(splats, each, 3)[1].cpu().numpy() > 0.5 for each in true])
    right = np.array([figure.trace(each)[2] for each in true])
    overlap = (found & right).sum() / (found | right).sum()
    text = f"cameras off by {degrees:.1f}°, the figure's outline right to {overlap:.0%}"
    return degrees < 2 * _MOST_DEGREES and overlap > _LEAST_OVERLAP, text


def _try_describer(describer: Dinov2, folder: str) -> tuple[bool, str]:
    """A scene must be more like itself in other colours than like its pixels shuffled. Untrained weights fail."""
    first, second = (np.asarray(StillLife().photo(camera(degrees, _SIZE))) for degrees in (0, 15))
    shuffled = np.random.default_rng(0).permutation(first[::4, ::4].reshape(-1, 3)).reshape(first[::4, ::4].shape)
    photos = _photos(folder, map(Image.fromarray, (first, 255 - second, shuffled)))
    similarity = descriptors.similarities(describer, photos, lambda done: None)
    return (margin := similarity[0, 1] - similarity[0, 2]) > 0.1, f"tells a scene from noise by {margin:.2f}"


_TRIALS: dict[type, tuple[str, Callable[[Any, str], tuple[bool, str]]]] = {
    Network: ("geometry", _try_network),
    Argus: ("panoramas", _try_network),
    Hireff: ("person", _try_hireff),
    Dinov2: ("descriptors", _try_describer),
}


@torch.inference_mode()
def prove(files: Sequence[Path]) -> tuple[str, str]:
    """The model's role, as the registry names it, and how well it did."""
    model = load(files)
    role, trial = _TRIALS[type(model)]
    with tempfile.TemporaryDirectory() as folder:
        passes, text = trial(model, folder)
    if not passes:
        raise IrradiaError(
            f"{files[-1].name} loads, but fails on renders with known cameras ({text}). It was not enabled."
        )
    return role, text
