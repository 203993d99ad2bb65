"""The colours of glowing bodies."""

from __future__ import annotations

import numpy as np

COLDEST_K, HOTTEST_K = 800, 12000  # Cycles' colours stop changing there
_RGB_FROM_XYZ = np.array([[3.2405, -1.5371, -0.4985], [-0.9693, 1.8760, 0.0416], [0.0556, -0.2040, 1.0572]])


def blackbody(kelvin: float) -> list[float]:
    """Scene-linear RGB, of luminance 1 before it is clipped to the gamut. The chromaticity is Krystek's fit (1985)."""
    powers = kelvin ** np.arange(3.0)
    u = powers @ (0.860117757, 1.54118254e-4, 1.28641212e-7) / (powers @ (1, 8.42420235e-4, 7.08145163e-7))
    v = powers @ (0.317398726, 4.22806245e-5, 4.20481691e-8) / (powers @ (1, -2.89741816e-5, 1.61456053e-7))
    return np.maximum(_RGB_FROM_XYZ @ (1.5 * u / v, 1, (2 - u / 2 - 5 * v) / v), 0).tolist()
