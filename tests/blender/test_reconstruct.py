"""Reconstruction from the panel's operators, with the real worker."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import bpy
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector

from irradia.models import registry
from irradia.reconstruct.pinhole import Pinhole
from irradia.splats.picking import pick
from irradia_addon.reconstruct import result, run
from irradia_addon.splats import attributes
from irradia_addon.ui import models

SAMPLES = Path(__file__).parents[1] / "photo_samples.py"


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("IRRADIA_CACHE", str(tmp_path / "cache"))
    subprocess.run([os.getenv("IRRADIA_PYTHON") or sys.executable, SAMPLES, tmp_path / "Balls"], check=True)
    (tmp_path / "Balls/broken.jpg").write_bytes(b"no picture")
    return tmp_path / "Balls"


def test_photos_become_upright_splats_with_cameras(scene, photos, tmp_path):
    scene.irradia.quality, scene.irradia.splat_budget, scene.irradia.photo_size = "DRAFT", 5000, 144
    assert bpy.ops.irradia.reconstruct(directory=str(photos)) == {"FINISHED"}
    obj, cameras = bpy.context.object, bpy.data.collections["Balls Cameras"].objects
    root = result.root_of(obj)
    assert (len(obj.data.points), len(cameras)) == (5000, 7)
    assert list(result.record_of(root)["report"]["unplaced"]) == ["broken.jpg"]
    bpy.context.view_layer.update()
    matrix, splats = np.array(obj.matrix_world), attributes.read(obj.data)
    assert abs(np.median(splats.positions @ matrix[2, :3])) < 0.02  # most are the floor's
    assert all(abs(camera.matrix_world.col[0].z) < 0.03 and camera.location.z > 0.8 for camera in cameras)

    shot, point = run.latest.task.result.cameras[2], np.array([0.3, -0.2, 0.1])
    pinhole = Pinhole.of_json(shot)
    scene.render.resolution_x, scene.render.resolution_y = pinhole.size
    x, y, _ = world_to_camera_view(scene, cameras[shot["name"]], obj.matrix_world @ Vector(point))
    assert np.multiply((x, 1 - y), pinhole.size) == pytest.approx(pinhole.project(point[None])[0][0], abs=0.2)

    from_above = np.diag([1, 1, -0.1, 1]) @ matrix
    floor = matrix @ (*pick(splats, from_above, np.array([0.1, -0.6]), np.array([0.03, 0.03])), 1)
    assert floor[:3] == pytest.approx([0.1, -0.6, 0], abs=0.03)
    height = cameras[0].matrix_world.translation.z
    bpy.ops.irradia.scale_splats(first=(0, 0, 0), second=(0.5, 0, 0), length=2)
    bpy.context.view_layer.update()
    assert cameras[0].matrix_world.translation.z == pytest.approx(4 * height, rel=1e-4)

    scene.irradia.splat_budget = 1000
    bpy.ops.irradia.reconstruct_again()
    assert (len(bpy.context.object.data.points), bpy.context.object.parent, len(cameras)) == (1000, root, 7)
    assert obj.hide_render and len(obj.data.points) == 5000
    assert not result.record_of(root)["report"]["seconds"]["depth"]

    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scan.blend"))
    shutil.rmtree(tmp_path / "cache")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "scan.blend"))
    assert tuple(bpy.data.cameras["02.png"].background_images[0].image.size) == pinhole.size
    assert "torch" not in sys.modules


def test_a_failure_leaves_the_scene_as_it_was(scene, tmp_path):
    before = set(bpy.data.objects), set(bpy.data.collections)
    with pytest.raises(RuntimeError, match="no photos or videos"):
        bpy.ops.irradia.reconstruct(directory=str(tmp_path))
    assert before == (set(bpy.data.objects), set(bpy.data.collections))


@pytest.mark.slow
def test_a_model_is_shown_then_enabled_then_used(scene, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("IRRADIA_MODELS", str(tmp_path / "models"))
    bpy.ops.irradia.choose_model(filepath=str(Path(__file__).parents[1] / "tiny_network.safetensors"))
    assert "Licence: not stated" in str(models.latest.result)
    assert not registry.enabled("geometry")
    bpy.ops.irradia.enable_model()
    scene.irradia.quality, scene.irradia.splat_budget, scene.irradia.photo_size = "DRAFT", 2000, 96
    bpy.ops.irradia.reconstruct(directory=str(photos))
    report = result.record_of(result.root_of(bpy.context.object))["report"]
    assert (report["model"], report["placed"], len(bpy.context.object.data.points)) == (
        "tiny_network.safetensors",
        7,
        2000,
    )
    bpy.ops.irradia.disable_model(role="geometry")
    assert not registry.enabled("geometry")


def test_panoramas_become_a_room_at_true_scale(scene, tmp_path, monkeypatch):
    monkeypatch.setenv("IRRADIA_CACHE", str(tmp_path / "cache"))
    subprocess.run([os.getenv("IRRADIA_PYTHON") or sys.executable, SAMPLES, tmp_path / "Flat", "panoramas"], check=True)
    settings = scene.irradia
    settings.quality, settings.splat_budget, settings.photo_size, settings.camera_height = "DRAFT", 5000, 128, 1.2
    settings.as_points = True
    bpy.ops.irradia.reconstruct(directory=str(tmp_path / "Flat"))
    obj, cameras = bpy.context.object, bpy.data.collections["Flat Cameras"].objects
    assert [(each.data.type, each.data.panorama_type) for each in cameras] == [("PANO", "EQUIRECTANGULAR")] * 3
    assert [each.location.z for each in cameras] == pytest.approx([1.2] * 3, abs=0.02)
    assert all(each.matrix_world.col[1].z > 0.99 for each in cameras)
    heights = (points := attributes.read(obj.data)).positions @ np.array(obj.matrix_world)[2, :3]
    assert (points.is_points, np.percentile(heights, 8)) == (True, pytest.approx(0, abs=0.04))
    assert result.scale_of(obj.parent) == "the camera's height"
    bpy.ops.irradia.scale_splats(first=(0, 0, 0), second=(1, 0, 0), length=2)
    assert result.scale_of(obj.parent) == "a known length"
