"""Where the package's own files are, and how outputs are written."""

from __future__ import annotations

import os
import sqlite3
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# Inside the package once it is built, and at the root of a checkout.
ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").is_dir() else _PACKAGE.parents[1] / "assets"
WEIGHTS = ASSETS / "gi.safetensors"
HEAD_WEIGHTS = ASSETS / "head.safetensors"
PERSON_WEIGHTS = ASSETS / "person.safetensors"
# Names a file that lists a process's partial files, so that its parent can remove them if it is killed.
JOURNAL = "IRRADIA_JOURNAL"


def stamp(files: Sequence[Path]) -> list[object]:
    """Changes when any of the files does."""
    return [(os.fsencode(file), (s := file.stat()).st_size, s.st_mtime_ns) if file.exists() else None for file in files]


def check_room(path: Path) -> None:
    """Blender and COLMAP cut a file short in silence when the disk is full. One more byte then raises OSError."""
    with path.open("r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.write(b"\0")
        file.truncate(size)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    if journal := os.getenv(JOURNAL):
        with Path(journal).open("ab") as file:
            file.write(os.fsencode(partial.absolute()) + b"\0")
    try:
        yield partial
        check_room(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def journal() -> Iterator[dict[str, str]]:
    """A variable for a child process. The partial files that it leaves are removed afterwards."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (file := Path(folder, "journal")).touch()
        try:
            yield {JOURNAL: str(file)}
        finally:
            for name in file.read_bytes().split(b"\0")[:-1]:
                with suppress(OSError):
                    Path(os.fsdecode(name)).unlink()


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


class InUseError(Exception):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path, while_waiting: Callable[[], None] | None = None) -> Iterator[None]:
    """It waits only with something to call meanwhile. SQLite's lock works everywhere, and dies with its process."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, timeout=0.5 if while_waiting else 0)) as lock:
        while not lock.in_transaction:
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise OSError(f"{path} cannot be locked: {error}.") from error
                if not while_waiting:
                    raise InUseError from None
                while_waiting()
        yield
