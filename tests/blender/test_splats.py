"""Splat objects: import, export, editing, and how each engine shows them."""

from pathlib import Path

import bpy
import numpy as np
import pytest
from mathutils import Quaternion
from splat_samples import SHARED, assert_close, covariances, matched, needs_shared, random_splats
from studio import add, aim, assign, centroid, link, material, node, render, set_world, simple

from irradia import formats
from irradia.splats.data import Splats
from irradia.splats.transform import UPRIGHT, transform
from irradia_addon.splats import attributes, objects
from irradia_addon.splats.webp import CODEC

native = pytest.mark.skipif(not attributes.IS_NATIVE, reason="needs Blender 5.3")


@pytest.fixture
def load(tmp_path):
    def load(splats, name="in.ply", **options):
        formats.write(tmp_path / name, splats, codec=CODEC)
        bpy.ops.irradia.import_splats(filepath=str(tmp_path / name), **options)
        return bpy.context.object

    return load


@pytest.fixture
def export(tmp_path):
    def export(name="out.ply", **options):
        bpy.ops.irradia.export_splats(filepath=str(tmp_path / name), **options)
        return formats.read(tmp_path / name, CODEC)[0]

    return export


def axes_markers(is_points=False):
    """Red on +X, green on -Y, which is up, and blue on +Z."""
    markers = Splats.of_points(np.array([[1, 0, 0], [0, -1, 0], [0, 0, 1]]), np.eye(3) * 0.8, np.array(0.3))
    markers.is_points = is_points
    return markers


def test_a_y_down_file_stands_upright_and_exports_unchanged(scene, load, export):
    obj = load(axes_markers())
    assert (obj.name, obj.type, scene.view_settings.view_transform) == ("in", "POINTCLOUD", "Standard")
    assert objects.gather([obj], "Z")[0].positions == pytest.approx(
        np.array([[1, 0, 0], [0, 0, 1], [0, 1, 0]]), abs=1e-6
    )
    for up in UPRIGHT:
        splats = random_splats(50)
        load(splats, up=up)
        assert_close(splats, export())


@pytest.mark.parametrize("name", ["a.sog", "a/meta.json"])
def test_sog_through_blenders_codec(load, export, name):
    splats = random_splats(300)
    load(splats, name)
    assert_close(splats, matched(splats, export(name)), (0.0002, 0.03, 0.03, 0.005, 0.002, 2))


@needs_shared
def test_other_programs_files_open():
    for path in (path for path in SHARED.rglob("*.*") if path.name.endswith(formats.ENDINGS)):
        assert bpy.ops.irradia.import_splats(filepath=str(path)) == {"FINISHED"}
    plain, other = (objects.gather([bpy.data.objects[name]])[0] for name in ("lod6", "playbot6"))
    assert_close(plain, matched(plain, other), (0.001, 0.04, 4.3, 0.7, 0.005, 2))


@pytest.mark.parametrize("scale", [(2, 2, 2), (-1, 1, 1), (1, 2, -3)])
def test_export_applies_the_transform(load, export, scale):
    splats = random_splats(50)
    obj = assign(load(splats, up="Z"), location=(1, 2, 3), rotation_euler=(0.3, 1, 2), scale=scale)
    result, linear = export(), np.array(obj.matrix_world)[:3, :3]
    assert covariances(result) == pytest.approx(linear @ covariances(splats) @ linear.T, abs=1e-5)
    transform(splats, np.array(obj.matrix_world))
    assert result.sh == pytest.approx(splats.sh, abs=1e-5)
    assert result.positions == pytest.approx(splats.positions, abs=1e-5)


def test_export_takes_modifiers_and_joins_the_selection(load, export):
    first, tree = load(random_splats(30, 1)), bpy.data.node_groups.new("first ten", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    kinds = "NodeGroupInput", "GeometryNodeDeleteGeometry", "NodeGroupOutput", "GeometryNodeInputIndex"
    source, delete, output, index = map(tree.nodes.new, kinds)
    for start, end in ((source, delete.inputs[0]), (index, delete.inputs[1]), (delete, output.inputs[0])):
        tree.links.new(start.outputs[0], end)
    first.modifiers.new("only the first", "NODES").node_group = tree
    load(random_splats(5, 3))
    first.select_set(True)
    assert (len(result := export()), result.degree) == (6, 3)


def test_points_stay_points(load, export):
    obj = load(axes_markers(is_points=True))
    assert attributes.BASE not in obj.data.attributes
    assert (result := export()).is_points
    assert result.colors == pytest.approx(np.eye(3) * 0.8, abs=0.003)


def test_a_bad_file_changes_nothing(scene, tmp_path):
    (tmp_path / "a.ply").write_text("ply\nformat")
    with pytest.raises(RuntimeError, match="truncated"):
        bpy.ops.irradia.import_splats(filepath=str(tmp_path / "a.ply"))
    assert (len(bpy.data.pointclouds), scene.view_settings.view_transform) == (0, "AgX")


def test_edits_keep_other_attributes_and_objects(load, tmp_path):
    bystander, splats = load(random_splats(10)), random_splats(4000, 1, size=0.03)
    splats.positions[0] = 9
    obj = load(splats, up="Z")
    attributes.put(obj.data, "mine", "FLOAT", splats.positions[:, 0])
    bystander.select_set(True)
    bpy.ops.irradia.remove_floaters(neighbours=1)
    assert len(obj.data.points) == 3999
    link("box", None, (1, 0, 0), scale=(1, 5, 5))
    bpy.ops.irradia.crop_splats(box="box")
    assert_close(splats[(splats.positions[:, 0] > 0) & (splats.positions[:, 0] < 2)], attributes.read(obj.data))
    bpy.ops.irradia.reduce_splats(count=1000)
    assert attributes.get(obj.data, "mine", np.empty(1000, np.float32)) == pytest.approx(
        attributes.read(obj.data).positions[:, 0]
    )
    with pytest.raises(RuntimeError, match="every splat"):
        bpy.ops.irradia.crop_splats(box="box", invert=True)
    assert (len(bystander.data.points), bystander.select_get()) == (10, True)
    bystander.select_set(False)
    bpy.ops.irradia.fit_splats(megabytes=0.01, format=".spz")
    bpy.ops.irradia.export_splats(filepath=str(tmp_path / "a.spz"))
    assert 9000 < (tmp_path / "a.spz").stat().st_size <= 10_000


@pytest.mark.parametrize("is_points", [False, True])
@pytest.mark.parametrize("engine", ["IRRADIA", "CYCLES"])
def test_colours_in_front_of_and_behind_a_mesh(scene, load, engine, is_points):
    markers = axes_markers(is_points)
    obj = objects.create("markers", markers)
    objects.suit_the_scene(scene, True)
    aim(assign(scene.camera, location=(0, -32, 0))).data.lens = 360
    scene.render.resolution_y = 64
    add("cube", simple("Emission", Color=(1, 1, 1, 1)), location=(0, 0.5, 0), scale=(2, 0.01, 2))
    if not (attributes.IS_NATIVE or is_points):  # the quads lie across the two longest axes
        attributes.put(obj.data, "scale", "FLOAT_VECTOR", markers.scales * np.float32([1, 1, 0.5]))
    image = render(engine)[..., :3]
    seen = np.array([image[31:33, 51:53], image[11:13, 31:33], image[31:33, 31:33]]).mean(axis=(1, 2))
    assert seen == pytest.approx(np.array([[0.604, 0, 0], [0, 0.604, 0], [1, 1, 1]]), abs=0.09)


def test_a_scanned_room_lights_and_shades_a_mesh(scene, load):
    """As the same room does when it is a glowing mesh: red on one side, blue on the other, and shut to the sky."""
    set_world(5)
    directions = np.random.default_rng(0).normal(size=(30_000, 3))
    room = Splats.empty(len(directions), 0)
    room.positions[:] = 8 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    room.scales[:], room.rotations[:], room.opacities[:] = 0.15, (1, 0, 0, 0), 1
    room.set_colors(np.where(room.positions[:, :1] > 0, (1, 0, 0), (0, 0, 1)))
    add("uv_sphere", smooth=True, radius=0.8)
    scan = load(room)
    ours = render()[18:30, 24:40, :3]
    bpy.data.objects.remove(scan)

    def glow(tree):
        side = node(
            tree, "Math", {0: node(tree, "SeparateXYZ", {0: node(tree, "NewGeometry")}), 1: 0}, operation="GREATER_THAN"
        )
        return node(tree, "Emission", {0: node(tree, "MixRGB", {0: side, 1: (0, 0, 1, 1), 2: (1, 0, 0, 1)})})

    add("uv_sphere", material(glow), radius=8)
    strips = (each.reshape(12, 4, 4, 3).mean(axis=(0, 2)) for each in (ours, render("CYCLES")[18:30, 24:40, :3]))
    np.testing.assert_allclose(*strips, atol=0.02)


def test_splats_in_a_panorama(scene, load):
    load(axes_markers())
    scene.camera.data.lens = 18
    flat = render()
    assign(scene.camera.data, type="PANO", panorama_type="EQUIANGULAR_CUBEMAP_FACE")
    scene.render.resolution_y = 64
    bent = render()
    for channel in range(3):
        x, y = (
            centroid(picture[..., [channel] * 3])[::-1] + 0.5 - np.array(picture.shape[1::-1]) / 2
            for picture in (flat, bent)
        )
        np.testing.assert_allclose(np.arctan(x / 32) * 128 / np.pi, y, atol=0.5)


@pytest.mark.skipif(attributes.IS_NATIVE, reason="this Blender draws splats itself")
def test_each_stand_in_lies_across_its_splats_two_longest_axes(load):
    obj = load(random_splats(70))
    splats = attributes.read(obj.data)
    geometry = obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).evaluated_geometry()
    quads = np.array([vertex.co for vertex in geometry.mesh.vertices]).reshape(-1, 4, 3)
    assert not np.ptp(quads[70:], axis=1).any()
    for quad, position, scales, rotation, opacity in zip(
        quads, splats.positions, splats.scales, splats.rotations, splats.opacities, strict=False
    ):
        local, reach = (quad - position) @ Quaternion(rotation).to_matrix(), np.sqrt(max(2 * np.log(opacity / 0.03), 0))
        np.testing.assert_allclose(abs(local), [reach * scales * (scales > scales.min())] * 4, atol=1e-5)


@native
def test_irradia_shows_what_cycles_shows_also_mirrored_and_after_an_edit(scene, load):
    splats = random_splats(60, 3, size=0.06)
    splats.sh[1:] *= 2
    obj = assign(load(splats), rotation_euler=(1, 2, 3), scale=(-1, 1, 1))
    scene.render.resolution_x, scene.render.resolution_y, scene.render.use_persistent_data = 256, 192, True
    render()
    bpy.ops.irradia.reduce_splats(count=20)
    obj.location.x = 0.2
    ours, theirs = render()[..., :3], render("CYCLES")[..., :3]
    # Cycles blends splats in linear light, and Irradia in sRGB, as they were trained.
    assert abs(ours - theirs).mean() < 0.2 * theirs.mean()


@native
@pytest.mark.parametrize(("name", "version"), [("a.ply", 4), ("a.spz", 2), ("a.spz", 3), ("a.spz", 4)])
def test_blenders_own_importers_read_the_same_values(load, export, tmp_path, name, version):
    load(random_splats(100))
    ours = export(name, spz_version=version)
    getattr(bpy.ops.wm, f"{name[2:]}_import")(filepath=str(tmp_path / name))
    theirs = objects.gather([bpy.context.object], "Z" if name == "a.ply" else "-Y")[0]
    assert_close(ours, theirs, (1e-5, 1e-5, 1e-5, 1e-5, 1e-5, 0.1))


def test_a_file_saved_by_blender_4_5_opens_whole():
    """It holds `random_splats(40)`, as Import Splats made them."""
    bpy.ops.wm.open_mainfile(filepath=str(Path(__file__).with_name("splats_from_4_5.blend")))
    obj = bpy.data.objects["splats"]
    assert_close(random_splats(40), objects.gather([obj])[0])
    if attributes.IS_NATIVE:
        assert (obj.data.type, obj.data.attributes[attributes.BASE].data_type) == ("GAUSSIAN_SPLAT", "FLOAT4")
    assert len(obj.modifiers) == (not attributes.IS_NATIVE)
