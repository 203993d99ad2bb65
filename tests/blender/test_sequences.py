"""Splat sequences on the timeline, and a person from the panel's operator."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import bpy
import numpy as np
import pytest

from irradia import formats
from irradia.splats import sequence
from irradia.splats.data import Splats
from irradia_addon.reconstruct import result
from irradia_addon.splats import objects, playback

COLORS = {5: (1, 0, 0), 6: (0, 1, 0), 8: (0, 0, 1)}


@pytest.fixture
def frames(tmp_path):
    """With a gap at 7, and as many splats as their number."""
    for number, color in COLORS.items():
        splats = Splats.of_points(np.zeros((number, 3)), np.array(color), np.ones(1))
        splats.is_points, splats.scales[:, 2] = False, 0.01
        formats.write(sequence.frame_file(tmp_path / "shot/Tür 写真", number, ".ply"), splats)
    sequence.write_manifest(tmp_path / "shot/Tür 写真", 12, ".ply", np.eye(4).tolist())
    return tmp_path / "shot/Tür 写真"


def count_at(frame):
    bpy.context.scene.frame_set(frame)
    return len(objects.gather([bpy.data.objects["Tür 写真"]])[0])


def test_it_plays_at_its_own_rate_and_after_the_project_has_moved(scene, frames, tmp_path):
    bpy.ops.irradia.import_splats(filepath=str(frames / "sequence.json"))
    assert [count_at(frame) for frame in (-5, 1, 3, 5, 7, 99)] == [5, 5, 6, 0, 8, 8]
    bpy.context.object.data.irradia.use_loop = True
    assert count_at(11) == 6
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot/first.blend"))
    (tmp_path / "shot/deeper").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot/deeper/second.blend"))
    (tmp_path / "shot").rename(tmp_path / "moved")
    for name in ("first.blend", "deeper/second.blend"):
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "moved" / name))
        assert [count_at(frame) for frame in (1, 7)] == [5, 8]
    shutil.rmtree(tmp_path / "moved" / frames.name)
    assert count_at(3) == 0 and "are missing" in "".join(playback.problems.values())


@pytest.mark.parametrize("engine", ["IRRADIA", "CYCLES"])
def test_an_animation_renders_each_frames_own_splats(scene, frames, tmp_path, engine):
    bpy.ops.irradia.import_splats(filepath=str(frames / "frame_0006.ply"), as_sequence=True)
    scene.render.engine, scene.render.filepath, scene.render.use_persistent_data = engine, str(tmp_path / "#"), True
    scene.frame_end, scene.frame_step, scene.cycles.samples = 7, 2, 4
    bpy.ops.render.render(animation=True)
    for frame, color in zip((1, 3, 5, 7), (COLORS[5], COLORS[6], (0, 0, 0), COLORS[8]), strict=True):
        pixels = np.reshape(bpy.data.images.load(str(tmp_path / f"{frame}.png")).pixels, (48, 64, 4))
        assert pixels[24, 32, :3] == pytest.approx(color, abs=0.15)


@pytest.mark.skipif(bpy.app.version >= (5, 3), reason="needs no quads")
def test_a_frame_has_a_quad_for_each_splat_however_many_a_modifier_makes(scene, frames):
    bpy.ops.irradia.import_splats(filepath=str(frames))
    obj, tree = bpy.context.object, bpy.data.node_groups.new("Crowd", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    start, copies, end = map(tree.nodes.new, ("NodeGroupInput", "GeometryNodeDuplicateElements", "NodeGroupOutput"))
    tree.links.new(start.outputs[0], copies.inputs[0])
    tree.links.new(copies.outputs[0], end.inputs[0])
    obj.modifiers.new("Crowd", "NODES").node_group = tree
    for copies.inputs["Amount"].default_value in (1, 40):
        meshes = [each.object.data for each in bpy.context.evaluated_depsgraph_get().object_instances if each.parent]
        faces = [face for mesh in meshes for face in mesh.polygons if face.area > 0]
        assert len(faces) == 5 * copies.inputs["Amount"].default_value


def test_it_exports_as_numbered_files_but_not_over_itself(scene, frames, tmp_path):
    bpy.ops.irradia.import_splats(filepath=str(frames))
    scene.render.fps, scene.frame_end, bpy.context.object.location.x = 12, 4, 2
    bpy.ops.irradia.export_splats(filepath=str(tmp_path / "out/dance.spz"), animation=True, up="Z")
    files = sequence.frames(tmp_path / "out/dance_0001.spz")
    assert {number: len(formats.read(file)[0]) for number, file in files.items()} == {1: 5, 2: 6, 4: 8}
    assert formats.read(files[4])[0].positions[0] == pytest.approx([2, 0, 0], abs=1e-3) and scene.frame_current == 1
    scene.frame_end = 5
    with pytest.raises(RuntimeError, match="would replace"):
        bpy.ops.irradia.export_splats(filepath=str(frames / "frame_0001.ply"), animation=True)


@pytest.mark.slow
def test_a_person_from_the_panel(scene, tmp_path, monkeypatch, person_models):
    monkeypatch.setenv("IRRADIA_CACHE", str(tmp_path / "cache"))
    samples = Path(__file__).parents[1] / "person_samples.py"
    subprocess.run([os.getenv("IRRADIA_PYTHON") or sys.executable, samples, tmp_path / "Dance"], check=True)
    scene.irradia.quality, scene.irradia.splat_budget, scene.irradia.capture_mode = "DRAFT", 5000, "PERSON"
    bpy.ops.irradia.reconstruct(directory=str(tmp_path / "Dance"))
    obj, places = bpy.context.object, []
    assert (
        result.folder_of(obj.parent) == tmp_path / "Dance Splats"
        and len(bpy.data.collections["Dance Cameras"].objects) == 4
    )
    for frame in (1, 2):
        scene.frame_set(frame)
        places.append(objects.gather([obj], "Z")[0].positions)
        assert np.percentile(places[-1][:, 2], [0.5, 99.5]) == pytest.approx([0.02, 1.7], abs=0.08)
    assert abs(places[0].mean(0) - places[1].mean(0)).max() > 0.05
