"""Node set-ups that show what Blender cannot draw by itself: coloured points, and splats before 5.3.

Each splat becomes a glowing, fading quad across its two longest axes, in its mean colour, and each plain
point a tetrahedron. The points pass through with a radius of 0, so that the evaluated object
still holds the splats.
"""

from __future__ import annotations

import math
from typing import Any

import bpy

from irradia.splats.harmonics import C0

from .attributes import BASE, COLOR, RADIUS

MARK = "irradia_display"  # a custom property of the node groups and materials made here
_CORNER, _OWNER, _TINT = "irradia:corner", "irradia:splat", "irradia:color"
_FAINTEST = 0.03  # the alpha at which a quad ends
_PACK = 64  # quads in one instance
_SHAPES: dict[str, Any] = {
    "quads": (
        [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)] * _PACK,
        [],
        [range(4 * i, 4 * i + 4) for i in range(_PACK)],
    ),
    "points": ([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)], [], [(0, 1, 2), (0, 3, 1), (0, 2, 3), (1, 3, 2)]),
}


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
        for socket, value in [
            *zip(sockets, inputs, strict=False),
            *((node.inputs[k], v) for k, v in (named or {}).items()),
        ]:
            if isinstance(value, bpy.types.bpy_prop_collection):
                value = next(output for output in value if output.enabled)
            if isinstance(value, bpy.types.NodeSocket):
                self._tree.links.new(value, socket)
            elif value is not None:
                socket.default_value = value
        return node.outputs

    def link(self, source: Any, target: Any) -> None:
        """One more into the target's first input."""
        self._tree.links.new(source[0], target[0].node.inputs[0])

    def attribute(self, name: str, kind: str) -> Any:
        return self("GeometryNodeInputNamedAttribute", name, data_type=kind)

    def store(self, geometry: Any, name: str, kind: str, value: Any) -> Any:
        return self("GeometryNodeStoreNamedAttribute", geometry, named={"Name": name, "Value": value}, data_type=kind)

    def math(self, operation: str, *inputs: Any) -> Any:
        return self("ShaderNodeMath", *inputs, operation=operation)

    def vector(self, operation: str, *inputs: Any) -> Any:
        return self("ShaderNodeVectorMath", *inputs, operation=operation)


def _existing(blocks: Any, kind: str) -> Any:
    return next((block for block in blocks if block.get(MARK) == kind and not block.library), None)


def _material(kind: str) -> bpy.types.Material:
    if found := _existing(bpy.data.materials, kind):
        return found
    made = bpy.data.materials.new(f"Irradia {kind}")
    if bpy.app.version < (5, 0):
        made.use_nodes = True
    made[MARK], node = kind, _Builder(made.node_tree)
    if hasattr(made, "cycles"):
        made.cycles.emission_sampling = "NONE"  # a million lamps would take minutes to sort
    tint = node("ShaderNodeAttribute", attribute_name=_TINT)
    surface = node("ShaderNodeEmission", tint["Color"])
    if kind == "quads":
        place = node("ShaderNodeAttribute", attribute_name=_CORNER)["Vector"]
        at_edge = node.math("DIVIDE", _FAINTEST, node.math("MAXIMUM", tint["Alpha"], _FAINTEST))
        falloff = node.math("POWER", at_edge, node.vector("DOT_PRODUCT", place, place))
        alpha = node.math("MULTIPLY", falloff, tint["Alpha"])
        surface = node("ShaderNodeMixShader", alpha, node("ShaderNodeBsdfTransparent"), surface)
    node("ShaderNodeOutputMaterial", surface)
    return made


def _shape(node: _Builder, kind: str) -> Any:
    """From an object outside any scene. Solid shading needs an active colour attribute, which nodes cannot make."""
    mesh = bpy.data.meshes.new(f"Irradia {kind}")
    mesh.from_pydata(*_SHAPES[kind])
    mesh.color_attributes.active_color = mesh.color_attributes.new(_TINT, "FLOAT_COLOR", "POINT")
    mesh.color_attributes.render_color_index = 0
    mesh.materials.append(_material(kind))
    return node("GeometryNodeObjectInfo", bpy.data.objects.new(mesh.name, mesh))["Geometry"]


def _reach(node: _Builder, color: Any) -> Any:
    """In standard deviations."""
    strength = node.math("DIVIDE", node("FunctionNodeSeparateColor", color)["Alpha"], _FAINTEST)
    return node.math("SQRT", node.math("MULTIPLY", node.math("LOGARITHM", strength, math.e), 2))


def _blanks(node: _Builder, count: Any) -> Any:
    """At least so many quads, made in packs: an instance for each would take three times as long."""
    packs = node("GeometryNodePoints", node("FunctionNodeIntegerMath", count, _PACK, operation="DIVIDE_CEIL"))
    packs = node("GeometryNodeInstanceOnPoints", packs, named={"Instance": _shape(node, "quads")})
    owner = node("FunctionNodeIntegerMath", node("GeometryNodeInputIndex"), 4, operation="DIVIDE")
    mesh = node.store(node("GeometryNodeRealizeInstances", packs), _OWNER, "INT", owner)
    return node.store(mesh, _CORNER, "FLOAT_VECTOR", node("GeometryNodeInputPosition"))


def _spare_blanks(node: _Builder, room: int) -> Any:
    """From an object of their own, which Blender evaluates once and not on every frame."""
    tree = _new_tree("Irradia blanks")
    (own := _Builder(tree))("NodeGroupOutput", _blanks(own, room))
    obj = bpy.data.objects.new(tree.name, bpy.data.meshes.new(tree.name))
    obj.modifiers.new(tree.name, "NODES").node_group = tree
    return node("GeometryNodeObjectInfo", obj)["Geometry"]


def _quads(node: _Builder, points: Any, room: int) -> Any:
    """Blank quads, each then moved to its splat."""
    base, scale = node.attribute(BASE, "FLOAT_COLOR"), node.attribute("scale", "FLOAT_VECTOR")
    x, y, z = node("ShaderNodeSeparateXYZ", scale)
    is_not_x = node.math("GREATER_THAN", x, node.math("MINIMUM", y, z))
    thinnest = node.math("MULTIPLY", is_not_x, node.math("ADD", node.math("GREATER_THAN", y, z), 1))
    encoded = node.vector("MULTIPLY_ADD", base, (C0 / 1.055,) * 3, (0.555 / 1.055,) * 3)
    linear = node("ShaderNodeSeparateXYZ", node.vector("POWER", node.vector("MAXIMUM", encoded, (0, 0, 0)), (2.4,) * 3))
    tint = node("FunctionNodeCombineColor", *linear, node("FunctionNodeSeparateColor", base)["Alpha"])
    reach, count = _reach(node, base), node("GeometryNodeAttributeDomainSize", points, component="POINTCLOUD")
    mesh, corner, index = _blanks(node, count), node("GeometryNodeInputPosition"), node.attribute(_OWNER, "INT")
    if room:
        is_over = node.math("GREATER_THAN", count, room)
        mesh = node("GeometryNodeSwitch", is_over, _spare_blanks(node, room), mesh, input_type="GEOMETRY")

    def of_splat(kind: str, value: Any, clamp: bool = False) -> Any:
        """Spare quads get zeros, and so have no size."""
        return node("GeometryNodeSampleIndex", points, value, index, data_type=kind, clamp=clamp)

    def side(along: Any, *axes: tuple[int, int, int]) -> Any:
        """A step along one of the two longest axes. `axes` holds that axis for each thinnest one."""
        switch = node("GeometryNodeIndexSwitch", thinnest, data_type="VECTOR")
        switch[0].node.index_switch_items.new()
        for socket, axis in zip(switch[0].node.inputs[1:], axes, strict=False):
            socket.default_value = axis
        local = node.vector("SCALE", node.vector("MULTIPLY", switch, scale), reach)
        turned = node("FunctionNodeRotateVector", local, node.attribute("rotation", "QUATERNION"))
        return node.vector("SCALE", of_splat("FLOAT_VECTOR", turned), along)

    across, up, _ = node("ShaderNodeSeparateXYZ", corner)
    offset = node.vector(
        "ADD", side(across, (0, 1, 0), (1, 0, 0), (1, 0, 0)), side(up, (0, 0, 1), (0, 0, 1), (0, 1, 0))
    )
    mesh = node.store(mesh, _TINT, "FLOAT_COLOR", of_splat("FLOAT_COLOR", tint))
    return node(
        "GeometryNodeSetPosition",
        mesh,
        named={"Position": node.vector("ADD", of_splat("FLOAT_VECTOR", corner, clamp=True), offset)},
    )


def _tetrahedra(node: _Builder, points: Any) -> Any:
    inputs = {"Instance": _shape(node, "points"), "Scale": node.attribute(RADIUS, "FLOAT")}
    mesh = node("GeometryNodeRealizeInstances", node("GeometryNodeInstanceOnPoints", points, named=inputs))
    mesh = node.store(mesh, _TINT, "FLOAT_COLOR", node.attribute(COLOR, "FLOAT_COLOR"))
    for name in (COLOR, RADIUS):
        mesh = node("GeometryNodeRemoveAttribute", mesh, named={"Name": name})
    return mesh


def _new_tree(name: str) -> bpy.types.NodeTree:
    tree = bpy.data.node_groups.new(name, "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    return tree


def node_group(is_points: bool, room: int = 0) -> bpy.types.NodeTree:
    """With `room`, it keeps quads ready for so many splats, which suits those that change on every frame."""
    kind = "points" if is_points else f"{room} quads" if room else "quads"
    if found := _existing(bpy.data.node_groups, kind):
        return found
    tree = _new_tree(f"Irradia {kind}")
    tree[MARK], tree.is_modifier, node = kind, True, _Builder(tree)
    points = node("NodeGroupInput")
    joined = node("GeometryNodeJoinGeometry", _tetrahedra(node, points) if is_points else _quads(node, points, room))
    node.link(node("GeometryNodeSetPointRadius", points, named={"Radius": 0}), joined)
    node("NodeGroupOutput", joined)
    return tree


def is_display(modifier: bpy.types.Modifier) -> bool:
    return bool(modifier.type == "NODES" and modifier.node_group and modifier.node_group.get(MARK))


def is_stand_in(mesh: bpy.types.Mesh) -> bool:
    """Whether this evaluated mesh is those quads or tetrahedra."""
    return _TINT in mesh.attributes
