"""python -m benchmarks.depth PHOTOS TRUTH

Our stereo on a TUM RGB-D sequence with its true cameras, against the depth that its sensor measured.
"""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from irradia.reconstruct import Job
from irradia.reconstruct.pipeline import Pipeline
from irradia.reconstruct.views import resize


def main(photos: Path, truth: Path) -> None:
    known = json.loads((truth / "cameras.json").read_bytes())
    frames = [
        {
            "file_path": str(photos.absolute() / each["image"]),
            "transform_matrix": np.multiply(each["camera_to_world"], (1, -1, -1, 1)).tolist(),
        }
        for each in known["frames"]
    ]
    # The benchmark puts pixel centres at whole numbers.
    lens = {"fl_x": known["fx"], "fl_y": known["fy"], "cx": known["cx"] + 0.5, "cy": known["cy"] + 0.5}
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "transforms.json")).write_text(json.dumps(lens | {"frames": frames}), encoding="utf-8")
        (done := Pipeline(Job([file], Path(folder, "out.ply"), "draft", work=Path(folder), geometry="builtin"))).run()
        ratios, is_sure = [], []
        for index, view in enumerate(done.geometry.views.views):
            name = next(each["depth"] for each in known["frames"] if each["image"] == view.name)
            measured = np.asarray(Image.open(truth / name)) / known["depth_units_per_metre"]
            nearness, confidence = resize(done.geometry.maps.get("depth", index), measured.shape[::-1]).cpu().numpy()
            ratios.append(1 / (nearness * measured)[measured > 0])
            is_sure.append(confidence[measured > 0] > 0.1)
    ratio, sure = np.concatenate(ratios), np.concatenate(is_sure)
    for name, part in (
        ("All measured pixels", ratio),
        (f"The {sure.mean():.0%} that other views confirm", ratio[sure]),
    ):
        scaled = np.median(abs(part / np.median(part) - 1))
        print(f"{name}: median error {np.median(abs(part - 1)):.1%}, or {scaled:.1%} after one common scale")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
