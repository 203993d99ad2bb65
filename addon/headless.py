"""The script that `irradia render`, `irradia compare` and the Compare button run in a background Blender.

Arguments, after `--`: the backend's folder, and a JSON file with the job.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import sys
import threading
import time
from importlib import import_module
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


def end_with_parent() -> None:
    """The parent holds the other end of standard input. Windows would hang libraries that touch it meanwhile."""
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        os.read(pipe, 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def numbered(path: Path, frame: int) -> Path:
    stem = path.stem if "#" in path.stem else f"{path.stem}_####"
    return path.with_stem(re.sub(r"#+(?=[^#]*$)", lambda marks: f"{frame:0{len(marks[0])}}", stem))


def prepare(job: dict[str, Any]) -> bpy.types.Scene:
    scene = bpy.context.scene
    render = scene.render
    render.engine, render.use_persistent_data = "IRRADIA", True
    if job.get("quality"):
        scene.irradia.quality = job["quality"].upper()
    if job["size"]:
        (render.resolution_x, render.resolution_y), render.resolution_percentage = job["size"], 100
    return scene


def render(job: dict[str, Any]) -> None:
    from irradia.files import replacing
    from irradia.messages import say
    from irradia_addon.engine import farm, final, worker
    from irradia_addon.export import differences
    from irradia_addon.lookdev.pictures import render_to

    scene, output, warned = prepare(job), Path(job["output"]), set()
    final.on_progress.append(
        lambda at: say("progress", [at.fraction, f"Frame {scene.frame_current}: {at.stage}, {at.fraction:.0%}"])
    )
    final.afresh, cluster = True, job["cluster"]
    first, last = job["frames"] or (scene.frame_current,) * 2
    outputs = {frame: numbered(output, frame) if job["frames"] else output for frame in range(first, last + 1)}

    def save(frame: int) -> None:
        started = time.perf_counter()
        with replacing(outputs[frame]) as partial:
            scene.frame_set(frame)
            render_to(partial)
        for difference in differences.latest(scene) or ():
            if difference not in warned:
                say("warning", str(difference))
                warned.add(difference)
        how = "from the cluster" if cluster else f"in {time.perf_counter() - started:.1f} s on {worker.get().device}"
        say("result", f"{outputs[frame]} {how}")

    if cluster:
        farm.render(cluster, Path(job["cache"]), outputs, save)
    else:
        for frame in outputs:
            save(frame)


def compare(job: dict[str, Any]) -> None:
    from irradia.messages import say
    from irradia_addon.lookdev import comparison

    name, layer = job.get("within") or (bpy.context.scene.name, bpy.context.view_layer.name)
    scene = bpy.data.scenes[name]
    with bpy.context.temp_override(scene=scene, view_layer=scene.view_layers[layer]):
        prepare(job)
        report = comparison.compare(job, lambda *progress: say("progress", progress))
    for difference in report.differences:
        say("warning", difference)
    worst = ", ".join(f"{material['name']} ({material['error_share']:.0%})" for material in report.materials[:3])
    lines = report.figures() | {"Most error": worst or "none", "Report": Path(job["output"], "report.html")}
    say("result", "\n".join(f"{name}: {value}" for name, value in lines.items()))


def main(backend: str, job_file: str) -> None:
    end_with_parent()
    load_package("irradia", Path(backend))
    from irradia.errors import IrradiaError, explain
    from irradia.messages import say

    job = json.loads(Path(job_file).read_bytes())
    try:
        if bpy.app.version < (4, 5):
            raise IrradiaError(f"Irradia needs Blender 4.5 or later, and this is {bpy.app.version_string}.")
        addon = load_package("irradia_addon", Path(__file__).parent)
        addon.register()
        if not job.get("cluster"):
            import_module("irradia_addon.engine.worker").get()  # it starts up while the file opens
        bpy.ops.wm.open_mainfile(filepath=job["scene"], use_scripts=False, load_ui=False)
        (compare if job["command"] == "compare" else render)(job)
    except RuntimeError as error:  # an operator's report
        say("error", str(error).strip().splitlines()[0].removeprefix("Error: "))
    except Exception as error:
        say("error", explain(error))
    os._exit(0)  # bpy 4.5 would hang in a normal exit, for the thread that watches the parent


if __name__ == "__main__":
    main(*sys.argv[sys.argv.index("--") + 1 :])
