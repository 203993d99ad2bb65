import io
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from sets import scene_of, view_from

from irradia.errors import IrradiaError
from irradia.gi.training import shapes
from irradia.gi.training.scenes import generate
from irradia.scene.data import Tile, View
from irradia.scene.surface import shader
from irradia.tasks import Progress
from irradia.worker import llvm
from irradia.worker.client import Worker
from irradia.worker.protocol import Receiver, Render, Sender

SCENE = scene_of([(shapes.ball(), shader(diffuse=0.5), np.eye(4))], sky=1)
VIEW = view_from((0, -2, 0), (0, 0, 0))


@pytest.fixture
def start():
    workers = []
    yield lambda **options: workers.append(Worker(**options)) or workers[-1]
    for worker in workers:
        worker.close()


def centre(worker):
    (tile,) = (event for event in worker.render(SCENE, VIEW) if isinstance(event, Tile))
    return tile.passes["color"][32, 32, 0]


@pytest.mark.parametrize("seed", range(3))
def test_a_scene_crosses_whole_and_its_meshes_only_once(seed):
    scene, camera = generate(seed)
    scene.models[0].mesh.attributes = {"$": np.ones((2, 3, 2), np.float32)}
    stream = io.BytesIO()
    sender, job = Sender(stream), Render(scene, View(camera, (4, 5)))
    sender.send(job)
    first = stream.tell()
    sender.send(job)
    meshes = {model.mesh.key: model.mesh for model in scene.models}
    assert stream.tell() - first < first - sum(mesh.positions.nbytes for mesh in meshes.values())
    stream.seek(0)
    receiver = Receiver(stream)
    for _ in range(2):
        again = io.BytesIO()
        Sender(again).send(receiver.receive())
        assert again.getvalue() == stream.getvalue()[:first]
    with pytest.raises(EOFError):
        receiver.receive()


def test_it_names_its_device_streams_progress_and_ignores_pythonpath(start, monkeypatch, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('a broken torch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    worker = start(device="cpu")
    fractions = [event.fraction for event in worker.render(SCENE, VIEW) if isinstance(event, Progress)]
    assert fractions == sorted(fractions)
    assert len(set(fractions)) > 3
    assert worker.device.startswith("CPU")


def test_a_cancelled_render_leaves_the_worker_free(start):
    worker = start()
    centre(worker)
    events = worker.render(SCENE, view_from((0, -2, 0), (0, 0, 0), (8000, 8000), quality="HIGH"))
    next(event for event in events if isinstance(event, Progress) and event.fraction > 0.15)
    events.close()
    started = time.perf_counter()
    assert centre(worker) == pytest.approx(0.5, abs=0.03)
    assert time.perf_counter() - started < 30  # the whole picture would take minutes


def test_it_ends_with_its_parent(start):
    worker = start()
    centre(worker)
    worker.send(None)  # closes the pipe, as the parent's death would
    assert worker.process.wait(5) == 0


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_asking_for_a_missing_gpu(start):
    with pytest.raises(IrradiaError, match="CUDA was asked for, but"):
        centre(start(device="cuda"))


def test_a_python_without_torch_says_what_to_install(start, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    with pytest.raises(IrradiaError, match=r"pip install .*torch.*mitsuba"):
        centre(start(python=str(tmp_path / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))))


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache folder as Linux does")
def test_llvm_is_fetched_only_when_going_online_is_allowed(start, monkeypatch, tmp_path):
    if any(next(Path("/").glob(pattern), None) for pattern in llvm.SYSTEM):
        pytest.skip("the system has its own LLVM")
    monkeypatch.delenv(llvm.VARIABLE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(IrradiaError, match="Allow Online Access"):
        centre(start(online=False))
    assert centre(start()) == pytest.approx(0.5, abs=0.03)
    assert llvm.find().is_relative_to(tmp_path)
