import numpy as np
import pytest

from irradia.lookdev import metrics


@pytest.mark.parametrize("seed", range(6))
def test_flip_is_nvidias(seed):
    evaluator, rng = pytest.importorskip("flip_evaluator"), np.random.default_rng(seed)
    reference = np.kron(rng.random((*rng.integers(1, 9, 2), 3)), np.ones((5, 7, 1))).astype(np.float32)
    picture = (reference + rng.normal(0, 0.5**seed, reference.shape)).clip(0, 1).astype(np.float32)
    theirs = evaluator.evaluate(reference, picture, "LDR", applyMagma=False)[0][..., 0]
    assert metrics.flip(reference, picture) == pytest.approx(theirs, abs=1e-3)


def test_equal_pictures_and_a_known_psnr():
    grey = np.full((4, 4, 3), 0.5)
    assert metrics.flip(grey, grey).max() == 0
    assert (metrics.psnr(grey, grey), metrics.psnr(grey, grey + 0.1)) == pytest.approx((100, 20))


@pytest.mark.parametrize(("error", "samples"), [(0.5, 1), (0.2, 4), (0.2 / 2**0.5, 8), (0.0, 16)])
def test_samples_at_an_error(error, samples):
    assert metrics.at_error(error, [0.4, 0.2, 0.1], [1, 4, 16]) == pytest.approx(samples)
