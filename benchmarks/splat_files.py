"""Times a million splats of degree 3: conversions beside splat-transform, and import beside Blender's own.

    python -m benchmarks.splat_files [--count N]

It needs bpy 5.3, and splat-transform on the path. Conversions are whole commands, start-up included.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import bpy

import irradia_addon
from benchmarks.splat_scene import captured_room
from irradia import formats

PATIENCE_S = 30
CONVERSIONS = [(".ply", ending) for ending in (".ply", ".compressed.ply", ".spz", ".sog")]
CONVERSIONS += [(ending, ".ply") for ending in (".compressed.ply", ".spz", ".sog", ".splat")]


def seconds(work: Callable[[], object], before: Callable[[], object], runs: int) -> float:
    """The median. A run that takes over five seconds is not repeated."""
    times: list[float] = []
    while len(times) < runs and max(times, default=0) < 5:
        before()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def conversion(program: list[str], source: Path, target: Path) -> str:
    command = [*program, str(source), str(target)]
    try:
        took = seconds(
            lambda: subprocess.run(command, check=True, capture_output=True, timeout=PATIENCE_S),
            lambda: target.unlink(missing_ok=True),
            3,
        )
    except subprocess.TimeoutExpired:
        return f"over {PATIENCE_S} s"
    return f"{took:.2f} s, {target.stat().st_size / 1e6:.0f} MB"


def importing(operator: Callable[..., object], path: Path) -> float:
    """Until the object has been evaluated."""
    return seconds(
        lambda: (operator(filepath=str(path)), bpy.context.evaluated_depsgraph_get()),
        lambda: bpy.ops.wm.read_homefile(use_empty=True),
        7,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=1_000_000)
    splats = captured_room(parser.parse_args().count)
    irradia_addon.register()
    with tempfile.TemporaryDirectory() as folder:
        for ending in {source for source, _ in CONVERSIONS}:
            formats.write(Path(folder, f"in{ending}"), splats)
        times = [
            importing(each, Path(folder, "in.ply")) for each in (bpy.ops.irradia.import_splats, bpy.ops.wm.ply_import)
        ]
        print("Import: Irradia {:.3f} s | Blender {:.3f} s".format(*times), flush=True)
        peer = ["splat-transform", "--quiet", "--gpu", "cpu", "--sog-version", "2"]
        for source, target in CONVERSIONS:
            paths = Path(folder, f"in{source}"), Path(folder, f"out{target}")
            ours, theirs = (conversion(each, *paths) for each in ([sys.executable, "-m", "irradia", "convert"], peer))
            print(f"{source} to {target}: Irradia {ours} | splat-transform {theirs}", flush=True)


if __name__ == "__main__":
    main()
