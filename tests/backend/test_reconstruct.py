"""From photos to splats, against a scene whose cameras and depth are known."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import photo_samples as samples
import pycolmap
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter

from irradia import formats
from irradia.errors import Cancelled, IrradiaError
from irradia.files import HEAD_WEIGHTS, locked
from irradia.raster.projection import Gaussians
from irradia.reconstruct import Job, cameras, features, pairs, photos, pipeline, reconstruct, scores, store
from irradia.reconstruct.feed_forward import Candidates
from irradia.reconstruct.head import Head
from irradia.reconstruct.pipeline import Pipeline
from irradia.reconstruct.predicted import colmap_camera

PINHOLES = samples.arc()


def run(folder, *inputs, tell=lambda kind, value: None, **options):
    job = Job(inputs, folder / "out.ply", **{"quality": "draft", "work": folder / "work", "max_size": 144} | options)
    done = Pipeline(job, tell)
    done.result = done.run()
    done.splats = formats.read(job.output)[0]
    return done


def posed(folder, images, pinholes=PINHOLES):
    names = [f"images/{index:02}.png" for index in range(len(pinholes))]
    samples.write(folder / "images", pinholes, images)
    return samples.write_transforms(folder / "transforms.json", pinholes, names)


def seen(splats, pinhole):
    color, alpha = scores.shot(Gaussians.of(splats), pinhole, 2.5)
    return color.permute(1, 2, 0).cpu().numpy() * 255, alpha.cpu().numpy()


def likeness(picture, truth):
    return np.corrcoef(np.ravel(picture), np.ravel(truth))[0, 1]


def error(splats, pinhole):
    """In grey levels, at half size."""
    return abs(seen(splats, pinhole.resized((144, 108)))[0] - np.asarray(samples.photo(pinhole).reduce(2)))


@pytest.fixture(scope="module")
def images():
    return [samples.photo(pinhole) for pinhole in PINHOLES]


@pytest.fixture(scope="module")
def known(tmp_path_factory, images):
    folder = tmp_path_factory.mktemp("known")
    return run(folder, posed(folder, images), holdout=5)


@pytest.fixture(scope="module")
def messy(tmp_path_factory, images):
    """A folder of mixed files, through the command line, under a locale that is not UTF-8."""
    folder = tmp_path_factory.mktemp("messy")
    (shots := folder / "Tür 写真").mkdir()
    exif = Image.Exif()
    exif[0x0112], exif[0x8825] = 6, {1: "N", 2: (55.0, 42.0, 17.0), 27: "SECRET-PLACE"}
    for index, (image, ending) in enumerate(zip(images, ["PNG", "jpeg", "HEIC", "webp", "tif"] * 2, strict=False)):
        if index == 6:
            image.rotate(90, expand=True).save(shots / "ü6.jpg", quality=95, exif=exif)
        else:
            image = samples.photo(samples.camera(32, (360, 240))) if index == 8 else image
            image.save(shots / f"ü{index}.{ending}", **({} if ending == "tif" else {"quality": 95}))
    (shots / "broken.jpg").write_bytes((shots / "ü1.jpeg").read_bytes()[:3000])
    samples.photo(PINHOLES[0], seed=1).save(shots / "elsewhere.png")
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in shots.iterdir()}
    command = [sys.executable, "-m", "irradia", "reconstruct", shots, "-o", folder / "out.ply", "--quality", "draft"]
    command += [
        "--budget",
        "9000",
        "--colmap",
        folder / "model",
        "--report",
        folder / "report.json",
        "--work",
        folder / "work",
    ]
    variables = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    finished = subprocess.run(command, capture_output=True, text=True, env=variables)
    assert finished.returncode == 0, finished.stderr
    assert before == {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in shots.iterdir()}
    return folder, finished


def test_a_messy_folder_is_placed_and_the_rest_named(messy):
    folder, finished = messy
    report = json.loads((folder / "report.json").read_bytes())
    assert (report["images"], report["placed"], report["splats"]) == (11, 9, 9000)
    assert report["unplaced"] == {
        "broken.jpg": "it is damaged, or is not a picture",
        "elsewhere.png": "it overlaps with no other photo",
    }
    assert "broken.jpg was left out" in finished.stderr
    assert "9,000 splats, with 9 of 11 photos placed" in finished.stdout
    outputs = [path for path in folder.rglob("*") if path.is_file() and "Tür" not in str(path)]
    assert not any(b"SECRET-PLACE" in path.read_bytes() for path in outputs)


def test_the_colmap_model_is_upright_and_in_the_splats_frame(messy, images):
    model, splats = pycolmap.Reconstruction(messy[0] / "model"), formats.read(messy[0] / "out.ply")[0]
    placed = sorted(model.images.values(), key=lambda image: image.name)
    assert [image.name[:2] for image in placed] == [f"ü{index}" for index in range(9)]
    assert model.compute_mean_reprojection_error() < 0.5
    found, true = np.array([image.projection_center() for image in placed]), np.array([p.position for p in PINHOLES])
    scale = np.linalg.norm(true[0] - true[-1]) / np.linalg.norm(found[0] - found[-1])
    assert -found[:, 1] * scale == pytest.approx(true[:, 2], abs=0.1)
    sideways = placed[6]  # COLMAP takes a photo's pixels as they are stored
    assert (sideways.camera.width, sideways.camera.height) == samples.SIZE[::-1]
    focal, *centre, _ = sideways.camera.params
    pinhole = type(PINHOLES[0])(
        sideways.cam_from_world().matrix(), np.full(2, focal), np.array(centre), samples.SIZE[::-1]
    )
    assert likeness(seen(splats, pinhole)[0], np.rot90(np.asarray(images[6]))) > 0.75


def test_its_own_model_is_read_back_with_the_sideways_photo(messy, tmp_path):
    done = run(tmp_path, messy[0] / "Tür 写真", messy[0] / "model")
    assert (done.result.report["cameras"], done.result.report["placed"]) == ("given", 9)
    view = done.geometry.views.views[6]
    assert view.pinhole.size[0] > view.pinhole.size[1]
    assert done.geometry.maps.get("depth", 6)[1].mean() > 0.8
    with pytest.raises(IrradiaError, match="could replace an input"):
        run(tmp_path, messy[0] / "Tür 写真", messy[0] / "model", colmap=messy[0] / "model")


def test_stereo_finds_the_true_depth(known):
    for index, view in enumerate(known.geometry.views.views):
        nearness, confidence = known.geometry.maps.get("depth", index).cpu().numpy()
        off = abs(samples.trace(view.pinhole)[1] * nearness - 1)
        assert (confidence > 0.5).mean() > 0.7
        assert np.median(off) < 0.005
        assert (off < 0.03).mean() > 0.92


def test_given_cameras_keep_their_frame_and_are_stood_upright(known):
    assert known.result.report["held_out"] == ["00.png", "05.png"]
    assert not {view.name for view in known.geometry.views.views} & {"00.png", "05.png"}
    assert known.result.report["psnr"] > 23
    between = samples.camera(4)
    assert likeness(seen(known.splats, between.resized((144, 108)))[0], samples.photo(between).reduce(2)) > 0.9
    assert np.array(known.result.world_from_model)[2] == pytest.approx([0, 0, 1, 0], abs=0.02)


@pytest.mark.parametrize("budget", [100, 777, 12_345, 10**6])
def test_the_budget_is_met_from_stored_geometry(known, budget):
    done = run(known.job.work.parent, *known.job.inputs, holdout=5, budget=budget)
    assert 0.99 * min(budget, Candidates(done.geometry.views, done.geometry.maps).count()) <= len(done.splats) <= budget
    assert [stage for stage, seconds in done.result.report["seconds"].items() if seconds] == ["splats"]


def test_plain_regions_get_fewer_splats(tmp_path, images):
    faded = [
        np.where(samples.trace(p)[2][..., None], i, 110 + np.asarray(i) // 6)
        for p, i in zip(PINHOLES, images, strict=True)
    ]
    splats = run(tmp_path, posed(tmp_path, [Image.fromarray(each) for each in faded]), budget=3000).splats
    pixels, depths = PINHOLES[4].project(splats.positions)
    is_ball = samples.trace(PINHOLES[4])[2]
    on_balls = is_ball[tuple(pixels[depths > 0].astype(int).T[::-1])].mean()
    assert on_balls / is_ball.mean() > 2 * (1 - on_balls) / (1 - is_ball.mean())


def test_the_head_beats_its_starting_point(known):
    from irradia.reconstruct.head import gaussians_of

    candidates = Candidates(known.geometry.views, known.geometry.maps)
    plain, learned = (
        candidates.gaussians(head, 6000, lambda done: None) for head in (gaussians_of, Head.load(HEAD_WEIGHTS))
    )
    assert (
        scores.score(learned, list(known.geometry.truths())[1:], 2.5)["psnr"]
        > scores.score(plain, list(known.geometry.truths())[1:], 2.5)["psnr"] + 0.5
    )


def test_refinement_keeps_the_budget_resumes_and_goes_on(known, monkeypatch):
    options, folder = {"holdout": 5, "budget": 6000}, known.job.work.parent
    monkeypatch.setattr(pipeline, "_SAVE_EVERY_S", 0.2)

    def stop(kind, value):
        if kind == "preview" and value[0].endswith("preview.ply"):
            raise Cancelled

    with pytest.raises(Cancelled):
        run(folder, *known.job.inputs, tell=stop, steps=100, **options)
    steps, original = [], pipeline.Refinement._loss
    monkeypatch.setattr(pipeline.Refinement, "_loss", lambda *given: steps.append(1) or original(*given))
    draft, refined = (run(folder, *known.job.inputs, steps=count, **options) for count in (0, 100))
    assert len(steps) < 100
    assert len(refined.splats) == 6000
    assert error(refined.splats, PINHOLES[5]).mean() < 0.8 * error(draft.splats, PINHOLES[5]).mean()
    steps.clear()
    run(folder, *known.job.inputs, steps=110, **options)
    assert len(steps) == 10


def test_flicker_blur_and_a_passer_by_leave_no_trace(tmp_path, images):
    gains = [1, 1.25, 1, 0.8, 1, 0.8, 1.25, 1, 1]
    spoiled = [image.point(lambda value, gain=gain: value * gain) for image, gain in zip(images, gains, strict=True)]
    for index in (2, 7):
        spoiled[index] = spoiled[index].filter(ImageFilter.GaussianBlur(3))
    ImageDraw.Draw(spoiled[4]).rectangle((30, 60, 70, 190), (255, 0, 0))
    done = run(tmp_path, posed(tmp_path, spoiled), steps=120)
    assert done.result.report["blurred"] == ["02.png", "07.png"]
    assert error(done.splats, PINHOLES[4])[32:93, 17:33].mean() < 12
    assert max(error(done.splats, PINHOLES[index]).mean() for index in (2, 3, 6)) < 9


@pytest.mark.parametrize("steps", [0, 60])
def test_a_mask_leaves_only_the_subject(tmp_path, images, steps):
    masks = [samples.trace(pinhole)[2][..., None] for pinhole in PINHOLES]
    cut = [
        np.where(mask, np.asarray(image.convert("RGBA")), (255, 0, 255, 0))
        for mask, image in zip(masks, images, strict=True)
    ]
    splats = run(
        tmp_path, posed(tmp_path, [Image.fromarray(each.astype(np.uint8)) for each in cut]), steps=steps
    ).splats
    color, alpha = seen(splats, between := samples.camera(4, (144, 108)))
    is_ball = samples.trace(between)[2]
    assert ((alpha > 0.5) & is_ball).sum() / ((alpha > 0.5) | is_ball).sum() > 0.85
    assert (color[..., [0, 2]].min(axis=2) - color[..., 1]).max() < 90
    gaps = np.min(
        [abs(np.linalg.norm(splats.positions - centre, axis=1) - radius) for centre, radius in samples.BALLS], axis=0
    )
    assert (splats.opacities * (gaps > 0.15)).sum() / splats.opacities.sum() < 0.03


def test_tall_photos_are_used_to_their_top(tmp_path):
    tall = samples.arc(5, (162, 288))
    splats = run(tmp_path, posed(tmp_path, None, tall)).splats
    assert (
        likeness(seen(splats, tall[2].resized((81, 144)))[0][:14], np.asarray(samples.photo(tall[2]).reduce(2))[:14])
        > 0.75
    )


def test_a_model_in_a_maps_coordinates_and_without_tracks(tmp_path, images):
    model, origin = pycolmap.Reconstruction(), np.array([3.5e6, 8e5, 5.2e6])
    for number, pinhole in enumerate(PINHOLES[2:7], 1):
        model.add_camera_with_trivial_rig(colmap_camera(number, pinhole))
        pose = np.column_stack([pinhole.rotation, -pinhole.rotation @ (pinhole.position + origin)])
        model.add_image_with_trivial_frame(
            pycolmap.Image(name=f"{number - 1:02}.png", camera_id=number, image_id=number), pycolmap.Rigid3d(pose)
        )
    for point in np.random.default_rng(0).normal(size=(30, 3)):
        model.add_point3D(point + origin, pycolmap.Track())
    samples.write(tmp_path / "images", None, images[2:7])
    (tmp_path / "sparse").mkdir()
    model.write_text(tmp_path / "sparse")
    done = run(tmp_path, tmp_path / "sparse", holdout=3)
    assert np.median(abs(done.splats.positions)) < 5
    assert done.result.report["psnr"] > 20


def test_a_video_gives_splats_and_a_model_with_its_frames(tmp_path):
    from test_capture import film

    clip = film(
        tmp_path / "a.mov", [samples.photo(each).rotate(90, expand=True) for each in samples.arc(24, (192, 144))], -90
    )
    report = run(tmp_path, clip, colmap=tmp_path / "model", holdout=5).result.report
    assert (report["placed"], report["psnr"] > 20) == (report["images"], True)
    names = {image.name for image in pycolmap.Reconstruction(tmp_path / "model").images.values()}
    assert names == {path.name for path in (tmp_path / "model/images").iterdir()}


def test_a_killed_run_resumes(tmp_path, images):
    job = Job([posed(tmp_path, images)], tmp_path / "out.spz", "draft", work=tmp_path / "work", max_size=144)

    def stop(kind, value):
        if kind == "progress" and "depth" in value[1]:
            raise Cancelled

    with pytest.raises(Cancelled):
        reconstruct(job, stop)
    assert not job.output.exists()
    seconds = Pipeline(job).run().report["seconds"]
    assert [stage for stage, spent in seconds.items() if spent] == ["depth", "candidates", "splats"]


def solve(folder, images):
    shots = [photos.examine(path.name, path) for path in sorted(samples.write(folder, None, images).iterdir())]
    return cameras.solve(shots, folder, lambda done: None)


def test_unrelated_photos_are_explained(tmp_path):
    with pytest.raises(IrradiaError, match=r"None of the 4 photos could be placed.*two thirds"):
        solve(tmp_path, [samples.photo(PINHOLES[0], seed) for seed in range(4)])


def test_a_few_placed_among_many_give_no_result(tmp_path, images):
    with pytest.raises(IrradiaError, match=r"Only 2 of the 12 photos could be placed.*too little detail.*more light"):
        solve(tmp_path, [images[2], images[4], *[Image.new("RGB", samples.SIZE, "grey")] * 10])


def test_turning_on_one_spot_is_explained(tmp_path):
    def turned(degrees):
        rotation = (pinhole := samples.camera(degrees)).rotation
        return replace(pinhole, camera_from_world=np.column_stack([rotation, rotation @ (0, 2.2, -1.7)]))

    with pytest.raises(IrradiaError, match="one spot"):
        solve(tmp_path, [samples.photo(turned(degrees)) for degrees in range(-21, 22, 6)])


def test_two_photos_are_enough(tmp_path, images):
    assert solve(tmp_path, [images[2], images[4]]).model.num_reg_images() == 2


def test_a_long_shuffled_capture_is_tied_by_linearly_many_pairs():
    random, count = np.random.default_rng(0), 120
    words, place = (random.random((40 * count + 160, 128)) ** 6 * 255).astype(np.uint8), random.permutation(count)
    shots, verified = [features.Features(None, words[40 * at : 40 * at + 160], None) for at in place], {}

    def verify(chosen):
        verified.update({(a, b): len(features.match(shots[a].vectors(), shots[b].vectors())) for a, b in chosen})
        return [verified[pair] for pair in chosen]

    pairs.explore(shots, pairs.similarities(shots), verify)
    assert len(verified) < 9 * count
    assert not pairs.components(count, [pair for pair, matches in verified.items() if matches > 30]).any()


def test_the_cache_drops_the_oldest_but_none_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "KEPT_BYTES", 1500)
    folders = []
    for age in range(3):
        with store.opened(tmp_path, age, lambda: None) as folder:
            (folder / "data").write_bytes(bytes(1000))
            os.utime(folder, (0, folder.stat().st_mtime - 100 * age))
            folders.append(folder)
    with locked(folders[2].with_suffix(".lock")):
        store.tidy(tmp_path)
    assert [folder.exists() for folder in folders] == [True, False, True]


def test_ssim_is_one_for_equal_pictures_and_falls_with_noise():
    picture = torch.rand(3, 40, 40, generator=torch.Generator().manual_seed(0))
    assert scores.ssim(picture, picture) == pytest.approx(1)
    # For equal means, it is twice the covariance over the sum of the variances.
    assert scores.ssim(picture, 0.5 + (picture - 0.5) / 2) == pytest.approx(0.8, abs=0.01)


def test_training_runs_and_resumes(tmp_path, monkeypatch, capsys):
    from irradia.reconstruct.training import __main__ as training

    monkeypatch.setattr(training, "_LONGEST", 64)
    monkeypatch.setattr(training, "_VIEWS", 6)
    for steps in ("1", "2"):
        monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "--scenes", "2", "--steps", steps])
        training.main()
    assert capsys.readouterr().out.count("scene 1 of") == 1
    assert Head.load(tmp_path / "head.safetensors").layers[-1].weight.any()
