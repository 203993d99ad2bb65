"""What training minimises."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from .. import pitg
from ..decoder import Decoder
from ..model import Model
from ..patches import Patches
from ..walks import CELL, LAMPS, NORMAL, POSITION, SKY
from .examples import Measurement, Picture

_RAYS_IN_REGION = 400


def _displayed(radiance: Tensor) -> Tensor:
    """Close to Blender's view transforms, from 0 to 1."""
    return ((radiance + 0.002) / (radiance + 1)) ** 0.45


def _softened(image: Tensor) -> Tensor:
    return avg_pool2d(avg_pool2d(image, 2, 1), 2, 1)


def picture_loss(decoder: Decoder, pictures: list[Picture]) -> Tensor:
    """Like FLIP, it weighs colour after a slight blur, and edges; a sharp term keeps grain away too."""
    film, target, exposure = map(torch.stack, zip(*(vars(picture).values() for picture in pictures), strict=True))
    exposure = exposure.reshape(-1, 1, 1, 1)
    error = (_displayed(decoder(film) * exposure) - _displayed(target * exposure)).permute(0, 3, 1, 2)
    soft = _softened(error)
    colour = (soft.square().mean(dim=1) + 1e-5) ** 0.375
    coarse = _softened(avg_pool2d(soft.mean(dim=1, keepdim=True), 2))
    edges = coarse.diff(dim=2).abs().mean() + coarse.diff(dim=3).abs().mean()
    return colour.mean() + error.abs().mean() + 2 * edges


def _regions(patches: Patches) -> Callable[[Tensor], Tensor]:
    """Sums over regions that each hold some hundreds of rays, as a decoded pixel does."""
    mean = patches.mean
    place = torch.cat([mean[:, POSITION], mean[:, NORMAL] * mean[:, CELL].median() * 8], dim=1)
    total = patches.count[:, 0].cumsum(0)
    centres = torch.searchsorted(total, torch.arange(_RAYS_IN_REGION / 2, total[-1].item(), _RAYS_IN_REGION).to(total))
    region = torch.cdist(place, place[centres]).argmin(dim=1)
    return lambda values: values.new_zeros(len(centres), values.shape[1]).index_add(0, region, values)


def _variance(error: Tensor, light: Tensor, weight: Tensor) -> Tensor:
    """How much noise these errors add to rays that read them. All three are sums over `weight` samples."""
    light = light.mean(dim=1, keepdim=True).abs()
    return (error.square() / (light + light.sum() / weight.sum() * weight + 1e-30)).sum() / light.sum()


def _visible(error: Tensor, light: Tensor, weight: Tensor, power: int = 1) -> Tensor:
    """The mean error, relative to the light in the same place, as the eye judges it."""
    light = light.mean(dim=1, keepdim=True).abs()
    relative = error.abs() / (light + 0.3 * light.sum() / weight.sum() * weight + 1e-30)
    return (relative**power * weight).sum() / weight.sum()


def transport_losses(model: Model, example: Measurement) -> dict[str, Tensor]:
    patches, check, reference, visits = example.patches, example.check, example.reference, example.visits
    tokens = model.tokens(patches)
    radiance = pitg.solve(patches, tokens, model.attention, example.limits)
    error = (radiance - reference) * (visits > 0)

    # The independent rays, like a pixel's, read the tokens where they can and the true light elsewhere.
    index = patches.find(check.key)
    known, count = (index >= 0)[:, None], check.count
    own = check.mean[:, LAMPS] + check.mean[:, SKY]
    stand_in = own + pitg.bounce(check, torch.where(known, reference[index], own))
    state = torch.where(known, radiance[index], stand_in)
    pooled = _regions(check)
    light, weight = pooled(stand_in * count), pooled(count)
    gathered_error = pitg.bounce(check, error[index] * known) * count
    # The solved state must equal one more bounce of itself.
    residual = (state - own - pitg.bounce(check, state)) * count * known
    terms = {
        "radiance": _variance(error * visits, reference * visits, visits),
        "gathered": _visible(pooled(gathered_error), light, weight),
        # Squared, as the residual is noisy and an absolute error would pull towards its median.
        "consistency": _visible(pooled(residual), light, weight, power=2),
    }
    return {name: (term + 1e-4).log() for name, term in terms.items()}  # so that every scene counts alike
