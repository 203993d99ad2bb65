"""A killed worker, Ctrl+C and a full disk leave the earlier output whole, and nothing beside it."""

import compileall
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count, islice, takewhile
from pathlib import Path

import person_samples
import photo_samples
import psutil
import pytest
from splat_samples import random_splats

from irradia import cli, formats
from irradia.errors import Cancelled, IrradiaError
from irradia.reconstruct import Job, reconstruct
from irradia.reconstruct.rooms import Room

resource = pytest.importorskip("resource")
HEEDING_CTRL_C = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}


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


@pytest.fixture(scope="module", autouse=True)
def _compiled():
    """The worker writes no bytecode on a disk that is nearly full, but it cannot see a limit on each file coming."""
    compileall.compile_dir(Path(cli.__file__).parent, quiet=1)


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


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_conversion_that_is_stopped_as_it_writes(tmp_path, out, stop):
    formats.write(tmp_path / "in.ply", random_splats(100_000))
    process = start("convert", tmp_path / "in.ply", out / "a.ply", "--ascii", **HEEDING_CTRL_C)
    while not any(out.glob(".*.ply")):
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(stop)
    assert process.wait(20) == 130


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
        **HEEDING_CTRL_C,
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


def photos(folder):
    pinholes = photo_samples.arc(4)
    photo_samples.write(folder / "images", pinholes)
    given = photo_samples.write_transforms(
        folder / "transforms.json", pinholes, [f"images/{i:02}.png" for i in range(4)]
    )
    return given, {"max_size": 96, "steps": 60}


def panoramas(folder):
    room = Room(3)
    photo_samples.write(folder, None, list(map(room.photo, room.cameras(4, 512))))
    return folder, {"max_size": 96, "steps": 60}


def person(folder):
    return person_samples.write_calibrated(folder, [0]), {"mode": "person", "budget": 20_000, "quality": "draft"}


def strikes(run, pattern):
    """Runs a job again and again. Yields each stage once it has been cancelled, killed and starved of disk there."""
    struck = Counter()

    def strike(kind, value):
        nonlocal stage
        label = kind == "progress" and re.match(pattern, value[1])
        if label and not stage and struck[label[1]] < 3:
            struck[stage := label[1]] += 1
            if struck[stage] == 1:
                raise Cancelled
            for each in psutil.Process().children(recursive=True):
                each.kill() if struck[stage] == 2 else each.rlimit(psutil.RLIMIT_FSIZE, (100, 100))

    while True:
        stage = None
        with pytest.raises((Cancelled, IrradiaError)):
            run(strike)
        if struck[stage] == 3:
            yield stage


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "pattern", "last"),
    [("render", r"Frame \d+: ([^,]*)", "Sampling"), ("compare", r"(\w+)", "Finding")],
)
def test_every_accident_at_every_stage_of_a_render(command, pattern, last, demo, out, monkeypatch, tmp_path):
    arguments = ["-o", out / "a.png"] if command == "render" else ["-o", out, "--samples", 8]
    options = cli._parser().parse_args(map(str, [command, demo, *arguments, "--size", "160x90"]))
    scene, runs = demo.read_bytes(), count()

    def run(listen):
        monkeypatch.setenv("IRRADIA_CACHE", str(tmp_path / str(next(runs))))  # a stored reference would skip a stage
        monkeypatch.setattr(cli, "_show", listen)
        cli._in_blender(options)

    assert len(list(takewhile(last.__ne__, strikes(run, pattern)))) >= 2
    assert demo.read_bytes() == scene


@pytest.mark.slow
@pytest.mark.parametrize(
    ("capture", "stages", "last"), [(photos, 7, "Refining"), (panoramas, 7, "Refining"), (person, 3, "Making frames")]
)
def test_every_accident_at_every_stage_of_a_reconstruction(capture, stages, last, tmp_path, out, request):
    """What is left still gives a result."""
    given, options = capture(tmp_path / "given")
    output = out / "a.ply"
    if capture is person:
        request.getfixturevalue("person_models")
        output = tmp_path / "frames"
    job = Job([given], output, colmap=out / "model", report=out / "report.json", work=tmp_path / "work", **options)
    assert list(islice(strikes(partial(reconstruct, job), r"\d/\d ([^,]*)"), stages))[-1] == last
    assert [file.name for file in (tmp_path / "frames").glob("*")] == ["sequence.json"] * (capture is person)
    job.output, job.colmap, job.report = output if capture is person else tmp_path / "b.ply", None, None
    assert reconstruct(job).report["splats"] == len(formats.read(next(output.glob("*.ply"), job.output))[0]) > 1000


@pytest.mark.slow
def test_a_disk_that_fills_at_the_last_write_replaces_none_of_the_outputs(tmp_path, out):
    given, _ = photos(tmp_path / "given")
    arguments = ["reconstruct", given, "--max-size", 96, "--steps", 0, "--work", tmp_path / "work"]
    assert start(*arguments, "-o", tmp_path / "whole.ply").wait(120) == 0
    extras = ["--colmap", out / "model", "--report", out / "report.json"]
    for room in (100, (tmp_path / "whole.ply").stat().st_size - 1):
        assert_explained(start(*arguments, "-o", out / "a.ply", *extras, **on_a_disk_of(room)))


def test_a_killed_writer_leaves_no_partial_file(out):
    from irradia import processes

    script = "import os, sys, pathlib; from irradia.files import replacing\n"
    script += "with replacing(pathlib.Path(sys.argv[1])) as partial: partial.write_text('half'); os._exit(9)"
    assert processes.run([sys.executable, "-c", script, out / "a.ply"], print, lambda: None, dict(os.environ)) == 9
