"""Rewrites the table of shader nodes in docs/features.md. Run it with a Python that has bpy.

Each node is translated with each of its settings, inputs and outputs in use. The table holds the warnings that gives.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bpy

from irradia_addon.export.images import read_image
from irradia_addon.export.materials import NODES, read_material

_NOT_IN_CYCLES = ("Output", "Group", "Script", "UVAlongStroke", "ShaderToRGB", "EeveeSpecular", "Squeeze")
_OF_BAD_FILES = "IES data"


def _tree() -> tuple[Any, Any]:
    material = bpy.data.materials.new("table")
    if bpy.app.version < (5, 0):
        material.use_nodes = True
    return material, material.node_tree


def node_kinds() -> dict[str, str]:
    """Each shader node's `type`, by its class's name."""
    names = (name for name in dir(bpy.types) if re.fullmatch("ShaderNode(?!Tree|Custom).+", name))
    nodes = _tree()[1].nodes
    return {name: nodes.new(name).type for name in names if not any(part in name for part in _NOT_IN_CYCLES)}


def _variants(node: Any) -> Iterator[None]:
    yield
    for setting in node.bl_rna.properties:
        if (
            setting.type == "ENUM"
            and not setting.is_readonly
            and setting.identifier not in bpy.types.ShaderNode.bl_rna.properties
        ):
            before = getattr(node, setting.identifier)
            for item in setting.enum_items:
                if item.identifier != "ROTATION":
                    setattr(node, setting.identifier, item.identifier)
                    yield
            setattr(node, setting.identifier, before)
    for socket in node.inputs:
        if socket.type in ("VALUE", "BOOLEAN") and not socket.default_value:
            socket.default_value = 1
    yield


def _warnings(name: str) -> tuple[str, list[str]]:
    material, tree = _tree()
    node = tree.nodes.new(name)
    found: dict[str, None] = {}
    if hasattr(node, "image"):
        node.image = bpy.data.images.new("table", 1, 1)
    for _ in _variants(node):
        for output in (each for each in node.outputs if each.enabled):
            tree.links.new(output, tree.get_output_node("CYCLES").inputs["Surface"])
            found |= {each.message: None for each in read_material(material, lambda image, _: read_image(image))[1]}
    return node.bl_label, [message for message in found if _OF_BAD_FILES not in message]


def table() -> str:
    kinds = node_kinds()
    rows = sorted(_warnings(name) for name, kind in kinds.items() if kind in NODES)
    missing = sorted(getattr(bpy.types, name).bl_rna.name for name, kind in kinds.items() if kind not in NODES)
    lines = [
        "| Node | What differs |",
        "| --- | --- |",
        f"| {', '.join(name for name, notes in rows if not notes)} | |",
    ]
    lines += [f"| {name} | {'; '.join(notes)} |" for name, notes in rows if notes]
    return "\n".join([*lines, f"| {', '.join(missing)} | not supported |", ""])


if __name__ == "__main__":
    page = Path(__file__).parents[1] / "docs/features.md"
    page.write_text(re.sub(r"\| Node \| What differs \|\n(\|.*\n)*", lambda _: table(), page.read_text()))
