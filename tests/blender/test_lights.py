from math import radians

import bpy
import numpy as np
import pytest
from studio import add, add_light, assert_like_cycles, assign, image, material, node, render, set_world, simple


@pytest.fixture
def floor():
    add("uv_sphere", radius=0.4, location=(0, 0, 0.4), smooth=True)
    return add("plane", size=6)


LAMPS = {
    "point": ("POINT", {"shadow_soft_size": 0}),
    "soft point": ("POINT", {"shadow_soft_size": 0.8, "use_soft_falloff": True}),
    "sphere": ("POINT", {"shadow_soft_size": 0.8, "use_soft_falloff": False}),
    "spot": ("SPOT", {"spot_size": radians(50), "spot_blend": 0.4, "shadow_soft_size": 0}),
    "wide spot": ("SPOT", {"spot_size": radians(70), "spot_blend": 0, "shadow_soft_size": 0.2}),
    "sun": ("SUN", {"angle": 0}),
    "wide sun": ("SUN", {"angle": radians(40)}),
    "rectangle": ("AREA", {"shape": "RECTANGLE", "size": 2, "size_y": 0.3}),
    "disk": ("AREA", {"shape": "DISK", "size": 1.5}),
    "narrow ellipse": ("AREA", {"shape": "ELLIPSE", "size": 1, "size_y": 0.5, "spread": radians(50)}),
    "warm and exposed": ("POINT", {"use_temperature": True, "temperature": 3000, "exposure": 1.5}),
    "area not normalised": ("AREA", {"size": 0.5, "normalize": False}),
    "sphere not normalised": ("POINT", {"shadow_soft_size": 0.5, "normalize": False}),
    "no shadow": ("POINT", {"use_shadow": False}),
}


@pytest.mark.parametrize("name", LAMPS)
def test_lamp(floor, name):
    kind, properties = LAMPS[name]
    add_light(kind, color=(1, 0.7, 0.4), **properties)
    assert_like_cycles()


@pytest.mark.parametrize("scale", [(2, 0.5, 1), (-1, 1, 1), (-1, -1, 1), (-1, -1, -1)])
@pytest.mark.parametrize("kind", ["AREA", "SPOT"])
@pytest.mark.slow
def test_scaled_lamp(scene, floor, kind, scale):
    scene.cycles.samples = 2048  # a lamp that is turned away lights by bounces alone, which are noisy
    add("plane", size=6, location=(0, 0, 5))
    add_light(kind).scale = scale
    assert_like_cycles(mean=0.04)


def test_more_lamps_than_rays_can_hit(floor):
    for x, y, z in np.random.default_rng(0).uniform((-2, -2, 1), (2, 2, 2), (50, 3)):
        add_light("POINT", (x, y, z), shadow_soft_size=0.1, energy=z * 5)
    assert_like_cycles()


def test_lamp_in_a_mirror():
    add("plane", simple("BsdfAnisotropic", Roughness=0), size=6)
    add_light("AREA", (0, 1.5, 2), size=1)
    assert_like_cycles()


@pytest.mark.parametrize("scale", [(1, 1, 1), (-1, 2, 1), (-1, -1, -1)])
def test_emissive_mesh(floor, scale):
    def front_only(tree):
        glow = node(tree, "Emission", {"Color": (1, 0.5, 0.2, 1), "Strength": 5})
        return node(tree, "MixShader", {0: node(tree, "NewGeometry").outputs["Backfacing"], 1: glow})

    add("ico_sphere", material(front_only), radius=0.3, location=(1, 0, 0.8)).scale = scale
    assert_like_cycles()


def test_an_emitter_that_shadow_rays_do_not_seek():
    add("plane", size=6)
    (glow := simple("Emission", Strength=2)).cycles.emission_sampling = "NONE"
    add("cube", glow, size=1.2, location=(0, 0, 0.9))
    assert_like_cycles()


def test_textured_emitter(floor):
    stripes = image([[(1, 0, 0, 1), (0, 0, 0, 1), (0, 0.5, 1, 1)]])
    look = material(lambda tree: node(tree, "Emission", {0: node(tree, "TexImage", image=stripes), 1: 4}))
    add("plane", look, size=2, location=(0, 1, 1.1), rotation=(radians(90), 0, 0))
    assert_like_cycles()


def test_hdri_with_a_sun(floor):
    pixels = np.ones((64, 128, 4)) * (0.1, 0.2, 0.4, 1)
    pixels[46:49, 20:23, :3] = (600, 500, 300)

    def turned(tree):
        vector = node(tree, "Mapping", {0: node(tree, "TexCoord"), "Rotation": (0.1, 0.2, 1)})
        return node(tree, "TexEnvironment", {0: vector}, image=image(pixels, floats=True))

    set_world(turned)
    assert_like_cycles()


@pytest.mark.parametrize("sun_disc", [False, True])
def test_sky_texture(scene, floor, sun_disc):
    set_world(lambda tree: node(tree, "TexSky", sun_disc=sun_disc, sun_elevation=0.6, sun_rotation=1))
    assign(scene.camera, location=(0, -4, 1), rotation_euler=(radians(90), 0, 0))
    assert_like_cycles()


def test_a_noise_world_keeps_its_fine_detail(scene):
    set_world(lambda tree: node(tree, "TexNoise", {"Scale": 2, "Detail": 4, "Roughness": 1}))
    assert_like_cycles(local=0.01)


def test_procedural_world_with_a_group_and_its_own_backdrop(scene, floor):
    group = bpy.data.node_groups.new("clouds", "ShaderNodeTree")
    group.interface.new_socket("Color", in_out="OUTPUT", socket_type="NodeSocketColor")
    ramp = node(group, "ValToRGB", {0: node(group, "TexGabor", {"Scale": 1})})
    ramp.color_ramp.elements.new(0.45).color = (1, 0.1, 0, 1)
    node(group, "NodeGroupOutput", {0: ramp})

    def build(tree):
        clouds, camera = node(tree, "Group", node_tree=group), node(tree, "LightPath").outputs["Is Camera Ray"]
        return node(tree, "MixRGB", {0: camera, 1: clouds, 2: (0.1, 0.1, 1, 1)}, blend_type="MULTIPLY")

    set_world(build)
    assign(scene.camera, location=(0, -4, 1), rotation_euler=(radians(90), 0, 0))
    assert_like_cycles()


@pytest.fixture
def room(scene):
    scene.camera.location = (0, -1.8, 2.4)
    add("cube", simple("BsdfDiffuse", Color=(0.8, 0.6, 0.4, 1)), size=6, location=(0, 0, 2.5))
    add("cube", size=0.8)
    return add_light("POINT", energy=100)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_bounces": 0},
        {"diffuse_bounces": 0},
        {"diffuse_bounces": 1},
        {"max_bounces": 2},
        {"max_bounces": 32, "diffuse_bounces": 32},
        {"sample_clamp_direct": 0.1},
        {"film_exposure": 3},
    ],
    ids=str,
)
def test_cycles_settings_hold(scene, room, settings):
    assign(scene.cycles, **settings)
    assert_like_cycles()


def test_indirect_clamp_holds(scene, room):
    free = render()[..., :3].mean()
    scene.cycles.sample_clamp_indirect = 0.02
    ours, _ = assert_like_cycles(mean=0.1, local=0.1)
    assert ours[..., :3].mean() < 0.8 * free
