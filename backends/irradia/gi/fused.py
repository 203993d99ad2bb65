"""Runs per-pixel code as one Dr.Jit kernel on torch tensors, with gradients.

Eager torch is slower at the same arithmetic, as each operation passes over memory. Tensors here are
[..., C] with C a multiple of 4, and a kernel sees each pixel as a list of C floats.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import interrupt
from .arrays import Float, UInt32, dr, mi, read_row
from .replay import replayed

Row = list[Float]
Reader = Callable[[UInt32], Row]  # of a tensor's rows, by their index


def _reader(tensor: Tensor) -> Reader:
    return partial(read_row, Float(tensor.detach().reshape(-1)), tensor.shape[-1])


def load(tensor: Tensor, index: UInt32) -> Row:
    return _reader(tensor)(index)


def _packed(rows: list[Row], count: int) -> list[Float]:
    padded = [row + [Float(0)] * (-len(row) % 4) for row in rows]
    targets = [dr.empty(Float, count * len(row)) for row in padded]
    for target, row in zip(targets, padded, strict=True):
        dr.scatter(target, mi.ArrayXf(row), dr.arange(UInt32, count))
    dr.eval(targets)
    return targets


def _tensors(targets: list[Float], shape: torch.Size) -> list[Tensor]:
    interrupt.check()
    return [target.torch().reshape(*shape, -1) for target in targets]


def store(rows: list[Row], shape: torch.Size) -> list[Tensor]:
    """Evaluates rows of a lane for each pixel, into tensors of [*shape, C]. C is padded with zeros."""
    return _tensors(_packed(rows, shape.numel()), shape)


def launch(kernel: Callable[..., list[Row]], shape: torch.Size, *tensors: Tensor) -> list[Tensor]:
    """As `store`, but `replayed`. The kernel takes each lane's pixel, and a `Reader` for each tensor."""
    count, readers = shape.numel(), list(map(_reader, tensors))
    # A recording tells arrays apart by their addresses, so it holds only while the same ones coincide.
    addresses = [tensor.data_ptr() for tensor in tensors]
    sharing = list(map(addresses.index, addresses))
    return _tensors(replayed(lambda: _packed(kernel(dr.arange(UInt32, count), *readers), count), sharing), shape)


def gradients(inputs: list[Row], objective: Callable[[], Float]) -> list[Row]:
    """Lane by lane."""
    dr.enable_grad(inputs)
    dr.backward_from(objective())
    return [[dr.grad(value) for value in row] for row in inputs]


class _Pixelwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[..., list[Row]], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.function = function
        ctx.save_for_backward(*tensors)

        def kernel(pixel: UInt32, *readers: Reader) -> list[Row]:
            return function(*(read(pixel) for read in readers))

        return tuple(launch(kernel, tensors[0].shape[:-1], *tensors))

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        function, needed = ctx.function, ctx.needs_input_grad[1:]

        def kernel(pixel: UInt32, *readers: Reader) -> list[Row]:
            rows = [read(pixel) for read in readers]

            def objective() -> Float:
                pairs = zip(function(*rows[: len(needed)]), rows[len(needed) :], strict=True)
                return sum(a * b for row, grad in pairs for a, b in zip(row, grad, strict=False))

            return gradients([row for row, need in zip(rows, needed, strict=False) if need], objective)

        found = iter(launch(kernel, outer[0].shape[:-1], *ctx.saved_tensors, *outer))
        return None, *(next(found) if need else None for need in needed)


def pixelwise(function: Callable[..., list[Row]], *tensors: Tensor) -> tuple[Tensor, ...]:
    """`function` takes a row of each tensor, and returns a row of each result. It is `replayed`."""
    return _Pixelwise.apply(function, *tensors)
