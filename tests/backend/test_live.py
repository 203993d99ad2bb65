"""Live views, in this process and through the worker."""

import io
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from sets import picture, terrain, two_rooms, view_from

from irradia.gi import interrupt
from irradia.gi.arrays import ON_GPU
from irradia.gi.channels import Channels
from irradia.gi.renderer import Budget, Renderer
from irradia.gi.training import shapes
from irradia.gi.training.scenes import generate, placement
from irradia.gi.viewport import Viewport
from irradia.scene.data import Tile, View
from irradia.worker.client import Live, Worker
from irradia.worker.protocol import Close, Limit, Receiver, Sender, Watch

ROOM = two_rooms((shapes.box(), placement((0, 0, 0), (0.1, 4, 3))))
VIEW = view_from((3.5, -1.5, 0), (0, 1, -1), (48, 32))
LARGE = replace(VIEW, size=(1280, 720))


def until(frames, samples):
    return next(frame for frame in frames if frame and frame.samples >= samples)


def brighter(scene, factor):
    return replace(scene, lamps=[replace(lamp, power=tuple(p * factor for p in lamp.power)) for lamp in scene.lamps])


def wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture(scope="module")
def worker():
    worker = Worker()
    yield worker
    worker.close()


def test_a_coarse_frame_with_bounced_light_comes_first(renderer):
    frames = Viewport(renderer).frames(ROOM, LARGE)
    coarse, fine = next(frames), until(frames, 1)
    assert (coarse.color.shape, fine.color.shape) == ((180, 320, 4), (720, 1280, 4))
    assert coarse.color[..., :3].mean() == pytest.approx(fine.color[..., :3].mean(), rel=0.05)
    direct = picture(renderer, replace(ROOM, limits=replace(ROOM.limits, bounces=0)), VIEW)
    assert coarse.color[..., :3].mean() > 2 * direct.mean()


@pytest.mark.parametrize("seed", [10_000, 10_001])
@pytest.mark.slow
def test_it_converges_to_the_path_tracer(renderer, seed):
    scene, camera = generate(seed)
    view = View(camera, (32, 32))
    plain = Renderer(renderer.model)
    truth, again = (np.log1p(picture(plain, scene, replace(view, seed=n), Budget(2048, 0))) for n in (98, 99))
    frames = Viewport(renderer).frames(scene, view)
    errors = [abs(np.log1p(until(frames, n).color[..., :3]) - truth).mean() for n in (1, 32, 1000)]
    assert errors == sorted(errors, reverse=True)
    # It has half the tracer's samples, stratified only within each pass.
    assert errors[-1] < 1.6 * abs(truth - again).mean()


def test_a_camera_move_walks_nowhere_before_its_first_frame(renderer):
    viewport = Viewport(renderer)
    until(viewport.frames(ROOM, VIEW), 9)
    solved = renderer.transport.patches
    next(viewport.frames(ROOM, view_from((3.4, -1.2, 0), (0, 0, 0), (48, 32))))
    assert renderer.transport.patches is solved
    dark = next(viewport.frames(ROOM, view_from((-3.5, -1.5, 0), (0, 1, -1), (48, 32))))
    assert dark.color[..., :3].max() < 1e-3, "light followed the camera through the wall"


def test_a_creeping_camera_flickers_less_than_frames_on_their_own(renderer):
    scene, camera = generate(10_000)
    step = placement((0.003, 0, 0))
    views = [
        View(replace(camera, world_from_camera=camera.world_from_camera @ np.linalg.matrix_power(step, i)), (96, 96))
        for i in range(8)
    ]
    viewport = Viewport(renderer)
    steady, alone = (
        [next((v or Viewport(renderer)).frames(scene, view)).color for view in views] for v in (viewport, None)
    )
    truth = [picture(renderer, scene, replace(view, quality="HIGH")) for view in views]
    errors = [(np.log1p(np.array(frames)[..., :3]) - np.log1p(truth))[3:] for frames in (steady, alone)]
    assert abs(np.diff(errors[0], axis=0)).mean() < 0.85 * abs(np.diff(errors[1], axis=0)).mean()
    assert abs(errors[0]).mean() < abs(errors[1]).mean()


def test_an_edit_leaves_no_trace_of_the_last_picture(renderer):
    viewport = Viewport(renderer)
    bright, dim = (next(viewport.frames(brighter(ROOM, factor), VIEW)).color[..., :3] for factor in (1, 0.5))
    assert dim == pytest.approx(bright / 2, rel=0.01)


def test_longer_paths_keep_to_the_bounce_limit(renderer):
    scene = replace(ROOM, limits=replace(ROOM.limits, diffuse=3))
    truth = picture(Renderer(renderer.model), scene, VIEW, Budget(256, 0)).mean()
    assert until(Viewport(renderer).frames(scene, VIEW), 180).color[..., :3].mean() == pytest.approx(truth, rel=0.02)


def test_interruptions_do_not_spoil_the_picture(renderer):
    view = replace(VIEW, size=(256, 256))
    calm = until(Viewport(renderer).frames(ROOM, view), 25).color
    frames, rng, stops = Viewport(Renderer(renderer.model)).frames(ROOM, view), np.random.default_rng(0), 0
    while True:
        timer = threading.Timer(rng.uniform(0, 0.1) if (stops := stops + 1) % 2 else 99, interrupt.request)
        timer.start()
        frame = next(frames)
        timer.cancel()
        timer.join()
        interrupt.clear()
        if frame and frame.samples >= 25:
            break
    assert abs(frame.color - calm).mean() < 0.015 * calm.mean()


def test_an_edit_sends_only_what_changed():
    scene, camera = generate(3)
    stream, sizes = io.BytesIO(), []
    moved = replace(scene.models[0], world_from_object=scene.models[0].world_from_object + np.float32(0.1))
    edits = [scene, brighter(scene, 2), replace(scene, models=[moved, *scene.models[1:]]), None]
    sender = Sender(stream)
    for job, edited in enumerate(edits):
        start = stream.tell()
        sender.send(Watch(edited, View(camera, (4, 4)), "view", job))
        sizes.append(stream.getvalue().count(b'"array"', start))
    camera_and_lamps = 1 + len(scene.lamps)
    assert sizes[1:] == [camera_and_lamps, camera_and_lamps + 1, 1]
    stream.seek(0)
    receiver = Receiver(stream)
    for edited in edits[:3]:
        arrived = receiver.receive().scene
        assert [part.key for part in arrived.models + arrived.materials] == [
            part.key for part in edited.models + edited.materials
        ]


@pytest.mark.slow
def test_closing_a_view_frees_the_device(renderer):
    def allocated():
        return -torch.cuda.mem_get_info()[0] if ON_GPU else psutil.Process().memory_info().rss

    def look(scene):
        channels = Channels(renderer.model)
        channels.apply(Limit("view", 1))
        channels.apply(Watch(scene, LARGE, "view", 0))
        while channels.has_work:
            channels.work()
        during = allocated()
        channels.apply(Close("view"))
        return during, allocated()

    _, before = look(ROOM)
    ground = replace(ROOM.models[1], mesh=terrain(500))
    during, after = look(replace(ROOM, models=[ROOM.models[0], ground]))
    assert after - before < 0.25 * (during - before)


def test_views_and_renders_share_the_worker(worker):
    views = [Live(worker), Live(worker)]
    for live, factor in zip(views, (1, 3), strict=True):
        live.show(brighter(ROOM, factor), VIEW, 10**6)
    (tile,) = (event for event in worker.render(brighter(ROOM, 2), VIEW) if isinstance(event, Tile))
    wait(lambda: all(live.frame and live.frame.samples > 8 for live in views))
    levels = [colors[..., :3].mean() for colors in (views[0].frame.color, tile.passes["color"], views[1].frame.color)]
    assert levels == pytest.approx(levels[0] * np.array([1, 2, 3]), rel=0.04)
    for live in views:
        live.close()


def test_a_view_rests_at_its_limit_and_goes_on_from_there(worker):
    live = Live(worker)
    live.show(ROOM, VIEW, 8)
    wait(lambda: live.frame and live.frame.samples >= 8)
    frame, process = live.frame, psutil.Process(worker.process.pid)
    live.show(replace(ROOM), replace(VIEW), 8)
    assert process.cpu_percent(0.5) < 20
    assert live.frame is frame
    live.show(ROOM, VIEW, frame.samples + 1)
    wait(lambda: live.frame is not frame)
    assert live.frame.samples > frame.samples
    live.close()


def test_closing_in_mid_frame_leaves_the_worker_idle_with_no_socket(worker):
    live, process = Live(worker), psutil.Process(worker.process.pid)
    live.show(ROOM, LARGE, 10**6)
    wait(lambda: live.frame and live.frame.samples)
    assert not process.net_connections("all")
    live.close()
    wait(lambda: process.cpu_percent(0.3) < 10)
    assert worker.alive
