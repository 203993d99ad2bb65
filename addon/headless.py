"""The script that `irradia render` runs in Blender.

Arguments, after `--`: the backend's folder, and the job as JSON.
"""

from __future__ import annotations

import importlib.util
import json
import re
import sys
import time
from pathlib import Path
from typing import Any

import bpy


def load_package(name: str, folder: Path) -> Any:
    """By its path, since the packages beside it may be built for another Python than Blender's."""
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    assert spec and spec.loader
    sys.modules[name] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


def say(kind: str, text: str) -> None:
    from irradia.blender import MESSAGE_PREFIX

    sys.stdout.write(f"{MESSAGE_PREFIX}{json.dumps([kind, text])}\n")
    sys.stdout.flush()


def numbered(path: Path, frame: int) -> Path:
    stem = path.stem if "#" in path.stem else f"{path.stem}_####"
    return path.with_stem(re.sub(r"#+(?=[^#]*$)", lambda marks: f"{frame:0{len(marks[0])}}", stem))


def prepare(job: dict[str, Any]) -> bpy.types.Scene:
    bpy.ops.wm.open_mainfile(filepath=job["scene"], use_scripts=False, load_ui=False)
    scene = bpy.context.scene
    render, settings = scene.render, scene.render.image_settings
    render.engine, render.use_persistent_data = "IRRADIA", True
    if job["quality"]:
        scene.irradia.quality = job["quality"].upper()
    if job["size"]:
        (render.resolution_x, render.resolution_y), render.resolution_percentage = job["size"], 100
    if bpy.app.version >= (5, 0):
        settings.media_type = "IMAGE"
    wanted = "OPEN_EXR" if job["output"].lower().endswith(".exr") else "PNG"
    if settings.file_format != wanted:
        settings.file_format, settings.color_depth = wanted, "8" if wanted == "PNG" else "32"
    settings.color_mode = "RGBA"
    return scene


def render(job: dict[str, Any]) -> None:
    from irradia.files import replacing
    from irradia_addon.engine import final, worker

    process = worker.get()  # it starts up while the file opens
    scene, output, warned = prepare(job), Path(job["output"]), set()
    final.on_progress.append(lambda text: say("progress", f"Frame {scene.frame_current}: {text}"))
    first, last = job["frames"] or (scene.frame_current,) * 2
    for frame in range(first, last + 1):
        path, started = numbered(output, frame) if job["frames"] else output, time.perf_counter()
        with replacing(path) as partial:
            scene.frame_set(frame)
            if bpy.ops.render.render() != {"FINISHED"}:
                raise RuntimeError("The render was cancelled.")
            bpy.data.images["Render Result"].save_render(str(partial))
        for difference in final.last_differences:
            if difference not in warned:
                say("warning", str(difference))
                warned.add(difference)
        say("saved", f"{path} in {time.perf_counter() - started:.1f} s on {process.device}")


def main(backend: str, job: str) -> None:
    load_package("irradia", Path(backend))
    from irradia.errors import IrradiaError

    try:
        if bpy.app.version < (4, 5):
            raise IrradiaError(f"Irradia needs Blender 4.5 or later, and this is {bpy.app.version_string}.")
        load_package("irradia_addon", Path(__file__).parent).register()
        render(json.loads(job))
    except (IrradiaError, RuntimeError, OSError) as error:
        say("error", str(error).strip().splitlines()[0].removeprefix("Error: "))


if __name__ == "__main__":
    main(*sys.argv[sys.argv.index("--") + 1 :])
