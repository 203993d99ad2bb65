"""What in a scene Irradia approximates or leaves out."""

from __future__ import annotations

from dataclasses import dataclass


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
