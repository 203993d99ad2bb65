"""python -m benchmarks.memory FOLDER

Peak memory of `irradia reconstruct` on 25 and 100 generated 12-megapixel photos, which are kept in FOLDER.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from irradia.reconstruct.still_life import StillLife, camera
from irradia.tasks import in_parallel


def main(folder: Path) -> None:
    def make(index: int) -> Path:
        if not (file := folder / f"{index:03}.jpg").exists():
            StillLife().photo(camera(3.6 * index, (500, 375))).resize((4000, 3000)).save(file, quality=90)
        return file

    folder.mkdir(parents=True, exist_ok=True)
    photos = list(in_parallel(make, range(100)))
    for chosen in (photos[::4], photos):
        with tempfile.TemporaryDirectory() as work:
            # A few steps of refinement reach its peak, since the last are at full size.
            options = [
                "-o",
                Path(work, "a.ply"),
                "--steps",
                20,
                "--work",
                work,
                "--report",
                report := Path(work, "a.json"),
            ]
            process, peak = (
                psutil.Popen(
                    [sys.executable, "-m", "irradia", "reconstruct", *map(str, chosen + options)],
                    stdout=subprocess.DEVNULL,
                ),
                0,
            )
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
                time.sleep(0.05)
            said = json.loads(report.read_bytes())
        print(
            f"{said['placed']} photos, {said['splats']:,} splats: {peak / 1e9:.2f} GB, {said['seconds']}",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
