"""A replayed kernel gives what a traced one does."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sets import picture

from irradia.errors import is_out_of_memory
from irradia.gi import paths
from irradia.gi.arrays import DEVICE, Float, dr, uniform
from irradia.gi.fused import pixelwise
from irradia.gi.renderer import Renderer
from irradia.gi.replay import replayed
from irradia.gi.training.scenes import generate, placement
from irradia.scene.data import View


def test_it_sees_new_arrays_and_new_numbers():
    def scaled(array, factor):
        return replayed(lambda: array * factor)[0]

    assert [scaled(uniform(value), factor) for value, factor in ((1, 2), (5, 2), (5, 3), (7, 2))] == [2, 10, 15, 14]


def test_it_refuses_a_tensor_whose_changes_it_would_miss():
    tensor = torch.ones(4, device=DEVICE)
    with pytest.raises(TypeError, match="Tensor"):
        replayed(lambda: Float(tensor) * 2)


def test_an_error_keeps_its_cause_and_spoils_nothing():
    def exhausted():
        raise RuntimeError("jit_malloc(): out of memory!")

    one = uniform(1.0)
    with pytest.raises(RuntimeError) as raised:
        replayed(lambda: one + exhausted())
    assert is_out_of_memory(raised.value)
    assert replayed(lambda: one + 1)[0] == 2


def test_tensors_that_were_once_the_same_are_told_apart():
    def weighed(a, b):
        return [[x + 2 * y for x, y in zip(a, b, strict=True)]]

    ones, zeros = torch.ones(64, 4, device=DEVICE), torch.zeros(64, 4, device=DEVICE)
    assert [pixelwise(weighed, *pair)[0].mean() for pair in ((ones, ones), (ones, zeros), (zeros, ones))] == [3, 1, 2]


def frames():
    """Camera moves, edits of lights and objects, other scenes and other sizes."""
    for seed in (10_000, 10_002):
        scene, camera = generate(seed)
        nearby = replace(camera, world_from_camera=placement((0.05, 0, 0)) @ camera.world_from_camera)
        yield from ((scene, View(each, size)) for size in ((48, 32), (32, 56)) for each in (camera, nearby))
        for step in (0.1, 0.3):
            moved = replace(
                scene.models[-1], world_from_object=placement((step, 0, 0)) @ scene.models[-1].world_from_object
            )
            lamps = [replace(lamp, power=tuple(step * p for p in lamp.power)) for lamp in scene.lamps]
            yield replace(scene, models=[*scene.models[:-1], moved], lamps=lamps), View(camera, (48, 32))


def test_pictures_equal_those_of_traced_kernels(model):
    found = []
    for replays in (True, False):
        with dr.scoped_set_flag(dr.JitFlag.KernelFreezing, replays):
            renderer = Renderer(model)
            found.append([picture(renderer, *frame) for frame in frames()])
    for ours, traced in zip(*found, strict=True):
        assert np.abs(ours - traced).mean() < 0.01 * traced.mean()


def test_edits_trace_no_path(renderer, monkeypatch):
    scene, camera = generate(10_000)

    def brightness(factor):
        lamps = [replace(lamp, power=tuple(factor * p for p in lamp.power)) for lamp in scene.lamps]
        edited = replace(scene, lamps=lamps, limits=replace(scene.limits, clamp_indirect=1e6 * factor))
        return picture(renderer, edited, View(camera, (48, 32), "DRAFT")).mean()

    before = brightness(1)
    monkeypatch.delattr(paths, "fly")
    assert all(brightness(1 + step / 100) >= before for step in range(1, 6))


def test_a_moving_camera_traces_no_path(renderer, monkeypatch):
    scene, camera = generate(10_000)
    views = [
        View(replace(camera, world_from_camera=placement((x, 0, 0)) @ camera.world_from_camera), (48, 32))
        for x in (0, 1e-4, 2e-4)
    ]
    *_, before = (picture(renderer, scene, view) for view in views[:2])
    monkeypatch.delattr(paths, "fly")
    assert 0 < np.abs(picture(renderer, scene, views[2]) - before).mean() < 0.05 * before.mean()
