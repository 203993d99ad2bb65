"""Plays numbered splat files on the timeline, through one point cloud that holds a frame at a time."""

from __future__ import annotations

import math
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

from irradia import formats
from irradia.errors import IrradiaError
from irradia.splats import sequence
from irradia.splats.data import Splats
from irradia.splats.pruning import most_visible
from irradia.splats.transform import UPRIGHT

from . import attributes, objects
from .webp import CODEC

_Stamp = tuple[Path, int]  # a file, and when it was written
_reader = ThreadPoolExecutor(1)
_shown: dict[int, _Stamp | None] = {}  # by the cloud's session ID, like the next two
_ahead: dict[int, tuple[_Stamp, Future[Splats]]] = {}
problems: dict[int, str] = {}


def is_sequence(data: bpy.types.ID | None) -> bool:
    return isinstance(data, bpy.types.PointCloud) and bool(data.irradia.source)


def source_of(cloud: bpy.types.PointCloud) -> Path:
    source = cloud.irradia.source
    return Path(bpy.path.native_pathsep(bpy.path.abspath(source.filepath, library=source.library)))


@lru_cache(64)
def _listed(source: Path, changed: int) -> dict[int, Path]:
    return sequence.frames(source)


def frames_of(cloud: bpy.types.PointCloud) -> dict[int, Path]:
    if not (
        (source := source_of(cloud)).parent.is_dir() and (found := _listed(source, source.parent.stat().st_mtime_ns))
    ):
        raise IrradiaError(f"The frames in {source.parent} are missing.")
    return found


def _scene_rate(scene: bpy.types.Scene) -> float:
    return float(scene.render.fps / scene.render.fps_base)


def _stamp_at(cloud: bpy.types.PointCloud, scene: bpy.types.Scene, frame: float) -> _Stamp | None:
    """None in a gap of the numbers."""
    files, settings = frames_of(cloud), cloud.irradia
    first, count = next(iter(files)), next(reversed(files)) - next(iter(files)) + 1
    place = math.floor((frame - settings.frame_start) * settings.fps / _scene_rate(scene) + 0.5)
    file = files.get(first + (place % count if settings.use_loop else min(max(place, 0), count - 1)))
    return (file, file.stat().st_mtime_ns) if file else None


def _read(stamp: _Stamp) -> Splats:
    return formats.read(stamp[0], CODEC)[0]


def _fill(cloud: bpy.types.PointCloud, splats: Splats) -> None:
    if attributes.CAN_RESIZE and len(splats) != len(cloud.points):
        cloud.resize(max(len(splats), 1))
    # Blender 4.5 cannot resize a cloud, so it has spare splats that do not show.
    if (spare := len(cloud.points) - len(splats)) < 0:
        splats = splats[most_visible(splats, len(cloud.points))]
    elif spare:
        blank = Splats.of_points(np.zeros((spare, 3)), np.zeros(3), np.zeros(1))
        blank.opacities[:], blank.is_points = 0, attributes.BASE not in cloud.attributes
        splats = Splats.joined([splats, blank]) if len(splats) else blank
    attributes.fill(cloud, splats)
    cloud.update_tag()


def show(cloud: bpy.types.PointCloud, scene: bpy.types.Scene) -> None:
    """Meanwhile the next frame is read. One that cannot be read shows nothing, as an earlier one would mislead."""
    key, splats = cloud.session_uid, Splats.empty(0, 0)
    try:
        stamp, following = (_stamp_at(cloud, scene, scene.frame_current_final + step) for step in (0, 1))
        if key in _shown and _shown[key] == stamp and key not in problems:
            return
        if stamp:
            splats = _ahead[key][1].result() if key in _ahead and _ahead[key][0] == stamp else _read(stamp)
        if following and following != stamp:
            _ahead[key] = following, _reader.submit(_read, following)
        problems.pop(key, None)
    except (IrradiaError, OSError) as error:
        if problems.get(key) != str(error):
            print(f"Warning: {cloud.name}: {error}")
        stamp, problems[key] = None, str(error)
    _fill(cloud, splats)
    _shown[key] = stamp


def show_all(scene: bpy.types.Scene) -> None:
    if playing := [cloud for cloud in bpy.data.pointclouds if cloud.users and is_sequence(cloud)]:
        users = bpy.data.user_map(subset=playing, value_types={"OBJECT"})
        for cloud in playing:
            if any(obj.mode == "OBJECT" and not (obj.hide_viewport and obj.hide_render) for obj in users[cloud]):
                show(cloud, scene)


def refresh() -> None:
    """After a file is opened, or a step is undone."""
    for cache in (_shown, _ahead, problems):
        cache.clear()
    show_all(bpy.context.scene)


def new_object(name: str, path: Path, scene: bpy.types.Scene, up: str = "-Y") -> bpy.types.Object:
    """Unlinked. It plays the sequence that `path` stands for, from the scene's first frame."""
    first = sequence.first_frame(path)
    largest = _read((max(sequence.frames(first).values(), key=lambda file: file.stat().st_size), 0))
    room = np.resize(np.arange(len(largest)), round(len(largest) * (1 if attributes.CAN_RESIZE else 1.03)))
    obj, (rate, matrix) = objects.new_object(name, largest[room], up, plays=True), sequence.playing(first.parent)
    obj.matrix_basis = Matrix((UPRIGHT[up] if matrix is None else matrix).tolist())
    # Blender keeps a datablock's path right when the .blend is saved elsewhere, and finds it when it is missing.
    source, settings = bpy.data.volumes.new(f".{name}"), obj.data.irradia
    source.filepath = str(first)
    if bpy.data.filepath and Path(bpy.data.filepath).drive == first.drive:
        source.filepath = bpy.path.relpath(str(first))
    settings.frame_start, settings.fps = scene.frame_start, rate or _scene_rate(scene)
    settings.source = source
    scene.render.use_lock_interface = True  # or a render would change the cloud while the viewport draws it
    show(obj.data, scene)
    return obj


def export(path: Path, chosen: list[bpy.types.Object], up: str | None, spz_version: int) -> int:
    """A numbered file for each frame of the scene that shows any splats. Returns how many."""
    scene, ending, written = bpy.context.scene, formats.ending_of(path), 0
    if ending == ".json":
        raise IrradiaError("An unbundled SOG holds one frame. Choose another format.")
    stem, before = path.name[: -len(ending)].rstrip("0123456789#"), (scene.frame_current, scene.frame_subframe)
    stem += "_" * stem[-1:].isalnum()
    targets = {
        frame: path.with_name(f"{stem}{frame:04}{ending}") for frame in range(scene.frame_start, scene.frame_end + 1)
    }
    sources = [
        file
        for cloud in bpy.data.pointclouds
        if is_sequence(cloud)
        for file in sequence.frames(source_of(cloud)).values()
    ]
    if {file.resolve() for file in sources} & {file.resolve() for file in targets.values()}:
        raise IrradiaError("That would replace the frames that are playing. Choose another name.")
    try:
        for frame, target in targets.items():
            scene.frame_set(frame)
            if problem := next(
                (problems[obj.data.session_uid] for obj in chosen if obj.data and obj.data.session_uid in problems), ""
            ):
                raise IrradiaError(problem)
            if len(splats := objects.gather(chosen, up)[0]):
                formats.write(target, splats, spz_version, codec=CODEC)
                written += 1
    finally:
        scene.frame_set(before[0], subframe=before[1])
    return written
