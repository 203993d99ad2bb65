"""Bundle adjustment over a network's cameras, which are close but not exact to the pixel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pycolmap

from ..scene.data import Array
from .cameras import assemble, colour, guesses, well_seen
from .matching import match_photos
from .photos import Photo
from .sphere import Lens

_TOLERANCES = (0.15, 0.03, 0.004)  # of the picture's longer side, or of a third of a panorama's, round by round


def adjusted(
    photos: Sequence[Photo],
    rough: Sequence[Lens],
    similarity: Array,
    scratch: Path,
    report: Callable[[float], None],
) -> pycolmap.Reconstruction | None:
    """Of the upright photos; image i + 1 is photo i. None unless features tie every photo to the others."""
    lenses, database, longest = (
        guesses(photos),
        scratch / "features.db",
        max(max(photo.size) / (3 if photo.band else 1) for photo in photos),
    )
    for lens in {each.camera_id: each for each in lenses}.values():
        if not lens.has_prior_focal_length:
            lens.focal_length = np.median([p.focal for p, each in zip(rough, lenses, strict=True) if each is lens])
    poses = (pycolmap.Rigid3d(each.camera_from_world) for each in rough)
    model = assemble(
        dict(zip((photo.name for photo in photos), zip(lenses, poses, strict=True), strict=True)), None, {}
    )
    lenses = [model.image(number + 1).camera for number in range(len(photos))]
    matches = match_photos(photos, lenses, False, database, lambda done: report(0.7 * done), similarity)
    if matches.largest_group < len(photos):
        return None
    for tolerance in _TOLERANCES:
        options = pycolmap.IncrementalPipelineOptions(extract_colors=False, random_seed=0, ba_global_max_refinements=1)
        finding = options.triangulation
        finding.create_max_angle_error = finding.continue_max_angle_error = np.degrees(tolerance)
        finding.ignore_two_view_tracks, options.mapper.filter_max_reproj_error = len(photos) > 8, tolerance * longest
        model = pycolmap.triangulate_points(model, database, scratch, scratch, options=options)
        if not model.num_points3D():
            return None
        is_rough = tolerance == _TOLERANCES[0] or len(photos) < 4
        fitting = pycolmap.BundleAdjustmentOptions(
            refine_focal_length=not is_rough, refine_extra_params=not is_rough, print_summary=False
        )
        fitting.ceres.loss_function_type, fitting.ceres.loss_function_scale = (
            pycolmap.LossFunctionType.CAUCHY,
            tolerance * longest / 6,
        )
        fitting.ceres.solver_options.max_num_iterations = 40
        config = pycolmap.BundleAdjustmentConfig()
        for number in model.reg_image_ids():
            config.add_image(number)
        config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
        pycolmap.create_default_bundle_adjuster(fitting, config, model).solve()
    colour(model, matches)
    return model if len(well_seen(model)) == len(photos) else None
