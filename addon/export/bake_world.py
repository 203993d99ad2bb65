"""A script for a second Blender: rebuilds the graph that `world.py` described, and renders it as a map.

Arguments, after `--`: the folder with the description, and the .npy file to write.
"""

from __future__ import annotations

import json
import sys
from math import pi
from pathlib import Path
from typing import Any

import bpy
import numpy as np

WIDTH, HEIGHT = 1024, 512
SUN_PIXELS = 12  # half the side of the square around a sun that is rendered again, with many samples


def build_tree(tree: Any, description: dict[str, Any], folder: Path) -> Any:
    for name, direction, kind, hidden in description["sockets"]:
        tree.interface.new_socket(name, in_out=direction, socket_type=kind).hide_value = hidden
    tree.nodes.clear()
    nodes = []
    for kind, properties, inputs, outputs in description["nodes"]:
        nodes.append(node := tree.nodes.new(kind))
        assign(node, properties, folder)
        for socket, value in [*zip(node.inputs, inputs, strict=False), *zip(node.outputs, outputs, strict=False)]:
            if value is not None and hasattr(socket, "default_value"):
                socket.default_value = value
    for source, output, target, socket in description["links"]:
        tree.links.new(nodes[source].outputs[output], nodes[target].inputs[socket])
    return tree


def build_block(description: dict[str, Any], folder: Path) -> Any:
    if "nodes" in description:
        return build_tree(bpy.data.node_groups.new("group", "ShaderNodeTree"), description, folder)
    if "matrix" in description:
        empty = bpy.data.objects.new("empty", None)
        empty.matrix_world = np.transpose(description["matrix"]).tolist()
        bpy.context.scene.collection.objects.link(empty)
        return empty
    pixels = np.load(folder / f"{description['image']}.npy")
    is_float = pixels.dtype != np.uint8
    image = bpy.data.images.new(
        "image", *pixels.shape[1::-1], alpha=True, float_buffer=is_float, is_data=not description["srgb"]
    )
    image.pixels.foreach_set(pixels.reshape(-1) / np.float32(1 if is_float else 255))
    return image


def assign(owner: Any, properties: dict[str, Any], folder: Path) -> None:
    for name, value in properties.items():
        kind, current = owner.bl_rna.properties[name], getattr(owner, name)
        if value is None or value == "":
            continue
        if kind.type == "COLLECTION":
            if name in ("elements", "points"):  # of a ramp or a curve, which sort themselves as they move
                for item in value[len(current) :][::-1]:
                    current.new(*([1.0] if name == "elements" else item["location"]))
            for item, described in zip(current, value, strict=False):
                assign(item, described, folder)
        elif kind.type != "POINTER":
            setattr(owner, name, value)
        elif kind.is_readonly:
            assign(current, value, folder)
        else:
            setattr(owner, name, build_block(value, folder))
    if isinstance(owner, bpy.types.CurveMapping):
        owner.update()


def as_diffuse_rays_see_it() -> bool:
    """Replaces Light Path nodes by constants. Returns whether there were any."""
    trees = [bpy.context.scene.world.node_tree, *bpy.data.node_groups]
    links = [(tree, link) for tree in trees for link in tree.links if link.from_node.type == "LIGHT_PATH"]
    for tree, name, target in [(tree, link.from_socket.name, link.to_socket) for tree, link in links]:
        constant = tree.nodes.new("ShaderNodeValue").outputs[0]
        constant.default_value = name in ("Is Diffuse Ray", "Is Reflection Ray", "Ray Depth", "Diffuse Depth")
        tree.links.new(constant, target)
    return bool(links)


def render(folder: Path, samples: int) -> np.ndarray:
    scene = bpy.context.scene
    scene.cycles.samples, scene.render.filepath = samples, str(folder / "map.exr")
    bpy.ops.render.render(write_still=True)
    image = bpy.data.images.load(scene.render.filepath)
    pixels = np.empty((HEIGHT, WIDTH, 4), np.float32)
    image.pixels.foreach_get(pixels.reshape(-1))
    return pixels


def render_map(folder: Path) -> np.ndarray:
    settings = bpy.context.scene.render
    settings.use_border = False
    pixels = render(folder, 2)
    brightness = pixels[..., :3].sum(axis=2)
    if brightness.max() > 200 * np.median(brightness[HEIGHT // 2 :]):
        row, column = np.unravel_index(brightness.argmax(), brightness.shape)
        # Towards the poles a disc spans more columns.
        across = SUN_PIXELS / np.sin((row + 0.5) / HEIGHT * pi)
        wraps = not across < column < WIDTH - across
        settings.border_min_x, settings.border_max_x = (
            (0, 1) if wraps else (column + np.array([-across, across])) / WIDTH
        )
        settings.border_min_y, settings.border_max_y = (row + np.array([-SUN_PIXELS, SUN_PIXELS])) / HEIGHT
        settings.use_border = True
        finer = render(folder, 64 if wraps else 256)
        pixels = np.where(finer[..., 3:] > 0.5, finer, pixels)
    return pixels


def main(folder: Path, output: Path) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.render.engine, scene.render.image_settings.file_format = "CYCLES", "OPEN_EXR"
    scene.render.image_settings.color_mode, scene.render.image_settings.exr_codec = "RGBA", "NONE"
    scene.render.resolution_x, scene.render.resolution_y = WIDTH, HEIGHT
    scene.cycles.use_denoising, scene.cycles.use_adaptive_sampling, scene.cycles.pixel_filter_type = False, False, "BOX"
    scene.camera = bpy.data.objects.new("camera", bpy.data.cameras.new("camera"))
    scene.camera.data.type, scene.camera.data.panorama_type = "PANO", "EQUIRECTANGULAR"
    scene.camera.rotation_euler = (pi / 2, 0, -pi / 2)
    scene.collection.objects.link(scene.camera)
    scene.world = bpy.data.worlds.new("world")
    scene.world.cycles.sampling_method = "NONE"
    if bpy.app.version < (5, 0):
        scene.world.use_nodes = True
    build_tree(scene.world.node_tree, json.loads((folder / "world.json").read_text()), folder)
    maps = [render_map(folder)]
    if as_diffuse_rays_see_it():
        maps.insert(0, render_map(folder))
    np.save(output, np.stack(maps))


if __name__ == "__main__":
    main(*map(Path, sys.argv[sys.argv.index("--") + 1 :]))
