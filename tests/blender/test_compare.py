"""The Compare button's operator, and the differences panel's."""

import json
import time

import bpy
import numpy as np
import pytest
from studio import add, add_light, image, link, material, node, read_exr, simple

from irradia_addon.export import differences
from irradia_addon.lookdev import job


def striped(name="stripes"):
    """Irradia shows the pattern's mean."""

    def build(tree):
        pattern = node(tree, "Math", {0: node(tree, "TexGabor"), 1: 0.5}, operation="GREATER_THAN")
        return node(tree, "BsdfDiffuse", {"Color": pattern})

    return material(build, name)


@pytest.fixture
def stage(scene):
    scene.render.engine = "CYCLES"
    scene.irradia.compare_size, scene.irradia.compare_samples = 64, 16
    add("plane", size=20)
    add_light("SUN", energy=3)
    return add("cube", striped())


def settings(scene):
    owners = scene, scene.render, scene.render.image_settings, scene.cycles, scene.irradia, scene.view_layers[0]
    values = [repr(getattr(owner, p.identifier)) for owner in owners for p in owner.bl_rna.properties]
    return values, bpy.data.filepath, sorted(map(repr, bpy.data.user_map()))


def compare(folder):
    bpy.ops.irradia.compare(directory=str(folder))
    return json.loads((folder / "report.json").read_bytes())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_names_the_culprit_changes_nothing_and_reuses_only_an_unchanged_reference(scene, stage, tmp_path):
    scale = stage.active_material.node_tree.nodes["Gabor Texture"].inputs["Scale"]
    scale.default_value = 2 + time.time() % 100 / 100  # a scene that no earlier run has left in the cache
    stage.location.x = time.time() % 1 / 10
    before, first = settings(scene), compare(tmp_path)
    assert settings(scene) == before
    assert first["materials"][0]["name"] == "stripes"
    assert first["materials"][0]["error_share"] > 1.3 * first["materials"][0]["pixel_share"]
    assert (first["size"], first["reference_reused"], first["equal_error_bound"]) == ([64, 48], False, "at most")

    scene.irradia.quality, scene.view_settings.exposure = "DRAFT", -2
    second = compare(tmp_path)
    assert (second["reference_reused"], second["cycles_seconds"]) == (True, first["cycles_seconds"])
    assert second["flip"] != first["flip"]
    scale.default_value += 1  # which Irradia does not see
    assert not compare(tmp_path)["reference_reused"]


@pytest.mark.slow
def test_it_sees_this_scene_and_unsaved_paint(scene, stage, tmp_path):
    painted = image(np.ones((4, 4, 4)))
    painted.pixels[:] = [0, 1, 0, 1] * 16
    stage.active_material = material(lambda t: node(t, "Emission", {"Color": node(t, "TexImage", image=painted)}))
    other = scene.copy()
    other.irradia.compare_size, other.use_fake_user = 32, True
    with bpy.context.temp_override(scene=other, view_layer=other.view_layers[0]):
        other.world = None
        other.cycles.film_exposure = 2
        assert compare(tmp_path)["size"] == [32, 24]
    for name in ("irradia", "cycles"):
        channels = read_exr(tmp_path / f"{name}.exr")
        assert [channels[c][12, 16] for c in "RGB"] == pytest.approx([0, 2, 0], abs=0.1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_failure_and_cancel_leave_everything_as_it_was(scene, stage, tmp_path):
    scene.camera.data.type = "CUSTOM"
    before = settings(scene)
    with pytest.raises(RuntimeError, match="custom"):
        compare(tmp_path)
    assert settings(scene) == before
    scene.camera.data.type, scene.irradia.compare_samples, scene.irradia.compare_size = "PERSP", 65536, 256
    before, task = settings(scene), job.start(bpy.context, output=tmp_path)
    while "sample" not in task.progress.stage:
        assert task.is_running, task.error
        time.sleep(0.05)
    bpy.ops.irradia.cancel_comparison()
    assert (task.is_running, task.error, list(tmp_path.iterdir())) == (False, "", [])
    assert settings(scene) == before


def test_a_click_selects_the_object_its_slot_and_the_node(scene):
    culprit = add("cube", simple("BsdfDiffuse"))
    culprit.name = "a/b"
    culprit.data.materials.append(striped())
    culprit.data.polygons[0].material_index = 1
    add_light("SUN")
    add("plane")
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.irradia.find_differences()
    (found,) = differences.latest(scene)
    bpy.ops.irradia.select(object=found.object, material=found.material, node=found.node)
    assert (bpy.context.selected_objects, bpy.context.object) == ([culprit], culprit)
    assert culprit.active_material.node_tree.nodes.active.type == "TEX_GABOR"


def test_a_click_on_an_instanced_culprit_selects_its_instancer(scene):
    source, collection = add("cube", striped()), bpy.data.collections.new("library")
    collection.objects.link(source)
    scene.collection.objects.unlink(source)
    instancer = link("instancer", None, instance_type="COLLECTION", instance_collection=collection)
    bpy.ops.irradia.select(object=source.name, material="stripes")
    assert bpy.context.selected_objects == [instancer]
    with pytest.raises(RuntimeError, match="not in this view layer"):
        bpy.ops.irradia.select(object="deleted")
