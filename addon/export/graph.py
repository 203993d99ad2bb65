"""Walks a shader node tree through groups, reroutes and muted nodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import bpy

from irradia.scene.data import Array, Image
from irradia.scene.expression import LUMINANCE, ZERO, Expr, Input, dot, lift, read
from irradia.scene.surface import Shader, Surface, shader

Translator = Callable[["Node"], Any]
ImageLoader = Callable[[bpy.types.Image, int], Image]  # with a UDIM tile's number, or 0


class Unsupported(Exception):  # noqa: N818
    """Raised by a translator that cannot stand in for its node. `fallback` is what to use instead."""

    def __init__(self, message: str, fallback: Expr | Shader) -> None:
        super().__init__(message)
        self.fallback = fallback


@dataclass
class Graph:
    """One material, lamp or world that is being translated."""

    translate: Translator
    load_image: ImageLoader
    is_world: bool = False
    pass_index: int = 0
    normal: Expr = ZERO  # of the shaders that are given none; zero for the mesh's own
    profiles: list[Array] | None = None  # in a lamp: those of its IES nodes
    notes: list[tuple[str, str]] = field(default_factory=list)  # node name, message
    gaps: list[tuple[str, str]] = field(default_factory=list)  # the notes that baking with Cycles would mend


class Scope:
    """One use of a node tree: the root, or a group's contents seen through one group node."""

    def __init__(self, graph: Graph, tree: bpy.types.NodeTree, caller: Node | None = None) -> None:
        self.graph, self.caller = graph, caller
        # A socket's own `links` searches the whole tree each time.
        self._sources = {link.to_socket: link for link in tree.links if link.is_valid and not link.is_muted}
        self._values: dict[bpy.types.NodeSocket, Any] = {}
        self._groups: dict[bpy.types.Node, Scope] = {}

    def feed(self, socket: bpy.types.NodeSocket) -> Any:
        """What the link into a socket delivers, converted to the socket's type; None without one."""
        link = self._sources.get(socket)
        if not link or not link.from_socket.enabled:
            return None
        if link.from_socket not in self._values:
            self._values[link.from_socket] = self._evaluate(Node(self, link.from_node, link.from_socket))
        return _convert(self._values[link.from_socket], link.from_socket.type, socket.type)

    def value(self, socket: bpy.types.NodeSocket) -> Any:
        fed = self.feed(socket)
        if fed is not None:
            return fed
        return shader() if socket.type == "SHADER" else Node.constant(socket)

    def _passed_on(self, socket: bpy.types.NodeSocket) -> Any:
        """As `value`, but a socket that hides its value passes on the lack of a link, as a Normal's must."""
        return self.feed(socket) if socket.hide_value else self.value(socket)

    def _evaluate(self, node: Node) -> Any:
        source, output = node.node, node.output
        if source.mute:
            inner = next((link.from_socket for link in source.internal_links if link.to_socket == output), None)
            return inner and _convert(self.feed(inner), inner.type, output.type)
        if source.type == "REROUTE":
            return self.feed(source.inputs[0])
        if source.type == "GROUP_INPUT":
            outer = self.caller and _by_identifier(self.caller.node.inputs, output.identifier)
            return self.caller.scope._passed_on(outer) if self.caller and outer else None
        if source.type == "GROUP":
            nodes = source.node_tree.nodes if source.node_tree else []
            exit_node = next((n for n in nodes if n.type == "GROUP_OUTPUT" and n.is_active_output), None)
            if not exit_node:
                return None
            if source not in self._groups:
                self._groups[source] = Scope(self.graph, source.node_tree, node)
            return self._groups[source]._passed_on(_by_identifier(exit_node.inputs, output.identifier))
        try:
            return self.graph.translate(node)
        except Unsupported as gap:
            node.note(str(gap))
            self.graph.gaps.append(self.graph.notes[-1])
            return gap.fallback


def _by_identifier(sockets: Any, identifier: str) -> Any:
    return next((socket for socket in sockets if socket.identifier == identifier), None)


def _convert(value: Any, source: str, target: str) -> Any:
    if value is None or source == target:
        return value
    if isinstance(value, Surface):
        return None
    if target == "SHADER":
        return shader(emission=value)
    if target in ("VALUE", "INT", "BOOLEAN") and source in ("RGBA", "VECTOR"):
        return dot(value, LUMINANCE if source == "RGBA" else 1 / 3)
    return value


@dataclass
class Node:
    """A node, and the output that is asked of it. `node["Name"]` is an input's value."""

    scope: Scope
    node: Any
    output: Any

    @cached_property
    def _inputs(self) -> list[Any]:
        return [socket for socket in self.node.inputs if socket.enabled]

    def _socket(self, key: str | int) -> Any:
        if isinstance(key, int):
            return self._inputs[key]
        return next(socket for socket in self._inputs if key in (socket.name, socket.identifier))

    def __getitem__(self, key: str | int) -> Any:
        """An index counts only the inputs that the node's settings show."""
        return self.scope.value(self._socket(key))

    def __contains__(self, key: str | int) -> bool:
        return key < len(self._inputs) if isinstance(key, int) else any(s.name == key for s in self._inputs)

    def get(self, key: str, otherwise: float) -> Expr:
        """An input that the node's settings may hide."""
        return self[key] if key in self else lift(otherwise)

    @staticmethod
    def constant(socket: bpy.types.NodeSocket) -> Expr:
        default = getattr(socket, "default_value", 0)
        return lift(default if isinstance(default, int | float) else (*default, 0)[:3])

    def normal(self, key: str = "Normal") -> Expr:
        """What is linked to a normal's input, or else the surface's own."""
        own = self.scope.graph.normal
        return self.linked(key, read(Input.NORMAL) if own.equals(0) else own)

    def linked(self, key: str, otherwise: Expr) -> Expr:
        """An input that means something else than its number when nothing is linked to it."""
        fed = self.scope.feed(self._socket(key))
        return otherwise if fed is None else fed

    def note(self, message: str) -> None:
        self.scope.graph.notes.append((self.node.name, message))
