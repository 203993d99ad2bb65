"""The world's shader. A graph that Irradia cannot run itself is baked to a map by Cycles."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from irradia.errors import IrradiaError
from irradia.files import replacing
from irradia.scene.data import Array, Image, Material, digest
from irradia.scene.expression import Expr, Input, combine, dot, lerp, panorama, read
from irradia.scene.program import compile_shader
from irradia.scene.surface import shader

from .. import identity
from ..second_blender import launcher
from ..splats.webp import open_image_io
from .differences import Difference
from .graph import ImageLoader
from .materials import read_shader, uses_nodes
from .region import Studio

_KEPT_MAPS = 32  # each is 8 or 16 MB
_OWN_PROPERTIES = {"rna_type", *bpy.types.ShaderNode.bl_rna.properties.keys()} - {"mute"}

_STUDIO_BACKDROP = 0.05

Bake = Callable[[Callable[[], None]], None]  # takes a function that raises to cancel it; any thread may run it
# Runs or starts a bake. If that has not ended when it returns, the world is black for now.
Baker = Callable[[Bake], None]


@lru_cache(1)
def _studio_image(path: str) -> Image:
    pixels = open_image_io().ImageBuf(path).get_pixels("float")
    if pixels is None or pixels.ndim != 3:
        raise IrradiaError(f"The studio light {path} cannot be read.")
    return Image(np.dstack([pixels[::-1, :, :3], np.ones(pixels.shape[:2], np.float32)]))


def studio_world(studio: Studio) -> Material:
    cosine, sine, direction = float(np.cos(studio.rotation)), float(np.sin(studio.rotation)), read(Input.POSITION)
    turned = combine(*(dot(direction, row) for row in ((cosine, -sine, 0), (sine, cosine, 0), (0, 0, 1))))
    radiance = panorama(_studio_image(studio.path), turned) * studio.strength
    return compile_shader(
        shader(emission=lerp(radiance, _STUDIO_BACKDROP, read(Input.IS_CAMERA) * (1 - studio.opacity)))
    )


def read_world(
    world: bpy.types.World | None, load_image: ImageLoader, baker: Baker
) -> tuple[Material, list[Difference]]:
    if not world or not uses_nodes(world):
        return compile_shader(shader(emission=tuple(world.color) if world else 0)), []
    surface, graph = read_shader(world.node_tree, load_image, is_world=True)
    radiance, kept = surface.emission, [note for note in graph.notes if note not in graph.gaps]
    if graph.gaps or not _fits(radiance):
        maps, dial = _baked(world.node_tree, load_image, baker), _strength(world.node_tree)
        strength = dial.default_value if dial else 1
        lighting, *backdrop = (panorama(Image(pixels), read(Input.POSITION)) * strength for pixels in maps)
        radiance = lerp(lighting, backdrop[0], read(Input.IS_CAMERA)) if backdrop else lighting
    seen = getattr(world, "cycles_visibility", None)
    if seen and not seen.camera:
        radiance = radiance * (1 - read(Input.IS_CAMERA))
    if seen and not (seen.diffuse and seen.glossy and seen.transmission):
        kept.append(("", "only its camera visibility is honoured"))
    return compile_shader(shader(emission=radiance)), [
        Difference(text, material=world.name, node=node) for node, text in kept
    ]


def _fits(radiance: Expr) -> bool:
    try:
        compile_shader(shader(emission=radiance * read(Input.IS_CAMERA)))
    except IrradiaError:
        return False
    return True


def _strength(tree: bpy.types.NodeTree) -> bpy.types.NodeSocket | None:
    """The value that scales the whole world, if one does. It is baked as 1, so that changing it bakes nothing."""
    output = tree.get_output_node("CYCLES")
    sources = [link.from_node for link in output.inputs["Surface"].links if not link.is_muted] if output else []
    dials = [node.inputs["Strength"] for node in sources if node.type == "BACKGROUND" and not node.mute]
    return next((dial for dial in dials if not dial.is_linked and len(dial.node.outputs[0].links) == 1), None)


def _baked(tree: bpy.types.NodeTree, load_image: ImageLoader, baker: Baker) -> Array:
    """[1 or 2, H, W, 4]: what lights the scene, then what the camera sees if that can differ.

    Cycles runs in a second Blender, since this thread may not change Blender's data.
    """
    images: dict[str, Image] = {}

    def describe(value: Any) -> Any:
        if isinstance(value, bpy.types.NodeTree):
            return _describe_tree(value, describe, _strength(tree) if value == tree else None)
        if isinstance(value, bpy.types.Image):
            try:
                image = load_image(value, 0)
            except IrradiaError:
                return None
            images[image.key] = image
            return {"image": image.key, "srgb": image.srgb}
        if isinstance(value, bpy.types.Object):
            return {"matrix": [list(row) for row in value.matrix_world]}
        if isinstance(value, bpy.types.ID) or value is None:
            return None
        if isinstance(value, bpy.types.bpy_struct):
            names = [
                p.identifier
                for p in value.bl_rna.properties
                if not p.is_readonly or p.type in ("POINTER", "COLLECTION")
            ]
            skipped = _OWN_PROPERTIES if isinstance(value, bpy.types.Node) else {"rna_type", "select"}
            return {name: describe(getattr(value, name)) for name in names if name not in skipped}
        return value if isinstance(value, str | int | float) else [describe(item) for item in value]

    description = json.dumps(describe(tree))
    cache = identity.cache_folder() / "worlds"
    path = cache / f"{digest([], bpy.app.version_string + description)}.npy"
    launch = launcher()

    def bake(check_cancel: Callable[[], None]) -> None:
        with replacing(path) as partial, tempfile.TemporaryDirectory() as folder:
            Path(folder, "world.json").write_text(description)
            for key, image in images.items():
                np.save(Path(folder, key), image.pixels)
            try:
                launch(Path(__file__).with_name("bake_world.py"), [folder, str(partial)], check_cancel=check_cancel)
            except IrradiaError as error:
                raise IrradiaError(f"Baking the world failed. {error}") from error
        for old in sorted(cache.glob("[!.]*.npy"), key=lambda file: -file.stat().st_mtime)[_KEPT_MAPS:]:
            old.unlink(missing_ok=True)

    if not path.exists():
        baker(bake)
    return np.load(path) if path.exists() else np.zeros((1, 2, 4, 4), np.float32)


def _describe_tree(tree: bpy.types.NodeTree, describe: Callable[[Any], Any], as_one: Any) -> dict[str, Any]:
    nodes = list(tree.nodes)

    def values(sockets: Any) -> list[Any]:
        return [1.0 if socket == as_one else describe(getattr(socket, "default_value", None)) for socket in sockets]

    def end(node: bpy.types.Node, sockets: Any, socket: bpy.types.NodeSocket) -> list[int]:
        return [nodes.index(node), list(sockets).index(socket)]

    interface = [item for item in tree.interface.items_tree if item.item_type == "SOCKET"]
    return {
        "sockets": [[item.name, item.in_out, item.socket_type, item.hide_value] for item in interface],
        "nodes": [[node.bl_idname, describe(node), values(node.inputs), values(node.outputs)] for node in nodes],
        "links": [
            end(link.from_node, link.from_node.outputs, link.from_socket)
            + end(link.to_node, link.to_node.inputs, link.to_socket)
            for link in tree.links
            if not link.is_muted
        ],
    }
