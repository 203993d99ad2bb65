"""Node set-ups that show what Blender cannot draw by itself: coloured points, and splats before 5.3.

Each splat becomes a glowing, fading quad across its two longest axes, in its mean colour. The points
pass through unchanged but for a radius of 0, so that the evaluated object still holds the splats.
"""

from __future__ import annotations

from typing import Any

import bpy

from irradia.splats.harmonics import C0

from .attributes import BASE, COLOR

MARK = "irradia_display"  # a custom property of the node groups and materials made here
_PLACE, _TINT = "irradia:place", "irradia:color"
_FAINTEST = 0.03  # the alpha at which a quad ends


class _Builder:
    def __init__(self, tree: bpy.types.NodeTree) -> None:
        self._tree = tree
        tree.nodes.clear()

    def __call__(self, kind: str, *inputs: Any, named: dict[str, Any] | None = None, **properties: Any) -> Any:
        """Returns the node's outputs. An input is a socket, a node's outputs, a value or None."""
        node = self._tree.nodes.new(kind)
        node.location = 180 * (len(self._tree.nodes) // 3), -260 * (len(self._tree.nodes) % 3)
        for name, value in properties.items():
            setattr(node, name, value)
        sockets = [socket for socket in node.inputs if socket.enabled]
        for socket, value in [*zip(sockets, inputs, strict=False), *((node.inputs[k], v) for k, v in (named or {}).items())]:
            if isinstance(value, bpy.types.bpy_prop_collection):
                value = next(output for output in value if output.enabled)
            if isinstance(value, bpy.types.NodeSocket):
                self._tree.links.new(value, socket)
            elif value is not None:
                socket.default_value = value
        return node.outputs

    def math(self, operation: str, *inputs: Any) -> Any:
        return self("ShaderNodeMath", *inputs, operation=operation)

    def vector(self, operation: str, *inputs: Any) -> Any:
        return self("ShaderNodeVectorMath", *inputs, operation=operation)


def _existing(blocks: Any, kind: str) -> Any:
    return next((block for block in blocks if block.get(MARK) == kind and not block.library), None)


def material(is_points: bool) -> bpy.types.Material:
    kind = "points" if is_points else "splats"
    if found := _existing(bpy.data.materials, kind):
        return found
    made = bpy.data.materials.new(f"Irradia {kind}")
    if bpy.app.version < (5, 0):
        made.use_nodes = True
    made[MARK], node = kind, _Builder(made.node_tree)
    if hasattr(made, "cycles"):
        made.cycles.emission_sampling = "NONE"  # a million lamps would take minutes to sort
    tint = node("ShaderNodeAttribute", attribute_name=COLOR if is_points else _TINT)
    surface = node("ShaderNodeEmission", tint["Color"])
    if not is_points:
        place = node("ShaderNodeAttribute", attribute_name=_PLACE)["Vector"]
        falloff = node.math("EXPONENT", node.math("MULTIPLY", node.vector("DOT_PRODUCT", place, place), -0.5))
        alpha = node.math("MULTIPLY", falloff, tint["Alpha"])
        surface = node("ShaderNodeMixShader", alpha, node("ShaderNodeBsdfTransparent"), surface)
    node("ShaderNodeOutputMaterial", surface)
    return made


def node_group() -> bpy.types.NodeTree:
    if found := _existing(bpy.data.node_groups, "splats"):
        return found
    tree = bpy.data.node_groups.new("Irradia splats", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    tree[MARK], tree.is_modifier, node = "splats", True, _Builder(tree)
    points = node("NodeGroupInput")

    def attribute(name: str, kind: str) -> Any:
        return node("GeometryNodeInputNamedAttribute", name, data_type=kind)

    def store(geometry: Any, name: str, kind: str, value: Any) -> Any:
        return node("GeometryNodeStoreNamedAttribute", geometry, named={"Name": name, "Value": value}, data_type=kind)

    # Three unit quads, which face along X, Y and Z.
    quads = node("GeometryNodeGeometryToInstance")
    for turn in ((0, 0, 0), (1.5707963, 0, 0), (0, 1.5707963, 0)):
        quad = node("GeometryNodeTransform", node("GeometryNodeMeshGrid", 2, 2, 2, 2), named={"Rotation": turn})
        tree.links.new(store(quad, _PLACE, "FLOAT_VECTOR", node("GeometryNodeInputPosition"))[0], quads[0].node.inputs[0])
    base, scale = attribute(BASE, "FLOAT_COLOR"), attribute("scale", "FLOAT_VECTOR")
    x, y, z = node("ShaderNodeSeparateXYZ", scale)
    is_not_x = node.math("GREATER_THAN", x, node.math("MINIMUM", y, z))
    thinnest = node.math("MULTIPLY", is_not_x, node.math("ADD", node.math("GREATER_THAN", y, z), 1))

    def reach(color: Any) -> Any:
        strength = node.math("DIVIDE", node("FunctionNodeSeparateColor", color)["Alpha"], _FAINTEST)
        return node.math("SQRT", node.math("MULTIPLY", node.math("LOGARITHM", strength, 2.7182818), 2))

    encoded = node.vector("MULTIPLY_ADD", base, (C0 / 1.055,) * 3, (0.555 / 1.055,) * 3)
    linear = node("ShaderNodeSeparateXYZ", node.vector("POWER", node.vector("MAXIMUM", encoded, (0, 0, 0)), (2.4,) * 3))
    tint = node("FunctionNodeCombineColor", *linear, node("FunctionNodeSeparateColor", base)["Alpha"])
    size = reach(base)
    options = {"Selection": size, "Instance": quads, "Pick Instance": True, "Instance Index": thinnest}
    options |= {"Rotation": attribute("rotation", "QUATERNION"), "Scale": node.vector("SCALE", scale, size)}
    placed = node("GeometryNodeInstanceOnPoints", store(points, f"{_TINT} of point", "FLOAT_COLOR", tint), named=options)
    for pattern in ("radiance*", "scale", "rotation"):  # or every corner would carry a copy
        placed = node("GeometryNodeRemoveAttribute", placed, named={"Name": pattern})
        if bpy.app.version < (5, 0):
            placed[0].node.pattern_mode = "WILDCARD"
        else:
            placed[0].node.inputs["Pattern Mode"].default_value = "Wildcard"
    mesh, color = node("GeometryNodeRealizeInstances", placed), attribute(f"{_TINT} of point", "FLOAT_COLOR")
    mesh = store(mesh, _PLACE, "FLOAT_VECTOR", node.vector("SCALE", attribute(_PLACE, "FLOAT_VECTOR"), reach(color)))
    mesh = node("GeometryNodeSetMaterial", store(mesh, _TINT, "FLOAT_COLOR", color), named={"Material": material(False)})
    joined = node("GeometryNodeJoinGeometry", mesh)
    tree.links.new(node("GeometryNodeSetPointRadius", points, named={"Radius": 0})[0], joined[0].node.inputs[0])
    node("NodeGroupOutput", joined)
    return tree


def is_display(modifier: bpy.types.Modifier) -> bool:
    return bool(modifier.type == "NODES" and modifier.node_group and modifier.node_group.get(MARK))


def is_stand_in(mesh: bpy.types.Mesh) -> bool:
    """Whether this evaluated mesh is the quads."""
    return _PLACE in mesh.attributes
