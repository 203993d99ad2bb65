"""Made-up splats, and ways to compare two sets."""

from pathlib import Path

import numpy as np
import pytest

from irradia.splats.data import Splats
from irradia.splats.transform import matrices

SHARED = Path(__file__).resolve().parents[2] / "shared/splats"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs other programs' splat files")


def random_splats(count, degree=3, seed=0, size=0.05):
    rng, splats = np.random.default_rng(seed), Splats.empty(count, degree)
    splats.positions[:], splats.opacities[:] = rng.uniform(-1, 1, (count, 3)), rng.uniform(0.1, 0.99, count)
    splats.scales[:] = size * np.exp(rng.uniform(-2, 1, (count, 3)))
    turns = rng.normal(size=(count, 4))
    splats.rotations[:] = turns / np.linalg.norm(turns, axis=1, keepdims=True)
    splats.sh[:], splats.sh[0] = rng.uniform(-0.3, 0.3, splats.sh.shape), rng.uniform(-1.5, 1.5, (count, 3))
    return splats


def covariances(splats):
    axes = matrices(splats.rotations.astype(float)) * splats.scales[:, None]
    return axes @ axes.transpose(0, 2, 1)


def matched(splats, others):
    """`others` in the order of `splats`, by position."""
    distances = np.square(splats.positions[:, None] - others.positions).sum(axis=2)
    return others[distances.argmin(axis=1)]


def differences(a, b):
    """The largest in position, log scale, f_dc, f_rest, alpha, and degrees of rotation."""
    assert len(a) == len(b)
    bands = min(len(a.sh), len(b.sh))
    # Half a turn about any of its own axes leaves a splat as it was.
    w, x, y, z = b.rotations.T
    twins = np.array([[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]]).transpose(0, 2, 1)
    chord = np.linalg.norm(a.rotations - np.concatenate([twins, -twins]), axis=2).min(axis=0)
    pairs = [(a.positions, b.positions), (np.log(a.scales), np.log(b.scales)), (a.sh[0], b.sh[0])]
    pairs += [(a.sh[1:bands], b.sh[1:bands]), (a.opacities, b.opacities), (np.degrees(4 * np.arcsin(chord / 2)), 0)]
    return np.array([abs(x - y).max(initial=0) for x, y in pairs])


def assert_close(a, b, limits=(1e-5, 1e-5, 1e-5, 1e-5, 1e-5, 0.01)):
    np.testing.assert_array_less(differences(a, b), np.array(limits) + 1e-12)
