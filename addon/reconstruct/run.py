"""The one reconstruction that runs at a time. Its process does the work, and a timer brings in what it finds."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bpy

from irradia.errors import IrradiaError, explain
from irradia.reconstruct import Job, Result, reconstruct
from irradia.reconstruct.inputs import text
from irradia.reconstruct.job import LIMITS
from irradia.tasks import Task

from ..engine import worker
from ..splats import objects
from . import result


def _for_a_person(settings: Any, inputs: Sequence[Path], name: str, folder: Path | None) -> dict[str, Any]:
    beside = Path(bpy.data.filepath or inputs[0]).parent
    folder = folder or Path(bpy.path.abspath(settings.sequence_folder) or beside / f"{name} Splats")
    options = {"output": folder, "frames": (settings.first_frame, settings.last_frame or 10**9), "camera_height": None}
    options |= {"offsets": {each.name.strip(): each.seconds for each in settings.offsets if each.name.strip()}}
    return options | {"max_size": settings.photo_size if settings.is_property_set("photo_size") else None}


class Run:
    """It holds Blender's data by session ID alone, since an undo makes other references invalid."""

    def __init__(
        self,
        scene: bpy.types.Scene,
        inputs: Sequence[Path],
        standard_view: bool,
        earlier: bpy.types.Object | None,
        **options: Any,
    ) -> None:
        settings, self._scene, self._earlier = (
            worker.required_settings(),
            scene.session_uid,
            earlier and earlier.session_uid,
        )
        budget = max(scene.irradia.splat_budget, LIMITS["budget"][0]) if scene.irradia.splat_budget else None
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        options = {"quality": scene.irradia.quality, "budget": budget, "max_size": scene.irradia.photo_size} | options
        options = {"geometry": "auto" if scene.irradia.use_network else "builtin"} | options
        height = scene.irradia.camera_height if scene.irradia.is_property_set("camera_height") else None
        options = {
            "mode": scene.irradia.capture_mode.lower(),
            "camera_height": height,
            "points": scene.irradia.as_points,
        } | options
        self._name = text(inputs[0].parent.name if len(inputs) > 1 else inputs[0].stem) or "Scan"
        if options["mode"] == "person":
            options |= _for_a_person(scene.irradia, inputs, self._name, options.get("output"))
        output = options.pop("output", Path(self._folder.name, "splats.ply"))
        self.job, self.is_over = Job(inputs, output, **options), False
        self._standard_view = standard_view
        self._preview: tuple[str, Any] | None = None

        def work(task: Task) -> Result:
            def listen(kind: str, value: Any) -> None:
                task.listen(kind, value)
                if kind == "preview":
                    self._preview = value

            return reconstruct(self.job, listen, task.check_cancel, *settings)

        self.task = Task(work)

    def _finish(self, scene: bpy.types.Scene) -> None:
        earlier = next((obj for obj in scene.objects if obj.session_uid == self._earlier), None)
        obj = result.place(scene, self._name, self.job, self.task.result, earlier)
        bpy.context.view_layer.update()
        if obj.name in bpy.context.view_layer.objects:
            objects.select_only(obj)
        objects.suit_the_scene(scene, self._standard_view)
        if not bpy.app.background:
            bpy.ops.ed.undo_push(message="Reconstruct")

    def deliver(self) -> bool:
        """Shows what is new, unless the user is editing or rendering. Returns whether more is to come."""
        if self.is_over:
            return False
        if bpy.context.mode != "OBJECT" or bpy.app.is_job_running("RENDER"):
            return True
        scene = next((each for each in bpy.data.scenes if each.session_uid == self._scene), bpy.context.scene)
        self.is_over, preview, self._preview = not self.task.is_running, self._preview, None
        try:
            if self.is_over and self.task.result:
                self._finish(scene)
            elif self.is_over:
                result.remove_preview()
            elif preview and not self._earlier:
                result.show_preview(scene, Path(preview[0]), preview[1])
        except Exception as error:
            self.task.error = explain(error)
        if self.is_over:
            self._folder.cleanup()
        return not self.is_over

    def cancel(self) -> None:
        self.task.cancel()
        self.is_over = True
        self._folder.cleanup()


latest: Run | None = None


def start(
    scene: bpy.types.Scene,
    inputs: Sequence[Path],
    standard_view: bool = False,
    earlier: bpy.types.Object | None = None,
    **options: Any,
) -> Run:
    """With the scene's settings, except for the `Job`'s fields in `options`."""
    global latest
    if latest and not latest.is_over:
        raise IrradiaError("A reconstruction is already running.")
    latest = Run(scene, inputs, standard_view, earlier, **options)
    return latest


def cancel() -> None:
    global latest
    if latest:
        latest.cancel()
    latest = None
