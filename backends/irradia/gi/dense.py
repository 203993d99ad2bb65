"""Matrix products by way of a 1 x 1 convolution, which torch runs twice as fast on AMD's processors."""

from __future__ import annotations

from torch import Tensor, nn


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """[N, C] and [K, C] to [N, K]."""
    if rows.is_cuda or weight.requires_grad or not len(rows):  # a convolution's gradient is the slower one
        return nn.functional.linear(rows, weight, bias)
    planes = nn.functional.conv2d(rows[None, None].permute(0, 3, 1, 2), weight[:, :, None, None], bias)
    return planes.permute(0, 2, 3, 1).reshape(len(rows), -1)


class Dense(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        return product(rows, self.weight, self.bias)
