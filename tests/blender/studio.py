"""Builds small scenes, and renders them with both engines."""

import tempfile
from pathlib import Path

import bpy
import numpy as np
from mathutils import Vector

from irradia_addon.export import differences

bpy.utils.expose_bundled_modules()
import OpenImageIO  # noqa: E402


def link(name, data, location=(0, 0, 0), **properties):
    obj = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(obj)
    return assign(obj, location=location, **properties)


def assign(owner, **properties):
    for name, value in properties.items():
        setattr(owner, name, value)
    return owner


def aim(obj, target=(0, 0, 0)):
    obj.rotation_euler = (obj.location - Vector(target)).to_track_quat("Z", "Y").to_euler()
    return obj


def add_camera(location=(0, -3, 4)):
    bpy.context.scene.camera = aim(link("Camera", bpy.data.cameras.new("Camera"), location))
    return bpy.context.scene.camera


def add_light(kind, location=(0.5, -0.5, 2), **properties):
    return aim(link(kind, assign(bpy.data.lights.new(kind, kind), **properties), location))


def tree_of(owner):
    if bpy.app.version < (5, int(isinstance(owner, bpy.types.Light))):
        owner.use_nodes = True
    return owner.node_tree


def node(tree, kind, inputs=None, **properties):
    """An input is a value, a node's first output, or a socket."""
    made = assign(tree.nodes.new(kind if kind.startswith("Node") else f"ShaderNode{kind}"), **properties)
    for key, value in (inputs or {}).items():
        plug(tree, value, made.inputs[key])
    return made


def plug(tree, value, socket):
    if isinstance(value, bpy.types.Node):
        value = next(output for output in value.outputs if output.enabled)
    if isinstance(value, bpy.types.NodeSocket):
        tree.links.new(value, socket)
    else:
        socket.default_value = value


def set_world(color):
    """A grey level, or a function from the tree to a colour's node."""
    bpy.context.scene.world = bpy.data.worlds.new("World")
    tree = tree_of(bpy.context.scene.world)
    plug(tree, color(tree) if callable(color) else (color, color, color, 1), tree.nodes["Background"].inputs[0])


def material(build, name="Material"):
    """`build` takes the tree, and returns what feeds the surface."""
    result = bpy.data.materials.new(name)
    tree = tree_of(result)
    plug(tree, build(tree), tree.nodes["Material Output"].inputs["Surface"])
    return result


def simple(kind, **inputs):
    return material(lambda tree: node(tree, kind, {k.replace("_", " "): v for k, v in inputs.items()}))


def add(shape, look=None, smooth=False, **options):
    getattr(bpy.ops.mesh, f"primitive_{shape}_add")(**options)
    obj = bpy.context.object
    obj.data.materials.append(look or simple("BsdfDiffuse", Color=(0.6, 0.6, 0.6, 1)))
    if smooth:
        obj.data.shade_smooth()
    return obj


def image(pixels, name="image", space="sRGB", floats=False):
    """From [H, W, 4] values, through a file, as an artist's would come."""
    pixels = np.asarray(pixels, np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, f"{name}.{'exr' if floats else 'png'}"))
        spec = OpenImageIO.ImageSpec(*pixels.shape[1::-1], 4, "float" if floats else "uint8")
        spec.attribute("oiio:UnassociatedAlpha", int(not floats))
        writer = OpenImageIO.ImageOutput.create(path)
        writer.open(path, spec)
        writer.write_image(np.ascontiguousarray(pixels[::-1]))
        writer.close()
        loaded = bpy.data.images.load(path)
        loaded.pack()
    if not floats:
        loaded.colorspace_settings.name = space
    return loaded


def read_exr(path):
    """Each channel by name, top row first."""
    reader, channels, part = OpenImageIO.ImageInput.open(str(path)), {}, 0
    while reader.seek_subimage(part, 0):
        pixels = reader.read_image("float")
        channels |= dict(zip(reader.spec().channelnames, np.moveaxis(pixels, 2, 0), strict=True))
        part += 1
    reader.close()
    return channels


def render_passes(engine="IRRADIA", layer="ViewLayer"):
    scene = bpy.context.scene
    if scene.render.engine != engine:  # setting it at all frees the persistent data
        scene.render.engine = engine
    settings = scene.render.image_settings
    if bpy.app.version >= (5, 0):
        settings.media_type = "MULTI_LAYER_IMAGE"
    settings.file_format, settings.color_depth = "OPEN_EXR_MULTILAYER", "32"
    with tempfile.TemporaryDirectory() as folder:
        scene.render.filepath = str(Path(folder, "result.exr"))
        bpy.ops.render.render(write_still=True)
        channels = read_exr(scene.render.filepath)
    return {name.split(".", 1)[1]: values for name, values in channels.items() if name.startswith(f"{layer}.")}


def render(engine="IRRADIA"):
    """[H, W, 4], top row first."""
    channels = render_passes(engine)
    return np.dstack([channels[f"Combined.{channel}"] for channel in "RGBA"])


def centroid(picture):
    weight = picture[..., :3].sum(axis=2)
    return np.array([(axis * weight).sum() for axis in np.indices(weight.shape)]) / weight.sum()


def assert_like_cycles(mean=0.03, local=0.05):
    """In each channel's mean, in the centre of the light within a pixel, and in blocks of 4 x 4 pixels."""
    ours, theirs = render(), render("CYCLES")
    assert ours.shape == theirs.shape
    level = theirs[..., :3].mean()
    assert level > 1e-4, "the test's scene is black"
    np.testing.assert_allclose(ours.mean(axis=(0, 1)), theirs.mean(axis=(0, 1)), rtol=mean, atol=0.003 * level)
    assert abs(centroid(ours) - centroid(theirs)).max() < 1
    height, width = (side // 4 for side in ours.shape[:2])
    blocks = (ours - theirs)[: 4 * height, : 4 * width, :3].reshape(height, 4, width, 4, 3).mean(axis=(1, 3))
    assert abs(blocks).mean() < local * level
    return ours, theirs


def warnings():
    return "\n".join(map(str, differences.latest(bpy.context.scene)))
