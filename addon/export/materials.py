"""Translates the node trees of materials, lamps and worlds."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import bpy

from irradia.errors import IrradiaError
from irradia.scene.data import Material
from irradia.scene.expression import ZERO, Expr, Input, dot, lift, read
from irradia.scene.program import compile_shader
from irradia.scene.surface import Shader, held_out, principled, shader

from .color_nodes import COLOR_NODES
from .differences import Difference
from .graph import Graph, ImageLoader, Node, Scope, Unsupported
from .image_nodes import IMAGE_NODES
from .input_nodes import INPUT_NODES
from .math_nodes import MATH_NODES
from .normal_nodes import NORMAL_NODES, bumped
from .pattern_nodes import PATTERN_NODES
from .shader_nodes import SHADER_NODES

NODES = SHADER_NODES | INPUT_NODES | IMAGE_NODES | PATTERN_NODES | NORMAL_NODES | MATH_NODES | COLOR_NODES


def _translate(node: Node) -> Any:
    source = node.node
    if source.type in NODES:
        return NODES[source.type](node)
    if node.output.type == "SHADER":
        raise Unsupported(f"{source.bl_label} is rendered as a grey Diffuse BSDF", shader(diffuse=0.5))
    if source.type == "AMBIENT_OCCLUSION":
        raise Unsupported(f"{source.bl_label} is left out", node["Color"] if node.output.name == "Color" else lift(1))
    if source.type == "BEVEL":
        raise Unsupported(f"{source.bl_label} is left out", node.normal())
    if source.type == "SHADERTORGB":
        return node.note(f"{source.bl_label} counts as unconnected, as it does in Cycles")
    is_direction = node.output.type == "VECTOR"
    raise Unsupported(f"{source.bl_label} is replaced by a constant", lift(0 if is_direction else 0.5))


def uses_nodes(owner: Any) -> bool:
    """Blender 5 always uses them, for lamps from 5.1 on, and warns if asked."""
    always = bpy.app.version >= (5, int(isinstance(owner, bpy.types.Light)))
    return bool(owner.node_tree) and (always or owner.use_nodes)


def _absorption(graph: Graph, tree: bpy.types.NodeTree, output: bpy.types.Node) -> Expr:
    """Of a volume, only even absorption is rendered."""
    volume = Scope(Graph(_translate, graph.load_image), tree).value(output.inputs["Volume"])
    absorption = volume.absorption if volume.absorption.is_constant and not graph.is_world else ZERO
    if absorption.equals(0):
        graph.notes.append((output.name, "its volume is left out"))
    elif not (volume.diffuse.equals(0) and volume.emission.equals(0)):
        graph.notes.append((output.name, "its volume only absorbs light"))
    return absorption


def read_shader(tree: bpy.types.NodeTree, load_image: ImageLoader, **context: Any) -> tuple[Shader, Graph]:
    """The surface that Cycles' output node receives. `context` holds fields of the Graph."""
    graph = Graph(_translate, load_image, **context)
    output = tree.get_output_node("CYCLES")
    if not output:
        return shader(), graph
    linked = {socket.name for socket in output.inputs if socket.is_linked}
    absorption = _absorption(graph, tree, output) if "Volume" in linked else ZERO
    if "Volume" in linked and "Surface" not in linked and not graph.is_world:
        return shader(transparent=1, absorption=absorption), graph
    if "Displacement" in linked:
        normal = read(Input.NORMAL)
        graph.normal = bumped(normal, dot(Scope(graph, tree).value(output.inputs["Displacement"]), normal))
    return replace(Scope(graph, tree).value(output.inputs["Surface"]), absorption=absorption), graph


def read_material(
    material: bpy.types.Material | None, load_image: ImageLoader, is_holdout: bool = False
) -> tuple[Material, list[Difference]]:
    def finished(surface: Shader) -> Material:
        is_sampled = not hasattr(material, "cycles") or material.cycles.emission_sampling != "NONE"  # type: ignore[union-attr]
        return replace(compile_shader(held_out(surface) if is_holdout else surface), is_sampled=is_sampled)

    if not material:
        return finished(principled(0.8)), []
    if not uses_nodes(material):
        color, level = tuple(material.diffuse_color), material.specular_intensity
        return finished(principled(color, material.roughness, material.metallic, specular_level=level)), []
    try:
        surface, graph = read_shader(material.node_tree, load_image, pass_index=material.pass_index)
        compiled, notes = finished(surface), graph.notes
        if material.displacement_method != "BUMP" and not graph.normal.equals(0):
            notes.append(("", "its displacement is rendered as a bump"))
    except (IrradiaError, RecursionError) as error:
        cause = error if isinstance(error, IrradiaError) else "its nodes are chained too deeply"
        compiled, notes = (
            finished(principled(tuple(material.diffuse_color))),
            [("", f"{cause}, so its viewport colour is used")],
        )
    return compiled, [Difference(message, material=material.name, node=node) for node, message in notes]
