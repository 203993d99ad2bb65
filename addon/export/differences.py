"""What in a scene Irradia approximates or leaves out."""

from __future__ import annotations

from dataclasses import dataclass

import bpy


@dataclass(frozen=True)
class Difference:
    message: str
    object: str = ""
    material: str = ""
    node: str = ""

    def __str__(self) -> str:
        named = [f"{kind} '{name}'" for kind in ("object", "material", "node") if (name := getattr(self, kind))]
        text = f"{', '.join(named)}: {self.message}" if named else self.message
        return text[0].upper() + text[1:]


_latest: dict[int, list[Difference]] = {}  # by scene


def remember(scene: bpy.types.Scene, found: list[Difference]) -> None:
    _latest[scene.original.session_uid] = found


def latest(scene: bpy.types.Scene) -> list[Difference] | None:
    """What the scene's last export found, for a render or a viewport. None before the first."""
    return _latest.get(scene.original.session_uid)


def forget() -> None:
    _latest.clear()
