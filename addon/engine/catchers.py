"""Shadow catchers. Their shadow is how much darker they are than in a scene that holds nothing else."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from irradia.scene.data import Array, Scene, View
from irradia.scene.expression import LUMINANCE

Render = Callable[[Scene, View], dict[str, Array]]  # gives each pass of the whole picture


def with_shadows(scene: Scene, without: Scene, view: View, render: Render) -> dict[str, Array]:
    """In `without`, the catchers are holdouts."""
    clear = replace(view, transparent=True, passes=[])
    passes = render(without, replace(view, transparent=True))
    objects = passes["color"]
    caught = render(scene, clear)["color"] - objects
    bare = render(replace(scene, models=[model for model in scene.models if model.is_catcher], splats=[]), clear)[
        "color"
    ]
    coverage = caught[..., 3:].clip(0, 1)
    lit, unshadowed = ((each[..., :3] @ LUMINANCE)[..., None] for each in (caught, bare))
    share = (lit * bare[..., 3:] + 1e-12) / (unshadowed * coverage + 1e-12)
    objects[..., 3:] += coverage * (1 - share.clip(0, 1))
    if not view.transparent:
        world = render(replace(scene, models=[], lamps=[], splats=[]), replace(view, passes=[]))["color"]
        objects += world * np.maximum(1 - objects[..., 3:], 0)
    return passes
