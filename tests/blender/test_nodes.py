"""Each node that computes a value, against Cycles."""

import runpy
from itertools import product
from pathlib import Path

import bpy
import numpy as np
import pytest
from studio import add, assert_like_cycles, assign, image, material, node, render, warnings

from irradia_addon.export.materials import NODES

ROOT = Path(__file__).resolve().parents[2]
OCTAVES = {"Detail": 2.4, "Roughness": 0.6, "Distortion": 0.7, "Offset": 0.6, "Randomness": 0.9, "Exponent": 1.5}
# For each node, the settings that go through all of their values together; then fixed settings and inputs.
COMPUTED = [
    ("Math", ["operation"], {}),
    ("VectorMath", ["operation"], {}),
    ("Mix", ["blend_type"], {"data_type": "RGBA"}),
    ("Mix", ["data_type"], {}),
    ("MixRGB", [], {"blend_type": "OVERLAY"}),
    ("MapRange", ["interpolation_type"], {}),
    ("Clamp", ["clamp_type"], {}),
    ("SeparateColor", ["mode"], {}),
    ("CombineColor", ["mode"], {}),
    ("Mapping", ["vector_type"], {}),
    ("VectorRotate", ["rotation_type"], {"invert": True}),
    *((kind, [], {}) for kind in ("HueSaturation", "Invert", "Gamma", "BrightContrast", "RGBToBW", "ValToRGB")),
    *((kind, [], {}) for kind in ("RGBCurve", "FloatCurve", "VectorCurve", "CombineXYZ", "SeparateXYZ", "Normal")),
    *((kind, [], {}) for kind in ("Value", "RGB")),
    ("TexNoise", ["noise_dimensions"], OCTAVES),
    ("TexNoise", ["noise_type"], OCTAVES | {"normalize": False}),
    ("TexWhiteNoise", ["noise_dimensions"], {}),
    ("TexVoronoi", ["voronoi_dimensions", "feature"], {"Smoothness": 0.6}),
    ("TexVoronoi", ["feature"], OCTAVES | {"normalize": True}),
    ("TexVoronoi", ["distance"], OCTAVES | {"normalize": True, "Detail": 0}),
    ("TexWave", ["bands_direction"], OCTAVES),
    ("TexWave", ["rings_direction"], {"wave_type": "RINGS", "wave_profile": "SAW"}),
    ("TexWave", ["wave_profile"], {"Phase Offset": 1}),
    ("TexGradient", ["gradient_type"], {}),
    ("TexMagic", [], {"Distortion": 1.2}),
    ("TexMagic", [], {"turbulence_depth": 10, "Distortion": 0.7}),
    ("TexChecker", [], {}),
    ("TexBrick", [], {"squash": 0.7, "squash_frequency": 3, "Mortar Size": 0.05, "Mortar Smooth": 0.5}),
]
INPUTS = (
    [("TexCoord", name) for name in ("Generated", "Object", "Normal", "Reflection")]
    + [("NewGeometry", name) for name in ("Position", "Normal", "True Normal", "Incoming")]
    + [("ObjectInfo", name) for name in ("Location", "Color", "Alpha", "Object Index", "Material Index", "Random")]
    + [("LayerWeight", "Facing"), ("LayerWeight", "Fresnel"), ("LightFalloff", "Quadratic")]
)


def enum(kind, name):
    items = getattr(bpy.types, f"ShaderNode{kind}").bl_rna.properties[name].enum_items
    return [item.identifier for item in items if item.identifier != "ROTATION"]


def shown(tree, socket):
    return node(tree, "Emission", {0: node(tree, "VectorMath", {0: socket}, operation="ABSOLUTE")})


def variant(tree, kind, settings, sources):
    """Its first inputs, or a texture's coordinates, change from texel to texel."""
    made = node(tree, kind, **{name: value for name, value in settings.items() if name.islower()})
    sockets = [socket for socket in made.inputs if socket.enabled]
    for socket in sockets:
        socket.default_value = settings.get(socket.name, socket.default_value)
    fed = [socket for socket in sockets if not kind.startswith("Tex") or socket.name in ("Vector", "W")]
    for socket, source in zip(fed, sources, strict=False):
        texel = node(tree, "TexImage", image=source, interpolation="Closest")
        tree.links.new((node(tree, "SeparateXYZ", {0: texel}) if socket.name == "W" else texel).outputs[0], socket)
    for curve in made.mapping.curves if hasattr(made, "mapping") else ():
        curve.points.new(0.4, 0.7)
    return [socket for socket in made.outputs if socket.enabled]


@pytest.mark.parametrize("kind", dict.fromkeys(kind for kind, _, _ in COMPUTED))
def test_computed(scene, kind):
    """One card for each output of each variant."""
    pixels = np.random.default_rng(5).uniform(-0.9 if kind.startswith("Tex") else 0.1, 0.9, (3, 4, 4, 4))
    pixels[..., 3] = 1
    sources, cards = [image(values, floats=True) for values in pixels], []
    for options, fixed in (entry[1:] for entry in COMPUTED if entry[0] == kind):
        for values in product(*(enum(kind, option) for option in options)):
            settings = fixed | dict(zip(options, values, strict=True))
            for index in range(
                len(variant(material(lambda tree: node(tree, "Emission")).node_tree, kind, settings, []))
            ):
                look = material(lambda tree, s=settings, i=index: shown(tree, variant(tree, kind, s, sources)[i]))
                add("plane", look, location=(2 * len(cards), 0, 0))
                cards.append((settings, index))
    assign(scene.camera, location=(len(cards) - 1, 0, 5), rotation_euler=(0, 0, 0))
    assign(scene.camera.data, type="ORTHO", ortho_scale=2 * len(cards))
    assign(scene.render, resolution_x=16 * len(cards), resolution_y=16)
    assign(scene.cycles, samples=1, pixel_filter_type="BOX")
    ours, theirs = (render(engine)[2::4, 2::4, :3] for engine in ("IRRADIA", "CYCLES"))
    errors = np.split(abs(ours - theirs) / (theirs + 0.1), len(cards), axis=1)
    wrong = [card for card, error in zip(cards, errors, strict=True) if np.quantile(error, 0.9) > 0.02]
    old_cells = kind == "TexVoronoi" and bpy.app.version < (5, 0)
    assert [card for card in wrong if not (old_cells and card[0].get("voronoi_dimensions") == "4D")] == []
    assert ("node" in warnings()) == old_cells


def on_a_ring(build):
    look = assign(material(lambda tree: shown(tree, build(tree))), pass_index=2)
    ring = add("torus", look, smooth=True, rotation=(0.5, 0.2, 0.3), location=(0.2, 0.1, 0.1))
    return assign(ring, scale=(1, 0.8, 1.3), color=(0.9, 0.5, 0.2, 0.7), pass_index=3, name="Réif")


@pytest.mark.parametrize(("kind", "output"), INPUTS)
def test_input(kind, output):
    on_a_ring(lambda tree: node(tree, kind).outputs[output])
    assert_like_cycles(local=0.03)


@pytest.mark.parametrize("kind", ["POINT", "NORMAL"])
@pytest.mark.parametrize("ends", [("WORLD", "OBJECT"), ("OBJECT", "WORLD")])
def test_vector_transform(kind, ends):
    options = {"vector_type": kind, "convert_from": ends[0], "convert_to": ends[1]}
    on_a_ring(lambda tree: node(tree, "VectorTransform", {0: (0.3, -0.6, 0.7)}, **options))
    assert_like_cycles(local=0.03)


@pytest.mark.parametrize(("projection", "blend"), [("BOX", 0), ("BOX", 0.5), ("SPHERE", 0), ("TUBE", 0)])
def test_image_projection(projection, blend):
    picture = image(np.random.default_rng(1).random((3, 3, 4)) * (1, 1, 1, 0) + (0, 0, 0, 1))
    options = {"image": picture, "projection": projection, "projection_blend": blend}
    on_a_ring(lambda tree: node(tree, "TexImage", {0: node(tree, "TexCoord")}, **options))
    assert_like_cycles(local=0.04)


@pytest.mark.parametrize("projection", ["EQUIRECTANGULAR", "MIRROR_BALL"])
def test_environment(projection):
    picture = image(np.random.default_rng(1).random((6, 6, 4)) * (1, 1, 1, 0) + (0, 0, 0, 1))
    on_a_ring(lambda tree: node(tree, "TexEnvironment", image=picture, projection=projection))
    assert_like_cycles(local=0.04)


@pytest.mark.parametrize("kelvin", [1500, 3200, 9000])
def test_blackbody(kelvin):
    on_a_ring(lambda tree: node(tree, "Blackbody", {0: kelvin}))
    assert_like_cycles()


@pytest.mark.parametrize(("coordinates", "invert"), [("Object", False), ("UV", True)])
def test_bump(coordinates, invert):
    def build(tree):
        height = node(tree, "TexNoise", {0: node(tree, "TexCoord").outputs[coordinates], "Scale": 3, "Detail": 0})
        return node(tree, "Bump", {"Height": height, "Distance": 0.4, "Strength": 0.8}, invert=invert)

    on_a_ring(build).scale.x *= -1
    assert_like_cycles(local=0.04)


@pytest.mark.parametrize("packed", [False, True])
def test_udim(tmp_path, packed):
    random = np.random.default_rng(6)
    for number in (1001, 1002, 1011):
        tile = image(random.random((2, 3, 4)) * (1, 1, 1, 0) + (0, 0, 0, 1))
        (tmp_path / f"skin.{number}.png").write_bytes(tile.packed_file.data)
    bpy.ops.image.open(filepath=str(tmp_path / "skin.1001.png"), use_udim_detecting=True)
    tiles = next(each for each in bpy.data.images if each.source == "TILED")
    if packed:
        tiles.pack()
        for file in tmp_path.iterdir():
            file.unlink()

    def build(tree):
        uv = node(tree, "VectorMath", {0: node(tree, "UVMap"), 1: (2, 2, 2)}, operation="MULTIPLY")
        return node(tree, "TexImage", {0: uv}, image=tiles, extension="EXTEND")

    on_a_ring(build)
    assert_like_cycles(local=0.04)


def test_every_supported_node_is_in_a_test():
    text = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    kinds = runpy.run_path(str(ROOT / "tools/node_table.py"))["node_kinds"]()
    assert set(NODES) <= set(kinds.values())
    assert [
        name for name, kind in kinds.items() if kind in NODES and f'"{name.removeprefix("ShaderNode")}"' not in text
    ] == []


@pytest.mark.skipif(bpy.app.version[:2] != (5, 0), reason="the table lists the nodes of Blender 5.0")
def test_the_docs_table_is_what_the_code_says():
    table = runpy.run_path(str(ROOT / "tools/node_table.py"))["table"]()
    assert table in (ROOT / "docs/features.md").read_text(), "run tools/node_table.py"
