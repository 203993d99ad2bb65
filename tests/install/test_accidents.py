"""A killed worker, Ctrl+C and a full disk leave the earlier output whole, and nothing beside it."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import photo_samples
import psutil
import pytest
from splat_samples import random_splats

from irradia import formats
from irradia.errors import Cancelled, IrradiaError
from irradia.reconstruct import Job, reconstruct

resource = pytest.importorskip("resource")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start(*arguments, **options):
    command = [sys.executable, "-m", "irradia", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def on_a_disk_of(size):
    """No file can grow past it."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def assert_explained(process):
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert re.fullmatch(r"(warning: .*\n)*irradia: .*\n", said), said


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out/model").mkdir(parents=True)
    for name in ("a.png", "a.exr", "a.ply", "a.sog", "meta.json", "report.json", "report.html", "model/images.bin"):
        (tmp_path / "out" / name).write_text("earlier")
    before = contents(tmp_path / "out")
    yield tmp_path / "out"
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("name", ["a.png", "a.exr"])
def test_a_render_on_a_full_disk(demo, out, name):
    assert_explained(
        start("render", demo, "-o", out / name, "--size", "320x180", "--quality", "draft", **on_a_disk_of(60_000))
    )


@pytest.mark.parametrize("name", ["a.ply", "a.sog", "meta.json"])
def test_a_conversion_on_a_full_disk(tmp_path, out, name):
    formats.write(tmp_path / "in.ply", random_splats(3000))
    assert_explained(start("convert", tmp_path / "in.ply", out / name, **on_a_disk_of(10_000)))


@pytest.mark.parametrize("command", ["render", "compare"])
@pytest.mark.parametrize("accident", ["worker", "cancel"])
def test_a_render_that_is_cut_short(demo, out, command, accident):
    process = start(
        command,
        demo,
        "-o",
        out / "a.png" if command == "render" else out,
        "--size",
        "1920x1080",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    workers = []
    while not workers:
        assert process.poll() is None
        time.sleep(0.1)
        family = psutil.Process(process.pid).children(recursive=True)
        with suppress(psutil.NoSuchProcess):
            workers = [each for each in family if "worker" in " ".join(each.cmdline()) and each.cpu_times().user > 2.5]
    if accident == "worker":
        workers[0].kill()
        assert_explained(process)
    else:
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
    assert not [each for each in psutil.wait_procs(family, 10)[1] if each.status() != psutil.STATUS_ZOMBIE]


@pytest.fixture
def job(tmp_path, out):
    pinholes = photo_samples.arc(4)
    photo_samples.write(tmp_path / "images", pinholes)
    given = photo_samples.write_transforms(
        tmp_path / "transforms.json", pinholes, [f"images/{i:02}.png" for i in range(4)]
    )
    return Job(
        [given],
        out / "a.ply",
        max_size=96,
        steps=60,
        colmap=out / "model",
        report=out / "report.json",
        work=tmp_path / "work",
    )


@pytest.mark.slow
def test_a_reconstruction_that_is_cut_short_at_each_stage(job, tmp_path):
    """By turns the worker is killed, the job is cancelled, and the disk fills. What is left still gives a result."""
    struck = []

    def strike(kind, value):
        stage = kind == "progress" and value[1].partition(",")[0]
        if stage and stage not in struck and len(struck) == accidents:
            (worker,) = [each for each in psutil.Process().children() if "--call" in each.cmdline()]
            struck.append(stage)
            if accidents % 3 == 1:
                raise Cancelled
            worker.kill() if accidents % 3 else worker.rlimit(psutil.RLIMIT_FSIZE, (2000, 2000))

    for accidents in range(20):  # noqa: B007
        if any("Refin" in stage for stage in struck):
            break
        with pytest.raises((Cancelled, IrradiaError)):
            reconstruct(job, strike)
    assert len(struck) >= 5
    job.output, job.colmap, job.report = tmp_path / "b.ply", None, None
    assert reconstruct(job).report["splats"] == len(formats.read(job.output)[0]) > 1000


def test_a_killed_writer_leaves_no_partial_file(out):
    from irradia import processes

    script = "import os, sys, pathlib; from irradia.files import replacing\n"
    script += "with replacing(pathlib.Path(sys.argv[1])) as partial: partial.write_text('half'); os._exit(9)"
    assert processes.run([sys.executable, "-c", script, out / "a.ply"], print, lambda: None, dict(os.environ)) == 9
