"""SAM 2.1 (Ravi et al. 2024) for one picture and one object, which points and a box mark."""

from __future__ import annotations

import math
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from ...gi.arrays import DEVICE, ON_GPU
from ..vggt.dinov2 import standardised
from ..views import pixel_grid, size_of
from .hiera import WIDTH, Encoder

OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT = range(4)  # what a prompt's point is


def _is_half_quick() -> bool:
    return torch.cuda.is_bf16_supported(False) if ON_GPU else torch.cpu._is_avx512_bf16_supported()


class _Mlp(nn.Module):
    def __init__(self, hidden: int, outputs: int, inner: int = 0) -> None:
        super().__init__()
        self.proj_in, self.proj_out = nn.Linear(WIDTH, hidden), nn.Linear(hidden, outputs)
        self.layers = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(inner))

    def forward(self, tokens: Tensor) -> Tensor:
        for layer in (self.proj_in, *self.layers):
            tokens = layer(tokens).relu()
        return self.proj_out(tokens)


class _Attention(nn.Module):
    def __init__(self, inner: int = WIDTH // 2) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj = (nn.Linear(WIDTH, inner) for _ in "qkv")
        self.o_proj = nn.Linear(inner, WIDTH)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        parts = self.q_proj(query), self.k_proj(key), self.v_proj(value)
        mixed = scaled_dot_product_attention(*(each.unflatten(1, (8, -1)).transpose(0, 1)[None] for each in parts))
        return self.o_proj(mixed[0].transpose(0, 1).flatten(1))


class _TwoWay(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn, self.mlp = _Attention(WIDTH), _Mlp(8 * WIDTH, WIDTH)
        self.cross_attn_token_to_image, self.cross_attn_image_to_token = _Attention(), _Attention()
        self.layer_norm1, self.layer_norm2, self.layer_norm3, self.layer_norm4 = (nn.LayerNorm(WIDTH) for _ in range(4))

    def forward(self, tokens: Tensor, image: Tensor, prompt: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        if tokens is prompt:
            tokens = self.layer_norm1(self.self_attn(tokens, tokens, tokens))
        else:
            tokens = self.layer_norm1(tokens + self.self_attn(tokens + prompt, tokens + prompt, tokens))
        tokens = self.layer_norm2(tokens + self.cross_attn_token_to_image(tokens + prompt, image + places, image))
        tokens = self.layer_norm3(tokens + self.mlp(tokens))
        return tokens, self.layer_norm4(image + self.cross_attn_image_to_token(image + places, tokens + prompt, tokens))


class _Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList([_TwoWay(), _TwoWay()])
        self.final_attn_token_to_image, self.layer_norm_final_attn = _Attention(), nn.LayerNorm(WIDTH)

    def forward(self, prompt: Tensor, image: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        tokens = prompt
        for layer in self.layers:
            tokens, image = layer(tokens, image, prompt, places)
        tokens = tokens + self.final_attn_token_to_image(tokens + prompt, image + places, image)
        return self.layer_norm_final_attn(tokens), image


def _embedding(count: int) -> nn.Embedding:
    """Left empty, since drawing random weights on the meta device takes two seconds of imports."""
    return nn.Embedding.from_pretrained(torch.empty(count, WIDTH))


class _Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.obj_score_token, self.iou_token, self.mask_tokens = map(_embedding, (1, 1, 4))
        self.transformer, self.output_hypernetworks_mlps = _Transformer(), nn.ModuleList([_Mlp(WIDTH, 32, 1)])
        self.conv_s0, self.conv_s1 = nn.Conv2d(WIDTH, 32, 1), nn.Conv2d(WIDTH, 64, 1)
        self.upscale_conv1, self.upscale_conv2 = nn.ConvTranspose2d(WIDTH, 64, 2, 2), nn.ConvTranspose2d(64, 32, 2, 2)
        self.upscale_layer_norm = nn.LayerNorm(64, 1e-6)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor, prompt: Tensor, places: Tensor) -> Tensor:
        tokens = torch.cat([self.obj_score_token.weight, self.iou_token.weight, self.mask_tokens.weight, prompt])
        tokens, image = self.transformer(tokens, coarse[0].flatten(1).T, places)
        planes = self.upscale_conv1(image.T.reshape(coarse.shape)) + self.conv_s1(middle)
        planes = gelu(self.upscale_layer_norm(planes.movedim(1, 3)).movedim(3, 1))
        planes = gelu(self.upscale_conv2(planes) + self.conv_s0(fine))
        return planes[0].movedim(0, 2).float() @ self.output_hypernetworks_mlps[0](tokens[2]).float()


class _Prompter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.point_embed, self.not_a_point_embed, self.no_mask_embed = map(_embedding, (4, 1, 1))
        self.shared_embedding = nn.ParameterDict({"positional_embedding": torch.empty(2, WIDTH // 2)})

    def waves(self, places: Tensor) -> Tensor:
        """Of [N, 2], from 0 to 1."""
        angles = math.tau * ((2 * places[..., None] - 1) * self.shared_embedding["positional_embedding"]).sum(1)
        return torch.cat([angles.sin(), angles.cos()], 1)

    def forward(self, places: Tensor, kinds: Tensor) -> Tensor:
        return torch.cat([self.waves(places) + self.point_embed(kinds), self.not_a_point_embed.weight])


class Sam(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.vision_encoder, self.prompt_encoder, self.mask_decoder = Encoder(), _Prompter(), _Decoder()
        self.no_memory_embedding = nn.Parameter(torch.empty(1, 1, WIDTH))

    def forward(self, picture: Tensor, points: Tensor, kinds: Tensor) -> Tensor:
        """Logits [H / 4, W / 4], from sRGB [3, H, W] in multiples of 32, and points [N, 2] in its pixels."""
        fine, middle, coarse = self.vision_encoder(standardised(picture[None]))
        prompter, grid = self.prompt_encoder, pixel_grid(size_of(coarse)).flatten(1).T
        coarse = coarse + (self.no_memory_embedding[0] + prompter.no_mask_embed.weight)[..., None, None]
        prompt = prompter(points / points.new_tensor(size_of(picture)), kinds)
        return self.mask_decoder(fine, middle, coarse, prompt, prompter.waves(grid / grid.new_tensor(size_of(coarse))))

    def logits(self, picture: Tensor, points: Tensor, kinds: Tensor) -> Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, _is_half_quick()):
            return self(picture, points, kinds).float()

    @staticmethod
    def load(path: Path) -> Sam:
        with torch.device("meta"):
            sam = Sam()
        with safe_open(path, "pt") as file:
            sam.load_state_dict({name: file.get_tensor(name) for name in sam.state_dict()}, assign=True)
        for module in sam.vision_encoder.modules():
            if isinstance(module, nn.Linear) and _is_half_quick():
                module.bfloat16()
        return sam.to(DEVICE).eval().requires_grad_(False)
