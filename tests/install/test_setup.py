"""Set-up and diagnosis, with real pip and a real worker, against an index on loopback."""

import importlib.metadata
import json
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from index import PADDING

from irradia.errors import IrradiaError
from irradia.setup import builds, environment
from irradia.setup.builds import Build, Gpu
from irradia.setup.doctor import diagnose
from irradia.setup.environment import Environment
from irradia.tasks import Task

CPU = Build("cpu", "Linux")
posix = pytest.mark.skipif(os.name == "nt", reason="stands in for programs with shell scripts")


@pytest.fixture
def target(tmp_path):
    return Environment(tmp_path / "Tür 写真" / "311")


@pytest.fixture
def set_up(archive, target, tmp_path, index):
    pip = Path(zipfile.ZipFile(archive).extract("pip.whl", tmp_path))
    return lambda wheels=None, afresh=False, build=CPU: Task(lambda t: target.set_up(t, build, pip, wheels, [], afresh))


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def write(name, output):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{output}'")
        (tmp_path / name).chmod(0o755)

    return write


@pytest.mark.parametrize(
    ("gpu", "variant", "advice"),
    [
        (None, "cpu", ""),
        (Gpu("RTX 5090", 12.0, 581), "cu130", ""),
        (Gpu("RTX 5090", 12.0, 572), "cpu", "from 572 to 580"),
        (Gpu("GTX 1080", 6.1, 581), "cpu", "too old"),
        (Gpu("Titan V", 7.0, 581), "cpu", "too old"),
        (Gpu("RTX 4070", 8.9, 566), "cpu", "from 566 to 570"),
        (Gpu("RTX 4070", 8.9, 560), "cu126", ""),
        (Gpu("RTX 2060", 7.5, 590), "cu130", ""),
        (Gpu("RTX 3060", 8.6, 510), "cpu", "from 510 to 535"),
        (Gpu("GTX 780", 3.5, 470), "cpu", "too old"),
    ],
)
@pytest.mark.parametrize("system", [("Linux", "x86_64"), ("Windows", "AMD64")])
def test_the_build_has_kernels_for_the_card(gpu, variant, advice, system):
    build = builds.choose(gpu, *system)
    assert (build.variant, bool(build.advice)) == (variant, bool(advice))
    assert advice in build.advice
    assert build.from_pypi.page is None


def test_macs():
    assert builds.choose(None, "Darwin", "arm64").is_on_pypi
    with pytest.raises(IrradiaError, match="Apple silicon"):
        builds.choose(None, "Darwin", "x86_64")


@posix
def test_gsplat_needs_the_matching_toolkit(program):
    program("nvcc", "Cuda compilation tools, release 12.4, V12.4.131")
    program("g++", "")
    assert [builds.gsplat_can_run(Build(v, "Linux")) for v in ("cpu", "cu126", "cu130")] == [False, True, False]


def test_paths_stay_short_on_windows(monkeypatch):
    monkeypatch.delenv("IRRADIA_HOME", raising=False)
    folder = environment.default_folder(Path("/C:Users", "x" * 20 + ".LONGDOMAINNAME1.000"))
    assert len(str(folder)) + environment.LONGEST_FILE <= environment.WINDOWS_PATH_LIMIT
    longest = max(len(str(file)) for name in ("torch", "mitsuba", "scipy") for file in importlib.metadata.files(name))
    assert len("/Lib/site-packages/") + longest <= environment.LONGEST_FILE


def test_a_stalled_download_cancels_at_once_and_resumes(set_up, target, index):
    index.faults = ["stall", "drop"]
    task, seen, deadline = set_up(), set(), time.monotonic() + 60
    while "Downloading: 1.0 of 3 MB" not in seen:
        assert task.is_running and time.monotonic() < deadline, task.error
        seen.add(task.progress.stage)
        time.sleep(0.005)
    assert len(seen) > 4, "progress moves"
    with pytest.raises(IrradiaError, match="Another Blender"):
        set_up().wait()
    time.sleep(0.2)
    task.cancel()
    assert (task.is_running, task.error, target.state) == (False, "", "unfinished")

    set_up().wait()
    assert index.starts == [0, PADDING // 3, 2 * PADDING // 3]
    assert target.state == "ready"
    assert diagnose(str(target.python), "cpu", online=False).works
    target.remove()
    assert target.state == "missing"


def test_a_damaged_download_is_fetched_again_and_a_failed_repair_breaks_nothing(set_up, target, index):
    index.faults = ["damage"]
    set_up().wait()
    index.faults = ["damage"] * 9
    with pytest.raises(IrradiaError, match=r"torch.* arrived damaged"):
        set_up(afresh=True).wait()
    assert target.state == "ready"
    assert subprocess.run([target.python, "-c", "import mitsuba"]).returncode == 0


def test_offline_from_a_folder_then_repair_and_a_moved_blender(set_up, target, index, tmp_path):
    with pytest.raises(IrradiaError, match="holds no wheels"):
        set_up(tmp_path / "nowhere").wait()
    set_up(index.folder).wait()
    for file in target.folder.rglob("*.pth"):
        file.unlink()
    broken = diagnose(str(target.python), "cpu", online=False)
    assert not broken.works
    assert "lacks packages" in broken.problems[0][0]
    set_up(index.folder, afresh=True).wait()

    stamp = target.folder / "irradia.json"
    stamp.write_text(json.dumps(json.loads(stamp.read_text()) | {"base": str(tmp_path / "old blender")}))
    assert target.state == "outdated"
    set_up().wait()
    assert (target.state, index.requests) == ("ready", 0)
    assert subprocess.run([target.python, "-c", "import mitsuba"]).returncode == 0


@pytest.mark.parametrize("constraint", ["", "torch<3"])
def test_a_build_that_is_out_of_reach_is_named(set_up, constraint, tmp_path, monkeypatch):
    (tmp_path / "constraints.txt").write_text(constraint)  # with one, pip words its failure otherwise
    monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "constraints.txt"))
    with pytest.raises(IrradiaError, match=r"CUDA 12\.6 is out of reach"):
        set_up(build=Build("cu126", "Linux")).wait()


@posix
def test_doctor_names_an_unused_card_and_what_to_do(program):
    program("nvidia-smi", "Quadro K620, 5.0, 572.16\nNVIDIA GeForce RTX 5070, 12.0, 572.16")
    command, variables = [sys.executable, "-m", "irradia", "doctor"], os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, capture_output=True, text=True, env=variables)
    assert result.returncode == 0
    for text in ("Device: CPU (", "torch: 2.", "RTX 5070 is not in use", "update its driver from 572 to 580"):
        assert text in result.stdout
    result = subprocess.run([*command, "--python", "no-such-python"], capture_output=True, text=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "does not start" in result.stdout


def test_an_index_that_is_down_is_named(set_up, index):
    index.shutdown()
    index.server_close()
    with pytest.raises(IrradiaError, match="index cannot be reached"):
        set_up().wait()
