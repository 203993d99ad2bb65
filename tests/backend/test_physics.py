from dataclasses import replace

import numpy as np
import pytest
from sets import picture, scene_of, two_rooms, view_from

from irradia.gi.renderer import Budget
from irradia.gi.training import shapes
from irradia.gi.training.scenes import generate, placement
from irradia.scene.data import Lamp, View
from irradia.scene.surface import faded, principled, shader

WHITE = {
    "diffuse": shader(diffuse=1),
    "plastic": principled(1, roughness=0.4),
    "rough metal": principled(1, roughness=0.8, metallic=1),
    "glass": principled(1, roughness=0.1, transmission=1),
    "half transparent": faded(principled(1), 0.5),
}


@pytest.mark.parametrize("name", WHITE)
def test_white_furnace(renderer, name):
    surface = WHITE[name]
    balls = [placement((x, y, 0.6)) for x in (-0.55, 0.55) for y in (-0.55, 0.55)]
    scene = scene_of(
        [(shapes.ball(), surface, *balls), (shapes.box(), surface, placement((0, 0, 0), (4, 4, 0.1)))], sky=1
    )
    scene.limits = replace(scene.limits, blur_glossy=0)
    result = picture(renderer, scene, view_from((0, -2, 2.5), (0, 0, 0)))
    assert result.mean() == pytest.approx(1, abs=0.02)
    assert np.median(abs(result - 1)) < 0.02


def test_closed_furnace_reaches_its_equilibrium(renderer):
    glow = (shapes.box(), shader(emission=1), placement((0, 0, 0), (0.8, 0.8, 0.8)))
    scene = scene_of([glow, (shapes.box(), shader(diffuse=1), placement((0, 0, 0), (1.6, 1.6, 1.6)))])
    assert picture(renderer, scene, view_from((0.7, 0.7, 0.7), (0.7, -1, 0))).mean() == pytest.approx(1, abs=0.02)


def test_doubling_all_lights_doubles_the_picture(renderer):
    def lit(scale):
        parts = [
            (
                shapes.box(),
                principled((0.7, 0.5, 0.3)),
                placement((0, 0, 0), (6, 6, 0.1)),
                placement((0, 2, 1), (6, 0.1, 2)),
            ),
            (shapes.ball(), principled(0.9, metallic=1, roughness=0.2), placement((0, 0, 0.55))),
            (shapes.ball(), shader(emission=3.0 * scale), placement((1, 1, 0.55))),
        ]
        lamps = [Lamp("POINT", placement((-1, 0, 2)), (50.0 * scale,) * 3), Lamp("SUN", np.eye(4), (1.0 * scale,) * 3)]
        return picture(renderer, scene_of(parts, lamps, sky=0.2 * scale), view_from((0, -3, 2), (0, 0, 0)))

    assert lit(2) == pytest.approx(2 * lit(1), rel=0.005, abs=1e-5)


WALLS = {
    "sheet": (shapes.sheet(), placement((0, 0, 0), (5, 5, 1), (0, np.pi / 2, 0))),
    "slab": (shapes.box(), placement((0, 0, 0), (0.02, 5, 5))),
}


@pytest.mark.parametrize("wall", WALLS)
def test_sealed_room_stays_dark_after_a_look_at_the_bright_one(renderer, wall):
    scene = two_rooms(WALLS[wall])
    bright = picture(renderer, scene, view_from((2, 0, 0), (0, 0, -1))).mean()
    dark = picture(renderer, scene, view_from((-2, 0, 0), (0, 0, -1)))
    assert bright > 10
    assert dark.max() < 1e-4 * bright


@pytest.mark.parametrize("seed", range(10_000, 10_004))
def test_tokens_agree_with_the_path_tracer(renderer, seed):
    scene, camera = generate(seed)
    view = View(camera, (48, 48))
    ours, traced = (picture(renderer, scene, view, Budget(64, records)) for records in (2**18, 0))
    assert ours.mean() == pytest.approx(traced.mean(), rel=0.04)
