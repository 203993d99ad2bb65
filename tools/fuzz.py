"""python tools/fuzz.py [ROUNDS] [SEED]

Feeds damaged files to each of Irradia's parsers, with 3 GB of address space to spare and 5 seconds a file.
Anything but a result or an IrradiaError is a failure, and its file is kept. For Linux.
"""

from __future__ import annotations

import faulthandler
import json
import random
import re
import resource
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import psutil

from irradia import formats
from irradia.errors import IrradiaError
from irradia.reconstruct import calibration
from irradia.reconstruct.person import given
from irradia.reconstruct.photos import Photo
from irradia.splats import sequence
from irradia.splats.data import Splats

_WORDS = [b"", b"-1", b"0", b"1e999", b"nan", b"4294967295", b"99999999999999999999", b"null", b"[]", b"{}", b'""']
_WORDS += [b"[" * 5000, b"\xff\xff\xff\x7f", b"true", b"\\u0000", b"../.."]
_TOML = """[cam0]
name = "cam0"
size = [64, 48]
matrix = [[50, 0, 32], [0, 50, 24], [0, 0, 1]]
distortions = [0.1, 0, 0, 0]
rotation = [0.1, 0.2, 0.3]
translation = [0, 0, 3]
"""


def damaged(data: bytes, chance: random.Random) -> bytes:
    for _ in range(chance.randint(1, 3)):
        words = list(re.finditer(rb"[\w.+-]+", data[:3000]))
        at = chance.randrange(-min(len(data), 300), min(len(data), 1500)) % len(data)
        start, end = chance.choice(words).span() if words and chance.random() < 0.6 else (at, at + chance.randint(0, 4))
        data = data[:start] + chance.choice([*_WORDS, *[chance.randbytes(end - start)] * 8]) + data[end:]
    return data[: chance.randrange(len(data) + 1)] if chance.random() < 0.1 else data


def targets(folder: Path) -> dict[Path, Callable[[], Any]]:
    """A sound file of each kind, and what reads it."""
    splats = Splats.of_points(*np.random.default_rng(0).random((2, 300, 3)))
    splats.is_points, found = False, dict[Path, Callable[[], Any]]()
    for name in ("a.ply", "text.ply", "a.compressed.ply", "a.splat", "a.spz", "old.spz", "a.sog", "sog/meta.json"):
        formats.write(folder / name, splats, 3 if "old" in name else 4, "text" in name)
        found[folder / name] = partial(formats.read, folder / name)

    photos, clips = [Photo("a.png", str(folder / "a.png"), (64, 48))], [SimpleNamespace(name="cam0", size=(64, 48))]
    frame = {"file_path": "a.png", "transform_matrix": np.eye(4).tolist()}
    texts = {"transforms.json": json.dumps({"fl_x": 50, "w": 64, "h": 48, "k1": 0.1, "frames": [frame]})}
    texts |= {"Calib.toml": _TOML, "model/cameras.txt": "1 PINHOLE 64 48 50 50 32 24\n"}
    texts |= {"model/images.txt": "1 1 0 0 0 0 0 3 1 a.png\n3 4 1\n", "model/points3D.txt": "1 0 0 0 9 9 9 0.5 1 0\n"}
    (folder / "model").mkdir()
    for name, text in texts.items():
        (folder / name).write_text(text)
        source = folder / Path(name).parts[0]
        found[folder / name] = partial(calibration.read, source, photos)
    found[folder / "Calib.toml"] = partial(given.read, folder / "Calib.toml", clips)  # type: ignore[arg-type]
    sequence.write_manifest(folder, 24, ".ply", np.eye(4).tolist())
    return found | {folder / sequence.MANIFEST: partial(sequence.manifest, folder)}


def main(rounds: int = 2000, seed: int = 0) -> None:
    folder, chance = Path(tempfile.mkdtemp()), random.Random(seed)
    readers = targets(folder)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 3 * 2**30, resource.RLIM_INFINITY))
    for path, read in readers.items():
        print(path, flush=True)
        sound, _ = path.read_bytes(), read()
        for _ in range(rounds):
            path.write_bytes(damaged(sound, chance))
            faulthandler.dump_traceback_later(5, exit=True)
            with suppress(IrradiaError):
                read()
        path.write_bytes(sound)
    faulthandler.cancel_dump_traceback_later()
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
