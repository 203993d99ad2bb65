"""python -m benchmarks.interfaces FOLDER ... [--only FEATURE ...]

Times each feature through the panel, the command line and Python. Each FOLDER holds scene.blend, splats.ply, and the
folders photos, panoramas and person. The panel's time runs from the button to the result, in a Blender that has the
file open but no worker yet. The other two are whole processes. Only compiled kernels are kept between runs.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from irradia.models import stock


class Ways(NamedTuple):
    """`{given}` stands for the input folder. Each runs in an empty folder."""

    button: str
    command: str
    script: str


_OPEN = """
import bpy, irradia_addon, os, time
irradia_addon.register()
bpy.ops.wm.open_mainfile(filepath="{given}/scene.blend", use_scripts=False)
scene, here = bpy.context.scene, os.getcwd()
scene.render.engine, scene.irradia.quality = "IRRADIA", "QUALITY"
"""
_PRESS = "start = time.perf_counter(); {}; print('Seconds:', time.perf_counter() - start)"
_RENDER = "scene.render.filepath = here + '/out.png'; bpy.ops.render.render(write_still=True)"
_COMPARE = (
    "scene.render.resolution_x, scene.render.resolution_y = 480, 270; "
    "scene.irradia.compare_size, scene.irradia.compare_samples = 480, 16; bpy.ops.irradia.compare(directory=here)"
)


def _reconstruction(mode: str, output: str) -> Ways:
    button = f"scene.irradia.capture_mode, scene.irradia.sequence_folder = '{mode.upper()}', here + '/{output}'; "
    return Ways(
        button + f"bpy.ops.irradia.reconstruct(directory='{{given}}/{mode}')",
        f"reconstruct {{given}}/{mode} -o {output} --mode {mode} --quality draft",
        "from irradia.reconstruct import Job, reconstruct; "
        f"reconstruct(Job(['{{given}}/{mode}'], '{output}', 'draft', mode='{mode}'))",
    )


FEATURES = {
    "render": Ways(_RENDER, "render {given}/scene.blend -o out.png", _OPEN + _RENDER),
    "compare": Ways(_COMPARE, "compare {given}/scene.blend -o . --size 480x270 --samples 16", _OPEN + _COMPARE),
    "convert": Ways(
        "bpy.ops.irradia.import_splats(filepath='{given}/splats.ply'); bpy.ops.irradia.export_splats(filepath='a.spz')",
        "convert {given}/splats.ply a.spz",
        "from irradia import formats; formats.write('a.spz', formats.read('{given}/splats.ply')[0])",
    ),
    "photos": _reconstruction("photos", "out.ply"),
    "panoramas": _reconstruction("panoramas", "out.ply"),
    "person": _reconstruction("person", "frames"),
}


def seconds(arguments: list[str], given: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *(each.replace("{given}", given.resolve().as_posix()) for each in arguments)]
        variables = os.environ | {"IRRADIA_CACHE": str(Path(folder, "cache")), "BLENDER_USER_RESOURCES": folder}
        started = time.perf_counter()
        printed = subprocess.check_output(command, cwd=folder, env=variables, text=True, stderr=subprocess.DEVNULL)
        own = re.search(r"Seconds: ([\d.]+)", printed)
        return float(own[1]) if own else time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", choices=list(FEATURES), default=list(FEATURES))
    options = parser.parse_args()
    stock.person_models(True, lambda share, text: None)
    print("| Feature | Input | Panel | Command line | Python |")
    for name in options.only:
        (button, command, script), quality = FEATURES[name], "STANDARD" if name in ("render", "compare") else "DRAFT"
        panel, script = (text.replace("QUALITY", quality) for text in (_OPEN + _PRESS.format(button), script))
        for given in options.folders:
            ways = ["-c", panel], ["-m", "irradia", *command.split()], ["-c", script]
            print(f"| {name} | {given.name} |", *(f"{seconds(way, given):.1f} s |" for way in ways), flush=True)
