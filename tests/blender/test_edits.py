"""With Persistent Data, a render after an edit must equal one that starts afresh."""

import bpy
import numpy as np
import pytest
from studio import add, add_light, assert_like_cycles, assign, image, link, material, node, render, set_world, simple

from irradia_addon.export import objects as exporting
from irradia_addon.export import world


def paint(things):
    things["image"].pixels = (0, 0, 1, 1)
    things["image"].update()
    things["image"].update_tag()


def reshape(things):
    things["cube"].data.vertices[1].co.z += 1
    things["cube"].data.update()


def recolour_in_group(things):
    things["group"].nodes["RGB" if "RGB" in things["group"].nodes else "Color"].outputs[0].default_value = (1, 0, 1, 1)


EDITS = {
    "move": lambda things: assign(things["cube"], location=(1, 0, 0)),
    "hide": lambda things: assign(things["cube"], hide_render=True),
    "delete": lambda things: bpy.data.objects.remove(things["cube"]),
    "duplicate": lambda things: link("copy", things["cube"].data, (-1.2, 0, 0)),
    "modifier": lambda things: things["cube"].modifiers.new("", "SUBSURF"),
    "vertex": reshape,
    "material": lambda things: assign(things["cube"], active_material=simple("Emission")),
    "group": recolour_in_group,
    "group and vertex": lambda things: (recolour_in_group(things), reshape(things)),
    "image": paint,
    "text": lambda things: assign(things["text"].data, body="WWW"),
    "light": lambda things: assign(things["light"].data, energy=200),
    "world colour": lambda things: assign(things["sky"].inputs[1], default_value=4),
    "other world": lambda things: set_world(1),
    "camera": lambda things: assign(bpy.context.scene.camera, location=(0.5, -3, 4)),
}


@pytest.fixture
def things(scene):
    scene.render.use_persistent_data, scene.irradia.quality = True, "STANDARD"
    set_world(0.2)
    texel = image([[(1, 1, 0, 1)]])
    group = bpy.data.node_groups.new("tint", "ShaderNodeTree")
    group.interface.new_socket("Color", in_out="OUTPUT", socket_type="NodeSocketColor")
    node(group, "NodeGroupOutput", {0: node(group, "RGB")})
    add("plane", material(lambda tree: node(tree, "BsdfDiffuse", {0: node(tree, "TexImage", image=texel)})), size=6)
    cube = add(
        "cube", material(lambda tree: node(tree, "BsdfDiffuse", {0: node(tree, "Group", node_tree=group)})), size=1
    )
    text = link("Text", assign(bpy.data.curves.new("Text", "FONT"), body="i"), (-1.5, -1.2, 0.1))
    sky = scene.world.node_tree.nodes["Background"]
    return {"cube": cube, "image": texel, "group": group, "text": text, "light": add_light("POINT"), "sky": sky}


@pytest.mark.parametrize("edit", EDITS)
def test_edit(scene, things, edit):
    before = render()
    EDITS[edit](things)
    after = render()
    scene.render.use_persistent_data = False
    fresh = render()
    assert abs(after - fresh).mean() < 0.2 * abs(before - fresh).mean()


@pytest.mark.parametrize("edit", ["move", "group"])
def test_an_edit_that_leaves_the_shapes_reads_no_mesh_again(things, monkeypatch, edit):
    before = render()
    read, original = [], exporting.read_mesh
    monkeypatch.setattr(exporting, "read_mesh", lambda mesh, *rest: read.append(mesh.name) or original(mesh, *rest))
    EDITS[edit](things)
    assert not np.allclose(render(), before)
    assert not read


def test_a_textured_worlds_strength_scales_the_picture(scene):
    scene.render.use_persistent_data = True
    set_world(lambda tree: node(tree, "TexGradient"))
    add("cube", simple("BsdfDiffuse"), size=1)
    strength, pictures = scene.world.node_tree.nodes["Background"].inputs["Strength"], {}
    for strength.default_value in (1, 3, 0, 0.5):
        pictures[strength.default_value] = render()[..., :3]
    for factor, picture in pictures.items():
        assert abs(picture - factor * pictures[1]).mean() <= 0.02 * factor * pictures[1].mean()


def test_a_baked_worlds_strength_needs_no_new_bake(scene, monkeypatch):
    set_world(lambda tree: node(tree, "TexGabor"))
    strength = scene.world.node_tree.nodes["Background"].inputs["Strength"]
    render()
    monkeypatch.setattr(world, "launcher", lambda: None)
    strength.default_value = 3
    assert_like_cycles()
