"""Takes of the mannequin, whose cameras are known.

As a script, it writes a short one with its calibration into a folder, for tests whose Python has no Pillow.
"""

import sys
from pathlib import Path

import av
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from irradia.reconstruct.mannequin import Mannequin, rig

SIZE = 288, 384
RIG = rig(SIZE)


def picture(pinhole, seconds):
    return Mannequin(seconds).trace(pinhole)[0].astype(np.uint8)


def write_video(path, pictures, rate, sound=None, turns=0, codec="libx264"):
    """`sound` is at 8 kHz. With `turns` the pixels are stored on their side, as a phone does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, {"crf": "16", "g": "12"})
        stream.codec_context.height, stream.codec_context.width = np.rot90(pictures[0], turns).shape[:2]
        if turns:
            stream.set_display_rotation(90 * turns)
        audio = None if sound is None else container.add_stream("aac", 8000, layout="mono")
        for each in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(each, -turns)))))
        container.mux(stream.encode())
        if audio:
            frame = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "flt", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux([*audio.encode(frame), *audio.encode()])
    return path


def write_pictures(folder, pictures):
    folder.mkdir(parents=True)
    for number, each in enumerate(pictures, 8):  # so that 10 must come after 9
        Image.fromarray(each).save(folder / f"{number}.png", compress_level=1)
    return folder


def toml(pinholes, names):
    """As Pose2Sim writes it."""
    tables = [
        f'[{name}]\nname = "{name}"\nsize = {list(map(float, each.size))}\n'
        f"matrix = {(each.matrix - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]).tolist()}\n"
        "distortions = [0.0, 0.0, 0.0, 0.0]\n"
        f"rotation = {Rotation.from_matrix(each.rotation).as_rotvec().tolist()}\n"
        f"translation = {each.camera_from_world[:, 3].tolist()}\nfisheye = false\n"
        for name, each in zip(names, pinholes, strict=True)
    ]
    return "\n".join([*tables, "[metadata]\nadjusted = false\n"])


def write_calibrated(folder, times, noise=0):
    random = np.random.default_rng(0)
    for index, pinhole in enumerate(RIG):
        pictures = [picture(pinhole, each) + random.normal(0, noise, (*SIZE[::-1], 3)) for each in times]
        write_pictures(folder / f"cam{index}", [each.clip(0, 255).astype(np.uint8) for each in pictures])
    (folder / "Calib.toml").write_text(toml(RIG, [f"cam_{index:02}" for index in range(4)]), encoding="utf-8")
    return folder


if __name__ == "__main__":
    write_calibrated(Path(sys.argv[1]), [0, 0.5])
