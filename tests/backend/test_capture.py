"""Photos, videos and cameras as people really have them."""

import json
from fractions import Fraction

import av
import cv2
import numpy as np
import photo_samples as samples
import pycolmap
import pytest
from PIL import Image, ImageFilter

from irradia.errors import IrradiaError
from irradia.reconstruct import calibration, capture, inputs, photos, video
from irradia.reconstruct.job import Job
from irradia.reconstruct.pinhole import turned_pixels

PICTURE = samples.photo(samples.camera(0, (96, 64)))


def loaded(path):
    photo = photos.examine(path.name, path)
    return np.asarray(photos.load(photo, photo.size)).astype(int)


def oriented(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif


@pytest.mark.parametrize("ending", [".png", ".jpg", ".tif", ".webp", ".heic"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 3), (8, 1)])
def test_a_photo_stored_sideways_loads_upright(tmp_path, ending, orientation, turns):
    stored = Image.fromarray(np.rot90(np.asarray(PICTURE), -turns))
    stored.save(
        path := tmp_path / f"a{ending}", exif=oriented(orientation).tobytes(), quality=100, subsampling=0
    ) if ending != ".tif" else stored.save(path := tmp_path / "a.tif", exif=oriented(orientation))
    assert photos.examine("a", path).size == PICTURE.size
    assert abs(loaded(path) - np.asarray(PICTURE)).mean() < 6


@pytest.mark.parametrize("ending", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_16_bits_give_the_same_values(tmp_path, ending, mode):
    pixels = np.asarray(PICTURE.convert(mode))
    cv2.imwrite(str(narrow := tmp_path / f"8{ending}"), pixels)
    cv2.imwrite(str(wide := tmp_path / f"16{ending}"), pixels.astype(np.uint16) * 257)
    assert np.array_equal(loaded(narrow), loaded(wide))
    assert loaded(wide).std() > 20


@pytest.mark.parametrize("side", [64, 23])
def test_what_lies_under_alpha_0_is_gone(tmp_path, side):
    is_disc = np.hypot(*np.mgrid[-32:32, -32:32]) < 20
    Image.fromarray(np.where(is_disc[..., None], (0, 200, 0, 255), (255, 0, 255, 0)).astype(np.uint8)).save(
        tmp_path / "a.png"
    )
    pixels = np.asarray(photos.load(photos.examine("a", tmp_path / "a.png"), (side, side)))
    assert not pixels[..., [0, 2]].any()
    assert pixels[..., 3].mean() / 255 == pytest.approx(is_disc.mean(), abs=0.01)


def test_only_the_photos_of_a_folder_are_used(tmp_path):
    wanted = ["a.jpg", "b.PNG", "c.jpeg", "d.HEIC"]
    for name in [*wanted, "._a.jpg", ".DS_Store", "Thumbs.db", "a.xmp", "a.CR2", "d.MOV", "d.AAE", "folder.jpg"]:
        (tmp_path / name).touch()
    (tmp_path / "@eaDir").mkdir()
    (tmp_path / "@eaDir/a.jpg").touch()
    for given in ([tmp_path], [tmp_path, tmp_path / "a.jpg", tmp_path / "d.MOV", tmp_path / "._a.jpg"]):
        found = inputs.sort(given)
        assert ([path.name for path in found.photos], found.videos, found.cameras) == (wanted, [], None)


def test_equal_names_in_two_folders_stay_apart(tmp_path):
    paths = [tmp_path / name for name in ("left/1.jpg", "right/1.jpg", "right/2.jpg")]
    assert inputs.unique_names(paths) == ["left/1.jpg", "right/1.jpg", "2.jpg"]


@pytest.mark.parametrize(("names", "message"), [([], "no photos or videos"), (["a.NEF"], "Export the raw files")])
def test_a_folder_without_photos_is_explained(tmp_path, names, message):
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(IrradiaError, match=message):
        inputs.sort([tmp_path])


def test_one_photo_beside_a_broken_one_is_explained(tmp_path):
    PICTURE.save(tmp_path / "a.jpg")
    (tmp_path / "b.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:900])
    with pytest.raises(IrradiaError, match=r"b\.jpg cannot be read: it is damaged.* One photo shows no depth"):
        capture.read(inputs.sort([tmp_path]), None, tmp_path / "work", lambda done: None)


@pytest.mark.parametrize(
    "options", [{"budget": 0}, {"holdout": 1}, {"max_size": 10**5}, {"quality": "best"}, {"output": "a.obj"}]
)
def test_impossible_options_are_refused(options):
    with pytest.raises(IrradiaError):
        Job(**{"inputs": ["photos"], "output": "a.ply"} | options)


def film(path, images, rotation=0, aspect=1):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "12", "preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = images[0].size
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(rotation)
        for frame in [*map(av.VideoFrame.from_image, images), None]:
            container.mux(stream.encode(frame))
    return path


def test_sharp_frames_are_picked_from_where_the_camera_moves(tmp_path):
    images = [samples.photo(samples.camera(max(index - 30, 0) * 0.7, (128, 96))) for index in range(90)]
    images = [
        each if index % 3 == 0 else each.filter(ImageFilter.GaussianBlur(1.5)) for index, each in enumerate(images)
    ]
    picked = video.extract("a", film(tmp_path / "a.mp4", images), None, tmp_path / "frames", lambda done: None)
    indices = np.array([int(photo.name[2:8]) - 1 for photo in picked])
    assert (indices % 3 == 0).all()
    assert (indices < 30).sum() <= 2
    assert np.diff([30, *indices[indices > 30], 89]).max() <= 9


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_a_video_is_turned_as_its_metadata_says(tmp_path, rotation):
    path = film(tmp_path / "a.mov", [PICTURE.rotate(-rotation, expand=True)] * 8, rotation)
    picked = video.extract("a", path, (3, 6), tmp_path / "frames", lambda done: None)
    assert all(3 <= int(photo.name[2:8]) <= 6 for photo in picked)
    assert abs(np.asarray(photos.load(picked[0], picked[0].size)) - np.asarray(PICTURE, int)).mean() < 8


def test_a_video_with_tags_in_another_encoding_is_read(tmp_path):
    path = film(tmp_path / "a.mp4", [PICTURE] * 8)
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert video.extract("a", path, None, tmp_path / "frames", lambda done: None)


def test_a_file_that_is_no_video_is_explained(tmp_path):
    film(tmp_path / "other.mp4", [PICTURE] * 4)
    for content in (b"", b"\0" * 999, b"ffconcat version 1.0\nfile other.mp4\n"):
        (tmp_path / "a.mp4").write_bytes(content)
        with pytest.raises(IrradiaError, match="not a video"):
            video.extract("a", tmp_path / "a.mp4", None, tmp_path / "frames", lambda done: None)


def test_high_range_video_keeps_its_middle_grey_and_white():
    """ITU-R BT.2408 puts an 18% card at 38% of either signal, and white at 75% and 58%."""
    for transfer, white in ((18, 0.75), (16, 0.58)):
        grey, bright = video._from_high_range(np.array([[0.38] * 3, [white] * 3]), transfer)[:, 1]
        assert (grey, bright) == pytest.approx((0.42, 0.89), abs=0.04)


@pytest.mark.parametrize("turns", range(-1, 4))
def test_a_turned_camera_sees_the_turned_picture(turns):
    random, pinhole = np.random.default_rng(turns + 1), samples.camera(20, (40, 30))
    pinhole = type(pinhole)(pinhole.camera_from_world, pinhole.focal * (1, 1.1), pinhole.centre + (3, -2), pinhole.size)
    assert np.allclose(samples.trace(pinhole.turned(turns))[1], np.rot90(samples.trace(pinhole)[1], turns))
    points = random.normal(0, 0.2, (20, 3))
    assert np.allclose(
        pinhole.turned(turns).project(points)[0], turned_pixels(pinhole.project(points)[0], pinhole.size, turns)
    )


def test_transforms_json_as_other_programs_write_it(tmp_path):
    pinhole = samples.camera(10, PICTURE.size)
    samples.write(tmp_path / "train", [pinhole])
    frame = {"file_path": ".\\train\\00", "transform_matrix": (pinhole.world_from_camera * (2, -2, -2, 1)).tolist()}
    whole = {"camera_angle_x": 2 * np.arctan(48 / pinhole.focal[0]), "frames": [frame]}
    (file := tmp_path / "transforms_train.json").write_text(json.dumps(whole), encoding="utf-8-sig")
    assert inputs.sort([tmp_path]).cameras == file
    camera, pose = calibration.read(file, [photos.examine("a", calibration.listed_photos(file)[0])])[0]["a"]
    assert np.allclose(camera.calibration_matrix(), pinhole.matrix)
    assert np.allclose(pose.matrix(), pinhole.camera_from_world)
    for broken in ("{", "[]", '{"frames": [{}]}'):
        file.write_text(broken, encoding="utf-8")
        with pytest.raises(IrradiaError, match="The cameras in"):
            calibration.listed_photos(file)


def test_a_camera_of_another_shape_is_refused():
    photo, camera = photos.Photo("a.jpg", "", (300, 400), turns=3), pycolmap.Camera.create_from_model_name
    assert [calibration.turns_between(photo, camera(1, "PINHOLE", 9, *size)) for size in ((800, 600), (600, 800))] == [
        3,
        0,
    ]
    with pytest.raises(IrradiaError, match="300 x 400, but its camera is 500 x 500"):
        calibration.turns_between(photo, camera(1, "PINHOLE", 9, 500, 500))
