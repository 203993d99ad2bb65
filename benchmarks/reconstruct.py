"""python -m benchmarks.reconstruct CAPTURES WORK [--parts ...] [--opensplat EXE --judge score_splats.py] [--gsplat EXE]

Times `irradia reconstruct` and scores it on held-out photos, for each folder of photos that --names lists.

cameras  beside pycolmap's exhaustive matching
peer     beside OpenSplat on the same cameras at 250 pixels, both scored by the judge's `held_out_psnr`
gsplat   on CUDA, at full size, beside gsplat's default trainer. EXE PROJECT OUT.ply runs 7,000 steps of that
full     Draft and Standard at the photos' own size, with pictures of the held-out views in WORK
"""

from __future__ import annotations

import argparse
import json
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
import torch
from PIL import Image

from irradia import formats
from irradia.raster.projection import Gaussians
from irradia.reconstruct import Job
from irradia.reconstruct.geometry import Geometry
from irradia.reconstruct.pipeline import Pipeline
from irradia.reconstruct.scores import compared, score, shot
from irradia.reconstruct.views import resize

HOLDOUT, SMALL = 8, 250
_LADDER = (0, 50, 100, 150, 200, 300, 450)
_PEER_BACKGROUND = np.array([0.6130, 0.0101, 0.3984])


def command(*arguments: object, output: Path, work: Path) -> tuple[float, dict[str, Any]]:
    """Seconds from a cold start, and the report."""
    started, report = time.perf_counter(), output.with_suffix(".json")
    options = [
        *arguments,
        "-o",
        output,
        "--holdout",
        HOLDOUT,
        "--report",
        report,
        "--work",
        work,
        "--geometry",
        "builtin",
    ]
    subprocess.run(
        [sys.executable, "-m", "irradia", "reconstruct", *map(str, options)], check=True, capture_output=True
    )
    return time.perf_counter() - started, json.loads(report.read_bytes())


def stages(photos: Path, folder: Path, **options: Any) -> Geometry:
    """Those of a Draft, from what is stored if they have run."""
    job = Job(
        [photos],
        folder / "draft.ply",
        "draft",
        holdout=HOLDOUT,
        geometry="builtin",
        work=folder / "work",
        colmap=folder / "model",
        **options,
    )
    (pipeline := Pipeline(job)).run()
    return pipeline.geometry


def cameras(photos: Path, folder: Path, _: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        marks, database = [time.perf_counter()], Path(scratch, "features.db")
        is_named = all(Image.open(path).getexif().get(0x0110) for path in photos.iterdir())
        pycolmap.extract_features(database, photos, camera_mode=pycolmap.CameraMode(0 if is_named else 1))
        marks.append(time.perf_counter())
        pycolmap.match_exhaustive(database)
        marks.append(time.perf_counter())
        placed = max(model.num_reg_images() for model in pycolmap.global_mapping(database, photos, scratch).values())
        marks.append(time.perf_counter())
        report = command(
            photos, "--quality", "draft", "--max-size", 64, output=Path(scratch, "out.ply"), work=Path(scratch)
        )[1]
    ours = report["seconds"]["capture"] + report["seconds"]["cameras"]
    print(
        f"pycolmap: {placed} placed in {marks[-1] - marks[0]:.1f} s {np.diff(marks).round(1)};",
        f"ours: {report['placed']} in {ours:.1f} s",
    )


def _for_peer(geometry: Geometry, folder: Path) -> None:
    """A COLMAP project of the same undistorted pictures, without those held out."""
    model = pycolmap.Reconstruction()
    (folder / "images").mkdir(parents=True)
    for number, view in enumerate((v for v in geometry.all_views.views if v not in geometry.held_out), 1):
        (width, height), params = view.pinhole.size, [*view.pinhole.focal, *view.pinhole.centre]
        model.add_camera_with_trivial_rig(
            pycolmap.Camera(camera_id=number, model="PINHOLE", width=width, height=height, params=params)
        )
        image = pycolmap.Image(name=f"{number}.png", camera_id=number, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(view.pinhole.camera_from_world))
        Image.fromarray(np.load(view.path)[..., :3]).save(folder / "images" / image.name)
    for point in geometry.cameras.model.points3D.values():
        model.add_point3D(point.xyz, pycolmap.Track(), point.color)
    model.write(folder)


def peer(photos: Path, folder: Path, options: argparse.Namespace) -> None:
    judge, model = runpy.run_path(options.judge)["held_out_psnr"], folder / "model"
    with tempfile.TemporaryDirectory() as scratch:
        _for_peer(stages(photos, folder, max_size=SMALL), project := Path(scratch, "project"))
        started, theirs = time.perf_counter(), folder / "opensplat.ply"
        arguments = [project, "--cpu", "-n", 2000, "--num-downscales", 0, "--keep-crs", "-o", theirs]
        subprocess.run([options.opensplat, *map(str, arguments)], check=True, capture_output=True)
        spent, target = time.perf_counter() - started, judge(theirs, model, photos, background=_PEER_BACKGROUND)
        print(f"OpenSplat: {target:.2f} dB in {spent:.0f} s, {len(formats.read(theirs)[0]):,} splats", flush=True)

        def ours(*more: object) -> float:
            shutil.rmtree(work := Path(scratch, "work"), ignore_errors=True)
            seconds, report = command(photos, model, "--max-size", SMALL, *more, output=folder / "small.ply", work=work)
            reached = judge(folder / "small.ply", model, photos)
            print(
                f"{report['steps']} steps, {report['splats']:,} splats:",
                f"{reached:.2f} dB in {seconds:.1f} s, {spent / seconds:.1f}x",
                flush=True,
            )
            return float(reached)

        any(ours("--steps", steps) >= target for steps in _LADDER)
        ours("--quality", "standard")


def gsplat(photos: Path, folder: Path, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _for_peer(geometry := stages(photos, folder), project := Path(scratch, "project"))
        started, theirs = time.perf_counter(), Path(scratch, "gsplat.ply")
        subprocess.run([options.gsplat, project, theirs], check=True)
        spent, splats = time.perf_counter() - started, formats.read(theirs)[0]
        target = score(Gaussians.of(splats), geometry.truths(), geometry.views.distance)["psnr"]
        print(f"gsplat: {target:.2f} dB in {spent:.0f} s, {len(splats):,} splats", flush=True)
        for steps in (0, 300, 1000, 3000):
            arguments = photos, folder / "model", "--steps", steps
            seconds, report = command(*arguments, output=folder / "ours.ply", work=Path(scratch, str(steps)))
            print(
                f"{steps} steps: {report['psnr']:.2f} dB in {seconds:.1f} s, {spent / seconds:.1f}x", report["seconds"]
            )
            if report["psnr"] >= target:
                break


def _scores(pictures: list[torch.Tensor], truths: list[torch.Tensor]) -> str:
    return "{psnr:.2f} dB, SSIM {ssim:.3f}".format(**compared(zip(pictures, truths, strict=True)))


def full(photos: Path, folder: Path, _: argparse.Namespace) -> None:
    shutil.rmtree(work := folder / "work", ignore_errors=True)
    draft, report = command(photos, "--quality", "draft", output=folder / "draft.ply", work=work)
    print(f"Draft: {draft:.0f} s, {report['splats']:,} splats, {report['seconds']}", flush=True)
    more, report = command(photos, output=folder / "standard.ply", work=work)
    print(f"Standard: {draft + more:.0f} s, {report['steps']} steps", flush=True)
    again = command(
        photos, "--quality", "draft", "--budget", report["splats"] // 2, output=folder / "half.ply", work=work
    )[0]
    print(f"Half the budget afterwards: {again:.1f} s")
    command(photos, "--max-size", SMALL, output=folder / "small.ply", work=work)

    small, done = stages(photos, folder, max_size=SMALL), stages(photos, folder)
    truths, distance = [view.picture()[:3] for view in done.held_out], done.views.distance

    def rendered(name: str, geometry: Geometry) -> list[torch.Tensor]:
        gaussians = Gaussians.of(formats.read(folder / f"{name}.ply")[0])
        pairs = zip(geometry.held_out, done.held_out, strict=True)
        return [resize(shot(gaussians, own.pinhole, distance)[0].clamp(0, 1), big.pinhole.size) for own, big in pairs]

    def nearest(view: Any) -> torch.Tensor:
        other = min(done.views.views, key=lambda each: np.linalg.norm(each.pinhole.position - view.pinhole.position))
        return resize(other.picture()[:3], view.pinhole.size)

    rows = {"nearest photo": list(map(nearest, done.held_out)), "Draft": rendered("draft", done)}
    rows |= {f"{SMALL} px enlarged": rendered("small", small), "Standard": rendered("standard", done)}
    for name, pictures in rows.items():
        print(f"{name}: {_scores(pictures, truths)}")
    for index, sides in enumerate(zip(truths, rows["Draft"], rows["Standard"], strict=True)):
        Image.fromarray((torch.cat(sides, 2) * 255).byte().permute(1, 2, 0).cpu().numpy()).save(
            folder / f"held-out-{index}.jpg", quality=92
        )


def main() -> None:
    parts = {"cameras": cameras, "peer": peer, "gsplat": gsplat, "full": full}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("captures", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--names", nargs="+", default=["banana", "flowerpot", "lund"])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--opensplat")
    parser.add_argument("--judge")
    parser.add_argument("--gsplat")
    options = parser.parse_args()
    for part in options.parts:
        for name in options.names if {"peer": options.opensplat, "gsplat": options.gsplat}.get(part, True) else ():
            print(f"== {part}, {name}", flush=True)
            parts[part](options.captures / name, options.work / name, options)


if __name__ == "__main__":
    main()
