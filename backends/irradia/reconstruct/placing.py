"""Where the result stands and how large it is. It applies to the outputs alone, so another scale repeats no stage."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import IrradiaError
from ..scene.data import Array
from ..splats.transform import UPRIGHT
from . import covisibility
from .floor import Floor, storeys
from .job import CAMERA_HEIGHT_M, Job
from .views import Views, one_of_each

GUESSED = "the camera's height over a guessed floor"


@dataclass
class Placing:
    world_from_model: Array  # [4, 4], rigid: stands the outputs upright in Blender
    model_from_stages: Array = field(default_factory=lambda: np.eye(4))  # a similarity
    report: dict[str, Any] = field(default_factory=dict)


def by_known_length(job: Job, eyes: dict[str, Array], least: float) -> float:
    """Metres in a unit, from where the cameras stand, by name."""
    assert job.known_length
    *names, metres = job.known_length
    if missing := [name for name in names if name not in eyes]:
        raise IrradiaError(f"The known length names {missing[0]}, which is not among the placed photos.")
    if (length := np.linalg.norm(eyes[str(names[0])] - eyes[str(names[1])])) < least:
        raise IrradiaError("The known length needs two photos that were taken apart.")
    return float(metres / length)


def _by_known_length(job: Job, views: Views) -> float:
    return by_known_length(job, {view.name: view.pinhole.position for view in views.views}, 1e-3 * views.distance)


def of_photos(job: Job, views: Views, upright: Array, is_given: bool) -> Placing:
    if not job.known_length:
        return Placing(upright, report={"scale": "the given cameras" if is_given else "none"})
    scaling = np.diag([*[_by_known_length(job, views)] * 3, 1])
    return Placing(scaling @ upright @ np.linalg.inv(scaling), scaling, {"scale": "a known length"})


def of_room(job: Job, views: Views, floor: Floor, is_given: bool, predicted: float | None) -> Placing:
    """Level, with the walls along the axes and the origin on the floor beneath the reference panorama.

    `predicted` is the metres that a network found in a unit of the stages.
    """
    seen = covisibility.observations(views.seen, len(views.points))
    reference = one_of_each(views.views)[covisibility.centre(covisibility.overlaps(seen))]
    if job.known_length:
        metres, source = _by_known_length(job, views), "a known length"
    elif not job.camera_height and (is_given or predicted):
        metres, source = (1.0, "the given cameras") if is_given else (predicted or 1.0, "the network")
    else:
        metres = (job.camera_height or CAMERA_HEIGHT_M) / floor.drop
        source = "the camera's height" if floor.is_sure else GUESSED
    (along, across, up), eye = np.array(floor.axes), reference.lens.position
    ahead = max((along, across, -along, -across), key=lambda each: each @ reference.lens.rotation[2])
    upright = np.eye(4)
    upright[:3, :3] = np.cross(ahead, up), ahead, up
    storey = storeys(np.array([eye @ up]), np.array([view.lens.position @ up for view in views.views]), views.distance)
    upright[:3, 3] = -upright[:3, :3] @ eye + (0, 0, eye @ up - storey[0] + floor.drop)
    report = {"scale": source, "reference": reference.name, "camera_height": round(metres * floor.drop, 3)}
    if source == "the given cameras":
        return Placing(upright, report=report)
    return Placing(UPRIGHT["-Y"], UPRIGHT["-Y"].T @ np.diag([metres, metres, metres, 1]) @ upright, report)
