import bpy
import numpy as np
import pytest
from studio import add, add_light, assert_like_cycles, assign, read_exr, render, render_passes, set_world, simple

from irradia_addon.export.passes import PASSES


@pytest.fixture
def cube(scene):
    scene.cycles.samples = 64
    return add("cube", simple("Emission"), size=0.5, location=(0.4, 0.2, 0.2))


@pytest.mark.parametrize("size", [(32, 64), (64, 32)])
@pytest.mark.parametrize("fit", ["AUTO", "HORIZONTAL", "VERTICAL"])
@pytest.mark.parametrize("kind", ["PERSP", "ORTHO"])
def test_framing(scene, cube, size, fit, kind):
    scene.render.resolution_x, scene.render.resolution_y = size
    assign(scene.camera.data, type=kind, sensor_fit=fit, shift_x=0.1, shift_y=-0.05, ortho_scale=3)
    assert_like_cycles()


def test_pixel_aspect_and_a_scaled_camera(scene, cube):
    scene.render.pixel_aspect_x, scene.render.resolution_percentage, scene.camera.scale = 1.5, 150, (3, 3, 3)
    assert_like_cycles()


@pytest.mark.parametrize("kind", ["PERSP", "ORTHO"])
def test_clipping(scene, kind):
    add("plane", simple("Emission"), size=20)
    assign(scene.camera.data, type=kind, clip_start=4.6, clip_end=5.5)
    ours, _ = assert_like_cycles()
    assert ours[0, :, :3].max() == ours[-1, :, :3].max() == 0


@pytest.mark.parametrize("crop", [False, True])
def test_border(scene, cube, crop):
    border = {"border_min_x": 0.43, "border_max_x": 0.9, "border_min_y": 0.3, "border_max_y": 0.68}
    assign(scene.render, use_border=True, use_crop_to_border=crop, **border)
    assert_like_cycles()


@pytest.mark.parametrize(
    ("kind", "width"), [("BOX", 3), ("GAUSSIAN", 3), ("BLACKMAN_HARRIS", 4), ("BLACKMAN_HARRIS", 0.1)]
)
def test_pixel_filter(scene, cube, kind, width):
    assign(scene.cycles, pixel_filter_type=kind, filter_width=width)
    ours, theirs = assert_like_cycles()
    assert np.square(ours[..., 0]).sum() == pytest.approx(np.square(theirs[..., 0]).sum(), rel=0.04)


def test_transparent_film(scene, cube):
    set_world(5)
    scene.render.film_transparent, scene.cycles.samples = True, 1024  # single pixels are compared
    add("plane", simple("BsdfPrincipled", Alpha=0.5), size=1, location=(-0.8, 0, 0))
    ours, theirs = assert_like_cycles()
    assert (ours[:4] == 0).all()
    assert abs(ours[..., 3] - theirs[..., 3]).max() < 0.1


@pytest.mark.parametrize("kind", ["PERSP", "ORTHO"])
def test_passes(scene, kind):
    scene.camera.data.type = kind
    add_light("SUN")
    add("uv_sphere", simple("BsdfPrincipled", Base_Color=(0.8, 0.4, 0.1, 1)), smooth=True)
    assign(bpy.context.view_layer, use_pass_z=True, use_pass_normal=True, use_pass_diffuse_color=True)
    ours, theirs = render_passes(), render_passes("CYCLES")
    inside = theirs["Normal.Z"] - theirs["Normal.Y"] > 0.8
    for label, _, channels, _ in (PASSES[name] for name in ("depth", "normal", "albedo")):
        for name in (f"{label}.{channel}" for channel in channels):
            assert abs(ours[name] - theirs[name])[inside].mean() < 0.03, name
            assert ours[name][0, 0] == theirs[name][0, 0], name


@pytest.mark.parametrize("persistent", [False, True])
def test_animation(scene, cube, tmp_path, persistent):
    color = cube.active_material.node_tree.nodes["Emission"].inputs[0]
    for frame, x, value in ((1, -1, (1, 0, 0, 1)), (3, 1, (0, 0, 1, 1))):
        cube.location.x, color.default_value = x, value
        cube.keyframe_insert("location", frame=frame)
        color.keyframe_insert("default_value", frame=frame)
    scene.frame_end, scene.render.use_persistent_data, scene.render.image_settings.file_format = (
        3,
        persistent,
        "OPEN_EXR",
    )
    for engine in ("IRRADIA", "CYCLES"):
        scene.render.engine, scene.render.filepath = engine, str(tmp_path / engine)
        bpy.ops.render.render(animation=True)
    for frame in (1, 2, 3):
        ours, theirs = (read_exr(tmp_path / f"{engine}{frame:04}.exr") for engine in ("IRRADIA", "CYCLES"))
        assert max(abs(ours[c] - theirs[c]).mean() for c in "RGB") < 0.002


def test_each_quality_is_closer_than_the_last(scene):
    set_world(0.5)
    add_light("AREA", energy=30)
    add("monkey", location=(0, 0, 0.7))
    add("plane", size=8)
    scene.cycles.samples = 512
    truth, errors = render("CYCLES"), []
    for scene.irradia.quality in ("DRAFT", "STANDARD", "HIGH"):
        errors.append(abs(render() - truth).mean())
    assert errors[0] > errors[1] > errors[2]


@pytest.mark.parametrize("persistent", [False, True])
def test_deformation_and_view_layers_across_frames(scene, cube, persistent):
    cube.shape_key_add()
    key = cube.shape_key_add()
    for point in key.data:
        point.co *= 3
    for frame in (1, 2):
        key.value = frame - 1
        key.keyframe_insert("value", frame=frame)
    group = bpy.data.collections.new("extra")
    scene.collection.children.link(group)
    ball = add("uv_sphere", simple("Emission"), radius=0.4, location=(-1.2, 0, 0))
    group.objects.link(ball)
    scene.collection.objects.unlink(ball)
    scene.view_layers.new("bare").layer_collection.children["extra"].indirect_only = True
    scene.render.use_persistent_data, means = persistent, {}
    for engine in ("IRRADIA", "CYCLES"):
        for frame in (1, 2):
            scene.frame_set(frame)
            means[engine, frame] = [
                render_passes(engine, layer)["Combined.R"].mean() for layer in ("ViewLayer", "bare")
            ]
    for frame in (1, 2):
        assert means["IRRADIA", frame] == pytest.approx(means["CYCLES", frame], rel=0.03)
