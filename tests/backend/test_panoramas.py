"""From 360° panoramas to a room at true scale, against generated rooms whose cameras and depth are known."""

import json
import shutil
from dataclasses import replace

import numpy as np
import photo_samples as samples
import pycolmap
import pytest
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from irradia import formats
from irradia.errors import IrradiaError
from irradia.reconstruct import Job, capture, covisibility, inputs, panoramas
from irradia.reconstruct.floor import Floor, Sightings
from irradia.reconstruct.pinhole import pixel_centres
from irradia.reconstruct.pipeline import Pipeline
from irradia.reconstruct.rooms import HEIGHT_M, Room
from irradia.reconstruct.shell import Shell
from irradia.reconstruct.sphere import NADIR, Sphere
from irradia.reconstruct.views import size_of

ROOM = Room(3)
SPHERES = ROOM.cameras(6, 512)
SMALL = ROOM.photo(SPHERES[0].resized((256, 128)))


def read(folder, images, mode="auto", **saving):
    for index, image in enumerate(images):
        image.save(folder / f"{index}.jpg", **saving)
    return capture.read(inputs.sort([folder]), None, folder / "work", lambda done: None, mode=mode)


def xmp(**fields):
    stated = " ".join(f'GPano:{name}="{value}"' for name, value in fields.items())
    return f'<rdf:Description GPano:ProjectionType="equirectangular" {stated}/>'.encode()


def cropped(top=16, height=96, full_width=256):
    sides = {"CroppedAreaImageWidthPixels": 256, "CroppedAreaImageHeightPixels": height}
    return xmp(**sides, CroppedAreaTopPixels=top, FullPanoWidthPixels=full_width)


def test_a_sphere_agrees_with_colmap_and_its_faces_cover_all_but_the_nadir():
    sphere, points = SPHERES[1], np.random.default_rng(0).normal(size=(3000, 3)) + SPHERES[1].position
    pixels, depths = sphere.project(points)
    theirs = pycolmap.Camera(model="EQUIRECTANGULAR", width=512, height=256, params=(512, 256))
    assert pixels == pytest.approx(theirs.img_from_cam((points - sphere.position) @ sphere.rotation.T), abs=1e-4)
    assert sphere.position + sphere.rays(pixels) * depths[:, None] == pytest.approx(points, abs=1e-6)
    is_shown = np.any([face.project(points)[1] > 0 for face in sphere.faces(1600)], axis=0)
    assert is_shown[pixels[:, 1] < 0.77 * 256].all()
    assert not is_shown[pixels[:, 1] > NADIR * 256 + 1].any()


def test_faces_show_the_room_across_the_seam_and_the_pole(tmp_path):
    photo = read(tmp_path, [ROOM.photo(SPHERES[0])] * 2, quality=98).photos[0]
    for face, pixels in panoramas.faces(photo, SPHERES[0], 100):
        truth = np.asarray(ROOM.photo(face), int)
        assert abs(pixels - truth).mean() < 0.5 * abs(pixels - np.roll(truth, 1, 1)).mean()


def test_panoramas_are_told_from_photos_of_the_same_shape(tmp_path):
    flat = [samples.photo(each) for each in samples.arc(3, (256, 128))]
    assert not read(tmp_path, flat).is_panoramic
    assert read(tmp_path, flat, "panoramas").is_panoramic
    assert not read(tmp_path, [SMALL] * 3, "photos").is_panoramic
    found = read(tmp_path, [SMALL, SMALL, flat[0].resize((120, 90))])
    assert (found.is_panoramic, list(found.unread)) == (True, ["2.jpg"])


def test_metadata_places_a_band_and_is_ignored_once_stale(tmp_path):
    band = [SMALL.crop((0, 16, 256, 112))] * 2
    photo = read(tmp_path, band, xmp=cropped(), quality=98).photos[0]
    assert abs(panoramas.whole(photo, 256) - np.asarray(SMALL, int))[16:112].mean() < 4
    assert len(panoramas.faces(photo, SPHERES[0], 64)) == 4
    assert not read(tmp_path, [SMALL.crop((0, 0, 160, 120))] * 2, xmp=cropped()).is_panoramic
    with pytest.raises(IrradiaError, match="all the way round"):
        read(tmp_path, band, xmp=cropped(full_width=700))


def test_metadata_says_which_way_is_up(tmp_path):
    photo = read(tmp_path, [SMALL] * 2, xmp=xmp(PosePitchDegrees=30.0)).photos[0]
    assert panoramas.levelling(photo) @ (0, 0, 1) == pytest.approx([0, -0.5, 0.75**0.5])


@pytest.mark.parametrize("height", [128, 144])
def test_dual_fisheye_originals_are_to_be_stitched_first(tmp_path, height):
    mask, image = Image.new("L", (256, 128)), Image.new("RGB", (256, height))
    for left in (0, 128):
        ImageDraw.Draw(mask).ellipse((left, 0, left + 127, 127), 255)
    image.paste(SMALL, (0, 0), mask)
    with pytest.raises(IrradiaError, match="Stitch it first"):
        read(tmp_path, [image] * 2)
    (tmp_path / "a.insp").touch()
    with pytest.raises(IrradiaError, match="Stitch it first"):
        inputs.sort([tmp_path / "a.insp"])


def test_the_centre_of_a_chain_is_its_middle_in_any_order():
    place = np.random.default_rng(0).permutation(7)
    overlap = covisibility.overlaps(covisibility.observations([np.arange(each, each + 2) for each in place], 8))
    assert place[covisibility.centre(overlap)] == 3


def test_blank_walls_run_flat_between_their_corners():
    corner, parts = ROOM.corner, []
    for sphere in SPHERES:
        rays, depth = sphere.rays(pixel_centres((512, 256))), ROOM.trace(sphere)[1]
        points = sphere.position + rays * depth[..., None]
        is_sure = (np.minimum(corner - points, points + corner * (1, 1, 0)) < 0.12).sum(axis=2) > 1
        angles = np.hypot(*rays[is_sure].T[:2]) * (np.pi / 256) ** 2
        parts.append((np.tile(sphere.position, (is_sure.sum(), 1)), points[is_sure], angles))
    seen = Sightings(*map(np.concatenate, zip(*parts, strict=True)))
    floor = Floor.of(seen, np.eye(3), 3.0)
    shell, face = Shell(seen, np.array([each.position for each in SPHERES]), floor, 3.0), SPHERES[0].faces(64)[4]
    assert shell.nearness(face) * ROOM.trace(face)[1] == pytest.approx(1, abs=0.03)
    assert (floor.drop, floor.is_sure) == (pytest.approx(HEIGHT_M, abs=0.02), True)


def run(folder, *given, **options):
    options = {"quality": "draft", "max_size": 160, "budget": 20_000, "work": folder / "work"} | options
    done = Pipeline(Job(given or [folder / "photos"], folder / "out.ply", **options))
    done.result = done.run()
    upright = np.array(done.result.world_from_model)
    done.spheres = {each["name"]: Sphere.of_json(each).moved(upright) for each in done.result.cameras}
    done.splats = formats.read(folder / "out.ply")[0]
    done.positions = done.splats.positions @ upright[:3, :3].T + upright[:3, 3]
    return done


def apart(spheres):
    positions = np.array([each.position for each in spheres])
    return np.linalg.norm(positions[:, None] - positions, axis=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each panorama has a magenta tripod, and the last is of another room."""
    images = [*map(ROOM.photo, SPHERES), Room(4, wallpaper=1).photo(SPHERES[0])]
    for image in images:
        image.paste((255, 0, 255), (0, 220, 512, 256))
    return samples.write((folder := tmp_path_factory.mktemp("room")) / "photos", None, images) and folder


@pytest.fixture(scope="module")
def room(folder):
    return run(folder, holdout=7, colmap=folder / "model")


def test_the_room_is_level_and_at_true_scale(room):
    report = room.result.report
    assert (report["mode"], report["scale"], list(report["unplaced"])) == (
        "panoramas",
        "the camera's height",
        ["06.png"],
    )
    assert apart(room.spheres.values()) == pytest.approx(apart(SPHERES), abs=0.03)
    assert room.spheres[report["reference"]].position == pytest.approx([0, 0, HEIGHT_M], abs=0.02)
    turn = Rotation.from_matrix(room.spheres["00.png"].rotation.T @ SPHERES[0].rotation).as_euler("xyz", degrees=True)
    assert (turn + 45) % 90 == pytest.approx([45] * 3, abs=1)


def test_depth_and_held_out_pictures_are_right_and_the_tripod_is_gone(room):
    unit = np.linalg.norm(room.geometry.placing.model_from_stages[:3, 0])
    for index, face in enumerate(SPHERES[1].faces(160)):
        own = [i for i, view in enumerate(room.geometry.views.views) if view.name == "01.png"][index]
        nearness = room.geometry.maps.get("depth", own)[0]
        assert abs(unit / nearness.cpu().numpy() / ROOM.trace(face.resized(size_of(nearness)))[1] - 1).mean() < 0.05
    assert (room.result.report["held_out"], len(room.splats)) == (["00.png"], 20_000)
    assert room.result.report["psnr"] > 21
    assert (room.splats.colors @ (1, -2, 1)).max() < 1.2


@pytest.mark.slow
def test_names_and_order_change_nothing(room, folder, tmp_path):
    (tmp_path / "photos").mkdir()
    names = dict(zip(sorted(path.name for path in (folder / "photos").iterdir()), "adfcbeg", strict=True))
    for old, new in names.items():
        shutil.copyfile(folder / "photos" / old, tmp_path / "photos" / f"{new}.png")
    again = run(tmp_path, holdout=7, points=True)
    for name, sphere in room.spheres.items():
        assert again.spheres[f"{names[name]}.png"].position == pytest.approx(sphere.position, abs=0.005)
    assert (again.splats.is_points, len(again.splats)) == (True, 20_000)
    assert np.median(again.positions[abs(again.positions[:, 2]) < 0.2, 2]) == pytest.approx(0, abs=0.02)


def test_another_height_or_a_known_length_repeats_no_stage(room, folder):
    low = run(folder, holdout=7, camera_height=0.8)
    assert low.positions == pytest.approx(room.positions / 2, rel=1e-3, abs=1e-3)
    assert not any(low.result.report["seconds"].values())
    known = run(folder, holdout=7, known_length=("01.png", "04.png", "7.5"))
    assert (apart(known.spheres.values())[1, 4], known.result.report["scale"]) == (pytest.approx(7.5), "a known length")
    with pytest.raises(IrradiaError, match=r"06\.png, which is not among the placed"):
        run(folder, holdout=7, known_length=("01.png", "06.png", 1))


def test_refinement_sharpens_a_held_out_panorama(room, folder):
    assert run(folder, holdout=7, steps=75).result.report["psnr"] > room.result.report["psnr"] + 0.2


def test_the_colmap_model_is_in_the_splats_frame(room, folder):
    model = pycolmap.Reconstruction(folder / "model")
    for shot in room.result.cameras:
        image = model.find_image_with_name(shot["name"])
        assert image.camera.is_spherical()
        assert image.cam_from_world().matrix() == pytest.approx(np.array(shot["camera_from_world"]), abs=1e-6)


def test_given_cameras_stay(folder, tmp_path):
    frames = [
        {
            "file_path": str(folder / f"photos/{i:02}.png"),
            "transform_matrix": (each.world_from_camera * (1, -1, -1, 1)).tolist(),
        }
        for i, each in enumerate(SPHERES[:3])
    ]
    (file := tmp_path / "transforms.json").write_text(json.dumps({"camera_model": "EQUIRECTANGULAR", "frames": frames}))
    result = run(tmp_path, file).result
    assert (result.report["scale"], result.report["camera_height"]) == (
        "the given cameras",
        pytest.approx(1.6, abs=0.03),
    )
    assert result.cameras[1]["camera_from_world"] == pytest.approx(SPHERES[1].camera_from_world, abs=1e-6)


def test_with_no_floor_the_scale_is_called_a_guess(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("irradia.reconstruct.floor._SURE", np.inf)
    done = run(tmp_path, *sorted((folder / "photos").iterdir())[:3], max_size=128)
    assert (done.result.report["scale"], len(done.splats)) == ("the camera's height over a guessed floor", 20_000)
    assert not Floor.of(Sightings(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0)), np.eye(3), 1).is_sure


def test_turning_on_one_spot_is_explained(tmp_path):
    turns = [Rotation.from_euler("y", each).as_matrix() @ SPHERES[0].camera_from_world for each in range(3)]
    samples.write(
        tmp_path / "photos", None, [ROOM.photo(replace(SPHERES[0], camera_from_world=each)) for each in turns]
    )
    with pytest.raises(IrradiaError, match="one spot"):
        run(tmp_path)
