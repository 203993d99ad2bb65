import bpy
import numpy as np
import pytest
from studio import add, add_light, assert_like_cycles, image, material, node, plug, render, set_world, simple, warnings

ORANGE = (0.8, 0.4, 0.1, 1)


def on_a_ball(look):
    set_world(0.3)
    add_light("AREA", (1, -1, 3), size=1.5, energy=40)
    add("plane", size=8, location=(0, 0, -1.01))
    return add("uv_sphere", look, smooth=True)


def on_a_card(color, scene):
    """Shows a colour as emission, on a plane that fills the picture."""
    scene.camera.location, scene.camera.rotation_euler = (0, 0, 2.7), (0, 0, 0)
    scene.cycles.samples = 32
    return add("plane", material(lambda tree: node(tree, "Emission", {0: color(tree)})))


def noise_image(alpha=False, **options):
    pixels = np.random.default_rng(1).random((6, 5, 4))
    pixels[..., 3] = pixels[..., 3] if alpha else 1
    return image(pixels, **options)


SHADERS = {
    "plastic": ("BsdfPrincipled", {"Base_Color": ORANGE, "Roughness": 0.3}),
    "rough": ("BsdfPrincipled", {"Base_Color": ORANGE, "Roughness": 1}),
    "lacquer": ("BsdfPrincipled", {"Base_Color": (0, 0, 0, 1), "Roughness": 0, "IOR": 2, "Specular_Tint": ORANGE}),
    "metal": ("BsdfPrincipled", {"Base_Color": ORANGE, "Metallic": 1, "Roughness": 0.7}),
    "half metal": ("BsdfPrincipled", {"Base_Color": ORANGE, "Metallic": 0.5, "Specular_IOR_Level": 1}),
    "tinted glass": ("BsdfPrincipled", {"Base_Color": ORANGE, "Transmission_Weight": 1, "Roughness": 0.1}),
    "ghost": ("BsdfPrincipled", {"Alpha": 0.4, "Emission_Color": ORANGE, "Emission_Strength": 0.5}),
    "high index": ("BsdfPrincipled", {"Base_Color": ORANGE, "IOR": 30, "Roughness": 0.3}),
    "coat": ("BsdfPrincipled", {"Base_Color": ORANGE, "Coat_Weight": 1, "Coat_Roughness": 0}),
    "stained coat": (
        "BsdfPrincipled",
        {"Metallic": 1, "Coat_Weight": 0.7, "Coat_Roughness": 0.4, "Coat_Tint": ORANGE, "Coat_IOR": 1.8},
    ),
    "velvet": ("BsdfPrincipled", {"Base_Color": (0.2, 0, 0, 1), "Sheen_Weight": 1, "Sheen_Roughness": 0.6}),
    "sheen": ("BsdfSheen", {"Color": ORANGE}),
    "translucent": ("BsdfTranslucent", {"Color": ORANGE}),
    "diffuse": ("BsdfDiffuse", {"Color": (1, 0, 0, 1)}),
    "mirror": ("BsdfAnisotropic", {"Color": ORANGE, "Roughness": 0}),
    "glossy": ("BsdfAnisotropic", {"Color": ORANGE, "Roughness": 0.5}),
    "glass": ("BsdfGlass", {"Roughness": 0}),
    "frosted": ("BsdfGlass", {"Roughness": 0.5, "Color": (0.7, 1, 0.9, 1)}),
    "transparent": ("BsdfTransparent", {"Color": ORANGE}),
}


@pytest.mark.parametrize("name", SHADERS)
def test_shader(name):
    kind, inputs = SHADERS[name]
    on_a_ball(simple(kind, **inputs))
    assert_like_cycles()
    assert not warnings()


@pytest.mark.parametrize("kind", ["BsdfRefraction", "BsdfGlass", "BsdfAnisotropic"])
def test_beckmann(kind):
    on_a_ball(material(lambda tree: node(tree, kind, {"Roughness": 0.5}, distribution="BECKMANN")))
    assert_like_cycles()


def test_no_material():
    on_a_ball(None).data.materials.clear()
    assert_like_cycles()


def test_mix_through_a_group_reroutes_and_a_muted_node():
    group = bpy.data.node_groups.new("varnish", "ShaderNodeTree")
    group.interface.new_socket("Color", socket_type="NodeSocketColor")
    group.interface.new_socket("Shader", in_out="OUTPUT", socket_type="NodeSocketShader")
    base = node(group, "BsdfDiffuse", {0: node(group, "NodeGroupInput")})
    mix = node(group, "MixShader", {0: node(group, "Fresnel"), 1: base, 2: node(group, "BsdfAnisotropic")})
    node(group, "NodeGroupOutput", {0: node(group, "NodeReroute", {0: mix})})

    def build(tree):
        muted = node(tree, "Invert", {1: node(tree, "TexImage", image=noise_image())}, mute=True)
        first, second = (node(tree, "Group", {0: color}, node_tree=group) for color in (muted, ORANGE))
        return node(tree, "MixShader", {0: 0.3, 1: first, 2: second})

    on_a_ball(material(build))
    assert_like_cycles()


def test_shader_to_rgb_counts_as_unconnected():
    def build(tree):
        glow = node(tree, "Emission", {"Color": (0.1, 0.6, 0.3, 1)})
        plug(tree, node(tree, "ShaderToRGB", {0: node(tree, "BsdfDiffuse")}), glow.inputs["Color"])
        return glow

    add("cube", material(build))
    assert_like_cycles()


@pytest.mark.parametrize("ray", ["Is Camera Ray", "Is Shadow Ray", "Is Diffuse Ray"])
def test_light_path(ray):
    def build(tree):
        solid, clear = node(tree, "BsdfDiffuse", {0: ORANGE}), node(tree, "BsdfTransparent")
        return node(tree, "MixShader", {0: node(tree, "LightPath").outputs[ray], 1: solid, 2: clear})

    on_a_ball(material(build))
    assert_like_cycles(mean=0.04)


@pytest.mark.parametrize(("space", "expected"), [("sRGB", 0.216), ("Non-Color", 0.502)])
def test_texel_of_128(scene, space, expected):
    grey = image([[(128 / 255,) * 3 + (1,)]], space=space)
    on_a_card(lambda tree: node(tree, "TexImage", image=grey), scene)
    assert render()[24, 32, :3] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "options", [{"space": "ACEScg"}, {"space": "Display P3"}, {"floats": True}, {"alpha": True}], ids=str
)
def test_image_storage(scene, options):
    on_a_card(lambda tree: node(tree, "TexImage", image=noise_image(**options)), scene)
    assert_like_cycles(local=0.03)


@pytest.mark.parametrize("extension", ["REPEAT", "EXTEND", "CLIP", "MIRROR"])
@pytest.mark.parametrize(("interpolation", "kind"), [("Linear", "POINT"), ("Closest", "TEXTURE")])
def test_image_mapping(scene, extension, interpolation, kind):
    def build(tree):
        inputs = {0: node(tree, "TexCoord").outputs["UV"], 1: (0.2, -0.3, 0), 2: (0.2, 0.1, 0.5), 3: (1.6, 0.7, 1)}
        vector = node(tree, "Mapping", inputs, vector_type=kind)
        return node(
            tree, "TexImage", {0: vector}, image=noise_image(), extension=extension, interpolation=interpolation
        )

    on_a_card(build, scene)
    assert_like_cycles(local=0.03)


def test_alpha_cut_out_and_its_shadow():
    pixels = np.random.default_rng(2).random((4, 4, 4))
    pixels[..., 3] = pixels[..., 3] > 0.5

    def build(tree):
        texture = node(tree, "TexImage", image=image(pixels), interpolation="Closest")
        return node(tree, "BsdfPrincipled", {"Base Color": texture, "Alpha": texture.outputs["Alpha"]})

    on_a_ball(material(build))
    assert_like_cycles()


@pytest.mark.parametrize("scale", [(1, 1, 1), (-1, 1, 1)])
@pytest.mark.parametrize("mirrored_uv", [False, True])
def test_normal_map(scale, mirrored_uv):
    tilted = image([[(0.8, 0.35, 0.85, 1)]], space="Non-Color")

    def build(tree):
        normal = node(tree, "NormalMap", {0: 0.8, 1: node(tree, "TexImage", image=tilted)})
        return node(tree, "Emission", {0: node(tree, "VectorMath", {0: normal, 1: (1, 1, 1)})})

    ball = add("uv_sphere", material(build), smooth=True)
    ball.scale = scale
    for corner in ball.data.uv_layers[0].uv if mirrored_uv else ():
        corner.vector.x *= -1
    assert_like_cycles(local=0.02)


@pytest.mark.parametrize(("kind", "domain"), [("BYTE_COLOR", "CORNER"), ("FLOAT_COLOR", "POINT")])
@pytest.mark.parametrize("reader", [("VertexColor", {}), ("Attribute", {"attribute_name": "paint"})], ids=str)
def test_colour_attribute(scene, kind, domain, reader):
    mesh = on_a_card(lambda tree: node(tree, reader[0], **reader[1]), scene).data
    mesh.color_attributes.new("paint", kind, domain).data.foreach_set("color", np.random.default_rng(3).random(16))
    mesh.color_attributes.render_color_index = 0
    assert_like_cycles(local=0.02)


def test_second_uv_map(scene):
    mesh = on_a_card(lambda tree: node(tree, "UVMap", uv_map="other"), scene).data
    mesh.uv_layers.new(name="other").uv.foreach_set("vector", np.random.default_rng(4).random(8))
    assert_like_cycles(local=0.02)


@pytest.mark.parametrize("space", ["OBJECT", "WORLD"])
def test_displacement_as_a_bump(space):
    look = simple("BsdfPrincipled", Metallic=1, Roughness=0.3)
    tree = look.node_tree
    height = node(tree, "Displacement", {"Height": node(tree, "TexNoise", {"Detail": 0}), "Scale": 0.2}, space=space)
    plug(tree, height, tree.nodes["Material Output"].inputs["Displacement"])
    on_a_ball(look).scale = (1.4, 1.4, 1)
    assert_like_cycles()


def test_a_backlit_leaf():
    def build(tree):
        return node(
            tree,
            "AddShader",
            {0: node(tree, "BsdfTranslucent", {0: ORANGE}), 1: node(tree, "BsdfDiffuse", {0: (0.1,) * 4})},
        )

    add_light("AREA", (0, 1, 2), energy=40)
    add("plane", size=8, location=(0, 0, -1))
    add("plane", material(build), rotation=(1.2, 0, 0))
    assert_like_cycles()


@pytest.mark.parametrize("kind", ["SubsurfaceScattering", "BsdfToon", "BsdfMetallic"])
def test_an_approximated_shader_is_near_and_named(kind):
    on_a_ball(simple(kind))
    assert_like_cycles(mean=0.15, local=0.2)
    assert "it is rendered as" in warnings()


def test_what_is_left_out_is_named():
    def build(tree):
        return node(tree, "BsdfPrincipled", {0: node(tree, "TexGabor", name="Cells"), "Anisotropic": 1}, name="Paint")

    on_a_ball(material(build, "Car <b>paint</b>")).name = "Bonnet"
    render()
    assert "Object 'Bonnet', material 'Car <b>paint</b>', node 'Cells': Gabor Texture is replaced" in warnings()
    assert "node 'Paint': anisotropy is left out" in warnings()
