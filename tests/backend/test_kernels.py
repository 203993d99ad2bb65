"""Kernels against plain twins, and seeded properties."""

import numpy as np
import pytest
import torch

from irradia.gi import atrous, beacons, sampler
from irradia.gi.arrays import DEVICE, Bool, Float, UInt32, Vec3, around, dr
from irradia.gi.geometry import Geometry, Point
from irradia.gi.materials import Arrival, Materials
from irradia.gi.rays import Hit
from irradia.scene.expression import CHEAP, COSTLY, Input, apply, lift, read
from irradia.scene.program import compile_shader
from irradia.scene.surface import shader


def plain_exchange(state, guides, flow, stops, step):
    """For steps up and to the right."""
    flow = flow.repeat_interleave(2, 1).repeat_interleave(2, 2)
    here = (slice(None), *(slice(0, size - offset) for size, offset in zip(state.shape[1:3], step, strict=True)))
    there = (slice(None), *(slice(offset, None) for offset in step))
    a, b, state = guides[here], guides[there], state.unflatten(3, (3, 4))
    offset = (b - a)[..., 11:14]
    off_plane = (offset * (a + b)[..., :3]).sum(3, keepdim=True).square() / (4 * offset.square().sum(3, keepdim=True))
    unit, level = torch.minimum(a, b)[..., 14:15], state[..., :3].sum(4) / state[..., 3]
    contrast = (level[here] - level[there]) * unit / ((level[here] + level[there]) * unit + 0.5)
    both = flow[here] + flow[there]
    logit = both[..., :3] - both[..., 3:6] * contrast.square()
    logit = logit - torch.cat([off_plane, (a - b)[..., :11].square()], 3) @ stops.reshape(3, 12).T
    flux = 0.4 * logit.sigmoid()[..., None] * (state[there] - state[here])
    result = state.clone()
    result[here] += flux
    result[there] -= flux
    return result.flatten(3)


@pytest.mark.parametrize("step", [(0, 1), (3, 0), (2, 2)])
def test_exchange_matches_its_twin_in_values_and_gradients(step):
    torch.manual_seed(0)
    shapes = (2, 8, 10, 12), (2, 8, 10, 16), (2, 4, 5, 8), (36,)
    inputs = [(torch.rand(shape, device=DEVICE) + 0.1).requires_grad_() for shape in shapes]
    weights = torch.rand(shapes[0], device=DEVICE)
    results = [function(*inputs, step) for function in (atrous.exchange, plain_exchange)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        *(torch.autograd.grad((r * weights).sum(), inputs) for r in results), atol=1e-3, rtol=1e-3
    )
    torch.testing.assert_close(results[0].sum(dim=(1, 2)), inputs[0].sum(dim=(1, 2)))


@pytest.mark.parametrize("seed", range(3))
def test_any_aligned_run_of_samples_is_stratified(seed):
    x, y = sampler.point(dr.arange(UInt32, 64) + 64 * 1234, UInt32(seed)).numpy()
    for columns in (1, 4, 8, 64):
        assert len(set(zip((x * columns).astype(int), (y * 64 // columns).astype(int), strict=True))) == 64


def test_beacons_add_no_bias():
    steering = beacons.Beacons(
        torch.tensor([[1.0, 0, 1, 0.3, 40], [0, 2, 0.1, 1, 3], [0, 0, 0.1, 1, 1]], device=DEVICE)
    )
    origin, up = dr.zeros(Vec3, 2**16), Vec3(0, 0, 1)
    direction = steering.sample(origin, up, sampler.point(dr.arange(UInt32, 2**16), UInt32(0)))
    pdf = steering.pdf(origin, up, direction)
    assert dr.select(direction.z > 0, direction.z / pdf, 0).numpy().mean() == pytest.approx(np.pi, rel=0.01)


def test_beacons_find_a_bright_spot():
    torch.manual_seed(0)
    count, spot = 50_000, torch.tensor([1.0, 0.5, 2], device=DEVICE)
    u = sampler.point(dr.arange(UInt32, count), UInt32(0))
    direction = dr.ravel(around(Vec3(0, 0, 1), 1 - dr.sqrt(1 - u.x), u.y)).torch().reshape(-1, 3)
    origin = torch.randn(count, 3, device=DEVICE) * torch.tensor([1.0, 1, 0], device=DEVICE)
    length = 2 / direction[:, 2].clamp(min=1e-3)
    surprise = 0.5 + 100 * ((origin + direction * length[:, None] - spot).norm(dim=1) < 0.25)
    normal = torch.tensor([0.0, 0, 1], device=DEVICE).expand(count, 3)
    rows = beacons.fit(origin, normal, direction, length, surprise, 2.0).rows
    assert (rows[0, :3] - spot).norm() < 0.3


@pytest.mark.parametrize("seed", range(10))
def test_interpreter_agrees_with_constant_folding(seed):
    position = (0.3, 1.2, 0.7)

    def expression(leaf):
        random, values = np.random.default_rng(seed), [leaf, leaf * 0.5 + 0.1, lift((0.4, 0.9, 2))]
        for _ in range(25):
            op = random.choice([*CHEAP, *COSTLY])
            value = apply(op, *(values[i] for i in random.integers(len(values), size=3)))
            values.append(apply("sine", value + random.random(3).tolist()) + 1.2)
        return sum(values[-8:], lift(0))

    geometry = Geometry()
    geometry.update([], [])
    materials = Materials([compile_shader(shader(emission=expression(read(Input.POSITION))))], geometry)
    zero, up = dr.zeros(UInt32, 2), Vec3(0, 0, 1)
    point = Point(Vec3(position), up, Bool(False), Float(0), zero, Float(0), dr.zeros(Hit, 2))
    computed = materials.evaluate(zero, point, Arrival(up, zero, zero), Bool(True)).emission
    assert computed.numpy()[:, 0] == pytest.approx(expression(lift(position)).data, rel=2e-3)
