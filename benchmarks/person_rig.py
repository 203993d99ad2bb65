"""The cameras and frames of the person benchmark, which both its renderer and its scorer know."""

from __future__ import annotations

import math

import numpy as np

from irradia.reconstruct.pinhole import Pinhole
from irradia.reconstruct.training.captures import aimed

FRAMES, SCORED, SIZE = 16, (2, 7, 12), (1152, 2048)


def cameras() -> list[Pinhole]:
    """The even ones are the input. Like tripods, they are not quite regular."""
    random, made = np.random.default_rng(0), []
    for index in range(8):
        turn, reach = math.radians(45 * index + 20 + random.uniform(-7, 7)), random.uniform(2.7, 3.2)
        eye = np.array([reach * math.sin(turn), -reach * math.cos(turn), random.uniform(1, 1.7)])
        made.append(aimed(eye, np.array([0, 0, 0.92]), random.uniform(2150, 2300), SIZE))
    return made
