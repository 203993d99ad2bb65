"""The rasteriser against a plain torch twin, and what moving and pruning do to splats."""

from dataclasses import replace
from math import pi

import numpy as np
import psutil
import pytest
import torch
from sets import picture, scene_of, view_from
from splat_samples import covariances, random_splats

from irradia import formats
from irradia.gi.training import shapes
from irradia.gi.training.scenes import looking, placement
from irradia.raster import tiles, with_gsplat
from irradia.raster.projection import Gaussians
from irradia.raster.render import render
from irradia.scene.data import Camera, Cloud, SplatModel
from irradia.scene.surface import shader
from irradia.splats import pruning
from irradia.splats.data import Splats
from irradia.splats.harmonics import basis
from irradia.splats.transform import transform

SIZE = 37, 26
CAMERA = Camera(looking((0.5, -3, 1), (0, 0, 0)), (-0.5, 0.6, -0.4, 0.4), clip_m=(0.01, 100))
CAMERAS = {
    "pinhole": CAMERA,
    "orthographic": replace(CAMERA, orthographic=True, window=(-1.5, 1.5, -1, 1), clip_m=(-10, 10)),
    "equirectangular": replace(CAMERA, world_from_camera=looking((0.1, -0.2, 0), (0, 1, 0))),
}


def twin(splats, camera, size, equirectangular):
    """Every splat at every pixel, in double precision, with the projection differentiated by torch."""
    world_from_camera = torch.tensor(camera.world_from_camera, dtype=torch.float64)
    turn, eye = world_from_camera[:3, :3], world_from_camera[:3, 3]
    window = (-pi, pi, -pi / 2, pi / 2) if equirectangular else camera.window
    low, high = torch.tensor(window, dtype=torch.float64).reshape(2, 2).T

    def to_pixel(p):
        place = p[:2] if camera.orthographic else p[:2] / -p[2]
        if equirectangular:
            place = torch.stack([p[0].atan2(-p[2]), (p[1] / p.norm()).asin()])
        return (place - low) / (high - low) * torch.tensor(size)

    local = (splats.positions - eye) @ turn
    depth, held = local.norm(dim=1) if equirectangular else -local[:, 2], local
    if not (equirectangular or camera.orthographic):
        slope = (local[:, :2] / depth[:, None]).clamp(low - 0.15 * (high - low), high + 0.15 * (high - low))
        held = torch.cat([slope * depth[:, None], local[:, 2:]], dim=1)
    unit = torch.nn.functional.normalize(splats.rotations)
    cross = torch.linalg.cross(torch.eye(3).double()[None], unit[:, None, 1:])
    axes = (torch.eye(3) + 2 * unit[:, :1, None] * cross + 2 * cross @ cross) * splats.scales[:, None]
    footprint = torch.vmap(torch.func.jacrev(to_pixel))(held) @ turn.T @ axes
    conics, centres = (footprint @ footprint.mT + 0.3 * torch.eye(2)).inverse(), torch.vmap(to_pixel)(local)
    rays = -turn[:, 2].expand_as(local) if camera.orthographic else splats.positions - eye
    weights = torch.stack(basis(*torch.nn.functional.normalize(rays).T), dim=1)[:, : splats.sh.shape[1]]
    features = torch.cat([((weights[..., None] * splats.sh).sum(dim=1) + 0.5).clamp(min=0), depth[:, None]], dim=1)

    pixels = torch.stack(torch.meshgrid(*(torch.arange(n) + 0.5 for n in size), indexing="xy"), dim=2)
    image, passing = 0, torch.ones(*size[::-1], 1)
    for i in depth.argsort().tolist():
        for shift in (0, size[0], -size[0])[: 3 if equirectangular else 1]:
            offset = pixels - centres[i] - torch.tensor([shift, 0])
            alpha = splats.opacities[i] * (-0.5 * ((offset @ conics[i]) * offset).sum(dim=2, keepdim=True)).exp()
            weight = passing * alpha.clamp(max=0.999) * ((alpha >= 1 / 255) & (passing > 1e-4))
            image, passing = image + weight * features[i], passing - weight
    return torch.cat([image, 1 - passing], dim=2)


def stacked(raster):
    return torch.cat([raster.color, raster.depth[..., None], raster.alpha[..., None]], dim=2).cpu()


@pytest.mark.parametrize("backend", ["portable", "portable in batches", "gsplat"])
@pytest.mark.parametrize(("kind", "degree"), [("pinhole", 3), ("orthographic", 0), ("equirectangular", 2)])
def test_values_and_gradients_equal_the_twins(kind, degree, backend, monkeypatch):
    if backend == "gsplat" and not with_gsplat.is_available():
        pytest.skip("needs CUDA and gsplat")
    if "batches" in backend:
        monkeypatch.setattr(tiles, "PAIRS_AT_ONCE", 50)
    ours = Gaussians.of(random_splats(150, degree, size=0.12))
    ours.rotations = ours.rotations * 1.7
    theirs = Gaussians(*(tensor.cpu().double().requires_grad_() for tensor in vars(ours).values()))
    for tensor in vars(ours).values():
        tensor.requires_grad_()
    options = CAMERAS[kind], SIZE, kind == "equirectangular"
    images = stacked(render(ours, *options, portable=backend != "gsplat")), twin(theirs, *options)
    assert images[1][..., 4].mean() > 0.2
    assert (images[0] - images[1]).abs().mean() < 2e-5
    target = torch.randn(images[0].shape, generator=torch.Generator().manual_seed(0))
    for image in images:
        (image * target).sum().backward()
    for name, tensor in vars(theirs).items():
        assert (getattr(ours, name).grad.cpu() - tensor.grad).norm() < 0.003 * tensor.grad.norm(), name


@pytest.mark.parametrize("count", [0, 1, 2])
def test_few_splats_or_none_in_view(count):
    splats = Gaussians.of(random_splats(count, size=0.2))
    splats.positions.requires_grad_()
    assert (render(splats, CAMERA, SIZE).alpha.max() > 0.05) == bool(count)
    away = render(splats, replace(CAMERA, world_from_camera=looking((0, -3, 0), (0, -4, 0))), SIZE)
    away.alpha.sum().backward()
    assert (away.alpha.max(), splats.positions.grad.abs().sum()) == (0, 0)


def test_a_thousand_giants_take_bounded_memory():
    splats = random_splats(1000, 0)
    splats.scales[:] = np.exp(10)
    before = psutil.Process().memory_info().rss
    assert render(Gaussians.of(splats), CAMERA, (1920, 1080)).alpha.min() > 0.999
    assert psutil.Process().memory_info().rss - before < 1e9


@pytest.mark.parametrize("scale", [(1, 1, 1), (2, 2, 2), (-1, 1, 1), (-3, -3, 3), (-1, -1, -1)])
def test_moving_the_splats_and_the_camera_together_changes_nothing(scale, tmp_path):
    splats, matrix = random_splats(200), looking((1, 2, 3), (0.3, 0, 5)) @ np.diag([*scale, 1])
    before = render(Gaussians.of(splats), CAMERA, SIZE).color
    moved = replace(CAMERA, world_from_camera=matrix @ CAMERA.world_from_camera)
    assert (render([(Gaussians.of(splats), matrix)], moved, SIZE).color - before).abs().mean() < 1e-5
    transform(splats, matrix)
    formats.write(tmp_path / "a.ply", splats)
    after = render(Gaussians.of(formats.read(tmp_path / "a.ply")[0]), moved, SIZE).color
    assert (after - before).abs().mean() < 1e-5 < 0.01 < before.mean()


@pytest.mark.parametrize("seed", range(4))
def test_any_matrix_carries_the_covariances(seed):
    splats, matrix = random_splats(100, seed=seed), np.eye(4)
    matrix[:3] = np.random.default_rng(seed).normal(size=(3, 4)) * [1, 1, seed > 0, 1]
    expected = matrix[:3, :3] @ covariances(splats) @ matrix[:3, :3].T
    transform(splats, matrix)
    assert covariances(splats) == pytest.approx(expected, abs=1e-6)


def test_floaters_go_while_a_coarse_sky_stays():
    ground, sky, floaters = (
        random_splats(20_000, 0, size=0.01),
        random_splats(500, 0, size=3),
        random_splats(20, 0, 1, 0.01),
    )
    ground.positions[:, 2], floaters.positions[:, 2] = 0, np.linspace(1, 4, 20)
    sky.scales[:] = 3, 3, 0.3
    sky.positions *= 50 / np.linalg.norm(sky.positions, axis=1, keepdims=True)
    keep = pruning.not_floating(Splats.joined([ground, sky, floaters]), 4)
    assert keep[:-20].all()
    assert not keep[-20:].any()


def test_reducing_keeps_more_of_the_picture_than_chance():
    splats = random_splats(3000, 0)
    whole, kept, chance = (
        render(Gaussians.of(s), CAMERA, (96, 64)).color
        for s in (splats, splats[pruning.most_visible(splats, 1000)], splats[:1000])
    )
    assert (kept - whole).abs().mean() < 0.5 * (chance - whole).abs().mean()


def test_splats_lie_in_front_of_and_behind_meshes_across_tiles(renderer):
    dots = Splats.of_points(np.array([[-0.5, -1, 0], [0.5, 1, 0], [2.5, 1, 0]]), np.array([0, 0.5, 0]), np.array(0.3))
    scene = scene_of([(shapes.box(), shader(emission=(1, 0, 0)), placement((0, 0, 0), (3, 0.1, 3)))])
    scene.splats = [SplatModel(Cloud(dots), np.eye(4))]
    image = picture(renderer, scene, view_from((0, -5, 0), (0, 0, 0), (1200, 65), quality="DRAFT"))
    seen = [image[32, round(600 + 1000 * x / depth)] for x, depth in ((-0.5, 4), (0.5, 6), (2.5, 6))]
    assert np.array(seen) == pytest.approx(np.array([[0, 0.214, 0], [1, 0, 0], [0, 0.214, 0]]), abs=0.01)


def test_a_shrunk_picture_covers_what_the_large_one_does():
    splats = Gaussians.of(
        Splats.of_points(np.random.default_rng(0).normal(0, 0.5, (300, 3)), np.ones((300, 3)), np.array(0.02))
    )
    large, plain, shrunk = (
        float(render(splats, CAMERA, size, shrunk=factor).alpha.mean())
        for size, factor in (((160, 120), 1), ((40, 30), 1), ((40, 30), 4))
    )
    assert plain > 2 * large
    assert shrunk == pytest.approx(large, rel=0.1)
