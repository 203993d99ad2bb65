"""The transformer block that every part uses, and its rotary positions."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

Turns = tuple[Tensor, Tensor]  # cosines and sines, each [tokens of a frame, 1, 2, channels of a head / 4]


def turns(rows: int, columns: int, specials: int, head_width: int, device: torch.device) -> Turns:
    """Half of a head's channels turn with the row, and half with the column. Special tokens come first, and stay."""
    places = torch.cartesian_prod(*(torch.arange(1, side + 1, device=device) for side in (rows, columns)))
    rates = 100 ** -(torch.arange(head_width // 4, device=device) / (head_width // 4))
    angles = nn.functional.pad(places, (0, 0, specials, 0))[:, None, :, None] * rates
    return angles.cos(), angles.sin()


def _turned(values: Tensor, by: Turns) -> Tensor:
    """[B, N, heads, C], where N is any number of whole frames."""
    cosine, sine = by
    first, second = values.reshape(-1, len(cosine), values.shape[2], 2, 2, cosine.shape[-1]).unbind(4)
    return torch.stack([first * cosine - second * sine, second * cosine + first * sine], 4).reshape(values.shape)


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, outputs)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(gelu(self.fc1(tokens)))


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int, is_normed: bool) -> None:
        super().__init__()
        self._heads, self.qkv, self.proj = heads, nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.q_norm, self.k_norm = (nn.LayerNorm(width // heads) if is_normed else nn.Identity() for _ in "qk")

    def forward(self, tokens: Tensor, by: Turns | None) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(2, (3, self._heads, -1)).unbind(2)
        query, key = self.q_norm(query), self.k_norm(key)
        query, key = (_turned(query, by), _turned(key, by)) if by else (query, key)
        query, key, value = (each.to(value.dtype).transpose(1, 2) for each in (query, key, value))
        mixed = scaled_dot_product_attention(query, key, value)
        return self.proj(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, is_normed: bool = False, epsilon: float = 1e-5) -> None:
        """`is_normed` is about the queries and keys."""
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, epsilon), nn.LayerNorm(width, epsilon)
        self.attn, self.mlp = _Attention(width, heads, is_normed), Mlp(width, 4 * width, width)
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": torch.ones(width)}) for _ in range(2))

    def forward(self, tokens: Tensor, by: Turns | None = None) -> Tensor:
        """[B, N, C]."""
        tokens = torch.addcmul(tokens, self.ls1["gamma"], self.attn(self.norm1(tokens), by))
        return torch.addcmul(tokens, self.ls2["gamma"], self.mlp(self.norm2(tokens)))
