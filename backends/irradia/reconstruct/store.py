"""Keeps each stage's result in a folder named for all that it depends on, so that a run repeats nothing."""

from __future__ import annotations

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .. import __version__, cache
from ..files import InUseError, locked, write_atomically
from ..scene.data import digest

KEPT_BYTES, KEPT_DAYS = 10 * 2**30, 60


def cache_folder() -> Path:
    return cache.folder() / "reconstructions"


@contextmanager
def opened(root: Path, identity: object, while_waiting: Callable[[], None]) -> Iterator[Path]:
    """One capture's folder, for one process at a time."""
    folder = root / digest([], repr((__version__, identity)))
    with locked(folder.with_suffix(".lock"), while_waiting):
        folder.mkdir(exist_ok=True)
        os.utime(folder)
        yield folder


def tidy(root: Path) -> None:
    """Deletes the captures that have gone unused for longest, past the limits. Those in use stay."""
    folders, total = [path for path in root.iterdir() if re.fullmatch("[0-9a-f]{32}", path.name)], 0
    with suppress(FileNotFoundError):  # another process is tidying
        for folder in sorted(folders, key=lambda path: -path.stat().st_mtime):
            total += sum(file.stat().st_size for file in folder.rglob("*"))
            if total > KEPT_BYTES or time.time() - folder.stat().st_mtime > KEPT_DAYS * 86400:
                with suppress(InUseError), locked(folder.with_suffix(".lock")):
                    # Renamed first, so that a kill cannot leave half of a finished stage.
                    shutil.rmtree(folder.rename(root / digest([], f"{folder.name}{time.time()}")))


class Stage:
    def __init__(self, parent: Stage | Path, name: str, *settings: object) -> None:
        self.capture: Path = parent.capture if isinstance(parent, Stage) else parent
        self.key: str = digest([], repr((parent.key if isinstance(parent, Stage) else "", settings)))
        self.name, self.folder = name, self.capture / f"{name}-{self.key[:12]}"
        self.folder.mkdir(exist_ok=True)

    @property
    def is_done(self) -> bool:
        return (self.folder / "done").exists()

    @property
    def has_saved(self) -> bool:
        return (self.folder / "stage.json").exists()

    def save(self, value: Any) -> None:
        write_atomically(self.folder / "stage.json", json.dumps(value).encode())

    def load(self) -> Any:
        return json.loads((self.folder / "stage.json").read_bytes())

    def finish(self) -> None:
        (self.folder / "done").touch()
