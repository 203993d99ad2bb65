"""Translates the node trees of materials, lamps and worlds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import bpy

from irradia.errors import IrradiaError
from irradia.scene.data import Image, Material
from irradia.scene.expression import lift
from irradia.scene.program import compile_shader
from irradia.scene.surface import Shader, principled, shader

from .color_nodes import COLOR_NODES
from .differences import Difference
from .graph import Graph, Node, Scope, Unsupported
from .input_nodes import INPUT_NODES
from .math_nodes import MATH_NODES
from .shader_nodes import SHADER_NODES

NODES = SHADER_NODES | INPUT_NODES | MATH_NODES | COLOR_NODES
ImageLoader = Callable[[bpy.types.Image], Image]


def _translate(node: Node) -> Any:
    source = node.node
    if source.type in NODES:
        return NODES[source.type](node)
    if node.output.type == "SHADER":
        raise Unsupported(f"{source.bl_label} is rendered as a grey Diffuse BSDF", shader(diffuse=0.5))
    if source.type in ("AMBIENT_OCCLUSION", "LIGHT_FALLOFF", "TEX_IES", "BLACKBODY"):
        passed = {"AMBIENT_OCCLUSION": "Color", "LIGHT_FALLOFF": "Strength", "TEX_IES": "Strength"}.get(source.type)
        raise Unsupported(f"{source.bl_label} is left out", node[passed] if passed else lift(1))
    if source.type in ("TEX_BRICK", "TEX_CHECKER") and node.output.name == "Color":
        raise Unsupported(f"{source.bl_label} is replaced by its mean", (node["Color1"] + node["Color2"]) * 0.5)
    is_direction = node.output.type == "VECTOR"
    raise Unsupported(f"{source.bl_label} is replaced by a constant", lift(0 if is_direction else 0.5))


def uses_nodes(owner: Any) -> bool:
    """Blender 5 always uses them, and warns if asked."""
    return bool(owner.node_tree) and (bpy.app.version >= (5, 0) or owner.use_nodes)


def read_shader(tree: bpy.types.NodeTree, load_image: ImageLoader, is_world: bool = False) -> tuple[Shader, Graph]:
    """The surface that Cycles' output node receives."""
    graph = Graph(_translate, load_image, is_world)
    output = tree.get_output_node("CYCLES")
    if not output:
        return shader(), graph
    linked = {socket.name for socket in output.inputs if socket.is_linked}
    graph.notes += [
        (output.name, f"its {name.lower()} is left out") for name in ("Volume", "Displacement") if name in linked
    ]
    if "Volume" in linked and "Surface" not in linked and not is_world:
        return shader(transparent=1), graph
    return Scope(graph, tree).value(output.inputs["Surface"]), graph


def read_material(material: bpy.types.Material | None, load_image: ImageLoader) -> tuple[Material, list[Difference]]:
    if not material:
        return compile_shader(principled(0.8)), []
    if not uses_nodes(material):
        color, level = tuple(material.diffuse_color), material.specular_intensity
        return compile_shader(principled(color, material.roughness, material.metallic, specular_level=level)), []
    try:
        surface, graph = read_shader(material.node_tree, load_image)
        compiled, notes = compile_shader(surface), graph.notes
    except (IrradiaError, RecursionError) as error:
        cause = error if isinstance(error, IrradiaError) else "its nodes are chained too deeply"
        compiled, notes = (
            compile_shader(principled(tuple(material.diffuse_color))),
            [("", f"{cause}, so its viewport colour is used")],
        )
    return compiled, [Difference(message, material=material.name, node=node) for node, message in notes]
