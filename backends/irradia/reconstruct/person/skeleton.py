"""BlazePose's joints, and an average adult's body around them."""

from __future__ import annotations

import numpy as np

from ...scene.data import Array

NOSE = 0
# Left and right.
EYES, EARS, SHOULDERS, ELBOWS, WRISTS, FINGERS = [2, 5], [7, 8], [11, 12], [13, 14], [15, 16], [19, 20]
HIPS, KNEES, ANKLES, HEELS, TOES = [23, 24], [25, 26], [27, 28], [29, 30], [31, 32]
LITTLE_FINGERS = [17, 18]
MAIN = [NOSE, *EARS, *SHOULDERS, *ELBOWS, *WRISTS, *HIPS, *KNEES, *ANKLES, *TOES]  # those that it places best
MIRRORED = [0, 4, 5, 6, 1, 2, 3, 8, 7, *(joint + (1 if joint % 2 else -1) for joint in range(9, 33))]
_LIMBS = [(SHOULDERS, ELBOWS), (ELBOWS, WRISTS), (HIPS, KNEES), (KNEES, ANKLES)]
BONES = np.array([*(bone for pair in _LIMBS for bone in zip(*pair, strict=True)), SHOULDERS])
LIMBS_M = 2 * (0.285 + 0.25 + 0.41 + 0.40) + 0.35  # the sum of those bones, for somebody 1.72 m tall


def swappings() -> list[Array]:
    """Orders of the joints that undo the network's usual mistakes: none, or left for right in the legs, arms or all."""
    own, is_leg = np.arange(33), np.arange(33) >= KNEES[0]
    is_arm = (own >= ELBOWS[0]) & (own < HIPS[0])
    return [own, *(np.where(which, MIRRORED, own) for which in (is_leg, is_arm, True))]


def bone_lengths(joints: Array) -> Array:
    """[..., bones], from [..., 33, 3]."""
    return np.linalg.norm(joints[..., BONES[:, 0], :] - joints[..., BONES[:, 1], :], axis=-1)


def centre_of_mass(joints: Array) -> Array:
    shares = {0.08: EARS, 0.26: SHOULDERS, 0.04: ELBOWS, 0.02: WRISTS, 0.38: HIPS, 0.15: KNEES, 0.07: ANKLES}
    return np.sum([share * joints[..., pair, :].mean(-2) for share, pair in shares.items()], axis=0)


def crown(joints: Array) -> Array:
    """A point well inside the top of the head, from [33, 2 or 3]."""
    ears = joints[EARS].mean(0)
    return ears + 0.22 * (ears - joints[SHOULDERS].mean(0))


def balls(joints: Array) -> Array:
    """[N, 5]: a centre, a radius, and how far the centre may be off. The last two are in metres of that adult."""
    rows: list[Array] = []

    def chain(start: Array, end: Array, radii: list[float], leeway: float, count: int = 10) -> None:
        along = np.linspace(0, 1, count)
        sizes = np.interp(along, np.linspace(0, 1, len(radii)), radii)
        rows.append(np.column_stack([start + along[:, None] * (end - start), sizes, np.full(count, leeway)]))

    neck, pelvis, ears = joints[SHOULDERS].mean(0), joints[HIPS].mean(0), joints[EARS].mean(0)
    chain(0.7 * ears + 0.3 * joints[NOSE], crown(joints), [0.088, 0.09], 0.045, 3)
    chain(ears, neck, [0.08, 0.055, 0.07], 0.03, 5)
    for side in (0, 1):
        shoulder, elbow, wrist, hip, knee, ankle, heel, toe = (
            joints[pair[side]] for pair in (SHOULDERS, ELBOWS, WRISTS, HIPS, KNEES, ANKLES, HEELS, TOES)
        )
        top = neck + 0.42 * (shoulder - neck) + 0.12 * (pelvis - neck)
        chain(top, pelvis + 0.7 * (hip - pelvis), [0.098, 0.108, 0.1, 0.104, 0.105], 0.025, 14)
        chain(neck, shoulder, [0.07, 0.055], 0.02, 5)
        chain(shoulder, elbow, [0.058, 0.05, 0.042], 0.04)
        chain(elbow, wrist, [0.044, 0.04, 0.028], 0.045)
        chain(wrist, (joints[FINGERS[side]] + joints[LITTLE_FINGERS[side]]) / 2, [0.028, 0.032], 0.05, 4)
        chain(hip, knee, [0.092, 0.082, 0.056], 0.04, 12)
        chain(knee, ankle, [0.056, 0.058, 0.044, 0.036], 0.04, 12)
        chain((ankle + heel) / 2, toe, [0.04, 0.036, 0.026], 0.04, 6)
    return np.concatenate(rows)
