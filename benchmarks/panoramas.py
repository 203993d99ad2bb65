"""python -m benchmarks.panoramas rooms FOLDER WORK | held-out PANORAMAS WORK [QUALITY ...]

rooms     cameras, scale and depth against the truth that `panorama_scenes` left in FOLDER; then again with the files
          renamed and a panorama of another room among them
held-out  every fifth panorama, beside the nearest of the others turned to match, with pictures in WORK
"""

from __future__ import annotations

import json
import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from irradia import formats
from irradia.raster.projection import Gaussians
from irradia.reconstruct import Job, Result, panoramas
from irradia.reconstruct.pinhole import pixel_centres
from irradia.reconstruct.pipeline import Pipeline
from irradia.reconstruct.scores import compared, shot
from irradia.reconstruct.sphere import NADIR, Sphere
from irradia.reconstruct.views import size_of
from irradia.splats.transform import transform

_SHOWN = ("placed", "splats", "steps", "psnr", "ssim", "seconds")


def _spheres(result: Result) -> dict[str, Sphere]:
    """In Blender's world."""
    return {each["name"]: Sphere.of_json(each).moved(np.array(result.world_from_model)) for each in result.cameras}


def _depth_error(done: Pipeline, folder: Path) -> float:
    """AbsRel of the depth maps, in metres as they are, by solid angle. The sky has no true depth, and is left out."""
    errors, weights, unit = [], [], np.linalg.norm(done.geometry.placing.model_from_stages[:3, 0])
    for index, view in enumerate(done.geometry.views.views):
        assert view.sphere
        face = view.pinhole.resized(size_of(nearness := done.geometry.maps.get("depth", index)[0]))
        truth = panoramas.cut(np.load((folder / view.name).with_suffix(".npy")), view.sphere, face, cv2.INTER_NEAREST)
        lengths = np.linalg.norm(face.rays(pixel_centres(face.size)), axis=2)
        errors.append(abs(unit * lengths / nearness.cpu().numpy() / truth - 1)[truth < 1e3])
        weights.append(lengths[truth < 1e3] ** -3 / face.focal.prod())
    return float(np.average(np.concatenate(errors), weights=np.concatenate(weights)))


def room(folder: Path, stranger: Path, work: Path) -> None:
    def run(photos: Path) -> tuple[Pipeline, Result]:
        return (done := Pipeline(Job([photos], work / "out.ply", "draft", work=work, geometry="builtin"))), done.run()

    shutil.rmtree(work, ignore_errors=True)
    started, (done, result), truth = (
        time.perf_counter(),
        run(folder / "photos"),
        json.loads((folder / "cameras.json").read_bytes()),
    )
    seconds, found = time.perf_counter() - started, _spheres(result)
    own, right = (
        np.array([each.position for each in found.values()]),
        np.array([truth[name] for name in found])[:, :3, 3],
    )
    own, right = own - own.mean(axis=0), right - right.mean(axis=0)
    turn = Rotation.align_vectors(right, own)[0]
    metres, tilt = np.linalg.norm(turn.apply(own) - right, axis=1), np.degrees(np.arccos(turn.as_matrix()[2, 2]))
    cells = [folder.name, f"{len(found)} of {len(truth)}", f"{100 * metres.mean():.1f} cm, {100 * metres.max():.1f} cm"]
    cells += [f"{np.linalg.norm(own) / np.linalg.norm(right) - 1:+.1%}", f"{tilt:.2f}°"]
    print("|", " | ".join([*cells, f"{_depth_error(done, folder):.3f}", f"{seconds:.0f} s"]), "|")
    (shuffled := work / "shuffled").mkdir()
    names = {f"{number}.jpg": name for number, name in enumerate(np.random.default_rng(1).permutation(list(truth)))}
    for new, path in ({new: folder / "photos" / old for new, old in names.items()} | {"x.jpg": stranger}).items():
        shutil.copyfile(path, shuffled / new)
    again = run(shuffled)[1]
    moved = max(np.linalg.norm(each.position - found[names[name]].position) for name, each in _spheres(again).items())
    print(
        f"Renamed, and with a stranger: moved by {100 * moved:.2f} cm; left out {again.report['unplaced']}", flush=True
    )


def held_out(photos: Path, work: Path, quality: str) -> None:
    started, job = (
        time.perf_counter(),
        Job([photos], work / f"{quality}.ply", quality, holdout=5, work=work, geometry="builtin"),
    )
    report, geometry = (done := Pipeline(job)).run().report, done.geometry
    print(f"{quality}: {time.perf_counter() - started:.0f} s", {key: report[key] for key in _SHOWN})
    transform(splats := formats.read(job.output)[0], np.linalg.inv(geometry.placing.model_from_stages))
    by_name, rows = {photo.name: photo for photo in geometry.capture.photos}, []
    for name, (lens, _, _) in zip(
        dict.fromkeys(view.name for view in geometry.held_out), geometry.truths(), strict=True
    ):
        other = min(geometry.views.views, key=lambda view: np.linalg.norm(view.lens.position - lens.position))
        assert other.sphere
        turned = panoramas.cut(panoramas.whole(by_name[other.name], lens.size[0]), other.sphere, lens)
        pictures = [
            torch.from_numpy(each).permute(2, 0, 1) / 255
            for each in (panoramas.whole(by_name[name], lens.size[0]), turned)
        ]
        rows.append([*pictures, shot(Gaussians.of(splats), lens, geometry.views.distance)[0].clamp(0, 1).cpu()])
        Image.fromarray((torch.cat(rows[-1][::2], 1) * 255).byte().permute(1, 2, 0).numpy()).save(
            work / f"{quality}-{name}"
        )
    for label, part in (("without the nadir", slice(round(NADIR * lens.size[1]))), ("whole", slice(None))):
        for column, kind in ((1, "nearest panorama"), (2, "splats")):
            print(f"  {kind}, {label}:", compared((row[column][:, part], row[0][:, part]) for row in rows), flush=True)


if __name__ == "__main__":
    source, target = Path(sys.argv[2]), Path(sys.argv[3])
    if sys.argv[1] == "rooms":
        folders = sorted(source.iterdir())
        for own, before in zip(folders, [folders[-1], *folders], strict=False):
            room(own, before / "photos/0.jpg", target / own.name)
    for each in (sys.argv[4:] or ["draft", "standard"]) * (sys.argv[1] == "held-out"):
        held_out(source, target, each)
