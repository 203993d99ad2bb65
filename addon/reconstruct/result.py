"""A reconstruction in the scene: a collection in which the splats and the cameras hang from one empty."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from irradia import formats
from irradia.errors import IrradiaError
from irradia.reconstruct import Job, Result
from irradia.reconstruct.pinhole import Pinhole
from irradia.reconstruct.sphere import lens_of_json
from irradia.scene.data import Array, digest

from ..splats import attributes, objects, playback

RECORD = "irradia_reconstruction"  # a custom property of the empty: JSON of how it was made
MEASURED = "irradia_measured"  # a custom property that marks an empty that was scaled from two points
PREVIEW = "irradia_preview"  # a custom property that marks the stand-in


def root_of(obj: bpy.types.Object | None) -> bpy.types.Object | None:
    while obj and RECORD not in obj:
        obj = obj.parent
    return obj


def record_of(root: bpy.types.Object) -> dict[str, Any]:
    return dict(json.loads(root[RECORD]))


def folder_of(root: bpy.types.Object) -> Path:
    """Of a person's frames."""
    if not (playing := [child.data for child in root.children if playback.is_sequence(child.data)]):
        raise IrradiaError("This reconstruction has no sequence any more. Choose its videos again.")
    return playback.source_of(playing[0]).parent


def remove_preview() -> None:
    stale = [obj for obj in bpy.data.objects if PREVIEW in obj and obj.mode == "OBJECT" and obj.is_editable]
    bpy.data.batch_remove([*stale, *(obj.data for obj in stale if obj.data.users == 1)])


def _splats(name: str, file: Path, world_from_model: Any) -> bpy.types.Object:
    obj = objects.new_object(name, formats.read(file)[0])
    obj.matrix_basis = Matrix(world_from_model)
    return obj


def show_preview(scene: bpy.types.Scene, file: Path, world_from_model: Any) -> None:
    remove_preview()
    obj = _splats("Preview", file, world_from_model)
    obj[PREVIEW] = obj.hide_select = obj.hide_render = True
    scene.collection.objects.link(obj)


def _match_photo(data: bpy.types.Camera, pinhole: Pinhole, picture: str, render: bpy.types.RenderSettings) -> None:
    # The photo then lines up in the scene's frame as well as in one of its own shape.
    axis = int(pinhole.size[0] * render.resolution_y < pinhole.size[1] * render.resolution_x)
    data.sensor_fit, data.sensor_width, data.sensor_height = ("HORIZONTAL", "VERTICAL")[axis], 36, 36
    data.lens = 36 * pinhole.focal[axis] / pinhole.size[axis]
    data.shift_x, data.shift_y = (np.divide(pinhole.size, 2) - pinhole.centre) * (1, -1) / pinhole.size[axis]
    image = bpy.data.images.load(picture)
    image.pack()  # the file is the cache's
    image.name, image.filepath_raw = data.name, "//" + bpy.path.clean_name(data.name) + ".jpg"
    background, data.show_background_images = data.background_images.new(), True
    background.image, background.frame_method, background.display_depth = image, "FIT", "FRONT"


def _camera(shot: dict[str, Any], world_from_model: Array, render: bpy.types.RenderSettings) -> bpy.types.Object:
    lens, data = lens_of_json(shot), bpy.data.cameras.new(shot["name"])
    if isinstance(lens, Pinhole):
        _match_photo(data, lens, shot["picture"], render)
    else:  # the 3D view looks through it as through an ordinary lens
        data.type, data.panorama_type, data.lens = "PANO", "EQUIRECTANGULAR", 18
    data.clip_start, obj = 0.01, bpy.data.objects.new(shot["name"], data)
    obj.matrix_basis = Matrix((world_from_model @ lens.world_from_camera * (1, -1, -1, 1)).tolist())
    return obj


def _new_root(scene: bpy.types.Scene, name: str, result: Result) -> bpy.types.Object:
    collection, cameras = bpy.data.collections.new(name), bpy.data.collections.new(f"{name} Cameras")
    scene.collection.children.link(collection)
    collection.children.link(cameras)
    collection.objects.link(root := bpy.data.objects.new(name, None))
    made = [_camera(shot, np.array(result.world_from_model), scene.render) for shot in result.cameras]
    root.empty_display_size = float(np.median([obj.location.length for obj in made])) / 5
    for obj in made:
        obj.parent, obj.data.display_size = root, root.empty_display_size / 2
        cameras.objects.link(obj)
    scene.camera = scene.camera or made[0]
    return root


def place(
    scene: bpy.types.Scene, name: str, job: Job, result: Result, earlier: bpy.types.Object | None
) -> bpy.types.Object:
    """With the same cameras as an `earlier` result, the splats join that one. Its own are only hidden."""
    remove_preview()
    label = f"{name} {'Points' if job.points else 'Splats'}"
    obj = (
        playback.new_object(label, job.output, scene)
        if job.is_sequence
        else _splats(label, job.output, result.world_from_model)
    )
    cameras = digest([np.array([shot["camera_from_world"] for shot in result.cameras])])
    root = earlier if earlier and record_of(earlier)["cameras"] == cameras else _new_root(scene, name, result)
    for child in earlier.children if earlier else ():
        if attributes.has_splats(child.data):
            child.hide_viewport = child.hide_render = True
    obj.parent = root
    root.users_collection[0].objects.link(obj)
    record = {name: getattr(job, name) for name in ("max_size", "frames", "mode", "camera_height")}
    record |= {"inputs": list(map(str, job.inputs))}
    root[RECORD] = json.dumps(record | {"cameras": cameras, "report": result.report})
    return obj


def rescale(obj: bpy.types.Object, factor: float) -> None:
    """About its origin, and with its whole reconstruction if it has one. So the ground stays where it is."""
    whole = root_of(obj) or obj
    whole.scale = Vector(whole.scale) * factor
    if RECORD in whole:
        whole[MEASURED] = True


def scale_of(root: bpy.types.Object) -> str:
    """Where it came from, or "none"."""
    return "a known length" if MEASURED in root else str(record_of(root)["report"]["scale"])
