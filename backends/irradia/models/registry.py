"""Which models the user has enabled: at most one for each role."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from ..errors import IrradiaError
from ..files import write_atomically

ROLES = ("geometry", "panoramas", "person", "descriptors")


def folder() -> Path:
    return Path(os.getenv("IRRADIA_MODELS") or Path(os.getenv("IRRADIA_HOME") or Path.home() / ".irradia", "models"))


def stamps(files: list[str]) -> list[list[int]]:
    return [[(found := Path(file).stat()).st_size, found.st_mtime_ns] if Path(file).is_file() else [] for file in files]


@dataclass
class Model:
    name: str
    licence: str
    files: list[str]  # each is laid over those before it
    stamps: list[list[int]]  # of the files when they were tried
    role: str
    proof: str  # how it did then

    @property
    def is_unchanged(self) -> bool:
        return stamps(self.files) == self.stamps

    def enable(self) -> None:
        write_atomically(folder() / f"{self.role}.json", json.dumps(asdict(self)).encode())


def enabled(role: str) -> Model | None:
    try:
        return Model(**json.loads((folder() / f"{role}.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def in_use(role: str, geometry: str, purpose: str) -> Model | None:
    """By a job's choice of `geometry`. The `purpose` is for the message."""
    model = None if geometry == "builtin" else enabled(role)
    if not model and geometry == "network":
        raise IrradiaError(
            f"No network is in use{purpose}. Enable one under Models, or with: irradia model enable NAME"
        )
    if model and not model.is_unchanged:
        raise IrradiaError(f"The files of {model.name} have moved or changed. Enable it again, or disable it.")
    return model


def disable(role: str) -> None:
    """Its files stay."""
    (folder() / f"{role}.json").unlink(missing_ok=True)
