import bpy
import numpy as np
import pytest
from studio import add, add_light, assert_like_cycles, assign, link, render, set_world, simple


@pytest.fixture(autouse=True)
def lit(scene):
    set_world(0.1)
    add_light("SUN", (1, -0.5, 1), energy=3)
    add("plane", size=6, location=(0, 0, -0.6))


def red():
    return simple("BsdfDiffuse", Color=(0.8, 0.1, 0.1, 1))


def test_modifiers_at_render_level():
    cube = add("cube", red(), size=1.5, location=(-0.8, 0, 0))
    assign(cube.modifiers.new("", "SUBSURF"), levels=0, render_levels=2)
    cube.modifiers.new("", "ARRAY")
    assert_like_cycles()


def test_curves_text_and_metaballs():
    bpy.ops.curve.primitive_bezier_circle_add()
    assign(bpy.context.object.data, bevel_depth=0.15).materials.append(red())
    link("Text", assign(bpy.data.curves.new("Text", "FONT"), body="Ir", extrude=0.1, size=1.5), (-0.5, -0.4, 0.3))
    bpy.ops.object.metaball_add(location=(1, 1, 0), radius=1)
    assert_like_cycles()


def test_custom_normals():
    card = add("plane", red(), smooth=True)
    card.data.normals_split_custom_set([(0.5, 0, 0.87), (0, 0.5, 0.87), (-0.5, 0, 0.87), (0, 0, 1)])
    assert_like_cycles()


def test_material_slots_and_object_materials():
    ball = add("uv_sphere", red(), radius=0.7, location=(-0.8, 0, 0))
    ball.data.materials.append(simple("Emission", Color=(0, 1, 0, 1)))
    ball.data.polygons.foreach_set("material_index", np.arange(len(ball.data.polygons), dtype=np.int32) % 3)
    twin = link("twin", ball.data, (0.8, 0, 0))
    assign(twin.material_slots[0], link="OBJECT", material=simple("Emission", Color=(0, 0, 1, 1)))
    assert_like_cycles()


@pytest.mark.parametrize("scale", [(1, 1, 1), (-1, 1, 1), (-1, -1, 1), (-1, -1, -1)])
def test_collection_instances_stay_instances(scene, scale, monkeypatch):
    from irradia.worker.client import Worker

    monkey = add("monkey", simple("BsdfGlass", Color=(1, 0.5, 0.5, 1)), size=0.8, smooth=True)
    group = bpy.data.collections.new("group")
    group.objects.link(monkey)
    scene.collection.objects.unlink(monkey)
    for x in (-1, 0, 1):
        link("instance", None, (x, 0, 0), instance_type="COLLECTION", instance_collection=group, scale=scale)
    sent, original = [], Worker.render
    monkeypatch.setattr(Worker, "render", lambda self, *job: sent.append(job[0]) or original(self, *job))
    assert_like_cycles()
    assert len({id(model.mesh) for model in sent[0].models}) == 2
    assert sum(len(model.world_from_object) for model in sent[0].models) == 4


def test_hidden_instancer():
    grid = add("grid", x_subdivisions=3, y_subdivisions=3)
    assign(grid, instance_type="VERTS", show_instancer_for_render=False)
    add("cube", red(), size=0.3).parent = grid
    assert_like_cycles()


def test_object_flattened_by_its_scale():
    add("cube", red(), size=1.5).scale = (1, 1, 0)
    assert render()[24, 32, 0] > 4 * render()[24, 32, 1] > 0


@pytest.mark.parametrize("flag", ["visible_camera", "visible_shadow", "visible_diffuse"])
def test_ray_visibility(flag):
    setattr(add("cube", red(), size=1), flag, False)
    assert_like_cycles()


def test_far_from_the_origin(scene):
    add("monkey", red())
    for obj in scene.objects:
        obj.location.x += 5000
        obj.location.z += 300
    assert_like_cycles()
