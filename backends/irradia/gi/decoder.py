"""The geometry-guided decoder (GGD): turns the film's noisy samples into a picture.

The paper's decoder paints pixels from tokens. Ours predicts how freely light may flow between
pairs of pixels, over a fixed series of à-trous passes. So each result is a convex blend of measured
light, with the albedo divided out: it invents nothing, scales with exposure, and keeps textures sharp.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from . import interrupt
from .arrays import DEVICE, ON_GPU, Float, Vec3, dr, grey
from .atrous import GUIDES, SIGNALS, carry, exchange
from .film import ALIGN, Film
from .fused import Row, pixelwise

# Each level is two passes at right angles: (stride in pixels, whether diagonal). The last one runs
# after the albedo is multiplied back, and evens out the anti-aliasing.
LEVELS = ((1, False), (2, True), (5, False), (8, True), (21, False), (3, True), (1, False))
MARGIN = 32  # pixels; light from further away has next to no weight
_MOST_GAIN = 1.025  # more would bring fireflies back as blotches
_LEARNED_GUIDES, _INPUTS = 4, 20
_HAS_BFLOAT16 = (
    torch.cuda.is_bf16_supported(including_emulation=False)
    if ON_GPU
    else bool(torch.cpu.get_capabilities().get("avx512_bf16"))
)


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2)
    nn.init.kaiming_uniform_(convolution.weight, 0.5)
    convolution.register_forward_pre_hook(lambda *_: interrupt.check())
    return nn.Sequential(convolution, nn.LeakyReLU(0.1, inplace=True))


class UNet(nn.Module):
    """Works at half size and below, where convolutions are affordable on a CPU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        deep = width * 3 // 2
        self.half_in = nn.Sequential(_conv(_INPUTS, width, 4, 2), _conv(width, width))
        self.quarter_in = nn.Sequential(_conv(width, deep, 2, 2), _conv(deep, deep))
        self.eighth = nn.Sequential(_conv(deep, deep, 2, 2), _conv(deep, deep), _conv(deep, deep))
        self.quarter_out, self.half_out = _conv(deep, width), _conv(width, width)
        self.flow = nn.Conv2d(width, len(LEVELS) * 8, 1)
        self.pixels = nn.Conv2d(width, 4 * 8, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        nn.init.zeros_(self.flow.weight)
        nn.init.normal_(self.pixels.weight, std=0.02)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """From [B, C, H, W]: changes to the flow [B, H/2, W/2, levels * 8], and guides and confidences [B, H, W, 8]."""
        half = self.half_in(inputs)
        quarter = self.quarter_in(half)
        quarter = self.quarter_out(quarter + interpolate(self.eighth(quarter), scale_factor=2))
        half = self.half_out(half + interpolate(quarter, scale_factor=2))
        pixels = self.pixels(half).permute(0, 2, 3, 1).unflatten(3, (2, 2, 8)).transpose(2, 3)
        return self.flow(half).permute(0, 2, 3, 1), pixels.reshape(len(inputs), *inputs.shape[2:], 8)


class Decoder(nn.Module):
    """With width 0 it has no network: the plain counterpart, a variance-guided filter with tuned constants."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.network = UNet(width) if width else None
        # See `atrous` for both. Whatever must be positive is kept as its log.
        stops = torch.zeros(len(LEVELS), SIGNALS, GUIDES + 1)
        stops[..., :4] = 2.5
        flow = torch.tensor([0.5] * SIGNALS + [0.0] * (8 - SIGNALS)).repeat(len(LEVELS), 1)
        flow[4, :SIGNALS], flow[-1, :SIGNALS] = -1, -1.5
        self.stops, self.flow = nn.Parameter(stops), nn.Parameter(flow)

    def forward(self, film: Tensor) -> Tensor:
        """`film` is [B, H, W, C], as `Film` lays it out. Returns [B, H, W, 3] radiance."""
        return summed(self.parts(film)[0])

    def parts(self, film: Tensor, *riders: Tensor) -> list[Tensor]:
        """[B, H, W, 12] for each: diffuse, specular and emitted radiance, each followed by a 1.

        `riders` are films with part of the first one's light. They are blended by its weights.
        """
        # Brightness is judged against the surroundings, which makes every input free of exposure.
        totals = pixelwise(_totals, film)[0].permute(0, 3, 1, 2)
        usual = _blurred(avg_pool2d(totals, ALIGN))
        around = _enlarged(usual)
        inputs, moments = pixelwise(_inputs, film, around)
        moments = avg_pool2d(moments.permute(0, 3, 1, 2), 4, 2, 1, count_include_pad=False).permute(0, 2, 3, 1)
        if self.network:
            with torch.autocast(DEVICE.type, torch.bfloat16, enabled=_HAS_BFLOAT16):
                changes, learned = self.network(inputs.permute(0, 3, 1, 2))
        else:
            changes, learned = film.new_zeros(*moments.shape[:3], self.flow.numel()), film.new_zeros(*film.shape[:3], 8)
        flows = pixelwise(_flows, changes + self.flow.reshape(-1), moments)
        begun = [pixelwise(_begin, each, around, learned.float()) for each in (film, *riders)]
        states, guides = [state for state, _ in begun], begun[0][1]
        for level, ((stride, diagonal), flow, stops) in enumerate(zip(LEVELS, flows, self.stops.exp(), strict=True)):
            if level == len(LEVELS) - 1:
                states = [pixelwise(_with_albedo, *each)[0] for each in zip((film, *riders), states, strict=True)]
                states = states if self.training else _restored(states, usual[:, :1])
            for step in ((stride, stride), (stride, -stride)) if diagonal else ((0, stride), (stride, 0)):
                rule = guides, flow, stops.reshape(-1), step
                states = carry(states, *rule) if riders else [exchange(states[0], *rule)]
        return states


def summed(parts: Tensor) -> Tensor:
    return pixelwise(_summed, parts)[0][..., :3]


def _blurred(image: Tensor) -> Tensor:
    return avg_pool2d(image, 3, 1, 1, count_include_pad=False)


def _enlarged(image: Tensor) -> Tensor:
    return interpolate(image, scale_factor=ALIGN, mode="bilinear").permute(0, 2, 3, 1)


def _restored(states: list[Tensor], measured: Tensor) -> list[Tensor]:
    """Distrusting bright samples loses about 1% of the light. Each region gets back what its samples had."""
    means = avg_pool2d(states[0].permute(0, 3, 1, 2), ALIGN)
    decoded = _blurred(means[:, [0, 1, 2, 4, 5, 6]].sum(1, keepdim=True) / 3)
    gain = _enlarged(((_blurred(measured) + 1e-20) / (_blurred(decoded) + 1e-20)).clamp(1 / _MOST_GAIN, _MOST_GAIN))
    for state in states:
        state[..., :3] *= gain
        state[..., 4:7] *= gain
    return states


def _albedos(film: Film) -> list[Vec3]:
    return [film.diffuse_albedo, film.diffuse_albedo, film.specular_albedo]


def _lights(film: Film) -> list[Vec3]:
    """The three signals, with the albedo divided out."""
    return [
        light / (albedo + 1e-9)
        for light, albedo in zip((film.direct, film.ambient, film.specular), _albedos(film), strict=True)
    ]


def _totals(row: Row) -> list[Row]:
    film = Film.of(row)
    return [[abs(grey(film.direct + film.ambient + film.specular)), grey(film.diffuse_albedo + film.specular_albedo)]]


def _unit(around: Row) -> Float:
    return (around[1] + 1e-9) / (around[0] + 1e-20)


def _fixed_guides(film: Film) -> Row:
    shown = dr.minimum(grey(film.beyond) / (grey(film.specular_albedo) + 0.01), 1)
    return [*film.normal, film.roughness, dr.safe_sqrt(grey(film.diffuse_albedo)), dr.safe_sqrt(shown), film.coverage]


def _inputs(row: Row, around: Row) -> list[Row]:
    """What the network sees, and the moments from which the plain filter takes its variance."""
    film, unit = Film.of(row), _unit(around)

    def level(brightness: Float) -> Float:
        return dr.log(dr.clip(brightness * unit, 0, 1e3) + 0.25)

    levels, albedo = [level(grey(light)) for light in _lights(film)], grey(film.diffuse_albedo + film.specular_albedo)
    ambient = _lights(film)[1]
    inputs = [
        *levels,
        *_fixed_guides(film),
        dr.safe_sqrt(grey(film.specular_albedo)) * 2,
        film.nearness * 3 - 1,
        level(film.token_light / (film.token_share * albedo + 1e-3)) * film.token_share,
        level(grey(film.emission)) * 0.5,
        level(grey(film.radiance - film.emission)) + 0.5,
        level(grey(film.direct + film.ambient) / (grey(film.diffuse_albedo) + 1e-9)),
        level(ambient.x) - level(ambient.z),
        dr.safe_sqrt(1 - dr.squared_norm(film.normal)) * 2,
        film.token_share,
        dr.rsqrt(film.samples) * 3 - 1.5,
    ]
    return [inputs, [*levels, *map(dr.square, levels)]]


def _flows(logits: Row, moments: Row) -> list[Row]:
    noise = [dr.maximum(moments[SIGNALS + i] - dr.square(moments[i]), 0) + 0.01 for i in range(SIGNALS)]
    levels = (logits[start : start + 8] for start in range(0, len(logits), 8))
    return [
        level[:SIGNALS] + [dr.exp(dr.minimum(level[SIGNALS + i], 8)) / noise[i] for i in range(SIGNALS)]
        for level in levels
    ]


def _begin(row: Row, around: Row, learned: Row) -> list[Row]:
    film, state = Film.of(row), []
    for light, albedo, logit in zip(_lights(film), _albedos(film), learned[_LEARNED_GUIDES:], strict=False):
        # A dark texel says little about the light on it.
        confidence = (dr.safe_sqrt(grey(albedo)) + 1e-4) * dr.exp(4 * logit / (1 + abs(logit)))
        state += [*(light * confidence), confidence]
    return [state, [*_fixed_guides(film), *learned[:_LEARNED_GUIDES], *film.position, _unit(around)]]


def _with_albedo(row: Row, state: Row) -> list[Row]:
    film = Film.of(row)
    direct, ambient, specular = (Vec3(state[i : i + 3]) / state[i + 3] for i in (0, 4, 8))
    colors = (direct + ambient) * film.diffuse_albedo, specular * film.specular_albedo, film.emission
    return [[value for color in colors for value in (*color, Float(1))]]


def _summed(state: Row) -> list[Row]:
    return [[dr.maximum(state[i] + state[4 + i] + state[8 + i], 0) for i in range(3)]]
