import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sets import picture, scene_of, terrain, two_rooms, view_from

from irradia.errors import IrradiaError
from irradia.gi import renderer as rendering
from irradia.gi.arrays import dr
from irradia.gi.hoct import QUERIES
from irradia.gi.patches import MAX_PARTS
from irradia.gi.training import shapes
from irradia.gi.training.scenes import generate, placement
from irradia.scene.data import View
from irradia.scene.surface import shader


def test_a_camera_move_keeps_the_transport_and_an_edit_does_not(renderer):
    scene = two_rooms((shapes.sheet(), placement((0, 0, -1.4))))
    picture(renderer, scene, view_from((2, 0, 0), (0, 0, -1)))
    solved = renderer.transport.patches
    picture(renderer, scene, view_from((2.2, 0.2, 0), (0, 0.3, -1)))
    assert renderer.transport.patches is solved
    scene.lamps[0].power = (1, 1, 1)
    picture(renderer, scene, view_from((2.2, 0.2, 0), (0, 0.3, -1)))
    assert renderer.transport.patches is not solved


def test_a_moved_object_renders_as_if_it_had_always_been_there(renderer, model):
    def with_ball_at(x):
        parts = [(shapes.ball(), shader(diffuse=(1, 0, 0)), placement((x, 0, 0.5), (1, -1, 1)))]
        return scene_of([*parts, (shapes.sheet(), shader(diffuse=0.8), placement((0, 0, 0), (9, 9, 1)))], sky=1)

    view = view_from((0, -3, 2), (0, 0, 0))
    *_, moved = (picture(renderer, with_ball_at(x), view) for x in (-1, 0, 1))
    assert abs(moved - picture(rendering.Renderer(model), with_ball_at(1), view)).mean() < 0.005


def test_tiles_leave_no_seam(renderer, monkeypatch):
    scene, camera = generate(10_001)
    view = View(camera, (150, 101))
    whole = picture(renderer, scene, view)
    monkeypatch.setattr(rendering, "TILE", 64)
    assert abs(picture(renderer, scene, view) - whole).mean() < 0.02 * whole.mean()


def test_a_new_scene_and_size_compile_no_path_kernel(renderer):
    def kernels(seed, size):
        scene, camera = generate(seed)
        renderer.stage.update(scene)
        with dr.scoped_set_flag(dr.JitFlag.KernelHistory):
            picture(renderer, scene, View(camera, size))
            return {entry["hash"] for entry in dr.kernel_history() if entry.get("operation_count", 0) > 5000}

    assert kernels(10_000, (64, 48)) == kernels(10_002, (40, 96)) != set()


def test_tokens_stay_bounded_as_triangles_grow(renderer):
    counts = []
    for side in (20, 70, 250):
        picture(
            renderer,
            scene_of([(terrain(side), shader(diffuse=0.7), np.eye(4))], sky=1),
            view_from((0, -5, 4), (0, 0, 0)),
        )
        counts.append(renderer.transport.token_count)
    assert counts[0] > 0
    assert counts[2] < 1.1 * counts[1] <= 1.1 * QUERIES * MAX_PARTS


MILLION = """
import resource, numpy as np
from sets import *
from irradia.files import WEIGHTS
from irradia.gi.model import Model
from irradia.gi.renderer import Renderer
mesh = terrain(710)
assert len(mesh.triangles) > 10**6
scene = scene_of([(mesh, shader(diffuse=0.7), np.eye(4))], sky=1)
result = picture(Renderer(Model.load(WEIGHTS)), scene, view_from((0, -5, 4), (0, 0, 0), (1920, 1080)))
print(result[:400].mean(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
@pytest.mark.slow
def test_a_million_triangles_fit_in_4_gb():
    output = subprocess.run([sys.executable, "-c", MILLION], cwd=Path(__file__).parent, capture_output=True, check=True)
    brightness, gigabytes = map(float, output.stdout.split())
    assert 0.4 < brightness < 0.8
    assert gigabytes < 3  # leaving one for Blender


def test_out_of_memory_leads_to_smaller_tiles(renderer, monkeypatch):
    scene, view = (
        scene_of([(terrain(10), shader(diffuse=0.5), np.eye(4))], sky=1),
        view_from((0, -5, 4), (0, 0, 0), (400, 300)),
    )
    whole, develop = picture(renderer, scene, view), renderer.develop

    def cramped(film, *rest):
        if film.shape[1] > 300:
            raise RuntimeError("CUDA out of memory.")
        return develop(film, *rest)

    monkeypatch.setattr(renderer, "develop", cramped)
    assert abs(picture(renderer, scene, view) - whole).mean() < 0.005


def test_too_many_glowing_triangles_are_refused(renderer):
    scene = scene_of([(terrain(100), shader(emission=1), *(placement((0, 0, z)) for z in range(300)))])
    with pytest.raises(IrradiaError, match="limit of 5,000,000 emissive triangles"):
        picture(renderer, scene, view_from((0, -5, 4), (0, 0, 0)))
