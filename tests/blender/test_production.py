"""What artists' scenes hold beside meshes and plain lamps, against Cycles."""

import bpy
import numpy as np
import pytest
from studio import (
    add,
    add_light,
    assert_like_cycles,
    assign,
    link,
    material,
    node,
    plug,
    render,
    render_passes,
    set_world,
    simple,
    tree_of,
    warnings,
)

from irradia.errors import IrradiaError
from irradia_addon.export import ies
from irradia_addon.export.passes import PASSES

ORANGE = (0.8, 0.4, 0.1, 1)


def still_life():
    set_world(0.3)
    add_light("SUN", (2, 0, 2), energy=2)
    return add("plane", size=12, location=(0, 0, -1)), add(
        "uv_sphere", simple("BsdfPrincipled", Base_Color=ORANGE), smooth=True
    )


@pytest.mark.parametrize(("kind", "fstop"), [("PERSP", 0.05), ("ORTHO", 1)])
@pytest.mark.parametrize("blades", [0, 3])
def test_depth_of_field(scene, kind, fstop, blades):
    add("uv_sphere", simple("Emission"), radius=0.2)
    scene.camera.data.type = kind
    target = link("Focus", None, scene.camera.location * 0.4)
    shape = {"aperture_blades": blades, "aperture_rotation": 0.4, "aperture_ratio": 1.3}
    assign(scene.camera.data.dof, use_dof=True, aperture_fstop=fstop, focus_object=target, **shape)
    assert_like_cycles(local=0.12)


@pytest.mark.parametrize(
    "kind", [item.identifier for item in bpy.types.Camera.bl_rna.properties["panorama_type"].enum_items]
)
def test_panoramic_camera(scene, kind):
    set_world(lambda tree: node(tree, "VectorMath", {0: node(tree, "TexCoord"), 1: (1, 1, 1)}))
    add("cube", location=(1, 0, 1))
    assign(
        scene.camera.data,
        type="PANO",
        panorama_type=kind,
        longitude_min=-2,
        latitude_max=1,
        central_cylindrical_range_u_min=-1,
    )
    scene.cycles.samples = 32
    assert_like_cycles(local=0.02)


@pytest.mark.parametrize("how", ["object", "shader"])
@pytest.mark.parametrize("transparent", [False, True])
def test_holdout(scene, how, transparent):
    _, ball = still_life()
    scene.render.film_transparent, ball.is_holdout = transparent, how == "object"
    if how == "shader":
        ball.data.materials[0] = simple("Holdout")
    ours, theirs = assert_like_cycles()
    assert abs(ours - theirs)[..., 3].mean() < 0.01


@pytest.mark.parametrize("transparent", [False, True])
def test_shadow_catcher(scene, transparent):
    floor, _ = still_life()
    floor.is_shadow_catcher, scene.render.film_transparent = True, transparent
    ours, theirs = assert_like_cycles()
    assert abs(ours - theirs)[..., 3].mean() < 0.02


def test_light_passes_match_and_add_up(scene):
    still_life()[0].scale = (0.2,) * 3
    add("cube", simple("Emission", Strength=2), size=0.5, location=(-1.3, 0, 0))
    assign(bpy.context.view_layer, **{switch: True for _, switch, _, _ in PASSES.values()})
    ours, theirs = (
        {
            name: np.dstack([passes[f"{label}.{c}"] for c in "RGB"])
            for name, (label, *_, kind) in PASSES.items()
            if kind == "COLOR"
        }
        for passes in (render_passes(), render_passes("CYCLES"))
    )

    def terms(passes):
        lobes = ("diffuse", "albedo"), ("glossy", "glossy_color")
        lit = [passes[f"{lobe}_{kind}"] * passes[color] for lobe, color in lobes for kind in ("direct", "indirect")]
        return np.array([*lit, passes["emission"], passes["environment"]])

    np.testing.assert_allclose(terms(ours).mean(axis=(1, 2)), terms(theirs).mean(axis=(1, 2)), rtol=0.12, atol=5e-4)
    np.testing.assert_allclose(terms(ours).sum(axis=0), render()[..., :3], atol=0.02)


def absorbing(surface, color, density):
    look = material(lambda tree: node(tree, "BsdfGlass", {"IOR": 1.3, "Roughness": 0}))
    tree, output = look.node_tree, look.node_tree.nodes["Material Output"]
    plug(tree, node(tree, "VolumeAbsorption", {"Color": (*color, 1), "Density": density}), output.inputs["Volume"])
    if not surface:
        tree.links.remove(output.inputs["Surface"].links[0])
    return look


def test_a_drink_that_overlaps_its_glass_absorbs():
    set_world(0.8)
    glass = add("cube", absorbing(True, (0.8, 0.9, 1), 2), size=1.6)
    glass.modifiers.new("Wall", "SOLIDIFY").thickness = 0.1
    add("cube", absorbing(True, (0.9, 0.4, 0.1), 1.5), size=1.5)
    assert_like_cycles()
    assert not warnings()


def test_a_volume_with_no_surface_tints_what_is_in_it_and_its_shadow():
    add("plane", size=8)
    add("cube", absorbing(False, (0.2, 0.6, 0.9), 1), size=1.8, location=(0, 0, 0.3))
    add_light("SUN", (2, 0, 2), energy=3)
    assert_like_cycles()
    assert not warnings()


def test_a_pass_that_is_missing_is_named():
    bpy.context.view_layer.use_pass_cryptomatte_object = True
    render()
    assert "The Cryptomatte Object pass is left out" in warnings()


def photometry(turns):
    candelas = np.outer(1 + 0.7 * np.sin(np.radians(turns) + 0.5), 400 * np.cos(np.radians(np.arange(0, 91, 10))) ** 2)
    rows = [[1, -1, 2, 10, len(turns), 1, 2, 0, 0, 0], [0.9, 1, 10], range(0, 91, 10), turns, *candelas.round(2)]
    return "IESNA:LM-63-2002\r\n[MANUFAC] Lumière\r\nTILT=NONE\r\n" + "\r\n".join(
        " ".join(map(str, row)) for row in rows
    )


@pytest.mark.parametrize("last", [0, 90, 180, 360])
def test_ies(tmp_path, last):
    if not last and bpy.app.version < (5, 0):
        pytest.skip("this Cycles is 8% brighter than later ones for a profile of one plane")
    add("plane", size=8)
    (tmp_path / "lamp.ies").write_bytes(photometry(list(range(0, last + 1, 15))).encode("latin-1"))
    tree = tree_of(add_light("POINT", (0.2, 0.1, 0.8), energy=1, shadow_soft_size=0).data)
    plug(
        tree,
        node(tree, "TexIES", mode="EXTERNAL", filepath=str(tmp_path / "lamp.ies")),
        tree.nodes["Emission"].inputs[1],
    )
    assert_like_cycles()
    assert not warnings()


def test_damaged_ies_data_is_refused_or_read():
    text, random = photometry([0, 90]), np.random.default_rng(0)
    for _ in range(300):
        words = text.split()
        words[random.integers(len(words))] = random.choice(["", "-1", "1e30", "nan", "x", "0", "TILT=INCLUDE"])
        try:
            assert np.isfinite(ies.parse(" ".join(words))).all()
        except IrradiaError as error:
            assert "IES data" in str(error)


def test_a_thousand_lamps():
    add("plane", size=40)
    random = np.random.default_rng(0)
    lights = [assign(bpy.data.lights.new("Lamp", "POINT"), energy=1, color=color) for color in np.eye(3)]
    for index, place in enumerate(random.uniform((-10, -10, 0.2), (10, 10, 0.4), (1000, 3))):
        link("Lamp", lights[index % 3], place)
    bpy.context.scene.cycles.samples = 512  # Cycles is the noisier here
    assert_like_cycles(local=0.08)


def strand_colors(tree):
    info = node(tree, "HairInfo")
    color = node(
        tree, "CombineXYZ", {0: info.outputs["Intercept"], 1: info.outputs["Random"], 2: info.outputs["Length"]}
    )
    return node(tree, "BsdfDiffuse", {0: color})


def hair_curves(look):
    curves, random = bpy.data.hair_curves.new("Hair"), np.random.default_rng(0)
    curves.add_curves([4] * 150)
    points = random.uniform(-1, 1, (150, 1, 3)) * (1, 1, 0) + random.normal((0, 0, 0.3), 0.1, (150, 4, 3)).cumsum(
        axis=1
    )
    curves.attributes["position"].data.foreach_set("vector", points.ravel())
    curves.attributes.new("radius", "FLOAT", "POINT").data.foreach_set("value", [0.02, 0.02, 0.015, 0.01] * 150)
    curves.materials.append(look)
    link("Hair", curves)


def test_hair_curves():
    set_world(0.5)
    hair_curves(material(strand_colors))
    assert_like_cycles()
    assert not warnings()


@pytest.mark.parametrize("kind", ["BsdfHair", "BsdfHairPrincipled"])
def test_hair_shaders_are_near(kind):
    set_world(0.5)
    hair_curves(simple(kind))
    assert_like_cycles(mean=0.1, local=0.1)
    assert "glossy surface" in warnings()


@pytest.mark.parametrize("children", ["NONE", "INTERPOLATED"])
def test_particle_hair(children):
    set_world(0.5)
    scalp = add(
        "uv_sphere",
        material(lambda tree: node(tree, "BsdfDiffuse", {0: node(tree, "UVMap")})),
        radius=0.5,
        location=(0.3, 0, 0),
    )
    scalp.show_instancer_for_render = children == "NONE"
    settings = scalp.modifiers.new("Hair", "PARTICLE_SYSTEM").particle_system.settings
    assign(
        settings,
        type="HAIR",
        count=100,
        hair_length=0.6,
        radius_scale=0.05,
        child_type=children,
        rendered_child_count=3,
    )
    assert_like_cycles()


def test_instances_have_their_own_random_numbers(scene):
    shown = material(lambda tree: node(tree, "Emission", {0: node(tree, "ObjectInfo").outputs["Random"]}))
    bead = add("cube", shown, size=0.3)
    bead.parent = assign(
        add("grid", x_subdivisions=3, y_subdivisions=3), instance_type="VERTS", show_instancer_for_render=False
    )
    assert_like_cycles()


def test_nested_glass():
    still_life()[1].data.materials[0] = simple("BsdfGlass", Roughness=0)
    add("uv_sphere", simple("BsdfGlass", Roughness=0, IOR=1.2, Color=ORANGE), smooth=True, radius=0.6)
    assert_like_cycles()
